"""Staging knows these names only as patterns, so each is taken here from the code that writes the file."""

from paddlecrew.agent.logs import log_file
from paddlecrew.agent.probe.checkpoints.journal import Journal
from paddlecrew.agent.storage import fencing
from paddlecrew.staging.remote.job_files import CHECKPOINT, LOG, RANK_LOG, TRANSIENT
from paddlecrew_trainer.checkpoint.store import STEP_FOLDERS
from paddlecrew_trainer.storage.output_folder import OutputLock


def test_the_agents_and_the_trainers_working_files_are_left_out(tmp_path):
    journal = Journal("run", "trainer-3")
    paths = [journal.drafts, journal.previous, fencing._owners_folder("run")]
    paths += [f"run/logs/trainer-3/{name}" for name in (f"{log_file._MARK}0123abcd", f".{log_file.CUT_NAME}")]
    paths += [OutputLock(tmp_path / str(job), 2, job).staging for job in (None, "uid")]
    assert [path for path in paths if not TRANSIENT.search(str(path))] == []
    assert not TRANSIENT.search(journal.folder)


def test_logs_and_checkpoints_are_known_by_their_writers_names():
    assert all(RANK_LOG.search(f"run/logs/trainer-3/{name}") for name in (log_file.LOG_NAME, log_file.CUT_NAME))
    assert LOG.search(log_file.HISTORY_NAME)
    assert CHECKPOINT.fullmatch("run/checkpoints/" + STEP_FOLDERS.replace("[0-9]", "7"))
