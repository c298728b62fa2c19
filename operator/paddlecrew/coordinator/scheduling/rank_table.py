"""Ascend's hccl.json, which is made anew for each attempt from the pods that take part."""

import json

from paddlecrew.protocol.messages import Diagnosis

from ..context import Context, Member
from ..types import Npus


def _npus(ctx: Context, member: Member) -> Npus | Diagnosis | None:
    needed = ctx.spec.framework == "mindspore" and member.traits.trains
    has_own = member.report and member.report.has_rank_table
    return member.worker.npus if needed and member.worker and not has_own else None


def wait_for_npus(ctx: Context, member: Member) -> Diagnosis | None:
    npus = _npus(ctx, member)
    return npus if isinstance(npus, Diagnosis) else None


def rank_table_mismatch(ctx: Context, member: Member) -> Diagnosis | None:
    """Only an agent can tell whether the image brings a table, so this is no rule of the schema."""
    devices = ctx.spec.trainer.gpu
    if not _npus(ctx, member) or not devices or len(member.ranks) == devices:
        return None
    why = f"spec.trainer.processes must be {devices}, since the generated rank table has one rank for each device"
    return Diagnosis("InvalidSpec", f"{why}; remove it, or set RANK_TABLE_FILE to a table of your own", retry=False)


def rank_table(ctx: Context, trainers: list[Member]) -> str | None:
    pods = [npus for member in trainers if isinstance(npus := _npus(ctx, member), Npus)]
    if not pods:
        return None
    servers = [
        {
            "server_id": pod.server,
            "device": [
                {"device_id": device, "device_ip": address, "rank_id": str(position * len(pod.devices) + local)}
                for local, (device, address) in enumerate(pod.devices)
            ],
        }
        for position, pod in enumerate(pods)
    ]
    return json.dumps({"status": "completed", "version": "1.0", "server_count": str(len(pods)), "server_list": servers})
