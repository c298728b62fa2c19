"""What a pod's containers share: its latest spec, address, names, volumes and devices."""

import asyncio
import os

from tests.cluster.https import Json
from tests.cluster.node.events import Recorder
from tests.cluster.node.node import Node
from tests.cluster.node.pids import folder_name
from tests.cluster.node.services import Services
from tests.cluster.node.volumes import Volumes


class PodContext:
    def __init__(self, manifest: Json, node: Node, services: Services, address: str) -> None:
        self.manifest, self.node, self._services = manifest, node, services
        self.namespace, self.name, self.uid = (manifest["metadata"][key] for key in ("namespace", "name", "uid"))
        self.label = f"{self.name}_{self.namespace}({self.uid})"
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.folder = node.settings.pods / folder_name(self.namespace, self.name, self.uid)
        self.hosts_file = self.folder / "hosts"
        own_name: str = self.spec.get("hostname", self.name)[:63].rstrip("-.")
        self.address, self.hostname = (node.address, node.name) if self.spec.get("hostNetwork") else (address, own_name)
        subject = {"apiVersion": "v1", "kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": self.uid}
        self.events = Recorder(node.api, node.name, subject)
        self.volumes = Volumes(node, self.folder)
        self.gpus: dict[str, list[str]] = {}
        self.has_network = False
        self.status_changed = asyncio.Event()

    @property
    def spec(self) -> Json:
        spec: Json = self.manifest["spec"]
        return spec

    def container(self, name: str) -> Json:
        containers: list[Json] = self.spec.get("initContainers", []) + self.spec["containers"]
        return next(container for container in containers if container["name"] == name)

    def downward(self) -> Json:
        """The pod as the downward API sees it, which is ahead of its status."""
        return self.manifest | {"status": {"podIP": self.address, "hostIP": self.node.address}}

    def service_links(self) -> dict[str, str]:
        links = self._services.links(self.node, self.namespace) if self.spec.get("enableServiceLinks") else {}
        api = {
            "KUBERNETES_SERVICE_HOST": self.node.address,
            "KUBERNETES_SERVICE_PORT": str(self.node.settings.api_port),
        }
        return links | api

    def write_hosts(self) -> None:
        subdomain = self.spec.get("subdomain")
        full_name = [f"{self.hostname}.{subdomain}.{self.namespace}.svc.cluster.local"] if subdomain else []
        entries = [
            ("127.0.0.1", ["localhost"]),
            (self.address, [*full_name, self.hostname]),
            *((alias["ip"], alias.get("hostnames", [])) for alias in self.spec.get("hostAliases", [])),
            *self._services.names(self.node, self.namespace),
        ]
        self.folder.mkdir(parents=True, exist_ok=True)
        # In place, since the file is mounted; and never empty, since it is being read.
        with open(os.open(self.hosts_file, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
            file.write("".join(f"{address}\t{' '.join(names)}\n" for address, names in entries))
            file.truncate()
