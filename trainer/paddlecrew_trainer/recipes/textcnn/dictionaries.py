"""Which number stands for each word, topic and label."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import dropwhile
from pathlib import Path

from paddlecrew_trainer.checksums import short_hash
from paddlecrew_trainer.data.text_files import bad_line
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.textcnn.rows import Row, read_lines
from paddlecrew_trainer.recipes.textcnn.totals import Line, sum_rows

KINDS = ("words", "topics", "labels")
UNKNOWN = "<UNK>"
# Words and topics count from 1, which is <UNK>, since 0 is padding. Labels count from 0.
UNKNOWN_ID = 1

_COUNT = re.compile(r"(\d[\d.,]*([eE]\+?\d+)?)?")
_FENCE = re.compile(r"(`{3,}|~{3,}) ?([\w-]*)")
_SPECIAL = re.compile(r"<.*>|\[.*\]")

log = logging.getLogger(__name__)


class Dictionaries:
    def __init__(self, entries: Mapping[str, list[str]]) -> None:
        self.words, self.topics = (list(dict.fromkeys([UNKNOWN, *entries[kind]])) for kind in ("words", "topics"))
        self.labels = entries["labels"]
        self._word_ids = {word: number for number, word in enumerate(self.words, UNKNOWN_ID)}
        self._topic_ids = {topic: number for number, topic in enumerate(self.topics, UNKNOWN_ID)}
        self._label_ids = {label: number for number, label in enumerate(self.labels)}

    @classmethod
    def load(cls, folder: Path) -> "Dictionaries":
        return cls({kind: (folder / f"{kind}.txt").read_text("utf-8").split("\n")[:-1] for kind in KINDS})

    @classmethod
    def build(cls, rows: Iterable[Row], given: Mapping[str, list[str]], min_count: int) -> "Dictionaries":
        """Those that are not given, with the commonest entry first."""
        counts: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}
        for row in rows if len(given) < len(KINDS) else ():
            counts["words"].update(word for title in row.titles for word in title)
            counts["topics"].update(filter(None, [row.topic]))
            counts["labels"].update(row.labels)
        counts["words"] = Counter({word: count for word, count in counts["words"].items() if count >= min_count})
        # Ties go by spelling, so that the order of the rows does not matter.
        built = {kind: sorted(sorted(seen), key=seen.__getitem__, reverse=True) for kind, seen in counts.items()}
        return cls({**built, **given})

    def save(self, folder: Path) -> None:
        for kind in KINDS:
            (folder / f"{kind}.txt").write_bytes(self._text(kind))

    def digests(self) -> dict[str, str]:
        return {kind: short_hash(self._text(kind), 12) for kind in KINDS}

    def encode(self, row: Row) -> list[list[int]]:
        """The ids of each of the five fields. All labels that the dictionary lacks get the id after its last."""
        return [
            *([self._word_ids.get(word, UNKNOWN_ID) for word in title] for title in row.titles),
            [self._topic_ids.get(row.topic, UNKNOWN_ID)] if row.topic else [],
            [self._label_ids.get(label, len(self.labels)) for label in row.labels],
        ]

    def _text(self, kind: str) -> bytes:
        return "".join(f"{entry}\n" for entry in getattr(self, kind)).encode()


def read_dictionary(file: Path, kind: str) -> list[str]:
    """A user's: an entry on each line, which a tab and a number may follow."""
    form, lines = f"must hold one of the {kind}, and at most a tab and a number after it", []
    for number, (entry, *rest) in read_lines(file):
        if any(rest[1:]) or not _COUNT.fullmatch(count := "".join(rest)):
            raise bad_line(file, number, form)
        lines.append(Line(number, entry, count))
    lines = _unfenced(file, lines)
    _refuse_caption(file, lines)
    sums = sum_rows(file, lines)
    entries: dict[str, int] = {}
    for line in lines:
        number, entry, _ = line
        if line in sums:
            log.info("line %d of %s, %r, is a sum of counts and none of the %s", number, file, entry, kind)
            continue
        if not entry or (kind != "topics" and len(entry.split()) > 1):
            raise bad_line(file, number, form)
        if entries.setdefault(entry, number) != number:
            raise bad_line(file, number, f"repeats {entry!r} from line {entries[entry]}")
    if not entries:
        raise TrainerError("BadData", f"{file} holds no {kind}")
    if all(re.fullmatch(r".+[,;]\d+", entry) for entry in entries):
        raise TrainerError("BadData", f"{file} has commas or semicolons before its numbers; save it with tabs")
    return list(entries)


def _unfenced(file: Path, lines: list[Line]) -> list[Line]:
    """Less a Markdown fence around all of it. A lone row of backticks or tildes may be a word."""
    fences = {line: found for line in lines if not line.figure and (found := _FENCE.fullmatch(line.entry))}
    if lines[1:] and lines[0] in fences and lines[-1].entry == fences[lines[0]][1]:
        return lines[1:-1]
    for line, found in fences.items():
        if found[2] and (line == lines[0] or any(other.entry == found[1] for other in fences)):
            raise bad_line(file, line.number, "opens a Markdown fence around a part; keep only what is inside it")
    return lines


def _refuse_caption(file: Path, lines: list[Line]) -> None:
    counted = list(dropwhile(lambda line: not line.figure, lines))
    for line in lines[: -len(counted)] if counted[1:] and all(line.figure for line in counted) else ():
        if not _SPECIAL.fullmatch(line.entry):
            advice = "remove the line if it is one, or give it a count if it is an entry"
            raise bad_line(file, line.number, f"may be a caption, as it has no count ({line.entry!r}); {advice}")
