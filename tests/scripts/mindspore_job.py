"""All-reduces as it is written for msrun. With an argument of 0, the last rank dies between the two."""

import os
import signal
import sys

import mindspore
from mindspore.communication import get_group_size, get_rank, init

mindspore.set_device("CPU")
init()
rank, size = get_rank(), get_group_size()
for again in (False, True):
    if again and sys.argv[1] == "0" and rank == size - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    total = mindspore.ops.AllReduce()(mindspore.Tensor([rank + 1.0], mindspore.float32)).asnumpy()
print(f"rank {rank} of {size}: the sum is {int(total[0])}")
