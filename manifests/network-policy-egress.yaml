# For a namespace that denies egress. It is not in the kustomization, since elsewhere it would cut tasks off.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: launcher-to-taskmanagers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: launcher}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: launcher}
---
# OpenShift's name servers listen on 5353.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: launcher-to-dns
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [launcher, launcher-job, launcher-operator]}
  policyTypes: [Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
---
# No selector matches the API server. Narrow this with an `ipBlock` for yours.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: launcher-to-api-server
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [launcher, launcher-job, launcher-operator]}
      - {key: app.kubernetes.io/component, operator: NotIn, values: [taskmanager]}
  policyTypes: [Egress]
  egress:
    - ports:
        - {port: 443}
        - {port: 6443}
