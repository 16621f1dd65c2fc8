#!/bin/sh
# Puts or deletes one record. Its key is the UID, so a repeat or a reused name harms nothing.
set -eu

request() {
  token=$(cat /secrets/inventory/token)
  # On standard input, the token stays out of the node's process list.
  echo "Authorization: Bearer $token" |
    curl --silent --show-error --output /dev/null --write-out '%{http_code}' --header @- "$@" \
      "${INVENTORY_URL:?}/$PODBELL_POD_UID"
}

if [ "$PODBELL_EVENT" = created ]; then
  record=$(jq -c '{node} + (.pod | {namespace, name, ips})')
  status=$(request --request PUT --header 'Content-Type: application/json' --data-raw "$record")
else
  status=$(request --request DELETE)
fi

case $PODBELL_EVENT:$status in
  *:2?? | deleted:404) ;;
  *) echo "the inventory answered $status" >&2; exit 1 ;;
esac
