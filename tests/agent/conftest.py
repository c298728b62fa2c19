import pytest

from tests.agent.harness import Pod


@pytest.fixture
def start(tmp_path):
    pods = []

    def start(command, folder=tmp_path, **settings):
        pods.append(Pod(folder, command, **settings))
        return pods[-1]

    yield start
    for pod in pods:
        pod.close()
