apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-operator-leader-election
  namespace: holdfast-system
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
  namespace: holdfast-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-operator-leader-election
subjects:
  - kind: ServiceAccount
    name: holdfast-operator
    namespace: holdfast-system
