"""Plain pods for the tests of the process node."""

import json

from tests.cluster import wait_until

# PID 1 ignores a SIGTERM that it does not handle.
IDLE = "trap 'exit 0' TERM; echo up; sleep 600 & wait"
SERVE = """
import os, socket
server = socket.create_server((socket.gethostbyname(socket.gethostname()), 9000))
while True:
    with server.accept()[0] as client:
        client.sendall(os.environ["HOSTNAME"].encode())
"""
FETCH = """
import socket, sys
try:
    print(socket.create_connection((sys.argv[1], 7000), float(sys.argv[2])).recv(99).decode(), end="")
except OSError as error:
    print(type(error).__name__, end="")
"""


def shell(script, name="main", **fields):
    return {"name": name, "image": "any", "command": ["sh", "-c", script], **fields}


def python(script, name="main", **fields):
    return {"name": name, "image": "any", "command": ["python3", "-c", script], **fields}


def server():
    probe = {"tcpSocket": {"port": "talk"}}
    return python(SERVE, ports=[{"name": "talk", "containerPort": 9000}], readinessProbe=probe)


def condition(manifest, kind):
    return next((c for c in manifest["status"].get("conditions", []) if c["type"] == kind), {})


def state(pod, kind):
    """The first container's state, if it is of this kind."""
    return pod["status"].get("containerStatuses", [{}])[0].get("state", {}).get(kind, {})


class Namespace:
    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name

    def request(self, method, path, body=None):
        return self.cluster.api.request(method, f"/api/v1/namespaces/{self.name}/{path}", body)

    def kubectl(self, *args, **options):
        return self.cluster.kubectl("-n", self.name, *args, **options)

    def create(self, plural, name, **body):
        return self.request("POST", plural, {"metadata": {"name": name}, **body})

    def start(self, *containers, name="pod", labels=None, **spec):
        metadata = {"name": name, "labels": labels}
        spec = {"restartPolicy": "Never", "containers": containers, **spec}
        self.request("POST", "pods", {"metadata": metadata, "spec": spec})

    def run(self, *containers, name="pod", **spec):
        """Returns the first container's output, once the pod has succeeded."""
        self.start(*containers, name=name, **spec)
        pod, output = self.finished(name), self.logs(name, containers[0]["name"])
        assert pod["status"]["phase"] == "Succeeded", (output, pod["status"])
        return output

    def pod(self, name="pod"):
        return self.request("GET", f"pods/{name}")

    def wait(self, check, name="pod"):
        try:
            return wait_until(lambda: check(pod := self.pod(name)) and pod, f"pod {name}")
        except TimeoutError as error:
            error.add_note(json.dumps(self.pod(name)["status"], indent=2))
            raise

    def ready(self, name="pod"):
        return self.wait(lambda pod: condition(pod, "Ready").get("status") == "True", name)

    def finished(self, name="pod"):
        return self.wait(lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"), name)

    def waiting(self, reason, name="pod"):
        return state(self.wait(lambda pod: state(pod, "waiting").get("reason") == reason, name), "waiting")

    def gone(self, name="pod"):
        path = f"/api/v1/namespaces/{self.name}/pods/{name}"
        wait_until(lambda: not self.cluster.api.answers(path), f"pod {name} to go")

    def logs(self, name="pod", container="main"):
        return self.request("GET", f"pods/{name}/log?container={container}")

    def printed(self, text, name="pod"):
        self.ready(name)
        wait_until(lambda: text in self.logs(name), f"{text!r} in the log")

    def execute(self, *command, name="pod"):
        return self.kubectl("exec", name, "--", *command).stdout

    def fetch(self, host, name="pod", timeout=30):
        """What a server on port 7000 says to the pod, or the name of the error."""
        return self.execute("python3", "-c", FETCH, host, str(timeout), name=name)

    def event(self, reason):
        path = f"events?fieldSelector=reason={reason}"
        return wait_until(lambda: self.request("GET", path)["items"], f"an Event {reason}")[0]
