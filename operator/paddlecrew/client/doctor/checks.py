"""The checks in their order, and those that need no pod."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from paddlecrew.api.job import GROUP, PLURAL, VERSION
from paddlecrew.client.errors import ForbiddenError, NotFoundError, PaddlecrewError
from paddlecrew.client.jobs.gpus import devices_in, devices_of, placed_pods
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.manifests.containers import is_gpu
from paddlecrew.staging.pod.manifest import published_defaults

from .findings import Finding
from .network import check_network
from .trial_job import check_operator
from .volume import check_volume

_OLDEST_KUBERNETES = (1, 29)
_RIGHTS = {
    (GROUP, PLURAL): ("get", "list", "watch", "create", "patch", "delete"),
    ("", "pods"): ("get", "list", "watch", "create", "delete"),
    ("", "pods/log"): ("get",),
    # A WebSocket opens with a GET.
    ("", "pods/exec"): ("get", "create"),
}


def examine(connect: Callable[[], Connection], claim: str, timeout: float) -> Iterator[Finding]:
    try:
        connection = connect()
        yield _cluster(connection)
        rights, chart = _rights(connection), published_defaults(connection)
    except PaddlecrewError as error:
        yield Finding("cluster", "failed", str(error), "try `kubectl cluster-info` with the same kubeconfig")
        return
    yield from _guarded("namespace", lambda: _namespace(connection))
    yield rights
    resource = list(_guarded("resource", lambda: _resource(connection)))
    yield from resource
    if resource[0].verdict != "failed":
        for finding in _guarded("operator", lambda: check_operator(connection, chart, timeout)):
            yield finding
        if (finding.subject, finding.verdict) == ("pods", "ok"):
            yield from _guarded("network", lambda: check_network(connection, chart, timeout))
    yield from _guarded("volume", lambda: check_volume(connection, chart, claim, timeout))
    yield from _guarded("GPUs", lambda: _gpus(connection))
    yield from _guarded("quota", lambda: _quotas(connection))


def _guarded(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except ForbiddenError as error:
        denied = re.search(r'cannot (\w+) resource "([^"]+)"', str(error))
        if denied:
            yield Finding(subject, "unknown", f"not checked, as you may not {denied[1]} {denied[2]}")
        else:
            yield Finding(subject, "failed", str(error))
    except PaddlecrewError as error:
        yield Finding(subject, "failed", str(error))


def _cluster(connection: Connection) -> Finding:
    version = connection.request("GET", "/version")["gitVersion"]
    text = f"Kubernetes {version} at {connection.server}"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_KUBERNETES:
        return Finding("cluster", "failed", text, "paddlecrew needs {}.{} or later".format(*_OLDEST_KUBERNETES))
    return Finding("cluster", "ok", text)


def _namespace(connection: Connection) -> Iterator[Finding]:
    name = connection.namespace
    try:
        connection.request("GET", path_of("serviceaccounts", name, "default"))
    except NotFoundError:
        yield Finding("namespace", "failed", f"there is no {name}", f"pass -n, or: kubectl create namespace {name}")
    else:
        yield Finding("namespace", "ok", name)


def _rights(connection: Connection) -> Finding:
    def allowed(right: tuple[str, str, str]) -> bool:
        group, target, verb = right
        resource, _, part = target.partition("/")
        asked = {
            "namespace": connection.namespace,
            "group": group,
            "resource": resource,
            "subresource": part,
            "verb": verb,
        }
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(connection.request("POST", path, {"spec": {"resourceAttributes": asked}})["status"]["allowed"])

    rights = [(group, target, verb) for (group, target), verbs in _RIGHTS.items() for verb in verbs]
    lacking: dict[str, list[str]] = {}
    with ThreadPoolExecutor(4) as pool:
        for (_, target, verb), granted in zip(rights, pool.map(allowed, rights), strict=True):
            if not granted:
                lacking.setdefault(target, []).append(verb)
    if not lacking:
        return Finding("rights", "ok", "you may run jobs, read their logs and stage data")
    text = "you may not " + "; ".join(f"{', '.join(verbs)} {target}" for target, verbs in lacking.items())
    grant = f"kubectl create rolebinding NAME -n {connection.namespace} --clusterrole=edit --user=YOU"
    return Finding("rights", "failed", text, f"ask for the role edit: {grant}")


def _resource(connection: Connection) -> Iterator[Finding]:
    try:
        connection.request("GET", f"/apis/{GROUP}/{VERSION}")
    except NotFoundError:
        fix = "helm install paddlecrew charts/paddlecrew -n paddlecrew-system --create-namespace --set registry=..."
        yield Finding("resource", "failed", "the cluster has no TrainingJob resource", fix)
    else:
        yield Finding("resource", "ok", f"{PLURAL}.{GROUP}/{VERSION} is installed")


def _gpus(connection: Connection) -> Iterator[Finding]:
    offered = {
        node["metadata"]["name"]: devices_in(node["status"].get("allocatable", {}))
        for node in connection.items(path_of("nodes"))
        if _takes_pods(node)
    }
    kinds = sorted({kind for devices in offered.values() for kind in +devices if is_gpu(kind)})
    if not kinds:
        fix = "for GPU jobs, add such nodes and install their device plugin"
        yield Finding("GPUs", "warning", "no node that is ready offers any", fix)
        return
    texts = {kind: "{} {kind}, at most {} on one node".format(*_spread(offered, kind), kind=kind) for kind in kinds}
    free = dict(offered)
    try:
        for pod in placed_pods(connection):
            if (node := pod["spec"]["nodeName"]) in free:
                free[node] = free[node] - devices_of(pod)
    except ForbiddenError:
        why = "how many are free is not known, as you may not list the pods of all namespaces"
        yield Finding("GPUs", "unknown", "; ".join([*texts.values(), why]))
        return
    left = {kind: _spread(free, kind) for kind in kinds}
    text = "; ".join(
        f"{texts[kind]}: " + (f"{total} free, at most {most} on one node" if total else "none free")
        for kind, (total, most) in left.items()
    )
    if any(total for total, _ in left.values()):
        yield Finding("GPUs", "ok", text)
    else:
        yield Finding("GPUs", "warning", text, "GPU jobs will wait; `paddlecrew list -A -o wide` shows which hold any")


def _takes_pods(node: Json) -> bool:
    conditions = {each["type"]: each["status"] for each in node["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and not node["spec"].get("unschedulable")


def _spread(by_node: dict[str, Counter[str]], kind: str) -> tuple[int, int]:
    """How many there are in all, and on the node that has the most."""
    numbers = [devices[kind] for devices in by_node.values()]
    return sum(numbers), max(numbers)


def _quotas(connection: Connection) -> Iterator[Finding]:
    for quota in connection.items(path_of("resourcequotas", connection.namespace)):
        hard, used = (quota.get("status", {}).get(part, {}) for part in ("hard", "used"))
        text = f"{quota['metadata']['name']}: " + ", ".join(
            f"{name} {used.get(name, 0)} of {hard[name]}" for name in hard
        )
        full = [name for name in hard if used.get(name) == hard[name]]
        yield (
            Finding("quota", "warning", text, f"wait for other jobs, or raise its limit on {full[0]}")
            if full
            else Finding("quota", "ok", text)
        )
