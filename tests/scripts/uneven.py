"""An ordinary data-parallel loop, in which rank 0 also saves and evaluates.

Once the file `slow` in its output folder says so, one rank takes `factor` times as long for a step.
"""

import importlib
import itertools
import json
import multiprocessing
import os
import statistics
import sys
import time
from pathlib import Path

import numpy

framework, workers, width = importlib.import_module(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
nn, out, rank, BATCH = framework.nn, Path(os.environ["OUTPUT_DIR"]), int(os.environ["RANK_ID"]), 256
extra = {where: multiprocessing.RawValue("d") for where in ("loading data", "computing", "spins")}


def dawdle(where):
    until = time.monotonic() + extra[where].value
    while time.monotonic() < until:
        extra["spins"].value or time.sleep(max(0, until - time.monotonic()))


if framework.__name__ == "paddle":
    framework.distributed.init_parallel_env()
    Module, data, parallel = nn.Layer, framework.io, framework.DataParallel
else:
    framework.distributed.init_process_group("gloo")
    Module, data, parallel = nn.Module, framework.utils.data, nn.parallel.DistributedDataParallel


class Rows(data.Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, index):
        dawdle("loading data")
        return numpy.random.default_rng(index).random((BATCH, width), dtype="float32")


class Model(Module):
    def __init__(self):
        super().__init__()
        norm = (nn.BatchNorm1D if framework.__name__ == "paddle" else nn.BatchNorm1d)(width)
        self.layers = nn.Sequential(nn.Linear(width, width), norm, nn.ReLU(), nn.Linear(width, 1))

    def forward(self, rows):
        dawdle("computing")
        return self.layers(rows[0])


own = Model()
model, loader = parallel(own), data.DataLoader(Rows(), num_workers=workers)
if framework.__name__ == "paddle":
    optimizer = framework.optimizer.Adam(parameters=model.parameters())
    clear = optimizer.clear_grad
else:
    optimizer = framework.optim.Adam(model.parameters())
    clear = optimizer.zero_grad
moments, plan = [], None
for step, batch in enumerate(itertools.chain.from_iterable(itertools.repeat(loader))):
    model(batch).square().mean().backward()
    optimizer.step()
    clear()
    if rank == 0 and step % 150 == 149:
        framework.save(own.state_dict(), str(out / "model"))
        with framework.no_grad():
            print("held-out loss", sum(float(own(rows).square().mean()) for rows in data.DataLoader(Rows())))
    moments = [*moments[-100:], time.monotonic()]
    if not plan and step > 10 and step % 10 == 0 and "slow" in os.listdir(out):
        plan = json.loads((out / "slow").read_text() or "null")
        if plan and plan["rank"] == rank:
            usual = statistics.median(numpy.diff(moments))
            # Workers load side by side, and while the rank computes.
            hidden = plan["where"] == "loading data" and workers
            extra[plan["where"]].value = usual * (plan["factor"] * workers if hidden else plan["factor"] - 1)
            extra["spins"].value = plan["spins"]
