---
# Whoever is bound to `edit` or `admin` in a namespace is an author there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: launcher-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [launcher.dev]
    resources: [launcherjobs, scheduledlauncherjobs]
    verbs: [create, update, patch, delete, deletecollection]
---
# `edit` and `admin` include `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: launcher-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [launcher.dev]
    resources: [launcherjobs, scheduledlauncherjobs]
    verbs: [get, list, watch]
