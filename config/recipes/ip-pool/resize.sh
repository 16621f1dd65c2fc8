#!/bin/sh
# Asks the node's pool for whole batches that cover its pods and a spare share of one batch.
set -eu

size=$(jq -c --argjson batch "${POOL_BATCH:?}" --argjson spare "${POOL_SPARE:?}" --argjson max "${POOL_MAX:?}" '
  (.pods | length) as $demand
  | {node, demand: $demand, target: ([$max, $batch * ($spare + $demand / $batch | ceil)] | min)}')
echo "$size"
curl --silent --show-error --fail --output /dev/null --request PUT \
  --header 'Content-Type: application/json' --data-raw "$size" "${POOL_URL:?}"
