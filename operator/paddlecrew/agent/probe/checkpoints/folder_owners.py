"""Who may write to an output folder. Each attempt that starts leaves a file in it: <serial>.<job>.<attempt>."""

from __future__ import annotations

import os
import re
import signal
from contextlib import suppress
from typing import NamedTuple

# The first letter of an owner's file. The rest changes with each heartbeat.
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


def parse_owner(name: str) -> Owner | None:
    found = re.fullmatch(r"([0-9]+)\.(.+)\.([0-9]+)", name)
    return Owner(int(found[1]), found[2], int(found[3])) if found else None


class Owners:
    """One listing of the owners' folder. A listing makes NFS ask its server, which asking for one file does not."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.all: list[Owner] = []
        with suppress(OSError):
            self.all = sorted(filter(None, map(parse_owner, os.listdir(folder))))

    def other_job(self, job: str) -> tuple[str, str] | None:
        """The job and the heartbeat of the latest owner that has not said that it has ended, if that is not `job`."""
        for owner in reversed(self.all):
            heartbeat = self._heartbeat_of(owner)
            if not heartbeat.startswith(ENDED):
                return None if owner.job == job else (owner.job, heartbeat)
        return None

    def successor_of(self, name: str, was_away: bool = False) -> Owner | None:
        """Who has superseded the owner of that name. While one `was_away`, the whole folder may have been made anew."""
        mine = parse_owner(name)
        if not mine:
            return None
        for other in self.all:
            if other.job == mine.job:
                follows = other.supersedes(mine)
            elif mine in self.all:
                # A successor removes our file. An ended one that has not came with a copy of another run's folder.
                follows = other.supersedes(mine) and not self._heartbeat_of(other).startswith(ENDED)
            else:
                follows = was_away or other.supersedes(mine)
            if follows:
                return other
        return None

    def _heartbeat_of(self, owner: Owner) -> str:
        with suppress(OSError), open(os.path.join(self._folder, owner.name), errors="replace") as file:
            return file.read()
        return ""


def end_if_superseded(claim: str) -> None:
    """For a rank's own process. The agent would do it too, but on a node that wakes the two race."""
    folder, name = os.path.split(claim)
    if Owners(folder).successor_of(name):
        os.kill(os.getpid(), signal.SIGKILL)
