{{- $name := include "electd.name" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  # No pod is ready before a quorum is up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "electd.voterLabels" . | nindent 6 }}
  template:
    {{- include "electd.node" (merge (dict "role" "voter") .) | nindent 4 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
data:
  replicas: {{ .Values.replicas | quote }}
  electd.yaml: | {{- include "electd.config" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "electd.voterLabels" . | nindent 6 }}
