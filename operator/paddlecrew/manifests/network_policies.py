"""The NetworkPolicies of a job: one that lets only its own pods in, and one for each role that declares ports.

None has a word on outgoing traffic. A name stands for one content, so no policy is ever updated.
"""

import hashlib
import json
import re
from typing import NamedTuple

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json
from paddlecrew.protocol.roles import ROLES, Role

from . import labels
from .containers import declared_ports
from .pods import metadata_of

# The names of those that the operator removes itself. The others go with their job.
TEMPORARY = re.compile(rf".+-({'|'.join(ROLES)})-ports-[0-9a-f]{{8}}|paddlecrew-deleted-[-0-9a-f]+")


class Opening(NamedTuple):
    policy: Json
    # What all pods of its role have.
    pod_labels: dict[str, str]


def job_policy(job: TrainingJob) -> Json:
    return _own_pods_only(metadata_of(job, job.stem), job.metadata.uid)


def deleted_job_policy(namespace: str, uid: str) -> Json:
    """The garbage collector removes a deleted job's policy at once, while its pods run on for their grace period."""
    metadata = {"name": f"paddlecrew-deleted-{uid}", "namespace": namespace, "labels": {labels.JOB_UID: uid}}
    return _own_pods_only(metadata, uid)


def openings_of(job: TrainingJob, templates: dict[Role, Json]) -> list[Opening]:
    openings, on_host = [], {role for role, template in templates.items() if template["spec"].get("hostNetwork")}
    for role, template in templates.items():
        ports = [
            {"protocol": protocol, "port": port} for protocol, port in sorted(set(declared_ports(template["spec"])))
        ]
        if ROLES[role].serves and role not in on_host and any(ROLES[each].trains for each in on_host):
            # Most plugins take such trainers for their nodes, which no selector can name.
            ports.append({"protocol": "TCP"})
        # A rule with no ports would open them all.
        if ports:
            chosen = {labels.JOB_UID: job.metadata.uid, labels.ROLE: role, labels.REVISION: job.spec.revision}
            digest = hashlib.sha256(json.dumps([chosen, ports]).encode()).hexdigest()[:8]
            metadata = metadata_of(job, f"{job.stem}-{role}-ports-{digest}")
            pod_labels = template["metadata"]["labels"] | metadata["labels"] | chosen
            openings.append(Opening(_policy(metadata, chosen, {"ports": ports}), pod_labels))
    return openings


def _own_pods_only(metadata: Json, uid: str) -> Json:
    """On every port, since gloo and NCCL pick their own."""
    own = {labels.JOB_UID: uid}
    return _policy(metadata, own, {"from": [{"podSelector": {"matchLabels": own}}]})


def _policy(metadata: Json, chosen: dict[str, str], rule: Json) -> Json:
    spec = {"podSelector": {"matchLabels": chosen}, "policyTypes": ["Ingress"], "ingress": [rule]}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}
