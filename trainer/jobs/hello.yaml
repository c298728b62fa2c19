# A first job that needs no volume: two pods add up their ranks with a real all-reduce.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: hello
spec:
  command:
    - python3
    - -c
    - |
      import paddle
      import paddle.distributed as dist

      dist.init_parallel_env()
      total = paddle.to_tensor([dist.get_rank() + 1.0])
      dist.all_reduce(total)
      print(f"rank {dist.get_rank()} of {dist.get_world_size()}: the sum is {float(total):.0f}")
  trainer:
    replicas: 2
    cpu: 500m
    memory: 1Gi
