# All that `run`, `status`, `list`, `logs`, `cancel` and `delete` need, in one namespace.
# Kubernetes lets a user grant only what they hold, so this includes the JobManager's rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: launcher-submitter
rules:
  # The Job runs the JobManager and owns the rest.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, patch, delete]
  # The job's record, and an uploaded launcher.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, watch, patch, delete]
  # The job's credentials, plan and small files.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, delete]
  # TaskManagers.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, patch, delete]
  # `logs`.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Large files in, results out, and a quicker start.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # Why a pod cannot be created. Optional.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The namespace's rules, so that pods fit them. Optional.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
# The JobManager's own account. Not needed with `kubernetes.jobmanager.service-account`.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, get, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create, get, delete]
