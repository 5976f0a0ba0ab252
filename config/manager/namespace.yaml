apiVersion: v1
kind: Namespace
metadata:
  name: holdfast-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
