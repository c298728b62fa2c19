"""The lines of a manifest, and the values in them that all forms share."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from paddlecrew_trainer.data.text_files import numbered_lines
from paddlecrew_trainer.speech.manifest.entries import Source, Unusable

MOST_CHARACTERS = 1_000_000

# An escape in JSON can give half of a surrogate pair.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ufeff\ud800-\udfff]")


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
