"""Fails unless each kind of loader, stopped inside a pass and between two, gives the batches of an unbroken run."""

import sys

import numpy as np

from paddlecrew_state import State

if sys.argv[1] == "paddle":
    from paddle import io

    class Numbers(io.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return np.array(index)

    def shared():
        return io.DistributedBatchSampler(Numbers(), 2, shuffle=True)

    LOADERS = {
        "workers": lambda: io.DataLoader(Numbers(), batch_sampler=shared(), num_workers=1, persistent_workers=True)
    }
else:
    import torch
    from torch.utils.data import DataLoader, DistributedSampler

    numbers = torch.arange(8)

    def shared(rows):
        return DistributedSampler(rows, num_replicas=1, rank=0)

    LOADERS = {
        "workers": lambda: DataLoader(numbers, 2, sampler=shared(numbers), num_workers=1, persistent_workers=True),
        "generator": lambda: DataLoader(numbers, 2, shuffle=True, generator=torch.Generator().manual_seed(1)),
        "unbatched": lambda: DataLoader(numbers.view(4, 2), None, sampler=shared(range(4))),
    }


def run(folder, loader, stop=None):
    """It stops after that step or, if that ends a pass, after the pass."""
    assert len(list(loader)) == 4
    state, seen = State(folder), []
    while state.epoch < 3 and state.step != stop:
        for batch in state.batches(loader, state.epoch + 1):
            seen.append(batch.tolist())
            state.commit()
            if state.step == stop and stop % 4:
                break
    state.close()
    # Paddle's persistent workers cannot start a pass after one that was broken off.
    assert state.step % 4 or len(list(loader)) == 4
    return seen


for name, make in LOADERS.items():
    whole = run(f"{name}-whole", make())
    assert len(whole) == 12 and whole[:4] != whole[4:8], (name, whole)
    assert [batch for stop in (4, 6, None) for batch in run(name, make(), stop)] == whole, name
