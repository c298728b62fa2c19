"""Where a job's pods should and should not go."""

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json

from . import labels
from .merge import merge

_HOSTNAME = "kubernetes.io/hostname"


def on_one_node(job: TrainingJob, template: Json) -> Json:
    """For a claim that only one node can mount."""
    term = {"labelSelector": {"matchLabels": {labels.JOB_UID: job.metadata.uid}}, "topologyKey": _HOSTNAME}
    return _with_term(template, "podAffinity", "requiredDuringSchedulingIgnoredDuringExecution", term)


def away_from_bad_nodes(job: TrainingJob, template: Json) -> Json:
    """Only a preference: if no other node has room, trying the same one again beats waiting for ever."""
    nodes = sorted({failure.node for failure in job.status.failures if failure.moved and failure.node})
    if not nodes:
        return template
    # A field selector takes a single value.
    elsewhere = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes]
    term = {"weight": 100, "preference": {"matchFields": elsewhere}}
    return _with_term(template, "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution", term)


def _with_term(template: Json, kind: str, strength: str, term: Json) -> Json:
    affinity = merge({"affinity": {kind: {strength: []}}}, {"affinity": template["spec"].get("affinity", {})}, "spec")
    terms = [*affinity["affinity"][kind][strength], term]
    return merge(template, {"spec": {"affinity": {kind: {strength: terms}}}}, "spec")
