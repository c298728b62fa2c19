"""The files that an agent starts from: its zipapp, and its role's settings."""

import base64
import io
import json
import re
import zipfile
import zlib
from dataclasses import asdict
from functools import cache
from pathlib import Path

from paddlecrew.agent.probe.channel import names_rank_id
from paddlecrew.agent.probe.paths import is_within
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json, SpecError
from paddlecrew.api.spec import JobSpec, Resume
from paddlecrew.names import COPY_NOTE, FIRST_UID_NOTE
from paddlecrew.protocol.roles import ROLES, Role
from paddlecrew.protocol.settings import PREPARE_PROGRAM, Settings

from .containers import declared_ports, may_have_gpus

ZIPAPP = "agent.pyz"
# Users' PYTHONPATH and site-packages must not reach the agent, nor the image's locale its handling of text.
PYTHON_FLAGS = ["-I", "-S", "-X", "utf8"]
_PREPARE_PROGRAM = ["python3", *PYTHON_FLAGS, "-u", f"$({PREPARE_PROGRAM})"]

# The roles and the zipapp share a ConfigMap of 1 MiB.
_LONGEST_COMMAND, _LONGEST_FINISH = 2**18, 2**16

_MAIN = """\
import sys
if sys.version_info < (3, 8):
    sys.exit("paddlecrew needs Python 3.8 or later, but the image's python3 is " + sys.version.split()[0])
sys.modules["ssl"] = None  # http.client would load 4 MB of it for nothing.
from paddlecrew.agent.main import main
main()
"""


@cache
def zipapp_in_base64(prepares: bool) -> str:
    """All jobs share the text. A copy for each that waits to post its ConfigMap would double the operator's memory."""
    root = Path(__file__).parents[1]
    modules = [root / "__init__.py", *root.glob("protocol/*.py"), *root.glob("agent/**/*.py")]
    modules += root.with_name("paddlecrew_state").glob("*.py")
    modules = [path for path in modules if prepares or path.parent != root / "agent/prepare"]
    sources = {"__main__.py": _MAIN.encode()} | {
        str(path.relative_to(root.parent)): path.read_bytes() for path in modules
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        for name in sorted(sources):
            # A ZipInfo has a fixed date, so the same code gives the same bytes.
            opened.writestr(zipfile.ZipInfo(name), sources[name], zipfile.ZIP_DEFLATED)
    return base64.b64encode(archive.getvalue()).decode()


def runs_prepare_program(spec: JobSpec) -> bool:
    """Whether the prepare pod has more to do than to run its command."""
    return spec.installs or bool(spec.prepare and spec.volume and spec.volume.working_dir)


def settings_of(job: TrainingJob, role: Role, pod: Json) -> Settings:
    """`pod` is the spec of the role's pods."""
    spec, notes, traits = job.spec, job.metadata.annotations or {}, ROLES[role]
    resume = (spec.resume if traits.trains else Resume(auto=False)) or Resume()
    lineage = notes.get(FIRST_UID_NOTE, job.metadata.uid)
    grace_seconds = pod["terminationGracePeriodSeconds"]
    mounts = {mount["mountPath"]: mount.get("name") for mount in pod["containers"][0].get("volumeMounts", [])}
    launcher = traits.trains and spec.runs_launcher()
    if launcher and spec.framework == "mindspore":
        raise SpecError("spec.command: run the script itself, without msrun; paddlecrew does the launcher's work")
    if launcher and spec.pserver:
        raise SpecError("spec.command: with spec.pserver, run the script itself; paddlecrew does the launcher's work")
    if launcher and spec.processes_of(role) > 1:
        raise SpecError("spec.trainer.processes: must be 1, because the command is a launcher that starts the ranks")
    field, longest = ("finish.command", _LONGEST_FINISH) if traits.finishes else ("command", _LONGEST_COMMAND)
    if len(json.dumps(spec.command_of(role), ensure_ascii=False).encode()) > longest:
        raise SpecError(f"spec.{field}: is over {longest // 1024} KiB with its args; put the rest in a file")
    if len(json.dumps(spec.pip, ensure_ascii=False).encode()) > _LONGEST_COMMAND // 2:
        raise SpecError(f"spec.pip: is over {_LONGEST_COMMAND // 2048} KiB; name a file in spec.requirements")
    prepares = traits.installs and runs_prepare_program(spec)
    return Settings(
        role=role,
        command=(_PREPARE_PROGRAM if prepares else []) + spec.command_of(role),
        framework=spec.framework,
        processes=spec.processes_of(role),
        devices=spec.roles()[role].gpu,
        device_resource=spec.trainer.gpu_resource,
        claims_devices=not spec.roles()[role].gpu and may_have_gpus(pod["containers"][0]),
        launcher=launcher,
        declared_ports=[number for _, number in declared_ports(pod)],
        passes=spec.passes,
        working_dir=spec.volume.working_dir if spec.volume else None,
        require=(spec.volume.require or []) if spec.volume and not traits.is_step else [],
        datasets=[each.mount_path for each in spec.datasets or []],
        loses_output=not (spec.volume or spec.scratch or _has_mounted_output(pod)),
        scratch=spec.scratch,
        # The agent needs the rest of the pod's grace period to kill what is left, and to say so.
        stop_seconds=max(grace_seconds - 10, grace_seconds / 2),
        shared_memory="/dev/shm" if mounts.get("/dev/shm") == "paddlecrew-shm" else None,
        job=job.stem,
        uid=job.metadata.uid,
        lineage=lineage,
        is_retry=FIRST_UID_NOTE in notes,
        image=spec.image or "",
        arguments=_digest_of_arguments(spec, lineage),
        names_rank_id=names_rank_id(" ".join([*spec.command_of(role), *(each.value or "" for each in spec.env or [])])),
        auto_resume=resume.auto,
        checkpoint_pattern=resume.checkpoint,
        resume_args=resume.args or [],
        owns_working_dir=bool(spec.volume and COPY_NOTE in notes and notes[COPY_NOTE] == spec.volume.working_dir),
        installs=spec.installs,
        requirements=spec.requirements if prepares else None,
        pip=(spec.pip or []) if prepares else [],
        python=spec.command[0] if re.fullmatch(r"(.*/)?python[\d.]*", spec.command[0]) else "python3",
    )


def _has_mounted_output(pod: Json) -> bool:
    """Whether a template has put a volume that outlasts the pod in the place of OUTPUT_DIR."""
    main = pod["containers"][0]
    output = next(each["value"] for each in main["env"] if each["name"] == "OUTPUT_DIR")
    above = [each for each in main.get("volumeMounts", []) if is_within(output, each["mountPath"])]
    lasting = {each["name"] for each in pod["volumes"] if not {"emptyDir", "ephemeral"} & each.keys()}
    return bool(above) and max(above, key=lambda each: len(each["mountPath"])).get("name") in lasting


def _digest_of_arguments(spec: JobSpec, salt: str) -> str:
    """It goes to the volume, and is too short to give away a secret among the variables."""
    given = [salt, spec.command_of("trainer"), [each.to_json() for each in spec.env or []], spec.passes]
    return f"{zlib.crc32(json.dumps(given, sort_keys=True).encode()):08x}"


def settings_text(settings: Settings) -> str:
    return json.dumps(asdict(settings), ensure_ascii=False)
