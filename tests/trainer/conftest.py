import json
import pickle
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.trainer.volumes import behave_as_smb

FORMAT_1 = Path(__file__).with_name("format-1")
"""Checkpoints of `tally`. Never write them again.

The first trainer wrote those of one pass. `two-pservers` has three, from the last whose pservers ran Adam.
"""


@dataclass
class Outcome:
    code: int
    lines: list[dict]
    output: Path

    @property
    def error(self):
        return next(line["error"] for line in self.lines if "error" in line)

    @property
    def weights(self):
        return read_weights(self.output)


def read_weights(output):
    saved = pickle.loads((output / "model/weights.pdparams").read_bytes())
    return {name: array for name, array in saved.items() if not name.endswith("@@")}


def plan_fault(data, *, rank, step, signal_number):
    (data / "fault.json").write_text(json.dumps({"rank": rank, "step": step, "signal": signal_number}))


@pytest.fixture
def smb(monkeypatch):
    behave_as_smb(monkeypatch)


@pytest.fixture
def short_lease(monkeypatch):
    """For tests whose rival is silent, which no lease is too short for."""
    monkeypatch.setattr("paddlecrew_trainer.storage.lease.LEASE_SECONDS", 0.2)


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains alone, in this process, which saves importing Paddle each time."""
    from paddlecrew_trainer.main import main
    from tests.trainer.probes import PROBES

    progress = tmp_path / "progress"
    monkeypatch.setenv("PADDLECREW_PROGRESS", str(progress))

    def run(recipe, *options, data=tmp_path, output="alone"):
        progress.write_text("")
        code = main([recipe, "--data", str(data), "--output", str(tmp_path / output), *map(str, options)], PROBES)
        return Outcome(code, [json.loads(line) for line in progress.read_text().splitlines()], tmp_path / output)

    monkeypatch.setenv("DATA_DIR", str(tmp_path))
    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
