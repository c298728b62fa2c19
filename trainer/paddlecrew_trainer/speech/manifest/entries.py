"""What a manifest holds: utterances, entries that cannot be used, and the values that all its forms share."""

import logging
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from paddlecrew_trainer.data.text_files import numbered_lines
from paddlecrew_trainer.errors import TrainerError

T = TypeVar("T")

_QUOTES = str.maketrans("‘’“”", "''\"\"")

MOST_CHARACTERS = 1_000_000

# An escape in JSON can give half of a surrogate pair.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ufeff\ud800-\udfff]")

log = logging.getLogger(__name__)


class Source(NamedTuple):
    """An audio file, loose or in a tar."""

    path: str
    member: str | None = None
    tar_offset: int | None = None
    """Where the member's header should be, which saves a search through the tar."""

    def __str__(self) -> str:
        return self.path if self.member is None else f"tar:{self.path}#{self.member}"


class Utterance(NamedTuple):
    place: str
    """The manifest and the line."""
    source: Source
    written: str = ""
    """The transcript as the manifest has it."""
    offset: float | None = None
    """Seconds into the file. None for the whole file."""
    duration: float | None = None
    """Seconds from the offset. None for the rest of the file."""
    extras: dict[str, Any] | None = None
    """The fields that mean nothing here, such as the speaker."""
    stated_seconds: float | None = None
    """How long the manifest says that the whole file is."""
    path_rule: str = ""
    """Where a relative path was taken to start, to be said if the file is missing."""

    @property
    def text(self) -> str:
        return " ".join(plainly(self.written).split())


def plainly(text: str) -> str:
    """One spelling for what editors and systems write in two: accents are composed, and quotes straight."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_QUOTES)


class BadEntry(NamedTuple):
    place: str
    problem: str


Entry = Utterance | BadEntry


class Unusable(Exception):
    """Says what is wrong with one entry. Whoever knows the entry's place adds it."""


def attempt(work: Callable[[Utterance], T], entry: Entry) -> T | BadEntry:
    """Does `work` with an entry's audio."""
    if isinstance(entry, BadEntry):
        return entry
    try:
        return work(entry)
    except (Unusable, OSError) as error:
        rule = f" ({entry.path_rule})" if entry.path_rule and isinstance(error, FileNotFoundError) else ""
        return BadEntry(entry.place, f"{entry.source}: {getattr(error, 'strerror', None) or error}{rule}")


def all_good(outcomes: Iterable[T | BadEntry], manifest: Path) -> Iterator[T]:
    """Logs each bad entry, and fails only at the end, so that one run shows them all."""
    first, bad, good = "", 0, 0
    for outcome in outcomes:
        if isinstance(outcome, BadEntry):
            line = f"{outcome.place}: {outcome.problem}"
            log.error("%s", line)
            first, bad = first or line, bad + 1
        else:
            good += 1
            yield outcome
    if bad == 1:
        raise TrainerError("BadData", f"{first}; correct or remove that entry")
    if bad:
        raise TrainerError("BadData", f"{bad} entries are bad; correct or remove them. The first is {first}")
    if not good:
        raise TrainerError("BadData", f"{manifest} lists no utterances")


def placed_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not empty."""
    for number, line in numbered_lines(path, MOST_CHARACTERS):
        if line := line.strip():
            yield f"{path}:{number}", line


def transcript(value: object) -> str:
    if not isinstance(value, str):
        raise Unusable(f"the text must be a string, not {value!r:.60}")
    if control := _CONTROL.search(value):
        raise Unusable(f"the text has the control character {control[0]!r}")
    return value


def seconds(name: str, value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e9:
        raise Unusable(f"{name} must be a number of seconds from 0, not {value!r:.60}")
    return number


def span(start: object, end: object) -> tuple[float, float]:
    """As an offset and a duration."""
    first, last = seconds("start", start), seconds("end", end)
    if last < first:
        raise Unusable(f"the end, {last:g} s, is before the start, {first:g} s")
    return first, last - first


def source(reference: object, tar_offset: object = None) -> Source:
    if not isinstance(reference, str) or not reference or _CONTROL.search(reference):
        raise Unusable(f"the audio must be one path, not {reference!r:.60}")
    if not reference.startswith("tar:"):
        return Source(reference)
    # Either part may hold a # of its own.
    cut = suffix.end() if (suffix := re.search(r"(?i)\.tar(?=#)", reference)) else reference.find("#")
    if cut < 0:
        raise Unusable(f"{reference} names no member; write tar:ARCHIVE#MEMBER")
    hint = tar_offset if isinstance(tar_offset, int) and 0 <= tar_offset < 2**62 else None
    return Source(reference[4:cut], reference[cut + 1 :], hint)
