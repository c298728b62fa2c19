"""Run while the GPU image is built: it has the Paddle that was asked for, and every library that this links to.

It does not import Paddle, which from 3.0 on needs the driver for that.
"""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

site = Path(sysconfig.get_path("platlib"))
facts = dict(re.findall(r"^(\w+) *= *'(.*)'$", (site / "paddle/version/__init__.py").read_text(), re.MULTILINE))
if (built := [facts["full_version"], facts["cuda_version"]]) != sys.argv[1:]:
    sys.exit("The index gave Paddle {} for CUDA {}, and not {} for {}.".format(*built, *sys.argv[1:]))

# cuDNN opens its own parts only at the first convolution.
for path in (site / "paddle/base/libpaddle.so", *site.glob("nvidia/*/lib/*.so.*")):
    needs = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
    missing = {line.split()[0] for line in needs.splitlines() if "not found" in line}
    # The node supplies the driver. The others are plugins for networks and launchers, which a user's image may add.
    if missing - {"libcuda.so.1"} and not re.search("nvshmem|rdma", path.name):
        sys.exit(f"{path.name} needs {', '.join(sorted(missing))}.")
