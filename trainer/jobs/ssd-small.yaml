# The small detector on two CPU ranks.
# The volume needs a data set in COCO's form in scenes/, such as the one that `make scenes` composes.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: ssd-small
spec:
  command: [paddlecrew-train, ssd]
  args: [--data, $(DATA_DIR)/scenes, --size, small, --loaders, "0"]
  passes: 4
  prepare:
    command: [paddlecrew-train, ssd, --data, $(DATA_DIR)/scenes, --size, small, --only-create-dataset]
  trainer:
    processes: 2
    cpu: 2
    memory: 2Gi
  volume:
    require: [scenes]
