"""Where a job's pods should and should not go."""

from collections.abc import Iterable

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json
from paddlecrew.coordinator.failure.bad_nodes import avoided_nodes, excluded_nodes

from . import labels
from .strategic_merge import merge

_HOSTNAME = "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def on_one_node(job: TrainingJob, template: Json) -> Json:
    """For a claim that only one node can mount."""
    return _with_term(template, "podAffinity", _REQUIRED, _own_nodes(job))


def away_from_own_pods(job: TrainingJob, template: Json) -> Json:
    """For a spare, which should outlive the node of any other pod."""
    return _with_term(template, "podAntiAffinity", _PREFERRED, {"weight": 100, "podAffinityTerm": _own_nodes(job)})


def _own_nodes(job: TrainingJob) -> Json:
    return {"labelSelector": {"matchLabels": {labels.JOB_UID: job.metadata.uid}}, "topologyKey": _HOSTNAME}


def away_from_bad_nodes(job: TrainingJob, template: Json, now: float) -> Json:
    if avoided := avoided_nodes(job.status):
        term = {"weight": 100, "preference": {"matchFields": _other_than(avoided)}}
        template = _with_term(template, "nodeAffinity", _PREFERRED, term)
    if excluded := excluded_nodes(job.status, now):
        # Any one term admits a node, so each must have the bar.
        required = template["spec"].get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED, {})
        terms = [
            term | {"matchFields": term.get("matchFields", []) + _other_than(excluded)}
            for term in required.get("nodeSelectorTerms") or [{}]
        ]
        template = merge(
            template, {"spec": {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}}}, ""
        )
    return template


def _other_than(nodes: Iterable[str]) -> list[Json]:
    # A field selector takes a single value.
    return [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in sorted(nodes)]


def _with_term(template: Json, kind: str, strength: str, term: Json) -> Json:
    affinity = merge({"affinity": {kind: {strength: []}}}, {"affinity": template["spec"].get("affinity", {})}, "spec")
    terms = [*affinity["affinity"][kind][strength], term]
    return merge(template, {"spec": {"affinity": {kind: {strength: terms}}}}, "spec")
