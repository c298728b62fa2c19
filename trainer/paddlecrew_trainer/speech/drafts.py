"""Output files, which appear whole or not at all."""

import contextlib
import filecmp
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.output import explain_write_errors


@contextlib.contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """Gives a file to fill. If it comes out as the target is, the target keeps its date, and staging passes over it."""
    if target.is_dir():
        raise TrainerError("BadArguments", f"{target} is a folder; name a file to write")
    if target.exists() and not target.is_file():  # Such as /dev/stdout.
        yield target
        return
    with explain_write_errors(target):
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".draft-{secrets.token_hex(4)}{target.suffix}")
        draft.touch()
        try:
            yield draft
            if not (target.exists() and filecmp.cmp(draft, target, shallow=False)):
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def refuse_overwriting(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    existing = [output for output in outputs if output.exists()]
    for path in inputs if existing else ():
        for output in existing:
            if path.exists() and output.samefile(path):
                raise TrainerError("BadArguments", f"{output} is one of the inputs; name another file to write")
