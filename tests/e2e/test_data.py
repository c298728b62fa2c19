import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.volume.harness import contents, fill


@pytest.fixture
def data(here, tmp_path):
    def run(*args, code=0):
        command = [Path(sys.executable).with_name("paddlecrew"), "-n", here.name, "data", *args]
        env = here._environment | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        return result.stderr if code else result.stdout

    return run


def test_files_go_up_and_come_back_through_one_helper(here, data, tmp_path):
    files = {"-a b": b"1", "语音/large": random.randbytes(5 << 20)}
    fill(tmp_path / "set", files)
    assert "`paddlecrew data init` makes it" in data("ls", code=3)
    assert data("init") == "persistentvolumeclaim/training-data created\n"
    assert "sent 2 files (5.24 MB)" in data("put", "set", "speech")
    (helper,) = here.get("pods")["items"]
    assert "sent 0 files" in data("put", "set", "speech")
    assert data("ls", "-r") == "speech/\nspeech/-a b\nspeech/语音/\nspeech/语音/large\n"
    data("get", "speech", "back")
    assert contents(tmp_path / "back") == files
    data("rm", "-r", "speech")
    assert data("ls", "speech", code=3) == "error: speech is not on the volume\n"
    assert [pod["metadata"]["uid"] for pod in here.get("pods")["items"]] == [helper["metadata"]["uid"]]
