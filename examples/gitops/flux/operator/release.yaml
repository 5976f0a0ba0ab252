apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: holdfast-operator
  namespace: flux-system
spec:
  interval: 10m
  releaseName: holdfast
  targetNamespace: holdfast-system
  install:
    createNamespace: true
  chart:
    spec:
      chart: ./charts/holdfast-operator
      reconcileStrategy: Revision
      sourceRef:
        kind: GitRepository
        name: holdfast
  values:
    image:
      repository: registry.example.com/holdfast-operator
      tag: 0.1.0
