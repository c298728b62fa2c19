"""Reads tab-separated rows: three tokenised titles, a topic, and labels."""

import itertools
import logging
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paddlecrew_trainer.data.text_files import bad_line, numbered_lines
from paddlecrew_trainer.errors import TrainerError

TITLES = 3
MOST_WORDS = 1000
MOST_CHARACTERS = 100_000

FIELDS = TITLES + 2
_LABEL = re.compile(r"[^\s,，、]+")
# As a spreadsheet writes a cell that holds a comma or a quote. In tokenised text a space follows a quote.
_QUOTED = re.compile(r'"(?! )(?:[^"]|"")*"')
_HEADING = re.compile(r"(title|topic|label|tag)s?[ _-]?\d?")
_MOST_LINES_ABOVE_HEADER = 10

log = logging.getLogger(__name__)


class Row(NamedTuple):
    line: int
    titles: list[list[str]]
    topic: str
    labels: list[str]


def list_files(path: Path) -> list[Path]:
    """The file itself, or those under the folder, less hidden ones and markers such as _SUCCESS."""
    if not path.is_dir():
        return [path]
    try:
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "_")))
    except OSError as error:
        raise TrainerError("DataNotFound", f"cannot open the folder {path}: {error.strerror}") from None
    return [file for entry in entries for file in list_files(entry)]


def read_lines(file: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not blank."""
    for number, line in numbered_lines(file, MOST_CHARACTERS):
        if "\0" in line:
            raise bad_line(file, number, "is not text: it has a NUL character")
        fields = [_unquote(field.strip()) for field in unicodedata.normalize("NFC", line).split("\t")]
        if any(fields):
            yield number, fields


def read_rows(file: Path, *, labelled: bool = True) -> Iterator[Row]:
    lines = read_lines(file)
    top = list(itertools.islice(lines, _MOST_LINES_ABOVE_HEADER + 1))
    captions = list(itertools.takewhile(lambda line: not any(line[1][TITLES + 1 :]), top))
    if len(captions) < len(top) and _is_header(file, *top[len(captions)]):
        top = top[len(captions) :]
    elif labelled and top and len(top[0][1]) >= FIELDS and not any(top[0][1][1:]):
        log.warning("line %d of %s is read as a row with no labels; remove it if it is a caption", top[0][0], file)
    for number, fields in itertools.chain(top, lines):
        if len(fields) < FIELDS - (not labelled) or any(fields[FIELDS:]):
            raise bad_line(
                file,
                number,
                f"has {len(fields)} tab-separated field{'s' * (len(fields) > 1)}, and a row needs {FIELDS}: "
                "three titles, a topic and the labels, with the tabs kept around any that is empty",
            )
        if _is_header(file, number, fields):
            continue
        titles = [field.split() for field in fields[:TITLES]]
        if max(map(len, titles)) > MOST_WORDS:
            raise bad_line(file, number, f"has a title of more than {MOST_WORDS:,} words; shorten it")
        labels = _LABEL.findall("".join(fields[TITLES + 1 :]))
        yield Row(number, titles, " ".join(fields[TITLES].split()), list(dict.fromkeys(labels)))


def _unquote(field: str) -> str:
    return field[1:-1].replace('""', '"').strip() if field[:1] == '"' and _QUOTED.fullmatch(field) else field


def _is_header(file: Path, number: int, fields: list[str]) -> bool:
    """On any line, since joining files repeats it."""
    headings = [match[1] if (match := _HEADING.fullmatch(field.lower())) else None for field in fields]
    if "title" not in headings or len(set(headings) - {None}) < 2:
        return False
    places = {"title": range(TITLES), "topic": [TITLES], "label": [TITLES + 1], "tag": [TITLES + 1]}
    names = [field.lower() for field, heading in zip(fields, headings, strict=True) if heading == "title"]
    if names != sorted(names) or any(heading and at not in places[heading] for at, heading in enumerate(headings)):
        raise bad_line(file, number, "is a header with another order than: title1, title2, title3, topic, labels")
    return True
