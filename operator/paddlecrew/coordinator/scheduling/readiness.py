"""Whether a pod is ready to start, how long it may take, and why it is still pending."""

import math

from paddlecrew.protocol.messages import Diagnosis

from ..context import Context, Member
from ..failure.bad_nodes import excluded_nodes
from ..text import count
from ..types import Worker
from .rank_table import rank_table_mismatch, wait_for_npus

# Waits for room in the cluster. They are normal, have no deadline, and do not count toward activeDeadlineSeconds.
QUEUED = ("InsufficientGpus", "Unschedulable", "QuotaExceeded", "Queued", "GaveWay")
CHANGING_OWNERSHIP = "ChangingOwnership"
# From when a pod has its node, and so its GPUs.
ASSEMBLY_SECONDS = 900
# Pulling an image, applying fsGroup or running init containers may take far longer, and a new pod would start over.
_SET_UP_SECONDS = 4 * 3600
_FIRST_REPORT_SECONDS = 5


def problem_of(ctx: Context, member: Member) -> Diagnosis | None:
    """Why it cannot run this attempt. Waiting does not help, since an agent checks once for each."""
    return (member.report.problem or rank_table_mismatch(ctx, member)) if member.report else None


def is_ready(ctx: Context, member: Member) -> bool:
    return bool(member.report) and not problem_of(ctx, member) and not wait_for_npus(ctx, member)


def seconds_to_get_ready(member: Member) -> int:
    worker = member.worker
    if not worker or worker.started_at or worker.unreachable or member.received:
        return ASSEMBLY_SECONDS
    return ASSEMBLY_SECONDS if worker.waiting and worker.waiting.reason != CHANGING_OWNERSHIP else _SET_UP_SECONDS


def ready_due(ctx: Context, member: Member) -> float:
    worker, has_checked = member.worker, member.report and (is_ready(ctx, member) or problem_of(ctx, member))
    if has_checked or not worker or not worker.scheduled_at:
        return math.inf
    began = max(worker.started_at or worker.scheduled_at, ctx.since, ctx.snapshot.listening_since)
    return began + seconds_to_get_ready(member)


def first_report_due(member: Member) -> float:
    return member.silent_since + _FIRST_REPORT_SECONDS


def pending_reason(ctx: Context, member: Member) -> Diagnosis | None:
    worker = member.worker
    if not worker or worker.termination or worker.gone or worker.deleting:
        return ctx.snapshot.obstacle
    if problem := problem_of(ctx, member):
        return Diagnosis(problem.reason, f"{member.title()}: {problem.message}")
    if member.received:
        wait = wait_for_npus(ctx, member)
        return wait and Diagnosis(wait.reason, f"{member.title()} {wait.message}")
    if worker.waiting:
        needs = f" needs {_needs(ctx, member)}, and" if worker.waiting.reason in QUEUED else ""
        excluded = ", ".join(excluded_nodes(ctx.status, worker.created_at)) if not worker.node else ""
        why = f"; {excluded} is left out for now, after a device error or a refusal" if excluded else ""
        return Diagnosis(worker.waiting.reason, f"{member.title()}{needs} {worker.waiting.message}{why}")
    if worker.started_at and ctx.passed(first_report_due(member)):
        return Diagnosis("AgentNotReporting", f"{member.title()} has started, but {_describe_silence(ctx, worker)}")
    return None


def _describe_silence(ctx: Context, worker: Worker) -> str:
    started_at, logs = worker.started_at or 0, f"see `kubectl logs {worker.name}`"
    losses = (each for each in ctx.status.failures if each.reason == "NodeLost" and each.node == worker.node)
    if worker.unreachable or any(each.time.timestamp() >= started_at for each in losses):
        return "its agent has not reported; its node has stopped reporting too"
    # Reports are not stored. But a job whose ranks have run has shown that its pods can reach the Service.
    if ctx.status.gang.revision and started_at <= ctx.snapshot.listening_since:
        return f"its agent has not reported since the operator restarted; its node may be down or cut off, or {logs}"
    if ctx.status.gang.revision:
        return f"its agent has not reported yet; its node may be slow or cut off; run `paddlecrew doctor`, or {logs}"
    check = "run `paddlecrew doctor` to check that pods here can reach the operator's Service"
    return f"its agent has not reported; {check}, and {logs}"


def explain_hung_volume(ctx: Context) -> None:
    """It is behind whatever else the job seems to wait for."""
    names = {name for name, each in ctx.snapshot.received.items() if each.report.volume_hangs}
    hung = [each for each in ctx.newest_workers.values() if each.name in names]
    nodes = sorted({each.node or "this machine" for each in hung if not (each.deleting or each.unreachable)})
    if nodes and ctx.status.phase not in ("Suspended", "Succeeded", "Failed"):
        where = nodes[0] + (f" and {count(len(nodes) - 1, 'other node')}" if nodes[1:] else "")
        ctx.explain("VolumeNotResponding", f"The volume has stopped answering {where}; check its server")


def explain_pending(ctx: Context, members: list[Member]) -> bool:
    waits = [wait for member in members if not is_ready(ctx, member) and (wait := pending_reason(ctx, member))]
    if not waits:
        return False
    # What someone must fix comes before what only takes time.
    first = min(waits, key=lambda wait: wait.reason in QUEUED)
    alike = sum(wait.reason == first.reason for wait in waits)
    others = f"{count(alike, 'pod')} wait: " if alike > 1 and first is not ctx.snapshot.obstacle else ""
    advice = _advice_on_gpus(ctx, members) if first.reason == "InsufficientGpus" else ""
    ctx.explain(first.reason, others + first.message + advice)
    return True


def _advice_on_gpus(ctx: Context, members: list[Member]) -> str:
    if ctx.status.started or ctx.runs_step:
        return ""
    if any(member.traits.trains and member.worker and member.worker.node for member in members):
        return "; wait for room, lower trainer.replicas with `paddlecrew scale`, or set trainer.minReplicas"
    if ctx.spec.trainer.gpu > 1:
        return "; gpu is for each pod, so if no node has that many, lower it and raise replicas"
    return "; wait for room, or check with `paddlecrew doctor` that a node offers this resource"


def _needs(ctx: Context, member: Member) -> str:
    role = ctx.spec.roles()[member.role]
    amounts = ((role.gpu, ctx.spec.trainer.device), (role.cpu, "cpu"), (role.memory, "of memory"))
    return ", ".join(f"{amount} {unit}" for amount, unit in amounts if amount) or "a node"
