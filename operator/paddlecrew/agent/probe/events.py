"""Sends the agent an event. Every Python process loads this, so it imports little until there is one."""

import os

FOLDER = os.environ["PADDLECREW_FACTS"]
# As channel.py has it, which is slower to import.
_EVENTS = os.path.join(FOLDER, "events.jsonl")


def emit(kind: str, **details: object) -> None:
    try:
        import json

        line = json.dumps({"kind": kind, "pid": os.getpid(), **details}) + "\n"
        with open(_EVENTS, "ab", buffering=0) as file:
            file.write(line.encode())
    except Exception:  # The program may have a json.py of its own, or run as another user.
        pass
