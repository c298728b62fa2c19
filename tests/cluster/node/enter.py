"""enter.py PID FOLDER COMMAND...: runs a command in the container of process PID.

A script of its own, because only a process with one thread may join a user namespace.
"""

import ctypes
import fcntl
import os
import signal
import sys

NS_GET_USERNS = 0xB701
PR_CAPBSET_DROP = 24
libc = ctypes.CDLL(None, use_errno=True)


def join(namespace: int) -> None:
    if libc.setns(namespace, 0):
        raise OSError(ctypes.get_errno(), "cannot enter the container")


def main(pid: str, folder: str, *command: str) -> None:
    with open("/proc/self/environ", "rb") as file:  # Python adds a locale to os.environ.
        variables = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry)
    user, *others = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "ipc", "uts", "pid", "mnt"))
    # For a uid other than 0, bubblewrap nests a second user namespace in the one that owns the rest.
    owner = fcntl.ioctl(others[0], NS_GET_USERNS)
    for namespace in (owner, *others):
        join(namespace)
    if not os.path.sameopenfile(owner, user):
        join(user)
    for capability in range(64):
        libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if child := os.fork():
        # The container cannot end until this child is reaped, so this process must outlive it.
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGKILL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.close(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        sys.exit(code if code >= 0 else 128 - code)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.setsid()
    os.chdir(folder)
    os.execvpe(command[0], command, variables)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        print(f'OCI runtime exec failed: exec: "{sys.argv[3]}": {error.strerror}', file=sys.stderr)
        sys.exit(128)
