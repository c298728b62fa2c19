"""The variables that MindSpore's launch scripts would set: a rank table, or else its dynamic cluster."""

from __future__ import annotations

from pathlib import Path

from .seat import Seat
from .settings import RANK_TABLE_VARIABLES, own_rank_table
from .wiring import Wiring


def wire(seat: Seat, inherited: dict[str, str], private: Path) -> Wiring:
    if seat.settings.role == "prepare":
        return Wiring()
    table = own_rank_table(inherited)
    if table is None and seat.orders.rank_table:
        # Each rank has a copy, so that none can read one that is being written.
        private.mkdir(exist_ok=True)
        table = str(private / "hccl.json")
        Path(table).write_text(seat.orders.rank_table)
    if table:
        return Wiring(dict.fromkeys(RANK_TABLE_VARIABLES, table))
    first = seat.orders.trainers[0]
    cluster = {
        "MS_SCHED_HOST": first.address,
        "MS_SCHED_PORT": first.ports[-1],
        "MS_WORKER_NUM": len(seat.trainer_endpoints),
    }
    if seat.is_scheduler:
        return Wiring({**cluster, "MS_ROLE": "MS_SCHED"})
    # Without a node id, ranks are numbered in the order of their arrival.
    return Wiring(
        {**cluster, "MS_ROLE": "MS_WORKER", "MS_NODE_ID": seat.rank},
        {"MS_WORKER_IP": seat.pod.address},
        needs_scheduler=seat.rank == 0,
    )
