"""Data-parallel training as it is written for paddle.distributed.launch. It knows nothing of paddlecrew."""

import paddle
import paddle.distributed as dist

dist.init_parallel_env()
paddle.seed(dist.get_rank())
model = paddle.DataParallel(paddle.nn.Linear(2, 1))
optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
for _ in range(100):
    x = paddle.randn([16, 2])
    paddle.nn.functional.mse_loss(model(x), x @ paddle.to_tensor([[2.0], [-3.0]])).backward()
    optimizer.step()
    optimizer.clear_grad()
ranks = paddle.to_tensor([float(dist.get_rank())])
dist.all_reduce(ranks)
weights = [round(weight) for weight in model.parameters()[0].flatten().tolist()]
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: ranks add up to {int(ranks)}, weights {weights}")
