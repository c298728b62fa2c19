"""What a run's weights follow from. Checkpoints record it, so that no run takes another's result for its own."""

import contextlib
import dataclasses
import enum
import json
import logging
from pathlib import PurePath
from typing import Any

from paddlecrew_trainer.checkpoint.model_folder import find_saved
from paddlecrew_trainer.checkpoint.store import STATE, Checkpoint
from paddlecrew_trainer.checksums import crc_of
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import Listing
from paddlecrew_trainer.settings import Settings

log = logging.getLogger(__name__)


class Provenance:
    def __init__(self, settings: Settings, listing: Listing) -> None:
        self._settings = settings
        self._options = _options(settings, listing)
        self._start: dict[str, Any] | None = None
        self.data: str | None = None
        """The digest of the training data, once it is known."""

    def digest_start(self) -> None:
        if path := self._settings.start_from:
            self._start = {"path": str(path), "passes": self._settings.start_passes, "weights": None}
            with contextlib.suppress(TrainerError, OSError):  # A restart no longer needs that model.
                saved = find_saved(path)
                self._start["weights"] = crc_of(saved.weights or saved.folder / STATE)

    def to_json(self) -> dict[str, Any]:
        return {"options": self._options, "data": self.data, "start": self._start}

    def check_resume(self, checkpoint: Checkpoint, is_finished: bool) -> None:
        """Refuses a change that the steps which are left could not carry out."""

        def refusal(finding: str, remedy: str = "") -> TrainerError:
            advice = f"change that back, {remedy}or use another output folder"
            return TrainerError("CheckpointMismatch", f"{checkpoint.folder} {finding}; {advice}")

        if (theirs := checkpoint.provenance) is None:
            log.warning("%s records no learning rate or data, so they cannot be compared", checkpoint.folder)
            return
        if theirs["data"] not in (None, self.data):
            raise refusal("was trained on other data than this run has")
        if not self._has_start(theirs["start"], is_finished):
            was, now = (_describe(start) for start in (theirs["start"], self._start))
            raise refusal(f"began with {was}, and this run has {'other weights there' if was == now else now}")
        self._start = self._start and theirs["start"]
        for name, value in self._options.items():
            if (before := theirs["options"].get(name, value)) != value:
                if is_finished:
                    finding = f"has finished with {name} {before}, so {value} would change nothing"
                    raise refusal(finding, "raise --passes to train on, ")
                log.info("%s was %s, and is %s from here on", name, before, value)

    def _has_start(self, theirs: dict[str, Any] | None, is_finished: bool) -> bool:
        ours, path = self._start, self._settings.start_from
        if ours is None or path is None:
            return theirs is None or not is_finished
        path, output = path.resolve(), self._settings.output.resolve()
        if path == output or any(path.is_relative_to(output / name) for name in ("model", "checkpoints")):
            return True  # It names this very run.
        if theirs is None or theirs["passes"] != ours["passes"]:
            return False
        # What a path holds may move on while this run restarts, as when it is another job's output.
        is_same_place = theirs["path"] == ours["path"] and not (is_finished and ours["weights"] is not None)
        return bool(theirs["weights"] == ours["weights"] or is_same_place)


def _options(settings: Settings, listing: Listing) -> dict[str, Any]:
    """Those that shape the weights, and may change while there are steps left to take."""
    names = ["learning_rate", "schedule", "warmup_passes", "weight_decay", "clip_norm"]
    names += ["momentum"] * (settings.optimizer == "momentum") + ["passes"] * (settings.schedule != "constant")
    values = {name: getattr(settings, name) for name in names}
    for field in dataclasses.fields(settings.own) if settings.own else ():
        if field.name not in listing.free_options:
            values[field.name] = getattr(settings.own, field.name)
    options = {f"--{name.replace('_', '-')}": value for name, value in values.items()}
    return dict(json.loads(json.dumps(options, default=_plain)))


def _plain(value: object) -> str | None:
    """The text of any other object may differ from one process to the next."""
    return str(value) if isinstance(value, PurePath | enum.Enum) else None


def _describe(start: dict[str, Any] | None) -> str:
    return f"--start-from {start['path']} --start-passes {start['passes']}" if start else "no --start-from"
