"""The real cluster as tests see it, with the stand-in's faults made for real."""

import contextlib
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from tests.cluster.base import ClusterBase
from tests.cluster.controlplane import Network
from tests.cluster.https import REQUEST_ERRORS, Json
from tests.cluster.real import network
from tests.cluster.real.guest import BUILD, Guest, GuestProcess, allow_large_processes
from tests.cluster.real.images import offer_images
from tests.cluster.real.nfs import NfsServer
from tests.cluster.waiting import wait_until

# A guest renews its lease every 3 s, when it gets a core.
NODE_GRACE_SECONDS = 25
_CLASS = "standard"
_COREFILE = f""".:53 {{
    bind {network.HUB}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig KUBECONFIG test
    }}
}}
"""


class RealCluster(ClusterBase):
    """Make it only under enter.sh."""

    host_address = network.HUB

    def _start(self, stack: contextlib.ExitStack) -> None:
        numbers, host = range(len(self.nodes)), self._state / "host"
        network.lay_cables(len(self.nodes))
        allow_large_processes()
        # The guests' memory is kept there.
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100%", "tmpfs", "/dev/shm"], check=True)
        # Root is squashed on the volumes, so what a test puts there must be open to the pods' user.
        stack.callback(os.umask, os.umask(0))
        host.mkdir()
        for name in ("boot.sh", "containerd.toml", "kubelet.yaml"):
            shutil.copy(Path(__file__).with_name(name), host)
        offer_images(self._state, self._daemons)
        addresses = [network.HUB, "10.96.0.1", *map(network.address_of, numbers)]
        api_server: dict[str, object] = {"advertise_address": network.HUB, "service_cluster_ip_range": network.SERVICES}
        self._start_control_plane(
            Network(addresses, api_server, {"node_monitor_grace_period": f"{NODE_GRACE_SECONDS}s"})
        )
        (host / "kubeconfig").write_text(self.kubeconfig.read_text().replace("//127.0.0.1:", f"//{network.HUB}:"))
        for path in (self._plane.credentials.ca, self._plane.credentials.server):
            shutil.copy(path, host)
        self._guests = {name: Guest(number, self._state, self._daemons) for number, name in enumerate(self.nodes)}
        for guest in self._guests.values():
            guest.power_on()
        self._nfs = NfsServer(self._state / "claims", self._daemons)
        self._start_dns()
        self._repairs = contextlib.ExitStack()
        ended = threading.Event()
        stack.callback(ended.set)
        threading.Thread(target=self._provision, args=(ended,), daemon=True).start()
        for guest in self._guests.values():
            guest.wait_for_boot()
        # The GPUs are pretend, so the image for them is the one for CPUs.
        self.set_image(f"localhost/paddlecrew-trainer-gpu:{version('paddlecrew')}")
        self._wait_for_nodes(self.nodes)
        for name in self.nodes:
            self._offer_gpus(name)

    def _start_dns(self) -> None:
        (self._state / "Corefile").write_text(_COREFILE.replace("KUBECONFIG", str(self.kubeconfig)))
        self._daemons.start("coredns", [str(BUILD / "dns/bin/coredns"), "-conf", str(self._state / "Corefile")])
        ports = [{"name": protocol.lower(), "port": 53, "protocol": protocol} for protocol in ("UDP", "TCP")]
        metadata = {"name": "kube-dns", "labels": {"kubernetes.io/service-name": "kube-dns"}}
        service = {"metadata": metadata, "spec": {"clusterIP": network.DNS, "ports": ports}}
        way = {"metadata": metadata, "addressType": "IPv4", "endpoints": [{"addresses": [network.HUB]}], "ports": ports}
        self.api.request("POST", "/api/v1/namespaces/kube-system/services", service)
        self.api.request("POST", "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices", way)

    def _offer_gpus(self, node: str) -> None:
        path = f"/api/v1/nodes/{node}"
        self.api.request("PATCH", f"{path}/status", {"status": {"capacity": {"nvidia.com/gpu": "8"}}})
        wait_until(
            lambda: self.api.request("GET", path)["status"]["allocatable"].get("nvidia.com/gpu") == "8",
            f"{node} to offer its GPUs",
            interval=0.3,
        )

    def _provision(self, ended: threading.Event) -> None:
        metadata = {"name": _CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        storage_class = {"metadata": metadata, "provisioner": "test-cluster/nfs"}
        self.api.request("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)
        while not ended.wait(0.5):
            with contextlib.suppress(*REQUEST_ERRORS):
                for claim in self.api.request("GET", "/api/v1/persistentvolumeclaims")["items"]:
                    metadata, spec = claim["metadata"], claim["spec"]
                    name = f"pvc-{metadata['uid']}"
                    if spec.get("storageClassName") == _CLASS and not (self._nfs.folder / name).exists():
                        offer = {
                            "accessModes": spec["accessModes"],
                            "capacity": spec["resources"]["requests"],
                            "storageClassName": _CLASS,
                            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
                        }
                        volume = {"metadata": {"name": name}, "spec": offer | self._nfs.export(name)}
                        self.api.request("POST", "/api/v1/persistentvolumes", volume)

    def volume_source(self, name: str, folder: Path | None = None) -> tuple[Path, Json]:
        if folder:
            raise ValueError("the real cluster's volumes are in the folder that its NFS server exports")
        return self._nfs.folder / name, self._nfs.export(name)

    def processes(self, namespace: str, pod: str | None = None) -> list[GuestProcess]:
        """A node that is frozen does not answer."""
        awake = (guest for guest in self._guests.values() if guest.is_on and not guest.is_frozen)
        return [process for guest in awake for process in guest.processes(namespace, pod)]

    def set_image(self, image: str, *, pullable: bool = True, python: bool = True) -> None:
        """There is no registry, so an image can be pulled if the nodes have it. It needs a tag other than latest."""
        listed = self._guests[self.nodes[0]].run("ctr -n k8s.io images list -q").decode().split()
        source = next(
            name for name in listed if name.startswith("localhost/" + ("paddlecrew-trainer" if python else "busy"))
        )
        for guest in self._guests.values():
            change = f"tag --force {source} {image}" if pullable else f"remove {image}"
            guest.run(f"ctr -n k8s.io images {change}")

    def break_claim(self, namespace: str, name: str = "training-data") -> None:
        folder = self._folder_of(namespace, name)
        folder.rename(f"{folder}.away")

    def heal_claim(self, namespace: str, name: str = "training-data") -> None:
        folder = self._folder_of(namespace, name)
        Path(f"{folder}.away").rename(folder)

    def _folder_of(self, namespace: str, name: str) -> Path:
        claim = self.api.request("GET", f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}")
        return self._nfs.folder / claim["spec"]["volumeName"]

    def mount_read_only(self, node: str) -> None:
        self._guests[node].run("printf '[NFSMount_Global_Options]\\nro=True\\n' > /etc/nfsmount.conf")
        self._repairs.callback(self._guests[node].run, "rm -f /etc/nfsmount.conf")

    @contextlib.contextmanager
    def volumes_hung(self) -> Iterator[None]:
        self._nfs.hang(True)
        try:
            yield
        finally:
            self._nfs.hang(False)

    def restart_volume_server(self) -> None:
        self._nfs.stop()
        self._nfs.start()

    def oom_kill(self, namespace: str, pod: str) -> None:
        first = self.processes(namespace, pod)[0]
        first.guest.run(f"echo 4096 > {first.cgroup}/memory.max")

    def evict(self, namespace: str, pod: str, resource: str = "memory") -> None:
        """The pod takes the node's memory or disk, until less is left than the kubelet keeps free."""
        first = self.processes(namespace, pod)[0]
        root = f"/proc/{first.pid}/root"
        if resource == "memory":
            stats = self.api.request(
                "GET", f"/api/v1/nodes/{first.guest.name}/proxy/stats/summary?only_cpu_and_memory=true"
            )
            size, path = 2200 * 2**20 - stats["node"]["memory"]["workingSetBytes"], f"{root}/dev/shm/hog"
        else:
            size, path = "$(($(stat -f -c '%a * %S' /var/lib/kubelet) - 2**27))", f"{root}/run/paddlecrew/scratch/hog"
        first.guest.run(f"echo $$ > {first.cgroup}/cgroup.procs; fallocate -l {size} {path}")

    def exceed_storage_limit(self, namespace: str, pod: str) -> None:
        """The pod must have a limit for ephemeral-storage, of under 200 MiB."""
        first = self.processes(namespace, pod)[0]
        first.guest.run(f"fallocate -l 200M /proc/{first.pid}/root/run/paddlecrew/scratch/hog")

    def cut_off_from_api_server(self, node: str) -> None:
        rule = f"PREROUTING -t raw -s {network.HUB} -p tcp --sport {self._plane.port} -j DROP"
        self._guests[node].run(f"iptables -I {rule}")

    def cut_off_node(self, node: str) -> None:
        network.plug(self._guests[node].number, False)

    def freeze_node(self, node: str) -> None:
        self._guests[node].freeze(True)

    def power_off_node(self, node: str) -> None:
        self._guests[node].power_off()

    def thaw_node(self, node: str) -> None:
        self._revive(self._guests[node])
        self._wait_for_nodes([node])

    def reboot_node(self, node: str) -> None:
        self.power_off_node(node)
        self.thaw_node(node)

    def _revive(self, guest: Guest) -> None:
        network.plug(guest.number, True)
        if guest.is_frozen:
            guest.freeze(False)
        if not guest.is_on:
            guest.power_on()
            guest.wait_for_boot()
        guest.run("iptables -t raw -F PREROUTING")

    def clear_faults(self) -> None:
        for guest in self._guests.values():
            self._revive(guest)
        self._repairs.close()
        self._wait_for_nodes(self.nodes)
