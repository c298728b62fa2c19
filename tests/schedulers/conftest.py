"""Each file gets a cluster of its own, since a scheduler's CRDs and webhooks would change other tests' results."""

import contextlib

import pytest

from tests.cluster import Cluster
from tests.cluster.programs import Daemons
from tests.e2e.conftest import here  # noqa: F401


@pytest.fixture(scope="module")
def _test_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), nodes=3) as cluster:
        cluster.install_chart()
        yield cluster


@pytest.fixture(scope="module")
def cluster(_test_cluster):
    return _test_cluster


@pytest.fixture(scope="module")
def daemons(cluster):
    with contextlib.closing(Daemons(cluster.folder)) as daemons:
        yield daemons
