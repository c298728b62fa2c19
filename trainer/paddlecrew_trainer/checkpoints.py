"""Checkpoints on disk: one folder for each, which appears whole or not at all."""

import io
import json
import logging
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.output import Output

FORMAT = 1
KEPT = 2
MANIFEST = "checkpoint.json"
STEP_FOLDERS = "step-" + "[0-9]" * 9
_STATE = "state.npz"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    loss: float
    run: Mapping[str, object]

    def read_state(self) -> dict[str, NDArray[Any]]:
        return unpack((self.folder / _STATE).read_bytes())


class Checkpoints:
    def __init__(self, output: Output, run: Mapping[str, object]) -> None:
        """`run` holds the facts that a checkpoint must share with this run to be continued by it."""
        self._output = output
        self._run = json.loads(json.dumps(run))  # As it will be read back.
        self._folder = output.folder / "checkpoints"

    def save(
        self, step: int, loss: float, state: Mapping[str, NDArray[Any]], add_files: Callable[[Path], None]
    ) -> None:
        with self._output.publishing(self._folder / f"step-{step:09d}") as draft:
            (draft / _STATE).write_bytes(pack(state))
            add_files(draft)
            files = {str(path.relative_to(draft)): _crc(path) for path in sorted(draft.rglob("*")) if path.is_file()}
            manifest = {"format": FORMAT, "step": step, "loss": loss, "run": self._run, "files": files}
            (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        for folder in self._newest_first()[KEPT:]:
            self._output.remove(folder)

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole. Damaged ones after it are removed, or they would outrank new saves."""
        damaged: list[Path] = []
        for folder in self._newest_first():
            if checkpoint := read_checkpoint(folder):
                self._check(checkpoint)
                for newer in damaged:
                    log.warning("%s is damaged; going back to %s", newer, folder.name)
                    self._output.remove(newer)
                return checkpoint
            damaged.append(folder)
        if damaged:
            raise TrainerError(
                "BadCheckpoint", f"every checkpoint in {self._folder} is damaged; remove that folder to start again"
            )
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self._folder.glob(STEP_FOLDERS), reverse=True)

    def _check(self, checkpoint: Checkpoint) -> None:
        for name, value in self._run.items():
            if checkpoint.run.get(name) != value:
                raise TrainerError(
                    "CheckpointMismatch",
                    f"{checkpoint.folder} was trained with {name} {checkpoint.run.get(name)}, and this run has "
                    f"{value}; change that back, or use another output folder",
                )


def read_checkpoint(folder: Path) -> Checkpoint | None:
    """None if it is damaged."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise TrainerError(
                "CheckpointMismatch",
                f"{folder} has format {manifest['format']} and this trainer reads format {FORMAT}; "
                "use the trainer that wrote it, or another output folder",
            )
        if any(_crc(folder / name) != crc for name, crc in manifest["files"].items()):
            return None
        return Checkpoint(folder, manifest["step"], manifest["loss"], manifest["run"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def pack(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(content: bytes) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(content)) as archive:
        return dict(archive)


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc
