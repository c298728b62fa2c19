"""Keeps two runs from writing one output folder. A job that runs keeps it, and an attempt loses it to the next."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from typing import Callable

from paddlecrew.agent.logs.output import say
from paddlecrew.agent.probe.checkpoints.folder_owners import ENDED, LEAVING, RUNNING, Owner, Owners
from paddlecrew.agent.probe.paths import private_folder, refresh
from paddlecrew.protocol.messages import Diagnosis

_HEARTBEAT_SECONDS = 1
# After so long without a heartbeat, another job counts as dead. If it is only frozen, it ends when it wakes.
_LEASE_SECONDS = 6
_VOLUME_SECONDS = 2


class OutputClaim:
    """One attempt's hold on the folder. It works in threads, since the volume may hang."""

    def __init__(self, output_dir: str, job: str, attempt: int, leads: bool, wake: Callable[[], None]) -> None:
        """Of the attempt's pods, only the one that `leads` shows that it is alive."""
        self.attempt, self._job, self._leads, self._wake = attempt, job, leads, wake
        self._output, self._folder = output_dir, _owners_folder(output_dir)
        self._state, self._dropped = RUNNING, threading.Event()
        self._checked_at = time.monotonic()
        # The output folder that was claimed, to tell it from a later one of that name.
        self._output_fd: int | None = None
        self.path = ""
        self.settled = False
        # Why its ranks must not start, or must end without saving.
        self.loss: Diagnosis | None = None
        self._thread = threading.Thread(target=self._hold, daemon=True)
        self._thread.start()

    def check(self) -> None:
        """At once, since a node that was cut off hears of its stop before the next check is due."""
        thread = threading.Thread(target=self._check_for_successor, args=(True,), daemon=True)
        thread.start()
        thread.join(_VOLUME_SECONDS)

    def announce_leaving(self) -> None:
        self._state = LEAVING

    def drop(self) -> None:
        """The job's next attempt has made its own claim."""
        self._dropped.set()

    def release(self) -> None:
        self._state = ENDED
        self.drop()
        self._thread.join(_VOLUME_SECONDS)

    def _hold(self) -> None:
        # A volume that cannot be written fails the ranks, with a better message.
        with suppress(OSError):
            self._acquire()
        self.settled = True
        self._wake()
        while self.path and not self.loss:
            last = self._dropped.wait(_HEARTBEAT_SECONDS)
            self._check_for_successor()
            # Another job may have begun in a new folder while this one was frozen.
            if not (self.loss or last) and self._is_folder_new() and not Owners(self._folder).other_job(self._job):
                with suppress(OSError):
                    self._create_file(self.path)
            self._write_heartbeat()
            if last:
                break
        self._close_output()

    def _acquire(self) -> None:
        refresh(self._folder)
        earlier = self._await_other_job().all
        if self.loss or self._dropped.is_set():
            return
        mine = next((each for each in earlier if (each.job, each.attempt) == (self._job, self.attempt)), None)
        mine = mine or Owner(earlier[-1].serial + 1 if earlier else 1, self._job, self.attempt)
        self._yield_to(next((each for each in earlier if each.job == mine.job and each.supersedes(mine)), None))
        if self.loss:
            return
        self._create_file(os.path.join(self._folder, mine.name))
        self._check_for_successor()
        if self.loss:
            return
        self._write_heartbeat()
        for each in filter(mine.supersedes, earlier):
            with suppress(OSError):
                os.unlink(os.path.join(self._folder, each.name))

    def _create_file(self, path: str) -> None:
        os.makedirs(self._folder, exist_ok=True)
        open(path, "a").close()
        self._checked_at, self.path = time.monotonic(), path
        self._close_output()
        self._output_fd = os.open(self._output, os.O_PATH)

    def _close_output(self) -> None:
        if self._output_fd is not None:
            os.close(self._output_fd)
            self._output_fd = None

    def _is_folder_new(self) -> bool:
        """Many programs remove their output folder and make it again. One that is still being removed is left alone."""
        with suppress(OSError):
            if self._output_fd is not None and os.path.samestat(os.fstat(self._output_fd), os.stat(self._output)):
                return False
        return os.path.isdir(self._output) and not os.path.exists(self.path)

    def _await_other_job(self) -> Owners:
        """Returns the owners so far. A job that was deleted a moment ago may not know that yet, or still be saving."""
        deadline, first, told = time.monotonic() + _LEASE_SECONDS, None, False
        while True:
            owners = Owners(self._folder)
            found = owners.other_job(self._job)
            if not found or self._dropped.is_set():
                return owners
            other, heartbeat = found
            if first is None or (heartbeat != first and heartbeat.startswith(LEAVING)):
                deadline, first = time.monotonic() + _LEASE_SECONDS, heartbeat
            if time.monotonic() > deadline:
                if heartbeat != first:
                    hint = "wait for it, stop it, or choose another volume.output"
                    message = f"the job {other} is running, and writes to the same output folder; {hint}"
                    self.loss = Diagnosis("OutputInUse", message, retry=False)
                return owners
            if not told:
                told = True
                say(f"waiting to see whether the job {other} still writes to the output folder")
            self._dropped.wait(_HEARTBEAT_SECONDS / 10)

    def _check_for_successor(self, stopping: bool = False) -> None:
        # The listing itself may hang, and then be out of date. So an absence during it counts for the next check too.
        began, owners = time.monotonic(), Owners(self._folder)
        was_away = stopping or time.monotonic() - self._checked_at > _LEASE_SECONDS
        self._checked_at = began
        self._yield_to(owners.successor_of(os.path.basename(self.path), was_away))

    def _yield_to(self, successor: Owner | None) -> None:
        if successor:
            message = f"attempt {successor.attempt} of {successor.job} has taken over the output folder"
            self.loss = Diagnosis("Superseded", message)
            self._wake()

    def _write_heartbeat(self) -> None:
        if self._leads:
            # It never makes the file anew, which would get in the way of whoever removes the folder.
            with suppress(OSError), open(self.path, "r+") as file:
                file.write(self._state + os.urandom(4).hex())


def is_held_by_another(output_dir: str, job: str) -> bool:
    return bool(Owners(_owners_folder(output_dir)).other_job(job))


def _owners_folder(output_dir: str) -> str:
    return os.path.join(private_folder(output_dir), "owners")
