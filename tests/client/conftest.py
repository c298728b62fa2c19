import pytest

from tests.kube.server import Server, serving


@pytest.fixture
def server(tmp_path):
    with serving(Server(tmp_path)) as server:
        yield server
        server.shutdown()
