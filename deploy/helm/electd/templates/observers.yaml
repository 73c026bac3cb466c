{{- if .Values.observers.replicas -}}
{{- $name := include "electd.name" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-observer
  labels: {{- include "electd.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.observers.replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "electd.nodeLabels" . | nindent 6 }}
      app.kubernetes.io/component: observer
  template:
    {{- include "electd.node" (merge (dict "role" "observer") .) | nindent 4 }}
{{- end }}
