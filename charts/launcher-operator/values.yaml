image:
  # Where you pushed the launcher's image. Required.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Names of Secrets. Jobs' pods use them too.
imagePullSecrets: []

# The namespaces to serve, each of which gets a Role. Empty: the release's own.
namespaces: []
# Serves every namespace, with a ClusterRole.
allNamespaces: false

# What authors of resources may use, such as `secrets: [reports-*]`. See docs/installing.md.
grants: {}
# Options that every job starts from, such as `taskmanager.count: 8`.
config: {}
# A pod from which all pods of all jobs start. It needs no grants.
jobPodTemplate: {}

crds:
  # Without the CRDs and `allNamespaces`, the release has only namespaced objects.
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
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
