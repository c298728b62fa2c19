"""The variables that Paddle reads, as paddle.distributed.launch would set them."""

from __future__ import annotations

from pathlib import Path

from paddlecrew.agent.probe.safeguards.launcher_logs import link_worker_logs
from paddlecrew.protocol.messages import Diagnosis, Peer

from .rank_info import FrameworkEnv, RankInfo

_MOST_WORKERS = 16
_DEVICE_FLAGS = {"huawei.com/": "FLAGS_selected_npus", "kunlunxin.com/": "FLAGS_selected_xpus"}
_NEEDS_IPV4 = "cannot reach its peers: Paddle speaks only IPv4; run the job where a pod's first address is IPv4"


def env_for(info: RankInfo, inherited: dict[str, str], private: Path) -> FrameworkEnv:
    if info.pod.has_ipv6 and (info.orders.pservers or len(info.trainer_endpoints) > 1):
        return FrameworkEnv(refusal=Diagnosis("NoIPv4", _NEEDS_IPV4, retry=False))
    private.mkdir(exist_ok=True)
    link_worker_logs(str(private), str(Path(inherited["OUTPUT_DIR"], "logs", info.name)), _MOST_WORKERS)
    return FrameworkEnv(_variables(info), _defaults(info, private))


def _variables(info: RankInfo) -> dict[str, object]:
    resource = info.settings.device_resource
    flag = next((flag for vendor, flag in _DEVICE_FLAGS.items() if resource.startswith(vendor)), "FLAGS_selected_gpus")
    devices: dict[str, object] = {flag: ",".join(map(str, info.devices))} if info.devices else {}
    if info.settings.traits.is_step:
        return devices
    if info.settings.launcher:
        return _launcher(info)
    return {**devices, **(_parameter_server(info) if info.orders.pservers else _collective(info))}


def _defaults(info: RankInfo, launcher_logs: Path) -> dict[str, object]:
    defaults: dict[str, object] = {}
    if not (info.devices or info.settings.claims_devices):
        defaults["PADDLE_DISTRI_BACKEND"] = "gloo"
    elif info.settings.device_resource.startswith("huawei.com/"):
        # To Paddle an NPU is a plug-in. Without these, init_parallel_env moves the rank to the CPU.
        defaults.update(PADDLE_DISTRI_BACKEND="xccl", PADDLE_XCCL_BACKEND="npu")
    if info.orders.pservers:
        defaults["FLAGS_enable_pir_api"] = 0
    # It outranks --log_dir, and so keeps a launcher's dumps off the volume even where our sitecustomize is not loaded.
    defaults["PADDLE_LOG_DIR"] = launcher_logs
    return defaults


def _rendezvous(peer: Peer) -> str:
    return f"{peer.address}:{peer.ports[-1]}"


def _launcher(info: RankInfo) -> dict[str, object]:
    return {
        "POD_IP": info.pod.address,
        "PADDLE_MASTER": _rendezvous(info.orders.trainers[0]),
        "PADDLE_NNODES": len(info.orders.trainers),
        "PADDLE_RANK": info.pod_rank,
    }


def _collective(info: RankInfo) -> dict[str, object]:
    endpoints = info.trainer_endpoints
    return {
        # For a launcher inside a script, with trainer.processes set to 1.
        **_launcher(info),
        "PADDLE_TRAINER_ID": info.rank,
        "PADDLE_TRAINERS_NUM": len(endpoints),
        "PADDLE_CURRENT_ENDPOINT": endpoints[info.rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_GLOBAL_RANK": info.rank,
        "PADDLE_GLOBAL_SIZE": len(endpoints),
        "PADDLE_LOCAL_RANK": info.local,
        "PADDLE_LOCAL_SIZE": info.settings.processes,
        "PADDLE_RANK_IN_NODE": info.local,
    }


def _parameter_server(info: RankInfo) -> dict[str, object]:
    role, pservers, endpoints = info.settings.role.upper(), info.orders.pservers, info.trainer_endpoints
    shared = {
        "TRAINING_ROLE": role,
        "PADDLE_ROLE": role,
        "POD_IP": info.pod.address,
        "PADDLE_PORT": info.port,
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(f"{peer.address}:{peer.ports[0]}" for peer in pservers),
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_TRAINERS_NUM": len(endpoints),
    }
    if role == "PSERVER":
        # With gloo, a pserver would wait for the trainers, which wait for its port.
        return {**shared, "PADDLE_WITH_GLOO": 0}
    # Without gloo, barriers do nothing, and a trainer that is ahead of trainer 0 starts from zero weights.
    return {
        **shared,
        "PADDLE_TRAINER_ID": info.rank,
        "PADDLE_WITH_GLOO": 1,
        "PADDLE_GLOO_RENDEZVOUS": 3,
        "PADDLE_GLOO_HTTP_ENDPOINT": _rendezvous(pservers[0]),
    }
