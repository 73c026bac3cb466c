{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "electd.name" . }}
  labels: {{- include "electd.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "electd.nodeLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # The release's own pods, hooks and tests among them.
    - from:
        - podSelector:
            matchLabels: {{- include "electd.labels" . | nindent 14 }}
    - ports:
        - port: grpc
        - port: http
      {{- with .Values.networkPolicy.clients }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
