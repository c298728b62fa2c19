"""Checkpoints on disk: one folder for each, which appears whole or not at all."""

import json
import logging
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from paddlecrew_trainer.checkpoint.arrays import State, write_npz
from paddlecrew_trainer.checksums import Inventory, crc_of, read_object, take_inventory, unchanged_files
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage.output_folder import OutputFolder, in_the_way, is_vacant

FORMATS = (1, 2)
"""They differ only in the pservers' tables. A checkpoint with none has format 1, which earlier trainers read too."""
KEPT = 2
MANIFEST = "checkpoint.json"
STEP_FOLDERS = "step-" + "[0-9]" * 9
STATE = "state.npz"
_FIELDS: dict[str, Any] = {"format": int, "step": int, "loss": int | float, "run": dict, "files": dict}
"""All that a stored checkpoint has if it has no checksum."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    format: int
    step: int
    loss: float
    run: Mapping[str, object]
    files: Inventory
    provenance: Mapping[str, Any] | None

    def is_whole(self) -> bool:
        paths = {self.folder / name: crc for name, crc in self.files.items()}
        return STATE in self.files and all(path.is_file() and crc_of(path) == crc for path, crc in paths.items())

    def read_state(self) -> State:
        """Each array is read when it is asked for."""
        state: State = np.load(self.folder / STATE)
        return state


class Checkpoints:
    def __init__(self, output: OutputFolder, run: Mapping[str, object], format: int = 1) -> None:
        """`run` holds the facts that a checkpoint must share with this run to be continued by it."""
        self._output, self._format = output, format
        self.run = json.loads(json.dumps(run))  # As it will be read back.
        self._folder = output.folder / "checkpoints"
        output.check_folder(self._folder)

    def save(
        self,
        step: int,
        loss: float,
        state: State,
        add_files: Callable[[Path], None],
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        target = self._folder / f"step-{step:09d}"
        with self._output.temporary_folder(target.name) as temp:
            write_npz(temp / STATE, state)
            add_files(temp)
            manifest = {"format": self._format, "step": step, "loss": loss, "run": self.run, "origin": provenance}
            manifest["files"] = take_inventory(temp)
            (temp / MANIFEST).write_text(json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=2) + "\n")
            self._output.publish(temp, target, record=MANIFEST, keystone=STATE)
        self._prune(target)

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole. Damaged ones after it are set aside, to make way for new saves."""
        found, damaged = None, []
        for folder in self._newest_first():
            if found := read_checkpoint(folder):
                self._check(found)
                break
            if (folder / MANIFEST).exists() or (folder / STATE).exists():
                damaged.append(folder)
            elif not is_vacant(folder):
                raise in_the_way(folder, "has the name of a checkpoint that is still to come, but is none")
        if damaged and not found:
            raise TrainerError(
                "BadCheckpoint", f"every checkpoint in {self._folder} is damaged; move that folder away to start again"
            )
        for folder in damaged:
            log.warning("%s is damaged; it is now %s", folder, self._output.set_aside(folder))
        return found

    def _prune(self, newest: Path) -> None:
        kept = 1
        for folder in self._newest_first():
            try:
                if folder < newest and not folder.is_symlink() and (old := read_manifest(folder)):
                    if kept < KEPT:
                        kept += 1
                    else:
                        self._output.remove(folder, [*unchanged_files(folder, old.files), MANIFEST])
            except (TrainerError, OSError) as error:
                # SMB removes no file that a reader has open. The next save tries again.
                log.warning("%s stays for now: %s", folder, error)

    def _newest_first(self) -> list[Path]:
        return sorted(self._folder.glob(STEP_FOLDERS), reverse=True)

    def _check(self, checkpoint: Checkpoint) -> None:
        for name, value in self.run.items():
            if checkpoint.run.get(name) != value:
                raise TrainerError(
                    "CheckpointMismatch",
                    f"{checkpoint.folder} was trained with {name} {checkpoint.run.get(name)}, and this run has "
                    f"{value}; change that back, or use another output folder",
                )


def read_checkpoint(folder: Path) -> Checkpoint | None:
    """None if it is damaged."""
    checkpoint = read_manifest(folder)
    return checkpoint if checkpoint and checkpoint.is_whole() else None


def read_manifest(folder: Path) -> Checkpoint | None:
    """None if the manifest is damaged. The other files are not read."""
    manifest = read_object(folder / MANIFEST) or {}
    has_checksum = "checksum" in manifest
    if has_checksum and manifest.pop("checksum") != _checksum(manifest):
        return None
    if isinstance(manifest.get("format"), int) and manifest["format"] not in FORMATS:
        raise TrainerError(
            "CheckpointMismatch",
            f"{folder} has format {manifest['format']} and this trainer reads formats up to {FORMATS[-1]}; "
            "use the trainer that wrote it, or another output folder",
        )
    if not has_checksum and manifest.keys() != _FIELDS.keys():
        return None
    if not all(isinstance(manifest.get(name), kind) for name, kind in _FIELDS.items()):
        return None
    if (named := re.fullmatch(r"step-([0-9]{9})", folder.name)) and int(named[1]) != manifest["step"]:
        return None
    return Checkpoint(folder, **{name: manifest[name] for name in _FIELDS}, provenance=manifest.get("origin"))


def _checksum(manifest: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())
