{{- /* Written by charts/generate. Do not edit. */}}
{{- define "launcher.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- /* The configuration file: the chart's own options in `base`, and the user's on top. */}}
{{- define "launcher.config" -}}
{{- $known := .root.Files.Get "files/options.yaml" | fromYaml }}
{{- include "launcher.checkOptions" (dict "known" $known "prefix" "" "options" .root.Values.config) }}
{{- mergeOverwrite .base (default dict .root.Values.flinkConfig) (default dict .root.Values.config) | toYaml }}
{{- end }}

{{- /* Keys may be flat or nested, and a map's entry may be a key of its own. */}}
{{- define "launcher.checkOptions" -}}
{{- range $name, $value := .options }}
  {{- $key := print $.prefix $name }}
  {{- $isKnown := hasKey $.known $key }}
  {{- range $option, $type := $.known }}
    {{- if and (eq $type "map") (hasPrefix (print $option ".") $key) }}
      {{- $isKnown = true }}
    {{- end }}
  {{- end }}
  {{- if and (not $isKnown) (kindIs "map" $value) }}
    {{- include "launcher.checkOptions" (dict "known" $.known "prefix" (print $key ".") "options" $value) }}
  {{- else if not $isKnown }}
    {{- fail (printf "`config` has the unknown option `%s`; see docs/configuration.md, and put Flink's own in `flinkConfig`" $key) }}
  {{- end }}
{{- end }}
{{- end }}
