"""ConfigMap, Secret, downwardAPI and projected volumes."""

import asyncio
import shutil
import time
from pathlib import Path

from tests.cluster.https import Json, StatusError
from tests.cluster.node.api import Api
from tests.cluster.node.environment import ConfigError, downward, read_data

KINDS = ("configMap", "secret", "downwardAPI", "projected")
Files = dict[str, tuple[bytes, int | None]]  # By path: the content, and the mode where it has one of its own.


class Projection:
    def __init__(self, api: Api, volume: Json, folder: Path) -> None:
        self._api, self._folder = api, folder
        body = next(volume[kind] for kind in KINDS if kind in volume)
        self._sources = body.get("sources", []) if "projected" in volume else [volume]
        self._mode = body.get("defaultMode", 0o644)
        self._files: Files | None = None
        self._tokens: dict[str, tuple[bytes, float]] = {}  # By path: the token, and when to replace it.

    async def refresh(self, pod: Json) -> None:
        parts = await asyncio.gather(*(self._read(source, pod) for source in self._sources))
        files = {path: file for part in parts for path, file in part.items()}
        if files != self._files:
            self._swap_in(files)
            self._files = files

    async def _read(self, source: Json, pod: Json) -> Files:
        if token := source.get("serviceAccountToken"):
            return {token["path"]: (await self._token(token, pod), None)}
        if "downwardAPI" in source:
            items = source["downwardAPI"].get("items", [])
            return {item["path"]: (downward(item, pod).encode(), item.get("mode")) for item in items}
        kind, reference = ("secret", source["secret"]) if "secret" in source else ("configmap", source["configMap"])
        name, optional = reference.get("name") or reference["secretName"], bool(reference.get("optional"))
        data = await read_data(self._api, pod["metadata"]["namespace"], kind, name, optional, binary=True)
        files: Files = {}
        for item in reference.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] in data:
                files[item["path"]] = data[item["key"]], item.get("mode")
            elif not optional:
                raise ConfigError(f"{kind} references non-existent key: {item['key']}")
        return files

    async def _token(self, source: Json, pod: Json) -> bytes:
        if (held := self._tokens.get(source["path"])) and time.monotonic() < held[1]:
            return held[0]
        meta, account = pod["metadata"], pod["spec"]["serviceAccountName"]
        spec = {
            "audiences": [source["audience"]] if source.get("audience") else [],
            "expirationSeconds": source["expirationSeconds"],
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"]},
        }
        path = f"/api/v1/namespaces/{meta['namespace']}/serviceaccounts/{account}/token"
        try:
            token = str((await self._api.request("POST", path, {"spec": spec}))["status"]["token"]).encode()
        except StatusError as error:
            raise ConfigError(f"failed to fetch token: {error}") from error
        self._tokens[source["path"]] = token, time.monotonic() + 0.8 * source["expirationSeconds"]
        return token

    def _swap_in(self, files: Files) -> None:
        """Every name is a link through `..data`, so that one rename changes all the files at once."""
        version = self._folder / f"..{time.time_ns()}"
        version.mkdir(parents=True)
        for path, (content, mode) in files.items():
            (version / path).parent.mkdir(parents=True, exist_ok=True)
            (version / path).write_bytes(content)
            (version / path).chmod(self._mode if mode is None else mode)
        link = self._folder / "..data_tmp"
        link.symlink_to(version.name)
        link.rename(self._folder / "..data")
        names = {Path(path).parts[0] for path in files}
        for entry in list(self._folder.iterdir()):
            if entry.name in names:
                names.remove(entry.name)
            elif entry.is_symlink() and entry.name != "..data":
                entry.unlink()
            elif not entry.is_symlink() and entry != version:
                shutil.rmtree(entry)
        for name in names:
            (self._folder / name).symlink_to(f"..data/{name}")
