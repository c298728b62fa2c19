"""The variables that torchrun would set. Rank 0 hosts the store."""

from __future__ import annotations

from pathlib import Path

from .seat import Seat
from .wiring import Wiring


def wire(seat: Seat, inherited: dict[str, str], private: Path) -> Wiring:
    if seat.settings.role == "prepare":
        return Wiring()
    pods, size = seat.orders.trainers, len(seat.trainer_endpoints)
    master = {"MASTER_ADDR": pods[0].address, "MASTER_PORT": pods[0].ports[-1]}
    variables = {
        **master,
        "RANK": seat.rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": seat.local,
        "LOCAL_WORLD_SIZE": seat.settings.processes,
        "GROUP_RANK": seat.pod_rank,
        "GROUP_WORLD_SIZE": len(pods),
        "ROLE_NAME": "default",
        "ROLE_RANK": seat.rank,
        "ROLE_WORLD_SIZE": size,
        "TORCHELASTIC_RESTART_COUNT": seat.orders.attempt,
        "TORCHELASTIC_MAX_RESTARTS": seat.orders.max_restarts,
        "TORCHELASTIC_USE_AGENT_STORE": False,
    }
    defaults: dict[str, object] = {
        "TORCHELASTIC_RUN_ID": Path(inherited["OUTPUT_DIR"]).name,
        "TORCHELASTIC_ERROR_FILE": private.with_suffix(".error.json"),
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": 1,
    }
    if seat.settings.processes == 1:
        # torchrun, as the command or inside a script, reads these in place of its options.
        options = {**master, "NNODES": len(pods), "NODE_RANK": seat.pod_rank}
        variables.update({f"PET_{name}": value for name, value in options.items()})
        defaults["PET_NPROC_PER_NODE"] = len(seat.devices) or 1
    return Wiring(variables, defaults)
