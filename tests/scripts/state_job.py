"""A loop with dropout, a batch norm and a shuffling loader, for Paddle or PyTorch. It prints a digest of its weights.

FAULTS is a JSON list: the rank that dies, where, and after how many calls there. Each leaves a mark once it has come.
"""

import argparse
import hashlib
import json
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np

import paddlecrew_state
from paddlecrew_state import State

parser = argparse.ArgumentParser()
parser.add_argument("framework")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--pause", type=float, default=0)
parser.add_argument("--sharded", action="store_true")
parser.add_argument("--write-seconds", type=float, default=10)
parser.add_argument("--linger", type=float, default=0)
options = parser.parse_args()
marks = Path(os.environ.get("OUTPUT_DIR", ""), "faults")
marks.mkdir(exist_ok=True)
seen_marks = os.listdir(marks)
rank, size = int(os.environ.get("RANK_ID", 0)), int(os.environ.get("RANK_SIZE", 1))
inputs = np.random.default_rng(0).normal(size=(256, 8)).astype("float32")
np.random.seed(rank)


class Rows:
    def __len__(self):
        return len(inputs) // size

    def __getitem__(self, index):
        return inputs[index * size + rank]


def layers(nn):
    width = options.width
    return nn.Linear(8, width), nn.Dropout(0.3), nn.ReLU(), nn.Linear(width, width), nn.Linear(width, 1)


if options.framework == "paddle":
    import paddle

    paddle.seed(0)
    model = plain = paddle.nn.Sequential(paddle.nn.BatchNorm1D(8), *layers(paddle.nn))
    paddle.seed(1 + rank)
    if size > 1:
        paddle.distributed.init_parallel_env()
        model = plain if options.sharded else paddle.DataParallel(plain)
    schedule = paddle.optimizer.lr.ExponentialDecay(0.01, 0.999)
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
    loader = paddle.io.DataLoader(type("Rows", (Rows, paddle.io.Dataset), {})(), batch_size=8, shuffle=True)
    clear = optimizer.clear_grad
else:
    import torch

    torch.manual_seed(0)
    model = plain = torch.nn.Sequential(torch.nn.BatchNorm1d(8), *layers(torch.nn))
    torch.manual_seed(1 + rank)
    if size > 1:
        torch.distributed.init_process_group("gloo")
        model = plain if options.sharded else torch.nn.parallel.DistributedDataParallel(plain, broadcast_buffers=False)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.999)
    loader = torch.utils.data.DataLoader(Rows(), batch_size=8, shuffle=True)
    clear = optimizer.zero_grad


def plant(fault):
    from paddlecrew_state import contents, saver, volume

    owner, name = {
        "step": (State, "commit"),
        "pod": (State, "commit"),
        "outside": (State, "commit"),
        "commit": (saver, "seal"),
        "write": (volume, "write_all"),
        "restore": (contents.Contents, "load"),
    }[fault["in"]]
    usual, calls = getattr(owner, name), iter(range(fault["after"]))

    def dying(*args):
        if next(calls, None) is None:
            (marks / str(number)).touch()
            time.sleep(3600 * (fault["in"] == "outside"))
            for folder in os.environ["PADDLECREW_STATE_CACHE"].split(":") if fault["in"] == "pod" else ():
                shutil.rmtree(folder, ignore_errors=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return usual(*args)

    setattr(owner, name, dying)


if faults := json.loads(os.environ.get("FAULTS", "[]")):
    paddlecrew_state.saver._LEAST_WRITE_SECONDS = options.write_seconds
    number = len(seen_marks)
    if number < len(faults) and faults[number]["rank"] == rank:
        plant(faults[number])
if options.sharded:
    paddlecrew_state.saver._MOST_SHARED_BYTES = 0

seen = {"losses": 0.0}
state = State(model=model, optimizer=optimizer, schedule=schedule, seen=seen)
for batch in state.batches(loader, options.epochs):
    loss = ((model(batch)[:, 0] - batch[:, 0] * batch[:, 1]) ** 2).mean()
    loss.backward()
    optimizer.step()
    schedule.step()
    clear()
    seen["losses"] += loss.item()
    time.sleep(options.pause)
    state.commit()
    if state.step % 8 == 0:
        print(f"step {state.step}", flush=True)
weights = b"".join(each.detach().numpy().tobytes() for each in plain.state_dict().values())
print(f"rank {rank} ends at {state.step} with {hashlib.sha256(weights).hexdigest()} {seen['losses']}")
time.sleep(options.linger)
