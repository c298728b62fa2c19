from pathlib import Path

import pytest

from paddlecrew import Client
from paddlecrew.client.code.requirements import check_staged
from paddlecrew.client.errors import InvalidError
from tests.jobs import job
from tests.staging.harness import fill


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    files = {"code/needs/train.txt": b"a", "outside.txt": "b==1 # why\r\nc".encode("utf-16")}
    monkeypatch.chdir(fill(tmp_path, files))


def spec(resource=None, **given):
    return Client().draft(resource or job(), **given)["spec"]


@pytest.mark.parametrize("path", ["code/needs/train.txt", "needs/train.txt", "./code/../code/needs/train.txt"])
def test_a_file_in_the_code_is_named_from_here_or_from_there(path):
    assert spec(code="code", requirements=path)["requirements"] == "needs/train.txt"


@pytest.mark.parametrize("code", ["code", None])
def test_a_file_that_is_not_staged_travels_as_its_lines(code):
    made = spec(job(pip=["own"], requirements="old.txt"), code=code, requirements="outside.txt", pip=["d"])
    assert made["pip"] == ["b==1", "c", "own", "d"] and "volume" in made and "requirements" not in made


def test_a_file_may_be_on_the_volume_or_come_with_a_clone():
    assert spec(job(volume={"workingDir": "x"}), requirements="later.txt")["requirements"] == "later.txt"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "other.txt: could not read the requirements: No such file"),
        (b"a\n-r base.txt", "other.txt:2: names another file"),
        (b"-i https://me:word@example.com", r"other.txt:1: -i https://\*+@example.com has a password"),
    ],
)
def test_a_file_that_cannot_travel_is_refused(content, message):
    if content:
        Path("other.txt").write_bytes(content)
    with pytest.raises(InvalidError, match=message):
        spec(code="code", requirements="other.txt")


@pytest.mark.parametrize(("name", "message"), [("needs/train.txt", "git ignores it"), ("no.txt", "has no file no.txt")])
def test_a_file_that_would_be_missing_costs_no_upload(name, message):
    with pytest.raises(InvalidError, match=message):
        check_staged(job(requirements=name), Path("code"), ["train.py"])
