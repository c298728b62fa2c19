"""Two runs and one output folder."""

import contextlib
import fcntl
from concurrent.futures import ProcessPoolExecutor

import pytest

from paddlecrew_trainer.checkpoint.store import Checkpoints
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage.output_folder import OutputFolder
from tests.trainer.volumes import FORK, running

BARE, JOB, NEXT_ATTEMPT, OTHER_JOB = (0, None), (0, "a"), (1, "a"), (0, "b")


def outcome(folder, who):
    try:
        OutputFolder(folder, *who).close()
    except TrainerError as error:
        return error.reason
    return "took over"


def saving(folder, who, *, is_superseded=False):
    """A run that pauses in the middle of a save, with a file open."""

    def work(pause):
        def add_files(temp):
            with (temp / "table").open("w"):
                pause()

        with pytest.raises(TrainerError, match="taken over") if is_superseded else contextlib.nullcontext():
            Checkpoints(OutputFolder(folder, *who), {}).save(1, 0.5, {}, add_files)

    return work


@pytest.mark.parametrize(("first", "second"), [(BARE, BARE), (BARE, NEXT_ATTEMPT), (JOB, BARE), (JOB, JOB)])
@pytest.mark.parametrize(("node", "shares_locks"), [(None, False), ("other", True)])
def test_the_running_one_wins_even_while_it_is_frozen(tmp_path, first, second, node, shares_locks):
    with running(saving(tmp_path, first), node=node, shares_locks=shares_locks) as run:
        run.freeze()
        before = set(tmp_path.rglob("*"))
        assert (outcome(tmp_path, second), set(tmp_path.rglob("*"))) == ("OutputInUse", before)
        run.finish()


def test_the_running_one_wins_from_a_node_whose_locks_we_do_not_see(tmp_path, monkeypatch):
    monkeypatch.setattr("paddlecrew_trainer.storage.lease._RENEWALS_IN_A_LEASE", 1000)
    with running(saving(tmp_path, BARE), node="other") as run:
        assert outcome(tmp_path, BARE) == outcome(tmp_path, JOB) == "OutputInUse"
        run.finish()


@pytest.mark.parametrize("second", [NEXT_ATTEMPT, OTHER_JOB])
def test_a_job_takes_over_from_a_frozen_rank_that_holds_its_lock_and_open_files(tmp_path, smb, second):
    with running(saving(tmp_path, JOB, is_superseded=True), node="other", shares_locks=True) as stale:
        stale.freeze()
        assert outcome(tmp_path, second) == outcome(tmp_path, BARE) == "took over"
        stale.finish()
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize("node", [None, "other"])
@pytest.mark.parametrize(("first", "second"), [(BARE, JOB), (NEXT_ATTEMPT, BARE)])
def test_any_run_takes_over_from_a_dead_one_and_clears_up(tmp_path, short_lease, node, first, second):
    with running(saving(tmp_path, first), node=node):
        pass
    assert (outcome(tmp_path, second), list(tmp_path.iterdir())) == ("took over", [])


def test_a_stored_staging_folder_is_respected_while_it_is_locked_and_then_cleared_up(tmp_path):
    (tmp_path / ".staging-3-0123abcd").mkdir()
    with (tmp_path / ".staging-3-0123abcd/claim").open("w") as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)
        assert outcome(tmp_path, BARE) == "OutputInUse"
    assert (outcome(tmp_path, BARE), list(tmp_path.iterdir())) == ("took over", [])


_together = FORK.Barrier(6)


def begin_together(folder):
    _together.wait()
    try:
        output = OutputFolder(folder, *BARE)
    except TrainerError as error:
        _together.wait()
        return error.reason
    _together.wait()
    Checkpoints(output, {}).save(1, 0.5, {}, lambda temp: None)
    return "saved"


def test_of_runs_that_begin_together_exactly_one_wins(tmp_path):
    with ProcessPoolExecutor(6, FORK) as pool:
        for number in range(5):
            assert sorted(pool.map(begin_together, [tmp_path / str(number)] * 6)) == ["OutputInUse"] * 5 + ["saved"]


def test_a_checkpoint_that_a_reader_has_open_on_smb_is_pruned_later(tmp_path, smb):
    def save(*steps):
        for step in steps:
            checkpoints.save(step, 0.5, {}, lambda temp: None)
        return len(list(tmp_path.glob("checkpoints/*")))

    with contextlib.closing(OutputFolder(tmp_path, *BARE)) as output:
        checkpoints = Checkpoints(output, {})
        save(1)
        with next(tmp_path.rglob("state.npz")).open():
            assert save(2, 3) == 3
        assert save(4) == 2
