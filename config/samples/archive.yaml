# An archive in a PostgreSQL that CloudNativePG runs; install that operator first.
# It makes the Secrets chat-db-app and chat-db-ca. This sample takes no backups.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: chat-db
spec:
  instances: 3
  storage:
    size: 50Gi
  postgresql:
    # A commit waits for one replica, so that a failover loses nothing that was archived.
    synchronous:
      method: any
      number: 1
  certificates:
    serverAltDNSNames: [chat-db-pooler] # only for archive-pooler.yaml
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
  archive:
    urlSecret: {name: chat-db-app, key: uri}
    caSecret: {name: chat-db-ca, key: ca.crt}
    ttl: 8760h
    topics: ["orders.*"]
    evictAfter: 6h
  rollback:
    enabled: true
