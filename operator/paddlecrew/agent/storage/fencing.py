"""Keeps two runs from writing one output folder. A job that runs keeps it, and an attempt loses it to the next."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable

from paddlecrew.agent.logs.output import say
from paddlecrew.agent.probe.channel import refresh
from paddlecrew.agent.probe.checkpoints.folder_owners import (
    ENDED,
    LEAVING,
    RUNNING,
    Owner,
    beat_of,
    owners_in,
    successor_of,
)
from paddlecrew.agent.probe.checkpoints.journal import private_folder
from paddlecrew.protocol.messages import Diagnosis

_BEAT_SECONDS = 1
# After so long without a beat, another job counts as dead. If it is only frozen, it ends when it wakes.
_LEASE_SECONDS = 6
_VOLUME_SECONDS = 2


class OutputClaim:
    """One attempt's hold on the folder. It works in threads, since the volume may hang."""

    def __init__(self, output_dir: str, job: str, attempt: int, leads: bool, wake: Callable[[], None]) -> None:
        """Of the attempt's pods, only the one that `leads` shows that it is alive."""
        self.attempt, self._job, self._leads, self._wake = attempt, job, leads, wake
        self._folder = _folder(output_dir)
        self._state, self._dropped = RUNNING, threading.Event()
        self._looked_at = time.monotonic()
        # The output folder that was claimed, to tell it from a later one of that name.
        self._pinned: int | None = None
        self.path = ""
        self.settled = False
        # Why its ranks must not start, or must end without saving.
        self.loss: Diagnosis | None = None
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Looks now, since a node that was cut off hears of its stop before the next look is due."""
        look = threading.Thread(target=self._look, args=(True,), daemon=True)
        look.start()
        look.join(_VOLUME_SECONDS)

    def announce_leaving(self) -> None:
        self._state = LEAVING

    def drop(self) -> None:
        """The job's next attempt has made its own claim."""
        self._dropped.set()

    def release(self) -> None:
        self._state = ENDED
        self.drop()
        self._thread.join(_VOLUME_SECONDS)

    def _keep(self) -> None:
        # A volume that cannot be written fails the ranks, with a better message.
        with suppress(OSError):
            self._acquire()
        self.settled = True
        self._wake()
        while self.path and not self.loss:
            last = self._dropped.wait(_BEAT_SECONDS)
            self._look()
            if not (self.loss or last) and self._is_replaced():
                with suppress(OSError):
                    self._stake(self.path)
            self._beat()
            if last:
                break
        self._unpin()

    def _acquire(self) -> None:
        refresh(str(self._folder))
        earlier = self._await_other_job()
        if self.loss or self._dropped.is_set():
            return
        mine = next((each for each in earlier if (each.job, each.attempt) == (self._job, self.attempt)), None)
        mine = mine or Owner(earlier[-1].serial + 1 if earlier else 1, self._job, self.attempt)
        self._yield_to(next((each for each in earlier if each.job == mine.job and each.supersedes(mine)), None))
        if self.loss:
            return
        self._stake(str(self._folder / mine.name))
        self._look()
        if self.loss:
            return
        self._beat()
        for each in filter(mine.supersedes, earlier):
            with suppress(OSError):
                (self._folder / each.name).unlink()

    def _stake(self, path: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        open(path, "a").close()
        self._looked_at, self.path = time.monotonic(), path
        self._unpin()
        self._pinned = os.open(self._folder.parents[1], os.O_PATH)

    def _unpin(self) -> None:
        if self._pinned is not None:
            os.close(self._pinned)
            self._pinned = None

    def _is_replaced(self) -> bool:
        """Many programs remove their output folder and make it again. One that is still being removed is left alone."""
        output = self._folder.parents[1]
        with suppress(OSError):
            if self._pinned is not None and os.path.samestat(os.fstat(self._pinned), output.stat()):
                return False
        # Another job may have begun there while this one was frozen.
        is_free = not _rival(self._folder, owners_in(str(self._folder)), self._job)
        return is_free and not os.path.exists(self.path) and os.path.isdir(output)

    def _await_other_job(self) -> list[Owner]:
        """Returns the owners so far. A job that was deleted a moment ago may not know that yet, or still be saving."""
        deadline, first, told = time.monotonic() + _LEASE_SECONDS, None, False
        while True:
            owners = owners_in(str(self._folder))
            rival = _rival(self._folder, owners, self._job)
            if not rival or self._dropped.is_set():
                return owners
            other, beat = rival
            if first is None or (beat != first and beat.startswith(LEAVING)):
                deadline, first = time.monotonic() + _LEASE_SECONDS, beat
            if time.monotonic() > deadline:
                if beat != first:
                    hint = "wait for it, stop it, or choose another volume.output"
                    message = f"the job {other} is running, and writes to the same output folder; {hint}"
                    self.loss = Diagnosis("OutputInUse", message, retry=False)
                return owners
            if not told:
                told = True
                say(f"waiting to see whether the job {other} still writes to the output folder")
            self._dropped.wait(_BEAT_SECONDS / 10)

    def _look(self, stopping: bool = False) -> None:
        successor = successor_of(self.path, was_away=stopping)
        # The look itself may be what hung.
        if not successor and time.monotonic() - self._looked_at > _LEASE_SECONDS:
            successor = successor_of(self.path, was_away=True)
        self._looked_at = time.monotonic()
        self._yield_to(successor)

    def _yield_to(self, successor: Owner | None) -> None:
        if successor:
            message = f"attempt {successor.attempt} of {successor.job} has taken over the output folder"
            self.loss = Diagnosis("Superseded", message)
            self._wake()

    def _beat(self) -> None:
        if self._leads:
            # It never makes the file anew, which would get in the way of whoever removes the folder.
            with suppress(OSError), open(self.path, "r+") as file:
                file.write(self._state + os.urandom(4).hex())


def is_held_by_another(output_dir: str, job: str) -> bool:
    folder = _folder(output_dir)
    return _rival(folder, owners_in(str(folder)), job) is not None


def _folder(output_dir: str) -> Path:
    return Path(private_folder(output_dir), "owners")


def _rival(folder: Path, owners: list[Owner], job: str) -> tuple[str, str] | None:
    """The job and the beat of the latest owner that has not said that it has ended, if that is another job."""
    for owner in reversed(owners):
        beat = beat_of(str(folder), owner)
        if not beat.startswith(ENDED):
            return None if owner.job == job else (owner.job, beat)
    return None
