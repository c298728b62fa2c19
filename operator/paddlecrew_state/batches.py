"""A loader's batches, pass after pass, from the place that the state has reached."""

from __future__ import annotations

from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Iterable, Iterator

from .errors import StateError
from .frameworks import Framework, PyTorch


@dataclass
class Place:
    epoch: int = 0
    # The batches that this rank has drawn in it.
    drawn: int = 0
    # The random state from which the pass was shuffled, and that of the loader's own generator.
    shuffled_from: dict[str, Any] = field(default_factory=dict)
    generator: bytes | None = None


class Rest:
    """A batch sampler that gives what is left of a pass. Persistent workers keep the first that they get."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.batches: Iterator[Any] = iter(())

    def __iter__(self) -> Iterator[Any]:
        return self.batches

    def __len__(self) -> int:
        return len(self.sampler)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("sampler"), name)


def batches_of(loader: Iterable[Any], place: Place, epochs: int | None, framework: Framework) -> Iterator[Any]:
    sampler = getattr(loader, "batch_sampler", None)
    has_order = sampler is not None and not framework.is_stream(getattr(loader, "dataset", None))
    rest = Rest(sampler) if has_order else None
    while epochs is None or place.epoch < epochs:
        for each in (loader, getattr(loader, "dataset", None), sampler, getattr(sampler, "sampler", None)):
            if hasattr(each, "set_epoch"):
                each.set_epoch(place.epoch)  # type: ignore[union-attr]
        with _as_at_its_start(place, loader, framework):
            batches = (
                _skip_indexes(loader, rest, place.drawn) if rest is not None else _skip_batches(loader, place.drawn)
            )
        for batch in batches:
            place.drawn += 1
            yield batch
        if not place.drawn:
            raise StateError("the loader gives no batch; a generator can be read only once, so give what makes it")
        place.epoch, place.drawn = place.epoch + 1, 0


@contextmanager
def _as_at_its_start(place: Place, loader: Any, framework: Framework) -> Iterator[None]:
    """A pass that has begun is shuffled again from the same random state, which leaves the present one as it is."""
    now = framework.random_state()
    generator = getattr(getattr(loader, "sampler", None), "generator", None) or getattr(loader, "generator", None)
    own = (
        framework.as_bytes(generator.get_state, generator.set_state)
        if isinstance(framework, PyTorch) and generator
        else None
    )
    if not place.drawn:
        place.shuffled_from, place.generator = now, own[0]() if own else None
        yield
        return
    framework.set_random_state(place.shuffled_from)
    if own and place.generator:
        own[1](place.generator)
    yield
    framework.set_random_state(now)


def _skip_indexes(loader: Iterable[Any], rest: Rest, count: int) -> Iterator[Any]:
    """It loads nothing that it skips. Samplers shuffle at their first batch, which Paddle would draw in a thread."""
    order = iter(rest.sampler)
    rest.batches = islice(chain(list(islice(order, 1)), order), count, None)
    # PyTorch's loader refuses to have it set.
    vars(loader)["batch_sampler"] = rest
    try:
        return iter(loader)
    finally:
        vars(loader)["batch_sampler"] = rest.sampler


def _skip_batches(loader: Iterable[Any], count: int) -> Iterator[Any]:
    batches = iter(loader)
    for _ in islice(batches, count):
        pass
    return batches
