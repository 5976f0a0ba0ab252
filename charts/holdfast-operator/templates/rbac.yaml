apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "holdfast-operator.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-operator
  labels:
    {{- include "holdfast-operator.labels" . | nindent 4 }}
rules:
  {{- (.Files.Get "files/role.yaml" | fromYaml).rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-operator
  labels:
    {{- include "holdfast-operator.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-operator
subjects:
  - kind: ServiceAccount
    name: holdfast-operator
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-operator-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "holdfast-operator.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [holdfast-operator]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-operator-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "holdfast-operator.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-operator-leader-election
subjects:
  - kind: ServiceAccount
    name: holdfast-operator
    namespace: {{ .Release.Namespace | quote }}
