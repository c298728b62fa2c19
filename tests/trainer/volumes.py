"""Stand-ins for network volumes: nodes whose locks hold only on themselves, and SMB's rule about open files."""

import contextlib
import errno
import fcntl
import multiprocessing
import os
import signal
from pathlib import Path

from paddlecrew_trainer.storage import lease

FORK = multiprocessing.get_context("fork")


class Running:
    def __init__(self, work, node, shares_locks):
        self._pipe, theirs = FORK.Pipe()

        def run():
            if node:  # Neither sees the other's processes.
                lease._identity = lambda: [node, "1", "1"]
            if not shares_locks:
                fcntl.flock = lambda *_: None
            work(lambda: (theirs.send(None), theirs.recv()))

        self.process = FORK.Process(target=run)
        self.process.start()
        theirs.close()
        self._pipe.recv()

    def freeze(self):
        os.kill(self.process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def finish(self):
        os.kill(self.process.pid, signal.SIGCONT)
        self._pipe.send(None)
        self.process.join()
        assert self.process.exitcode == 0


@contextlib.contextmanager
def running(work, *, node=None, shares_locks=False):
    """Runs `work` in another process, up to its call of the `pause` that it is given. Kills it afterwards."""
    other = Running(work, node, shares_locks)
    try:
        yield other
    finally:
        other.process.kill()
        other.process.join()


def behave_as_smb(monkeypatch):
    """No file that this process or a child has open or mapped can be moved or removed, nor a folder that holds one."""

    def guard(call):
        def guarded(path, *arguments, **options):
            parent = os.readlink(f"/proc/self/fd/{options['dir_fd']}") if options.get("dir_fd") else ""
            whole = Path(os.path.abspath(os.path.join(parent, path)))
            if any(file.is_relative_to(whole) and file.is_file() for file in _files_in_use(str(whole))):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
            return call(path, *arguments, **options)

        return guarded

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, guard(getattr(os, name)))


def _files_in_use(prefix):
    for pid in (os.getpid(), *(child.pid for child in multiprocessing.active_children())):
        names = []
        with contextlib.suppress(OSError):
            names += [line.split(maxsplit=5)[-1] for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
            for link in os.scandir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    names.append(os.readlink(link))
        yield from (Path(name) for name in names if name.startswith(prefix))
