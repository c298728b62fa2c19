"""The times that the programs leave in their folder."""

from pathlib import Path

from tests.cluster import wait_until

PROGRAMS = Path(__file__).with_name("programs")


def last_mark(folder: Path, kind: str, count: int) -> float:
    """Waits for that many of the kind, and takes them away."""
    wait_until(lambda: len(list(folder.glob(f"{kind} *"))) >= count, f"{count} marks of {kind}", timeout=120)
    marks = list(folder.glob(f"{kind} *"))
    for mark in marks:
        mark.unlink()
    return max(float(mark.name.split()[1]) for mark in marks)
