"""Finds a job's volume and data sets among the claims of a pod."""

import re
from collections import Counter

from paddlecrew.api.model import Json

from .fields import given
from .replicas import containers_of, main_of

# What paddlecrew calls the volumes that it adds to a pod.
_RESERVED = re.compile(r"data|dataset-\d+|paddlecrew-.+")
_CLAIM = "persistentVolumeClaim"
_MOUNT_FIELDS = {"name", "mountPath", "readOnly"}


def rename_reserved(pod: Json) -> None:
    """Under such a name, a volume of the template would take the place of paddlecrew's."""
    volumes = pod.get("volumes", [])
    for volume in volumes:
        if _RESERVED.fullmatch(name := volume["name"]):
            while any(each["name"] == name for each in volumes):
                name = f"own-{name}"
            _rename_mounts(pod, volume["name"], name)
            volume["name"] = name


def lift_volumes(pod: Json) -> Json:
    """Of several writable claims, nothing tells which is meant for results, so those stay in the template."""
    _drop_shared_memory(pod)
    claims, writable = _claims(pod), writable_claims(pod)
    datasets: list[Json] = []
    for claim in claims:
        if claim not in writable and (dataset := _lift(pod, claim, f"dataset-{len(datasets)}", writable=False)):
            datasets.append(dataset)
    volume = _lift(pod, writable[0], "data", writable=True) if len(writable) == 1 else None
    return given(volume=volume, datasets=datasets)


def writable_claims(pod: Json) -> list[Json]:
    return [each for each in _claims(pod) if not _is_read_only(pod, each)]


def _claims(pod: Json) -> list[Json]:
    """The volumes that a field of the job can stand for: those that name a claim of their own, and say no more."""
    volumes = [each for each in pod.get("volumes", []) if each.keys() == {"name", _CLAIM}]
    uses = Counter(each[_CLAIM]["claimName"] for each in volumes)
    plain = [each for each in volumes if each[_CLAIM].keys() <= {"claimName", "readOnly"}]
    return [each for each in plain if uses[each[_CLAIM]["claimName"]] == 1]


def _lift(pod: Json, volume: Json, new_name: str, *, writable: bool) -> Json | None:
    """Takes one mount of the main container. Any others stay, under the name that paddlecrew gives the claim."""
    mounts = main_of(pod).get("volumeMounts", [])
    known = _MOUNT_FIELDS | {"subPath"} if writable else _MOUNT_FIELDS
    for mount in mounts:
        if mount["name"] == volume["name"] and mount.keys() <= known and not (writable and mount.get("readOnly")):
            mounts.remove(mount)
            pod["volumes"].remove(volume)
            _rename_mounts(pod, volume["name"], new_name)
            claim = volume[_CLAIM]["claimName"]
            return given(claimName=claim, mountPath=mount.get("mountPath"), subPath=mount.get("subPath"))
    return None


def _drop_shared_memory(pod: Json) -> None:
    """Every pod of a TrainingJob has such a /dev/shm."""
    for volume in pod.get("volumes", []):
        mount = {"name": volume["name"], "mountPath": "/dev/shm"}
        is_memory = volume == {"name": volume["name"], "emptyDir": {"medium": "Memory"}}
        if is_memory and _mounts(pod, volume["name"]) == [mount] and mount in main_of(pod).get("volumeMounts", []):
            main_of(pod)["volumeMounts"].remove(mount)
            pod["volumes"].remove(volume)
            return


def _is_read_only(pod: Json, volume: Json) -> bool:
    mounts = _mounts(pod, volume["name"])
    return bool(volume[_CLAIM].get("readOnly")) or all(each.get("readOnly") for each in mounts)


def _mounts(pod: Json, name: str) -> list[Json]:
    return [each for one in containers_of(pod) for each in one.get("volumeMounts", []) if each["name"] == name]


def _rename_mounts(pod: Json, old: str, new: str) -> None:
    for mount in _mounts(pod, old):
        mount["name"] = new
