"""Installed as a rank's sitecustomize, so that a signal makes a stalled Python write its stacks.

Paddle takes over every signal that PYTHONFAULTHANDLER would use. The hook leaves sys.path, and runs the image's
own sitecustomize in its place. Any Python that a rank starts reads this file, so the syntax is plain.
"""

import os
import sys

# A real-time signal that nothing else uses.
SIGNAL = 61


def _install():  # type: () -> None
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    try:
        import faulthandler

        faulthandler.register(SIGNAL, open(os.environ["PADDLECREW_STACK"], "a"))  # noqa: SIM115
    except (ImportError, KeyError, OSError):
        pass
    hook = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    finally:
        # If the image has none, site ignores the ImportError, as it would without us.
        sys.modules.setdefault("sitecustomize", hook)


if __name__ == "sitecustomize":
    _install()
