# shellcheck shell=bash
# The chart without a hostPath, under Pod Security's strictest level.

kubectl create namespace restricted >/dev/null
kubectl label namespace restricted pod-security.kubernetes.io/enforce=restricted >/dev/null
chart restricted -n restricted 2>/dev/null # the warning is expected
eventually "the default is refused there" shows 'violates PodSecurity.*hostPath' kubectl -n restricted get events
helm uninstall -n restricted restricted >/dev/null

# With a file that was written for a laptop.
chart restricted -n restricted -f - <<END
state: {hostPath: ""}
config:
  stateDir: false
  server: {http: "127.0.0.1:9471", socket: ./p.sock}
  host: {cgroups: /sys/fs/cgroup}
  listeners: [{name: hook, exec: {onDeleted: [echo]}}]
END
expect "with no hostPath it turns ready" rolled_out restricted podbell-restricted
inside() { kubectl -n restricted exec daemonset/podbell-restricted -- "$@"; }
expect "it has its socket" shows podbell-restricted inside podbell pods
expect "and its state" shows /hook.jsonl inside find /var/lib/podbell
warnings() { kubectl -n restricted logs daemonset/podbell-restricted | grep -c 'WARN.*cgroup'; }
eventually "it says once that it cannot wait for containers" prints 1 warnings
helm uninstall -n restricted restricted >/dev/null
