from contextlib import closing
from types import SimpleNamespace

import pytest

from paddlecrew import Client, TrainingJob
from paddlecrew.client import work
from paddlecrew.client.errors import ConflictError, ForbiddenError, InvalidError
from paddlecrew.client.submitting import with_working_folder
from tests.jobs import job
from tests.volume.harness import LocalVolume, fill


def stored(document, phase="Succeeded"):
    return document | {"metadata": document["metadata"] | {"uid": "12345678"}, "status": {"phase": phase}}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """One job, and a volume with its working directory."""
    monkeypatch.setattr(work, "open_data", lambda *_: closing(LocalVolume(tmp_path / "volume")))

    def make(document):
        fill(tmp_path / "volume", {f"{document['spec']['volume']['workingDir']}/train.py": b""})
        held = {"job": document}
        return SimpleNamespace(connection=None, get=held.get, find=held.values, delete=lambda name, _: held.pop(name))

    return make


def test_a_jobs_copy_of_its_code_goes_with_it(cluster, tmp_path):
    document = stored(with_working_folder(job()))
    jobs = cluster(document)
    assert work.delete_with_work(jobs, ["job"]) == [document["spec"]["volume"]["workingDir"]]
    assert not jobs.find() and not list(tmp_path.rglob("train.py"))


@pytest.mark.parametrize("path", ["work/my-model", "work/job-bcdfg"])
@pytest.mark.parametrize("first", [job(), with_working_folder(job())], ids=["submitted", "retried"])
def test_a_folder_that_the_user_staged_stays_whatever_its_name(cluster, tmp_path, first, path):
    jobs = cluster(stored(first | {"spec": {"volume": {"workingDir": path}}}))
    assert work.delete_with_work(jobs, ["job"]) == []
    assert not jobs.find() and (tmp_path / "volume" / path / "train.py").exists()


def test_a_job_that_runs_is_not_deleted(cluster):
    jobs = cluster(stored(with_working_folder(job()), "Running"))
    with pytest.raises(ConflictError, match="still works in"):
        work.delete_with_work(jobs, ["job"])
    assert jobs.find()


def test_a_job_stays_while_its_copy_cannot_be_reached(cluster, monkeypatch):
    def refuse(*_):
        raise ForbiddenError("no exec")

    monkeypatch.setattr(LocalVolume, "_start", refuse)
    jobs = cluster(stored(with_working_folder(job())))
    with pytest.raises(ForbiddenError):
        work.delete_with_work(jobs, ["job"])
    assert jobs.find()


def test_a_job_of_another_namespace_is_not_taken_for_its_namesake_here(server):
    other = TrainingJob.model_validate(job() | {"metadata": {"name": "job", "namespace": "other"}})
    with pytest.raises(InvalidError, match="takes the names"):
        Client(kubeconfig=server.kubeconfig()).delete_with_work(other)
