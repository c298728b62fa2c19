"""A pod's volumes, as folders on the host."""

import asyncio
import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.https import Json
from tests.cluster.node import projection
from tests.cluster.node.environment import ConfigError, expand
from tests.cluster.node.formats import quantity
from tests.cluster.node.node import Node


@dataclass(frozen=True)
class Mount:
    target: str
    source: Path | int  # A number is the size of a new tmpfs.
    read_only: bool = False


class Volumes:
    def __init__(self, node: Node, folder: Path) -> None:
        self._node = node
        self._disk, self._memory = folder / "volumes", node.settings.memory / folder.name
        self._ready: dict[str, tuple[Path | int, bool]] = {}
        self._projections: list[projection.Projection] = []

    async def set_up(self, pod: Json) -> list[str]:
        """Returns why each volume that is still missing could not be set up."""
        spec = pod["spec"]
        mounts = [m for c in spec.get("initContainers", []) + spec["containers"] for m in c.get("volumeMounts", [])]
        problems = []

        async def attempt(volume: Json) -> None:
            name = volume["name"]
            uses = [mount for mount in mounts if mount["name"] == name]
            try:
                if uses and name not in self._ready:
                    self._ready[name] = await self._locate(volume, pod, uses)
            except (ConfigError, OSError) as error:
                problems.append(f'MountVolume.SetUp failed for volume "{name}" : {error}')

        await asyncio.gather(*map(attempt, spec.get("volumes", [])))
        return problems

    async def refresh(self, pod: Json) -> None:
        for volume in self._projections:
            with contextlib.suppress(ConfigError):  # A pod keeps the last contents of a deleted ConfigMap.
                await volume.refresh(pod)

    def mounts(self, container: Json, variables: dict[str, str]) -> list[Mount]:
        mounts = []
        for mount in container.get("volumeMounts", []):
            source, read_only = self._ready[mount["name"]]
            inner = mount.get("subPath") or expand(mount.get("subPathExpr", ""), variables)
            if inner and isinstance(source, Path):
                source = _sub_path(source, inner, f'volumeMount "{mount["name"]}" of container "{container["name"]}"')
            mounts.append(Mount(mount["mountPath"], source, read_only or mount.get("readOnly", False)))
        return mounts

    def lose_memory(self) -> None:
        for folder in list(self._memory.glob("*")):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)

    def remove(self) -> None:
        for folder in (self._disk, self._memory):
            shutil.rmtree(folder, ignore_errors=True)

    async def _locate(self, volume: Json, pod: Json, uses: list[Json]) -> tuple[Path | int, bool]:
        if claim := volume.get("persistentVolumeClaim"):
            read_only = claim.get("readOnly", False) or self._node.name in self._node.faults.read_only_nodes
            return await self._claim(pod["metadata"]["namespace"], claim["claimName"]), read_only
        if "hostPath" in volume:
            return _host_path(volume["hostPath"]), False
        if "emptyDir" in volume:
            return self._empty_dir(volume, pod, uses), False
        if not volume.keys() & projection.KINDS:
            raise ConfigError("the process node does not have this kind of volume")
        projected = projection.Projection(self._node.api, volume, self._disk / volume["name"])
        await projected.refresh(pod)
        self._projections.append(projected)
        return self._disk / volume["name"], True

    def _empty_dir(self, volume: Json, pod: Json, uses: list[Json]) -> Path | int:
        in_memory, limit = volume["emptyDir"].get("medium") == "Memory", volume["emptyDir"].get("sizeLimit")
        # Only a sandbox's own tmpfs can have a size, and it can be neither shared nor kept over a restart.
        private = len(uses) == 1 and pod["spec"]["restartPolicy"] == "Never"
        if in_memory and limit and quantity(limit) and private:
            return int(quantity(limit))
        folder: Path = (self._memory if in_memory else self._disk) / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    async def _claim(self, namespace: str, name: str) -> Path:
        api = self._node.api
        claim = await api.request("GET", f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}", ignore=(404,))
        if problem := self._node.faults.broken_claims.get((namespace, name)):
            raise ConfigError(problem)
        if not claim.get("spec", {}).get("volumeName"):
            raise ConfigError(f"error processing PVC {namespace}/{name}: PVC is not bound")
        volume = await api.request("GET", f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}", ignore=(404,))
        if "hostPath" not in volume.get("spec", {}):
            raise ConfigError("the process node mounts only hostPath persistent volumes")
        return _host_path(volume["spec"]["hostPath"])


def _host_path(source: Json) -> Path:
    path, kind = Path(source["path"]), source.get("type", "")
    if kind == "FileOrCreate" and not path.exists():
        path.touch()
    elif kind in ("", "DirectoryOrCreate") and not path.exists():
        path.mkdir(parents=True, exist_ok=True)
    if kind.startswith("Directory") and not path.is_dir():
        raise ConfigError(f"hostPath type check failed: {path} is not a directory")
    if not path.exists() or (kind.startswith("File") and not path.is_file()):
        raise ConfigError(f"hostPath type check failed: {path} is not a file")
    return path


def _sub_path(volume: Path, inner: str, where: str) -> Path:
    path = (volume / inner).resolve()
    if not path.is_relative_to(volume.resolve()):
        raise ConfigError(f"failed to prepare subPath for {where}")
    try:
        if not path.exists():
            path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"failed to create subPath directory for {where}") from error
    return path
