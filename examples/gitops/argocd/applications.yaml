# Apply this to a cluster that runs Argo CD, after pointing repoURL at your fork.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: holdfast-operator
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://github.com/holdfast-im/holdfast
    targetRevision: main
    path: charts/holdfast-operator
    helm:
      valuesObject:
        image:
          repository: registry.example.com/holdfast-operator
          tag: 0.1.0
  destination:
    server: https://kubernetes.default.svc
    namespace: holdfast-system
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  # Not the IMCluster's name: where Argo CD tracks by the instance label, it
  # would take the Redis volume claim for its own, and prune it.
  name: holdfast-chat
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://github.com/holdfast-im/holdfast
    targetRevision: main
    path: examples/gitops/chat
  destination:
    server: https://kubernetes.default.svc
    namespace: chat
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    # The first sync may come before the operator's CRD.
    retry:
      limit: 10
      backoff:
        duration: 10s
        maxDuration: 2m
