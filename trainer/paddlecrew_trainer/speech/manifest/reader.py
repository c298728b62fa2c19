"""The one reader of manifests: JSON Lines as DeepSpeech2, NeMo, PaddleSpeech and WeNet write them, and Kaldi's.

Relative paths start at the manifest's own folder or, as in Kaldi and WeNet, at the working folder.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.manifest import entries, kaldi
from paddlecrew_trainer.speech.manifest.entries import BadEntry, Entry, Unusable, Utterance

AUDIO_KEYS = ("audio_filepath", "feat", "wav")
TEXT_KEYS = ("text", "txt")
_UNDERSTOOD = {*AUDIO_KEYS, *TEXT_KEYS, "input", "output", "offset", "duration", "start", "end", "tar_offset"}


def read_manifest(manifest: Path, *, need_text: bool = True) -> Iterator[Entry]:
    """One entry at a time, without opening any audio."""
    folder = manifest if manifest.is_dir() else os.path.dirname(manifest)
    return _with_whole_paths(read_entries(manifest, need_text), str(folder))


def read_entries(manifest: Path, need_text: bool = True) -> Iterator[Entry]:
    """With their paths as written, so that the audio need not be there."""
    if folder := kaldi.folder_of(manifest):
        yield from kaldi.read_folder(folder, need_text)
        return
    for place, line in entries.placed_lines(manifest):
        try:
            yield _utterance(place, _record(line), need_text)
        except Unusable as error:
            yield BadEntry(place, str(error))


def count_entries(manifest: Path) -> int:
    folder = kaldi.folder_of(manifest)
    return sum(1 for _ in entries.placed_lines(folder.listing if folder else manifest))


def manifest_files(manifest: Path) -> list[Path]:
    folder = kaldi.folder_of(manifest)
    return [file for file in folder if file and file.exists()] if folder else [manifest]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {}
    for key, value in pairs:
        # Otherwise "Offset" would pass for a field of the user's own.
        name = plain if (plain := key.strip().lower()) in _UNDERSTOOD else key
        if name in record:
            raise Unusable(f"the field {name} appears twice")
        record[name] = value
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _record(line: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except RecursionError:
        raise Unusable("the JSON is nested too deep") from None
    except ValueError as error:
        raise Unusable(f"not JSON ({getattr(error, 'msg', error)}); a manifest has one JSON object a line") from None
    if not isinstance(record, dict):
        raise Unusable("not a JSON object; a manifest has one JSON object a line")
    return record


def _utterance(place: str, record: dict[str, Any], need_text: bool) -> Utterance:
    references = _values(record, "input", AUDIO_KEYS)
    if len(references) != 1:
        raise Unusable(f"expected one of {', '.join(AUDIO_KEYS)} to name the audio, and found {len(references)}")
    source = entries.source(references[0], record.get("tar_offset"))
    try:
        text = _text(record) if need_text else ""
        offset, duration = _stretch(record)
    except Unusable as error:
        raise Unusable(f"{source}: {error}") from None
    extras = {key: value for key, value in record.items() if key not in _UNDERSTOOD}
    stated = record.get("duration") if offset is None else None
    return Utterance(
        place, source, text, offset, duration, extras or None, stated if isinstance(stated, int | float) else None
    )


def _values(record: dict[str, Any], section: str, keys: tuple[str, ...]) -> list[object]:
    """Later PaddleSpeech keeps the same fields in lists named input and output."""
    parts = [record, *record[section]] if isinstance(record.get(section), list) else [record]
    return [part[key] for part in parts if isinstance(part, dict) for key in keys if key in part]


def _text(record: dict[str, Any]) -> str:
    texts = _values(record, "output", TEXT_KEYS)
    if len(texts) != 1:
        raise Unusable(f"expected one of {', '.join(TEXT_KEYS)} to give the transcript, and found {len(texts)}")
    return entries.transcript(texts[0])


def _stretch(record: dict[str, Any]) -> tuple[float | None, float | None]:
    """A duration without an offset only describes the file, and is often rounded."""
    if record.get("offset") is not None:
        duration = record.get("duration")
        return entries.seconds("offset", record["offset"]), (
            None if duration is None else entries.seconds("duration", duration)
        )
    if "start" in record or "end" in record:
        return entries.span(record.get("start"), record.get("end"))
    return None, None


def _with_whole_paths(listed: Iterable[Entry], folder: str) -> Iterator[Entry]:
    """The first file that is found decides for all, so that a missing file is never made up for by another set's."""
    start = folder if os.path.realpath(folder) == os.getcwd() else None
    rule = "" if start is not None else f"relative paths start at {folder} or at the working folder, {os.getcwd()}"
    for entry in listed:
        if isinstance(entry, BadEntry) or os.path.isabs(entry.source.path):
            yield entry
        elif entry.source.tar_offset is not None:  # `pack` wrote it.
            yield _under(folder, entry, "")
        else:
            if start is None and (start := _start_of(entry, folder)) is not None:
                rule = f"relative paths start at {start or os.getcwd()}, as that of {entry.place} does"
            yield _under(folder if start is None else start, entry, rule)


def _start_of(entry: Utterance, folder: str) -> str | None:
    here, beside = entry.source.path, os.path.join(folder, entry.source.path)
    found = [start for start, path in ((folder, beside), ("", here)) if os.path.exists(path)]
    if len(found) == 2 and not os.path.samefile(here, beside):
        raise TrainerError(
            "BadData",
            f"{entry.place}: the relative path {here} could be {os.path.abspath(beside)} or {os.path.abspath(here)}; "
            f"write absolute paths or, if the first is meant, run in {folder}",
        )
    return found[0] if len(found) == 1 else None


def _under(start: str, entry: Utterance, rule: str) -> Utterance:
    return entry._replace(source=entry.source._replace(path=os.path.join(start, entry.source.path)), path_rule=rule)
