# Gateway upgrades keep every socket open. The namespace needs the label
# pod-security.kubernetes.io/enforce: privileged.
apiVersion: holdfast.im/v1alpha1
kind: IMCluster
metadata:
  name: chat
spec:
  gateway:
    image: holdfast:dev
    network: Host
    port: 8002
    service:
      type: NodePort
      externalTrafficPolicy: Local
  stateServer:
    image: holdfast:dev
  rollback:
    enabled: true
