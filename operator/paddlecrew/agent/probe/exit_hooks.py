"""Tells how a Python process ends, which its shell may hide from the agent. Every Python process loads this."""

from __future__ import annotations

import _sitebuiltins
import atexit
import os
import sys
import time

from .events import emit, folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable

# multiprocessing soon replaces the arguments with its parent's.
_SPAWNED = "--multiprocessing-fork" in getattr(sys, "argv", ())
_TRACEBACK_CHARACTERS = 6000
_usual_exit, _usual_hard_exit, _clock = sys.exit, os._exit, time.monotonic
_usual_quit: Any = _sitebuiltins.Quitter.__call__
# SIGINT, SIGKILL and SIGTERM.
_ENDING_SIGNALS = (2, 9, 15)
_FENCE_SECONDS = 0.25
_progress = _claim = ""
_VOLUME = tuple(os.path.join(os.environ[name], "") for name in ("DATA_DIR", "OUTPUT_DIR") if name in os.environ)
# The audit events that change a file, and which of their arguments names it.
_CHANGES = {"os.rename": 1, "os.remove": 0, "os.truncate": 0, "shutil.rmtree": 0}


class _Life:
    def __init__(self) -> None:
        self.pid, self.started = os.getpid(), _clock()
        self.announced: set[str] = set()
        # It has raised an exception that nothing caught.
        self.raised = self.watches_shutdown = False
        # The code of its last call of exit, and the frame of the main program.
        self.asked_for = 0
        self.outermost: FrameType | None = None
        self.fenced_at = 0.0


class _Builtin:
    """Stands in for one: it is pickled by its name, and becomes no method when a class holds it."""

    def __init__(self, module: Any, name: str, function: Callable[..., None]) -> None:
        self.__module__, self.__name__, self.__qualname__ = module.__name__, name, name
        self.__doc__, self._function = getattr(module, name).__doc__, function

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


_life = _Life()


def read_attempt() -> None:
    global _progress, _claim
    _progress, _claim = os.environ.get("PADDLECREW_PROGRESS", ""), os.environ.get("PADDLECREW_CLAIM", "")
    _life.started = _clock()


def install() -> None:
    read_attempt()
    sys.addaudithook(_audit)
    atexit.register(_at_exit)
    os.register_at_fork(after_in_child=_life.__init__)  # type: ignore[misc]
    for module, name, ours in ((sys, "exit", _soft_exit), (os, "_exit", _hard_exit)):
        setattr(module, name, _Builtin(module, name, ours))
    _sitebuiltins.Quitter.__call__ = _quit  # type: ignore[assignment,method-assign]


def is_failing() -> bool:
    frame = _life.outermost
    if _life.raised or not (_life.asked_for and frame):
        return _life.raised
    import opcode

    # A main program that has run to its end has caught the exit.
    return not opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def announce(role: str) -> None:
    """From now on it matters how this process ends, even by a signal. It has a `framework`, `reports` or `trains`."""
    if role not in _life.announced:
        _life.announced.add(role)
        _emit("process", role=role)


def script_name() -> str:
    return os.path.basename(sys.argv[0]) if getattr(sys, "argv", None) else ""


def _emit(kind: str, **details: object) -> None:
    script, workers = script_name(), sys.modules.get("multiprocessing.process")
    emit(
        kind,
        name=script if script.lstrip("-") == script != "" else "python",
        parent=os.getppid(),
        pooled=_SPAWNED or bool(getattr(workers, "_parent_process", None)),
        started=_life.started,
        at=_clock(),
        **details,
    )


def _audit(event: str, args: Any) -> None:
    if event in _EVENTS:
        try:
            _see(event, args)
        except Exception:  # It would be raised in the program.
            return


_EVENTS = frozenset(("open", "os.exec", "os.kill", "sys.excepthook", *_CHANGES))


def _see(event: str, args: Any) -> None:
    if event == "open":
        if not args[2] & (os.O_WRONLY | os.O_RDWR):
            return
        if type(args[0]) is str and args[0] == _progress:
            announce("reports")
        else:
            _fence(args[0])
    elif event in _CHANGES:
        _fence(args[_CHANGES[event]])
    elif event == "os.kill":
        if args[1] in _ENDING_SIGNALS and args[0] != os.getpid():
            emit("dismissed", target=args[0], signal=int(args[1]))
    elif event == "os.exec":
        if _life.announced:
            _emit("replaced")
    # With no frame below the hook's, it is the main thread that has ended.
    elif not sys._getframe(1).f_back and not sys.flags.inspect:
        import traceback

        _life.raised = True
        text = "".join(traceback.format_exception(*args[1:]))[-_TRACEBACK_CHARACTERS:]
        _emit("failing", code=130 if isinstance(args[2], KeyboardInterrupt) else 1, traceback=text)


def _fence(path: Any) -> None:
    """Only before a change on the volume, so that nothing else waits for one that hangs."""
    if not _claim or _clock() - _life.fenced_at < _FENCE_SECONDS or isinstance(path, int):
        return
    if os.path.join(os.path.abspath(os.fsdecode(path)), "").startswith(_VOLUME):
        _life.fenced_at = _clock()
        folder, name = os.path.split(_claim)
        if os.listdir(folder) != [name]:
            from .checkpoints.folder_owners import end_if_superseded

            end_if_superseded(_claim)


def _ask_to_exit(status: Any) -> None:
    threading = sys.modules.get("threading")
    if threading and threading.current_thread() is not threading.main_thread():
        return
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    _life.asked_for, _life.outermost = (status if type(status) is int else int(status is not None)) % 256, frame
    # Python calls this by name when the main thread has ended, before any exit handler.
    join_threads = getattr(threading, "_shutdown", None)
    if join_threads and not _life.watches_shutdown:
        _life.watches_shutdown = True

        def shutdown() -> None:
            if is_failing() and not _life.raised:
                _emit("lingering", code=_life.asked_for)
            join_threads()

        vars(threading)["_shutdown"] = shutdown


def _soft_exit(status: Any = None, /) -> None:
    _ask_to_exit(status)
    _usual_exit(status)


def _quit(quitter: object, code: Any = None) -> None:
    _ask_to_exit(code)
    _usual_quit(quitter, code)


def _hard_exit(status: int) -> None:
    if _life.announced and type(status) is int:
        _emit("ending", code=status % 256)
    _usual_hard_exit(status)


def _at_exit() -> None:
    """Python never shows its exit code. So the C library is asked to write it, as one byte, when the process exits."""
    try:
        import ctypes

        libc, pointer = ctypes.CDLL(None), ctypes.c_void_p
        libc.fopen.restype = pointer
        stream = libc.fopen(os.fsencode(os.path.join(folder(), f"{os.getpid()}.exit")), b"we")
        if stream:
            # It is called with the status and this argument, which is what fputc takes.
            libc.on_exit(ctypes.cast(libc.fputc, pointer), pointer(stream))
    except Exception:  # Only glibc has on_exit. Elsewhere an exception or a signal is still seen.
        pass
    _emit("ending", code=None)
