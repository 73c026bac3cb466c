{{- $name := include "electd.name" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
spec:
  selector: {{- include "electd.nodeLabels" . | nindent 4 }}
  ports: {{- include "electd.clientPorts" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  labels:
    {{- include "electd.labels" . | nindent 4 }}
    app.kubernetes.io/component: peers
spec:
  clusterIP: None
  # Pods must find each other before any of them can be ready.
  publishNotReadyAddresses: true
  selector: {{- include "electd.nodeLabels" . | nindent 4 }}
  ports:
    - {name: peer, port: 7381, targetPort: peer}
    {{- include "electd.clientPorts" . | nindent 4 }}
