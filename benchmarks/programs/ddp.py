"""A plain PyTorch script that leaves the time of its first step in a folder."""

import itertools
import os
import sys
import time
from pathlib import Path

import torch
from torch import nn

torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10)))
optimizer = torch.optim.Adam(model.parameters())
for step in itertools.count():
    optimizer.zero_grad()
    model(torch.randn(64, 784)).square().mean().backward()
    optimizer.step()
    if step == 0:
        Path(sys.argv[1], f"step {time.time()} {os.getpid()}-{torch.distributed.get_rank()}").touch()
    # A step on a GPU leaves the cores free.
    time.sleep(0.02)
