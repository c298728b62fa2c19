{{- /* The built-in roles take these in: edit includes view, and admin includes edit. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddlecrew-view
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [paddlecrew.io]
    resources: [trainingjobs, trainingjobs/status, trainingjobs/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddlecrew-edit
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [paddlecrew.io]
    resources: [trainingjobs]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [paddlecrew.io]
    resources: [trainingjobs/scale]
    verbs: [update, patch]
