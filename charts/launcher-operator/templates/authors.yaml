{{- $name := print (include "operator.name" .) "-author" }}
{{- $rules := (.Files.Get "files/author-role.yaml" | fromYaml).rules }}
{{- $kind := .Values.allNamespaces | ternary "ClusterRole" "Role" }}
{{- range .Values.namespaces | default (list .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- if $.Values.allNamespaces }}
  name: {{ $.Release.Namespace }}-{{ $name }}
  {{- else }}
  name: {{ $name }}
  namespace: {{ quote . }}
  {{- end }}
rules: {{ toJson $rules }}
{{- end }}
{{- if .Values.crds.install }}
{{ .Files.Get "files/aggregated-roles.yaml" }}
{{- end }}
