"""GPUs through Dynamic Resource Allocation, and the requests that GPU pods get."""

import pytest

from tests.cluster import wait_until
from tests.jobs import job, python

DRA = {"apiVersion": "resource.k8s.io/v1"}
SHOWS_ITS_SHARE = python("print('device', os.environ['DEVICE_ID'], 'of', os.environ['RANK_SIZE']); time.sleep(600)")


@pytest.mark.stand_in("a real kubelet needs a driver for the devices")
def test_claimed_gpus_are_waited_for_shared_out_counted_and_given_back(here, client):
    name = f"{here.name}.example.com"
    here.apply(job(command=SHOWS_ITS_SHARE, trainer={"gpu": 2, "deviceClass": name}))
    assert name in here.waits_for("DeviceClassMissing")["message"]
    chosen = {"selectors": [{"cel": {"expression": f"device.driver == '{name}'"}}]}
    here.apply(DRA | {"kind": "DeviceClass", "metadata": {"name": name}, "spec": chosen})
    assert f"needs 2 {name}" in here.waits_for("InsufficientGpus")["message"]

    pool = {"name": "node-2", "generation": 1, "resourceSliceCount": 1}
    offer = {"driver": name, "nodeName": "node-2", "pool": pool, "devices": [{"name": f"gpu-{n}"} for n in range(3)]}
    here.apply(DRA | {"kind": "ResourceSlice", "metadata": {"name": name}, "spec": offer})
    wait_until(lambda: all(f"device {n} of 2" in here.logs() for n in (0, 1)), "a rank on each device")
    assert here.pods()["trainer-0"]["spec"]["nodeName"] == "node-2"
    assert list(client.gpus([client.get("job")]).values()) == [(2, 2)]

    here.apply(job("next", trainer={"gpu": 3, "deviceClass": name}))
    here.waits_for("InsufficientGpus", "next")
    here.patch(activeDeadlineSeconds=1)
    here.reaches("Succeeded", "next")


def test_a_quota_on_claims_is_named(here):
    hard = {"count/resourceclaims.resource.k8s.io": "0"}
    here.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": hard}})
    wait_until(lambda: here.get("quota", "none").get("status"), "the quota")
    here.apply(job(trainer={"gpu": 1, "deviceClass": "gpu.example.com"}))
    assert "resourceclaims" in here.waits_for("QuotaExceeded")["message"]


def test_the_default_requests_give_way_to_a_limit_range(here):
    def cores_of(name):
        here.apply(job(name, trainer={"gpu": 1}))
        here.reaches("Succeeded", name)
        return here.pods(name)["trainer-0"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]

    assert cores_of("free") == "2"
    limits = [{"type": "Container", "default": {"cpu": "1"}}]
    here.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": limits}})
    assert cores_of("bound") == "1"
