apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: holdfast
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [gateway, stateserver]}
  podMetricsEndpoints:
    # The admin port is taken from a pod annotation and not named here, because
    # gateways on the host network declare no ports, and each revision has its own.
    - path: /metrics
      interval: 30s # the alerts take rates over 2m
      relabelings:
        # Prometheus makes a target of each declared port, and of each container without ports. Keep one per pod.
        - action: keep
          sourceLabels: [__meta_kubernetes_pod_container_name, __meta_kubernetes_pod_container_port_name]
          regex: (gateway|stateserver);(admin)?
        - sourceLabels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_holdfast_im_admin_port]
          regex: ([^:]+);(\d+)
          replacement: $1:$2
          targetLabel: __address__
        - sourceLabels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_holdfast_im_admin_port]
          regex: (.*:.*);(\d+)
          replacement: "[$1]:$2"
          targetLabel: __address__
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          replacement: holdfast-$1
          targetLabel: job
        - sourceLabels: [__meta_kubernetes_namespace]
          targetLabel: namespace
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance]
          targetLabel: imcluster
        - sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: pod
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        - sourceLabels: [__meta_kubernetes_pod_label_holdfast_im_revision]
          targetLabel: revision
