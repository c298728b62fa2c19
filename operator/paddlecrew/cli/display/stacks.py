"""A job's stacks as text."""

from collections.abc import Iterator
from itertools import groupby

from paddlecrew.client.inspection.stacks import Stack, Stacks
from paddlecrew.coordinator.status.indexes import abridge_indexes
from paddlecrew.coordinator.text import count

from .files import shown


def paragraphs(stacks: Stacks, all_threads: bool) -> Iterator[str]:
    for stack in stacks.groups:
        if stack.main_thread or all_threads:
            frames = [f'  File "{each.file}", line {each.line or "?"}, in {each.function}' for each in stack.frames]
            yield "\n".join([f"{_title(stack)}:", *map(shown, frames or ["  (no Python frame)"])])
    if hidden := sum(len(each.ranks) for each in stacks.groups if not (each.main_thread or all_threads)):
        yield f"--threads shows {count(hidden, 'more thread')}."
    if stacks.missing:
        lines = (
            f"  {'a child process of ' * each.child}{_names(each.ranks)}: {each.reason}" for each in stacks.missing
        )
        yield "\n".join(["No stack from:", *map(shown, lines)])


def _title(stack: Stack) -> str:
    number, names = len(stack.ranks), _names(stack.ranks)
    if not stack.main_thread:
        return f"{count(number, 'other thread')} {'in child processes ' * stack.child}of {names}"
    if stack.child:
        return f"{number} child process{'es' * (number > 1)} of {names}"
    ranks = len(set(stack.ranks))
    return f"{names} ({ranks} ranks)" if ranks > 1 else names


def _names(ranks: list[str]) -> str:
    """As in trainer 0-2,5 and pserver 0."""
    by_role = groupby((rank.rpartition("-") for rank in ranks), lambda parts: parts[0])
    return " and ".join(f"{role} {abridge_indexes({int(each[2]) for each in parts})}" for role, parts in by_role)
