# Your own Redis, identity provider and hooks. It needs the Secret chat-redis-url.
apiVersion: holdfast.im/v1alpha1
kind: IMCluster
metadata:
  name: chat
spec:
  gateway:
    image: registry.example.com/holdfast:0.1.0
    nodeSelector:
      example.com/pool: edge
    resources:
      requests: {cpu: 500m, memory: 512Mi}
    allowedOrigins: ["https://*.example.com"]
    maxConnections: 50000
    rollout:
      maxNodes: 10%
      drainRate: 1000
      drainLead: 30s
    rebalance:
      enabled: true
    service:
      type: LoadBalancer
      port: 80
  stateServer:
    image: registry.example.com/holdfast:0.1.0
    replicas: 3
  redis:
    external:
      mode: Sentinel
      urlSecret: {name: chat-redis-url, key: url}
      waitReplicas: 1
  auth:
    jwksURL: https://login.example.com/.well-known/jwks.json
    issuer: https://login.example.com/
    audience: chat
  hooks:
    beforeSend:
      url: http://moderation.backend.svc/before-send
      timeout: 500ms
      onFailure: Allow
    offline:
      url: http://notifier.backend.svc/offline
  history:
    size: 5000
    bytes: 8Mi
    ttl: 72h
  limits:
    senderQuota: 64Mi
    maxDevices: 5
  networkPolicy:
    enabled: true
    apiFrom:
      - namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: backend}
    adminFrom:
      - namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: monitoring}
  rollback:
    enabled: true
    soak: 10m
