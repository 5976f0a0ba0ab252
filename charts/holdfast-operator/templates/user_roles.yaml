# These extend Kubernetes' own view, edit and admin roles to IMClusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-view
  labels:
    {{- include "holdfast-operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [holdfast.im]
    resources: [imclusters, imclusters/status, imclusters/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-edit
  labels:
    {{- include "holdfast-operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [holdfast.im]
    resources: [imclusters, imclusters/scale]
    verbs: [create, update, patch, delete, deletecollection]
