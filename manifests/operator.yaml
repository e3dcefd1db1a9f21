# Written by charts/generate. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: launcher-operator
  namespace: "launcher"
  labels:
    app.kubernetes.io/name: launcher-operator
    app.kubernetes.io/instance: "launcher"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: launcher-operator
  namespace: "launcher"
  labels:
    app.kubernetes.io/name: launcher-operator
    app.kubernetes.io/instance: "launcher"
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [launcher-operator]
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
kind: Role
metadata:
  name: launcher-operator-jobs
  namespace: "launcher"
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
  - {"apiGroups":["batch"],"resources":["jobs"],"verbs":["create","get","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["create","get","list","watch","patch","delete"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["create","get","delete"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["create","list","watch","patch","delete"]}
  - {"apiGroups":[""],"resources":["pods/portforward"],"verbs":["get","create"]}
  - {"apiGroups":[""],"resources":["events"],"verbs":["list"]}
  - {"apiGroups":[""],"resources":["limitranges","resourcequotas"],"verbs":["list"]}
  - {"apiGroups":[""],"resources":["namespaces"],"verbs":["get"]}
  - {"apiGroups":[""],"resources":["serviceaccounts"],"verbs":["create","get","delete"]}
  - {"apiGroups":["rbac.authorization.k8s.io"],"resources":["roles","rolebindings"],"verbs":["create","get","delete"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: launcher-operator
  namespace: "launcher"
  labels:
    app.kubernetes.io/name: launcher-operator
    app.kubernetes.io/instance: "launcher"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: launcher-operator}
subjects:
  - kind: ServiceAccount
    name: launcher-operator
    namespace: "launcher"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: launcher-operator-jobs
  namespace: "launcher"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: launcher-operator-jobs}
subjects:
  - kind: ServiceAccount
    name: launcher-operator
    namespace: "launcher"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: launcher-operator
  namespace: "launcher"
  labels:
    app.kubernetes.io/name: launcher-operator
    app.kubernetes.io/instance: "launcher"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: launcher-operator
      app.kubernetes.io/instance: "launcher"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: launcher
        app.kubernetes.io/name: launcher-operator
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: launcher-operator
      enableServiceLinks: false
      securityContext: {"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}
      containers:
        - name: launcher
          image: "launcher:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - operator
            - --grants=/etc/launcher/grants.yaml
            - --lease=launcher-operator
            - --listen=[::]:8080
            - --listen=0.0.0.0:8080
          env:
            - {name: LAUNCHER_CONF_DIR, value: /etc/launcher}
            - {name: LAUNCHER_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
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
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/launcher}
            - {name: files, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: launcher-operator-config}}
        - {name: files, emptyDir: {}}
---
# Made here, so that it goes with the rest. Argo CD leaves it out, and then the operator makes it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: launcher-operator
  namespace: "launcher"
  labels:
    app.kubernetes.io/name: launcher-operator
    app.kubernetes.io/instance: "launcher"
