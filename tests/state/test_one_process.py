"""State without paddlecrew, around real Paddle objects."""

import atexit
import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from paddlecrew_state import State, StateError, folders, memory, state, volume
from tests.cluster import wait_until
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
            each._claim.close()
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
    assert len(list(Path().glob("memory/*/[01]"))) == 2
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000)
    tight = start(model=model)
    for _ in range(2):
        tight.step += 1
        tight.save()
    assert (len(list(Path().glob("memory/*/[01]"))), len(list(Path().glob("disk/*/[01]")))) == (0, 2)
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


def test_a_second_save_of_one_step_outranks_the_first_also_in_a_later_run(start, paddle):
    best = {}
    loop = start(best=best)
    loop.commit()
    for score in range(6):
        best["score"] = score
        loop.save()
        if score != 3:
            loop = start(best=best)
            assert best == {"score": score}


def test_a_copy_that_an_interrupt_cut_short_is_not_written_at_the_exit(start, paddle, monkeypatch):
    values = {"first": paddle.zeros([2]), "second": paddle.zeros([2])}
    loop, may_write, write = start(values=values), threading.Event(), volume.Checkpoints.write
    monkeypatch.setattr(volume.Checkpoints, "write", lambda *args: may_write.wait() and write(*args))
    loop.commit()
    loop.commit()
    values["first"] += 1
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("paddlecrew_state.saver.seal", Mock(side_effect=KeyboardInterrupt))
        while True:
            loop.commit()
    may_write.set()
    exit_well(loop, monkeypatch)
    assert start(values=values).step == 1 and values["first"].tolist() == [0, 0]


def exit_well(loop, monkeypatch):
    monkeypatch.delattr(sys, "last_value", raising=False)
    loop._at_exit()


def test_a_run_that_ends_before_its_first_commit_writes_what_it_took_from_memory(start, paddle, monkeypatch):
    model = saved(start, paddle, steps=2)
    start.kill()
    shutil.rmtree(max(Path().glob("state/*/step-*")))
    exit_well(start(model=model), monkeypatch)
    assert start(model=model).step == 2


def test_a_parameter_in_a_dict_stays_the_optimizers_and_a_model_in_one_is_refused(start, paddle):
    def run():
        scale, model = paddle.create_parameter([1], "float32"), paddle.nn.Linear(1, 1)
        values = {"scale": scale, "best": model.state_dict()}
        return scale, model, values, start(model=model, values=values)

    scale, model, values, first = run()
    values["best"] = {name: weight.detach() + 1 for name, weight in model.state_dict().items()}
    first.save()
    again, model, values, _ = run()
    assert values["scale"] is again and again.item() == scale.item()
    assert (model.bias.item(), values["best"]["bias"].item()) == (0, 1)
    with pytest.raises(StateError, match="cannot keep nets/critic inside a dict"):
        start(nets={"critic": model})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_optimizer_keeps_its_master_weights_and_the_moments_of_idle_weights(start, paddle, dtype):
    def run(folder, steps):
        with paddle.utils.unique_name.guard():
            paddle.seed(0)
            heads = paddle.nn.ParameterList([paddle.create_parameter([2], "float32") for _ in range(2)])
            heads.to(dtype=dtype)
            schedule = paddle.optimizer.lr.LinearWarmup(paddle.optimizer.lr.StepDecay(0.1, 1), 2, 0.01, 0.1)
            optimizer = paddle.optimizer.Momentum(schedule, parameters=heads.parameters(), multi_precision=True)
            if dtype == "bfloat16":  # No optimizer can step in it on a CPU.
                optimizer._append_optimize_op = lambda _, pair: optimizer._master_weights[pair[0].name].scale_(2)
            loop = start(folder, heads=heads, optimizer=optimizer)
            for step in range(loop.step, steps):
                (heads[step % 2].astype("float32") ** 2).sum().backward()
                optimizer.step()
                optimizer.clear_grad(set_to_zero=False)
                schedule.step()
                loop.commit()
            loop.save()
            return [each.astype("float32").tolist() for each in (*heads, *optimizer._master_weights.values())]

    assert [run("broken", steps) for steps in (2, 3, 5)][-1] == run("whole", 5)


def test_other_scripts_of_one_name_and_a_launchers_other_copies_have_their_own_states(start, paddle, monkeypatch):
    model = saved(start, paddle)
    for size, rank in (("WORLD_SIZE", "RANK"), ("PADDLE_TRAINERS_NUM", "PADDLE_TRAINER_ID")):
        with monkeypatch.context() as patch:
            patch.setenv(size, "2")
            patch.setenv(rank, "1")
            assert start(model=model).step == 0
    sys.argv[0] = "./train.py"
    assert start(model=model).step == 1
    sys.argv[0] = "tuning/train.py"
    assert start(model=model).step == 0


def test_a_folder_serves_one_state_at_a_time(start, paddle):
    first = start("fold")
    with pytest.raises(StateError, match="give each a folder"):
        State("./fold")
    claim = f"from paddlecrew_state.folders import *; claim(Home('fold', ''), {os.path.dirname(first._claim.name)!r})"
    other = subprocess.run([sys.executable, "-c", claim], capture_output=True, text=True)
    assert "another process keeps its state in fold" in other.stderr
    first.close()
    first.close()
    with pytest.raises(StateError, match="is closed"):
        first.save()
    State("fold").close()


def test_a_sigterm_just_before_the_close_takes_effect(start, paddle):
    heard = []
    usual = signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    try:
        loop = start()
        signal.raise_signal(signal.SIGTERM)
        assert not heard
        loop.close()
        wait_until(lambda: heard, "the signal")
    finally:
        signal.signal(signal.SIGTERM, usual)


def test_a_loop_that_asks_for_one_pass_again_and_again_is_told(start, paddle):
    loop = start()
    assert [list(loop.batches([7], epochs)) for epochs in (1, 2)] == [[7], [7]]
    with pytest.raises(StateError, match="give 3 for one more"):
        list(loop.batches([7], epochs=2))
