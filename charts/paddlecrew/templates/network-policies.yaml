{{- $policy := .Values.networkPolicy | default dict -}}
{{- if $policy.operator }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: paddlecrew
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "paddlecrew.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # From anywhere: an agent on the host's network has its node's address. Each must show a token.
  ingress:
    - ports: [{port: 8080}]
    - ports: [{port: 8081}]
      from: [{namespaceSelector: {}}]
  # No selector can name the API server.
  egress:
    - ports:
        {{- range $policy.apiServerPorts | default (list 443 6443) }}
        - {port: {{ int . }}}
        {{- end }}
{{- end }}
{{- range $policy.jobNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: paddlecrew-jobs
  namespace: {{ . | quote }}
  labels: {{- include "paddlecrew.labels" $ | nindent 4 }}
spec:
  podSelector: &jobs
    matchExpressions: [{key: paddlecrew.io/job, operator: Exists}]
  policyTypes: [Ingress, Egress]
  # On every port: gloo and NCCL pick their own.
  ingress:
    - from: [{podSelector: *jobs}]
  egress:
    - to: [{podSelector: *jobs}]
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}}
          podSelector:
            matchLabels: {{- include "paddlecrew.selector" $ | nindent 14 }}
      ports: [{port: 8080}]
    # To find the operator. A node-local DNS cache is no pod, so this names no peer. OpenShift's DNS pods use 5353.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
{{- end }}
