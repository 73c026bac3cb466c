# Routes to the primary. Give it no selector: the leader writes that.
apiVersion: v1
kind: Service
metadata:
  name: redis-leader
spec:
  publishNotReadyAddresses: true
  ports:
    - {port: 6379}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: redis
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: redis-leader
rules:
  - {apiGroups: [""], resources: [services], resourceNames: [redis-leader], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: redis-leader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: redis-leader}
subjects:
  - {kind: ServiceAccount, name: redis}
