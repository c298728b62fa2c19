"""A container as a bubblewrap command line."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from tests.cluster.node import rootfs
from tests.cluster.node.volumes import Mount

DEFAULT_SHM_BYTES = 64 << 20


@dataclass(frozen=True)
class Sandbox:
    command: list[str]
    variables: dict[str, str]
    working_dir: str
    hostname: str
    uid: int
    gid: int
    read_only_root: bool
    mounts: list[Mount]

    def arguments(self) -> list[str]:
        arguments = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1"]
        arguments += ["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", self.hostname]
        arguments += ["--uid", str(self.uid), "--gid", str(self.gid)]
        arguments += ["--proc", "/proc", "--dev", "/dev", "--dir", "/root"]
        arguments += ["--perms", "1777", "--dir" if self.read_only_root else "--tmpfs", "/tmp"]
        for link, target in rootfs.links().items():
            arguments += ["--symlink", target, link]
        mounts = {PurePosixPath("/", m.target): m for m in [Mount("/dev/shm", DEFAULT_SHM_BYTES), *self.mounts]}
        for path, mount in sorted(mounts.items(), key=lambda item: item[0].parts):  # Parents first.
            if isinstance(mount.source, int):
                arguments += ["--size", str(mount.source), "--perms", "1777", "--tmpfs", str(path)]
                arguments += ["--remount-ro", str(path)] if mount.read_only else []
            else:
                arguments += ["--ro-bind" if mount.read_only else "--bind", str(mount.source), str(path)]
        arguments += ["--dir", self.working_dir, "--chdir", self.working_dir]
        # The uid is only a mapping and owns everything, so a read-only root stands in for one that root owns.
        if self.read_only_root or self.uid != 0:
            arguments += ["--remount-ro", "/"]
        return [*arguments, "--", *self.command]
