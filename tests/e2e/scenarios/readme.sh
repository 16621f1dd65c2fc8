# shellcheck shell=bash
# The README's example, as printed: it removes the directory of a pod that has ended, and of no other.

mkdir "$WORK/readme"
ln -s "$PWD/deploy" "$WORK/readme/"
awk '/^```/ {out = $0 == "```yaml"; next} out' README.md >"$WORK/readme/values.yaml"
# Without the two lines that make an image, since the suite has one.
awk '/^```/ {out = 0} out && !/^docker /; /^IMAGE=/ {out = 1}' README.md >"$WORK/readme/install.sh"
cache=$(grep -oP 'hostPath: \{path: \K[^,]+' "$WORK/readme/values.yaml")
install() (cd "$WORK/readme" && IMAGE=${E2E_IMAGE%:*} TAG=${E2E_IMAGE##*:} bash -e install.sh)

# It ignores SIGTERM, and makes its directory again and again, so a hook that runs too early leaves that behind.
# Root needs both DAC_OVERRIDE and FOWNER to remove what it writes.
ci_pod() { # NAME
  # shellcheck disable=SC2016 # for the pod's shell
  web_pod "$1" "$NODE1" '.metadata.labels = {role: "ci", job: "'"$1"'"} | .spec.terminationGracePeriodSeconds = 3
    | .spec.volumes = [{name: "cache", hostPath: {path: "'"$cache"'"}}] | .spec.containers[0] += {
      command: ["sh", "-c", "trap \"\" TERM; d=/cache/$POD_UID/private
        while sleep 0.2; do [ -e $d ] || { mkdir -p -m 1700 $d; touch $d/file; }; done"],
      securityContext: {runAsUser: 1234},
      env: [{name: "POD_UID", valueFrom: {fieldRef: {fieldPath: "metadata.uid"}}}],
      volumeMounts: [{name: "cache", mountPath: "/cache"}]}'
}
podbell() { kubectl -n podbell exec "$(agent podbell "$NODE1")" -- podbell "$@"; }
removed() { hands "test ! -e /cache/${uids[$1]}"; }
# A running pod would make its directory again, but not this file.
kept() { hands "test -e /cache/${uids[$1]}/precious"; }

hands_pod "$cache" /cache
expect "the README's commands install it" install
running hands
hands 'chmod 777 /cache'
pods=(normal forced missed unlabelled moved mistaken)
for name in "${pods[@]}"; do ci_pod "$name"; done
rolled_out podbell podbell
running "${pods[@]}"
declare -A uids
for name in "${pods[@]}"; do
  uids[$name]=$(uid "$name")
  eventually "the pod $name has written" hands "cd /cache/${uids[$name]}; test -e private/file; touch precious"
done

kubectl -n shop label pod unlabelled role- >/dev/null

ip=$(field shop pod/moved .status.podIP)
hands "kill -KILL \$(for pid in \$(pidof pause); do grep -l 'pod${uids[moved]//-/[-_]}' /proc/\$pid/cgroup || true; done | cut -d / -f 3)"

pid=$(pid_of shop forced)
force forced
eventually "a force-deleted pod writes until it is killed" hands "test ! -e /proc/$pid"
eventually "and then its directory is removed" removed forced

new_ip() { podbell pods moved -o json | jq -e --arg old "$ip" '.pods[0].ips[0] | values != $old'; }
eventually "a pod whose sandbox was killed gets a new IP" new_ip

sed 's/match: .*/match: {labels: "role=ci,job!=mistaken"}/' "$WORK/readme/values.yaml" | chart podbell -f -
kubectl -n podbell annotate pod "$(agent podbell "$NODE1")" refreshed=1 >/dev/null
eventually "an edit of the match arrives" shows 'configuration reloaded' logs podbell "$NODE1"

# One hook runs at a time, so any delete that the changes above had caused would come before this one.
delete normal
eventually "a normal delete removes the directory" removed normal
expect "a pod that lost its label keeps its own" kept unlabelled
expect "so does the one with a new IP" kept moved
expect "and the one that the edit excludes" kept mistaken

# The kubelet restarts a killed agent at once, so it is frozen until the pods are gone.
pid=$(pid_of podbell "$(agent podbell "$NODE1")")
hands "kill -STOP $pid"
delete missed mistaken
expect "a delete that the agent does not see leaves the directory" kept missed
hands "kill -KILL $pid"
eventually "after kill -9, the next agent removes it" removed missed

delete unlabelled moved
eventually "the pod that lost its label is cleaned up at its end" removed unlabelled
eventually "and the one with a new IP" removed moved
expect "but not the one that the edit excluded" kept mistaken

hands "rm -r /cache/${uids[mistaken]}; chmod 755 /cache"
delete hands
uninstall podbell
