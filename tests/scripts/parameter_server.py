"""Parameter-server training as it is written for paddle.distributed.launch. It knows nothing of paddlecrew."""

import numpy as np
import paddle
from paddle.distributed import fleet

paddle.enable_static()
fleet.init()
x = paddle.static.data("x", [None, 2])
start = paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(1.0))
prediction = paddle.static.nn.fc(x, 1, weight_attr=start)
strategy = fleet.DistributedStrategy()
strategy.a_sync = True
fleet.distributed_optimizer(paddle.optimizer.SGD(1e-6), strategy).minimize(paddle.mean(prediction))

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    for _ in range(20):
        (value,) = executor.run(feed={"x": np.ones((1, 2), "float32")}, fetch_list=[prediction])
    # A trainer that had raced ahead of trainer 0 would have pulled zeros.
    print(f"trainer {fleet.worker_index()} of {fleet.worker_num()} predicts {value.item():.1f}")
    fleet.stop_worker()
