apiVersion: v1
kind: ConfigMap
metadata:
  name: paddlecrew
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
data:
  config.json: | {{- include "paddlecrew.config" . | nindent 4 }}
