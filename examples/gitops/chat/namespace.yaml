apiVersion: v1
kind: Namespace
metadata:
  name: chat
  labels:
    # spec.gateway.network: Host needs privileged here.
    pod-security.kubernetes.io/enforce: restricted
