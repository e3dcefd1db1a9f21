{{- $config := dict "kubernetes.container.image.pull-policy" .Values.image.pullPolicy }}
{{- $_ := set $config "kubernetes.container.image.pull-secrets" .Values.imagePullSecrets }}
{{- if .Values.jobPodTemplate }}
{{- $_ := set $config "kubernetes.pod-template-file.default" "pod.yaml" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "operator.name" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "operator.labels" . | nindent 4 }}
data:
  config.yaml: {{ include "launcher.config" (dict "root" . "base" $config) | quote }}
  grants.yaml: {{ toYaml .Values.grants | quote }}
  pod.yaml: {{ toYaml .Values.jobPodTemplate | quote }}
