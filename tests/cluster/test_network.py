from pathlib import Path

import pytest

from tests.cluster import wait_until
from tests.cluster.workloads import FETCH, IDLE, condition, server, shell, state

pytestmark = pytest.mark.slow

APP = {"app": "web"}
FOR_EVER = [{"operator": "Exists"}]


def expose(space, name="web", target="talk"):
    space.create("services", name, spec={"selector": APP, "ports": [{"port": 7000, "targetPort": target}]})
    return f"{name}.{space.name}.svc"


def reaches(space, host, answer, name="pod"):
    wait_until(lambda: space.fetch(host, name) == answer, f"{host} to answer {answer}")


def stopped(space, pod):
    return {"State:\tT" in Path(f"/proc/{pid}/status").read_text() for pid in space.cluster.pids(space.name, pod)}


def test_a_service_leads_to_whichever_pod_is_ready(space):
    space.start(shell(IDLE))
    space.start(server() | {"readinessProbe": {"tcpSocket": {"port": 1}}}, name="unready", labels=APP)
    space.ready()
    space.wait(lambda pod: state(pod, "running"), "unready")
    host = expose(space)
    expose(space, "numeric", target=9000)
    reaches(space, host, "ConnectionResetError")

    space.start(server(), name="first", labels=APP)
    reaches(space, host, "first")
    assert space.fetch(f"{host}.cluster.local") == space.fetch("numeric") == "first"

    space.request("DELETE", "pods/first?gracePeriodSeconds=0")
    space.start(server(), name="second", labels=APP)
    reaches(space, host, "second")


def test_lost_nodes_keep_their_pods_terminating_until_they_return(space):
    cluster, host = space.cluster, expose(space)
    volume = cluster.create_claim(space.name)
    script = 'while :; do python3 -c "$0" "$1" 1 > /data/next; mv /data/next /data/last; sleep 0.5; done'
    caller = shell(script, args=[FETCH, host], volumeMounts=[{"name": "data", "mountPath": "/data"}])
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}
    space.start(server(), name="server", labels=APP, nodeName="node-0")
    space.start(caller, name="cut", nodeName="node-1", volumes=[claim], tolerations=FOR_EVER)
    space.start(shell(IDLE), name="frozen", nodeName="node-2")

    def caller_hears(text):
        wait_until(lambda: (volume / "last").exists() and text in (volume / "last").read_text(), text)

    caller_hears("server")
    space.ready("cut")
    space.printed("up", "frozen")
    cluster.cut_off_node("node-1")
    cluster.freeze_node("node-2")
    caller_hears("TimeoutError")
    wait_until(lambda: stopped(space, "frozen") == {True}, "the processes to stop")
    space.wait(lambda pod: condition(pod, "Ready")["status"] == "False", "cut")
    frozen = space.wait(lambda pod: "deletionTimestamp" in pod["metadata"], "frozen")
    assert condition(frozen, "DisruptionTarget")["reason"] == "DeletionByTaintManager"
    assert stopped(space, "frozen") == {True}
    assert space.kubectl("logs", "cut", check=False).returncode != 0

    cluster.thaw_node("node-1")
    cluster.thaw_node("node-2")
    space.ready("cut")
    caller_hears("server")
    space.gone("frozen")
    assert cluster.pids(space.name, "frozen") == []


def test_a_reboot_ends_every_container_and_restarts_those_that_may(space):
    space.start(shell(IDLE), name="never", nodeName="node-1")
    space.start(shell(IDLE), name="always", nodeName="node-1", restartPolicy="Always")
    space.ready("never")
    space.ready("always")
    space.cluster.reboot_node("node-1")
    end = state(space.finished("never"), "terminated")
    assert (end["reason"], end["exitCode"]) == ("Unknown", 255)
    space.wait(lambda pod: state(pod, "running") and pod["status"]["containerStatuses"][0]["restartCount"], "always")


def test_pods_and_watches_outlast_a_restart_of_the_api_server(space):
    space.start(shell(IDLE), name="lasting")
    space.start(shell(IDLE), name="ending")
    space.printed("up", "lasting")
    space.ready("ending")
    before = space.cluster.pids(space.name, "lasting")
    with space.cluster.api_server_down():
        space.cluster.oom_kill(space.name, "ending")
    assert state(space.finished("ending"), "terminated")["reason"] == "OOMKilled"
    assert space.run(shell("echo new")) == "new\n"
    assert before[0] in space.cluster.pids(space.name, "lasting")
    space.request("DELETE", "pods/lasting")
    space.gone("lasting")
