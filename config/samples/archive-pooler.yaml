# The same through PgBouncer. Apply it after archive.yaml, whose IMCluster it replaces.
apiVersion: postgresql.cnpg.io/v1
kind: Pooler
metadata:
  name: chat-db-pooler
spec:
  cluster:
    name: chat-db
  instances: 2
  type: rw
  pgbouncer:
    poolMode: transaction
---
# The URL in chat-db-app bypasses the pooler. This one has no password, so it may be kept in Git.
apiVersion: v1
kind: Secret
metadata:
  name: chat-db-pooler-url
stringData:
  uri: postgres://app@chat-db-pooler/app
---
apiVersion: holdfast.im/v1alpha1
kind: IMCluster
metadata:
  name: chat
spec:
  gateway:
    image: holdfast:dev
  stateServer:
    image: holdfast:dev
    env:
      - name: PGPASSWORD # read at start, so restart the StateServers when it changes
        valueFrom:
          secretKeyRef: {name: chat-db-app, key: password}
  archive:
    urlSecret: {name: chat-db-pooler-url, key: uri}
    caSecret: {name: chat-db-ca, key: ca.crt}
    ttl: 8760h
    topics: ["orders.*"]
    evictAfter: 6h
  rollback:
    enabled: true
