{{- /* No job ends without the operator, so on a full cluster the room that a job took from it would never come back. */ -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: paddlecrew-operator
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
value: 1000000000
preemptionPolicy: Never
description: Keeps jobs from preempting the paddlecrew operator.
