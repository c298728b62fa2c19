"""Jobs' NetworkPolicies and the doctor's trial of the volume, with the chart's own rights."""

from paddlecrew.client.doctor.volume import check_volume
from paddlecrew.kube.connection import Connection
from paddlecrew.staging.pod.manifest import published_defaults
from tests.cluster import wait_until
from tests.jobs import job

LINGERS = ["sh", "-c", "trap '' TERM; sleep 600"]


def test_a_jobs_policies_give_way_to_a_default_deny_and_last_as_long_as_its_pods(here):
    def policies():
        return sorted(each["metadata"]["name"] for each in here.get("networkpolicies")["items"])

    template = {"spec": {"containers": [{"name": "main", "ports": [{"containerPort": 6006}]}]}}
    here.apply(job(command=LINGERS, template=template))
    here.runs()
    own, ports = policies()
    assert ports.startswith(f"{own}-trainer-ports-")
    deny = {"kind": "NetworkPolicy", "metadata": {"name": "deny"}, "spec": {"podSelector": {}}}
    here.apply({"apiVersion": "networking.k8s.io/v1", **deny})
    wait_until(lambda: policies() == ["deny", own], "the declared port to be shut", interval=0.5)
    uid = here.get("tj", "job")["metadata"]["uid"]
    here.kubectl("delete", "tj", "job")
    wait_until(lambda: policies() == ["deny", f"paddlecrew-deleted-{uid}"], "the last pod's policy", interval=0.2)
    here.kubectl("delete", "pods", "--all", "--force", "--grace-period=0")
    wait_until(lambda: policies() == ["deny"], "the job's policies to go", interval=0.5)


def test_the_doctor_tries_a_claim_from_two_nodes_and_leaves_nothing(here, cluster, client):
    folder, connection = cluster.create_claim(here.name), Connection()
    (folder / ".doctor-mine").mkdir()
    found = list(check_volume(connection, published_defaults(connection), "training-data", 120))
    connection.close()
    assert [each[:2] for each in found] == [("volume", "ok"), ("sharing", "ok")], found
    assert [path.name for path in folder.iterdir()] == [".doctor-mine"]
    assert all("deletionTimestamp" in pod["metadata"] for pod in here.items("pods"))
