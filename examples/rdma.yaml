# Four nodes of eight GPUs, with NCCL over RDMA on the hosts' network.
# The namespace must allow the privileged Pod Security level, and the nodes must offer an RDMA device.
apiVersion: paddlecrew.io/v1
kind: TrainingJob
metadata:
  name: rdma
spec:
  image: example.com/team/train:1  # with paddlepaddle-gpu, and rdma-core for libibverbs
  command: [python, train.py]
  env:
    - {name: NCCL_IB_HCA, value: mlx5}           # the adapters, as `ibv_devices` lists them
    - {name: NCCL_SOCKET_IFNAME, value: eth0}    # the host's interface on which the ranks first meet
    - {name: NCCL_DEBUG, value: INFO}            # the log says NET/IB with RDMA, and NET/Socket without
  trainer:
    replicas: 4
    gpu: 8
    cpu: 48
    memory: 400Gi
    template:
      spec:
        hostNetwork: true
        terminationGracePeriodSeconds: 120  # time to save a large model
        tolerations:
          - {key: nvidia.com/gpu, operator: Exists}
        containers:
          - name: main
            resources:
              limits: {rdma/hca: 1}  # as your RDMA device plugin names it
            securityContext:         # RDMA locks memory, and only root keeps an added capability
              runAsUser: 0
              capabilities: {add: [IPC_LOCK]}
  volume:
    workingDir: code
