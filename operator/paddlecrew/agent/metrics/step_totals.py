"""Makes passes, totals and the share that is done of the counters in a rank's lines, checked against its optimizer.

Programs count steps over the run or within an epoch, epochs from 0 or from 1, and batches rather than steps. What the
lines so far leave open stays unknown, since a wrong total is worse than none.
"""

from __future__ import annotations

from typing import Literal

from paddlecrew.agent.process.probe_reader import StepCount

from .log_parser import LogEntry

_LONGEST_WARM_UP = 60


class StepTotals:
    def __init__(self) -> None:
        self._epoch: int | None = None
        self._epochs: int | None = None
        self._from_zero = self._counts_both_ways = self._epoch_by_bar = False
        # The total and the optimizer's step at the latest bar that had neither epoch nor loss.
        self._bare_bar: tuple[int | None, int] | None = None
        # The latest counter of steps that was printed, its total, and the epoch that it was printed in.
        self._step: int | None = None
        self._steps: int | None = None
        self._step_epoch: int | None = None
        self._scope: Literal["run", "epoch"] | None = None
        # The optimizer's steps for each of that counter's, and whether the two count the same.
        self._ratio, self._agrees = 1.0, False
        self._beside_loss = False
        # The first printed step with the optimizer's, and how many came before an attempt that resumed by itself.
        self._first: tuple[int, int] | None = None
        self._earlier = 0
        self._eta_scope: Literal["run", "epoch"] | None = None
        # Signs of loops around the printed counters. With parts, such as folds, no printed total is the run's.
        self.has_epochs = self.has_parts = False
        self._eta: float | None = None

    def see(self, entry: LogEntry, count: StepCount | None, seconds_a_step: float | None) -> None:
        if entry.evaluating:
            return
        if entry.epoch is not None:
            self._take_epoch(entry, entry.epoch)
        if entry.step is not None and self._is_of_training(entry, entry.step, count):
            self._take_step(entry, entry.step, count)
        if entry.seconds_left is not None:
            self._take_eta(entry, entry.seconds_left, seconds_a_step)

    def _take_epoch(self, entry: LogEntry, epoch: int) -> None:
        # A bar of epochs counts from 0 whatever the program's own lines do, so it serves only until they come.
        by_bar = entry.is_bar and entry.step is None
        if self._epoch is not None and by_bar != self._epoch_by_bar:
            if by_bar:
                return
            self._epoch, self._from_zero = None, False
        if self._epoch is not None:
            self.has_parts |= epoch <= 1 and epoch + 1 < self._epoch
            self._counts_both_ways |= epoch == 0 and not self._from_zero
        self._from_zero |= epoch == 0
        self._epoch, self._epochs, self._epoch_by_bar = epoch, entry.epochs or self._epochs, by_bar

    def _is_of_training(self, entry: LogEntry, step: int, count: StepCount | None) -> bool:
        """A bar may as well count files, epochs or batches to evaluate."""
        if entry.epoch is not None or "loss" in entry.metrics:
            return not (entry.is_bar and count and entry.epoch is None and not self._fits(step, entry.steps, count))
        if not entry.is_bar:
            return not count or self._fits(step, entry.steps, count)
        before, self._bare_bar = self._bare_bar, (entry.steps, count.step if count else 0)
        # One that moves while the optimizer stands still passes its count by chance.
        moves_alone = before == self._bare_bar and entry.steps != self._steps
        return bool(count and not moves_alone and self._fits(step, entry.steps, count))

    def _fits(self, step: int, steps: int | None, count: StepCount) -> bool:
        in_a_pass = bool(steps) and steps in (count.batches_in_a_pass, self._steps)
        return in_a_pass or (step > 1 and _close(step, count.step))

    def _take_step(self, entry: LogEntry, step: int, count: StepCount | None) -> None:
        # A line with no total, such as one that tells of a save, says nothing new about the one that is known.
        if not entry.steps and self._steps and count:
            return
        # Nor does another counter displace the one that is printed with the loss.
        if self._beside_loss and entry.steps != self._steps and "loss" not in entry.metrics:
            return
        self._beside_loss |= "loss" in entry.metrics
        if entry.steps != self._steps:
            self._scope = None
        elif self._step is not None:
            new_epoch = self._epoch is not None and self._step_epoch is not None and self._epoch > self._step_epoch
            if step < self._step or (new_epoch and step == self._step):
                self._scope = "epoch"
            elif new_epoch and self._scope != "epoch" and (not count or _close(round(step * self._ratio), count.step)):
                self._scope = "run"
        self._ratio = count.step / step if count and step else 1
        self._step, self._steps, self._step_epoch = step, entry.steps, self._epoch
        if self._steps and (
            (count and self._steps == count.batches_in_a_pass)
            or (step == self._steps and (self.pass_ or 0) < (self._epochs or 0))
        ):
            self._scope = "epoch"
        self._scope = self._scope or self._first_guess(entry, count)
        if count and self._steps and self._scope == "epoch":
            epochs_done = round((count.step - step) / self._steps)
            self._agrees = _close(epochs_done * self._steps + step, count.step, self._steps // 2)
            self._from_zero |= self._agrees and epochs_done == self._epoch and self._steps == count.batches_in_a_pass
            self._agrees &= epochs_done + 1 == self.pass_
        else:
            if count and self._scope == "run":
                self._find_earlier_steps(step, count.step)
            self._agrees = not count or _close(step, count.step + self._earlier)

    def _find_earlier_steps(self, printed: int, counted: int) -> None:
        """A counter that starts well ahead of the optimizer, and then keeps its pace, has them in it."""
        printed_first, counted_first = self._first = self._first or (printed, counted)
        keeps_pace = counted - counted_first > 3 and _close(printed - printed_first, counted - counted_first)
        if keeps_pace and printed_first > counted_first and not _close(printed_first, counted_first):
            self._earlier = printed_first - counted_first

    def _first_guess(self, entry: LogEntry, count: StepCount | None) -> Literal["run", "epoch"] | None:
        batches = count.batches_in_a_pass if count else 0
        # A bar with no loss beside it is as often that of an epoch.
        is_bare = entry.is_bar and "loss" not in entry.metrics
        if self._epoch is None and not (self.has_epochs or is_bare or _is_a_pass_of_steps(self._steps, batches)):
            return "run"
        if count and self._step is not None and self._step + 1 < count.step / 2:
            return "epoch"
        if batches and self._steps and self._steps > batches:
            return "run"
        return None

    def _take_eta(self, entry: LogEntry, eta: float, seconds_a_step: float | None) -> None:
        """Some programs print the time that is left of the epoch alone."""
        if not entry.steps or entry.step is None or self._scope == "run":
            self._eta_scope = "run"
        elif seconds_a_step and not self._eta_scope:
            rest = entry.steps - entry.step
            # An estimate from the mean pace includes the wait for the epoch's first batch.
            warm_up = _LONGEST_WARM_UP * max(0, rest - 1) / (entry.step + 1)
            if eta > 2 * (rest + 1) * seconds_a_step + warm_up + 2:
                self._eta_scope = "run"
            elif rest <= entry.steps // 10 and eta < entry.steps * seconds_a_step / 2:
                self._eta_scope = "epoch"
        self._eta = eta

    @property
    def eta(self) -> float | None:
        return self._eta if self._eta_scope == "run" and not self.has_parts else None

    @property
    def pass_(self) -> int | None:
        return None if self._epoch is None or self._counts_both_ways else self._epoch + self._from_zero

    def counters(self, count: StepCount | None) -> dict[str, int]:
        # Counted from 0, "epoch 3/9" is one of nine or of ten.
        passes = None if self._from_zero or self.has_parts else self._epochs
        step, steps = count.step + self._earlier * (self._scope == "run") if count else self._step, None
        if self._steps and self._agrees and self._scope == "run" and not self.has_parts:
            steps = self._steps
        elif self._steps and self._agrees and self._scope == "epoch" and passes and count:
            steps = passes * self._steps
        known = {"step": step, "steps": steps if steps and (step or 0) <= steps else None}
        return {
            name: value for name, value in {**known, "pass_": self.pass_, "passes": passes}.items() if value is not None
        }

    def share(self) -> float | None:
        """Of the whole run, in the program's own units."""
        if not self._steps or self._step is None or self.has_parts:
            return None
        if self._scope == "run":
            return self._step / self._steps
        if self._scope == "epoch" and self._epochs and self._step_epoch is not None:
            done = self._step_epoch + self._from_zero - 1
            return (done + self._step / self._steps) / max(self._epochs, done + 1)
        return None


def _is_a_pass_of_steps(steps: int | None, batches: int) -> bool:
    """With gradients accumulated over a few batches."""
    return bool(batches) and any(steps in (batches // few, -(-batches // few)) for few in (2, 3, 4, 8, 16, 32))


def _close(printed: int, counted: int, most: int | None = None) -> bool:
    """A line arrives a little after its step, and later still through a launcher."""
    return abs(printed - counted) <= 1 + min(counted // 10, counted if most is None else most)
