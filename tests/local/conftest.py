import json
import subprocess
import sys
from pathlib import Path

import pytest

PADDLECREW = str(Path(sys.executable).with_name("paddlecrew"))


class Runs:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def command(self, resource, *options):
        (self.folder / "job.yaml").write_text(json.dumps(resource, indent=1, ensure_ascii=False))
        return [PADDLECREW, "run", str(self.folder / "job.yaml"), "--volume", str(self.folder), *options]

    def start(self, resource, *options, **popen):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        self.started.append(subprocess.Popen(self.command(resource, *options), **pipes | popen))
        return self.started[-1]

    def finish(self, resource, *options, **popen):
        process = self.start(resource, *options, **popen)
        stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.fixture
def runs(tmp_path):
    runs = Runs(tmp_path)
    yield runs
    for process in runs.started:
        process.kill()
        process.wait()
