apiVersion: v1
kind: ServiceAccount
metadata:
  name: storage-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: storage-agent-wait
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [storage-controller], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]} # for --if-draining
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: storage-agent-wait
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: storage-agent-wait}
subjects:
  - {kind: ServiceAccount, name: storage-agent}
