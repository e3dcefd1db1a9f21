# Only jobs' pods may reach a TaskManager, and nothing may reach a JobManager.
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
