"""Who may write to an output folder. Each attempt that starts leaves a file in it: <serial>.<job>.<attempt>."""

from __future__ import annotations

import os
import re
import signal
from contextlib import suppress
from typing import NamedTuple

# The first letter of an owner's file. The rest changes with each beat.
RUNNING, LEAVING, ENDED = "r", "l", "e"


class Owner(NamedTuple):
    """The latest sorts last."""

    serial: int
    job: str
    attempt: int

    @property
    def name(self) -> str:
        return ".".join(map(str, self))

    def supersedes(self, other: Owner) -> bool:
        return self.attempt > other.attempt if self.job == other.job else self > other


def _parse(name: str) -> Owner | None:
    found = re.fullmatch(r"([0-9]+)\.(.+)\.([0-9]+)", name)
    return Owner(int(found[1]), found[2], int(found[3])) if found else None


def owners_in(folder: str) -> list[Owner]:
    """Listing a folder makes NFS ask its server, which asking for one file does not."""
    with suppress(OSError):
        return sorted(filter(None, map(_parse, os.listdir(folder))))
    return []


def beat_of(folder: str, owner: Owner) -> str:
    with suppress(OSError), open(os.path.join(folder, owner.name), errors="replace") as file:
        return file.read()
    return ""


def successor_of(claim: str, was_away: bool = False) -> Owner | None:
    """`claim` is the path of an owner's file. For one that `was_away`, the whole folder may have been made anew."""
    folder, name = os.path.split(claim)
    mine = _parse(name)
    if not mine:
        return None
    owners = owners_in(folder)
    for other in owners:
        if other.job == mine.job:
            follows = other.supersedes(mine)
        elif mine in owners:
            # A successor removes our file. One that has ended and has not, came with a copy of another run's folder.
            follows = other.supersedes(mine) and not beat_of(folder, other).startswith(ENDED)
        else:
            follows = was_away or other.supersedes(mine)
        if follows:
            return other
    return None


def end_if_superseded(claim: str) -> None:
    """For a rank's own process. The agent would do it too, but on a node that wakes the two race."""
    if successor_of(claim):
        os.kill(os.getpid(), signal.SIGKILL)
