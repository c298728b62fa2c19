"""What stands in for every image: the host's /usr, the checkout and its Python, all read-only."""

import functools
import sys
from pathlib import Path

from tests.cluster.node.faults import Image
from tests.cluster.node.volumes import Mount
from tests.cluster.programs import CHECKOUT

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TOP_LEVEL = [Path("/", name) for name in ("bin", "sbin", "lib", "lib64")]
HOST = ["/usr", "/sys", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/services", "/etc/protocols"]
ETC = {
    "passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
    "group": "root:x:0:\nnogroup:x:65534:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",  # No look-up leaves the machine.
}
WITHOUT_PYTHON = "/opt/no-python"


@functools.cache
def links() -> dict[str, str]:
    return {str(path): str(path.readlink()) for path in TOP_LEVEL if path.is_symlink()}


@functools.cache
def mounts(state: Path, image: Image) -> list[Mount]:
    wanted = {*map(Path, HOST), CHECKOUT, *_python_folders(), *(path for path in TOP_LEVEL if not path.is_symlink())}
    covered = wanted | set(TOP_LEVEL)
    result = [Mount(str(path), path, True) for path in wanted if path.exists() and not covered & set(path.parents)]
    for name, text in ETC.items():
        if not (state / name).exists():
            (state / name).write_text(text)
        result.append(Mount(f"/etc/{name}", state / name, True))
    if not image.python:
        result.append(Mount(WITHOUT_PYTHON, _programs_without_python(state), True))
    return result


def variables(image: Image, uid: int) -> dict[str, str]:
    return {
        "PATH": f"{sys.prefix}/bin:{SYSTEM_PATH}" if image.python else WITHOUT_PYTHON,
        "HOME": "/root" if uid == 0 else "/",
        "NVIDIA_VISIBLE_DEVICES": "all",  # As in every CUDA image.
    }


def _python_folders() -> set[Path]:
    """The environment's `python` may reach the real one through several links."""
    folders = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve()}
    step = Path(sys.executable)
    while step.is_symlink():
        target = step.readlink()
        step = target if target.is_absolute() else step.parent.resolve() / target
        if ".." not in step.parts and step.parent not in TOP_LEVEL:
            folders.add(step.parent)
    return folders


@functools.cache
def _programs_without_python(state: Path) -> Path:
    folder = state / "no-python"
    folder.mkdir()
    programs = {path.name: path for source in ("/bin", "/usr/bin") for path in Path(source).iterdir()}
    for name, path in programs.items():
        if not name.startswith("python"):
            (folder / name).symlink_to(path)
    return folder
