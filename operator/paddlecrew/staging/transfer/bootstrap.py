"""The helper's program travels with each session, so an image needs nothing of ours and no version differs."""

import json
from pathlib import Path

from paddlecrew import errors, staging

# Each imports only those before it, and paddlecrew.errors.
_MODULES = (
    "wire",
    "tree",
    "stamps",
    "network_mounts",
    "job_files",
    "scanning",
    "sending",
    "writing",
    "small_files",
    "receiving",
    "file_ops",
    "output_folders",
    "server",
)
# The image's settings must not reach the helper, nor its locale the names of files.
PYTHON = ("python3", "-I", "-S", "-X", "utf8", "-c")
_LOADER = """\
import json, os, sys
if sys.version_info < (3, 8):
    sys.exit("the image's python3 is " + sys.version.split()[0] + ", but 3.8 or later is needed")
sys.modules["remote"] = package = type(sys)("remote")
package.__path__ = []
sources, size = b"", int(sys.argv[1])
while len(sources) < size:  # A buffered read would swallow the first request.
    sources += os.read(0, size - len(sources)) or sys.exit()
for name, source in json.loads(sources):
    sys.modules[name] = module = type(sys)(name)
    module.__package__ = "remote"
    exec(compile(source, name + ".py", "exec"), vars(module))
module.main(*sys.argv[2:])
"""


def _source(name: str) -> str:
    return (Path(staging.__file__).parent / f"{name}.py").read_text(encoding="utf-8")


def idle_command(in_use: str, idle_seconds: float) -> list[str]:
    return [*PYTHON, _source("pod/idle_timeout"), in_use, str(idle_seconds)]


def loader_command(modules: bytes, *arguments: str) -> list[str]:
    """It expects `modules` on stdin, a JSON list of names and sources, and calls `main` of the last."""
    return [*PYTHON, _LOADER, str(len(modules)), *arguments]


def session_command(root: str, in_use: str, idle_seconds: float) -> list[str]:
    """It expects `sources()` on stdin, and requests may follow at once."""
    return loader_command(sources(), root, in_use, str(idle_seconds))


def sources() -> bytes:
    modules = [(f"remote.{name}", _source(f"remote/{name}")) for name in _MODULES]
    return json.dumps([(errors.__name__, _source("../errors")), *modules]).encode()
