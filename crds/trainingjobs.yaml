# Generated from operator/paddlecrew/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingjobs.paddlecrew.io
spec:
  group: paddlecrew.io
  scope: Namespaced
  names:
    kind: TrainingJob
    plural: trainingjobs
    singular: trainingjob
    shortNames:
    - tj
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.trainer.replicas
        statusReplicasPath: .status.replicas
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Ranks
      type: string
      jsonPath: .status.ranks.summary
    - name: Progress
      type: string
      jsonPath: .status.progress.summary
    - name: Restarts
      type: integer
      jsonPath: .status.restarts
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'A distributed PaddlePaddle training run: its pods, its ranks and their result.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to run, and on what.
            properties:
              image:
                maxLength: 1024
                pattern: ^\S+$
                type: string
                description: 'The container image. It needs python3, 3.8 or later. Default: the chart''s CPU or GPU trainer
                  image.'
              imagePullSecrets:
                items:
                  properties:
                    name:
                      description: The name of a Secret in the job's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                description: Secrets for pulling the image.
              command:
                description: What each rank runs, in place of the image's entrypoint. $(NAME) expands once, with the rank's
                  variables, and $$ gives $. No shell is involved.
                items:
                  maxLength: 131071
                  type: string
                maxItems: 1024
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: must name a program
                  rule: size(self) == 0 || self[0] != ''
              args:
                items:
                  maxLength: 131071
                  type: string
                maxItems: 1024
                type: array
                description: Arguments after the command, expanded in the same way.
              env:
                items:
                  properties:
                    name:
                      description: The variable's name.
                      maxLength: 256
                      pattern: ^[ -<>-~]+$
                      type: string
                      x-kubernetes-validations:
                      - message: is set by paddlecrew for each rank; choose another name
                        rule: '!(self in [''RANK_ID'', ''RANK_SIZE'', ''DEVICE_ID'', ''DATA_DIR'', ''OUTPUT_DIR'', ''LOG_DIR'',
                          ''PADDLECREW_ATTEMPT'', ''PADDLECREW_PROGRESS''])'
                    value:
                      maxLength: 131071
                      type: string
                      description: Its value. As in a container, $(NAME) refers to an earlier variable, DATA_DIR and OUTPUT_DIR
                        among them.
                    valueFrom:
                      properties:
                        secretKeyRef:
                          properties:
                            name:
                              description: The name of the object, in the job's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              type: boolean
                              description: Whether the job may start without it.
                            key:
                              description: The key to read.
                              type: string
                          required:
                          - name
                          - key
                          type: object
                          description: A key of a Secret.
                        configMapKeyRef:
                          properties:
                            name:
                              description: The name of the object, in the job's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              type: boolean
                              description: Whether the job may start without it.
                            key:
                              description: The key to read.
                              type: string
                          required:
                          - name
                          - key
                          type: object
                          description: A key of a ConfigMap.
                        fieldRef:
                          properties:
                            fieldPath:
                              description: The field of the pod, such as spec.nodeName.
                              type: string
                            apiVersion:
                              type: string
                              description: 'The version that fieldPath is written for: v1.'
                          required:
                          - fieldPath
                          type: object
                          description: A field of the pod.
                        resourceFieldRef:
                          properties:
                            resource:
                              description: The request or limit, such as limits.memory.
                              type: string
                            containerName:
                              type: string
                              description: 'The container that has it. Default: main.'
                            divisor:
                              type: string
                              description: The unit of the value, such as 1Mi.
                          required:
                          - resource
                          type: object
                          description: A request or limit of a container.
                      type: object
                      x-kubernetes-validations:
                      - message: needs exactly one of secretKeyRef, configMapKeyRef, fieldRef, resourceFieldRef
                        rule: '(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) + (has(self.fieldRef)
                          ? 1 : 0) + (has(self.resourceFieldRef) ? 1 : 0) == 1'
                      description: Where to read its value.
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .valueFrom
                    message: cannot be combined with value
                    rule: '!has(self.value) || !has(self.valueFrom)'
                maxItems: 1024
                type: array
                description: Variables for every role, as in a container.
              envFrom:
                items:
                  properties:
                    secretRef:
                      properties:
                        name:
                          description: The name of the object, in the job's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        optional:
                          type: boolean
                          description: Whether the job may start without it.
                      required:
                      - name
                      type: object
                      description: A Secret whose keys all become variables.
                    configMapRef:
                      properties:
                        name:
                          description: The name of the object, in the job's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        optional:
                          type: boolean
                          description: Whether the job may start without it.
                      required:
                      - name
                      type: object
                      description: A ConfigMap whose keys all become variables.
                    prefix:
                      type: string
                      description: Text to put before each name.
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of secretRef, configMapRef
                    rule: '(has(self.secretRef) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) == 1'
                maxItems: 64
                type: array
                description: Secrets and ConfigMaps that become variables, as in a container.
              requirements:
                maxLength: 1024
                minLength: 1
                pattern: ^[^\x00]*$
                type: string
                description: A pip requirements file in volume.workingDir. What the image lacks is installed onto the volume
                  before any rank starts, and the image's own Paddle or PyTorch is kept.
              pip:
                items:
                  maxLength: 32768
                  pattern: ^[^\r\n\x00]*[^\s\x00][^\r\n\x00]*$
                  type: string
                maxItems: 1024
                type: array
                description: 'More packages, each as a line of such a file: visualdl, or pandas>=2.'
              framework:
                default: paddle
                description: Whose variables a rank gets.
                enum:
                - paddle
                - mindspore
                - pytorch
                type: string
              passes:
                maximum: 2147483647
                minimum: 1
                type: integer
                description: Passes over the data, given as PASSES. The recipes obey it.
              template:
                properties:
                  metadata:
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                        description: More labels for the pods.
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                        description: Annotations for the pods.
                    type: object
                    description: Labels and annotations.
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: Any part of a pod's spec. The ranks run in the container named main; other containers become
                      sidecars.
                type: object
                description: A pod template for every role, merged by name as kubectl does.
              trainer:
                properties:
                  gpu:
                    default: 0
                    description: Devices for each pod. A pod that asks for none sees none.
                    maximum: 64
                    minimum: 0
                    type: integer
                  cpu:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 999999
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(4|500m|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m?)|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m))$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Cores for each pod, as request and limit: 4, 0.5 or 500m. They set each rank''s number of
                      threads.'
                  memory:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 1000000000000000
                    minimum: 1000000
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(512Mi|10Gi|10G|([0-9]{1,3}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ti?|e1[0-2])|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Gi?|e[7-9])|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Mi?|e[4-6])|([0-9]{1,12}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ki|k|e[0-3])|[0-9]{7,15})$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Memory for each pod, as request and limit: 512Mi or 10Gi. Files in /dev/shm count against
                      it.'
                  template:
                    properties:
                      metadata:
                        properties:
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                            description: More labels for the pods.
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                            description: Annotations for the pods.
                        type: object
                        description: Labels and annotations.
                      spec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: Any part of a pod's spec. The ranks run in the container named main; other containers
                          become sidecars.
                    type: object
                    description: A pod template for this role, merged last.
                  replicas:
                    default: 1
                    description: The number of trainer pods. Changing it restarts the ranks at the new size.
                    maximum: 4096
                    minimum: 1
                    type: integer
                  minReplicas:
                    maximum: 4096
                    minimum: 1
                    type: integer
                    description: Run with as few pods as this while the rest cannot be scheduled, and grow when they arrive.
                  spares:
                    maximum: 256
                    minimum: 0
                    type: integer
                    description: More pods that stand by while the job runs, each with a trainer's resources. One takes the
                      place of a lost or faulty pod at once. The job never waits for them. Changing it restarts nothing.
                  gpuResource:
                    default: nvidia.com/gpu
                    description: 'The resource that gpu counts, for every role: also amd.com/gpu, huawei.com/Ascend910 and
                      so on.'
                    maxLength: 317
                    pattern: ^[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*$
                    type: string
                  deviceClass:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: Take the devices of every role from this DeviceClass, such as gpu.nvidia.com, through Dynamic
                      Resource Allocation. It needs Kubernetes 1.34. gpuResource then only tells what kind of device they
                      are.
                  processes:
                    maximum: 256
                    minimum: 1
                    type: integer
                    description: 'Ranks in each pod. Default: one for each device, or 1 with no device or when the command
                      is paddle.distributed.launch or torchrun. A single rank gets all devices.'
                type: object
                x-kubernetes-validations:
                - fieldPath: .processes
                  message: must divide gpu, or be a multiple of it, so that all ranks get equal shares
                  rule: '!has(self.processes) || self.processes < 1 || self.gpu < 1 || self.gpu % self.processes == 0 || self.processes
                    % self.gpu == 0'
                - fieldPath: .replicas
                  message: gives more than 4096 ranks
                  rule: 'self.replicas * (has(self.processes) ? self.processes : self.gpu) <= 4096'
                - fieldPath: .minReplicas
                  message: must not exceed replicas
                  rule: '!has(self.minReplicas) || self.minReplicas <= self.replicas'
                default:
                  replicas: 1
                  gpu: 0
                description: The pods that train.
              pserver:
                properties:
                  gpu:
                    default: 0
                    description: Devices for each pod. A pod that asks for none sees none.
                    maximum: 64
                    minimum: 0
                    type: integer
                  cpu:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 999999
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(4|500m|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m?)|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m))$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Cores for each pod, as request and limit: 4, 0.5 or 500m. They set each rank''s number of
                      threads.'
                  memory:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 1000000000000000
                    minimum: 1000000
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(512Mi|10Gi|10G|([0-9]{1,3}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ti?|e1[0-2])|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Gi?|e[7-9])|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Mi?|e[4-6])|([0-9]{1,12}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ki|k|e[0-3])|[0-9]{7,15})$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Memory for each pod, as request and limit: 512Mi or 10Gi. Files in /dev/shm count against
                      it.'
                  template:
                    properties:
                      metadata:
                        properties:
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                            description: More labels for the pods.
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                            description: Annotations for the pods.
                        type: object
                        description: Labels and annotations.
                      spec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: Any part of a pod's spec. The ranks run in the container named main; other containers
                          become sidecars.
                    type: object
                    description: A pod template for this role, merged last.
                  replicas:
                    default: 1
                    description: The number of parameter servers, one in each pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  command:
                    items:
                      maxLength: 131071
                      type: string
                    maxItems: 1024
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: must name a program
                      rule: size(self) == 0 || self[0] != ''
                    description: 'What a parameter server runs. Default: the job''s command and args.'
                type: object
                description: 'Parameter servers. Present: parameter-server mode. Absent: collective mode.'
                nullable: true
              prepare:
                properties:
                  gpu:
                    default: 0
                    description: Devices for each pod. A pod that asks for none sees none.
                    maximum: 64
                    minimum: 0
                    type: integer
                  cpu:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 999999
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(4|500m|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m?)|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m))$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Cores for each pod, as request and limit: 4, 0.5 or 500m. They set each rank''s number of
                      threads.'
                  memory:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 1000000000000000
                    minimum: 1000000
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(512Mi|10Gi|10G|([0-9]{1,3}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ti?|e1[0-2])|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Gi?|e[7-9])|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Mi?|e[4-6])|([0-9]{1,12}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ki|k|e[0-3])|[0-9]{7,15})$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Memory for each pod, as request and limit: 512Mi or 10Gi. Files in /dev/shm count against
                      it.'
                  template:
                    properties:
                      metadata:
                        properties:
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                            description: More labels for the pods.
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                            description: Annotations for the pods.
                        type: object
                        description: Labels and annotations.
                      spec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: Any part of a pod's spec. The ranks run in the container named main; other containers
                          become sidecars.
                    type: object
                    description: A pod template for this role, merged last.
                  command:
                    description: What to run. The job's args are not added.
                    items:
                      maxLength: 131071
                      type: string
                    maxItems: 1024
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: must name a program
                      rule: size(self) == 0 || self[0] != ''
                required:
                - command
                type: object
                description: A command that runs to success once, in a pod of its own, before any rank starts.
                nullable: true
              finish:
                properties:
                  gpu:
                    default: 0
                    description: Devices for each pod. A pod that asks for none sees none.
                    maximum: 64
                    minimum: 0
                    type: integer
                  cpu:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 999999
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(4|500m|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m?)|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(m))$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Cores for each pod, as request and limit: 4, 0.5 or 500m. They set each rank''s number of
                      threads.'
                  memory:
                    maxItems: 0
                    maxProperties: 0
                    maximum: 1000000000000000
                    minimum: 1000000
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    pattern: ^(512Mi|10Gi|10G|([0-9]{1,3}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ti?|e1[0-2])|([0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Gi?|e[7-9])|([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Mi?|e[4-6])|([0-9]{1,12}(\.[0-9]{0,20})?|\.[0-9]{1,20})(Ki|k|e[0-3])|[0-9]{7,15})$
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Memory for each pod, as request and limit: 512Mi or 10Gi. Files in /dev/shm count against
                      it.'
                  template:
                    properties:
                      metadata:
                        properties:
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                            description: More labels for the pods.
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                            description: Annotations for the pods.
                        type: object
                        description: Labels and annotations.
                      spec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: Any part of a pod's spec. The ranks run in the container named main; other containers
                          become sidecars.
                    type: object
                    description: A pod template for this role, merged last.
                  command:
                    description: What to run. The job's args are not added.
                    items:
                      maxLength: 131071
                      type: string
                    maxItems: 1024
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: must name a program
                      rule: size(self) == 0 || self[0] != ''
                required:
                - command
                type: object
                description: A command that runs in a pod of its own once the ranks have ended and their GPUs are free, also
                  after a failure. It gets PADDLECREW_RESULT, which is Succeeded or Failed, PADDLECREW_REASON and PADDLECREW_MESSAGE.
                nullable: true
              volume:
                properties:
                  claimName:
                    default: training-data
                    description: The PersistentVolumeClaim. If only one node can mount it, all pods go to one node.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  mountPath:
                    default: /data
                    description: Where the pods see it, given as DATA_DIR.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be an absolute path, such as /data
                      rule: self.matches('^/[^/]')
                  subPath:
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be relative to the volume, without a leading / or ..
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    description: Mount only this folder of the claim. The other paths here are relative to it.
                  require:
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be relative to the volume, without a leading / or ..
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    maxItems: 256
                    type: array
                    description: Files and folders that must exist. They are checked after prepare, before any rank starts.
                  workingDir:
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be relative to the volume, without a leading / or ..
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    description: The folder with staged code. It is the working directory, and is on PYTHONPATH. The prepare
                      command may create it.
                  output:
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be relative to the volume, without a leading / or ..
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    description: 'The job''s folder, given as OUTPUT_DIR. Default: runs/<name>-<uid prefix>, so that no job
                      resumes or overwrites another by accident.'
                type: object
                description: The volume for staged data, code, logs and checkpoints. Write {} for the defaults; omit it if
                  the job needs none.
                nullable: true
              scratch:
                default: false
                description: With no volume, what the ranks write to OUTPUT_DIR may go with the pod. Otherwise such a file
                  fails the job.
                type: boolean
              datasets:
                items:
                  properties:
                    claimName:
                      description: The PersistentVolumeClaim.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    mountPath:
                      description: Where the pods see it.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path, such as /data
                        rule: self.matches('^/[^/]')
                  required:
                  - claimName
                  - mountPath
                  type: object
                maxItems: 32
                type: array
                description: More claims, mounted read-only.
              recovery:
                properties:
                  maxRestarts:
                    default: 3
                    description: How often the job restarts after a failure. Evictions, preemptions and lost nodes do not
                      count, as long as the job gets further.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  rules:
                    items:
                      properties:
                        exitCodes:
                          items:
                            maximum: 255
                            minimum: 1
                            type: integer
                          maxItems: 255
                          minItems: 1
                          type: array
                          description: The rule matches a failure with one of these exit codes; 128 + n for signal n. Never
                            a disruption.
                        reasons:
                          items:
                            maxLength: 64
                            pattern: ^[A-Za-z0-9]+$
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          description: The rule matches a failure with one of these reasons, such as GpuOutOfMemory. With
                            exitCodes, both must match.
                        action:
                          description: Fail ends the job at once. Restart uses one of maxRestarts. RestartFree uses none,
                            as long as the job gets further.
                          enum:
                          - Fail
                          - Restart
                          - RestartFree
                          type: string
                      required:
                      - action
                      type: object
                      x-kubernetes-validations:
                      - message: needs exitCodes, reasons or both
                        rule: has(self.exitCodes) || has(self.reasons)
                    maxItems: 32
                    type: array
                    description: What to do about certain failures, in any role. The first rule that matches the root cause
                      applies.
                  stallSeconds:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    description: 'Restart the job when it shows no progress, output or other work for this long. Unset: 1800,
                      and only once the job has shown progress; or about a minute, if its ranks wait for one that is frozen
                      or deadlocked.'
                type: object
                default: {}
                description: What to do about failures.
              resume:
                properties:
                  checkpoint:
                    maxLength: 1024
                    minLength: 1
                    type: string
                    description: A pattern from the working folder, such as output/*.pdparams, in which $(NAME) expands. Of
                      the matches that this job saved, the newest whole one is $(CHECKPOINT).
                  args:
                    items:
                      maxLength: 131071
                      type: string
                    maxItems: 64
                    type: array
                    description: Added to the trainers' command when there is a checkpoint, such as [--resume, $(CHECKPOINT)].
                  auto:
                    default: true
                    description: Whether known suites, such as PaddleOCR, resume by themselves, and the Trainers save when
                      they are stopped.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - fieldPath: .args
                  message: needs a checkpoint pattern beside it
                  rule: '!has(self.args) || has(self.checkpoint)'
                description: How a program that resumes only when told goes on after a restart. Known suites need none.
              scheduling:
                properties:
                  gang:
                    default: none
                    description: The scheduler that places all pods or none. With none, the younger of two jobs that block
                      each other gives its pods back. For Kueue, give the job the label kueue.x-k8s.io/queue-name.
                    enum:
                    - none
                    - volcano
                    - coscheduling
                    type: string
                  queue:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: 'Volcano''s queue. Default: the one named default.'
                  priorityClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: The PriorityClass of the pods and their group.
                type: object
                x-kubernetes-validations:
                - fieldPath: .queue
                  message: 'is Volcano''s queue, and needs gang: volcano; for Kueue, give the job the label kueue.x-k8s.io/queue-name'
                  rule: '!has(self.queue) || self.gang == ''volcano'''
                description: A gang scheduler, and the priority.
              suspend:
                default: false
                description: Stop the ranks and free every pod. Set it back to false to start the next attempt.
                type: boolean
              activeDeadlineSeconds:
                maximum: 2147483647
                minimum: 1
                type: integer
                description: Fail the job after this long. Time spent suspended, waiting to be scheduled or in finish does
                  not count.
              ttlSecondsAfterFinished:
                maximum: 2147483647
                minimum: 0
                type: integer
                description: Delete the job and its pods this long after it ends. Its data stays.
            required:
            - command
            type: object
            x-kubernetes-validations:
            - fieldPath: .datasets
              message: each needs a mountPath of its own, other than the volume's
              rule: '!has(self.datasets) || self.datasets.all(a, self.datasets.exists_one(b, a.mountPath == b.mountPath) &&
                (!has(self.volume) || !(self.volume.mountPath in [a.mountPath, a.mountPath + ''/''] || self.volume.mountPath
                + ''/'' == a.mountPath)))'
            - fieldPath: .pserver
              message: is only for the framework paddle
              rule: '!has(self.pserver) || self.framework == ''paddle'''
            - rule: 'oldSelf.suspend || (has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .image
            - rule: 'oldSelf.suspend || (has(self.imagePullSecrets) ? has(oldSelf.imagePullSecrets) && self.imagePullSecrets
                == oldSelf.imagePullSecrets : !has(oldSelf.imagePullSecrets))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .imagePullSecrets
            - rule: 'oldSelf.suspend || (has(self.command) ? has(oldSelf.command) && self.command == oldSelf.command : !has(oldSelf.command))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .command
            - rule: 'oldSelf.suspend || (has(self.args) ? has(oldSelf.args) && self.args == oldSelf.args : !has(oldSelf.args))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .args
            - rule: 'oldSelf.suspend || (has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env : !has(oldSelf.env))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .env
            - rule: 'oldSelf.suspend || (has(self.envFrom) ? has(oldSelf.envFrom) && self.envFrom == oldSelf.envFrom : !has(oldSelf.envFrom))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .envFrom
            - rule: 'oldSelf.suspend || (has(self.requirements) ? has(oldSelf.requirements) && self.requirements == oldSelf.requirements
                : !has(oldSelf.requirements))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .requirements
            - rule: 'oldSelf.suspend || (has(self.pip) ? has(oldSelf.pip) && self.pip == oldSelf.pip : !has(oldSelf.pip))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .pip
            - rule: 'oldSelf.suspend || (has(self.framework) ? has(oldSelf.framework) && self.framework == oldSelf.framework
                : !has(oldSelf.framework))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .framework
            - rule: 'oldSelf.suspend || (has(self.passes) ? has(oldSelf.passes) && self.passes == oldSelf.passes : !has(oldSelf.passes))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .passes
            - rule: 'oldSelf.suspend || (has(self.template) ? has(oldSelf.template) && self.template == oldSelf.template :
                !has(oldSelf.template))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .template
            - rule: 'oldSelf.suspend || (has(self.pserver) ? has(oldSelf.pserver) && self.pserver == oldSelf.pserver : !has(oldSelf.pserver))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .pserver
            - rule: 'oldSelf.suspend || (has(self.prepare) ? has(oldSelf.prepare) && self.prepare == oldSelf.prepare : !has(oldSelf.prepare))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .prepare
            - rule: 'oldSelf.suspend || (has(self.finish) ? has(oldSelf.finish) && self.finish == oldSelf.finish : !has(oldSelf.finish))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .finish
            - rule: 'oldSelf.suspend || (has(self.volume) ? has(oldSelf.volume) && self.volume == oldSelf.volume : !has(oldSelf.volume))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .volume
            - rule: 'oldSelf.suspend || (has(self.scratch) ? has(oldSelf.scratch) && self.scratch == oldSelf.scratch : !has(oldSelf.scratch))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .scratch
            - rule: 'oldSelf.suspend || (has(self.datasets) ? has(oldSelf.datasets) && self.datasets == oldSelf.datasets :
                !has(oldSelf.datasets))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .datasets
            - rule: 'oldSelf.suspend || (has(self.resume) ? has(oldSelf.resume) && self.resume == oldSelf.resume : !has(oldSelf.resume))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .resume
            - rule: 'oldSelf.suspend || (has(self.scheduling) ? has(oldSelf.scheduling) && self.scheduling == oldSelf.scheduling
                : !has(oldSelf.scheduling))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .scheduling
            - rule: 'oldSelf.suspend || (has(self.trainer.gpu) ? has(oldSelf.trainer.gpu) && self.trainer.gpu == oldSelf.trainer.gpu
                : !has(oldSelf.trainer.gpu))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.gpu
            - rule: 'oldSelf.suspend || (has(dyn(self.trainer).cpu) ? has(dyn(oldSelf.trainer).cpu) && dyn(self.trainer).cpu
                == dyn(oldSelf.trainer).cpu : !has(dyn(oldSelf.trainer).cpu))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.cpu
            - rule: 'oldSelf.suspend || (has(dyn(self.trainer).memory) ? has(dyn(oldSelf.trainer).memory) && dyn(self.trainer).memory
                == dyn(oldSelf.trainer).memory : !has(dyn(oldSelf.trainer).memory))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.memory
            - rule: 'oldSelf.suspend || (has(self.trainer.template) ? has(oldSelf.trainer.template) && self.trainer.template
                == oldSelf.trainer.template : !has(oldSelf.trainer.template))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.template
            - rule: 'oldSelf.suspend || (has(self.trainer.minReplicas) ? has(oldSelf.trainer.minReplicas) && self.trainer.minReplicas
                == oldSelf.trainer.minReplicas : !has(oldSelf.trainer.minReplicas))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.minReplicas
            - rule: 'oldSelf.suspend || (has(self.trainer.gpuResource) ? has(oldSelf.trainer.gpuResource) && self.trainer.gpuResource
                == oldSelf.trainer.gpuResource : !has(oldSelf.trainer.gpuResource))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.gpuResource
            - rule: 'oldSelf.suspend || (has(self.trainer.deviceClass) ? has(oldSelf.trainer.deviceClass) && self.trainer.deviceClass
                == oldSelf.trainer.deviceClass : !has(oldSelf.trainer.deviceClass))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.deviceClass
            - rule: 'oldSelf.suspend || (has(self.trainer.processes) ? has(oldSelf.trainer.processes) && self.trainer.processes
                == oldSelf.trainer.processes : !has(oldSelf.trainer.processes))'
              message: can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job
              fieldPath: .trainer.processes
            - rule: has(self.pserver) || !dyn(self).exists(key, key == 'pserver')
              message: is empty; indent its fields, write {} for the defaults, or remove it
              fieldPath: .pserver
            - rule: has(self.prepare) || !dyn(self).exists(key, key == 'prepare')
              message: is empty; indent its fields, write {} for the defaults, or remove it
              fieldPath: .prepare
            - rule: has(self.finish) || !dyn(self).exists(key, key == 'finish')
              message: is empty; indent its fields, write {} for the defaults, or remove it
              fieldPath: .finish
            - rule: has(self.volume) || !dyn(self).exists(key, key == 'volume')
              message: is empty; indent its fields, write {} for the defaults, or remove it
              fieldPath: .volume
          status:
            description: How the job is doing. Written by the operator.
            properties:
              phase:
                description: Where the job stands. Succeeded and Failed are final.
                enum:
                - Pending
                - Preparing
                - Running
                - Restarting
                - Finishing
                - Suspended
                - Succeeded
                - Failed
                type: string
              reason:
                description: Why it waits or failed, in CamelCase.
                type: string
              message:
                description: What happened, where, and what to do.
                type: string
              conditions:
                description: The phase as conditions, for kubectl wait.
                items:
                  properties:
                    type:
                      description: Running, Suspended, Succeeded, Failed; Prepared with a prepare step, Installed with requirements;
                        Reconciling and Stalled for GitOps.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in CamelCase.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that it describes.
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                type: integer
                description: The generation of the spec that this status describes.
              startTime:
                format: date-time
                type: string
                description: When the job was first taken up.
              completionTime:
                format: date-time
                type: string
                description: When it ended.
              outcome:
                properties:
                  phase:
                    description: The phase that the job will end in, unless the finish step fails.
                    enum:
                    - Succeeded
                    - Failed
                    type: string
                  reason:
                    description: Why, in CamelCase.
                    type: string
                  message:
                    description: Why, for people.
                    type: string
                  time:
                    description: When the training ended.
                    format: date-time
                    type: string
                  stepStarted:
                    type: boolean
                    description: True while the finish step may run its command.
                required:
                - phase
                - reason
                - message
                - time
                type: object
                description: How the training ended, in a job with a finish step.
              outputDir:
                type: string
                description: The job's folder, relative to the mounted volume.
              attempt:
                description: Starts at 0, and grows with every restart of the gang.
                type: integer
              restarts:
                description: The restarts that count toward maxRestarts.
                type: integer
              replicas:
                description: Trainer pods that take part in this attempt.
                type: integer
              spares:
                properties:
                  ready:
                    description: How many could take a place now.
                    type: integer
                  message:
                    type: string
                    description: Why another is not ready.
                type: object
                description: The pods that stand by, if the spec asks for any.
              ranks:
                properties:
                  total:
                    description: Trainer ranks in this attempt.
                    type: integer
                  running:
                    description: How many run.
                    type: integer
                  succeeded:
                    description: How many exited 0 of their own accord.
                    type: integer
                  failed:
                    description: How many failed. Ranks that paddlecrew stopped are in none of the three groups.
                    type: integer
                  runningIndexes:
                    description: Which run, such as 3,5-7. A very long list ends in three dots.
                    type: string
                  succeededIndexes:
                    description: Which succeeded.
                    type: string
                  failedIndexes:
                    description: Which failed, in the same form.
                    type: string
                  summary:
                    description: The counts, for kubectl get.
                    type: string
                type: object
                description: The trainer ranks of this attempt.
              progress:
                properties:
                  pass:
                    type: integer
                    description: The pass that is under way.
                  passes:
                    type: integer
                    description: Passes in all.
                  step:
                    type: integer
                    description: The latest step of the slowest rank.
                  steps:
                    type: integer
                    description: Steps in all, if that is known.
                  metrics:
                    additionalProperties:
                      type: number
                    description: The latest value of each metric, from the lowest rank that reports it.
                    type: object
                  samplesPerSecond:
                    type: number
                    description: The sum over the ranks that run.
                  stepsPerSecond:
                    type: number
                    description: The pace of the slowest rank.
                  secondsLeft:
                    type: integer
                    description: How long the job still needs at its pace in this attempt, if the number of steps or passes
                      is known.
                  curve:
                    type: string
                    description: 'Rank 0''s loss over all attempts, at up to 64 steps: loss=10:2.3 20:1.9. With no loss, its
                      first metric.'
                  summary:
                    description: Pass and step, for kubectl get.
                    type: string
                type: object
                description: How far the training is, from the ranks' optimizers, their output and PADDLECREW_PROGRESS.
              time:
                properties:
                  queued:
                    description: Waiting for a node, a queue or quota, or suspended.
                    type: number
                  starting:
                    description: Getting pods ready, preparing, and the program's own start, up to its first step.
                    type: number
                  training:
                    description: Taking steps for the first time, with the evaluations between and after them.
                    type: number
                  saving:
                    description: Held up by a save, stopping for a suspension or a new size, or in the finish step.
                    type: number
                  recovering:
                    description: From the last step or save before a fault to the first step after it, except while queued.
                    type: number
                  repeated:
                    description: Taking steps that an earlier attempt had taken.
                    type: number
                type: object
                description: Where the job's time has gone, in seconds, from startTime up to timing.since or, without that,
                  to its end.
              timing:
                properties:
                  activity:
                    description: The field of time that the seconds after since belong to, as far as is known.
                    enum:
                    - queued
                    - starting
                    - training
                    - saving
                    - recovering
                    - repeated
                    type: string
                  since:
                    description: Up to when time is counted.
                    format: date-time
                    type: string
                  afterFault:
                    type: boolean
                    description: True from a fault until the job trains again or is suspended.
                  position:
                    items:
                      type: integer
                    type: array
                    description: The pass and step up to which this attempt is counted.
                  furthest:
                    items:
                      type: integer
                    type: array
                    description: The pass and step up to which training is repeated. Absent until the job has shown a step.
                  saving:
                    type: number
                    description: The seconds of this attempt's saves that are counted.
                required:
                - activity
                - since
                type: object
                description: What the job has been doing since, and the operator's notes for time. Absent once the job has
                  ended.
              resumed:
                properties:
                  checkpoint:
                    description: 'What the attempt loaded: a path on the volume, or an absolute one outside it.'
                    type: string
                  step:
                    type: integer
                    description: The step at which that was saved, if it is known.
                  codeChanged:
                    description: Whether the image, or a source or configuration file of the program, has changed since.
                    type: boolean
                  argumentsChanged:
                    description: Whether the job's command, args, env or passes have changed since.
                    type: boolean
                required:
                - checkpoint
                type: object
                description: Where this attempt went on from.
              results:
                items:
                  type: string
                type: array
                description: What the program has written into its working folder, as paths on the volume. The output folder
                  links to each.
              warnings:
                items:
                  properties:
                    reason:
                      description: What kind of thing it is, in CamelCase.
                      type: string
                    message:
                      description: What happened, and what to do.
                      type: string
                    rank:
                      type: integer
                      description: The rank that it is about.
                    time:
                      description: When it was first seen.
                      format: date-time
                      type: string
                  required:
                  - reason
                  - message
                  - time
                  type: object
                type: array
                description: 'What you should know although the job goes on: the latest of each reason, oldest first.'
              failures:
                description: The latest few failures, oldest first, root cause only.
                items:
                  properties:
                    attempt:
                      description: The attempt that it ended.
                      type: integer
                    role:
                      enum:
                      - prepare
                      - pserver
                      - trainer
                      - finish
                      type: string
                      description: The role of the culprit.
                    rank:
                      type: integer
                      description: The rank that failed first.
                    pod:
                      type: string
                      description: Its pod.
                    node:
                      type: string
                      description: Its node.
                    exitCode:
                      type: integer
                      description: Its exit code; 128 + n for signal n.
                    reason:
                      description: The cause, in CamelCase.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    logTail:
                      type: string
                      description: Its last lines, or its Python stack after a stall.
                    step:
                      type: integer
                      description: The step that the job had reached.
                    disruption:
                      type: boolean
                      description: True if it does not count toward maxRestarts, because the job was not at fault or a rule
                        says so.
                    rule:
                      type: integer
                      description: The position in recovery.rules, from 0, of the rule that applied.
                    moved:
                      type: boolean
                      description: True if the pod is replaced, on another node if there is room.
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                  required:
                  - attempt
                  - reason
                  - message
                  - time
                  type: object
                type: array
              gang:
                properties:
                  revision:
                    description: A digest of the spec that the ranks started with.
                    type: string
                  members:
                    description: The indexes of the trainer pods that take part. Ranks are numbered in this order.
                    type: string
                  places:
                    type: string
                    description: 'Once a spare has taken a place: the indexes of the trainer pods that are no spares, in the
                      order of the ranks.'
                  since:
                    format: date-time
                    type: string
                    description: When the ranks started or, before that, when they may start.
                  stopping:
                    enum:
                    - Fault
                    - Stall
                    - Request
                    type: string
                    description: Why the ranks are being stopped, if they are.
                  firstKeptAttempt:
                    description: Pods from before this attempt have been given back.
                    type: integer
                  quickFailures:
                    description: How many attempts in a row ended soon after their start. Each doubles the pause before the
                      next.
                    type: integer
                  furthest:
                    items:
                      type: integer
                    type: array
                    description: The highest pass and step at which an attempt has ended.
                  freeRestarts:
                    type: integer
                    description: Free restarts since the job last got further, for causes that may lie in the job.
                  imposedRestarts:
                    type: integer
                    description: Free restarts since then that others brought about, such as preemptions, drains and changes
                      of size.
                  unfitNodes:
                    items:
                      type: string
                    type: array
                    description: The latest nodes that a pod was moved from, failed its checks on, or was evicted from under
                      pressure. New pods go there only if no other has room.
                  divergedRank:
                    type: integer
                    description: A rank that has finished with a loss that is not finite.
                  longestPause:
                    type: integer
                    description: The longest time without a sign of work, in seconds, from which the job has gone on. Short
                      ones are left out.
                  gaveWay:
                    type: integer
                    description: How often in a row the job gave its pods back to no avail. Each doubles its patience.
                  activeSeconds:
                    description: Time counted toward activeDeadlineSeconds before activeSince.
                    type: number
                  activeSince:
                    format: date-time
                    type: string
                    description: Since when time has been counting, if it is.
                type: object
                description: The operator's notes on this attempt.
            type: object
            default:
              observedGeneration: 0
              phase: Pending
              reason: NotTakenUp
              message: No operator has taken the job up yet; if that lasts, run paddlecrew doctor.
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and dashes
          rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
