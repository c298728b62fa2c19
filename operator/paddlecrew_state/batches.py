"""A loader's batches, pass after pass, from the place that the state has reached."""

from __future__ import annotations

from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Callable, Iterable, Iterator

from .errors import StateError
from .frameworks import Framework, PyTorch

_REST = "_paddlecrew_rest"


@dataclass
class Place:
    epoch: int = 0
    # The batches that this rank has drawn in it.
    drawn: int = 0
    # The random state from which the pass was shuffled, and that of the loader's own generator.
    shuffled_from: dict[str, Any] = field(default_factory=dict)
    generator: bytes | None = None
    # The loader is a new one, which has yet to get that generator's state.
    is_restored: bool = False


class Rest:
    """A batch sampler that gives what is left of a pass, while it has that. Persistent workers keep it for good."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.batches: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self.batches or iter(self.sampler)

    def __len__(self) -> int:
        return len(self.sampler)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("sampler"), name)


def batches_of(loader: Iterable[Any], place: Place, epochs: int | None, framework: Framework) -> Iterator[Any]:
    sampler, dataset = getattr(loader, "batch_sampler", None), getattr(loader, "dataset", None)
    samplers = sampler, getattr(loader if sampler is None else sampler, "sampler", None)
    rest = _rest_of(loader, sampler) if sampler is not None and not framework.is_stream(dataset) else None
    get_generator, set_generator = _own_generator((*samplers, loader), framework)
    while epochs is None or place.epoch < epochs:
        if place.generator and (place.drawn or place.is_restored):
            set_generator(place.generator)
        place.is_restored, place.generator = False, get_generator()
        for each in (loader, dataset, *samplers):
            if hasattr(each, "set_epoch"):
                each.set_epoch(place.epoch)  # type: ignore[union-attr]
        with _as_at_its_start(place, framework):
            batches = (
                _skip_indexes(loader, rest, place.drawn) if rest is not None else _skip_batches(loader, place.drawn)
            )
        for batch in batches:
            place.drawn += 1
            yield batch
        if not place.drawn:
            raise StateError("the loader gives no batch; a generator can be read only once, so give what makes it")
        place.epoch, place.drawn, place.generator = place.epoch + 1, 0, get_generator()


def _rest_of(loader: Any, sampler: Any) -> Rest:
    """One for the loader's life. Persistent workers that have begun without it must start again."""
    if _REST not in vars(loader):
        vars(loader)[_REST] = Rest(sampler)
        if getattr(loader, "persistent_workers", False) or getattr(loader, "_persistent_workers", False):
            loader._iterator = None
    rest: Rest = vars(loader)[_REST]
    rest.sampler = sampler
    return rest


def _own_generator(
    owners: tuple[Any, ...], framework: Framework
) -> tuple[Callable[[], bytes | None], Callable[[bytes], None]]:
    for owner in owners:
        generator: Any = getattr(owner, "generator", None)
        if isinstance(framework, PyTorch) and isinstance(generator, framework.module.Generator):
            return framework.as_bytes(generator.get_state, generator.set_state)
    return lambda: None, lambda _: None


@contextmanager
def _as_at_its_start(place: Place, framework: Framework) -> Iterator[None]:
    """A pass that has begun is shuffled again from the same random state, which leaves the present one as it is."""
    now = framework.random_state()
    if not place.drawn:
        place.shuffled_from = now
        yield
        return
    framework.set_random_state(place.shuffled_from)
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
        vars(loader)["batch_sampler"], rest.batches = rest.sampler, None


def _skip_batches(loader: Iterable[Any], count: int) -> Iterator[Any]:
    batches = iter(loader)
    for _ in islice(batches, count):
        pass
    return batches
