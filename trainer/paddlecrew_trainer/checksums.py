"""Checksums, which show what is damaged, and which files are still as the trainer wrote them."""

import contextlib
import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Inventory = Mapping[str, int]
"""The CRC-32 of each file, by its path inside a folder."""


def take_inventory(folder: Path) -> Inventory:
    return {name: crc_of(folder / name) for name in file_names(folder)}


def read_inventory(file: Path) -> Inventory | None:
    """None if it is missing or damaged."""
    inventory = read_object(file)
    return inventory if inventory and all(isinstance(crc, int) for crc in inventory.values()) else None


def unchanged_files(folder: Path, inventory: Inventory) -> list[str]:
    """The only ones that may be removed: a file that someone added or edited is theirs."""
    return [name for name in file_names(folder) if name in inventory and crc_of(folder / name) == inventory[name]]


def file_names(folder: Path) -> list[str]:
    """At any depth, but not through links."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(str(path.relative_to(folder)) for path in paths if path.is_file())


def remove_emptied(folder: Path, removed: Iterable[str]) -> None:
    """Removes the folders that held only these files."""
    for parent in sorted({parent for name in removed for parent in Path(name).parents}, reverse=True):
        with contextlib.suppress(OSError):
            (folder / parent).rmdir()


def read_object(file: Path) -> dict[str, Any] | None:
    """None unless it is a file that holds a JSON object."""
    try:
        content = json.loads(file.read_bytes()) if file.is_file() else None
    except (FileNotFoundError, ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def crc_of(path: Path) -> int:
    crc = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def short_hash(content: bytes, digits: int = 16) -> str:
    return hashlib.sha256(content).hexdigest()[:digits]


def digest_of(parts: Iterable[Any]) -> str:
    """Takes bytes and arrays."""
    digest = hashlib.sha256()
    for part in parts:
        content = np.frombuffer(part, np.uint8) if isinstance(part, bytes) else np.ascontiguousarray(part)
        digest.update(str(content.shape).encode())
        digest.update(content.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:16]
