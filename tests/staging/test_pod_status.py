import pytest

from paddlecrew.staging.pod.helper import failure, is_ready

RUNNING = {"running": {"startedAt": "2027-01-01T00:00:00Z"}}
STARTING = {"waiting": {"reason": "ContainerCreating"}}
ENDED = {"terminated": {"reason": "Completed"}}


def pod(helper, sidecar, containers_ready, ready):
    """The kubelet sorts the containers by name."""
    statuses = [{"name": "a-sidecar", "state": sidecar}, {"name": "helper", "state": helper}]
    conditions = [{"type": "ContainersReady", "status": str(containers_ready)}, {"type": "Ready", "status": str(ready)}]
    return {"metadata": {}, "status": {"phase": "Running", "containerStatuses": statuses, "conditions": conditions}}


@pytest.mark.parametrize(
    ("seen", "serves", "why_never"),
    [
        pytest.param(pod(RUNNING, RUNNING, True, True), True, None, id="all is well"),
        pytest.param(pod(RUNNING, RUNNING, False, False), True, None, id="the sidecar is slow to get ready"),
        pytest.param(pod(RUNNING, ENDED, False, False), True, None, id="the sidecar has ended"),
        pytest.param(pod(STARTING, RUNNING, False, False), False, None, id="only the sidecar runs so far"),
        pytest.param(pod(ENDED, RUNNING, False, False), False, "Completed", id="the sidecar outlives it"),
        pytest.param(pod(RUNNING, RUNNING, True, False), False, None, id="its node is lost"),
    ],
)
def test_a_helper_is_judged_by_its_own_container(seen, serves, why_never):
    assert (is_ready(seen), failure(seen)) == (serves, why_never)
