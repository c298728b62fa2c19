"""Writes into a folder that the user named, where a file of the same name may be the user's own."""

import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage.output_folder import explain_write_errors


def write_files(contents: Mapping[Path, bytes], is_ours: Callable[[Path], bool] = lambda _: False) -> None:
    """Writes none if one is in the way. A file that already has its content is left as it is."""
    changed = {path: content for path, content in contents.items() if not _holds(path, content)}
    for path in changed:
        check_replaceable(path, is_ours)
    for path, content in changed.items():
        with explain_write_errors(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Half a file could not be told from the user's.
            temp = path.with_name(f".draft-{secrets.token_hex(4)}")
            try:
                temp.write_bytes(content)
                temp.replace(path)
            finally:
                temp.unlink(missing_ok=True)


def check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if os.path.lexists(path) and (path.is_symlink() or not path.is_file() or not is_ours(path)):
        raise TrainerError(
            "OutputOccupied", f"{path} exists, and is not what this command writes; move it away, or write elsewhere"
        )


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
