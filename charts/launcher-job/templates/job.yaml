{{- $id := include "job.id" . }}
{{- $image := include "launcher.image" . }}
{{- $config := dict "kubernetes.launcher.image.ref" $image "kubernetes.container.image.pull-policy" .Values.image.pullPolicy }}
{{- $_ := set $config "kubernetes.container.image.pull-secrets" .Values.imagePullSecrets }}
{{- if .Values.podTemplate }}
{{- $_ := set $config "kubernetes.pod-template-file.default" "pod.yaml" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $id }}-submit
  namespace: {{ quote .Release.Namespace }}
immutable: true
data:
  job.yaml: {{ kindIs "string" .Values.job | ternary .Values.job (toYaml .Values.job) | toJson }}
  config.yaml: {{ include "launcher.config" (dict "root" . "base" $config) | toJson }}
  pod.yaml: {{ toYaml .Values.podTemplate | toJson }}
  {{- range $path, $text := .Values.files }}
  file-{{ sha256sum $path | trunc 16 }}: {{ toJson $text }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $id }}-submit
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "job.labels" . | nindent 4 }}
spec:
  # A job that has failed or is invalid stays so. After any other exit, a new pod joins it by its id.
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {containerName: launcher, operator: In, values: [1, 2]}}
  template:
    metadata:
      labels:
        {{- merge (include "job.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .Values.serviceAccountName | default (print .Release.Name "-submitter") | quote }}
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
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          workingDir: /job
          args:
            - run
            - --target=k8s-per-job
            - --id={{ $id }}
            - -Dkubernetes.jobmanager.owner.reference=apiVersion:batch/v1,kind:Job,name:{{ $id }}-submit,uid:$(OWNER)
            {{- if .Values.detached }}
            - --detached
            {{- end }}
            - job.yaml
            {{- range $name, $value := .Values.params }}
            - {{ print "--" $name "=" $value | replace "$" "$$" | toJson }}
            {{- end }}
          env:
            - {name: LAUNCHER_CONF_DIR, value: /etc/launcher}
            - {name: LAUNCHER_STATE_DIR, value: /tmp/state}
            - name: OWNER
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{ toJson .Values.securityContext }}
          terminationMessagePolicy: FallbackToLogsOnError
          # One by one, since a whole ConfigMap's folder holds links and hidden copies.
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: job, mountPath: /etc/launcher}
            - {name: job, mountPath: /job/job.yaml, subPath: job.yaml}
            {{- range $path, $_ := .Values.files }}
            - {name: job, mountPath: {{ print "/job/" $path | toJson }}, subPath: file-{{ sha256sum $path | trunc 16 }}}
            {{- end }}
      volumes:
        - {name: job, configMap: {name: {{ $id }}-submit, defaultMode: 493}}
        - {name: scratch, emptyDir: {}}
