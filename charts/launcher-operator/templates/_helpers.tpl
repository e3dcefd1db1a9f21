{{- define "operator.name" -}}
{{ contains "operator" .Release.Name | ternary .Release.Name (print .Release.Name "-operator") }}
{{- end }}

{{- define "operator.labels" -}}
app.kubernetes.io/name: launcher-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "operator.metadata" -}}
name: {{ include "operator.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "operator.labels" . | nindent 2 }}
{{- end }}

{{- define "operator.subjects" -}}
- kind: ServiceAccount
  name: {{ include "operator.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
