"""Reads the loss, other metrics and the position from one line that a training program printed.

A wrong number is worse than none, so whatever could as well be a setting, a timing or source code is passed over.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from .metric_names import (
    EVALUATION,
    RECORDS,
    SCORES,
    TRAINING,
    Spelling,
    Tag,
    read_tag,
    word_set,
)

_LONGEST_LINE = 8192
_HINTS = ("loss", "epoch", "step", "iter", "batch", "cost", "val", "test", "metric", "it/s", "s/it", "损失", "轮")
_CHINESE = {
    r"第 ?(\d{1,6}) ?轮": r" epoch \1 ",
    "损失值?": " loss",
    "准确率": " accuracy",
    "学习率": " lr",
    "训练集?": " train ",
    "验证集?|测试集?|评估": " eval ",
    "最[佳好优低小]": " best ",
    "：": ":",
    "，": ", ",
}
_CONTROLS = re.compile(r"\x1b\[[0-?]{0,40}[@-~]|[\x00-\x08\x0b-\x1f]")
# Tracebacks, source code, command lines, objects that hold settings, and the summary of a whole run.
_NO_RECORD = re.compile(
    r'file "|namespace\(|arguments\(|config\(|error: (?![\d.])|warning:|train_runtime| --[a-z]|==? ?self\.'
    r"|%\.?\d?[df]\b|\{\w{0,30}(?::[\d.]{0,5}[a-z])?\}"
)
# Python's, which lands behind a line that has not ended.
_WARNING = re.compile(r" /\S{1,300}\.py:\d{1,6}: \w{0,40}warning: ")
_STATEMENT = re.compile(r"\s*(?:(?:def|if|elif|for|while|return|assert|raise) |>>>|[\w.]+ ?[-+*]= |[\w.]+\(\w+[,=])")
_SETTINGS = re.compile(r"batch.?size|weight.decay|momentum|seed|workers|_dir|_path|config|[:=] ?(?:true|false|none)")
_SUMMARY = re.compile(r"\b(?:averaged|stats|metrics|summary|final|results?|initial|expected|baseline)\b")
_OTHER_WORK = re.compile(
    r"load|sav(?:e|ing)|fetch|extract|tokeniz|generat|process(?:ing|ed)|convert|cach|scan|read(?:ing)?\b|writ|resum"
    r"|restor|skip|prepar|build|split|\bmap\b|filter|warm"
)
_FILE = re.compile(r"\.(?:py|pth?|ckpt|pd[a-z]+|h5|hdf5|keras|pkl|bin|safetensors|tar|npz|json|ya?ml|txt|log)\b")

_COUNT = r"(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?!\d|[.:]\d)"
_NUMBER = (
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,5}|\d{1,40})(?:\.\d{0,40})?|\.\d{1,40})(?:e[-+]?\d{1,3})?|[-+]?(?:nan|inf)"
)
_WORD = re.compile(
    r"(?<![a-z\d_])[a-z_][a-z\d_@]*(?:[/.-][a-z_][a-z\d_@]*|[-.]\d+(?:_[a-z\d_]+|(?= ?[:=])))*(?: ?\([a-z_]{1,30}\))?"
)
_JOINED_COUNT = re.compile(r"\b(epoch|step|iter|batch)(?=\d)")
_VALUE = re.compile(
    r"""['"]?(?P<separator>(?: is)? {0,60}[:=]\s{0,20}| is |\s{1,20})"""
    r"(?:(?:np\.float\d\d|array|tensor)\((?:shape=[^()]{0,40}(?:\([^()]{0,20}\))?[^()\[]{0,60}, +)?)?"
    rf"""(?P<list>\[{{1,2}} ?)?['"]?(?P<number>{_NUMBER})(?(list) *\])"""
    # Not the start of something longer: a word, a time, a ratio, a product, or a quantity with its unit.
    r"(?![a-z\d_]|[.,:/]\d|: \d|\.[a-z]| ?[*/] ?[\w(]| \+ | {0,3}(?:[-=]{1,4}>|→|to [-\d])"
    r"| (?:or|and) (?:nan|inf)"
    r"| (?:[mun]?s|secs?|seconds?|mins?|minutes?|h|hours?|[kmg]i?b|usd|\w{1,10}/s(?:ec)?)\b(?! ?[:=/]))"
    r"(?P<percent> ?%)?"
)
# As in "loss, acc: 0.5, 0.9", where the first number is not that of the last name.
_LISTED_NAME = re.compile(r"(?:loss|acc)\w{0,20}, ?$")
_LISTED_VALUE = re.compile(r",? {1,3}-?\d{1,9}\.\d")
_POSITION = re.compile(
    rf"""['"]?\s{{0,3}}[:=#]?\s{{0,12}}[\[(]?\s{{0,12}}({_COUNT})"""
    rf"(?:\s{{0,3}}(?:/|of|out of)\s{{0,12}}({_COUNT}))?(?![a-z%])"
)
_FRACTION = re.compile(rf"(?<![\w/.:,-])({_COUNT}) ?/ {{0,12}}({_COUNT})(?![\w/])")
_BRACKETED_FRACTION = re.compile(rf"\[ {{0,12}}({_COUNT})/ {{0,12}}({_COUNT})\]")
_PART_OF_EPOCH = re.compile(r"""epoch['"]?: ['"]?\d+\.\d""")
_TWO_FRACTIONS = re.compile(rf"\[({_COUNT})/({_COUNT})\](?=\[ *\d+/\d+\])")
_AFTER_EPOCH = re.compile(r"[\s\[\]():|,-]{1,20}")
_PERCENT = re.compile(r" ?\( {0,3}[\d.]{1,6}%")
_ETA = re.compile(
    r"""\b(?:eta|remaining(?: time)?|time left)['"]? ?[:=]? {0,3}['"]?(?=\d)(?:(\d{1,4}) ?d(?:ays?)?[,: ]{0,2})?"""
    r"(?:(\d{1,4}):(\d\d):(\d\d)|(?:(\d{1,4})h[: ]?)?(?:(\d{1,4})m(?:in)?[: ]?)?(?:(\d{1,7}(?:\.\d+)?) ?s(?:ec)?)?)"
    r"(?![\w:]|\.\d)"
)
_TQDM = re.compile(
    r"(?<![\w./])([\w.]{1,12})(?:/([\w.?]{1,12}))? \[[\d:]{4,9}(?:<[\d:?]{1,9})?, {1,3}[\d.?]{1,12} ?([\w/ ]{1,20})"
    r"((?:[^\[\]]|\[[^\[\]]{0,40}\]){0,1000})\]"
)
_TQDM_DRAWING = re.compile(r"(?:\d{1,3}%)?\|[^|]*\| *$|\d{1,3}% *$")
_TQDM_UNITS = word_set("it batch batches step steps iter epoch epochs")
_DRAWN_BAR = re.compile(
    rf"(?<![\d/])({_COUNT})/({_COUNT}) +(?:\[[=>.]{{5,}}\]|[━╸╺]{{5,}})|[━╸╺]{{5}} +({_COUNT})/({_COUNT})"
)
_LOG_PREFIX = re.compile(r".{0,80}\b(?:info|debug)\b(?::[\w.]{1,60}:)?|.{0,40}\d\d:\d\d:\d\d[.,\d]{0,7}")
_ASIDE = re.compile(r"\([^()]{0,200}\)|\b(?:epoch|step|iter|iteration)\W{0,3}\d[\d/]{0,20}")
_STARTING = word_set("start starts started starting begin begins beginning run running now")
_HEADER_WORDS = _STARTING | word_set(
    "on the at for after of in final set subset split data dataset model ema phase loop "
    "result results error metrics performance stats summary report"
)
_SEVERAL = r"(?:[2-9]|[1-9]\d{1,5})\b(?![./])"
_EPOCHS_AHEAD = re.compile(rf"""\b{_SEVERAL} epochs\b|epochs['"]? {{0,40}}[:= ] {{0,40}}{_SEVERAL}""")
_PARTS = re.compile(
    r"\b(?:fold|trial)\W{0,3}\d{1,4}\b(?!\.\d)|第 ?\d{1,3} ?折"
    rf"|\b(?:run|round|stage|phase|task|seed|repeat|cycle|experiment)\W{{0,3}}\d{{1,4}} ?(?:/|of) ?{_SEVERAL}"
)
# A counter of batches, or any counter behind one that has no name. 03/04 before a time is a date.
_INNER_COUNTER = re.compile(
    r"\bbatch(?:es|_id|_idx)?\W{0,12}\d{1,9} ?/ {0,9}\d"
    rf"|(?:^|[^a-z\s] ?)[\[(] {{0,9}}\d{{1,6}} ?/ {{0,9}}{_SEVERAL}(?! \d\d:).{{0,40}}?\d ?/ {{0,9}}\d"
)

_EPOCH_WORDS = word_set("epoch ep epoch_id epoch_idx pass pass_id cur_epoch current_epoch train_epoch")
# In falling order of trust: batch may be a size, and steps a total.
_STEP_WORDS = (
    *("global_step", "global_steps", "num_updates", "step", "step_id", "train_step", "iter", "iteration", "itr"),
    *("batch_id", "batch_idx", "iter_id", "batch", "iters", "steps", "it"),
)
_NO_POSITION = RECORDS | word_set("per every total of num warmup skipped nan save log")
_LEVELS = word_set("info debug")
_CONNECTIVES = _LEVELS | word_set("and with at on of for a is set")


@dataclass(frozen=True)
class LogEntry:
    # May hold nan and inf.
    metrics: dict[str, float]
    # As printed, so they may count within an epoch.
    step: int | None = None
    steps: int | None = None
    # As printed, so from 0 or from 1.
    epoch: int | None = None
    epochs: int | None = None
    # Never a progress bar's own estimate, which is for the bar and not for the run.
    seconds_left: float | None = None
    # The line is about validation or a test, so its step and steps are not those of training.
    evaluating: bool = False
    is_bar: bool = False
    # The line itself says that its figures are training's, or sets them against an evaluation's.
    says_training: bool = field(default=False, compare=False)


class _Count(NamedTuple):
    number: int | None = None
    total: int | None = None


class _Figure(NamedTuple):
    tag: Tag
    evaluating: bool
    text: str
    # Its name is padded, as in a table of settings or of final results.
    aligned: bool


def parse_line(line: str) -> LogEntry | None:
    """None if the line says nothing about training."""
    if len(line) > _LONGEST_LINE:
        return None
    line = line.lower()
    for hint in _HINTS:
        if hint in line:
            break
    else:
        return None
    if not line.isprintable():
        line = _CONTROLS.sub("", line)
    if "warning: " in line and (warning := _WARNING.search(line)):
        line = line[: warning.start()]
    if not line.isascii():
        for chinese, english in _CHINESE.items():
            line = re.sub(chinese, english, line)
    if " [" in line and (bar := _TQDM.search(line)):
        return _join(_read_tqdm(line[: bar.start()], bar), _read_record(line[bar.end() :].lstrip()))
    if ("[" in line or "━" in line) and (bar := _DRAWN_BAR.search(line)):
        step, steps = (_integer(count) for count in bar.groups() if count)
        label = re.sub(r"step *$", "", line[: bar.start()])
        # Keras draws the same bar for a download or a prediction.
        return _read_bar(label, line[bar.end() :], _Count(step, steps), needs_metrics=not label.strip())
    return _read_record(line)


def outer_loop(line: str) -> Literal["epochs", "parts"] | None:
    """A sign that a printed total is not the run's: there are epochs, or parts such as folds that each have theirs."""
    if len(line) > _LONGEST_LINE:
        return None
    line = line.lower()
    if _PARTS.search(line):
        return "parts"
    return "epochs" if ("epochs" in line and _EPOCHS_AHEAD.search(line)) or _INNER_COUNTER.search(line) else None


def _join(bar: LogEntry | None, record: LogEntry | None) -> LogEntry | None:
    """A log record lands on the line of whatever bar is being drawn, which need not be about the same work."""
    if not bar or not record:
        return record or bar
    if record.metrics and record.evaluating == bar.evaluating and record.step in (None, bar.step) and not record.steps:
        return replace(record, step=bar.step, steps=bar.steps, is_bar=record.step is None and bar.is_bar)
    return record


def _read_tqdm(before: str, bar: re.Match[str]) -> LogEntry | None:
    count, total, rate, figures = bar.groups("")
    label, unit = _TQDM_DRAWING.sub("", before[-1000:]), rate.replace("s/", "").replace("/s", "").strip()
    if unit not in _TQDM_UNITS:
        return _read_record(f"{label} {figures}".strip())
    count = count if total else count.replace(unit, "")
    position = _Count(int(count) if count.isdecimal() else None, int(total) if total.isdecimal() else None)
    entry = _read_bar(label, figures, position, needs_metrics=False)
    if entry and (unit.startswith("epoch") or re.fullmatch(r"\W*(?:train\w* )?epochs?\W*", label)):
        # It counts finished epochs, and after the last one no other begins.
        epoch = position.total - 1 if position.total and position.number == position.total else position.number
        return replace(entry, step=None, steps=None, epoch=epoch, epochs=position.total)
    return entry


def _read_bar(label: str, figures: str, position: _Count, needs_metrics: bool) -> LogEntry | None:
    record = _Record(f"{label} | {figures}")
    metrics = record.metrics(placed=True)
    if not metrics:
        about_training = not label.strip() or record.marked or re.search(r"train|epoch|step|iter|batch", label)
        if needs_metrics or not about_training or _OTHER_WORK.search(label.replace("dataloader", "")):
            return None
    return LogEntry(metrics, *position, *record.epoch, None, record.opens_evaluating, True, record.says_training)


def _read_record(line: str) -> LogEntry | None:
    if not line or _NO_RECORD.search(line) or _STATEMENT.match(line):
        return LogEntry({}, evaluating=True) if _announces_evaluation(line) else None
    record = _Record(line)
    seconds_left = _seconds_left(line)
    step, epoch = record.step(has_eta=seconds_left is not None), record.epoch
    counts = step.number is not None or epoch.number is not None or _PART_OF_EPOCH.search(line)
    placed = bool(step.total or (counts and not _SETTINGS.search(line)))
    metrics = record.metrics(placed, has_step=step.number is not None)
    if metrics:
        trains = any(not name.startswith("eval_") for name in metrics.keys() - {"learning_rate"})
        return LogEntry(metrics, *step, *epoch, seconds_left, not trains, says_training=record.says_training)
    if placed and not record.after_best and not _OTHER_WORK.search(line):
        timed = seconds_left is not None or (step.total and (record.opens_evaluating or epoch.number is not None))
        # With a colon and no total, it could be a setting.
        alone = not record.other_words and (step.total or epoch.total or re.search(r"epoch +\d", line))
        if timed or alone:
            return LogEntry({}, *step, *epoch, seconds_left, record.opens_evaluating)
    return LogEntry({}, evaluating=True) if _announces_evaluation(line) else None


def _announces_evaluation(line: str) -> bool:
    # "Eval :" opens a section of settings.
    if len(line) > 300 or line.rstrip().endswith(" :"):
        return False
    prefix = _LOG_PREFIX.match(line)
    words = set(re.findall(r"[a-z\d_]+", _ASIDE.sub(" ", line[prefix.end() if prefix else 0 :])))
    return bool(words & EVALUATION) and words - EVALUATION <= _HEADER_WORDS


class _Record:
    """The figures and counters of a line, from one pass over its words."""

    def __init__(self, line: str) -> None:
        if _FILE.search(line):
            line = " ".join("|" if _FILE.search(part) else part for part in line.split(" "))
        self._line = line = _JOINED_COUNT.sub(r"\1 ", line)
        self._figures: list[_Figure] = []
        self._steps: dict[str, _Count] = {}
        self._epoch_end = 0
        # A word such as Test holds for what follows it, up to the next such word.
        # PaddleOCR's "cur metric" is one too.
        self._evaluating = "cur metric" in line and "loss" not in line
        self.epoch = _Count()
        if "][" in line and "epoch" not in line and (pair := _TWO_FRACTIONS.search(line)):
            self.epoch, self._epoch_end = _count(pair), pair.end()
        self.marked = self.opens_evaluating = self.after_best = self.other_words = self._names_training = False
        phrase: list[str] = []
        end = 0
        while word := _WORD.search(line, end):
            if line[end : word.start()] not in (" ", "  "):
                phrase = []
            end = self._take(word[0], phrase[-3:], word.end())
            phrase = [*phrase[-2:], word[0]] if end == word.end() else []
            if "best" in phrase and not self._figures:
                self.after_best = True

    def _take(self, word: str, before: list[str], end: int) -> int:
        """Returns where the word's value ends."""
        stem, _, note = word.rstrip(")").partition("(")
        stem = stem.rstrip()
        if stem in EVALUATION or stem in TRAINING:
            self._mark(stem)
            if before[-1:] == ["loss"] and (value := _VALUE.match(self._line, end)):
                self._take_figure(f"loss/{stem}", before[:-1], value)
                return value.end()
        elif stem == "epochs" and (found := _POSITION.match(self._line, end)) and _count(found).total:
            return self._take("epoch", before, end)
        elif stem in _EPOCH_WORDS or stem in _STEP_WORDS:
            self._mark(note)
            found = _POSITION.match(self._line, end)
            if found and _NO_POSITION.isdisjoint(before[-2:] if before[-1:] != ["of"] else []):
                count = _count(found)
                if stem in _STEP_WORDS:
                    self._steps.setdefault("global_step" if before[-1:] == ["global"] else stem, count)
                elif self.epoch.number is None:
                    self.epoch, self._epoch_end = count, found.end()
                return found.end()
        elif word in _LEVELS:
            # What came before was the logger's name.
            self.other_words = self._names_training = False
        else:
            self.other_words |= word not in _CONNECTIVES and word not in _STARTING and word != "lr"
            if value := _VALUE.match(self._line, end):
                start = end - len(word)
                listed = _LISTED_VALUE.match(self._line, value.end())
                if not (listed and _LISTED_NAME.search(self._line, max(0, start - 30), start)):
                    self._take_figure(word, before, value)
                return value.end()
        return end

    def _mark(self, word: str) -> None:
        if word in EVALUATION or word in TRAINING:
            self._evaluating, self.marked = word in EVALUATION, True
            self._names_training |= word in TRAINING
            if not self._figures:
                self.opens_evaluating = self._evaluating

    def _take_figure(self, word: str, before: list[str], value: re.Match[str]) -> None:
        # Of the words before a name, only those after the last connective can be part of it.
        for at in reversed(range(len(before))):
            if before[at] in _CONNECTIVES or "." in before[at]:
                before = before[at + 1 :]
                break
        if self.after_best or len(word) > 100 or RECORDS.intersection(before):
            return
        if not (tag := read_tag(" ".join([*before[-2:], word])[-200:])):
            return
        text, separator = value["number"], value["separator"]
        is_loss = "loss" in tag.name
        if is_loss and value["percent"]:
            return
        # In prose any word may stand before a number, and most whole numbers count something.
        if ":" not in separator and "=" not in separator and not _is_known(read_tag(word)) and word != "rate":
            return
        if not _is_known(tag) and text.replace(",", "").lstrip("+-").isdigit():
            return
        evaluating = self._evaluating if tag.evaluating is None else tag.evaluating
        # As in "test_loss: 0.3, acc: 0.9".
        if tag.evaluating is None and not is_loss and self._figures and all(each.evaluating for each in self._figures):
            evaluating = True
        self._figures.append(_Figure(tag, evaluating, text, aligned=separator.startswith("  ") and len(separator) > 3))

    @property
    def says_training(self) -> bool:
        return self._names_training or any(
            each.tag.evaluating is False or (each.evaluating and "loss" in each.tag.name) for each in self._figures
        )

    def step(self, has_eta: bool) -> _Count:
        named = [self._steps[word] for word in _STEP_WORDS if word in self._steps]
        for count in named:
            if count.total:
                return count
        return self._unnamed_step(has_eta) or (named[0] if named else _Count())

    def _unnamed_step(self, has_eta: bool) -> _Count | None:
        line, found = self._line, None
        if self._epoch_end:
            gap = _AFTER_EPOCH.match(line, self._epoch_end)
            found = _FRACTION.match(line, gap.end()) if gap else None
        elif has_eta or self.opens_evaluating:
            found = _BRACKETED_FRACTION.search(line)
        elif "/step" in line or "/epoch" in line:
            found = _FRACTION.match(line)
        # With a percentage, some programs count batches and others samples.
        if not found or _PERCENT.match(line, found.end()):
            return None
        count = _count(found)
        return count if count.total else None

    def metrics(self, placed: bool, has_step: bool = True) -> dict[str, float]:
        """A line is placed if it has a step or an epoch. Any other must show by its figures that they were measured."""
        figures = [each for each in self._figures if each.tag.spelling != Spelling.COST]
        if placed and (has_step or self.marked) and not any("loss" in each.tag.name for each in figures):
            figures = self._figures
        if not self._is_report(figures, placed, has_step):
            return {}
        metrics: dict[str, float] = {}
        for figure in sorted(figures, key=lambda each: each.tag.spelling):
            metrics.setdefault(figure.tag.full_name(figure.evaluating), float(figure.text.replace(",", "")))
        for prefix in ("", "eval_"):
            losses = [each for each in figures if "loss" in each.tag.name and each.evaluating == bool(prefix)]
            if len(losses) == 1 and losses[0].tag.spelling == Spelling.OBJECTIVE:
                metrics[prefix + "loss"] = metrics.pop(prefix + losses[0].tag.name)
        # A reader that keeps only so many must get the loss.
        return dict(sorted(metrics.items(), key=lambda item: item[0] not in ("loss", "eval_loss", "learning_rate")))

    def _is_report(self, figures: list[_Figure], placed: bool, has_step: bool) -> bool:
        losses = [each for each in figures if "loss" in each.tag.name]
        scores = [each for each in figures if _is_score(each.tag.name)]
        if placed:
            measured = [each for each in figures if each.tag.name != "learning_rate" and _looks_measured(each.text)]
            return bool(losses or scores or (has_step and len(measured) > 1))
        if any(each.evaluating and _looks_measured(each.text) for each in losses + scores):
            return True
        if not self.marked and _SUMMARY.search(self._line):
            return False
        if len(figures) == 1 and (figures[0].aligned or self._line.startswith(("  ", "\t"))):
            return False
        return any(_looks_measured(each.text) for each in losses) or bool(losses and scores)


def _is_known(tag: Tag | None) -> bool:
    return tag is not None and (_is_score(tag.name) or any(word in tag.name for word in ("loss", "learning", "norm")))


def _is_score(name: str) -> bool:
    return "loss" not in name and not SCORES.isdisjoint(name.split("_"))


def _looks_measured(number: str) -> bool:
    """Settings are round, as 0.5, 0.25 and 1e-4 are."""
    digits = number.partition("e")[0].lstrip("+-")
    return digits in ("nan", "inf") or ("." in digits and len(digits.replace(".", "").strip("0")) > 2)


def _integer(text: str) -> int:
    return int(text.replace(",", ""))


def _count(found: re.Match[str]) -> _Count:
    number, total = _integer(found[1]), _integer(found[2] or "0")
    return _Count(number, total if 0 < total >= number else None)


def _seconds_left(line: str) -> float | None:
    if not (found := _ETA.search(line)) or not any(found.groups()):
        return None
    units = (86400, 3600, 60, 1, 3600, 60, 1)
    return sum(float(part) * unit for part, unit in zip(found.groups(), units) if part)
