from tests.cluster import wait_until
from tests.jobs import job

# More than a node keeps of a pod's log, from a pod that is not the first. A kubelet rotates only while it runs.
FLOOD = """
[ $RANK_ID = 0 ] && exit
seq -f '%01000.0f' 11990
until [ -e /tmp/rotated ]; do sleep 0.2; done
seq -f '%01000.0f' 11991 12000
"""


def end_once_rotated(here, name):
    here.until(lambda status: status["ranks"]["runningIndexes"] == "1", name)
    pod = here.pod_name("trainer-1", name)
    here.kubectl("wait", "--for=jsonpath={.status.phase}=Running", f"pod/{pod}", "--timeout=4m")
    wait_until(lambda: "so far: 0" not in here.kubectl("logs", pod, "--limit-bytes=100"), "a rotation", interval=0.5)
    here.kubectl("exec", pod, "--", "touch", "/tmp/rotated")


def test_what_a_node_has_rotated_away_comes_from_the_volume_and_without_one_is_named(here, client, data, caplog):
    for name, spec in (("kept", {"volume": {}}), ("lost", {})):
        client.submit(job(name, command=["sh", "-c", FLOOD], trainer={"replicas": 2}, **spec))
    for name in ("kept", "lost"):
        end_once_rotated(here, name)
    assert [client.wait(name).status.phase for name in ("kept", "lost")] == ["Succeeded"] * 2
    assert [int(line.text) for line in client.logs("kept")] == list(range(1, 12001))
    assert [int(line.text) for line in client.logs("lost", rank=1, tail=2)] == [11999, 12000]
    assert not list(client.logs("lost", rank=0)) and "missing" not in caplog.text
    assert 0 < len(list(client.logs("lost"))) < 12000
    assert "may be missing: the node lacks it, and the job has no volume" in caplog.text
