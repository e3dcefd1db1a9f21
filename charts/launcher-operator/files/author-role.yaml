# Written by charts/generate. Do not edit.
# For those who run jobs through the operator, and so within its grants.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: launcher-author
rules:
  - apiGroups: [launcher.dev]
    resources: [launcherjobs, scheduledlauncherjobs]
    verbs: [get, list, watch, create, update, patch, delete]
  # `kubectl describe`, and `launcher status`, `list` and `logs`. This reads all ConfigMaps and logs here.
  - apiGroups: [""]
    resources: [configmaps, events, pods, pods/log]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
