"""Tells the metrics of training from those of an evaluation, where the program does not say which they are."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from .log_parser import LogEntry
from .metric_names import EVALUATION, TRAINING, metric_name, read_tag

_MOST_REMEMBERED = 256
_MOST_WRITERS = 16


def _form(entry: LogEntry) -> object:
    """What the lines of one print statement have in common."""
    names = frozenset(name for name in entry.metrics if not name.startswith("eval_"))
    return entry.epoch is None, entry.step is None, entry.steps, names


class _Series:
    """The lines that give one figure of training. Others that give it without saying whose it is may be a test's.

    `at` is the optimizer's step when a line came, if it is known.
    """

    def __init__(self, entry: LogEntry, source: object, at: int | None, epoch: int | None) -> None:
        self._last, self.source, self._at, self._epoch = entry, source, at, epoch
        self._lines, self._first_at = 1, at
        # How many more lines may come before the optimizer steps again.
        self._room = 0
        # Where each other source was first seen since this one's last line.
        self._rivals: dict[object, tuple[int | None, int | None]] = {}

    @property
    def step(self) -> int | None:
        return self._last.step

    def is_continued_by(self, entry: LogEntry, at: int | None, epoch: int | None) -> bool:
        """Going by the printed counters, which are right however late a line arrives."""
        last = self._last
        if entry.step is None or last.step is None or entry.steps != last.steps or epoch != self._epoch:
            return False
        # A test's counter, with no total, may overtake that of training.
        if at is not None and not entry.steps and self._rivals.get(self.source) == (at, epoch):
            return False
        comparable = bool(entry.steps) or _form(entry) == _form(last)
        return comparable and (entry.step > last.step or (entry.step == last.step and entry.is_bar and last.is_bar))

    def takes(self, entry: LogEntry, source: object, at: int | None, epoch: int | None) -> bool:
        goes_back = entry.step is not None and entry.step < (self._last.step or 0)
        if source == self.source and (at is None or epoch != self._epoch or not goes_back):
            in_step = at is None or at != self._at or self._room > 0 or self._first_at == at
            taken = in_step or epoch != self._epoch or self.is_continued_by(entry, at, epoch)
            taken &= self._rivals.get(source) != (at, epoch)
        else:
            taken = self.is_continued_by(entry, at, epoch) or self._gives_way(entry, source, at, epoch)
        if taken:
            self._take(entry, source, at, epoch)
        return taken or entry.says_training

    def _gives_way(self, entry: LogEntry, source: object, at: int | None, epoch: int | None) -> bool:
        """To a source that follows the training while this one is silent."""
        if source not in self._rivals:
            if len(self._rivals) < _MOST_REMEMBERED:
                self._rivals[source] = at, epoch
            return False
        if at is not None:
            return self._rivals[source][0] != at
        is_longer = bool(entry.steps and self._last.steps and entry.steps > self._last.steps)
        return self._rivals[source][1] != epoch or is_longer or (self._lines == 1 and not self._last.steps)

    def _take(self, entry: LogEntry, source: object, at: int | None, epoch: int | None) -> None:
        self._room -= 1
        if at is not None and self._at is not None and self._first_at is not None and at != self._at:
            # The lines of a loop that prints at each step may arrive several at once.
            prints_each_step = 2 * self._lines > self._at - self._first_at and self._lines > 1
            self._room = at - self._at - 1 if prints_each_step else 0
        if self._first_at is None:
            self._first_at, self._lines = at, self._lines if at is None else 0
        self._last, self.source, self._at, self._epoch = entry, source, at, epoch
        self._lines += 1
        self._rivals.clear()


def _sift(series: dict[str, _Series], entry: LogEntry, source: object, at: int | None, epoch: int | None) -> LogEntry:
    """Adds each figure to its series of training, and returns the entry without those that do not fit theirs."""
    doubtful, has_room = set(), len(series) < _MOST_REMEMBERED
    for name in entry.metrics:
        if name in series:
            if not series[name].takes(entry, source, at, epoch):
                doubtful.add(name)
        elif not name.startswith("eval_") and name != "learning_rate" and has_room and "loss" not in doubtful:
            series[name] = _Series(entry, source, at, epoch)
    if not doubtful:
        return entry
    if "loss" in doubtful:
        kept = {name: value for name, value in entry.metrics.items() if name.startswith("eval_")}
        return LogEntry(kept, epoch=entry.epoch, epochs=entry.epochs)
    return replace(entry, metrics={name: value for name, value in entry.metrics.items() if name not in doubtful})


@dataclass
class _Evaluation:
    at: int | None
    # It was announced, and no line has named it since, so figures that do not say whose they are are its own.
    is_unlabelled: bool
    # The form of the line that first gave each of them.
    forms: dict[str, object] = field(default_factory=dict)


class PrintedLines:
    """Lines that stay in doubt lose their figures."""

    def __init__(self) -> None:
        self._training: dict[str, _Series] = {}
        self._epoch: int | None = None
        self._evaluation: _Evaluation | None = None

    @property
    def has_loss(self) -> bool:
        return "loss" in self._training

    def sort(self, entry: LogEntry, at: int | None) -> LogEntry:
        if entry.evaluating:
            announces = not entry.metrics and entry.step is None
            if announces or entry.metrics or not self._evaluation or self._evaluation.at != at:
                self._evaluation = _Evaluation(at, is_unlabelled=announces)
            return entry
        if self._evaluation and not self._ends(self._evaluation, entry, at):
            return self._within(self._evaluation, entry, at)
        self._evaluation = None
        self._epoch = self._epoch if entry.epoch is None else entry.epoch
        return _sift(self._training, entry, _form(entry), at, self._epoch)

    def _ends(self, evaluation: _Evaluation, entry: LogEntry, at: int | None) -> bool:
        if entry.says_training or entry.epoch not in (None, self._epoch):
            return True
        known = self._training
        lead = known.get("loss") or next(iter(known.values()), None)
        if not lead:
            in_another_form = any(evaluation.forms.get(name, _form(entry)) != _form(entry) for name in entry.metrics)
            return at != evaluation.at or (bool(entry.metrics) and (in_another_form or not evaluation.is_unlabelled))
        # A test may be as long as an epoch, and so reach the counter of training.
        is_mimicked = lead.source in evaluation.forms.values()
        goes_on = lead.is_continued_by(entry, at, self._epoch) and entry.step != lead.step
        if goes_on and (at is None or not is_mimicked):
            return True
        is_usual = _form(entry) == lead.source
        if at != evaluation.at:
            # A fast loop has stepped again by the time that the result of its test is read.
            return is_usual or bool(evaluation.forms) or not evaluation.is_unlabelled or not entry.metrics
        return is_usual and (not evaluation.is_unlabelled or (bool(evaluation.forms) and not is_mimicked))

    def _within(self, evaluation: _Evaluation, entry: LogEntry, at: int | None) -> LogEntry:
        if not evaluation.is_unlabelled and not entry.metrics:
            return entry
        metrics = {}
        for name, value in entry.metrics.items():
            if name.startswith("eval_"):
                metrics[name] = value
            elif evaluation.is_unlabelled and len(evaluation.forms) < _MOST_REMEMBERED:
                is_first = name not in evaluation.forms
                is_its_own = evaluation.forms.setdefault(name, _form(entry)) == _form(entry)
                usual = self._training.get(name)
                # Either could as well be training's: the mean of an epoch, or its usual line with nothing to go by.
                sums_up = entry.epoch is not None and entry.step is None
                nothing_to_go_by = at is None if entry.step is None else is_first and entry.is_bar
                resembles = usual and usual.source == _form(entry) and usual.step == entry.step and nothing_to_go_by
                if is_its_own and at == evaluation.at and not sums_up and not resembles:
                    metrics[metric_name(name, evaluating=True) or ""] = value
        metrics.pop("", None)
        return LogEntry(metrics, evaluating=True)


class LoggedScalars:
    """Two writers may give the same tag, and then only their folders tell training from evaluation."""

    def __init__(self) -> None:
        self._training: dict[str, _Series] = {}
        self._folders: set[str] = set()

    def meet_writers(self, events: list[dict[str, Any]]) -> None:
        for event in events:
            if event.get("kind") == "scalars" and event.get("folder") and len(self._folders) < _MOST_WRITERS:
                self._folders.add(str(event["folder"])[-200:])

    def read(self, event: dict[str, Any], loss_is_printed: bool) -> LogEntry:
        folder, at = str(event.get("folder", ""))[-200:], int(event["step"])
        # A word that every writer's path has, as in runs/test, names the experiment.
        words = _words(folder)
        own = {word for other in self._folders for word in words - _words(other)}
        evaluating = bool(own & EVALUATION) and not own & TRAINING
        is_in_doubt = len(self._folders) == 1 and bool(words & EVALUATION)
        metrics, says_training = {}, bool(own & TRAINING)
        for text, value in event["values"].items():
            tag = read_tag(text) if len(text) < 256 else None
            if tag and not (tag.evaluating is None and is_in_doubt and (loss_is_printed or not at)):
                metrics[tag.full_name(evaluating)] = float(value)
                says_training |= tag.evaluating is False
        return _sift(self._training, LogEntry(metrics, says_training=says_training), folder, at or None, None)


@lru_cache(maxsize=_MOST_REMEMBERED)
def _words(path: str) -> frozenset[str]:
    """Of the last two folders. Those above them are the user's, and may be called anything."""
    return frozenset(re.findall("[a-z]+", " ".join(path.lower().rstrip("/").split("/")[-2:])))
