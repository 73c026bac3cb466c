# Routes to the app in the leader's pod. Give it no selector: the leader writes that.
apiVersion: v1
kind: Service
metadata:
  name: web-leader
spec:
  publishNotReadyAddresses: true
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: web-leader
rules:
  - {apiGroups: [""], resources: [services], resourceNames: [web-leader], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: web-leader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web-leader}
subjects:
  - {kind: ServiceAccount, name: web}
