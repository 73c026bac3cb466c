{{- if .Values.leaderService.enabled -}}
{{- $name := include "electd.name" . -}}
# The leader writes the selector. With none here, an upgrade has none to put back.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-leader
  labels: {{- include "electd.labels" . | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  ports: {{- include "electd.clientPorts" . | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name }}-leader]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
