"""The pauses of a rank that trains: how long they usually are, and what holds it in this one."""

from __future__ import annotations

from typing import Any, Collection

from paddlecrew.protocol.messages import Standstill

from .procfs import state_of

_STEADY_STEPS = 10
# One look may catch a thread just as it hands over to another.
_CONFIRM_SECONDS = 5
# For a probe to answer, and for what it says to be confirmed.
_ANSWER_SECONDS = _CONFIRM_SECONDS + 3


class Pauses:
    def __init__(self) -> None:
        # None until its steps are steady.
        self.longest: float | None = None
        self._active_at = 0.0
        # When the operator asked about this pause, or 0, and each process's latest answer.
        self.asked_at = 0
        self._answers: dict[int, tuple[str, bool]] = {}
        self._seen: tuple[Standstill | None, float] = None, 0.0
        self.standstill: Standstill | None = None
        # Set, if only to "", once there has been time to answer.
        self.stack: str | None = None

    def measure(self, step: int, active_at: float) -> None:
        if self.longest is not None or step >= _STEADY_STEPS:
            self.longest = 0 if self.longest is None else max(self.longest, active_at - self._active_at)
        self._active_at = active_at

    def ask(self, wanted: bool, now: float) -> None:
        if wanted != bool(self.asked_at):
            self.asked_at, self._answers, self._seen = int(now) * wanted, {}, (None, now)
            self.standstill = self.stack = None

    def take(self, event: dict[str, Any]) -> None:
        if event["asked_at"] == self.asked_at:
            self._answers[int(event["pid"])] = (
                str(event["stack"]).encode(errors="replace").decode(),
                bool(event["deadlocked"]),
            )

    def examine(self, trainers: Collection[int], now: float) -> None:
        if not self.asked_at:
            return
        found = {self._standstill_of(pid) for pid in trainers}
        seen = found.pop() if len(found) == 1 else None
        if seen != self._seen[0]:
            self._seen = seen, now
        self.standstill = seen if now - self._seen[1] >= _CONFIRM_SECONDS else None
        if now - self.asked_at > _ANSWER_SECONDS:
            self.stack = next((self._answers[pid][0] for pid in trainers if pid in self._answers), "")

    def _standstill_of(self, pid: int) -> Standstill | None:
        state = state_of(pid)
        if state == b"T":
            return "frozen"
        if state == b"R":
            return "spinning"
        return "deadlocked" if pid in self._answers and self._answers[pid][1] else None
