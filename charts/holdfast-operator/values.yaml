image:
  repository: holdfast-operator
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The image of the built-in Redis. Empty: the operator's default.
# A running Redis takes it only when its pods are replaced for another reason.
redisImage: ""

crd:
  # Install and upgrade the IMCluster CRD with the release.
  install: true
  # Keep it on uninstall. Deleting a CRD deletes every IMCluster.
  keep: true

# One copy works at a time; a second only shortens the wait after a node fails.
replicas: 1
# debug, info, warn or error.
logLevel: info

resources:
  requests:
    cpu: 20m
    memory: 64Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
