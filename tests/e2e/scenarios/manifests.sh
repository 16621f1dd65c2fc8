# shellcheck shell=bash
# The plain manifests, as shipped but for the image.

manifests=$(overlay deploy/kustomize)
apply() { { kubectl apply -k "$manifests" >/dev/null; } 2>&1; }
expect "kubectl apply -k gives no warning" prints "" apply
rolled_out podbell podbell

granted() { kubectl auth can-i --list --no-headers --as "system:serviceaccount:podbell:$1" | tr -s ' '; }
beyond_default() { granted podbell | grep -vxFf <(granted default); }
expect "the service account may list and watch pods, and no more" prints "pods [] [] [list watch]" beyond_default

web_pod first "$NODE1"
web_pod second "$NODE2"
uids() { kubectl get pods -A --field-selector "$1" -o 'jsonpath={range .items[*]}{.metadata.uid}{"\n"}{end}'; }
logged_all() {
  local log uids uid
  log=$(logs podbell "$1") && uids=$(uids "spec.nodeName=$1") && [[ -n $uids ]] || return
  for uid in $uids; do [[ $log == *"$uid"* ]] || return; done
}
for node in "$NODE1" "$NODE2"; do eventually "the agent on $node logs every pod there" logged_all "$node"; done
for node in "$NODE1" "$NODE2"; do
  expect "the agent on $node logs no other pod" lacks "$(uids "spec.nodeName!=$node")" logs podbell "$node"
done

pod=$(agent podbell "$NODE1")
inside() { kubectl -n podbell exec "$pod" -- "$@"; }
expect "podbell pods answers in the container" shows first inside podbell pods
expect "it is not root" prints 65532 inside id -u
expect "it has no capabilities" shows '^CapBnd:\s0+$' inside cat /proc/1/status
expect "it has a seccomp filter" shows '^Seccomp:\s2$' inside cat /proc/1/status
expect "its root is read-only" shows '^\S+ / \S+ ro,' inside cat /proc/1/mounts
eventually "it keeps state on the host" inside grep -q "$(uid first)" "/var/lib/podbell/$NODE1/journal"

metric_names() { grep -oE '\bpodbell_[a-z_]+' "$@" | sed -E 's/_(bucket|sum|count)$//' | sort -u; }
expect "it serves exactly the metrics that the manual and the alerts name" \
  diff <(metric_names -h docs/operations.md deploy/alerts.yaml) <(fetch podbell "$NODE1" 9470 /metrics | grep -v '^#' | metric_names)

kubectl -n podbell get configmap podbell -o json |
  jq '.data["podbell.yaml"] |= sub("listeners:\n"; "listeners:\n- {name: latecomer, log: {}}\n")' |
  kubectl replace -f - >/dev/null
# Any change to a pod makes the kubelet refresh its volumes now, rather than within a minute or two.
kubectl -n podbell annotate pod "$pod" refreshed=1 >/dev/null
eventually "a listener added to the ConfigMap gets a replay" shows "latecomer.*$(uid first)" logs podbell "$NODE1"
expect "with no restart" prints 0 field podbell "pod/$pod" '.status.containerStatuses[0].restartCount'

delete first second
kubectl -n podbell delete daemonset,configmap,serviceaccount,clusterrole,clusterrolebinding podbell &>/dev/null
