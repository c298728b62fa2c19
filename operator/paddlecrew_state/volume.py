"""Checkpoints on the volume: a folder for each, with a file for each rank. Only rank 0's has the common pieces.

Ranks write with no word to each other, so a checkpoint is whole once every file is there and their checksums agree.
"""

from __future__ import annotations

import os
import re
import shutil
import zlib
from contextlib import suppress

from .snapshot import FIRST_BYTE, Key, Pieces, Snapshot, seal, write_all


class Checkpoints:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path_of(self, key: Key) -> str:
        return os.path.join(self.folder, f"step-{key.step:09d}-{key.run}")

    def keys(self) -> list[Key]:
        names = (re.fullmatch(r"step-(\d{9,})-([0-9a-f]{12})", name) for name in os.listdir(self.folder))
        return [Key(int(name[1]), name[2]) for name in names if name]

    def write(self, snapshot: Snapshot) -> dict[str, int]:
        """Returns the checksums of the pieces that should be the same on every rank."""
        header, folder = snapshot.header, self.path_of(snapshot.header.key)
        os.makedirs(folder, exist_ok=True)
        draft = os.path.join(folder, f".rank-{header.rank}")
        places, checksums, end = {}, dict.fromkeys(header.places, 0), FIRST_BYTE
        with open(draft, "wb") as file:
            for label, (_, length) in header.places.items():
                is_written = header.rank == 0 or label in header.private
                if is_written:
                    places[label] = end, length
                for chunk in snapshot.chunks(label):
                    checksums[label] = zlib.crc32(chunk, checksums[label])
                    if is_written:
                        write_all(file.fileno(), chunk, end)
                        end += len(chunk)
            seal(file.fileno(), header._replace(places=places, of_ranks=None, checksums=checksums), end)
            os.fsync(file.fileno())
        os.replace(draft, os.path.join(folder, f"rank-{header.rank}"))
        return {label: checksum for label, checksum in checksums.items() if label not in header.private}

    def read(self, key: Key, rank: int) -> Pieces | None:
        """None if it was never finished. Raises ValueError if it has been damaged since."""
        path = os.path.join(self.path_of(key), "rank-")
        if not self.is_finished(key):
            if os.path.exists(f"{path}0") and not Snapshot.open(f"{path}0"):
                raise ValueError(f"{path}0")
            return None
        common = _checked(f"{path}0")
        own = _checked(f"{path}{rank % common.header.size}") if rank % common.header.size else common
        differing = {label for label, _ in common.header.checksums.items() ^ own.header.checksums.items()}
        return Pieces(common, own) if differing <= common.header.private == own.header.private else None

    def remove_older(self, whole: Key) -> None:
        """One more stays, in case this one comes to harm. Another run's later steps were never finished."""
        others = {key for key in self.keys() if key.run_id != whole.run_id or key < whole}
        finished = [key for key in others if key < whole and self.is_finished(key)]
        for key in others - {max(finished, default=None)}:
            self.remove(key)

    def remove(self, key: Key) -> None:
        shutil.rmtree(self.path_of(key), ignore_errors=True)

    def is_finished(self, key: Key) -> bool:
        """Whether every rank's file is there. A listing makes NFS ask its server."""
        with suppress(FileNotFoundError):
            names = set(os.listdir(self.path_of(key)))
            first = Snapshot.open(os.path.join(self.path_of(key), "rank-0"))
            return first is not None and {f"rank-{rank}" for rank in range(first.header.size)} <= names
        return False


def _checked(path: str) -> Snapshot:
    snapshot = Snapshot.open(path)
    if not snapshot or not snapshot.is_undamaged():
        raise ValueError(path)
    return snapshot
