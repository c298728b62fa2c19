"""Both ends of a session send lines of JSON, with bytes in base64."""

from __future__ import annotations

import json
import sys
import threading
from base64 import b64encode
from contextlib import suppress

_sending = threading.Lock()


def line_of(**message: object) -> bytes:
    return json.dumps(message, default=lambda data: b64encode(data).decode()).encode() + b"\n"


def tell_client(**message: object) -> None:
    # There is still tidying up to do when it has gone.
    with _sending, suppress(OSError):
        sys.stdout.buffer.write(line_of(**message))
        sys.stdout.buffer.flush()
