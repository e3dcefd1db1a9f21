{{- if and .Values.allNamespaces .Values.namespaces }}
{{- fail "set `namespaces` or `allNamespaces`, not both" }}
{{- end }}
{{- $name := include "operator.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  # A right to create cannot be tied to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Its own image, in which JobManagers run.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  {{- include "operator.subjects" . | nindent 2 }}
{{- $kind := .Values.allNamespaces | ternary "ClusterRole" "Role" }}
{{- $role := .Values.allNamespaces | ternary (print .Release.Namespace "-" $name "-jobs") (print $name "-jobs") }}
{{- range .Values.namespaces | default (list .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}
  {{- if not $.Values.allNamespaces }}
  namespace: {{ quote . }}
  {{- end }}
rules:
  # A schedule creates and prunes jobs, and a TTL deletes them.
  - apiGroups: [launcher.dev]
    resources: [launcherjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [launcher.dev]
    resources: [scheduledlauncherjobs]
    verbs: [get, list, watch]
  - apiGroups: [launcher.dev]
    resources: [launcherjobs/status, scheduledlauncherjobs/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # What any submitter needs, but for logs.
  {{- range ($.Files.Get "files/submitter-role.yaml" | fromYaml).rules }}
  {{- if not (has "pods/log" .resources) }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- if not $.Values.allNamespaces }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  {{- include "operator.subjects" $ | nindent 2 }}
{{- end }}
