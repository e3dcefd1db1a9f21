{{- $name := include "operator.name" . }}
# Made here, so that it goes with the rest. Argo CD leaves it out, and then the operator makes it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "operator.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "operator.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $own := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" }}
        {{- /* The files are read once, so a change must restart the operator. */}}
        {{- $_ := include (print .Template.BasePath "/config.yaml") . | sha256sum | set $own "launcher.dev/config" }}
        {{- mergeOverwrite $own .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      containers:
        - name: launcher
          image: {{ include "launcher.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --grants=/etc/launcher/grants.yaml
            - --lease={{ $name }}
            - --listen=[::]:8080
            - --listen=0.0.0.0:8080
            {{- if .Values.allNamespaces }}
            - --all-namespaces
            {{- end }}
            {{- range .Values.namespaces }}
            - {{ print "--namespace=" . | quote }}
            {{- end }}
          env:
            - {name: LAUNCHER_CONF_DIR, value: /etc/launcher}
            - {name: LAUNCHER_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- range $variable, $value := .Values.env }}
            - {name: {{ quote $variable }}, value: {{ replace "$" "$$" $value | quote }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{ toJson .Values.securityContext }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/launcher}
            - {name: files, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-config}}
        - {name: files, emptyDir: {}}
