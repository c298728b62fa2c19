"""A suite's training call: finds what the same call saved in an earlier attempt, and records what it saves now."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, Callable, Iterator, Sequence

from ..checkpoints.atomic_save import saver
from ..checkpoints.earlier_saves import earlier
from ..checkpoints.journal import Call, Save, changes_since, digest, is_intact
from ..events import emit
from ..patching import guarded, job
from ..paths import relative
from ..training.steps import steps
from .call_matching import marks_of_caller, same_call

_POLL_SECONDS = 0.005
_PARTIAL = "that checkpoint lacks the optimizer or was saved asynchronously, so save whole ones, or use spec.resume"
_LOST = "that checkpoint is gone or has changed, so save on the volume and leave the files there"


class Group:
    """The ranks that train together. They meet in their framework's key-value store, which no GPU waits for."""

    _made = 0

    def __init__(self, rank: int = 0, size: int = 1, store: Callable[[], Any] | None = None) -> None:
        self.rank, self.size, self._store = rank, size, store
        Group._made += size > 1
        self._prefix = f"paddlecrew/{Group._made}/"
        self._alone: dict[str, int] = {}

    @classmethod
    def of_paddle(cls) -> Group:
        paddle = sys.modules["paddle"]
        rank, size = paddle.distributed.get_rank(), paddle.distributed.get_world_size()
        return cls(rank, size, lambda: paddle.base.core.create_or_get_global_tcp_store())

    @classmethod
    def of_torch(cls) -> Group:
        distributed = sys.modules["torch"].distributed
        if not (distributed.is_available() and distributed.is_initialized()):
            return cls()
        return cls(
            distributed.get_rank(), distributed.get_world_size(), distributed.distributed_c10d._get_default_store
        )

    def add(self, key: str, amount: int) -> int:
        """Returns the sum so far, without waiting for any other rank."""
        if self.size > 1 and self._store:
            return int(self._store().add(self._prefix + key, amount))
        self._alone[key] = self._alone.get(key, 0) + amount
        return self._alone[key]

    def wait_for(self, key: str, total: int) -> None:
        while self.add(key, 0) < total:
            time.sleep(_POLL_SECONDS * (1 + self.size // 64))

    def from_leader(self, value: Any) -> Any:
        if self.size == 1 or not self._store:
            return value
        if self.rank == 0:
            self._store().set(self._prefix + "plan", json.dumps(value))
            return value
        return json.loads(bytes(self._store().get(self._prefix + "plan")))


class TrainingCall:
    """Rank 0 keeps the records and chooses the checkpoint, so ranks that see the volume differently still agree."""

    def __init__(
        self,
        suite: str,
        folder: str,
        group: Group,
        settings: object = None,
        data: object = None,
        parameters: Sequence[str] = (),
    ) -> None:
        """`data` is anything cheap that differs between the folds of a data set."""
        self.group, self._id = group, ""
        self.checkpoint: str | None = None
        self.step = 0
        plan = guarded(self._plan)(suite, folder, settings, data, list(parameters)) if group.rank == 0 else None
        plan = (plan if job.is_first_run or not job.auto_resume else group.from_leader(plan)) or {}
        # The checkpoints that this call began and never finished, and whether it has ended at the one to resume from.
        self.torn: list[str] = plan.get("torn", [])
        self.is_done, self.best = plan.get("done", False), plan.get("best")
        self.renames: dict[str, str] = plan.get("renames", {})
        latest = Save(**plan["latest"]) if plan.get("latest") and group.rank == 0 else None
        remedy = _PARTIAL if latest and latest.partial else _LOST
        earlier.begin_call(latest, remedy if job.auto_resume else "remove resume.auto: false to have it resume")
        if plan.get("resume"):
            save = Save(**plan["resume"])
            self.checkpoint, self.step = job.long(save.checkpoint), save.step
            earlier.resumed(save, self.checkpoint)

    def _plan(self, suite: str, folder: str, settings: object, data: object, parameters: list[str]) -> dict[str, Any]:
        records = saver.journal.read()
        now = Call(
            id=os.urandom(6).hex(),
            run=job.run,
            lineage=job.lineage,
            program=saver.program(),
            suite=suite,
            folder=relative(os.path.abspath(folder), job.working_dir),
            argv=digest([word.replace(folder, "").replace(job.working_dir, "") for word in sys.argv]),
            settings=digest(settings),
            marks={**marks_of_caller(), "its data": int(digest(data)[:8], 16)},
        )

        def has_changed(call: Call) -> bool:
            return any(changes_since(records.programs.get(call.program), job).values())

        now, before = same_call(now, list(records.calls.values()), has_changed)
        saves = [save for save in records.saves.values() if before and save.call == before.id]
        sealed = [save for save in saves if save.sealed]
        whole = (save for save in reversed(sealed) if job.auto_resume and not save.partial and is_intact(save, job))
        newest = next(whole, None)
        if before:
            now.id = before.id
            now.best = before.best if newest else None
            now.last_step = before.last_step if newest and not has_changed(before) else 0
        saved_as = before.parameters.get(newest.run, []) if before and newest else []
        now.parameters = {**({newest.run: saved_as} if newest else {}), job.run: parameters}
        saver.journal.append("call", **asdict(now))
        self._id = now.id
        last_try = {save.checkpoint: save for save in saves}
        return {
            "resume": newest and asdict(replace(newest, begun=[], files={})),
            "latest": asdict(replace(sealed[-1], begun=[], files={})) if sealed else None,
            "torn": [job.long(path) for path, save in last_try.items() if path and not save.sealed and job.auto_resume],
            "done": bool(newest and newest.step == now.last_step),
            "best": now.best,
            "renames": dict(zip(saved_as, parameters)) if len(saved_as) == len(parameters) else {},
        }

    @property
    def leads(self) -> bool:
        return bool(self._id)

    def expect(self, total: int) -> None:
        emit("total", steps=int(total))

    def note(self, **fields: Any) -> None:
        if self.leads:
            saver.journal.append("call", self._id, **fields)

    def finish(self) -> None:
        self.note(finished=True, last_step=steps.step)

    def begin_checkpoint(self, folder: str = "", plain_files: Sequence[str] = (), partial: bool = False) -> None:
        if self.leads:
            saver.begin_checkpoint(self._id, folder, plain_files, partial)

    def adopt_save(self, checkpoint: str) -> None:
        """The files of this step so far are a checkpoint."""
        if self.leads:
            saver.seal(call=self._id, checkpoint=job.short(checkpoint))

    @contextmanager
    def saving(self, *plain_files: str) -> Iterator[None]:
        """Around a suite's function in which rank 0 alone saves PREFIX.pdopt and its companions."""
        files = [os.path.realpath(each) for each in plain_files]
        guarded(self.begin_checkpoint)("", files)
        try:
            yield
            guarded(saver.end_checkpoint)(files)
        finally:
            saver.abandon_checkpoint()
