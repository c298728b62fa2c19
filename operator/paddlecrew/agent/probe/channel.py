"""What a rank's probes and its agent share: a folder of the pod, named by PADDLECREW_FACTS.

It holds the job's description, a line of JSON for each rare event, and for each process a few counters in a mapped
file. A step costs no system call that way, and the count outlives a SIGKILL.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from .paths import relative

JOB_FILE, EVENTS_FILE = "job.json", "events.jsonl"

# The counters, as indexes of 64-bit numbers.
STEP = 0  # With those before the checkpoint that the process resumed from.
STEPPED_AT = 1  # On the monotonic clock, in nanoseconds. 0 before its first step.
SAMPLES = 2
BATCHES_IN_A_PASS = 3
SIGNS_OF_WORK = 4
CAN_SAVE = 5  # It saves a checkpoint when asked, and has not done so yet.
STOP = 6  # The agent writes it: 0, and then one of the two below.
BUSY = 7  # A weaker sign of work.
ASKED_AT = 8  # The agent writes it, for as long as it wants to hear where the threads stand.
TAKEN = 9  # The steps of this process alone.
THREAD = 10  # The kernel's number for the thread that takes them.
LOADING = 11  # 1 while that thread is in a data loader.
LOADED = 12  # For how many nanoseconds it has been there for the batches that it has trained on.
SAVE_FIRST, AT_ONCE = 1, 2
COUNTERS_BYTES = 128
STACK_CHARACTERS = 8192
_LOGS_AND_PORTS = re.compile(
    r"(?:[ \d&]>>?|\btee(?: -a)? |--(?:log[-_]?(?:dir|file)|master\w*|master-port|rdzv[-_]\w+)[= ]) ?(?=\S{0,200}\$)\S+"
)

# By their numbers in /proc/PID/syscall. The client reads this file too, and may run on Windows.
SYSTEM_CALLS = {
    "x86_64": {"202": "futex", "230": "clock_nanosleep", "23": "select", "270": "select"},
    "aarch64": {"98": "futex", "115": "clock_nanosleep", "72": "select"},
}.get(os.uname().machine if hasattr(os, "uname") else "", {})


def counters_file(folder: str, pid: int) -> str:
    return os.path.join(folder, f"{pid}.counters")


@dataclass(frozen=True)
class JobInfo:
    """The folders are real paths."""

    # Such as trainer-3.
    rank: str
    # One attempt of one job. A job and its retries are a lineage.
    run: str
    lineage: str
    is_first_run: bool
    auto_resume: bool
    image: str
    arguments: str
    data_dir: str
    output_dir: str
    working_dir: str
    framework: str
    # The ranks in each pod.
    processes: int
    names_rank_id: bool
    # Its pid.
    agent: int
    ranks: int = 1
    # The path of this attempt's file among the output folder's owners.
    claim: str = ""

    def short(self, path: str) -> str:
        """As users name it, and as it stays when the volume is mounted elsewhere."""
        return relative(path, self.data_dir)

    def long(self, path: str) -> str:
        return os.path.join(self.data_dir, path)


def names_rank_id(text: str) -> bool:
    """Copies that differ only in where they log or meet still do the same work."""
    return "RANK_ID" in _LOGS_AND_PORTS.sub("", text)
