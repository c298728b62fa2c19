"""A namespace as a user works in it: through the API alone, so that a real cluster will do too."""

import io
import json
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

from paddlecrew.client.errors import InvalidError, NotFoundError
from paddlecrew.kube.api import path_of
from paddlecrew.kube.connection import Connection
from tests.cluster import wait_until
from tests.cluster.programs import find_program


def _place(pod):
    labels = pod["metadata"]["labels"]
    return f"{labels['paddlecrew.io/role']}-{labels['paddlecrew.io/index']}"


class Namespace:
    def __init__(self, name, environment):
        self.name, self._environment = name, environment
        # For whatever is done often: each kubectl costs 70 ms of the two cores that the job needs.
        self._api = Connection(name, kubeconfig=environment["KUBECONFIG"])

    def __enter__(self):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._api.request("POST", path_of("namespaces"), {"metadata": {"name": self.name, "labels": labels}})
        wait_until(lambda: self.items("serviceaccounts"), "the default service account")
        return self

    def __exit__(self, *_):
        # The next test may need every GPU. The namespace goes first, so that no pod can be made again.
        self._api.request("DELETE", path_of("namespaces", name=self.name))
        for plural in ("trainingjobs", "pods"):
            self._api.request("DELETE", path_of(plural, self.name), {"gracePeriodSeconds": 0})
        self._api.close()

    def program(self, name, *args, cwd=None, errors=False):
        """Runs one of our own programs as this user, and returns its standard output or error."""
        command = [Path(sys.executable).with_name(name), *args]
        result = subprocess.run(command, env=self._environment, cwd=cwd, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stderr if errors else result.stdout

    def run(self, *args, input=b""):
        command = [find_program("kubectl"), "--namespace", self.name, *args]
        return subprocess.run(command, input=input, env=self._environment, capture_output=True)

    def kubectl(self, *args, input=b""):
        result = self.run(*args, input=input)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode(errors="replace")

    def as_editor(self, kubeconfig):
        """The same namespace for a user who has only the built-in role edit there."""
        self.kubectl("create", "rolebinding", "user", "--clusterrole=edit", f"--serviceaccount={self.name}:default")
        config = json.loads(self.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", "default").strip()}
        config["contexts"][0]["context"]["namespace"] = self.name
        kubeconfig.write_text(json.dumps(config))
        return Namespace(self.name, self._environment | {"KUBECONFIG": str(kubeconfig)})

    def apply(self, resource):
        self.kubectl("apply", "-f", "-", input=json.dumps(resource).encode())

    def patch(self, name="job", /, **spec):
        self.kubectl("patch", "tj", name, "--type=merge", "-p", json.dumps({"spec": spec}))

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "-o", "json"))

    def items(self, plural, labels=None):
        return self._api.items(path_of(plural, self.name), {"labelSelector": labels})

    def status(self, name="job"):
        """Empty until the operator has written one."""
        status = self._api.request("GET", path_of("trainingjobs", self.name, name))["status"]
        return status if status["observedGeneration"] else {}

    def pods(self, name="job"):
        """The job's pods that are not being deleted, by place: trainer-0 and so on."""
        pods = self.items("pods", f"paddlecrew.io/job={name}")
        return {_place(pod): pod for pod in pods if "deletionTimestamp" not in pod["metadata"]}

    def pod_name(self, place, name="job"):
        return self.pods(name)[place]["metadata"]["name"]

    def logs(self, name="job"):
        logs = []
        for pod in self.pods(name).values():
            path = path_of("pods", self.name, pod["metadata"]["name"]) + "/log"
            # A pod's status lags, so it may seem not to have started.
            with (
                suppress(InvalidError, NotFoundError),
                self._api.stream("GET", path, None, {"container": "main"}) as log,
            ):
                logs.append(log.read().decode(errors="replace"))
        return "".join(logs)

    def until(self, check, name="job", timeout=240):
        """Returns the first status that passes the check. A job that ends without passing it fails at once."""
        began = time.monotonic()
        while not ((status := self.status(name)) and check(status)):
            waited = time.monotonic() - began
            assert status.get("phase") not in ("Succeeded", "Failed"), status
            assert waited < timeout, f"waited {timeout:g} s for the status of {name}: {status}"
            time.sleep(min(0.1 + waited / 20, 0.5))
        return status

    def reaches(self, phase, name="job", timeout=240):
        return self.until(lambda status: status["phase"] == phase, name, timeout)

    def waits_for(self, reason, name="job"):
        return self.until(lambda status: status["reason"] == reason, name)

    def runs(self, attempt=0, name="job"):
        def all_run(status):
            return status["attempt"] >= attempt and 0 < status["ranks"]["running"] == status["ranks"]["total"]

        status = self.until(all_run, name)
        assert status["attempt"] == attempt, status
        return status

    def released(self, name="job"):
        """Waits until none of the job's pods holds anything, and returns them."""

        def ended():
            return all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in self.pods(name).values())

        wait_until(ended, "the pods to end", interval=0.1)
        return self.pods(name)


class Volume:
    """The claim training-data, through a pod that mounts it."""

    def __init__(self, namespace, image):
        self._namespace = namespace
        container = {
            "name": "shell",
            "image": image,
            "command": ["sleep", "3600"],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "workingDir": "/data",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        user = {"runAsNonRoot": True, "runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000}
        spec = {
            "containers": [container],
            "terminationGracePeriodSeconds": 0,
            "securityContext": user | {"seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}],
        }
        namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shell"}, "spec": spec})
        namespace.kubectl("wait", "--for=condition=Ready", "pod/shell", "--timeout=5m")

    def run(self, *command, input=b""):
        return self._namespace.kubectl("exec", "-i", "shell", "--", *command, input=input)

    def read(self, path):
        return self.run("cat", path)

    def write(self, path, text=""):
        self.run("sh", "-c", 'mkdir -p "$(dirname "$0")" && cat > "$0"', path, input=text.encode())

    def files(self, folder="."):
        return set(self.run("find", folder, "-type", "f", "-printf", "%P\n").splitlines())

    def put(self, folder):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as opened:
            opened.add(folder, folder.name)
        self.run("tar", "x", input=archive.getvalue())
