"""The PaddleJob of PaddleFlow's paddle-operator."""

import re
from typing import Literal

from paddlecrew.api.launchers import runs_launcher
from paddlecrew.api.model import Json

from .fields import Source
from .pods import lift_pods
from .policies import leave_out_cleaning, recovery, scheduling
from .replicas import Replicas

_ROLES = {"trainer": "worker", "pserver": "ps"}


def paddle_job(source: Source) -> Json:
    spec = source.spec
    if "heter" in spec:
        spec.refuse("cannot be converted: a TrainingJob has trainers and pservers, but no heter workers", "heter")
    if "worker" not in spec:
        spec.refuse("is required", "worker")
    roles = {ours: Replicas(source, spec.section(theirs)) for ours, theirs in _ROLES.items() if theirs in spec}
    network = spec.take("intranet", Literal["PodIP", "Service", "Host"])
    if network == "Service":
        spec.note("is left out: the pods reach each other by their addresses, and get no Services", "intranet")
    is_elastic = "elastic" in spec
    spec.leave_out("elastic", "`paddlecrew scale` resizes any job, and trainer.minReplicas lets it run with fewer pods")
    spec.leave_out("withGloo", "the trainers always meet through gloo, and the pservers never", unless=[1])
    leave_out_cleaning(spec)
    for name, role in roles.items():
        for bound in ("requests", "limits"):
            role.fields.leave_out(bound, "paddle-operator never acted on it; trainer.minReplicas makes a job elastic")
        usual = "OnFailure" if name == "trainer" and network == "Service" else "Never"
        role.restart_policy = "OnFailure" if is_elastic else role.restart_policy or usual
        if network == "Host":
            role.pod["hostNetwork"] = True
        if "pserver" in roles:
            role.drop_launcher()
        else:
            role.free_launcher("paddle")
        role.note_differences(_missing_variables(name, roles))
        _note_references(role)
    policies = recovery(roles.values(), None) | scheduling(spec, roles.values())
    return policies | lift_pods(source, "paddle", roles)


def _note_references(role: Replicas) -> None:
    """paddle-operator's variables came from a ConfigMap, which env can refer to. A rank's are set later."""
    variables = role.main.get("env", [])
    referred = re.findall(r"\$\((PADDLE_\w+)\)", " ".join(each.get("value", "") for each in variables))
    for name in sorted(set(referred) - {each["name"] for each in variables}):
        role.fields.note(f"its env refers to $({name}), which expands only in command and args")


def _missing_variables(name: str, roles: dict[str, Replicas]) -> str:
    missing = [r"PADDLE_(TRAINING_ROLE|TRAINERS|ELASTIC_\w+)", "TRAINER_PORTS_NUM"]
    if "pserver" not in roles:
        missing += ["TRAINING_ROLE", "PADDLE_PORT"]
    if name == "pserver":
        missing += ["PADDLE_TRAINER_ID"]
    elif runs_launcher("paddle", roles[name].words):
        missing += ["PADDLE_(TRAINER_ID|TRAINERS_NUM|TRAINER_ENDPOINTS)"]
    return "|".join(missing)
