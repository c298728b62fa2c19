# Tagging titles on two trainers and two parameter servers, on CPU.
# The volume needs a folder titles/ of tab-separated rows: docs/recipes/textcnn.md shows how.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: textcnn
spec:
  command: [paddlecrew-train, textcnn]
  args: [--data, $(DATA_DIR)/titles]
  passes: 4
  # Builds the dictionaries and converts the rows when they have changed. Give it the same data options as above.
  prepare:
    command: [paddlecrew-train, textcnn, --data, $(DATA_DIR)/titles, --only-create-dataset]
    cpu: 1
    memory: 1Gi
  trainer:
    replicas: 2
    cpu: 1
    memory: 2Gi
  pserver:
    replicas: 2
    cpu: 1
    memory: 2Gi
  volume:
    require: [titles]
