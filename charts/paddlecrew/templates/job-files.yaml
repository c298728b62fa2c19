{{- /* What `paddlecrew submit` refuses in a job file, and the CRD cannot. */ -}}
{{- if include "paddlecrew.hasAdmissionPolicies" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: paddlecrew-job-files
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [paddlecrew.io], apiVersions: ["*"], resources: [trainingjobs], operations: [CREATE, UPDATE]}
  variables:
    # `kubectl apply` drops nulls before it sends a job. They remain in its copy of the file.
    - name: file
      expression: object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
    # A job that is stored already must stay free to change, and to be deleted.
    - name: isNewFile
      expression: >-
        oldObject == null ||
        oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('') != variables.file
    - name: bare
      expression: >-
        ['pserver', 'prepare', 'finish', 'volume'].filter(name,
        !(name in dyn(object.spec)) && variables.file.contains('"' + name + '":null'))
  validations:
    - expression: "!variables.isNewFile || size(variables.bare) == 0"
      messageExpression: >-
        'spec.' + variables.bare[0] + ': is empty; indent its fields, write {} for the defaults, or remove it'
    # In the CRD, this rule would also hold for stored jobs.
    - expression: >-
        oldObject != null || !object.spec.?env.orValue([]).exists(each, each.?value.orValue('') == '(not stored)')
      message: "spec.env: a value is (not stored), as job.json keeps no secrets; put the real value back"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: paddlecrew-job-files
  labels: {{- include "paddlecrew.labels" . | nindent 4 }}
spec: {policyName: paddlecrew-job-files, validationActions: [Deny]}
{{- end }}
