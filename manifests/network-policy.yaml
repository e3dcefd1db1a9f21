# Only jobs' pods may reach a job's pods, and only on one port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: launcher-ingress
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: launcher}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: launcher}
      ports:
        - {port: 6122}
