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
  # An agent proves which pod it is with a token.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: paddlecrew
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddlecrew}
subjects:
  - {kind: ServiceAccount, name: paddlecrew, namespace: {{ .Release.Namespace | quote }}}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paddlecrew-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddlecrew-lease}
subjects:
  - {kind: ServiceAccount, name: paddlecrew, namespace: {{ .Release.Namespace | quote }}}
