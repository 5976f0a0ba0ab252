# Optional: needs the Prometheus Operator's CRDs. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: holdfast-system
resources:
  - podmonitor.yaml
  - rules.yaml
configMapGenerator:
  - name: holdfast-dashboard
    files: [holdfast.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1" # what Grafana's sidecar looks for
