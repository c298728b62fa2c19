"""Finds the rows in which a spreadsheet has added up a dictionary's counts."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from paddlecrew_trainer.data.text_files import bad_line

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


def sum_rows(file: Path, lines: Sequence[Line]) -> set[Line]:
    """Those that are named as a sum and hold one. Refuses a last line that may be a sum as well as an entry."""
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
