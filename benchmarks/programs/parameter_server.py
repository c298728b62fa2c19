"""A plain parameter-server script that leaves the time of its first step in a folder."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import paddle
from paddle.distributed import fleet

paddle.enable_static()
fleet.init()
x = paddle.static.data("x", [None, 784])
loss = paddle.mean(paddle.square(paddle.static.nn.fc(paddle.static.nn.fc(x, 64, activation="relu"), 10)))
strategy = fleet.DistributedStrategy()
strategy.a_sync = True
fleet.distributed_optimizer(paddle.optimizer.SGD(0.01), strategy).minimize(loss)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    executor.run(feed={"x": np.ones((64, 784), "float32")}, fetch_list=[loss])
    (Path(sys.argv[1]) / f"step {time.time()} {os.getpid()}").touch()
    fleet.stop_worker()
