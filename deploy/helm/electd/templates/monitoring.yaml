{{- $name := include "electd.name" . -}}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge (include "electd.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The headless Service lists each pod once, ready or not.
  selector:
    matchLabels:
      {{- include "electd.labels" . | nindent 6 }}
      app.kubernetes.io/component: peers
  jobLabel: app.kubernetes.io/instance
  endpoints:
    - port: http
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- merge (include "electd.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | required "the chart's alerts.yaml is missing" | nindent 2 }}
{{- end }}
