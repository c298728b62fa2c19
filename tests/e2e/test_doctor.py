"""The doctor's test jobs, in namespaces that restrict pods and with an agent that cannot get through."""

import re
import socket
from contextlib import closing

import pytest

from paddlecrew.client.doctor import checks, trial_job
from paddlecrew.client.doctor.trial_pods import admitted_resources
from paddlecrew.client.jobs.resource import Jobs
from paddlecrew.kube.connection import Connection
from paddlecrew.protocol.settings import variable_for
from paddlecrew.staging.pod.manifest import published_defaults
from tests.cluster import wait_until
from tests.jobs import job

RANGE = {"limits": [{"type": "Container", "min": {"cpu": "50m"}, "max": {"cpu": "500m"}}]}


@pytest.fixture
def connection(client):
    with closing(Connection()) as connection:
        yield connection


@pytest.mark.parametrize(
    ("kind", "spec", "limit"),
    [
        ("ResourceQuota", {"hard": {"requests.cpu": "50m"}}, "1"),
        ("ResourceQuota", {"hard": {"limits.cpu": "1500m"}}, "100m"),
        ("LimitRange", RANGE, "500m"),
    ],
)
def test_a_test_job_is_throttled_only_where_the_namespace_demands_it(here, connection, kind, spec, limit):
    here.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec})
    chart = published_defaults(connection)
    wait_until(lambda: all(each.get("status") for each in here.items("resourcequotas")), "the quota to be counted")
    wait_until(lambda: admitted_resources(connection, chart, 2)["limits"]["cpu"] == limit, "the rule to hold", 20)
    with trial_job.trial_job(Jobs(connection), chart, ["true"], admitted_resources(connection, chart, 2), 2) as name:
        pods = wait_until(lambda: len(pods := here.pods(name)) == 2 and pods, "both pods to be admitted")
    assert {pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] for pod in pods.values()} == {limit}


def test_the_doctor_quotes_what_keeps_an_agent_from_the_operator(cluster, connection, monkeypatch):
    honest = trial_job.trial_job
    monkeypatch.setattr(trial_job, "_LASTING_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind((cluster.host_address, 0))
        astray = [{"name": variable_for("url"), "value": "http://{}:{}".format(*deaf.getsockname())}]
        monkeypatch.setattr(trial_job, "trial_job", lambda *args: honest(*args, env=astray))
        *_, found = trial_job.check_operator(connection, published_defaults(connection), 120)
    assert found[:2] == ("pods", "failed") and "Connection refused" in found.text and "logs" in found.fix


def test_the_doctor_counts_the_gpus_that_a_job_holds_as_taken(here, cluster):
    def taken():
        with closing(Connection(kubeconfig=cluster.env["KUBECONFIG"])) as connection:
            (found,) = checks._gpus(connection)
        total, left = map(int, re.fullmatch(r"(\d+) nvidia.com/gpu, .*: (\d+) free, .*", found.text).groups())
        return total - left

    here.apply(job(command=["sleep", "600"], trainer={"gpu": 3}))
    wait_until(lambda: taken() == 3, "three GPUs to be taken")
