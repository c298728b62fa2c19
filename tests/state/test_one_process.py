"""State without paddlecrew, around real Paddle objects."""

import atexit
import errno
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from paddlecrew_state import State, StateError, folders, memory, state, volume
from tests.state.jobs import SCRIPT

pytestmark = pytest.mark.slow


@pytest.fixture
def paddle():
    return __import__("paddle")


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Makes a State as a new process would, after the one before was killed."""
    made = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(folders.CACHES, f"{tmp_path / 'memory'}:{tmp_path / 'disk'}")
    monkeypatch.setattr(sys, "argv", ["train.py"])

    def kill():
        for each in made:
            atexit.unregister(each._at_exit)
            each._launcher.end()
            each._saver.wait()
        state._folders.clear()

    def start(*folder, **objects):
        kill()
        made[:] = [State(*folder, **objects)]
        return made[0]

    start.kill = kill
    yield start
    kill()


def lose_memory():
    for folder in ("memory", "disk"):
        shutil.rmtree(folder, ignore_errors=True)


def saved(start, paddle, steps=1):
    model = paddle.nn.Linear(3, 2)
    first = start(model=model)
    for _ in range(steps):
        first.commit()
        first.save()
    return model


@pytest.mark.parametrize("source", ["its own memory", "the volume"])
def test_every_kind_of_value_comes_back(start, paddle, source, capsys):
    values = {
        "bfloat": paddle.to_tensor([1.5, -2]).astype("bfloat16"),
        "transposed": paddle.arange(6).reshape([2, 3]).t(),
        "scalar": paddle.to_tensor(True),
        "empty": paddle.zeros([0, 3]),
        1: (paddle.ones([1]), None),
        "1": [paddle.zeros([1]), {"text": "é", "array": np.arange(3)}],
    }
    first = start(values=values)
    first.commit()
    first.save()
    drawn = random.random(), np.random.random(), float(paddle.rand([]))
    if source == "the volume":
        lose_memory()
    found = {"stale": 1}
    assert start(values=found).step == 1
    assert repr(found) == repr(values)
    assert (random.random(), np.random.random(), float(paddle.rand([]))) == drawn
    assert source in capsys.readouterr().out


def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_the_last_is_never_passed_over(start, paddle):
    saved(start, paddle, steps=4)
    model = paddle.nn.Linear(3, 2)
    start(model=model)
    older, newer = sorted(Path().glob("state/*/step-*/rank-0"))
    whole = newer.read_bytes()
    for damaged in (whole[:64] + b"?" + whole[65:], whole[:-1], whole[:-1] + b"?", b""):
        newer.write_bytes(damaged)
        lose_memory()
        assert start(model=model).step == 3
    older.write_bytes(b"")
    with pytest.raises(StateError, match="is damaged, and no state is whole; move"):
        start(model=model)


def test_another_model_is_refused_by_name(start, paddle):
    model = saved(start, paddle)
    with pytest.raises(StateError, match=r"model/bias was \(2,\), and is now \(5,\); change that back"):
        start(model=paddle.nn.Linear(3, 5))
    with pytest.raises(StateError, match="it holds model, and State is now given best, model"):
        start(model=model, best={})
    with pytest.raises(StateError, match="State cannot keep rate"):
        start(model=model, rate=0.1)
    assert start(model=model).step == 1


def test_other_arguments_or_a_removed_folder_start_anew_whatever_is_in_memory(start, paddle):
    model = saved(start, paddle)
    sys.argv.append("--fold=2")
    assert start(model=model).step == 0
    sys.argv.pop()
    assert start(model=model).step == 1
    start.kill()
    shutil.rmtree("state")
    assert start(model=model).step == 0
    with pytest.raises(StateError, match="give each a folder"):
        State(model=model)


def test_in_a_job_new_arguments_go_on_from_a_training_that_was_cut_short_but_not_from_one_that_ended(
    start, paddle, monkeypatch
):
    monkeypatch.setenv(folders.ROOT, "job")
    model = saved(start, paddle)
    for attempt, step in ((1, 1), (2, 0)):
        monkeypatch.setenv("PADDLECREW_ATTEMPT", str(attempt))
        sys.argv.append("--more")
        again = start(model=model)
        assert again.step == step
        again.close()


def test_without_room_in_memory_snapshots_go_to_the_disk(start, paddle, monkeypatch):
    model = saved(start, paddle, steps=2)
    assert len(list(Path().glob("memory/*/*"))) == 2
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000)
    tight = start(model=model)
    for _ in range(2):
        tight.step += 1
        tight.save()
    assert (len(list(Path().glob("memory/*/*"))), len(list(Path().glob("disk/*/*")))) == (0, 2)
    start.kill()
    shutil.rmtree(next(Path().glob("state/*/step-000000004-*")))
    assert start(model=model).step == 4


def test_a_full_volume_is_told_and_the_training_goes_on(start, paddle, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(volume, "write_all", refuse)
    full = start(model=paddle.nn.Linear(3, 2))
    while "only in memory, since" not in capsys.readouterr().err:
        full.commit()
    with pytest.raises(StateError, match="No space left on device"):
        full.save()
    assert list(Path().glob("state/*/step-*")) == []


@settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=list(HealthCheck))
@given(stops=st.sets(st.integers(1, 12), max_size=4), is_list=st.booleans())
def test_batches_go_on_in_the_order_of_an_unbroken_run(start, paddle, stops, is_list):
    class Numbers(paddle.io.Dataset):
        def __len__(self):
            return 7

        def __getitem__(self, index):
            return np.array(index)

    def run(stops):
        start.kill()
        shutil.rmtree("state", ignore_errors=True)
        seen = []
        for seed, stop in enumerate([*sorted(stops), None]):
            np.random.seed(seed)
            loader = (
                list(np.arange(8).reshape(4, 2))
                if is_list
                else paddle.io.DataLoader(Numbers(), batch_size=2, shuffle=True)
            )
            loop = start()
            for batch in loop.batches(loader, epochs=3):
                seen.append((loop.epoch, batch.tolist(), np.random.random()))
                loop.commit()
                if loop.step == stop:
                    loop.save()
                    break
        return seen

    assert run(stops) == run([]) and len(run([])) == 12


def test_a_script_of_its_own_saves_on_sigterm_and_leaves_no_memory_behind_at_its_end(tmp_path):
    caches = [tmp_path / "memory", tmp_path / "disk"]
    command = [sys.executable, SCRIPT, "paddle", "--pause=0.05"]
    options = {"cwd": tmp_path, "env": {**os.environ, folders.CACHES: ":".join(map(str, caches))}, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as first:
        assert first.stdout.readline() == "step 8\n"
        first.terminate()
        first.communicate()
    assert first.returncode == -signal.SIGTERM
    step = int(max(tmp_path.glob("state/*/step-*/rank-0")).parent.name.split("-")[1])
    assert step > 8
    assert f"goes on after step {step}," in subprocess.check_output(command, **options)
    assert [path for cache in caches for path in cache.iterdir()] == []
