# Handwritten digits on two trainers and one parameter server, on CPU.
# The volume needs a folder mnist/ with MNIST's four IDX files, plain or gzipped.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: mnist-pserver
spec:
  command: [paddlecrew-train, mnist]
  args: [--data, $(DATA_DIR)/mnist, --batch-size, "256"]
  passes: 12
  trainer:
    replicas: 2
    cpu: 1
    memory: 1Gi
  pserver:
    replicas: 1
    cpu: 1
    memory: 1Gi
  volume:
    require: [mnist]
