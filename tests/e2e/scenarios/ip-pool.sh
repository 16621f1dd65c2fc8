# shellcheck shell=bash
# The pool on the node's loopback follows the demand.

recipe ip-pool
pool_matches() {
  local demand
  demand=$(kubectl get pods -A -o json --field-selector "spec.nodeName=$NODE1,status.phase!=Succeeded,status.phase!=Failed" |
    jq '[.items[] | select(.spec.hostNetwork | not)] | length') &&
    shows "\"demand\":$demand,\"target\":[1-9]" on "$NODE1" 'cat /data/pool'
}
eventually "the pool hears the demand at the start" pool_matches
web_pod claimant-1 "$NODE1"
web_pod claimant-2 "$NODE1"
eventually "and when it grows" pool_matches
delete claimant-1 claimant-2
eventually "and when it shrinks" pool_matches
uninstall ip-pool
