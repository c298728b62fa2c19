"""The environment variables and the private folders that a pod gives its ranks."""

from __future__ import annotations

import json
import os
import pkgutil
import pwd
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from paddlecrew.agent import probe
from paddlecrew.agent.frameworks.rank_info import FrameworkEnv, RankInfo
from paddlecrew.agent.probe.standby import PLAN_VARIABLE
from paddlecrew.agent.storage.health import check_volume, storage_fault
from paddlecrew.protocol.messages import Diagnosis
from paddlecrew.protocol.settings import PREPARE_PROGRAM, Identity, Settings, own_rank_table

from .network import interface_of
from .packages import PLATFORM, Packages

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_PREPARE = "import sys\nsys.path.append({!a})\nfrom paddlecrew.agent.prepare.main import main\nmain(*{!a})\n"


@dataclass(frozen=True)
class Launch:
    """All that it takes to start one rank."""

    environment: dict[str, str]
    # The part of it that we set, which holds no secret.
    ours: dict[str, str]
    directory: Path | None
    log_dir: Path
    progress_file: Path
    stack_file: Path
    needs_scheduler: bool
    refusal: Diagnosis | None


class PodEnvironment:
    def __init__(self, settings: Settings, identity: Identity, inherited: dict[str, str]) -> None:
        self._settings, self._identity = settings, identity
        self._inherited = inherited
        self._framework = import_module(f"paddlecrew.agent.frameworks.{settings.framework}")
        mindspore = settings.framework == "mindspore" and settings.traits.trains
        self.rank_table = own_rank_table(inherited) if mindspore else None
        self._data, self._output = Path(inherited["DATA_DIR"]), Path(inherited["OUTPUT_DIR"])
        self._scratch = Path(identity.scratch)
        self._directory = self._data / settings.working_dir if settings.working_dir else None
        for name in ("home", "site", "tmp"):
            (self._scratch / name).mkdir(parents=True, exist_ok=True)
        install_probe(self._scratch / "site")
        # A rank makes it, if it has a State. On a laptop, other pods have theirs beside it.
        self._snapshots = Path(settings.shared_memory or "/dev/shm", f"paddlecrew-{os.urandom(4).hex()}")
        self._staged = self._in_shared_memory() | {self._snapshots}
        self._packages = Packages(self._scratch)
        # That program looks after the working folder and the packages itself.
        self._prepares = f"$({PREPARE_PROGRAM})" in settings.command and settings.traits.installs
        if self._prepares:
            given = json.dumps(asdict(settings)), str(self._scratch), inherited.get("PYTHONPATH", ""), PLATFORM
            (self._scratch / "prepare.py").write_text(_PREPARE.format(str(Path(__file__).parents[3]), given))
            self._directory = None

    def _in_shared_memory(self) -> set[Path]:
        return set(Path(self._settings.shared_memory).iterdir()) if self._settings.shared_memory else set()

    def clear_shared_memory(self) -> None:
        """What killed ranks leave there counts against the pod's memory. What an init container put there stays."""
        for path in self._in_shared_memory() - self._staged:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()

    def close(self) -> None:
        shutil.rmtree(self._snapshots, ignore_errors=True)

    def problem(self) -> Diagnosis | None:
        """Why this pod cannot start its ranks."""
        try:
            problem = check_volume(self._settings, self._inherited, self._directory, self.rank_table)
            if not problem and self._settings.installs and not self._prepares:
                missing = self._packages.activate(self._data, self._output)
                return None if self._settings.traits.finishes else missing
        except OSError as error:
            return storage_fault(error)
        return problem

    def launch(self, info: RankInfo) -> Launch:
        log_dir = self._output / "logs" / info.name
        private = self._scratch / f"{info.name}-attempt-{info.orders.attempt}"
        progress_file, stack_file = private.with_suffix(".jsonl"), self._scratch / f"{info.local}.stack"
        # A laptop may have fewer cores than the job asks for, and threads that spin for a core are very slow.
        cores = min(int(self._identity.millicores) // 1000, len(os.sched_getaffinity(0)))
        threads = max(1, cores // self._settings.processes)
        framework: FrameworkEnv = self._framework.env_for(info, self._inherited, private)
        defaults: dict[str, object] = {
            "PYTHONUNBUFFERED": 1,
            **dict.fromkeys(_THREAD_COUNTS, threads),
            **_network_defaults(info),
            **framework.defaults,
        }
        try:
            pwd.getpwuid(os.getuid())
        except KeyError:  # The user has no account.
            defaults["USER"] = "paddlecrew"
        chosen = {name: value for name, value in defaults.items() if name not in self._inherited}
        chosen.update(
            RANK_ID=info.rank,
            RANK_SIZE=len(info.trainer_endpoints) or 1,
            DEVICE_ID=info.device_id,
            DATA_DIR=self._data,
            OUTPUT_DIR=self._output,
            LOG_DIR=log_dir,
            PADDLECREW_JOB_UID=self._settings.uid,
            PADDLECREW_ATTEMPT=info.orders.attempt,
            PADDLECREW_PROGRESS=progress_file,
            PADDLECREW_STACK=stack_file,
            **framework.variables,
            **(info.orders.variables or {}),
        )
        if self._settings.traits.trains:
            chosen["PADDLECREW_STATE_DIR"] = self._output / f"state-{self._settings.lineage[:8]}"
            chosen["PADDLECREW_STATE_CACHE"] = f"{self._snapshots}:{self._scratch / 'snapshots'}"
        # A launcher's workers would start cold anyway.
        is_restarted = not (self._settings.traits.is_step or self._settings.launcher)
        if is_restarted and probe.is_on(self._inherited, "PADDLECREW_STANDBY"):
            chosen[PLAN_VARIABLE] = self._scratch / "site" / f"{info.local}.imports"
        if self._settings.passes:
            chosen["PASSES"] = self._settings.passes
        ours = {name: str(value) for name, value in {**chosen, **self._writable_folders()}.items()}
        environment = {**self._inherited, **ours, **self._packages.search_paths(self._inherited, self._directory)}
        if self._prepares:
            environment[PREPARE_PROGRAM] = str(self._scratch / "prepare.py")
        if self._directory:
            environment["PWD"] = str(self._directory)
        files = log_dir, progress_file, stack_file
        return Launch(environment, ours, self._directory, *files, framework.needs_scheduler, framework.refusal)

    def _writable_folders(self) -> dict[str, Path]:
        """A restricted pod's user has no home, and a read-only root has no /tmp. Paddle writes to both."""
        usual = {"HOME": self._inherited.get("HOME", ""), "TMPDIR": self._inherited.get("TMPDIR") or "/tmp"}
        ours = {"HOME": self._scratch / "home", "TMPDIR": self._scratch / "tmp"}
        return {name: ours[name] for name, path in usual.items() if path == "/" or not os.access(path, os.W_OK)}


def _network_defaults(info: RankInfo) -> dict[str, object]:
    """With host networking, gloo would take loopback from the host's name, and NCCL a bridge that leads nowhere."""
    interface = interface_of(info.pod.address)
    defaults: dict[str, object] = {"GLOO_SOCKET_IFNAME": interface} if interface else {}
    if info.devices:
        # Unless asked, NCCL keeps the cause of an error to itself.
        nccl = {"NCCL_DEBUG": "WARN", "NCCL_SOCKET_IFNAME": interface and f"={interface}"}
        # A variable would override what the cluster has put in NCCL's file.
        configured = ""
        with suppress(OSError):
            configured = Path("/etc/nccl.conf").read_text(errors="replace")
        defaults.update({name: value for name, value in nccl.items() if value and f"{name}=" not in configured})
    return defaults


def install_probe(site: Path) -> None:
    """Unpacks it, its sitecustomize and paddlecrew_state into the folder that starts each rank's PYTHONPATH."""
    files = ["__init__.py"]
    for module in pkgutil.walk_packages(probe.__path__, f"{probe.__name__}."):
        name = module.name[len(probe.__name__) + 1 :].replace(".", "/")
        files.append(f"{name}/__init__.py" if module.ispkg else f"{name}.py")
    for name in files:
        path = site / name if name == "sitecustomize.py" else site / "paddlecrew_probe" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pkgutil.get_data(probe.__name__, name) or b"")
    # The agent does not import this one, which would load much that it has no use for.
    state: Any = find_spec("paddlecrew_state")
    (site / state.name).mkdir(exist_ok=True)
    for name in ("__init__", *(module.name for module in pkgutil.iter_modules(state.submodule_search_locations))):
        source = state.loader.get_data(f"{state.submodule_search_locations[0]}/{name}.py")
        (site / state.name / f"{name}.py").write_bytes(source)
