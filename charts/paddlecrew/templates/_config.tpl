{{/* The operator's config.json. */}}
{{- define "paddlecrew.config" -}}
{{- $config := dict
  "url" (printf "http://paddlecrew.%s.svc:8080" .Release.Namespace)
  "cpuImage" (include "paddlecrew.image" (list . "trainer"))
  "gpuImage" (include "paddlecrew.image" (list . "trainer-gpu"))
  "podTemplate" (include "paddlecrew.podTemplate" . | fromJson) -}}
{{- with include "paddlecrew.gpuPodSpec" . | fromJson -}}
  {{- $_ := set $config "gpuPodTemplate" (dict "spec" .) -}}
{{- end -}}
{{ toPrettyJson $config }}
{{- end }}

{{/* jobs.template may not repeat a field that has a value of its own, so neither can silently hide the other. */}}
{{- define "paddlecrew.podTemplate" -}}
{{- $jobs := .Values.jobs -}}
{{- $template := deepCopy ($jobs.template | default dict) -}}
{{- $spec := $template.spec | default dict -}}
{{- $security := $spec.securityContext | default dict -}}

{{- range $field := list "nodeSelector" "tolerations" "runtimeClassName" -}}
  {{- if hasKey $spec $field -}}
    {{- fail (printf "set jobs.%s instead of jobs.template.spec.%s" $field $field) -}}
  {{- end -}}
  {{- with index $jobs $field }}{{ $_ := set $spec $field . }}{{ end -}}
{{- end -}}

{{- if hasKey $spec "imagePullSecrets" -}}
  {{- fail "set imagePullSecrets instead of jobs.template.spec.imagePullSecrets" -}}
{{- end -}}
{{- with .Values.imagePullSecrets }}{{ $_ := set $spec "imagePullSecrets" . }}{{ end -}}

{{- range $field := list "runAsUser" "runAsGroup" "fsGroup" -}}
  {{- if hasKey $security $field -}}
    {{- fail (printf "set jobs.%s instead of jobs.template.spec.securityContext.%s" $field $field) -}}
  {{- end -}}
  {{- /* Only null removes an id: group 0 is a real group. */ -}}
  {{- if not (kindIs "invalid" (index $jobs $field)) }}{{ $_ := set $security $field (index $jobs $field) }}{{ end -}}
{{- end -}}
{{- /* Otherwise the kubelet changes the owner of every file on the volume each time a pod starts. */ -}}
{{- $_ := set $security "fsGroupChangePolicy" ($security.fsGroupChangePolicy | default "OnRootMismatch") -}}

{{ set $template "spec" (set $spec "securityContext" $security) | toJson }}
{{- end }}

{{- define "paddlecrew.gpuPodSpec" -}}
{{- $spec := dict -}}
{{- range $field, $value := .Values.jobs.gpu -}}
  {{- if $value }}{{ $_ := set $spec $field $value }}{{ end -}}
{{- end -}}
{{- /* Merging templates replaces a list of tolerations, so this one repeats those of every pod. */ -}}
{{- if $spec.tolerations -}}
  {{- $_ := set $spec "tolerations" (concat (.Values.jobs.tolerations | default list) $spec.tolerations) -}}
{{- end -}}
{{ toJson $spec }}
{{- end }}
