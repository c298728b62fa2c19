"""MindSpore on pretend Ascend nodes, with the test in the device plugin's place."""

import json

import pytest

from tests.cluster import wait_until
from tests.jobs import job, python

NPU = "huawei.com/Ascend910"
ANNOTATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
COPY_TABLE = """
    assert "MS_ROLE" not in os.environ
    (out / f"{attempt}-{rank}-{os.environ['DEVICE_ID']}").write_text(Path(os.environ["RANK_TABLE_FILE"]).read_text())
    wait_for("done")
"""


@pytest.fixture
def output(here, cluster):
    for node in cluster.nodes:
        npus = {"status": {"capacity": {NPU: "8"}, "allocatable": {NPU: "8"}}}
        cluster.kubectl("patch", "node", node, "--subresource=status", "-p", json.dumps(npus))
    folder = cluster.create_claim(here.name) / "out"
    folder.mkdir()
    return folder


def ascend_job(**spec):
    trainer = {"replicas": 2, "gpu": 2, "gpuResource": NPU}
    return job(framework="mindspore", command=python(COPY_TABLE), trainer=trainer, volume={"output": "out"}, **spec)


def annotate(here, place, host, *ids):
    name = wait_until(lambda: here.pods().get(place), place)["metadata"]["name"]
    devices = [{"device_id": str(each), "device_ip": f"192.0.2.{host}{each}"} for each in ids]
    value = json.dumps({"pod_name": name, "server_id": f"198.51.100.{host}", "devices": devices})
    here.kubectl("annotate", "--overwrite", "pod", name, f"{ANNOTATION}={value}")


def server(host, *ranks_by_id):
    devices = [{"device_id": id, "device_ip": f"192.0.2.{host}{id}", "rank_id": rank} for id, rank in ranks_by_id]
    return {"server_id": f"198.51.100.{host}", "device": devices}


def tables(output, attempt):
    paths = [output / f"{attempt}-{rank}-{rank % 2}" for rank in range(4)]
    wait_until(lambda: all(path.exists() and path.read_text() for path in paths), "the ranks' copies")
    return [json.loads(path.read_text()) for path in paths]


def test_the_table_is_built_before_any_rank_starts_and_again_after_a_pod_is_replaced(here, output):
    here.apply(ascend_job())
    annotate(here, "trainer-1", 2, 5, 4)
    assert here.waits_for("RankTablePending")["phase"] == "Pending"
    annotate(here, "trainer-0", 1, 0)
    here.until(lambda status: "lists 1 devices, not 2" in status["message"])
    annotate(here, "trainer-0", 1, 0, 1)
    first, head = server(1, ("0", "0"), ("1", "1")), {"status": "completed", "version": "1.0", "server_count": "2"}
    assert tables(output, 0) == [head | {"server_list": [first, server(2, ("4", "2"), ("5", "3"))]}] * 4

    here.kubectl("delete", "pod", here.pod_name("trainer-1"))
    annotate(here, "trainer-1", 3, 6, 7)
    assert tables(output, 1) == [head | {"server_list": [first, server(3, ("6", "2"), ("7", "3"))]}] * 4
    (output / "done").touch()
    here.reaches("Succeeded")


def test_a_table_of_the_users_own_needs_no_annotation(here, output):
    (output / "mine.json").write_text('"mine"')
    here.apply(ascend_job(env=[{"name": "RANK_TABLE_FILE", "value": "$(OUTPUT_DIR)/mine.json"}]))
    assert tables(output, 0) == ["mine"] * 4
