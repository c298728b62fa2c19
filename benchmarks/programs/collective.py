"""A plain data-parallel script that leaves the times of its first step, its death and its exit in a folder."""

import os
import signal
import sys
import time
from pathlib import Path

import paddle
import paddle.distributed as dist

marks = Path(sys.argv[1])


def mark(kind: str) -> None:
    # Ranks that run in step can read the same time, and pods can have the same pids.
    (marks / f"{kind} {time.time()} {os.getpid()}-{dist.get_rank()}").touch()


dist.init_parallel_env()
model = paddle.DataParallel(paddle.nn.Sequential(paddle.nn.Linear(784, 64), paddle.nn.ReLU(), paddle.nn.Linear(64, 10)))
optimizer = paddle.optimizer.Adam(parameters=model.parameters())
for step in range(10**9):
    model(paddle.randn([64, 784])).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()
    if step == 0:
        mark("step")
    if dist.get_rank() == 1 and (marks / "die").exists():
        (marks / "die").unlink()
        mark("death")
        os.kill(os.getpid(), signal.SIGKILL)
    end = paddle.to_tensor([float((marks / "end").exists())])
    if dist.get_world_size() > 1:
        dist.all_reduce(end)
    if end.item():
        break
    # A step on a GPU leaves the cores free.
    time.sleep(0.02)
mark("exit")
os._exit(0)
