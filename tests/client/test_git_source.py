import subprocess

import pytest

from paddlecrew import Client
from paddlecrew.client.code.git_source import checked_out
from paddlecrew.errors import InvalidError
from tests.cli.shell import paddlecrew
from tests.jobs import job


@pytest.fixture
def repository(tmp_path):
    """Its URL, and its two commits. The first has the tag v1."""

    def git(*words):
        return subprocess.check_output(
            ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@b", *words]
        ).decode()

    (folder := tmp_path / "Speech.git").mkdir()
    git("init", "--quiet")
    for version in "12":
        (folder / "requirements.txt").write_text(version)
        git("add", ".")
        git("commit", "--quiet", "--message", version)
    git("tag", "--annotate", "--message=v1", "v1", "HEAD~")
    git("branch", "20250101", "HEAD~")
    return folder.as_uri(), git("rev-list", "--reverse", "HEAD").split()


def test_a_revision_is_a_name_or_a_hash_of_any_length(repository):
    url, commits = repository
    for revision, at in {None: 1, "v1": 0, "20250101": 0, commits[0]: 0, commits[0][:8]: 0}.items():
        with checked_out(url, revision) as (folder, commit):
            assert ((folder / "requirements.txt").read_text(), commit) == (str(at + 1), commits[at])


def test_the_job_is_named_for_the_repository_and_records_the_commit(repository):
    url, commits = repository
    shown = paddlecrew(f"submit {url} --revision v1 --requirements requirements.txt --dry-run -- python x.py").stdout
    assert all(words in shown for words in ("name: speech\n", commits[0], "requirements: requirements.txt"))


@pytest.mark.parametrize("revision", ["absent", "--upload-pack=touch gotcha"])
def test_a_revision_that_cannot_be_had_is_named(repository, revision, tmp_path):
    with pytest.raises(InvalidError, match=f"cannot fetch {revision} of"):
        Client().draft(job(), code=repository[0], revision=revision)
    with pytest.raises(InvalidError, match="needs a git URL"):
        Client().draft(job(), code=tmp_path, revision=revision)
