"""Prints, as JSON, how long each of several saves of one kind holds up the loop."""

import importlib
import json
import sys
import time

import numpy as np

kind, name, megabytes, tensors = sys.argv[1], sys.argv[2], *map(int, sys.argv[3:])
framework, SAVES = importlib.import_module(name), 5
size = megabytes * 10**6 // 4 // tensors
make = framework.to_tensor if name == "paddle" else framework.from_numpy
weights = {f"layer{index}": make(np.full(size, index, "float32")) for index in range(tensors)}


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def commits():
    from paddlecrew_state import State

    state = State(weights=weights)
    while True:
        time.sleep(0.01)
        # No machine copies 200 GB a second, so a quicker commit has taken no snapshot.
        if (seconds := timed(state.commit)) > megabytes / 200_000:
            yield seconds


def flash_checkpoints():
    from dlrover.trainer.torch.flash_checkpoint.ddp import DdpCheckpointer, StorageType

    checkpointer = DdpCheckpointer("flash")
    for step in range(1, 10**6):
        time.sleep(1)
        yield timed(lambda step=step: checkpointer.save_checkpoint(step, weights, storage_type=StorageType.MEMORY))


def copies():
    source, target = np.ones(size * tensors, "float32"), np.ones(size * tensors, "float32")
    while True:
        time.sleep(1)
        yield timed(lambda: np.copyto(target, source))


def saves():
    while True:
        yield timed(lambda: framework.save(weights, "weights"))


stalls = {"commit": commits, "flash": flash_checkpoints, "copy": copies, "save": saves}[kind]()
# The first two pay for their pages.
with open("stalls.json", "w") as file:
    json.dump([next(stalls) for _ in range(SAVES + 2)][2:], file)
