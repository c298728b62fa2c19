"""What the doctor tries inside a pod. It is sent there as source, so it has only the standard library of Python 3.8.

Each line of stdin names a function and its arguments, and each line of stdout has the result or the error.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import shutil
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any

_WORDS = b"paddlecrew"
# Open for as long as the session lasts, or until `clear`.
_held = contextlib.ExitStack()


def enter(folder: str, make: bool) -> None:
    """The trials of a volume work in this folder, and `clear` removes it only if this process has made it."""
    if make:
        if os.path.lexists(folder):
            raise FileExistsError(f"{folder} exists already")
        os.mkdir(folder)
        _held.callback(shutil.rmtree, folder, ignore_errors=True)
    _held.callback(os.chdir, os.getcwd())
    os.chdir(folder)


def clear() -> None:
    _held.close()


def write(name: str, text: str) -> None:
    Path(f"{name}.new").write_text(text)
    os.replace(f"{name}.new", name)


def read(name: str) -> str:
    return Path(name).read_text()


def create(name: str) -> bool:
    """Whether it was the first to make a file or a folder of that name."""
    made = False
    with contextlib.suppress(FileExistsError):
        os.close(os.open(f"{name}.file", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        made = True
    with contextlib.suppress(FileExistsError):
        os.mkdir(f"{name}.folder")
        made = True
    return made


def lock(name: str) -> bool:
    """Whether it got the lock, which it then keeps."""
    import fcntl  # Windows, where the client may run, has none.

    descriptor = os.open(name, os.O_RDWR | os.O_CREAT, 0o666)
    _held.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def replace_file() -> bool:
    write("replaced", "old")
    write("replaced", "new")
    return read("replaced") == "new" and not os.path.exists("replaced.new")


def replace_at_once() -> bool:
    write("swapped", "0")
    done, missed = threading.Event(), threading.Event()

    def look() -> None:
        while not done.is_set():
            if not os.path.exists("swapped"):
                missed.set()

    thread = threading.Thread(target=look)
    thread.start()
    try:
        for number in range(20):
            write("swapped", str(number))
    finally:
        done.set()
        thread.join()
    return not missed.is_set()


def rename_folder() -> bool:
    os.makedirs("draft/inner")
    Path("draft/inner/file").write_bytes(_WORDS)
    os.rename("draft", "published")
    return Path("published/inner/file").read_bytes() == _WORDS and not os.path.exists("draft")


def remove_folder() -> bool:
    os.makedirs("old/inner")
    Path("old/inner/file").write_bytes(_WORDS)
    shutil.rmtree("old")
    return not os.path.lexists("old")


def create_exclusively() -> bool:
    return create("once") and not create("once")


def sync() -> bool:
    with open("synced", "wb", buffering=0) as file:
        file.write(_WORDS)
        os.fsync(file.fileno())
    return True


def change_file() -> bool:
    for mode, content in (("wb", b"ab"), ("ab", b"c"), ("r+b", b"x")):
        with open("changed", mode) as file:
            file.write(content)
    return read("changed") == "xbc"


def touch() -> bool:
    Path("touched").write_bytes(_WORDS)
    before = os.stat("touched").st_mtime_ns
    for _ in range(50):  # Some volumes count in whole seconds.
        os.utime("touched")
        if os.stat("touched").st_mtime_ns != before:
            return True
        time.sleep(0.05)
    return False


def map_file() -> bool:
    Path("mapped").write_bytes(_WORDS)
    with open("mapped", "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return mapped[:] == _WORDS


def link_symbolically() -> bool:
    Path("target").write_bytes(_WORDS)
    os.symlink("target", "symbolic")
    return os.path.islink("symbolic") and Path("symbolic").read_bytes() == _WORDS


def link() -> bool:
    Path("first").write_bytes(_WORDS)
    os.link("first", "second")
    return Path("second").read_bytes() == _WORDS


def listen(address: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = _held.enter_context(socket.create_server((address, port), family=family))

    def accept() -> None:
        """Or its queue would fill up, and it would then drop connections just as a policy does."""
        while server.fileno() >= 0:
            with contextlib.suppress(OSError):
                server.accept()[0].close()

    threading.Thread(target=accept, daemon=True).start()
    return int(server.getsockname()[1])


def connect(address: str, port: int, seconds: float) -> bool:
    try:
        socket.create_connection((address, port), seconds).close()
    except OSError:
        return False
    return True


def serve() -> None:
    with _held:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            answer: dict[str, Any]
            try:
                answer = {"result": globals()[name](*arguments)}
            except OSError as error:
                answer = {"error": error.strerror or str(error)}
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
