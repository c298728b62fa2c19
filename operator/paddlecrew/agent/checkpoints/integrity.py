"""Tells a checkpoint that a kill has left half saved: by the journal of saves, and by the formats of its files."""

from __future__ import annotations

import ast
import json
import math
import os
import re
from typing import BinaryIO

from paddlecrew.agent.probe.checkpoints.journal import Save

_NUMBERS = re.compile(r"\d+")
_STATE = re.compile(r"opt|sched|scaler|state", re.IGNORECASE)
_NAMED_FOR_A_SAVE = re.compile(r"(?:^|/)(?:(?:ck|check|step|iter|epoch|global)[^/]*)?0$")
_ZIP_END, _LONGEST_ZIP_END = b"PK\x05\x06", 2**16 + 22
_LONGEST_HEADER = 2**26


def torn_files(by_rank: dict[str, list[Save]]) -> set[tuple[str, str]]:
    """As the id of a save, and a path.

    What the ranks save at one step may be several checkpoints, such as the latest and the best. So a file is torn only
    if one that belongs with it was under way, or came with it the time before and has not this time.
    """
    torn: set[tuple[str, str]] = set()
    by_step: dict[object, dict[str, list[Save]]] = {}
    for rank, saves in by_rank.items():
        for save in saves:
            if save.call and not save.sealed:
                torn.update((save.id, path) for path in (*save.begun, save.checkpoint))
            elif not save.call:
                key = (save.run, save.script, save.step) if save.step else save.id
                by_step.setdefault(key, {}).setdefault(rank, []).append(save)
    previous: dict[str, list[Save]] = {}
    for ranks in sorted(by_step.values(), key=lambda ranks: (_first(ranks).run, _first(ranks).step)):
        first = _first(ranks)
        before = {rank: saves for rank, saves in previous.items() if saves[0].run == first.run and first.step}
        previous, open_saves = ranks, [save for saves in ranks.values() for save in saves if not save.sealed]
        missing = {shape(path) for save in open_saves for path in save.begun if path not in save.files}
        for rank, saves in before.items():
            if not all(save.sealed for save in ranks.get(rank, open_saves)):
                missing |= _shapes(saves) - _shapes(ranks.get(rank, []))
        known = _shapes([save for each in (ranks, before) for saves in each.values() for save in saves])
        for save in open_saves:
            torn.update((save.id, path) for path in save.begun if any(_belong(path, each, known) for each in missing))
    return torn


def _first(ranks: dict[str, list[Save]]) -> Save:
    return next(iter(ranks.values()))[0]


def shape(path: str) -> str:
    """Without the numbers that change from save to save, or from rank to rank."""
    return _NUMBERS.sub("0", path)


def _shapes(saves: list[Save]) -> set[str]:
    return {shape(path) for save in saves for path in save.begun}


def _belong(path: str, other: str, known: set[str]) -> bool:
    """By their stem, by a folder that is named for the save, or as weights and a state that has no namesake."""
    own = shape(path)
    if _stem(own) == _stem(other):
        return True
    if os.path.dirname(own) != os.path.dirname(other):
        return False
    lone_states = (
        _STATE.search(os.path.basename(each)) and [_stem(name) for name in known].count(_stem(each)) == 1
        for each in (own, other)
    )
    return bool(_NAMED_FOR_A_SAVE.search(os.path.dirname(own))) or any(lone_states)


def _stem(path: str) -> str:
    return os.path.splitext(path)[0]


def is_cut_short(path: str) -> bool:
    """False for a format that says nothing of its length."""
    try:
        with open(path, "rb") as file:
            return _is_cut_short(file, os.fstat(file.fileno()).st_size, os.path.basename(path))
    except (ValueError, SyntaxError, LookupError, TypeError, RecursionError):
        return True
    except OSError:
        return False


def _is_cut_short(file: BinaryIO, size: int, name: str) -> bool:
    start = file.read(12)
    if not size:
        # An empty file is a marker, such as _SUCCESS, unless its name promises data.
        return bool(re.search(r"\.(pd\w+|pth?|ckpt|bin|np[yz]|pkl|pickle|safetensors|json)$", name))
    if start.startswith(b"PK\x03\x04"):
        file.seek(max(0, size - _LONGEST_ZIP_END))
        return _ZIP_END not in file.read()
    if start.startswith(b"\x93NUMPY\x01"):
        length = int.from_bytes(start[8:10], "little")
        file.seek(10)
        header = ast.literal_eval(file.read(length).decode("latin-1"))
        width = re.fullmatch(r"[<>|][biufc](\d+)", str(header["descr"]))
        return bool(width and size < 10 + length + math.prod(header["shape"]) * int(width[1]))
    if name.endswith(".safetensors"):
        length = int.from_bytes(start[:8], "little")
        file.seek(8)
        tensors = json.loads(file.read(min(length, _LONGEST_HEADER)))
        end = max((each["data_offsets"][1] for each in tensors.values() if "data_offsets" in each), default=0)
        return bool(size < 8 + length + end)
    # A pickle, unless it is the one that starts PyTorch's old format, where raw numbers come last.
    if re.match(rb"\x80[\x02-\x05]", start) and b"\x8a\x0al\xfc\x9c" not in start + file.read(12):
        file.seek(size - 1)
        return file.read(1) != b"."
    return False
