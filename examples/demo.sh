#!/usr/bin/env bash
# Runs podbell against a throwaway control plane on loopback, and plays the kubelet. `make demo` runs it.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
podbell=${1:?usage: demo.sh PODBELL_BINARY}
plane=$root/tests/control-plane.sh
tools=$("$plane" tools)
dir=$(mktemp -d "${TMPDIR:-/tmp}/podbell-demo.XXXXXX")
servers=()
agent=

# Quietly: the shell would report each kill.
end() { { kill -KILL "$1"; wait "$1"; } 2>/dev/null || true; }

clean_up() {
  trap '' INT TERM
  for pid in $agent ${servers[@]+"${servers[@]}"}; do end "$pid"; done
  rm -rf "$dir"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

say() { printf '\n### %s\n' "$*"; }

wait_for() { # WHAT COMMAND...
  local what=$1 deadline=$((SECONDS + 90))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "demo: timed out waiting for $what" >&2; tail -n 5 "$dir"/*.log >&2; exit 1; }
    sleep 0.1
  done
}

free_port() {
  local port
  while port=$((10000 + RANDOM % 22000)) && (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
  echo "$port"
}

api() { # METHOD PATH [JSON]
  curl --fail --silent --show-error --noproxy '*' --output /dev/null --cacert "$dir/certs/apiserver.crt" --request "$1" \
    --header "Authorization: Bearer $token" --header 'Content-Type: application/json' --data "${3:-}" "https://127.0.0.1:$port$2"
}
create() { # NAME [NODE]
  api POST /api/v1/namespaces/default/pods \
    '{"metadata": {"name": "'"$1"'"}, "spec": {"nodeName": "'"${2:-demo}"'", "containers": [{"name": "main", "image": "none"}]}}'
}
delete() { api DELETE "/api/v1/namespaces/default/pods/$1?gracePeriodSeconds=0"; }

start_agent() {
  "$podbell" run --config "$dir/podbell.yaml" --node demo --kubeconfig "$dir/kubeconfig" 2>&1 &
  agent=$!
  wait_for "podbell" "$podbell" pods
}
idle() { [[ $("$podbell" listeners -o json) != *'"backlog":'[1-9]* ]]; }
knows() { "$podbell" pods | grep " $1 "; }

say "Starting etcd and kube-apiserver"
port=$(free_port) etcd_port=$(free_port) token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "$token,demo,demo,system:masters" >"$dir/tokens.csv"
"$plane" etcd "$tools" "$dir" "$etcd_port" "$(free_port)" >"$dir/etcd.log" 2>&1 &
servers=("$!")
"$plane" apiserver "$tools" "$dir" "$port" "$etcd_port" >"$dir/apiserver.log" 2>&1 &
servers=("$!" "${servers[@]}")
wait_for "the API server" api GET /readyz
wait_for "the default namespace" api GET /api/v1/namespaces/default

cat >"$dir/kubeconfig" <<END
clusters: [{name: demo, cluster: {server: "https://127.0.0.1:$port", certificate-authority: certs/apiserver.crt}}]
users: [{name: demo, user: {token: "$token"}}]
contexts: [{name: demo, context: {cluster: demo, user: demo}}]
current-context: demo
END
cat >"$dir/podbell.yaml" <<'END'
stateDir: state
server: {socket: podbell.sock}
listeners:
  - name: events
    log: {}
  - name: count
    file: {path: count.txt, template: "{{ pods | length }}"}
END
export PODBELL_SOCKET=$dir/podbell.sock

say "Two pods are on the node, and one on another. The startup resync announces the two"
create web-0
create web-1
create elsewhere other-node
start_agent

say "A burst of 12 pods. Events with the same sequence number went out in one notification"
for n in $(seq 12); do create "burst-$n"; done
wait_for "the burst" knows burst-12
wait_for "the listeners" idle

say "The burst is deleted, and web-0 is replaced under its name: the delete comes before the create"
for n in $(seq 12); do delete "burst-$n"; done
delete web-0
create web-0
create web-2
wait_for "the new pods" knows web-2
wait_for "the listeners" idle

say "podbell is killed, and web-1 is deleted while it is down. The restart reports it as missed"
end "$agent"
delete web-1
start_agent

say "podbell pods"
"$podbell" pods

say "SIGTERM"
kill -TERM "$agent"
wait "$agent"
agent=
