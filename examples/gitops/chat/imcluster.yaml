apiVersion: holdfast.im/v1alpha1
kind: IMCluster
metadata:
  name: chat
spec:
  # Each tier has its own image field, so that a commit can deploy StateServers
  # and leave the gateways, and every connection, alone.
  gateway:
    image: registry.example.com/holdfast:0.1.0
  stateServer:
    image: registry.example.com/holdfast:0.1.0
    # replicas is left out so that kubectl scale or an autoscaler can own it.
  rollback:
    enabled: true
