"""Gangs with no gang scheduler. tests/schedulers has the runs with the real ones."""

import pytest

from tests.cluster import wait_until
from tests.jobs import job

KUEUE = {"kueue.x-k8s.io/queue-name": "research"}
EVERY_GPU = {"replicas": 3, "gpu": 8, "processes": 1}


def placed(here, name):
    return [pod["spec"]["nodeName"] for pod in here.pods(name).values() if "nodeName" in pod["spec"]]


def test_two_jobs_that_each_need_all_the_gpus_and_got_some_both_finish(here, cluster):
    # Left to itself the scheduler may happen to serve one job first, so it is made to give each a part.
    cluster.kubectl("taint", "node", "node-3", "kept:NoSchedule")
    try:
        here.apply(job("first", trainer=EVERY_GPU))
        here.waits_for("InsufficientGpus", "first")
        here.apply(job("second", trainer=EVERY_GPU, template={"spec": {"tolerations": [{"key": "kept"}]}}))
        wait_until(lambda: placed(here, "second") == ["node-3"], "the second job to have a node")
    finally:
        cluster.kubectl("taint", "node", "node-3", "kept-")
    first, second = (here.reaches("Succeeded", name) for name in ("first", "second"))
    assert (first["attempt"], second["attempt"], second["restarts"], second["failures"]) == (0, 1, 0, [])
    assert "GaveWay" in here.kubectl("events", "--for=tj/second")


def test_a_higher_priority_preempts_and_the_other_job_goes_on_afterwards(here, cluster):
    cluster.kubectl("create", "priorityclass", here.name, "--value=100")
    until_restarted = ["sh", "-c", "test $PADDLECREW_ATTEMPT != 0 || exec sleep 600"]
    here.apply(job("low", command=until_restarted, trainer=EVERY_GPU, recovery={"maxRestarts": 0}))
    here.runs(0, "low")
    here.apply(job("high", trainer={"gpu": 8, "processes": 1}, scheduling={"priorityClassName": here.name}))
    here.reaches("Succeeded", "high")
    assert [failure["reason"] for failure in here.reaches("Succeeded", "low")["failures"]] == ["Preempted"]


@pytest.mark.parametrize(
    ("labels", "spec", "reason", "words"),
    [
        ({}, {"scheduling": {"gang": "volcano"}}, "SchedulerMissing", "Volcano is not installed"),
        ({}, {"scheduling": {"gang": "coscheduling"}}, "SchedulerMissing", "Coscheduling is not installed"),
        (KUEUE, {}, "SchedulerMissing", "Kueue is not installed"),
        (KUEUE, {"trainer": {"replicas": 2, "minReplicas": 1}}, "InvalidSpec", "minReplicas: Kueue admits all"),
        (KUEUE, {"trainer": {"spares": 1}}, "InvalidSpec", "spares: Kueue admits all"),
    ],
)
def test_what_cannot_be_queued_is_refused_before_any_pod_exists(here, cluster, labels, spec, reason, words):
    here.apply(job(**spec) | {"metadata": {"name": "job", "labels": labels}})
    status = here.reaches("Failed")
    assert (status["reason"], here.pods()) == (reason, {}) and words in status["message"]
