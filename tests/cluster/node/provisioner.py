"""The default StorageClass: each claim gets a new folder, which every node can mount."""

import asyncio
import shutil
from pathlib import Path

from tests.cluster.https import Json
from tests.cluster.node.api import Api
from tests.cluster.node.tasks import spawn

CLASS, PROVISIONER = "standard", "test-cluster/folders"
VOLUMES = "/api/v1/persistentvolumes"


class Provisioner:
    def __init__(self, api: Api, folder: Path) -> None:
        self._api, self._folder = api, folder

    async def register(self) -> None:
        metadata = {"name": CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        storage_class = {"metadata": metadata, "provisioner": PROVISIONER}
        await self._api.request("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class, ignore=(409,))

    async def run(self) -> None:
        await asyncio.gather(
            self._api.watch("/api/v1/persistentvolumeclaims", self._on_claim), self._api.watch(VOLUMES, self._on_volume)
        )

    def _on_claim(self, claim: Json, gone: bool) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        asked = metadata.get("annotations", {}).get("volume.kubernetes.io/storage-provisioner") == PROVISIONER
        if gone or not asked or spec.get("volumeName"):
            return
        name = f"pvc-{metadata['uid']}"
        (self._folder / name).mkdir(parents=True, exist_ok=True)
        volume = {
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
            "spec": {
                "accessModes": spec["accessModes"],
                "capacity": spec["resources"]["requests"],
                "storageClassName": CLASS,
                "persistentVolumeReclaimPolicy": "Delete",
                "hostPath": {"path": str(self._folder / name)},
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            },
        }
        spawn(self._api.request("POST", VOLUMES, volume, ignore=(409,)))

    def _on_volume(self, volume: Json, gone: bool) -> None:
        ours = volume["metadata"].get("annotations", {}).get("pv.kubernetes.io/provisioned-by") == PROVISIONER
        if ours and not gone and volume["status"].get("phase") == "Released":
            spawn(self._reclaim(volume["metadata"]["name"]))

    async def _reclaim(self, name: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self._folder / name, ignore_errors=True)
        await self._api.request("DELETE", f"{VOLUMES}/{name}", ignore=(404,))
