"""The files that an agent starts from: its zipapp, and its role's settings."""

import io
import json
import zipfile
from dataclasses import asdict
from functools import cache
from importlib.resources import files

from paddlecrew.api.model import Json, SpecError
from paddlecrew.api.spec import JobSpec, Role
from paddlecrew.inpod.settings import Settings

ZIPAPP = "agent.pyz"
# Users' PYTHONPATH and site-packages must not reach the agent, nor the image's locale its handling of text.
PYTHON_FLAGS = ["-I", "-S", "-X", "utf8"]

# Three roles and the zipapp share a ConfigMap of 1 MiB.
_LONGEST_COMMAND = 2**18

_OUR_TRAINER, _STANDBY_SECONDS = "paddlecrew-train", 20

_MAIN = """\
import sys
if sys.version_info < (3, 8):
    sys.exit("paddlecrew needs Python 3.8 or later, but the image's python3 is " + sys.version.split()[0])
sys.modules["ssl"] = None  # http.client would load 4 MB of it for nothing.
from inpod.agent import main
main()
"""


@cache
def zipapp() -> bytes:
    modules = [entry for entry in files("paddlecrew.inpod").iterdir() if entry.name.endswith(".py")]
    sources = {"__main__.py": _MAIN.encode()} | {f"inpod/{entry.name}": entry.read_bytes() for entry in modules}
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        for name in sorted(sources):
            # A ZipInfo has a fixed date, so the same code gives the same bytes.
            opened.writestr(zipfile.ZipInfo(name), sources[name], zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def settings_of(spec: JobSpec, role: Role, pod: Json) -> Settings:
    """`pod` is the spec of the role's pods."""
    grace_seconds = pod["terminationGracePeriodSeconds"]
    mounts = {mount["mountPath"]: mount.get("name") for mount in pod["containers"][0].get("volumeMounts", [])}
    launcher = role == "trainer" and spec.runs_launcher()
    if launcher and spec.framework == "mindspore":
        raise SpecError("spec.command: run the script itself, without msrun; paddlecrew does the launcher's work")
    if launcher and spec.pserver:
        raise SpecError("spec.command: with spec.pserver, run the script itself; paddlecrew does the launcher's work")
    if launcher and spec.processes_of(role) > 1:
        raise SpecError("spec.trainer.processes: must be 1, because the command is a launcher that starts the ranks")
    if len(json.dumps(spec.command_of(role), ensure_ascii=False).encode()) > _LONGEST_COMMAND:
        raise SpecError(f"spec.command: is over {_LONGEST_COMMAND // 1024} KiB with its args; put the rest in a file")
    return Settings(
        role=role,
        command=spec.command_of(role),
        framework=spec.framework,
        processes=spec.processes_of(role),
        devices=spec.roles()[role].gpu,
        device_resource=spec.trainer.gpu_resource,
        launcher=launcher,
        passes=spec.passes,
        working_dir=spec.volume.working_dir if spec.volume else None,
        require=(spec.volume.require or []) if spec.volume and role != "prepare" else [],
        # The agent needs the rest of the pod's grace period to kill what is left, and to say so.
        stop_seconds=max(grace_seconds - 10, grace_seconds / 2),
        standby_seconds=_STANDBY_SECONDS if spec.command_of(role)[0] == _OUR_TRAINER and role != "prepare" else None,
        shared_memory="/dev/shm" if mounts.get("/dev/shm") == "paddlecrew-shm" else None,
    )


def settings_text(settings: Settings) -> str:
    return json.dumps(asdict(settings), ensure_ascii=False)
