"""One node: a User Mode Linux kernel, which is a plain process. Kubelets and runtimes run nowhere else."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.programs import CHECKOUT, Daemons
from tests.cluster.real import network
from tests.cluster.waiting import wait_until

BUILD = CHECKOUT / ".tools/real"
# The bare disk, with the images unpacked.
DISK = BUILD / "nodes.img"
_MEMORY, _KUBELET_DISK = "2560M", "4G"


def _core_of(node: int) -> int:
    """Each system call in a guest wakes its kernel, which is five times quicker on the same core."""
    cores, worker = sorted(os.sched_getaffinity(0)), int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    return cores[(node + worker) % len(cores)]


def allow_large_processes() -> None:
    """Each page of a guest's process may be a mapping here, so the usual limit kills it at about 256 MiB.

    No namespace has a limit of its own. Newer distributions have this one anyway.
    """
    limit, wanted = Path("/proc/sys/vm/max_map_count"), 2**20
    if int(limit.read_text()) < wanted:
        print(f"Raising vm.max_map_count to {wanted}, until this machine restarts", file=sys.stderr)
        limit.write_text(str(wanted))


class Guest:
    def __init__(self, number: int, state: Path, daemons: Daemons, keeps_changes: bool = False) -> None:
        """It sees `state/host` as /host. Unless it `keeps_changes`, what it writes goes to a file of its own."""
        self.number, self.name = number, f"node-{number}"
        self._state, self._daemons = state, daemons
        self._disk = str(DISK) if keeps_changes else f"{state / self.name}.cow,{DISK}"
        self._kubelet_disk = state / f"{self.name}.kubelet"
        subprocess.run(
            ["mke2fs", "-q", "-t", "ext4", self._kubelet_disk, _KUBELET_DISK], check=True, capture_output=True
        )
        self.is_on = self.is_frozen = False

    def power_on(self) -> None:
        kernel = [
            str(BUILD / "uml/usr/bin/linux.uml"),
            f"mem={_MEMORY}",
            f"ubd0={self._disk}",
            f"ubd1={self._kubelet_disk}",
            "root=/dev/ubda",
            "init=/init",
            f"node={self.number}",
            f"hostfs={self._state / 'host'}",
            f"uml_dir={self._state}",
            "con=null",
            "ssl=null",
            "con0=null,fd:1",
            *network.interfaces_of(self.number),
        ]
        # In a pid namespace, one signal ends all its processes. Its console cannot be a file.
        command = ["unshare", "--pid", "--kill-child", "sh", "-c", '"$@" 2>&1 | cat', "sh", *kernel]
        self._daemons.start(self.name, ["taskset", "--cpu-list", str(_core_of(self.number)), *command])
        self.is_on = True

    def power_off(self) -> None:
        pids = self._pids()
        self._daemons.stop(self.name)
        wait_until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in pids), f"{self.name} to be off")
        self.is_on = self.is_frozen = False

    def freeze(self, frozen: bool) -> None:
        """Stopping the kernel's own thread is enough, since each of its processes waits for it sooner or later."""
        for pid in self._pids():
            with suppress(OSError):
                if "\nTracerPid:\t0\n" in Path(f"/proc/{pid}/status").read_text():
                    os.kill(pid, signal.SIGSTOP if frozen else signal.SIGCONT)
        self.is_frozen = frozen

    def _pids(self) -> list[int]:
        inside, pids = os.readlink(f"/proc/{self._daemons.pid(self.name)}/ns/pid_for_children"), []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                pids += [int(pid)] * (os.readlink(f"/proc/{pid}/ns/pid") == inside)
        return pids

    def wait_for_boot(self) -> None:
        def answers() -> bool:
            self._daemons.check()
            with suppress(OSError):
                return self.run("echo up") == b"up\n"
            return False

        wait_until(answers, f"{self.name} to boot", timeout=900, interval=0.5)

    def run(self, script: str) -> bytes:
        """Runs it in bash, and raises OSError if its last command fails."""
        with socket.create_connection((network.address_of(self.number, "console"), 23), timeout=240) as console:
            console.sendall(f"eval {shlex.quote(script)} 2>&1 < /dev/null; printf '\\0%s' $?; exit\n".encode())
            output, _, code = console.makefile("rb").read().rpartition(b"\0")
        if code != b"0":
            raise OSError(f"{script} failed on {self.name}: {output.decode(errors='replace')}")
        return output

    def processes(self, namespace: str, pod: str | None) -> list["GuestProcess"]:
        """Those of the pods' own containers, by what containerd has told runc."""
        marks = ['container-type":"container"', f'sandbox-namespace":"{namespace}"', f'sandbox-name":"{pod or ""}']
        checks = " && ".join(f"$config == *{shlex.quote(mark)}*" for mark in [*marks[:2], marks[2] + '"' * bool(pod)])
        pids = self.run(f"""
            for bundle in /run/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
                read -r config < $bundle/config.json
                [[ {checks} ]] || continue
                for group in /sys/fs/cgroup/kubepods/{{,*/}}pod*/${{bundle##*/}}; do
                    while read -r pid; do echo $pid; done < $group/cgroup.procs
                done
            done 2> /dev/null; true""")
        return [GuestProcess(self, pid) for pid in sorted(map(int, pids.split()))]


@dataclass(frozen=True)
class GuestProcess:
    guest: Guest
    pid: int

    def read(self, name: str) -> bytes:
        return self.guest.run(f"cat {shlex.quote(f'/proc/{self.pid}/{name}')}")

    def kill(self, number: int) -> None:
        self.guest.run(f"kill -{int(number)} {self.pid}")

    @property
    def cgroup(self) -> str:
        return "/sys/fs/cgroup" + self.read("cgroup").decode().strip().removeprefix("0::")
