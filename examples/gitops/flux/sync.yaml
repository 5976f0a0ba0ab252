# Apply this to a cluster that runs Flux, after pointing url at your fork.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: holdfast
  namespace: flux-system
spec:
  url: https://github.com/holdfast-im/holdfast
  ref:
    branch: main
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: holdfast-operator
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: holdfast
  path: ./examples/gitops/flux/operator
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: chat
  namespace: flux-system
spec:
  dependsOn:
    - name: holdfast-operator
  sourceRef:
    kind: GitRepository
    name: holdfast
  path: ./examples/gitops/chat
  interval: 10m
  retryInterval: 1m
  prune: true
  # Without wait, Flux reports success as soon as the IMCluster is applied.
  wait: true
  # Longer than your longest gateway rollout.
  timeout: 30m
