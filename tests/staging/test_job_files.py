"""Staging knows these names only as patterns, so each is taken here from the code that writes the file."""

from paddlecrew.agent.logs import log_file
from paddlecrew.agent.probe.checkpoints.journal import Journal
from paddlecrew.agent.storage import fencing, results
from paddlecrew.names import default_output
from paddlecrew.protocol.roles import ROLES
from paddlecrew.staging.remote import job_files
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


def test_an_output_folder_is_known_by_its_writers_names(tmp_path):
    results.write_job_file(tmp_path, "", "trainer-0")
    assert (tmp_path / job_files.JOB_FILE).exists() and fencing._owners_folder("") == job_files.OWNERS
    assert (job_files.LOG_NAME, job_files.HISTORY) == (log_file.LOG_NAME, log_file.HISTORY_NAME)
    assert set(job_files.FIRST_LOGS) == {f"{role}-0" for role in ROLES}
    assert job_files.DEFAULT_OUTPUT.search(default_output("a-1", "0123abcd-ef"))["name"] == "a-1"
