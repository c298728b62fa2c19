{{- /*
Helm never upgrades a chart's crds/ folder, so the CRD is a template. It is read as data, so braces in it stay as they are.
Without "keep", uninstalling would delete the CRD, and with it every job.
*/ -}}
{{- $crd := .Files.Get "files/trainingjobs.yaml" | fromYaml -}}
{{- if not $crd.metadata -}}
  {{- fail "files/trainingjobs.yaml is not the CRD: it must be a link to crds/trainingjobs.yaml, so clone with core.symlinks=true" -}}
{{- end -}}
{{- $ours := dict "labels" (include "paddlecrew.labels" . | fromYaml) "annotations" (dict "helm.sh/resource-policy" "keep") -}}
{{ merge $crd (dict "metadata" $ours) | toYaml }}
