"""Lets one of many processes build a file, on any number of machines, while the others wait for it.

Whoever makes a numbered folder has the turn. If that builder falls silent the next number is taken, so neither a dead
nor a frozen one holds the others up. Two may then build at once, which is safe, since each has its own scratch folder.
"""

import contextlib
import itertools
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from paddlecrew_trainer.storage import lease
from paddlecrew_trainer.storage.atomic_write import explain_write_errors

_SECONDS_BETWEEN_LOOKS = 0.05


@contextlib.contextmanager
def build_lock(target: Path) -> Iterator[Path | None]:
    """Gives an empty folder beside the target. Or None, after waiting for another builder, who may have made it."""
    with explain_write_errors(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
        passed: list[Path] = []
        for turn in (target.with_name(f".{target.name}-draft-{number}") for number in itertools.count()):
            try:
                turn.mkdir()
                builder = lease.Lease(turn)
                break
            except (FileExistsError, FileNotFoundError) as error:
                # A turn that is still empty may be cleared away, and then its lease is what fails.
                if isinstance(error, FileNotFoundError) and error.filename == str(turn):
                    raise
                if _wait_for_turn(turn):
                    yield None
                    return
                passed.append(turn)
        try:
            _scratch_folder(builder.file).mkdir()
            yield _scratch_folder(builder.file)
        finally:
            shutil.rmtree(_scratch_folder(builder.file), ignore_errors=True)
            builder.close()
            for each in (turn, *passed):
                _clear(each)


def _wait_for_turn(turn: Path) -> bool:
    """Whether the turn has ended. False if its builder has died or fallen silent."""
    deadline = time.monotonic() + lease.LEASE_SECONDS
    while turn.is_dir() and time.monotonic() < deadline:
        if files := lease.lease_files(turn):
            if lease.is_renewed(files[0]):
                deadline = time.monotonic() + lease.LEASE_SECONDS
            elif files[0].exists():
                return False
        else:  # It is just beginning or ending.
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    return not (turn.exists() or turn.is_symlink())


def _clear(turn: Path) -> None:
    with contextlib.suppress(OSError):
        for file in filter(lease.is_abandoned, lease.lease_files(turn)):
            shutil.rmtree(_scratch_folder(file), ignore_errors=True)
            file.unlink()
        turn.rmdir()


def _scratch_folder(file: Path) -> Path:
    return file.with_name(f"for-{file.name}")
