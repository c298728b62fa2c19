"""Installed as a rank's sitecustomize. It leaves sys.path, and runs the image's own sitecustomize in its place.

Any Python that a rank starts reads this file, so the syntax is plain and the types are comments.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

# A real-time signal that nothing else uses: Paddle takes over every one that PYTHONFAULTHANDLER would.
STACK_SIGNAL = 61
# For `paddlecrew stacks`. The handler of the other reads frames that may be half made, which can crash a busy process.
GENTLE_STACK_SIGNAL = 60
_MASTER_SECONDS = 300


def _write_stacks_on_signal():  # type: () -> None
    try:
        import faulthandler

        faulthandler.register(STACK_SIGNAL, open(os.environ["PADDLECREW_STACK"], "a"))  # noqa: SIM115
    except (ImportError, KeyError, OSError):
        pass


def _answer_requests_on_signal():  # type: () -> None
    try:
        import _signal  # type: ignore[import-not-found]

        answer = __import__("paddlecrew_probe.stack_requests", fromlist=["answer"]).answer
        _signal.signal(GENTLE_STACK_SIGNAL, lambda *_: answer("signal"))
        _signal.siginterrupt(GENTLE_STACK_SIGNAL, False)
    except (ImportError, ValueError):  # A subinterpreter has no handlers.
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


def _send_at_once(on):  # type: (bool) -> None
    """Paddle sends each request in pieces and leaves Nagle's algorithm on, which costs 40 ms for each."""
    import socket

    port = os.environ.get("PADDLE_MASTER", "").rpartition(":")[2]
    # With a default timeout, even a copy would turn the socket non-blocking.
    for name in os.listdir("/proc/self/fd") if socket.getdefaulttimeout() is None else ():
        try:
            if os.readlink("/proc/self/fd/" + name).startswith("socket:"):
                with socket.fromfd(int(name), socket.AF_INET, socket.SOCK_STREAM) as copy:
                    if str(copy.getpeername()[1]) == port:
                        copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, on)
        except (OSError, LookupError):
            pass


def _slow_down_after_first_group(gloo):  # type: (Any) -> None
    """Gloo's groups all use the same keys, and only that delay keeps a later one from reading an old address."""
    create = getattr(gloo, "create", None)
    if not create:
        return

    def create_first(*args, **kwargs):  # type: (*Any, **Any) -> Any
        gloo.create = staticmethod(create)
        try:
            return create(*args, **kwargs)
        finally:
            _send_at_once(False)

    gloo.create = staticmethod(create_first)


def _speed_up_rendezvous(core):  # type: (object) -> None
    """A rank that connects before rank 0 listens would sleep 3 s."""
    connect = getattr(core, "create_or_get_global_tcp_store", None)
    if not connect:
        return

    def connect_when_listening():  # type: () -> object
        vars(core)["create_or_get_global_tcp_store"] = connect
        _wait_for_master()
        store = connect()
        _send_at_once(True)
        _slow_down_after_first_group(getattr(core, "ProcessGroupGloo", None))
        return store

    vars(core)["create_or_get_global_tcp_store"] = connect_when_listening


def _name_the_interface(core):  # type: (object) -> None
    """The gloo of parameter-server mode ignores GLOO_SOCKET_IFNAME, and goes by the host's name."""
    gloo = getattr(core, "Gloo", None)
    if gloo and hasattr(gloo, "set_iface"):
        usual = gloo.set_iface
        gloo.set_iface = lambda self, name: usual(self, name or os.environ.get("GLOO_SOCKET_IFNAME", ""))


def _take_back_sigterm():  # type: () -> None
    """Paddle's handler spends 60 ms on a C++ stack that reads like a crash, and displaces the program's own."""
    import contextlib
    import signal

    # Only the main thread may do this. Python knows nothing of Paddle's handler.
    with contextlib.suppress(ValueError):
        handler = signal.getsignal(signal.SIGTERM)
        if handler is not None:
            signal.signal(signal.SIGTERM, handler)


def _prepare_paddles_rendezvous():  # type: () -> None
    core = sys.modules.get("paddle.base.core")
    if core and not vars(core).get("_paddlecrew"):
        vars(core)["_paddlecrew"] = True
        _speed_up_rendezvous(core)
        _name_the_interface(core)


class _Imports:
    """It leaves the finding to the other finders, and only steps in around Paddle and the modules of the probe."""

    def __init__(self, probe):  # type: (Any) -> None
        self._probe = probe
        self._names = {"paddle"}.union(*((probe.HOOKS, probe.SAFEGUARDS) if probe else ()))
        # Another hook may ask all finders in turn, as this one does.
        self._asking = set()  # type: set[str]

    def find_spec(self, name, path=None, target=None):  # type: (str, Any, Any) -> Any
        if name == "paddle.distributed":
            _prepare_paddles_rendezvous()
        # The trainer uses its insides, and so needs the version that it was installed with.
        if name == "paddlecrew_state" and self._probe and "paddlecrew_trainer" not in sys.modules:
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [os.path.dirname(self._probe.__path__[0])])
        if name not in self._names or name in self._asking or self not in sys.meta_path:
            return None
        from importlib.machinery import SourceFileLoader

        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        self._asking.add(name)
        try:
            spec = next(filter(None, specs), None)
        finally:
            self._asking.discard(name)
        if spec and type(spec.loader) is SourceFileLoader:
            self._wrap(name, spec.loader)
        return spec

    def _wrap(self, name, loader):  # type: (str, Any) -> None
        usual = loader.exec_module  # Another hook may have wrapped it too.

        def load(module):  # type: (object) -> None
            # The module keeps its loader, which must stay fit to be pickled.
            if vars(loader).get("exec_module") is load:
                del loader.exec_module
            usual(module)
            if name == "paddle":
                _take_back_sigterm()
            if self._probe:
                self._probe.attach(name, module)

        loader.exec_module = load


def _install():  # type: () -> None
    here = os.path.dirname(__file__)
    try:
        probe = __import__("paddlecrew_probe") if sys.version_info >= (3, 8) else None
    except ImportError:
        probe = None
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if sys.version_info[0] >= 3:  # noqa: UP036
        _write_stacks_on_signal()
        sys.meta_path.insert(0, _Imports(probe))
    if probe and "PADDLECREW_STACK" in os.environ:
        _answer_requests_on_signal()
    if probe and "PADDLECREW_WAITING" in os.environ:
        _stand_by(probe)
        return
    if probe:
        probe.start()
    try:
        _run_the_images_own()
    finally:
        plan = os.environ.get("PADDLECREW_IMPORTS")
        if probe and plan:
            __import__("paddlecrew_probe.standby.recorder", fromlist=["record"]).record(plan)


def _run_the_images_own():  # type: () -> None
    hook = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    finally:
        # If the image has none, site ignores the ImportError, as it would without us.
        sys.modules.setdefault("sitecustomize", hook)


def _stand_by(probe):  # type: (Any) -> None
    def customize():  # type: () -> None
        try:
            _run_the_images_own()
        except ImportError as error:
            if error.name != "sitecustomize":
                raise

    try:
        # No file of the program's may pass for a standard module that the standby needs.
        path = sys.path[:]
        sys.path[:] = [entry for entry in path if probe.is_standard(entry + "/")]
        standby = __import__("paddlecrew_probe.standby.waiting", fromlist=["Standby"]).Standby(path)
        probe.start()
        standby.wait(customize)
    except BaseException:
        # After an error here, Python would go on to run the program.
        sys.excepthook(*sys.exc_info())
        os._exit(1)


if __name__ == "sitecustomize":
    _install()
