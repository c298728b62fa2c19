# A shared data set, read-only, beside a volume for checkpoints and logs.
# The claim `datasets` needs a folder mnist/ with MNIST's four IDX files.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: dataset
spec:
  command: [paddlecrew-train, mnist]
  args: [--data, /datasets/mnist]
  passes: 2
  trainer:
    replicas: 2
    cpu: 1
    memory: 2Gi
  datasets:
    - {claimName: datasets, mountPath: /datasets}
  volume:
    claimName: checkpoints
    output: models/mnist  # a later job with the same folder goes on from the checkpoint there
