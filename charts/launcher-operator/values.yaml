image:
  # Where you pushed the launcher's image. Required.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  # Such as `sha256:…`. It decides over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Names of Secrets. Jobs' pods use them too.
imagePullSecrets: []

# The namespaces to serve, each of which gets a Role. Empty: the release's own.
namespaces: []
# Serves every namespace, with a ClusterRole.
allNamespaces: false

# What authors of resources may use, such as `secrets: [reports-*]`. See docs/installing-the-operator.md.
grants: {}
# Options that every job starts from, such as `taskmanager.count: 8`.
config: {}
# Flink's own options, which the chart cannot check.
flinkConfig: {}
# A pod from which all pods of all jobs start. It needs no grants.
jobPodTemplate: {}

crds:
  # They come with the roles that extend `edit` and `view`. Without them and `allNamespaces`, all objects are namespaced.
  install: true
  # Deleting the CRDs deletes every job, so by default an uninstall leaves them.
  keep: true

# One leads and the others stand by.
replicas: 1
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
# Variables of the operator, such as `HTTPS_PROXY` or `LAUNCHER_LOG`.
env: {}
serviceMonitor:
  # It needs the Prometheus Operator's CRDs.
  enabled: false
  labels: {}
serviceAccountAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
