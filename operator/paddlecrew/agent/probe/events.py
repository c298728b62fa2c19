"""Sends the agent an event. Every Python process loads this, so it imports little until there is one."""

import os

from . import once_running

_folder = ""


def read_attempt() -> None:
    global _folder
    _folder = os.environ["PADDLECREW_FACTS"]


read_attempt()


def folder() -> str:
    return _folder


def emit(kind: str, **details: object) -> None:
    once_running(lambda: _write(kind, details))


def _write(kind: str, details: "dict[str, object]") -> None:
    try:
        import json

        line = json.dumps({"kind": kind, "pid": os.getpid(), **details}) + "\n"
        # As channel.py has it, which is slower to import.
        with open(os.path.join(_folder, "events.jsonl"), "ab", buffering=0) as file:
            file.write(line.encode())
    except Exception:  # The program may have a json.py of its own, or run as another user.
        pass
