import uuid

import pytest

from tests.cluster import Cluster
from tests.cluster.workloads import Namespace


@pytest.fixture(scope="package")
def bare_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
    assert "Traceback" not in (cluster.folder / "state/process-node.log").read_text()


@pytest.fixture
def space(bare_cluster):
    name = f"test-{uuid.uuid4().hex[:8]}"
    bare_cluster.create_namespace(name)
    yield Namespace(bare_cluster, name)
    bare_cluster.clear_faults()
    bare_cluster.api.request("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")
