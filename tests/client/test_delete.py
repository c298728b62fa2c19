import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from paddlecrew import Client, TrainingJob
from paddlecrew.client.errors import ConflictError, ForbiddenError, InvalidError
from paddlecrew.client.jobs import delete
from paddlecrew.client.jobs.resource import parse_job
from paddlecrew.client.jobs.submit import with_working_folder
from paddlecrew.names import UPLOAD_NOTE
from tests.jobs import job
from tests.staging.harness import LocalVolume, contents, fill

UPLOAD = "code/0123456789ab"
CODE = {"train.py": b"pass", "lib/net.py": b"net", "lib/config.yaml": b"lr: 1", "output/README": b"results"}


def stored(document, phase="Succeeded"):
    return document | {"metadata": document["metadata"] | {"uid": "12345678"}, "status": {"phase": phase}}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """One job, and a volume with its working directory."""
    monkeypatch.setattr(delete, "Data", lambda *_: closing(LocalVolume(tmp_path / "volume")))

    def make(document):
        for folder in (UPLOAD, document["spec"]["volume"]["workingDir"]):
            fill(tmp_path / "volume" / folder, CODE)
        held = {"job": parse_job(document)}
        return SimpleNamespace(connection=None, get=held.get, find=held.values, delete=lambda name, _: held.pop(name))

    return make


def test_a_jobs_copy_of_its_code_goes_with_it(cluster, tmp_path):
    document = stored(with_working_folder(job()))
    jobs = cluster(document)
    assert delete.delete_with_work(jobs, ["job"]) == [document["spec"]["volume"]["workingDir"]]
    assert not jobs.find() and not list((tmp_path / "volume/work").iterdir())
    assert contents(tmp_path / "volume" / UPLOAD) == CODE


@pytest.mark.parametrize("notes", [{UPLOAD_NOTE: UPLOAD}, {}], ids=["with its upload noted", "of an older client"])
def test_what_the_job_wrote_or_changed_stays_and_is_named(cluster, tmp_path, caplog, notes):
    document = stored(with_working_folder(job()))
    document["metadata"]["annotations"] |= notes
    jobs, path = cluster(document), document["spec"]["volume"]["workingDir"]
    fill(tmp_path / "volume/code/ba9876543210", {"train.py": b"else", "lib": b""})
    wrote = {"output/best.pdparams": b"weights", "lib/config.yaml": b"lr: 2", "vdl/a/events": b""}
    copy = fill(tmp_path / "volume" / path, wrote | {"lib/__pycache__/net.pyc": b"", "vdl/__pycache__/a.pyc": b""})
    (copy / "earlier").symlink_to(f"../../{UPLOAD}")
    assert delete.delete_with_work(jobs, ["job"]) == []
    assert contents(copy) == wrote and contents(copy / "earlier") == CODE
    (line,) = caplog.messages
    assert line.startswith(f"kept earlier, lib/config.yaml, output/best.pdparams, vdl/ in {path}, which the job wrote")


@pytest.mark.parametrize("link", [None, "", "lib"])
def test_code_stays_when_its_upload_is_gone_or_only_links_to_it(cluster, tmp_path, link):
    document = stored(with_working_folder(job()))
    jobs, copy = cluster(document), tmp_path / "volume" / document["spec"]["volume"]["workingDir"]
    shutil.rmtree(tmp_path / "volume" / UPLOAD)
    if link is not None:
        (tmp_path / "volume" / UPLOAD / link).parent.mkdir(exist_ok=True)
        (tmp_path / "volume" / UPLOAD / link).symlink_to(copy / link)
    assert delete.delete_with_work(jobs, ["job"]) == []
    assert contents(copy) == CODE


@pytest.mark.parametrize("path", ["work/my-model", "work/job-bcdfg"])
@pytest.mark.parametrize("first", [job(), with_working_folder(job())], ids=["submitted", "retried"])
def test_a_folder_that_the_user_staged_stays_whatever_its_name(cluster, tmp_path, first, path):
    jobs = cluster(stored(first | {"spec": {"volume": {"workingDir": path}}}))
    assert delete.delete_with_work(jobs, ["job"]) == []
    assert not jobs.find() and (tmp_path / "volume" / path / "train.py").exists()


def test_a_job_that_runs_is_not_deleted(cluster):
    jobs = cluster(stored(with_working_folder(job()), "Running"))
    with pytest.raises(ConflictError, match="still works in"):
        delete.delete_with_work(jobs, ["job"])
    assert jobs.find()


def test_a_job_stays_while_its_copy_cannot_be_reached(cluster, monkeypatch):
    def refuse(*_):
        raise ForbiddenError("no exec")

    monkeypatch.setattr(LocalVolume, "_start", refuse)
    jobs = cluster(stored(with_working_folder(job())))
    with pytest.raises(ForbiddenError):
        delete.delete_with_work(jobs, ["job"])
    assert jobs.find()


def test_a_job_of_another_namespace_is_not_taken_for_its_namesake_here(server):
    other = TrainingJob.model_validate(job() | {"metadata": {"name": "job", "namespace": "other"}})
    with pytest.raises(InvalidError, match="takes the names"):
        Client(kubeconfig=server.kubeconfig()).delete_with_work(other)
