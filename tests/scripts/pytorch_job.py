"""All-reduces as it is written for torchrun. With an argument of 0, the last rank dies between the two."""

import os
import signal
import sys

import torch
import torch.distributed as dist

dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
rank, size = dist.get_rank(), dist.get_world_size()
device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu"
for again in (False, True):
    if again and sys.argv[1] == "0" and rank == size - 1:
        if "raise" in sys.argv:
            torch.empty(2**60, dtype=torch.uint8)
        os.kill(os.getpid(), signal.SIGKILL)
    total = torch.tensor([rank + 1.0], device=device)
    dist.all_reduce(total)
print(f"rank {rank} of {size}: the sum is {int(total)}")
dist.destroy_process_group()
