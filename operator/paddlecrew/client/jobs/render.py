"""The pods that the operator would make of a job, by the operator's own code."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone

from paddlecrew.api.jobfile.validation import check_job
from paddlecrew.api.model import SpecError
from paddlecrew.api.status import Condition, Outcome
from paddlecrew.client.errors import ForbiddenError, InvalidError, NotFoundError, UnreachableError
from paddlecrew.coordinator.decide import decide
from paddlecrew.coordinator.types import Snapshot
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.manifests.pods import ClusterDefaults, config_map_of, pod_of, role_templates
from paddlecrew.staging.pod.manifest import published_defaults

_NO_UID = "00000000-0000-0000-0000-000000000000"
_ANY_TIME = 10**9
_STAND_INS = {"url": "http://paddlecrew.paddlecrew-system.svc:8080", "cpuImage": "CPU-IMAGE", "gpuImage": "GPU-IMAGE"}

_log = logging.getLogger("paddlecrew")


def render(document: Json, connect: Callable[[], Connection]) -> list[Json]:
    job = check_job(document)
    job.metadata.uid, job.spec.suspend = _NO_UID, False
    defaults, namespace = _defaults(connect)
    job.metadata.namespace = document["metadata"].get("namespace") or namespace
    workers = decide(Snapshot(job, {}, {}, _ANY_TIME)).create
    if "prepare" in job.spec.roles():
        job.status.gang.revision = job.spec.revision
        job.status.conditions = [
            Condition(type=done, status="True", reason=done, last_transition_time=datetime.now(timezone.utc))
            for done in ("Prepared", "Installed")
        ]
        workers += decide(Snapshot(job, {}, {}, _ANY_TIME)).create
    if job.spec.finish:
        job.status.outcome = Outcome(phase="Succeeded", reason="", message="", time=datetime.now(timezone.utc))
        job.status.phase = "Finishing"
        workers += decide(Snapshot(job, {}, {}, _ANY_TIME)).create
    try:
        templates = role_templates(job, defaults)
        config_map_of(job, templates)
    except SpecError as error:
        raise InvalidError(str(error)) from None
    return [pod_of(job, worker, templates[worker.role]) for worker in workers]


def _defaults(connect: Callable[[], Connection]) -> tuple[ClusterDefaults, str]:
    public, namespace = {}, "default"
    with suppress(UnreachableError, ForbiddenError, NotFoundError):
        connection = connect()
        namespace, public = connection.namespace, published_defaults(connection)
        if "namespace" in public:
            own = connection.request("GET", path_of("configmaps", public["namespace"], "paddlecrew"))
            return ClusterDefaults.model_validate_json(own["data"]["config.json"]), namespace
    if "namespace" in public:
        _log.warning("these pods lack some of the chart's pod defaults, which you may not read")
    else:
        _log.warning("these pods lack the chart's images and pod defaults, as no cluster gave them")
    known = {"podTemplate": {"spec": public["helperPod"]}} if "namespace" in public else {}
    return ClusterDefaults.model_validate(_STAND_INS | public | known), namespace
