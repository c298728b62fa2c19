"""Notices a rank that would train alone, as one of several copies that overwrite each other's work."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from .. import is_on
from ..channel import names_rank_id
from ..checkpoints.journal import named_sources
from ..events import emit
from ..patching import around, guarded, job, own_modules
from ..paths import read_source

_LAUNCHERS = {
    "paddle.distributed.launch.main": ("launch", "paddle.distributed.launch"),
    "paddle.distributed.spawn": ("spawn", "paddle.distributed.spawn"),
    "torch.distributed.launcher.api": ("launch_agent", "torchrun or accelerate"),
    "deepspeed.launcher.runner": ("main", "deepspeed"),
}
_LAUNCHER_VARIABLE = "PADDLECREW_LAUNCHER"
_WITHOUT = "run the script itself, since paddlecrew starts one rank for each GPU"
_SHARDS = "Ranks that are meant to be independent must go by RANK_ID"


def attach_launcher(module: Any) -> None:
    function, name = _LAUNCHERS[module.__name__]

    def launch(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if is_on(os.environ):
            guarded(_check_launcher)(name, "ips" in kwargs)
        return usual(*args, **kwargs)

    if callable(getattr(module, function, None)) and job.ranks > 1:
        around(module, function, launch)


def _check_launcher(name: str, spans_pods: bool) -> None:
    os.environ[_LAUNCHER_VARIABLE] = name
    if name.endswith("spawn") and not spans_pods and job.ranks > job.processes:
        _refuse(
            "NestedLauncher", f"calls {name}, which knows no other pod; set trainer.replicas and trainer.processes to 1"
        )
    elif job.processes > 1:
        _refuse(
            "NestedLauncher", f"starts {name}, as each rank of its pod would; set trainer.processes: 1, or {_WITHOUT}"
        )


def attach_process_groups(distributed: Any) -> None:
    """Before the rank meets others, where copies would fight over a port."""

    def init(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        rank = kwargs.get("rank", args[4] if len(args) > 4 else -1)
        if str(os.environ.get("RANK") if rank == -1 else rank) == "0":
            guarded(_check_leader)("torch")
        return usual(*args, **kwargs)

    around(distributed.distributed_c10d, "init_process_group", init, distributed)


def check_first_step(framework: str) -> None:
    distributed = sys.modules[framework].distributed
    if framework == "paddle" or (distributed.is_available() and distributed.is_initialized()):
        rank = distributed.get_rank()
    else:
        rank = int(os.environ.get("RANK", 0))
    if rank == 0:
        _check_leader(framework)


def _check_leader(framework: str) -> None:
    """Only one process of a job may be rank 0 to its framework, and that is in the job's first rank."""
    launcher = os.environ.get(_LAUNCHER_VARIABLE)
    if job.rank == "trainer-0" or not job.rank.startswith("trainer-") or "TRAINING_ROLE" in os.environ:
        return
    # A launcher that spans the pods numbers them as it likes.
    if launcher and os.environ.get("PADDLE_NNODES" if framework == "paddle" else "GROUP_WORLD_SIZE", "1") != "1":
        return
    if framework != job.framework.replace("pytorch", "torch"):
        wanted = framework.replace("torch", "pytorch")
        _refuse("WrongFramework", f"would train alone, without its framework's variables; set spec.framework: {wanted}")
    elif job.processes > 1:
        _refuse("NestedLauncher", f"starts a group of its own; set trainer.processes: 1, or {_WITHOUT}")
    else:
        hint = f"leave out its options for nodes and the master, or {_WITHOUT}"
        _refuse(
            "NestedLauncher", f"would train apart from the other pods, under {launcher or 'its own launcher'}; {hint}"
        )


def _refuse(reason: str, message: str) -> None:
    if not _goes_by_rank_id():
        emit("refusal", reason=reason, message=f"{message}. {_SHARDS}")


def _goes_by_rank_id() -> bool:
    """Whether the job's command, a script on the way to this process, or the program's own code names it."""
    texts, files, pid = [], own_modules(), os.getpid()
    while pid not in (0, job.agent):
        with open(f"/proc/{pid}/cmdline", errors="replace") as file:
            words = file.read().split("\0")
        texts.append(" ".join(words))
        named = [*words[:2], *named_sources(words)]
        files += [os.path.join(folder, name) for name in named for folder in (job.working_dir, f"/proc/{pid}/cwd")]
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            pid = int(file.read().rpartition(")")[2].split()[1])
    texts += [source.decode(errors="replace") for source in map(read_source, files) if source]
    return job.names_rank_id or any(map(names_rank_id, texts))
