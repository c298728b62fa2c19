"""A PyTorch loop on two ranks that keeps its state in one of three ways. Each step leaves a line with its times."""

import math
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch

kind, folder, megabytes, seconds_between_faults = sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:])
rank = int(os.environ["RANK"])
# With Adam's two moments, each weight has 12 bytes of state.
width = int(math.sqrt(megabytes * 10**6 / 12 / 8))
torch.manual_seed(0)
plain = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(8)))
optimizer = adam = torch.optim.Adam(plain.parameters(), 1e-5)
marks = open(folder / f"steps-{rank}", "a", buffering=1)  # noqa: SIM115


def train(step):
    began = time.time()
    optimizer.zero_grad()
    model(torch.randn(32, width)).square().mean().backward()
    optimizer.step()
    print(step, began, time.time(), os.getpid(), file=marks)


def everything():
    return {"model": plain.state_dict(), "optimizer": adam.state_dict()}


def load(saved):
    plain.load_state_dict(saved["model"])
    adam.load_state_dict(saved["optimizer"])


if kind == "torchft":
    import torchft

    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    where = {"store_addr": "127.0.0.1", "store_port": store.port, "hostname": "127.0.0.1", "rank": 0, "world_size": 1}
    group = torchft.ProcessGroupGloo(timeout=timedelta(seconds=5))
    manager = torchft.Manager(group, load, everything, 1, replica_id=f"replica{rank}", init_sync=False, **where)
    model, optimizer = torchft.DistributedDataParallel(manager, plain), torchft.Optimizer(manager, adam)
    while True:
        train(manager.current_step())

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(plain)
if kind == "paddlecrew":
    from paddlecrew_state import State

    state = State(model=model, optimizer=optimizer)
    while True:
        train(state.step)
        state.commit()

done, save_at = 0, 0.0
if (folder / "saved").exists():
    saved = torch.load(folder / "saved")
    done = saved["done"]
    load(saved)
    del saved
while True:
    train(done)
    done += 1
    if rank == 0 and (began := time.time()) > save_at:
        torch.save({**everything(), "done": done}, folder / "draft")
        (folder / "draft").replace(folder / "saved")
        # Young's interval, which loses least.
        save_at = time.time() + math.sqrt(2 * (time.time() - began) * seconds_between_faults)
