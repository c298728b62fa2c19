"""The helper pod's manifest."""

import json
from hashlib import sha256
from typing import NamedTuple

from paddlecrew.errors import ForbiddenError, NotFoundError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.manifests import labels
from paddlecrew.names import HELPER_LABEL
from paddlecrew.staging.transfer.bootstrap import idle_command

ACCESS = "paddlecrew.io/access-mode"
CONTAINER, ROOT, IN_USE = "helper", "/data", "/var/run/paddlecrew/in-use"

# A quota or a LimitRange may refuse any of these, so they are tried in turn. The second leaves it to the LimitRange.
RESOURCES: list[Json] = [
    {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
    {},
    {"limits": {"cpu": "100m", "memory": "256Mi"}},
    {"limits": {"cpu": "1", "memory": "1Gi"}},
]
WITHOUT_THE_CHART = {
    "helperImage": "python:3.11-slim-bookworm",
    "helperPod": {"securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000}},
}


class Mount(NamedTuple):
    claim: str
    access_mode: str
    writable: bool
    # A pod that has the claim on one node already.
    holder: Json | None


def helper_name(claim: str) -> str:
    """One for each claim, so that two clients share a helper, and finished ones cannot pile up."""
    return f"paddlecrew-data-{claim[:36].replace('.', '-').rstrip('-')}-{sha256(claim.encode()).hexdigest()[:6]}"


def is_shared(access_mode: str) -> bool:
    return access_mode.endswith("Many")


def idle_seconds(access_mode: str) -> float:
    """On a claim for one node, a job may be waiting for the helper to go."""
    return 120 if is_shared(access_mode) else 10


def published_defaults(connection: Connection) -> Json:
    """What the chart tells every user of the cluster."""
    try:
        published = connection.request("GET", path_of("configmaps", "kube-public", "paddlecrew"))
    except (NotFoundError, ForbiddenError):
        return WITHOUT_THE_CHART
    return WITHOUT_THE_CHART | dict(json.loads(published["data"]["client.json"]))


def helper_pod(mount: Mount, defaults: Json, image: str | None, resources: Json) -> Json:
    placed = defaults["helperPod"]
    security: Json = {"fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}}
    security |= placed.get("securityContext", {})
    container = {
        "name": CONTAINER,
        "image": image or defaults["helperImage"],
        "command": idle_command(IN_USE, idle_seconds(mount.access_mode)),
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsNonRoot": security.get("runAsUser") != 0,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "data", "mountPath": ROOT},
            {"name": "scratch", "mountPath": IN_USE.rpartition("/")[0]},
        ],
    }
    spec = placed | {
        "containers": [container],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 2,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": security,
        "nodeSelector": {"kubernetes.io/os": "linux"} | placed.get("nodeSelector", {}),
        "volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": mount.claim, "readOnly": not mount.writable}},
            {"name": "scratch", "emptyDir": {}},
        ],
    }
    metadata = {
        "name": helper_name(mount.claim),
        # A mesh's sidecar would keep the pod running for ever.
        "labels": {HELPER_LABEL: "data", labels.JOB_UID: "", "sidecar.istio.io/inject": "false"},
        "annotations": {ACCESS: mount.access_mode, "linkerd.io/inject": "disabled"},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | _beside(mount.holder)}


def _beside(holder: Json | None) -> Json:
    if not holder:
        return {}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [holder["spec"]["nodeName"]]}]}
    return {
        "nodeSelector": {},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        # The node may have been cordoned since.
        "tolerations": [*holder["spec"].get("tolerations", []), {"operator": "Exists", "effect": "NoSchedule"}],
    }
