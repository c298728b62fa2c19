"""Which number stands for each word, topic and label, and the reading of a user's dictionary."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import NamedTuple

from paddlecrew_trainer.checksums import short_hash
from paddlecrew_trainer.data.text_files import bad_line
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.textcnn.rows import Row, read_lines

KINDS = ("words", "topics", "labels")
UNKNOWN = "<UNK>"
# Words and topics count from 1, which is <UNK>, since 0 is padding. Labels count from 0.
UNKNOWN_ID = 1

_COUNT = re.compile(r"(\d[\d.,]*([eE]\+?\d+)?)?")
_FENCE = re.compile(r"(`{3,}|~{3,}) ?([\w-]*)")
_SPECIAL = re.compile(r"<.*>|\[.*\]")

log = logging.getLogger(__name__)
# The name alone proves nothing, since each of these is a word too.
_NAME = re.compile(
    r"\b((sub|grand)?tota+l[eit]?s?|totaux|sum|som|sum+[ae]|som+[ae]|all|overall|(ins)?gesamt\w*|\w*(ergebnis|summe)"
    r"|razem|celkem|összesen|yhteensä|toplam|jumlah|tổng|итого?|всего|сумма|разом|σύνολο|σ|المجموع|الإجمالي)\b"
    r"|[合总總小共][计計]|[总總][和数數]|汇总|集計|합계|총계|소계|∑|^$"
)


class Line(NamedTuple):
    number: int
    entry: str
    figure: str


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


def sum_rows(file: Path, lines: Sequence[Line]) -> set[Line]:
    """The rows in which a spreadsheet has added up the counts: those that are named as a sum and hold one.

    Refuses a last line that may be a sum as well as an entry.
    """
    readings = [counts for point in ".," if (counts := _numbers(lines, point))]
    # Ids are no counts, though 3 follows 1 and 2.
    if not readings or all(after - before == 1 for before, after in pairwise(readings[0])):
        return set()
    found = {lines[at] for counts in readings for at in _named_sums(lines, counts)}
    last = lines[-1]
    for *counts, total in () if last in found else readings:
        parts = [count for line, count in zip(lines, counts, strict=False) if line not in found]
        # The sum of a list that was cut short afterwards is larger.
        if (_is_named(last) and total > sum(parts)) or (_adds_up(total, parts) and total > max(parts)):
            advice = "remove the line if it is one, or its number if it is an entry"
            raise bad_line(file, last.number, f"may be a sum, by its count ({last.entry!r}, {last.figure}); {advice}")
    return found


def _named_sums(lines: Sequence[Line], counts: list[Decimal]) -> Iterator[int]:
    """A sum is of all entries above it, of those since the last sum, or, at the top, of all below."""
    entries: list[Decimal] = []
    group = 0
    for at, (line, count) in enumerate(zip(lines, counts, strict=True)):
        summed = ([entries, entries[group:]] if at else [counts[1:]]) if _is_named(line) else []
        # The second line of a list by falling count may just tie with the first.
        if any(_adds_up(count, parts) for parts in summed) and (at != 1 or len(lines) == 2):
            group = len(entries)
            yield at
        else:
            entries.append(count)


def _is_named(line: Line) -> bool:
    return bool(_NAME.search(line.entry.casefold().replace("_", " ")))


def _adds_up(total: Decimal, parts: list[Decimal]) -> bool:
    """Shares, and numbers such as 1.2E+06, are rounded to their last digit."""
    exponents = (int(number.as_tuple().exponent) for number in (total, *parts))
    rounding = sum(Decimal(10) ** exponent for exponent in exponents if exponent) / 2
    return total > 0 and any(parts) and abs(total - sum(parts)) <= rounding


def _numbers(lines: Sequence[Line], point: str) -> list[Decimal]:
    """With `point` as the decimal mark, and the other between thousands. Empty if the counts are not written so."""
    thousands = "," if point == "." else "."
    form = re.compile(rf"(\d+([{thousands}]\d{{2}})*([{thousands}]\d{{3}})+|\d+)([{point}]\d*)?([eE]\+?\d{{1,3}})?|")
    if not all(form.fullmatch(line.figure) for line in lines):
        return []
    return [Decimal(line.figure.replace(thousands, "").replace(point, ".") or 0) for line in lines]
