# shellcheck shell=bash
# Pods of the largest sizes leave the agent within the chart's own memory limit.

# bulk PREFIX COUNT ANNOTATIONS BYTES: binds pods to the node. They fit on none, so the kubelet starts nothing.
bulk() {
  jq -nc --arg prefix "$1" --argjson count "$2" --argjson annotations "$3" --argjson bytes "$4" --arg node "$NODE1" '
    ([range($annotations) | {key: "a\(.)", value: ("x" * $bytes // "")}] | from_entries) as $annotations
    | range($count) | {
      apiVersion: "v1", kind: "Pod", metadata: {name: "\($prefix)-\(.)", labels: {bulk: $prefix}, $annotations},
      spec: {nodeName: $node, nodeSelector: {absent: "true"}, containers: [{name: "main", image: "none"}]}
    }' | kubectl -n shop create -f - -o name >/dev/null
}
# One request, since kubectl deletes five pods a second.
remove() { kubectl delete --raw "/api/v1/namespaces/shop/pods?labelSelector=bulk%3D$1&gracePeriodSeconds=0" >/dev/null; }

metrics() { fetch large "$NODE1" 9470 /metrics; }
in_view() { eventually "$1 has $2 pods" shows "^podbell_listener_pods\{listener=\"$1\"\} $2$" metrics; }
survived() { # WHAT
  local pod
  pod=$(agent large "$NODE1")
  expect "$1: no OOM kill" prints 0 field podbell "pod/$pod" '.status.containerStatuses[0].restartCount'
  say "$(kubectl -n podbell exec "$pod" -c podbell -- grep VmHWM /proc/1/status)"
}

chart large -f - <<END
nodeSelector: {kubernetes.io/hostname: $NODE1}
config:
  resync: {timeout: 2s}
  listeners:
    - {name: command, match: {labels: bulk=long}, exec: {command: [wc]}}
    - {name: down, match: {labels: bulk=brief}, webhook: {url: "http://127.0.0.1:9470/absent"}}
END
rolled_out podbell podbell-large

bulk many 26 20000 0
bulk long 110 64 4000
in_view command 110
eventually "its hook has run" shows '^podbell_listener_backlog\{listener="command"\} 0$' metrics
survived "26 pods with 20,000 annotations, and 110 with 64 of 4,000 bytes"
remove many
remove long

for _ in 1 2 3; do
  bulk brief 100 64 4000
  in_view down 100
  remove brief
  in_view down 0
done
survived "300 such pods came and went while a webhook was down"

kubectl -n podbell rollout restart daemonset/podbell-large >/dev/null
rolled_out podbell podbell-large
expect "the next agent restores what is pending" shows 'state restored listener=down pods=[1-9]' logs large "$NODE1"
survived "a restart"
uninstall large
