{{/* Objects have fixed names: a cluster has one operator, and running jobs keep the address of its Service. */}}

{{- define "paddlecrew.selector" -}}
app.kubernetes.io/name: paddlecrew
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "paddlecrew.labels" -}}
{{ include "paddlecrew.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "paddlecrew.image" -}}
{{- $root := first . -}}
{{ $root.Values.registry }}/paddlecrew-{{ last . }}:{{ $root.Chart.AppVersion }}
{{- end }}
