import re

import pytest

from tests.cluster import wait_until
from tests.schedulers.kueue import Queue, start_kueue
from tests.schedulers.outside import counting, end, placed

RESEARCH = {"kueue.x-k8s.io/queue-name": "research"}


@pytest.fixture(scope="module", autouse=True)
def kueue(cluster, daemons):
    start_kueue(cluster, daemons)
    cluster.kubectl("create", "priorityclass", "urgent", "--value=100")


@pytest.fixture
def queue(here):
    return Queue(here)


@pytest.fixture
def data(here, cluster):
    yield cluster.create_claim(here.name)
    cluster.clear_faults()


def test_a_job_is_queued_admitted_preempted_resumed_and_finished_and_frees_its_quota(here, queue, data):
    here.apply(counting("earlier", 1, RESEARCH))
    here.runs(0, "earlier")
    here.apply(counting("job", 2, RESEARCH))
    assert "Kueue's queue research" in here.waits_for("Queued")["message"]
    queue.comes_to(8, pending=1)
    assert placed(here, "job") == []

    end(data, "earlier")
    here.runs(0)
    reached = here.until(lambda status: status.get("progress"))["progress"]["step"]
    here.apply(counting("urgent", 1, RESEARCH, scheduling={"priorityClassName": "urgent"}))
    here.runs(0, "urgent")
    assert [(each["reason"], each["disruption"]) for each in here.waits_for("Queued")["failures"]] == [
        ("Preempted", True)
    ]

    end(data, "urgent")
    here.runs(1)
    end(data, "job")
    assert here.reaches("Succeeded")["restarts"] == 0
    first, second = map(int, re.findall(r"from step (\d+)", (data / "job/logs/trainer-0/log.txt").read_text()))
    assert first == 0 < reached <= second
    queue.comes_to(0)
    assert len(here.released()) == 2 and "Unschedulable" not in here.kubectl("events", "--for=tj/job")


def test_a_lost_pod_is_replaced_without_giving_the_quota_to_the_next_in_line(here, queue, data):
    here.apply(counting("job", 2, RESEARCH))
    here.runs(0)
    kept = here.pod_name("trainer-0")
    here.apply(counting("next", 2, RESEARCH))
    queue.comes_to(16, pending=1)
    here.kubectl("delete", "pod", here.pod_name("trainer-1"), "--wait=false")
    here.runs(1)
    assert (here.pod_name("trainer-0"), here.status("next")["reason"]) == (kept, "Queued")


def test_a_pod_on_a_lost_node_holds_neither_the_job_nor_the_quota(here, cluster, queue, data):
    (operator,) = cluster.api.request("GET", "/api/v1/namespaces/paddlecrew-system/pods")["items"]
    here.apply(counting("job", 2, RESEARCH))
    here.runs(0)
    cluster.freeze_node(max({pod["spec"]["nodeName"] for pod in placed(here, "job")} - {operator["spec"]["nodeName"]}))
    here.runs(1)
    queue.comes_to(16)


def test_prepare_pservers_a_resize_a_suspension_and_a_failure_each_leave_the_right_quota(here, queue, data):
    here.apply(counting("job", 1, RESEARCH, pserver={"cpu": 1}, prepare={"command": ["true"], "gpu": 2}))
    here.until(lambda status: status["phase"] == "Running" and status["ranks"]["running"])
    queue.comes_to(8)
    assert here.pods()["prepare-0"]["status"]["phase"] == "Succeeded"
    here.patch(trainer={"replicas": 2})
    here.runs(1)
    queue.comes_to(16)
    here.patch(suspend=True)
    queue.comes_to(0)
    here.patch(suspend=False)
    here.runs(2)
    end(data, "job", 1)
    here.reaches("Failed")
    queue.comes_to(0)
    assert len(here.released()) == 3


def test_deleting_a_running_and_a_queued_job_leaves_nothing(here, queue, data):
    for name in ("job", "next"):
        here.apply(counting(name, 2, RESEARCH))
        here.runs(0)
    queue.comes_to(16, pending=1)
    here.kubectl("delete", "tj", "next", "job")
    wait_until(lambda: not here.get("pods,workloads")["items"], "the pods and Workloads to go", interval=0.5)
    queue.comes_to(0)


def test_a_job_that_is_out_of_kueues_time_fails_and_does_not_queue_again(here, queue, data):
    here.apply(counting("job", 2, RESEARCH | {"kueue.x-k8s.io/max-exec-time-seconds": "8"}))
    status = here.reaches("Failed")
    assert (status["reason"], status["attempt"]) == ("Deactivated", 0) and "execution time" in status["message"]
    queue.comes_to(0)
