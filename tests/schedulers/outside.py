"""What the runs with real schedulers share."""

import os
from pathlib import Path

import pytest

from tests.cluster import wait_until
from tests.jobs import job, python

# It counts, saves when it is stopped, and ends when the test says how.
COUNTER = """
    saved, end = out / f"saved-{os.environ.get('TRAINING_ROLE')}-{rank}", out / "end"
    step = int(saved.read_text()) if saved.exists() else 0
    print("from step", step)
    signal.signal(signal.SIGTERM, lambda *_: (saved.write_text(str(step)), sys.exit()))
    if os.environ.get("TRAINING_ROLE") == "PSERVER":
        import socket
        server = socket.create_server((os.environ["POD_IP"], int(os.environ["PADDLE_PORT"])))
        signal.pause()
    while not (end.exists() and end.read_text()):
        step += 1
        report(step=step)
        time.sleep(0.2)
    sys.exit(int(end.read_text()))
"""


def path_in(variable):
    if not os.environ.get(variable):
        pytest.fail(f"set {variable}; docs/tasks/scheduling.md says to what")
    return Path(os.environ[variable]).resolve()


def install_crds(cluster, folder):
    cluster.kubectl("apply", "--server-side", "-f", str(folder))
    # kubectl gives up on a CRD that has no conditions yet.
    established = ["wait", "--for=condition=Established", "crd", "--all"]
    wait_until(lambda: cluster.kubectl(*established, check=False).returncode == 0, "the CRDs", interval=0.5)
    cluster.discover_crds()


def counting(name, replicas, labels=None, **spec):
    """Each pod fills a node."""
    trainer = {"replicas": replicas, "gpu": 8, "processes": 1} | spec.pop("trainer", {})
    resource = job(
        name, command=python(COUNTER), trainer=trainer, volume={"output": name}, recovery={"maxRestarts": 0}, **spec
    )
    return resource | {"metadata": {"name": name, "labels": labels or {}}}


def end(data, name, code=0):
    (data / name).mkdir(exist_ok=True)
    (data / name / "end").write_text(str(code))


def placed(here, name):
    return [pod for pod in here.pods(name).values() if "nodeName" in pod["spec"]]


def check_gangs(here, data, scheduling):
    """What a gang scheduler is for, on three nodes."""
    here.apply(counting("first", 2, scheduling=scheduling, pserver={}, prepare={"command": ["true"]}))
    here.until(lambda status: status["phase"] == "Running" and status["ranks"]["running"] == 2, "first")
    here.apply(counting("second", 2, scheduling=scheduling))
    print(here.until(lambda status: "waits for its gang" in status["message"], "second")["message"])
    assert (here.status("second")["reason"], placed(here, "second")) == ("Queued", [])

    here.patch("first", suspend=True)
    here.runs(0, "second")
    here.kubectl("delete", "pod", here.pod_name("trainer-1", "second"))
    here.runs(1, "second")
    here.patch("second", trainer={"replicas": 3})
    assert here.runs(2, "second")["replicas"] == 3

    here.patch("first", suspend=False)
    here.waits_for("Queued", "first")
    for name in ("second", "first"):
        end(data, name)
        assert here.reaches("Succeeded", name)["restarts"] == 0
    wait_until(lambda: not here.get("podgroups")["items"], "the PodGroups to go")
