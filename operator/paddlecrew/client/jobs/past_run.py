"""A job that is gone, as its output folder remembers it. Any job on the volume may have changed what is there."""

import json
import math
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any, NamedTuple

from paddlecrew.api.job import GROUP, KIND, VERSION, Metadata, TrainingJob
from paddlecrew.api.spec import MAX_RANKS, JobSpec, Volume
from paddlecrew.api.status import JobStatus
from paddlecrew.api.values import DNS_LABEL
from paddlecrew.coordinator.text import plain
from paddlecrew.kube.api import Json

from .resource import StoredJob

_NO_RESULT = "Its result and labels are not known: it was deleted before it ended, or the job.json is not its own."
_DAMAGED = "Its result and labels are not known: the job.json is damaged, or someone else's."
_INDEXES = re.compile(r"([0-9]{1,4}(-[0-9]{1,4})?(,|\Z)){0,4096}(\.\.\.)?")


class MetricSummary(NamedTuple):
    final: float
    # These need the run's history. `best` is one of the other two, if the metric's name tells which.
    lowest: float | None = None
    highest: float | None = None
    best: float | None = None


class PastRun(StoredJob):
    """Without a sound job.json its phase is Unknown, and of its spec only `volume` is true."""

    _folder: str
    _modified: float
    _metrics: dict[str, MetricSummary]

    @property
    def folder(self) -> str:
        """From the claim's root. It has a slash, so that it can stand for the job in any command."""
        return self._folder if "/" in self._folder else f"{self._folder or '.'}/"

    @property
    def metrics(self) -> dict[str, MetricSummary]:
        return self._metrics

    @property
    def ended(self) -> datetime:
        """With no result, when it last wrote."""
        return self.status.completion_time or datetime.fromtimestamp(self._modified, timezone.utc)

    @property
    def created(self) -> datetime:
        return self.status.start_time or self.ended

    @property
    def document(self) -> Json:
        """The job.json, with the folder and the metrics in status.past."""
        metrics = {name: summary._asdict() for name, summary in self.metrics.items()}
        past = {"folder": self.folder, "metrics": metrics}
        document = self._document | {"status": self._document["status"] | {"past": past}}
        # A folder's name need not be UTF-8, which YAML must be.
        return dict(json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace")))


def reference_to(job: TrainingJob) -> str:
    """What to call it in a command. The name of a past run may be another's too."""
    return job.folder if isinstance(job, PastRun) else job.metadata.name


def recorded_run(job_file: str, claim: str, folder: str, modified: float) -> PastRun | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        document = json.loads(job_file)
        metadata = Metadata.model_validate(document["metadata"], extra="ignore")
        status = JobStatus.model_validate(_plain(document["status"]), extra="ignore")
        if document["kind"] == KIND and re.fullmatch(DNS_LABEL, metadata.name) and _is_sound(status):
            return _run(document, metadata, status, claim, folder, modified)
    return None


def unrecorded_run(name: str, uid: str, is_damaged: bool, claim: str, folder: str, modified: float) -> PastRun:
    """`uid` is the start of one, or empty."""
    told: Json = {"phase": "Unknown", "message": _DAMAGED if is_damaged else _NO_RESULT}
    document = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": name}, "status": told}
    metadata = Metadata.model_construct(name=name, uid=uid)
    return _run(document, metadata, JobStatus.model_construct(**told), claim, folder, modified)


def _run(document: Json, metadata: Metadata, status: JobStatus, claim: str, folder: str, modified: float) -> PastRun:
    try:
        spec = JobSpec.model_validate(document.get("spec"), extra="ignore")
    except ValueError:
        spec = JobSpec.model_construct(command=[])
    # The folder may have been moved, or the volume mounted elsewhere.
    old = spec.volume or Volume()
    code = old.working_dir and posixpath.join(old.sub_path or "", old.working_dir)
    place = {"claim_name": claim, "sub_path": None, "output": folder or ".", "working_dir": code}
    spec = spec.model_copy(update={"volume": old.model_copy(update=place)})
    if status.results:
        status.results = [posixpath.join(old.sub_path or "", path) for path in status.results]
    run = PastRun.model_construct(metadata=metadata, spec=spec, status=status)
    run._document, run._folder, run._modified = document, folder, modified
    final = status.progress.metrics if status.progress else {}
    run._metrics = {name: MetricSummary(value) for name, value in final.items()}
    return run


def _plain(node: Any) -> Any:
    if isinstance(node, dict):
        return {plain(key): _plain(value) for key, value in node.items()}
    return list(map(_plain, node)) if isinstance(node, list) else plain(node) if isinstance(node, str) else node


def _is_sound(status: JobStatus) -> bool:
    """Whether the operator could have written it, as far as showing it depends on that."""
    ranks, progress = status.ranks, status.progress
    counters = (progress.step, progress.steps, progress.pass_, progress.passes) if progress else ()
    return (
        bool(status.finished and status.completion_time)
        and not status.timing
        and all(0 <= seconds < 2**53 for seconds in (status.time.seconds.values() if status.time else ()))
        and 0 <= ranks.total <= MAX_RANKS
        and all(map(_INDEXES.fullmatch, (ranks.running_indexes, ranks.succeeded_indexes, ranks.failed_indexes)))
        and all((counter or 0) >= 0 for counter in counters)
        and all(map(_is_sound_value, _leaves(status.model_dump())))
    )


def _is_sound_value(value: Any) -> bool:
    if isinstance(value, datetime):
        return value.tzinfo is not None
    return math.isfinite(value) if isinstance(value, float) else not isinstance(value, int) or abs(value) < 2**63


def _leaves(node: Any) -> Iterator[Any]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _leaves(child)
    else:
        yield node
