# Speech recognition on four GPUs and one parameter server.
# The volume needs speech/train.jsonl and speech/dev.jsonl, with their audio: docs/recipes/speech.md shows how.
# On CPU: remove gpu, and change the size to small.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: deepspeech2
spec:
  command: [paddlecrew-train, deepspeech2]
  args:
    - --data=$(DATA_DIR)/speech/train.jsonl
    - --held-out=$(DATA_DIR)/speech/dev.jsonl
    - --vocab=$(DATA_DIR)/speech/vocab.txt
    - --cmvn=$(DATA_DIR)/speech/mean_std.json
    - --size=paper
    - --batch-size=32
    - --learning-rate=0.0001
  passes: 1
  # Makes the two files when they are missing or stale. Feature options, such as --feat-dim, go here and above.
  prepare:
    command:
      - paddlecrew-train
      - deepspeech2
      - --only-create-dataset
      - --data=$(DATA_DIR)/speech/train.jsonl
      - --held-out=$(DATA_DIR)/speech/dev.jsonl
      - --vocab=$(DATA_DIR)/speech/vocab.txt
      - --cmvn=$(DATA_DIR)/speech/mean_std.json
    cpu: 4
    memory: 4Gi
  trainer:
    gpu: 4
    # A core for each rank, and one for its loader. "On a cluster" in docs/recipes/speech.md explains the memory.
    cpu: 8
    memory: 24Gi
  pserver:
    replicas: 1
    cpu: 1
    memory: 10Gi
  volume:
    require: [speech/train.jsonl, speech/dev.jsonl, speech/vocab.txt, speech/mean_std.json]
