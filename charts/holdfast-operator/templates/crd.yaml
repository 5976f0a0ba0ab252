{{- /* A template, because Helm never upgrades what is in crds/. */}}
{{- if .Values.crd.install }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "holdfast-operator.labels" . | fromYaml) }}
{{- if .Values.crd.keep }}
{{- $_ = set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ = set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- end }}
{{ toYaml $crd }}
{{- end }}
