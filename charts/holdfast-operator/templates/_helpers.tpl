{{/*
Names do not depend on the release: one operator serves the whole cluster, so
a second release should collide with the first rather than compete with it.
*/}}
{{- define "holdfast-operator.labels" -}}
app.kubernetes.io/name: holdfast-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
