apiVersion: v1
kind: ServiceAccount
metadata:
  name: paddlecrew
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddlecrew
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
rules:
  - apiGroups: [paddlecrew.io]
    resources: [trainingjobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [paddlecrew.io]
    resources: [trainingjobs/status]
    verbs: [update]
  # Some clusters ask for this before a pod may name its job as a blocking owner.
  - apiGroups: [paddlecrew.io]
    resources: [trainingjobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create]
  {{- if include "paddlecrew.isolatesJobs" . }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, delete]
  {{- end }}
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [create, list, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [delete]
{{- range .Values.namespaces | default (list "") }}
{{ include "paddlecrew.binding" (list $ "ClusterRole" "paddlecrew" .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddlecrew-tokens
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
rules:
  # An agent proves which pod it is with a token.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
{{ include "paddlecrew.binding" (list $ "ClusterRole" "paddlecrew-tokens" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paddlecrew-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [paddlecrew]
    verbs: [get, update]
  # To move the label by which the Service finds the Lease's holder.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
{{ include "paddlecrew.binding" (list $ "Role" "paddlecrew-lease" .Release.Namespace) }}
{{- if include "paddlecrew.hasAdmissionPolicies" . }}
---
# RBAC cannot limit `patch` to pods whose names are not known yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: paddlecrew-own-pods
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:paddlecrew'
  validations:
    - expression: oldObject.spec.?serviceAccountName.orValue('') == 'paddlecrew'
      message: the paddlecrew operator may change only its own pods
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: paddlecrew-own-pods
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
spec: {policyName: paddlecrew-own-pods, validationActions: [Deny]}
{{- end }}
