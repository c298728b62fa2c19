"""Installed as a rank's sitecustomize. It leaves sys.path, and runs the image's own sitecustomize in its place.

Any Python that a rank starts reads this file, so the syntax is plain and the types are comments.
"""

import os
import sys

# A real-time signal that nothing else uses: Paddle takes over every one that PYTHONFAULTHANDLER would.
STACK_SIGNAL = 61
_MASTER_SECONDS = 300


def _write_stacks_on_signal():  # type: () -> None
    try:
        import faulthandler

        faulthandler.register(STACK_SIGNAL, open(os.environ["PADDLECREW_STACK"], "a"))  # noqa: SIM115
    except (ImportError, KeyError, OSError):
        pass


def _wait_for_master():  # type: () -> None
    import socket
    import time

    host, _, port = os.environ.get("PADDLE_MASTER", "").rpartition(":")
    deadline = time.time() + _MASTER_SECONDS
    # More ranks ask less often, so that together they do not flood rank 0's node.
    pause = 0.01 + int(os.environ.get("RANK_SIZE", "1")) / 10000.0
    while port.isdigit() and os.environ.get("PADDLE_TRAINER_ID", "0") != "0" and time.time() < deadline:
        try:
            socket.create_connection((host, int(port)), 1).close()
            return
        except ConnectionRefusedError:
            time.sleep(pause)
        except OSError:
            return


def _send_at_once():  # type: () -> None
    """Paddle sends each request in pieces and leaves Nagle's algorithm on, which costs 40 ms for each."""
    import socket

    port = os.environ.get("PADDLE_MASTER", "").rpartition(":")[2]
    # With a default timeout, even a copy would turn the socket non-blocking.
    for name in os.listdir("/proc/self/fd") if socket.getdefaulttimeout() is None else ():
        try:
            if os.readlink("/proc/self/fd/" + name).startswith("socket:"):
                with socket.fromfd(int(name), socket.AF_INET, socket.SOCK_STREAM) as copy:
                    if str(copy.getpeername()[1]) == port:
                        copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, LookupError):
            pass


class _BeforeRendezvous:
    """Takes the waits out of Paddle's rendezvous. A rank that connects before rank 0 listens would sleep 3 s.

    It finds no module: it only notices that Paddle's core has been loaded.
    """

    def find_spec(self, name, *_):  # type: (str, object) -> None
        if name != "paddle.distributed":
            return
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        core = sys.modules.get("paddle.base.core")
        connect = getattr(core, "create_or_get_global_tcp_store", None)
        if not core or not connect:
            return

        def connect_when_listening():  # type: () -> object
            vars(core)["create_or_get_global_tcp_store"] = connect
            _wait_for_master()
            store = connect()
            _send_at_once()
            return store

        vars(core)["create_or_get_global_tcp_store"] = connect_when_listening


def _install():  # type: () -> None
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if sys.version_info[0] >= 3:  # noqa: UP036
        _write_stacks_on_signal()
        sys.meta_path.insert(0, _BeforeRendezvous())
    hook = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    finally:
        # If the image has none, site ignores the ImportError, as it would without us.
        sys.modules.setdefault("sitecustomize", hook)


if __name__ == "sitecustomize":
    _install()
