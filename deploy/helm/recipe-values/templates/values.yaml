{{- /*
Helm reads YAML 1.1, where `yes` is true and `0644` is 420. podbell reads only true, false, null and plain
whole numbers as anything but text. So every word that Helm would convert gets a mark in front, which
makes it text, and the marks are removed after parsing. A mark inside a string or a comment does no harm.
`<<` is marked too, since Helm lets a merged key replace one that is written before it.
*/ -}}
{{- $mark := randAlpha 24 -}}
{{- $words := `(?i:y|n|yes|no|on|off)\b|<<` -}}
{{- $numbers := `[-+]?\.\w|\+\w|-[0_]|0[\w.]|-?\d+[-._eE]|-?\d{16}` -}}
{{- $text := .Files.Get "recipe/podbell.yaml" -}}
{{- $text = regexReplaceAll (printf `(^|[\s\[{,:])(%s|%s)` $words $numbers) $text (print "${1}" $mark "${2}") -}}

{{- $config := dict -}}
{{- range regexSplit `(?m)^(%.*|(---|\.\.\.)([ \t]|$))` $text -1 -}}
  {{- with fromYaml . -}}
    {{- with .Error }}{{ fail (print "podbell.yaml: " (toString . | replace $mark "")) }}{{ end -}}
    {{- if $config }}{{ fail "podbell.yaml holds several YAML documents; join them into one" }}{{ end -}}
    {{- $config = . -}}
  {{- end -}}
{{- end -}}
{{- if not $config }}{{ fail "podbell.yaml is empty; for no listeners, write `listeners: []`" }}{{ end -}}
{{- $config = toJson $config | replace $mark "" | fromJson -}}
{{- include "merge" $config -}}

{{- $files := dict -}}
{{- range $path, $_ := .Files.Glob "recipe/*" }}{{ $_ := set $files (base $path) ($.Files.Get $path) }}{{ end -}}

{{- $values := deepCopy .Values.AsMap -}}
{{- $_ := mergeOverwrite $values (dict "config" $config "files" (omit $files "podbell.yaml" "values.yaml")) -}}
{{- /* The chart's default listener would hide podbell's warning about a file that is cut off. */ -}}
{{- $_ := set $values.config "listeners" $values.config.listeners -}}
{{ toYaml $values }}
{{- /* Helm trims the end of its output, which must therefore not be the end of a file. */}}
# Written by deploy/values.sh.

{{- /* Applies the merge keys in a value. A map's own keys win, and then those of the earlier source. */ -}}
{{- define "merge" -}}
  {{- if or (kindIs "map" .) (kindIs "slice" .) }}{{ range . }}{{ include "merge" . }}{{ end }}{{ end -}}
  {{- if and (kindIs "map" .) (hasKey . "<<") -}}
    {{- $sources := get . "<<" -}}
    {{- $_ := unset . "<<" -}}
    {{- range kindIs "slice" $sources | ternary $sources (list $sources) -}}
      {{- if not (kindIs "map" .) }}{{ fail "podbell.yaml: the merge key << needs a map or a list of maps" }}{{ end -}}
      {{- range $key, $value := . }}{{ if not (hasKey $ $key) }}{{ $_ := set $ $key $value }}{{ end }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
