"""Answers `paddlecrew stacks`, which makes an empty file for each request, so that no answer is older than that."""

import faulthandler
import os

# The program may change its variables.
_FOLDER = os.environ.get("PADDLECREW_STACK", "") + ".requests"


def answer(way: str) -> None:
    """It holds the GIL while it reads the frames, so none of them is half made."""
    try:
        for name in os.listdir(_FOLDER):
            if name.startswith(f"{os.getpid()}.{way}."):
                _answer(f"{_FOLDER}/{name}")
    except OSError:  # Nobody has ever asked, or the request has just been taken.
        pass


def _answer(path: str) -> None:
    """The file's removal says that the request is taken, and a NUL that the answer is whole."""
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.unlink(path)
        faulthandler.dump_traceback(descriptor)
        os.write(descriptor, b"\0")
    finally:
        os.close(descriptor)
