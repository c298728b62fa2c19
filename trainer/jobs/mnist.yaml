# Handwritten digits on four collective ranks, on CPU.
# The volume needs a folder mnist/ with MNIST's four IDX files, plain or gzipped.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: mnist
spec:
  command: [paddlecrew-train, mnist]
  args: [--data, $(DATA_DIR)/mnist, --batch-size, "256"]
  passes: 12
  trainer:
    replicas: 2
    processes: 2
    cpu: 2
    memory: 2Gi
  volume:
    require: [mnist]
