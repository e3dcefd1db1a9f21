{{- /* A Job cannot be changed, so other values make another one, and Helm removes the first. */}}
{{- define "job.id" -}}
{{ .Release.Name | replace "." "-" | trunc 36 | trimSuffix "-" }}-{{ list .Release.Name .Values .Chart.AppVersion | toJson | sha256sum | trunc 8 }}
{{- end }}

{{- define "job.labels" -}}
app.kubernetes.io/name: launcher-job
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
