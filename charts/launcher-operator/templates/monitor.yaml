{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "operator.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "operator.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "operator.labels" . | fromYaml) (default dict .Values.serviceMonitor.labels) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "operator.labels" . | nindent 6 }}
  endpoints:
    # Prometheus would otherwise replace each job's namespace with the operator's.
    - {port: metrics, honorLabels: true}
{{- end }}
