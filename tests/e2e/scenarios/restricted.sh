# shellcheck shell=bash
# The chart without a hostPath, under Pod Security's strictest level.

kubectl create namespace restricted >/dev/null
kubectl label namespace restricted pod-security.kubernetes.io/enforce=restricted >/dev/null
chart restricted -n restricted 2>/dev/null # the warning is expected
eventually "the default is refused there" shows 'violates PodSecurity.*hostPath' kubectl -n restricted get events
helm uninstall -n restricted restricted >/dev/null

chart restricted -n restricted --set state.hostPath=
expect "with no hostPath it turns ready" rolled_out restricted podbell-restricted
helm uninstall -n restricted restricted >/dev/null
