"""Tells a progress bar's redraws, which only repeat each other, from text that must be shown."""

from __future__ import annotations

import re
from typing import NamedTuple

# A bar is shown after 5 s, and then ever more seldom: 60 times in its first three hours.
_FIRST_SECONDS = 5
_SHORTEST_SECONDS = 10
_LONGEST_SECONDS = 300
# Words that change in more redraws in a row than this belong to the bar, as a file's name does.
_MOST_CHANGES = 3
_LONGEST_BAR = 2048
_STRIDE = 32

# Blocks, lines and the dots of spinners, in UTF-8.
_GLYPHS = re.compile(rb"\xe2[\x94-\x97\xa0-\xa3].(?:\xe2[\x94-\x97\xa0-\xa3].)*")
_FILLING = b" \t0123456789.,:=>#*|/\\-+?"
_UNITS = re.compile(rb"\d ?(?:e[-+]\d+|(?:[mun]?s|[dhm]|[kKMGT]i?B?|B)\b)")
_TQDM_END = re.compile(rb" \[[\d:]{4,9}(?:<[\d:?]{1,9})?, +[\d.?]+ ?[\w ]*/\w+(?:[^\[\]]|\[[^\[\]]*\])*\]")
_TQDM_COUNT = re.compile(rb"(\d{1,15})[\w.]*(?:/([\w.?]+))?")
_FRACTION = re.compile(rb"(?<![\d/])(\d{1,15}) ?/ *(\d{1,15})(?![\d/])")
_PERCENT = re.compile(rb"(\d{1,3})(?:\.\d{1,3})?%")


class Frame(NamedTuple):
    """One drawing of a line."""

    text: bytes
    # What stays the same from one redraw to the next.
    shape: bytes = b""
    done: int | None = None
    total: bytes = b""
    is_complete: bool = False
    # Where such a bar ends is known, so nothing else can hide in it.
    is_tqdm: bool = False


def read_frame(line: bytes, ends_line: bool = False) -> tuple[Frame, bytes]:
    """The frame, and any text that was printed onto its end."""
    head = line[:_LONGEST_BAR]
    if end := _TQDM_END.search(head):
        word, rest = head[: end.start()].rpartition(b" ")[2], line[end.end() :]
        counts = _TQDM_COUNT.fullmatch(word[-40:])
        # A format of the program's own may go on after the bracket.
        if counts and (ends_line or not rest.strip() or rest[:1] not in b" ,"):
            total, percent = counts[2] or b"", _PERCENT.findall(head, 0, end.start())
            # A count such as 1.2M is no measure of how far the bar is.
            count = int(percent[-1] if percent and not total.isdigit() else counts[1])
            label = _shape(head[: end.start() - len(word)])
            complete = word == total + b"/" + total
            return Frame(line[: end.end()], label + b"/" + total, count, total, complete, True), rest.lstrip(b" ")
    line = line.rstrip()
    if fractions := _FRACTION.findall(head):
        done, total = fractions[-1]
        return Frame(line, _shape(line), int(done), total), b""
    if found := _PERCENT.search(head):
        return Frame(line, _shape(line), int(found[1]), b"%"), b""
    return Frame(line, _shape(line)), b""


def _shape(text: bytes) -> bytes:
    return _GLYPHS.sub(b"", _UNITS.sub(b"", text)).translate(None, _FILLING)


def without_repeats(run: bytes) -> list[bytes]:
    """Leaves out the stretches of a run of redraws in which only numbers change, and the count does not fall."""
    lines = run.split(b"\r")
    shapes = _GLYPHS.sub(b"", run.replace(b"\r", b"\n")).translate(None, _FILLING).split(b"\n")
    kept: list[bytes] = []
    done = read_frame(lines[0])[0].done
    for start in range(0, len(lines), _STRIDE):
        end = min(start + _STRIDE, len(lines))
        before, done = done, read_frame(lines[min(end, len(lines) - 1)])[0].done
        starts_over = before is not None and done is not None and done < before
        if not start or end == len(lines) or starts_over or len(set(shapes[start - 1 : end + 2])) > 1:
            kept += lines[start:end]
    return kept


class Bar:
    """A line that is drawn again and again."""

    def __init__(self, frame: Frame, now: float) -> None:
        self.frame = frame
        # A line feed has followed it.
        self.is_closed = False
        # It has been wiped out, to be drawn again below some text.
        self.is_erased = False
        # Where in the output its latest frame belongs.
        self.place = 0
        self._began_at, self.due_at = now, now + _FIRST_SECONDS
        self._shown = b""
        self._changes = 1

    @property
    def is_unseen(self) -> bool:
        return self.frame.text != self._shown

    @property
    def is_settled(self) -> bool:
        """Whether text that follows comes after its end. tqdm's bars always go on below the text."""
        return self.is_closed or self.frame.is_complete or not (self.frame.is_tqdm or self.is_erased)

    def is_steady_as(self, frame: Frame) -> bool:
        return self.frame.shape == frame.shape or (not self._changes and self.may_become(frame))

    def may_become(self, frame: Frame) -> bool:
        """Whether a frame of another shape can still be this bar."""
        old = self.frame
        if frame.text.startswith(old.text):
            return True
        if old.is_complete:
            return False
        if old.total or frame.total:
            return (old.total, old.is_tqdm) == (frame.total, frame.is_tqdm) and not self.ends_before(frame)
        return old.text.split(None, 1)[:1] == frame.text.split(None, 1)[:1]

    def ends_before(self, frame: Frame) -> bool:
        old = self.frame
        starts_over = old.done is not None and frame.done is not None and frame.done < old.done
        return self.is_closed or (starts_over and old.total == frame.total)

    def would_lose_text(self, frame: Frame) -> bool:
        old = self.frame
        if old.is_tqdm or old.shape == frame.shape or frame.text.startswith(old.text):
            return False
        return self._changes <= _MOST_CHANGES and bool(self._changes or not old.total)

    def redraw(self, frame: Frame) -> None:
        if frame.text != self.frame.text:
            self._changes = 0 if frame.shape == self.frame.shape else self._changes + 1
        self.frame, self.is_erased = frame, False

    def show(self, now: float) -> bytes:
        self.due_at = now + min(max(_SHORTEST_SECONDS, (now - self._began_at) / 4), _LONGEST_SECONDS)
        self._shown = self.frame.text
        return self._shown
