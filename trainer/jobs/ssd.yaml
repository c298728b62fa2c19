# SSD300 with MobileNet on COCO: one process for each of eight GPUs, with 32 images each.
# The volume needs a folder coco/ with annotations/instances_{train,val}2017.json, train2017/ and val2017/.
# To go on from a model, add: --pretrained, $(DATA_DIR)/PATH, --pretrained-passes, "N"
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: ssd
spec:
  command: [paddlecrew-train, ssd]
  args: [--data, $(DATA_DIR)/coco, --batch-size, "256", --learning-rate, "0.2", --warmup-passes, "2", --loaders, "3"]
  passes: 500
  prepare:
    command: [paddlecrew-train, ssd, --data, $(DATA_DIR)/coco, --only-create-dataset]
    cpu: 8
    memory: 4Gi
  trainer:
    replicas: 1
    gpu: 8
    cpu: 32
    memory: 64Gi
  volume:
    require: [coco]
