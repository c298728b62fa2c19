"""Turns what a program writes for a terminal into plain lines, with a progress bar shown only now and then.

It works on bytes, so that output in another encoding than UTF-8 passes through.
"""

from __future__ import annotations

import re
from typing import Callable

from .progress_bars import Bar, Frame, read_frame, without_repeats

_MOST_BARS = 16
_MOST_ROWS = 200
# A bar that so many lines have passed is no longer being drawn.
_LINES_PAST_BAR = 20
_HOLD_SECONDS = 10
_LONGEST_CODE = 2048

_UNPRINTABLE = bytes([*range(8), 11, 12, *range(14, 27), *range(28, 32), 127])
_COLOUR = re.compile(rb"\x1b\[(?:[\d;]*m|0?K)")
_UP = rb"\x1b\[\d{0,4}[AF](?:\x1b\[(?:2K|0?J))?"
# Any other sequence moves nothing, and is only taken out.
_CODE = re.compile(
    rb"(\r|\x08+|(?:%s)+|\x1b\[(?:[01]?G|2K|\?25h))" % _UP
    + rb"|\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-B]|[0-~])?"
)
_TITLE = re.compile(rb"\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_UNFINISHED_CODE = re.compile(rb"\x1b(?:\[[0-?]*[AFJK]?|\][^\x07\n]*|[()])?")
_UNFINISHED_CHARACTER = re.compile(rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z")
_BEFORE_RETURN = re.compile(rb"\x08(?<!\x08\x08)\x08*\r")
_REDRAWS = re.compile(rb"\r(?:[^\r\n\x08\x1b]*\r){64,}")
_ROWS_UP = re.compile(rb"(\d*)[AF]")


def whole_characters(text: bytes) -> int:
    """The length of the text without a character that its end cuts short."""
    found = _UNFINISHED_CHARACTER.search(text, max(0, len(text) - 3))
    return found.start() if found else len(text)


class Terminal:
    """Its methods return lines to show, each with its line feed. on_text gets every line and redraw in that form."""

    def __init__(self, longest_line: int, on_text: Callable[[bytes], None] = lambda text: None) -> None:
        self._longest_line, self._on_text = longest_line, on_text
        self._now = 0.0
        self._undecided = b""
        # The line under the cursor, how much of it has been shown, and whether it is written over another.
        self._line, self._shown, self._overwrites = b"", 0, False
        self._told = b""
        self._bars: list[Bar] = []
        # Nested bars move down with line feeds, which are then no empty lines.
        self._nested = False
        # A display of several rows is erased before each redraw, so that many rows wait to see if they stay.
        self._height, self._rows_at = 0, 0.0
        self._rows: list[bytes] = []
        self._display: Bar | None = None
        # Each redraw leaves an empty place here, which it fills if it turns out to be worth showing.
        self._out: list[bytes] = [b""]

    @property
    def is_waiting(self) -> bool:
        """Whether something is yet to be shown, even if nothing more is written."""
        return len(self._line) > self._shown or bool(self._rows) or any(bar.is_unseen for bar in self._all_bars())

    def feed(self, chunk: bytes, now: float = 0, last: bool = False) -> bytes:
        self._now = now
        data = self._undecided + chunk
        end = len(data) if last else _decided_length(data)
        data, self._undecided = data[:end], data[end:]
        if b"\x1b" in data:
            data = _TITLE.sub(b"", _COLOUR.sub(b"", data))
        data = data.translate(None, _UNPRINTABLE)
        if b"\x08" in data:
            data = _BEFORE_RETURN.sub(b"\r", data)
        start = 0
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n")
            for run in _REDRAWS.finditer(data):
                self._interpret(data[start : run.start() + 1])
                self._redraw_often(run[0][1:-1])
                start = run.end()
        self._interpret(data[start:])
        if last:
            if self._line:
                self._end_line()
            self._end_display()
        return self._collect(everything=last)

    def pause(self, now: float, show_bars: bool = False) -> bytes:
        """Nothing more has come for a moment, so a redraw is whole, although only the next one would end it."""
        self._now = now
        if self._is_redraw and self._line.strip():
            frame, rest = read_frame(self._line[: whole_characters(self._line)])
            self._draw(frame)
            if rest.strip():
                self._line, self._overwrites = self._line[len(frame.text) :].lstrip(b" "), False
        return self._collect(everything=show_bars)

    def show_unfinished(self) -> bytes:
        """For a line whose end is long in coming, such as a prompt. on_text still gets it in one piece."""
        end = whole_characters(self._line)
        if not self._is_redraw and end > self._shown:
            self._show(self._line[self._shown : end] + b"\n")
            self._shown = end
        for bar in self._bars:
            if bar.is_settled:
                self._reveal(bar)
        return self._collect()

    @property
    def _is_redraw(self) -> bool:
        return not self._shown and (self._overwrites or self._undecided[:1] in (b"\r", b"\x08"))

    def _interpret(self, data: bytes) -> None:
        if b"\r" not in data and b"\x1b" not in data and b"\x08" not in data:
            self._write(data)
            return
        parts = _CODE.split(data)
        self._write(parts[0])
        for code, text in zip(parts[1::2], parts[2::2]):
            if code == b"\x1b[?25h":
                self._end_display()
                for bar in self._bars:
                    bar.is_erased = False
            elif code and code[0] == 8:
                self._back(len(code))
            elif code:
                self._return()
                if self._bars and code.endswith(b"K"):
                    self._bars[-1].is_erased = True
                if rows := sum(int(count or 1) for count in _ROWS_UP.findall(code)):
                    self._up(rows, erases=code.endswith((b"K", b"J")))
            self._write(text)

    def _write(self, text: bytes) -> None:
        first, ended, rest = text.partition(b"\n")
        self._line += first
        if ended:
            self._end_line()
            end = rest.rfind(b"\n") + 1
            if end:
                self._on_text(rest[:end])
                self._add_rows(rest[:end])
            self._line = rest[end:]
        if len(self._line) >= self._longest_line:
            end = whole_characters(self._line)
            if end > self._shown:
                self._show(self._line[self._shown : end] + b"\n")
            self._line, self._shown, self._overwrites = self._line[end:], 0, False

    def _take_line(self) -> tuple[bytes, int]:
        taken = self._line, self._shown
        self._line, self._shown = b"", 0
        return taken

    def _end_line(self) -> None:
        overwrites, self._overwrites = self._overwrites, False
        line, shown = self._take_line()
        if shown or not overwrites:
            self._on_text(line + b"\n")
            if not shown or line[shown:]:
                self._add_rows(line[shown:] + b"\n")
        elif self._height:
            self._tell(line)
            self._add_rows(line + b"\n")
        elif line.strip():
            frame, rest = read_frame(line, ends_line=True)
            bar = self._draw(frame)
            if rest.strip():
                self._on_text(rest + b"\n")
                self._show(rest + b"\n")
            elif frame.is_tqdm and not frame.is_complete:
                # The line feed may only lead down to a nested bar.
                bar.is_closed = True
            else:
                self._nested &= not frame.is_tqdm
                self._show(b"")
                self._retire(bar)
        self._told = b""

    def _return(self) -> None:
        line, shown = self._take_line()
        self._overwrites = True
        if line[shown:].strip():
            frame, rest = read_frame(line[shown:])
            self._draw(frame)
            if rest.strip():
                self._on_text(rest + b"\n")
                self._show(rest + b"\n")

    def _back(self, count: int) -> None:
        kept = self._line[: max(0, len(self._line) - count)]
        # Each redraw repeats what is kept, which for a long line would take quadratic time.
        if len(kept) < 256:
            self._return()
            self._line = kept[: whole_characters(kept)]

    def _redraw_often(self, run: bytes) -> None:
        self._on_text(run.replace(b"\r", b"\n") + b"\n")
        on_text, self._on_text = self._on_text, lambda text: None
        for line in without_repeats(run):
            self._line = line
            self._return()
        self._on_text = on_text

    def _up(self, rows: int, erases: bool) -> None:
        for bar in self._bars:
            bar.is_closed = False
        if not erases:
            self._nested = True
            return
        self._height = min(rows, _MOST_ROWS)
        staying, erased = self._rows[: -self._height], self._rows[-self._height :]
        self._rows = []
        if staying:
            self._show(b"\n".join(staying) + b"\n")
        if erased:
            frame = Frame(b"\n".join(erased))
            self._display = self._display or Bar(frame, self._now)
            self._display.frame = frame

    def _add_rows(self, lines: bytes) -> None:
        if self._height:
            self._rows_at = self._now
            rows = self._rows + lines[:-1].rsplit(b"\n", self._height)
            staying, self._rows = rows[: -self._height], rows[-self._height :]
            if staying:
                self._out.append(b"\n".join(staying) + b"\n")
            return
        if self._nested:
            lines = b"".join(line + b"\n" for line in lines.split(b"\n") if line)
        if lines:
            self._show(lines)

    def _end_display(self) -> None:
        rows, self._rows, self._height = self._rows, [], 0
        if rows:
            # The last row has been drawn as a bar of its own, and this is its last state.
            last = read_frame(rows[-1], ends_line=True)[0]
            self._bars = [bar for bar in self._bars if not bar.is_steady_as(last)]
            self._show(b"\n".join(rows) + b"\n")
        elif self._display:
            self._reveal(self._display)
        self._display = None

    def _draw(self, frame: Frame) -> Bar:
        self._tell(frame.text)
        # Lightning draws an empty bar before it knows the real one's name and length.
        if frame.is_tqdm and self._bars and (self._bars[-1].frame.done, self._bars[-1].frame.total) == (0, b"?"):
            self._bars.pop()
        bar = next((bar for bar in reversed(self._bars) if bar.frame.shape == frame.shape), None)
        if not bar and self._bars and self._bars[-1].may_become(frame):
            bar = self._bars[-1]
        if bar and bar.ends_before(frame):
            self._retire(bar)
            bar = None
        if bar:
            if bar.would_lose_text(frame):
                self._reveal(bar)
            self._bars.remove(bar)
            bar.redraw(frame)
        else:
            bar = Bar(frame, self._now)
        self._bars.append(bar)
        bar.place = len(self._out)
        self._out.append(b"")
        if len(self._bars) > _MOST_BARS:
            self._retire(self._bars[0])
        return bar

    def _tell(self, text: bytes) -> None:
        if text != self._told and text:
            self._told = text
            self._on_text(text + b"\n")

    def _show(self, lines: bytes) -> None:
        for bar in self._bars:
            if bar.is_settled:
                self._reveal(bar)
        self._out.append(lines)

    def _retire(self, bar: Bar) -> None:
        self._reveal(bar)
        self._bars.remove(bar)

    def _reveal(self, bar: Bar) -> None:
        if bar.is_unseen:
            self._out[bar.place] += bar.show(self._now) + b"\n"

    def _all_bars(self) -> list[Bar]:
        return [self._display, *self._bars] if self._display else self._bars

    def _collect(self, everything: bool = False) -> bytes:
        if self._rows and self._now - self._rows_at > _HOLD_SECONDS:
            self._end_display()
        for bar in self._all_bars():
            if bar.is_unseen and (everything or self._now >= bar.due_at or self._is_passed(bar)):
                self._reveal(bar)
        for bar in self._bars:
            bar.place = 0
        out, self._out = self._out, [b""]
        return b"".join(out)

    def _is_passed(self, bar: Bar) -> bool:
        return bar is not self._display and b"".join(self._out[bar.place :]).count(b"\n") >= _LINES_PAST_BAR


def _decided_length(data: bytes) -> int:
    """A carriage return may yet get its line feed, a control sequence its end, and a move up its erasure."""
    start = max(0, len(data) - _LONGEST_CODE)
    end = len(data)
    while (escape := data.rfind(b"\x1b", start, end)) >= 0 and _UNFINISHED_CODE.fullmatch(data, escape, end):
        end = escape
    return start + len(data[start:end].rstrip(b"\r\x08"))
