"""Kueue's real controller and webhooks, as one process beside the test cluster."""

import base64
import json

import trustme
import yaml

from tests.cluster import wait_until
from tests.cluster.addresses import free_ports
from tests.cluster.programs import find_program
from tests.schedulers.outside import install_crds, path_in

API = "kueue.x-k8s.io/v1beta2"


def start_kueue(cluster, daemons):
    install_crds(cluster, path_in("KUEUE_SOURCE") / "config/components/crd/bases")
    (port,), authority, certificates = free_ports(1), trustme.CA(), cluster.folder / "kueue"
    certificates.mkdir()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(certificates / "tls.crt")
    issued.private_key_pem.write_to_path(certificates / "tls.key")
    config = {
        "apiVersion": f"config.{API}",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "integrations": {"frameworks": ["pod"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
    (cluster.folder / "kueue.json").write_text(json.dumps(config))
    # It reads a certificate from a fixed path, so it gets an /etc of its own.
    sandbox = [find_program("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", "/etc"]
    sandbox += ["--ro-bind", str(certificates), "/etc/kueue/metrics/certs"]
    options = [f"--config={cluster.folder / 'kueue.json'}", f"--kubeconfig={cluster.kubeconfig}"]
    daemons.start("kueue", [*sandbox, str(path_in("KUEUE")), *options])
    _register_webhooks(cluster, port, authority)
    flavor = json.dumps({"apiVersion": API, "kind": "ResourceFlavor", "metadata": {"name": "any"}})

    def answers():
        daemons.check()
        return cluster.kubectl("apply", "-f", "-", input=flavor, check=False).returncode == 0

    wait_until(answers, "Kueue's webhooks", timeout=120, interval=1)


def _register_webhooks(cluster, port, authority):
    bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
    for document in yaml.safe_load_all(
        (path_in("KUEUE_SOURCE") / "config/components/webhook/manifests.yaml").read_text()
    ):
        paths = [(hook["clientConfig"]["service"]["path"], hook) for hook in document["webhooks"]]
        document["webhooks"] = [
            hook | {"clientConfig": {"url": f"https://127.0.0.1:{port}{path}", "caBundle": bundle}}
            for path, hook in paths
            if "-kueue-" in path or path.endswith("--v1-pod")
        ]
        cluster.kubectl("apply", "-f", "-", input=json.dumps(document))


class Queue:
    """The LocalQueue `research`, with 16 GPUs of its own, in which a higher priority preempts a lower."""

    def __init__(self, here):
        self._here = here
        quotas = {"nvidia.com/gpu": 16, "cpu": 64}
        flavor = {"name": "any", "resources": [{"name": name, "nominalQuota": most} for name, most in quotas.items()]}
        spec = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": list(quotas), "flavors": [flavor]}],
        }
        here.apply({"apiVersion": API, "kind": "ClusterQueue", "metadata": {"name": here.name}, "spec": spec})
        local = {"metadata": {"name": "research"}, "spec": {"clusterQueue": here.name}}
        here.apply({"apiVersion": API, "kind": "LocalQueue", **local})

    def comes_to(self, gpus, pending=0):
        def state():
            status = self._here.get("clusterqueue", self._here.name).get("status", {})
            resources = [each for flavor in status.get("flavorsReservation", []) for each in flavor["resources"]]
            return [each["total"] for each in resources if each["name"] != "cpu"], status.get("pendingWorkloads", 0)

        wait_until(lambda: state() == ([str(gpus)], pending), f"{gpus} GPUs in use, {pending} pending", interval=0.3)
