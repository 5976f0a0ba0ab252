apiVersion: holdfast.im/v1alpha1
kind: IMCluster
metadata:
  name: chat
spec:
  gateway:
    image: holdfast:dev
  stateServer:
    image: holdfast:dev
  rollback:
    enabled: true
