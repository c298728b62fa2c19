{{- $monitoring := .Values.monitoring | default dict -}}
{{- $labels := merge (include "paddlecrew.labels" . | fromYaml) ($monitoring.labels | default dict) -}}
{{- if $monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: paddlecrew
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "paddlecrew.selector" . | nindent 6 }}
  endpoints: [{port: metrics}]
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: paddlecrew
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
