# A built-in Redis that survives the loss of a node. It needs three nodes, and a volume for each pod.
apiVersion: holdfast.im/v1alpha1
kind: IMCluster
metadata:
  name: chat
spec:
  gateway:
    image: holdfast:dev
  stateServer:
    image: holdfast:dev
  redis:
    replicas: 3
    storage:
      size: 8Gi
    resources: # Redis stores up to 40% of the limit, and needs the rest to rewrite its log.
      requests: {cpu: 500m, memory: 2Gi}
      limits: {memory: 2Gi}
  rollback:
    enabled: true
