"""The PaddleJob and the PyTorchJob of Kubeflow's Training Operator 1.9."""

import re

from paddlecrew.api.launchers import runs_launcher
from paddlecrew.api.model import Json

from .fields import Fields, Source, given
from .pods import devices_of, lift_pods
from .policies import leave_out_cleaning, recovery, scheduling
from .replicas import Replicas

_RENDEZVOUS = ("rdzvBackend", "rdzvHost", "rdzvPort", "rdzvId", "rdzvConf", "standalone")
_PROCESSES = "PET_NPROC_PER_NODE"
_NO_AUTOSCALER = "nothing adds pods by itself; `paddlecrew scale` does"


def paddle_job(source: Source) -> Json:
    """A Master makes it a parameter-server job, whose servers the Masters are."""
    section = source.spec.section("paddleReplicaSpecs")
    worker, master = _roles(source, section, container="paddle", port="master")
    if not worker:
        section.refuse("is required: a PaddleJob's Master is a pserver, and only its Workers train", "Worker")
    source.spec.leave_out("elasticPolicy", "Kubeflow never acted on it; trainer.minReplicas makes a job elastic")
    roles = given(trainer=worker, pserver=master)
    for role in roles.values():
        if not master:
            role.free_launcher("paddle")
        elif runs_launcher("paddle", role.words):
            role.drop_launcher()
        else:
            role.note_command("must not lead to paddle.distributed.launch; with pservers, paddlecrew does its work")
        launchers_only = "|PADDLE_(MASTER|NNODES)" if master else ""
        role.note_differences(f"PADDLE_(JOB_ID|SERVER_NUM|TRAINER_NUM)|POD_IP_DUMMY{launchers_only}")
    return _run_policy(source, list(roles.values())) | lift_pods(source, "paddle", roles)


def pytorch_job(source: Source) -> Json:
    """The Master trains too, as rank 0."""
    section = source.spec.section("pytorchReplicaSpecs")
    roles = [role for role in _roles(source, section, container="pytorch", port="pytorchjob-port") if role]
    if not roles:
        section.refuse("needs a Master or a Worker")
    for role in roles:
        role.free_launcher("pytorch")
    trainer, *others = roles
    elastic = source.spec.section("elasticPolicy")
    spec = _run_policy(source, roles, elastic.take("maxRestarts", int))
    for master in others:
        trainer.absorb(master)
    trainer.note_differences(r"PET_RDZV_\w+|PET_MAX_RESTARTS")
    _keep_processes(source.spec, elastic, trainer)
    spec |= {"framework": "pytorch"} | lift_pods(source, "pytorch", {"trainer": trainer})
    spec["trainer"] = {"replicas": trainer.count} | _elastic(source, elastic, trainer.count) | spec["trainer"]
    return spec


def _roles(source: Source, section: Fields, container: str, port: str) -> tuple[Replicas | None, Replicas | None]:
    """The Worker and the Master."""
    roles: dict[str, Replicas] = {}
    for name in section:
        if name.lower() not in {"master", "worker"} - roles.keys():
            section.refuse("the roles are one Master and one Worker", name)
        role = roles[name.lower()] = Replicas(source, section.section(name), container, port)
        # Kubeflow overwrites that of the pod.
        role.restart_policy = role.fields.take("restartPolicy", str) or "OnFailure"
    return roles.get("worker"), roles.get("master")


def _run_policy(source: Source, roles: list[Replicas], launcher_restarts: int | None = None) -> Json:
    policy = source.spec.section("runPolicy")
    leave_out_cleaning(policy)
    policy.leave_out("managedBy", "a TrainingJob runs where it is created", unless=["kubeflow.org/training-operator"])
    if roles[0].restart_policy == "Never":
        policy.leave_out("backoffLimit", "with the restartPolicy Never, no pod was restarted", unless=[0])
    limits = [each for each in (policy.take("backoffLimit", int), launcher_restarts) if each is not None]
    # Kueue holds such a job by this field, but a TrainingJob by its pods, and so would never set it back.
    suspend = policy.take("suspend", bool) and not source.queued
    times = {name: policy.take(name, int) for name in ("activeDeadlineSeconds", "ttlSecondsAfterFinished")}
    spec = recovery(roles, max(limits, default=None)) | scheduling(policy, roles)
    return spec | given(suspend=suspend or None, **times)


def _elastic(source: Source, policy: Fields, pods: int) -> Json:
    for name in _RENDEZVOUS:
        policy.leave_out(name, "paddlecrew connects the pods itself", unless=["c10d", False])
    policy.leave_out("metrics", _NO_AUTOSCALER)
    policy.leave_out("maxReplicas", _NO_AUTOSCALER, unless=[pods])
    if source.queued:
        policy.leave_out("minReplicas", "Kueue admits all pods or none", unless=[pods])
    least = policy.take("minReplicas", int, pods)
    return {} if least == pods else {"minReplicas": least}


def _keep_processes(spec: Fields, elastic: Fields, trainer: Replicas) -> None:
    """Kubeflow only tells torchrun how many to start. So does paddlecrew: one for each GPU, or else one."""
    asked = spec.take("nprocPerNode", str) or str(elastic.take("nProcPerNode", int, "auto"))
    variables = trainer.main.get("env", [])
    trainer.main["env"] = [each for each in variables if each["name"] != _PROCESSES]
    if trainer.main["env"] != variables:
        trainer.fields.note(f"its env loses {_PROCESSES}, which Kubeflow overwrote with nprocPerNode, here {asked}")
    _, gpus = devices_of(trainer)
    launches = runs_launcher("pytorch", trainer.words)
    resources = trainer.main.get("resources", {})
    has_other_devices = resources.get("claims") or any("/" in name for name in resources.get("limits", {}))
    if asked == "auto" and not gpus and not has_other_devices:
        if launches and not re.search("--nproc", " ".join(trainer.words)):
            trainer.note_command("now starts one process in each pod, and not one for each core of the node")
    elif asked not in ((str(gpus), "auto", "gpu") if gpus else ("1",)):
        trainer.main["env"].append({"name": _PROCESSES, "value": asked})
    if asked.isdigit() and asked != "1" and (not launches or "WORLD_SIZE" in " ".join(trainer.words)):
        trainer.note_command(f"gets the number of pods as WORLD_SIZE, which Kubeflow multiplied by {asked}")
