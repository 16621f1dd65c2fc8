# shellcheck shell=bash
# The values of earlier releases still install, and still have their effect.

# Objects may gain fields, and lists may gain items. Prints the paths of what is lost.
# The chart chooses where the container sees its state; `kept` checks where the node has it.
# shellcheck disable=SC2016 # variables of jq
lost='def lost($now):
  if type == "object" and ($now | type) == "object" then keys[] as $key | .[$key] | "." + $key + lost($now[$key])
  elif type == "array" and ($now | type) == "array" then
    .[] | . as $item | select(all($now[]; . as $other | [$item | lost($other)] != [])) | "[\(.name? // .)]"
  elif . == $now then empty else " was \(tojson)" end;
  del(.DaemonSet.spec.template.spec.containers[0].volumeMounts[] | select(.name == "state").mountPath)
  | lost($rendered | INDEX(.kind))'
lost_since() { jq -r --slurpfile rendered <(render -f "$1/values.yaml" | to_json) "$lost" "$1/rendered.json"; }

kept() { # CHART
  helm template cleanup "$1" -n monitoring -s templates/daemonset.yaml | to_json |
    jq -ce '[.metadata.name, .spec.selector, (.spec.template.spec.volumes[] | select(.name == "state").hostPath.path)]'
}

for release in tests/fixtures/released/*/; do
  version=$(basename "$release")
  expect "every value of $version is accepted" accepted -f "$release/chart/values.yaml"
  expect "and renders what it did" prints "" lost_since "$release/chart"
  # As `helm upgrade --reuse-values` does, this puts the release's defaults in the place of today's.
  cp -r deploy/helm/podbell "$WORK/reused-$version" && cp "$release/chart/podbell/values.yaml" "$WORK/reused-$version/"
  expect "its defaults render what today's do" diff <(render) <(helm template podbell "$WORK/reused-$version" -n podbell)
  expect "a release in any namespace keeps its state and its selector" \
    prints "$(kept "$release/chart/podbell")" kept deploy/helm/podbell
  for recipe in "$release"/recipes/*; do
    if [[ $version/${recipe##*/} == 0.1/inventory ]]; then
      expect "its hook with hasIP is refused, with the remedy" refuses 'track: \[ips\]' accepted -f <(deploy/values.sh "$recipe")
    else
      expect "the recipe ${recipe##*/} of $version is accepted" accepted -f <(deploy/values.sh "$recipe")
    fi
  done
done
