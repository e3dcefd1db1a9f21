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

# A job file, as a mapping or as text: `--set-file job=job.yaml`. Required.
job: null
# Values for its parameters.
params: {}
# The job's folder: each file's text, by its path. Together at most 1 MiB.
files: {}
# Options, below those in the job's own `config`.
config: {}
# Flink's own options, which the chart cannot check.
flinkConfig: {}
# A pod from which the job's pods start.
podTemplate: {}

# Ends the submitting pod at once, so that it takes no room from the job. Its Job then does not show the outcome.
detached: false

# An account that has a submitter's rights. Empty: the chart makes one.
serviceAccountName: ""
serviceAccountAnnotations: {}

# The rest is about the pod that submits the job and waits for it.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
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
