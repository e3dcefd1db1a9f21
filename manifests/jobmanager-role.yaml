# For a service account that you name in `kubernetes.jobmanager.service-account`. See docs/security.md.
# The account that the launcher makes for a job has the same rights, but only on that job's ConfigMap and Job.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: launcher-jobmanager
rules:
  # The JobManager starts, watches and removes TaskManagers, and takes over those that the client started for it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, patch, delete]
  # It keeps the job's status in a ConfigMap, and a long printed result in further ones.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, watch, patch]
  # A printed result that holds a secret goes into Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # It moves its Job's deadline, and ends the Job.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, patch]
  # Only events say that a pod waits for its image or for a new node.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
