"""paddlecrew-operator: what the chart's pod runs."""

import argparse
import asyncio
import gc
import logging
import os
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from aiohttp import web
from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration
from pythonjsonlogger.json import JsonFormatter

from paddlecrew.manifests.pods import ClusterDefaults
from paddlecrew.runtime.endpoint import serve

from . import metrics
from .api_client import Kube
from .host import ClusterHost
from .leader_election import LeaderLabel, Lease
from .watch.kopf_handlers import watch
from .watch.namespaces import open_namespaces, until_jobs_are_served, until_one_opens
from .watch.pod_events import poll_pod_events
from .watch.resync import Resync

_log = logging.getLogger(__name__)
_PORT, _METRICS_PORT = 8080, 8081
_IN_FLIGHT = 48


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs the TrainingJobs of the cluster that this pod is in.")
    parser.add_argument("config", type=Path, help="the config.json that the Helm chart writes")
    parser.add_argument("--requests-per-second", type=float, required=True, help="the most to ask of the API server")
    parser.add_argument("--namespace", action="append", default=[], help="run only the jobs there; may be repeated")
    parser.add_argument("--isolate-jobs", action="store_true", help="give each job a NetworkPolicy")
    options = parser.parse_args()
    defaults = ClusterDefaults.model_validate_json(options.config.read_bytes())
    _log_as_json()
    asyncio.run(_operate(defaults, options.requests_per_second, options.namespace, options.isolate_jobs))


def _log_as_json() -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    # kopf logs a line for each event that it has handled.
    logging.getLogger("kopf").setLevel(logging.WARNING)


async def _operate(
    defaults: ClusterDefaults, requests_per_second: float, namespaces: list[str], isolate_jobs: bool
) -> None:
    configuration = Configuration()
    config.load_incluster_config(configuration)
    # The Lease has a connection of its own, so that a burst of pods cannot delay its renewal.
    kube, lease_kube = Kube(configuration, _IN_FLIGHT, requests_per_second), Kube(configuration, 1, 10)
    host = ClusterHost(kube, defaults, isolate_jobs)
    lease = Lease(lease_kube, os.environ["POD_NAMESPACE"], os.environ["POD_NAME"])
    leader_label = LeaderLabel(kube, os.environ["POD_NAMESPACE"], os.environ["POD_NAME"])
    stop = asyncio.Event()

    async def alive(_: web.Request) -> web.Response:
        dead = ", ".join(sorted(host.cache.dead_watches))
        return web.Response(status=500, text=f"the watch on {dead} is dead") if dead else web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        # Helm, rollouts and drains all wait for a standby to be ready.
        if host.runtime.in_control or lease.is_kept_by_another:
            return web.Response(text="ok")
        return web.Response(status=503, text="neither in control nor standing by")

    def take_signals() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def control(scope: list[str]) -> None:
        resync = Resync(kube, host.cache, scope)
        await resync.catch_up()
        # An agent's silence means nothing until it can reach us.
        await leader_label.is_set.wait()
        host.runtime.start()
        _log.info("in control of %d jobs", len(host.runtime.jobs))
        isolating = [host.isolation.run(scope)] if host.isolation else []
        await asyncio.gather(resync.run(), poll_pod_events(kube, host.cache), *isolating)

    async def lead() -> None:
        await until_jobs_are_served(kube)
        await lease.acquire()
        await _until_one_ends(
            lease.hold(host.runtime.pause, host.runtime.resume), leader_label.keep(lease.renewed), work()
        )

    async def work() -> None:
        # Not before: namespaces may have come and gone while it stood by.
        scope = await open_namespaces(kube, namespaces)
        await _until_one_ends(
            watch(configuration, host.cache, kube, scope, take_signals),
            control(scope),
            until_one_opens(kube, sorted(set(namespaces) - set(scope))),
        )

    # The default thresholds have Python search all that we hold again and again while thousands of pods are read.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    take_signals()
    await serve(host.runtime, os.environ["POD_IP"], _PORT, web.get("/healthz", alive), web.get("/readyz", ready))
    metrics.IN_CONTROL.set_function(lambda: host.runtime.in_control)
    metrics.QUEUED_JOBS.set_function(lambda: sum(each.dirty for each in host.runtime.jobs.values()))
    await metrics.serve_metrics(os.environ["POD_IP"], _METRICS_PORT)
    await _until_one_ends(stop.wait(), lead())
    host.runtime.halt()
    await _until_one_ends(lease.release(), asyncio.sleep(2))
    # All that matters is stored, and kopf would spend seconds on winding down.
    os._exit(0 if stop.is_set() else 1)


async def _until_one_ends(*duties: Coroutine[Any, Any, object]) -> None:
    tasks = [asyncio.create_task(duty) for duty in duties]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        if not task.cancelled() and task.exception():
            _log.error("giving up", exc_info=task.exception())
