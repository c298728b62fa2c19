"""A job says why it waits, and goes on by itself when the cause is gone."""

import pytest

from tests.jobs import job


def test_too_few_gpus(here, cluster):
    here.apply(job(trainer={"replicas": 4, "gpu": 8}))
    message = here.waits_for("InsufficientGpus")["message"]
    assert "needs 8 nvidia.com/gpu" in message and "Insufficient nvidia.com/gpu" in message
    here.patch(trainer={"replicas": 3})
    here.reaches("Succeeded")


def test_a_quota(here):
    here.kubectl("create", "quota", "small", "--hard=pods=1")
    here.kubectl("wait", "quota/small", "--for=jsonpath={.status.hard.pods}=1")
    here.apply(job(trainer={"replicas": 2}))
    assert "exceeded quota: small" in here.waits_for("QuotaExceeded")["message"]
    here.kubectl("delete", "quota", "small")
    here.reaches("Succeeded")


def test_an_admission_refusal(here):
    here.apply(job(template={"spec": {"securityContext": {"runAsUser": 0}}}))
    assert "violates PodSecurity" in here.waits_for("AdmissionRefused")["message"]
    here.kubectl("label", "namespace", here.name, "pod-security.kubernetes.io/enforce-")
    here.reaches("Succeeded")


def test_a_missing_claim_and_then_an_unbound_one(here, cluster):
    here.apply(job(volume={}))
    assert "PersistentVolumeClaim training-data" in here.waits_for("ClaimMissing")["message"]
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": here.name}
    claim = shared | {"resources": {"requests": {"storage": "1Gi"}}}
    here.apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "training-data"}, "spec": claim}
    )
    here.waits_for("ClaimUnbound")
    offer = shared | {"capacity": {"storage": "1Gi"}} | cluster.volume_source(here.name)[1]
    here.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": here.name}, "spec": offer})
    here.kubectl("annotate", "pvc", "training-data", "bind=now")  # Or it is looked at only every 15 s.
    here.reaches("Succeeded")


def test_a_claim_for_one_node_keeps_the_pods_together_or_says_that_they_do_not_fit(here, cluster):
    cluster.create_claim(here.name, access_mode="ReadWriteOnce")
    here.apply(job(volume={}, trainer={"replicas": 3, "gpu": 4}))
    assert "ReadWriteMany" in here.waits_for("ClaimSingleNode")["message"]
    here.kubectl("delete", "tj", "job", "--cascade=foreground")
    here.apply(job(volume={}, trainer={"replicas": 4, "cpu": 8}))
    here.reaches("Succeeded")
    assert len({pod["spec"]["nodeName"] for pod in here.pods().values()}) == 1


def test_a_volume_that_does_not_mount(here, cluster):
    cluster.create_claim(here.name)
    cluster.break_claim(here.name)
    here.apply(job(volume={}))
    assert "reason given by server: No such file or directory" in here.waits_for("MountFailed")["message"]
    cluster.heal_claim(here.name)
    here.reaches("Succeeded")


@pytest.mark.parametrize(
    ("flaw", "reason"), [({"pullable": False}, "ImagePullFailed"), ({"python": False}, "NoPython")]
)
def test_an_image_that_cannot_be_pulled_or_has_no_python(here, cluster, flaw, reason):
    cluster.set_image("localhost/mine:1", **flaw)
    here.apply(job(image="localhost/mine:1", recovery={"maxRestarts": 0}))
    assert here.waits_for(reason)["phase"] == "Pending"
    cluster.set_image("localhost/mine:1")
    here.reaches("Succeeded")


def test_a_missing_secret(here):
    here.apply(job(envFrom=[{"secretRef": {"name": "wandb"}}]))
    assert "wandb" in here.waits_for("SecretMissing")["message"]
    here.kubectl("create", "secret", "generic", "wandb")
    here.reaches("Succeeded")


def test_an_agent_that_never_reports(here):
    nowhere = {"name": "main", "env": [{"name": "PADDLECREW_AGENT_URL", "value": "http://127.0.0.1:1"}]}
    here.apply(job(template={"spec": {"containers": [nowhere]}}))
    assert "kubectl logs" in here.waits_for("AgentNotReporting")["message"]
