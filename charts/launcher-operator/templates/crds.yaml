{{- if .Values.crds.install }}
{{- /* As templates, since Helm never upgrades what is in `crds/`. */}}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" | rest }}
{{- $definition := fromYaml . }}
{{- if $.Values.crds.keep }}
{{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
