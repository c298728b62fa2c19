"""The variables that torchrun would set. Rank 0 hosts the store."""

from __future__ import annotations

from pathlib import Path

from .rank_info import FrameworkEnv, RankInfo


def env_for(info: RankInfo, inherited: dict[str, str], private: Path) -> FrameworkEnv:
    if info.settings.traits.is_step:
        return FrameworkEnv()
    pods, size = info.orders.trainers, len(info.trainer_endpoints)
    master = {"MASTER_ADDR": pods[0].address, "MASTER_PORT": pods[0].ports[-1]}
    variables = {
        **master,
        "RANK": info.rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": info.local,
        "LOCAL_WORLD_SIZE": info.settings.processes,
        "GROUP_RANK": info.pod_rank,
        "GROUP_WORLD_SIZE": len(pods),
        "ROLE_NAME": "default",
        "ROLE_RANK": info.rank,
        "ROLE_WORLD_SIZE": size,
        "TORCHELASTIC_RESTART_COUNT": info.orders.attempt,
        "TORCHELASTIC_MAX_RESTARTS": info.orders.max_restarts,
        "TORCHELASTIC_USE_AGENT_STORE": False,
    }
    defaults: dict[str, object] = {
        "TORCHELASTIC_RUN_ID": Path(inherited["OUTPUT_DIR"]).name,
        "TORCHELASTIC_ERROR_FILE": private.with_suffix(".error.json"),
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": 1,
    }
    if info.settings.processes == 1:
        # torchrun, as the command or inside a script, reads these in place of its options.
        options = {**master, "NNODES": len(pods), "NODE_RANK": info.pod_rank}
        variables.update({f"PET_{name}": value for name, value in options.items()})
        defaults["PET_NPROC_PER_NODE"] = len(info.devices) or 1
    return FrameworkEnv(variables, defaults)
