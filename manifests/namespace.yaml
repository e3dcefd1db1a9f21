apiVersion: v1
kind: Namespace
metadata:
  name: launcher
  labels:
    pod-security.kubernetes.io/enforce: restricted
