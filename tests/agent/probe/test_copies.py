"""Ranks that would each train alone. tests/frameworks has PyTorch's cases."""

import json

import pytest

from tests.jobs import job
from tests.local.conftest import runs  # noqa: F401

pytestmark = pytest.mark.slow

TRAIN = """
import paddle
def train():
    model = paddle.nn.Linear(2, 1)
    model(paddle.ones([1, 2])).sum().backward()
    paddle.optimizer.SGD(parameters=model.parameters()).step()
if __name__ == "__main__":
    {}
"""


@pytest.mark.parametrize(
    ("script", "main", "trainer", "advice"),
    [
        ("python -m paddle.distributed.launch train.py", "train()", {"processes": 2}, "set trainer.processes: 1"),
        ("python train.py", "paddle.distributed.spawn(train, nprocs=2)", {"replicas": 2}, "trainer.replicas"),
        ("env -u PADDLE_TRAINER_ID python train.py", "train()", {"replicas": 2}, "apart from the other pods"),
        ("env -u PADDLE_TRAINER_ID python train.py > log.$RANK_ID", "train()", {"replicas": 2}, "apart from"),
        ("env -u PADDLE_TRAINER_ID python train.py --shard $RANK_ID", "train()", {"replicas": 2}, None),
    ],
    ids=["a launcher in a script", "spawn", "a group in each pod", "copies with their own logs", "shards"],
)
def test_copies_fail_at_once_with_the_line_to_change_and_shards_work(runs, script, main, trainer, advice):  # noqa: F811
    (runs.folder / "run.sh").write_text(script)
    (runs.folder / "train.py").write_text(TRAIN.format(main))
    resource = job(command=["sh", "run.sh"], trainer=trainer, volume={"workingDir": "."})
    status = json.loads(runs.finish(resource, "-o", "json").stdout)["status"]
    assert (status["reason"], status["attempt"]) == ("NestedLauncher" if advice else "Completed", 0), status["message"]
    assert (advice or "") in status["message"]
