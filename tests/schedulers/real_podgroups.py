"""What we write, against the real CRDs and with no scheduler. The operator asks for strict validation."""

import pytest

from tests.cluster import wait_until
from tests.jobs import job
from tests.schedulers.outside import install_crds, path_in

LEAST = {"minMember": 3, "minResources": {"cpu": "1", "memory": str(2**31), "nvidia.com/gpu": "16"}}
VOLCANOS = {"minTaskMember": {"trainer": 2, "pserver": 1}, "queue": "research", "priorityClassName": "volcano"}


@pytest.mark.parametrize(
    ("scheduling", "kind", "expected"),
    [
        ({"gang": "volcano", "queue": "research"}, "podgroups.scheduling.volcano.sh", LEAST | VOLCANOS),
        ({"gang": "coscheduling"}, "podgroups.scheduling.x-k8s.io", {"minMember": 3}),
    ],
)
def test_the_pod_group_is_accepted_and_lasts_only_while_the_job_wants_room(here, cluster, scheduling, kind, expected):
    def specs_become(*specs):
        wait_until(lambda: [each["spec"] for each in here.get(kind)["items"]] == list(specs), f"PodGroups {specs}")

    install_crds(cluster, path_in(f"{scheduling['gang'].upper()}_CRDS"))
    cluster.kubectl("create", "priorityclass", scheduling["gang"], "--value=10")
    trainer = {"replicas": 2, "gpu": 8, "cpu": 0.5, "memory": "1Gi"}
    here.apply(job(scheduling=scheduling | {"priorityClassName": scheduling["gang"]}, trainer=trainer, pserver={}))
    assert "has not answered" in here.waits_for("Queued")["message"]
    specs_become(expected)
    here.patch(suspend=True)
    specs_become()
    here.patch(suspend=False)
    specs_become(expected)
    here.kubectl("delete", "tj", "job")
    specs_become()
