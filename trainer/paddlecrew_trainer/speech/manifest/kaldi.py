"""Kaldi's data folder: wav.scp, text and perhaps segments, each a table of `ID VALUE` lines."""

import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from paddlecrew_trainer.data.case_insensitive import find_all
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.manifest import entries
from paddlecrew_trainer.speech.manifest.entries import BadEntry, Entry, Source, Unusable, Utterance

T = TypeVar("T")

# As in Kaldi's LibriSpeech recipe. It only decodes the file, which can be done here.
_FLAC_COMMAND = re.compile(r"flac(?: +-[cds]+)+ +(\S+) *\|")


class Folder(NamedTuple):
    recordings: Path
    text: Path
    segments: Path | None

    @property
    def listing(self) -> Path:
        """The table with a line for each utterance."""
        return self.segments or self.recordings


def folder_of(manifest: Path) -> Folder | None:
    is_table = manifest.name.lower() == "wav.scp"
    if not is_table and not manifest.is_dir():
        return None
    folder, name = (manifest.parent, manifest.name) if is_table else (manifest, "wav.scp")
    recordings, text, segments = find_all(folder, [name, "text", "segments"])
    if not is_table and not recordings.exists():
        raise TrainerError("DataNotFound", f"{manifest} is a folder with no wav.scp; name a manifest or a Kaldi folder")
    return Folder(recordings, text, segments if segments.is_file() else None)


def read_folder(folder: Folder, need_text: bool) -> Iterator[Entry]:
    listing = folder.listing
    texts = (yield from _whole_table(folder.text, entries.transcript)) if need_text else {}
    recordings = (yield from _whole_table(folder.recordings, _source)) if folder.segments else {}

    def audio(value: str) -> tuple[Source, float | None, float | None]:
        return _segment(value, recordings) if folder.segments else (_source(value), None, None)

    for place, key, value in _rows(listing, audio):
        _, text = texts.pop(key, (None, None))
        if isinstance(value, BadEntry):
            yield value
        elif need_text and text is None:
            yield BadEntry(place, f"{value[0]}: {key} has no usable line in {folder.text}")
        else:
            yield Utterance(place, value[0], text or "", value[1], value[2], {"utt": key})
    for key, (place, _) in texts.items():
        yield BadEntry(place, f"{key} has no line in {listing}")


def _rows(path: Path, parse: Callable[[str], T]) -> Iterator[tuple[str, str, T | BadEntry]]:
    seen = set()
    for place, line in entries.placed_lines(path):
        key, *value = line.split(maxsplit=1)
        try:
            if key in seen:
                raise Unusable(f"{key} appears twice")
            seen.add(key)
            yield place, key, parse("".join(value))
        except Unusable as error:
            yield place, key, BadEntry(place, str(error))


def _whole_table(path: Path, parse: Callable[[str], T]) -> Generator[BadEntry, None, dict[str, tuple[str, T]]]:
    """Yields the bad lines, and returns the place and value of the others."""
    table = {}
    for place, key, value in _rows(path, parse):
        if isinstance(value, BadEntry):
            yield value
        else:
            table[key] = place, value
    return table


def _source(value: str) -> Source:
    if command := _FLAC_COMMAND.fullmatch(value):
        value = command[1]
    if value.endswith("|"):
        raise Unusable(f"commands are not run ({value}); name a WAV or FLAC file")
    return entries.source(value)


def _segment(value: str, recordings: dict[str, tuple[str, Source]]) -> tuple[Source, float, float | None]:
    if len(parts := value.split()) != 3:
        raise Unusable("expected an utterance, a recording, a start and an end")
    recording, start, end = parts
    if recording not in recordings:
        raise Unusable(f"{recording} has no usable line in wav.scp")
    source = recordings[recording][1]
    to_the_end = re.fullmatch(r"-1(\.0*)?", end)
    return (source, entries.seconds("start", start), None) if to_the_end else (source, *entries.span(start, end))
