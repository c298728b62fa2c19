"""The variables that MindSpore's launch scripts would set: a rank table, or else its dynamic cluster."""

from __future__ import annotations

from pathlib import Path

from paddlecrew.protocol.settings import RANK_TABLE_VARIABLES, own_rank_table

from .rank_info import FrameworkEnv, RankInfo


def env_for(info: RankInfo, inherited: dict[str, str], private: Path) -> FrameworkEnv:
    if info.settings.traits.is_step:
        return FrameworkEnv()
    table = own_rank_table(inherited)
    if table is None and info.orders.rank_table:
        # Each rank has a copy, so that none can read one that is being written.
        private.mkdir(exist_ok=True)
        table = str(private / "hccl.json")
        Path(table).write_text(info.orders.rank_table)
    if table:
        return FrameworkEnv(dict.fromkeys(RANK_TABLE_VARIABLES, table))
    first = info.orders.trainers[0]
    cluster = {
        "MS_SCHED_HOST": first.address,
        "MS_SCHED_PORT": first.ports[-1],
        "MS_WORKER_NUM": len(info.trainer_endpoints),
    }
    if info.is_scheduler:
        return FrameworkEnv({**cluster, "MS_ROLE": "MS_SCHED"})
    # Without a node id, ranks are numbered in the order of their arrival.
    return FrameworkEnv(
        {**cluster, "MS_ROLE": "MS_WORKER", "MS_NODE_ID": info.rank},
        {"MS_WORKER_IP": info.pod.address},
        needs_scheduler=info.rank == 0,
    )
