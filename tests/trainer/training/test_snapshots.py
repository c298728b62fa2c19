"""In a job, a run goes on from memory, and trains while its checkpoints are written."""

import errno
import pkgutil
import threading
import tracemalloc

import numpy as np
import pytest

from paddlecrew_trainer.checkpoint import store

pytestmark = pytest.mark.slow
UPDATE = "paddlecrew_trainer.engines.collective.CollectiveEngine.update"


class Crash(Exception):
    pass


@pytest.fixture
def memory(tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLECREW_STATE_CACHE", str(tmp_path / "memory"))
    return tmp_path / "memory"


@pytest.fixture
def before_step(monkeypatch):
    def before_step(number, action):
        usual, steps = pkgutil.resolve_name(UPDATE), []

        def update(*arguments):
            steps.append(None)
            if len(steps) == number:
                action()
            usual(*arguments)

        monkeypatch.setattr(UPDATE, update)

    return before_step


@pytest.fixture
def crashed(train, memory, before_step):
    """In its first pass, so that nothing is on the volume."""

    def crash():
        raise Crash

    before_step(9, crash)
    with pytest.raises(Crash):
        train("sequences", "--passes", 1)


def saved_steps(outcome):
    return sorted(int(path.name.removeprefix("step-")) for path in outcome.output.glob("checkpoints/*"))


def test_a_run_goes_on_from_memory_bit_for_bit_and_gives_it_back_at_its_end(train, crashed, memory):
    resumed = train("sequences", "--passes", 1)
    assert resumed.lines[0]["step"] > 1 and not list(memory.iterdir())
    np.testing.assert_equal(resumed.weights, train("sequences", "--passes", 1, output="unbroken").weights)


@pytest.mark.parametrize("change", [("--seed", 1), ("--learning-rate", 0.1), ("--passes", 2)])
def test_a_run_with_other_settings_leaves_the_memory_alone(train, crashed, change):
    assert train("sequences", "--passes", 1, *change).lines[0]["step"] == 1


def test_steps_go_on_during_a_write_and_do_not_change_what_is_written(train, memory, before_step, monkeypatch):
    expected = train("tally", "--passes", 1, output="one-pass").output / "checkpoints/step-000000004"
    last_step, write = threading.Event(), store.write_npz
    before_step(8, last_step.set)
    monkeypatch.setattr(store, "write_npz", lambda *arguments: last_step.wait(120) and write(*arguments))
    outcome = train("tally", "--passes", 2)
    assert saved_steps(outcome) == [4, 8]
    written = store.read_checkpoint(outcome.output / "checkpoints/step-000000004")
    np.testing.assert_equal(dict(written.read_state()), dict(store.read_checkpoint(expected).read_state()))


def test_a_write_that_fails_in_the_background_fails_the_run(train, memory, monkeypatch):
    errors, write = [OSError(errno.ENOSPC, "No space left on device")], store.write_npz

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        write(*arguments)

    monkeypatch.setattr(store, "write_npz", fail_once)
    assert train("tally").error["reason"] == "DiskFull"


def test_without_room_for_snapshots_a_run_saves_all_the_same(train, memory, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.posix_fallocate", refuse)
    assert saved_steps(train("tally", "--save-steps", 4)) == [8, 12]
    assert capsys.readouterr().out.count("the ranks wait for each save") == 1


def test_neither_saving_nor_resuming_copies_the_whole_state(train, monkeypatch):
    """Adam's state is three arrays of 68 MB."""
    monkeypatch.setattr("paddlecrew_trainer.training.run.ModelFolder", lambda *_: None)
    tracemalloc.start()
    try:
        for passes in (1, 2):
            assert train("large", "--optimizer", "adam", "--passes", passes).lines[0]["step"] == passes
        assert tracemalloc.get_traced_memory()[1] < 2 * 68e6
    finally:
        tracemalloc.stop()
