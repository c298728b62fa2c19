"""Counts optimizer steps, and the samples that they train on. Nothing here touches a tensor."""

from __future__ import annotations

import os
from _thread import get_ident, get_native_id
from contextlib import suppress
from time import monotonic_ns
from typing import Any, Callable

from ..channel import BATCHES_IN_A_PASS, LOADED, LOADING, SAMPLES, SIGNS_OF_WORK, STEP, STEPPED_AT, TAKEN, THREAD
from ..patching import counters, guarded


class Steps:
    def __init__(self) -> None:
        # Each is called once, after the next step.
        self.after_next: list[Callable[[], None]] = []
        # Called with the step's number still unchanged, in each process that trains.
        self.before_first: list[Callable[[], None]] = []
        self.framework = ""
        self.paused = False
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self.taken = 0
        self._begun = False
        self._known: set[int] = set()
        # The optimizer that began the latest step, and those that have joined it.
        self._leader = 0
        self._joined: set[int] = set()
        self._loader = self._drawn = self._batches = self._thread = 0
        # The nanoseconds in each loader, for this step and for the last.
        self._loaded: dict[int, int] = {}
        self._loaded_before: dict[int, int] = {}
        self.after_next.clear()

    @property
    def step(self) -> int:
        return counters.values[STEP]

    def go_to(self, step: int) -> None:
        counters.values[STEP] = step

    def begin(self, framework: str) -> None:
        self._begun, self.framework = not self.paused, framework

    def end(self, instance: object) -> None:
        """Optimizers that take turns, as in a GAN, make one step together. So does one that calls another."""
        if not self._begun:
            return
        self._begun = False
        # Unlike id(), this calls no audit hook.
        optimizer = object.__hash__(instance)
        if optimizer != self._leader and self._joins(optimizer):
            return
        self._leader = optimizer
        if self._joined:
            self._joined.clear()
        if not self.taken:
            self._thread, counters.values[THREAD] = get_ident(), get_native_id()
            for action in (counters.share, *self.before_first):
                guarded(action)()
        self.taken += 1
        values = counters.values
        values[STEP] += 1
        values[SAMPLES] += self._drawn
        values[BATCHES_IN_A_PASS], values[STEPPED_AT], self._drawn = self._batches, monotonic_ns(), 0
        for loader, nanoseconds in self._loaded.items():
            # One that has not fed the last step too was an evaluation's.
            if loader in self._loaded_before:
                values[LOADED] += nanoseconds
        values[TAKEN], self._loaded, self._loaded_before = self.taken, {}, self._loaded
        while self.after_next:
            guarded(self.after_next.pop())()

    def _joins(self, optimizer: int) -> bool:
        joins = optimizer not in self._joined if optimizer in self._known else self.taken == 1
        self._known.add(optimizer)
        self._joined.add(optimizer)
        return joins

    def open_loader(self, loader: Any, batches: Any) -> None:
        """Notes on the iterator what its batches count for. A loader with its own way to batch counts for nothing."""
        size = length = 0
        with suppress(Exception):
            size = int(loader.batch_size or 0) if loader.batch_sampler is None else 0
            size = size or int(loader.batch_sampler.batch_size)
        # The sampler's, since torch's loader takes a call of its own len() as a promise to check.
        with suppress(Exception):
            length = len(loader.batch_sampler) if _is_stock(loader.batch_sampler) else 0
        with suppress(Exception):
            batches._paddlecrew = (id(loader), size, length)

    def draw(self, next_batch: Callable[[Any], Any], batches: Any) -> Any:
        """Only the loader that was drawn from last feeds a step. What came before it was an evaluation."""
        values = counters.values
        # A loader in a thread that prefetches holds nothing up, and one inside another is timed with that.
        holds_up, began = get_ident() == self._thread and not values[LOADING], monotonic_ns()
        if holds_up:
            values[LOADING] = 1
        try:
            batch = next_batch(batches)
        finally:
            if holds_up:
                values[LOADING] = 0
        counters.values[SIGNS_OF_WORK] += 1
        loader, size, self._batches = getattr(batches, "_paddlecrew", (0, 0, 0))
        self._drawn, self._loader = size + (self._drawn if loader == self._loader else 0), loader
        if holds_up:
            self._loaded[loader] = self._loaded.get(loader, 0) + monotonic_ns() - began
        return batch


def _is_stock(sampler: Any) -> bool:
    """A sampler of the program's own may shuffle, or walk its data, to find its length."""
    inner = getattr(sampler, "sampler", None)
    parts = [sampler] if inner is None else [sampler, inner]
    return all(type(part).__len__.__module__.startswith(("paddle.", "torch.")) for part in parts)


steps = Steps()
