"""The helper pod's own process, given MARKER and SECONDS. It ends the pod once it has been unused for that long."""

import fcntl
import os
import signal
import sys
import time

# The first client has to learn that the pod runs, and then to connect.
_FIRST_SECONDS = 60


def keep(in_use: str, idle_seconds: float) -> None:
    # PID 1 ignores a signal that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    deadline, seen = time.monotonic() + _FIRST_SECONDS, 0.0
    while True:
        time.sleep(min(1, idle_seconds / 4))
        if not os.path.exists(in_use):
            if time.monotonic() > deadline:
                return
            continue
        with open(in_use, "a") as marker:
            try:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                busy = False
            except BlockingIOError:
                busy = True
            # A short session may come and go between two looks.
            touched = os.path.getmtime(in_use)
            if busy or touched != seen:
                deadline, seen = time.monotonic() + idle_seconds, touched
            elif time.monotonic() > deadline:
                os._exit(0)  # With the lock held, so that no session starts only to be killed.


if __name__ == "__main__":
    keep(sys.argv[1], float(sys.argv[2]))
