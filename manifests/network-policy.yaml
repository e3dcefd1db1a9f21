# Only jobs' pods may reach a job's pods. The rule names no port, since Flink's processes take free ones.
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
    # For a Prometheus that scrapes `metrics.port`, name its namespace:
    # - from:
    #     - namespaceSelector:
    #         matchLabels: {kubernetes.io/metadata.name: monitoring}
