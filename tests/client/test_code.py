import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.client.code import selection
from paddlecrew.client.code.selection import code_files
from paddlecrew.client.errors import InvalidError
from tests.staging.harness import fill


@pytest.fixture(autouse=True)
def git_settings(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("settings")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
    return folder


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)


def clone(folder, tracked=None, untracked=None):
    git(fill(folder, tracked or {}), "init", "-q")
    git(folder, "add", "-f", ".")
    git(folder, "commit", "-q", "--allow-empty", "-m", "first")
    return fill(folder, untracked or {})


def test_secrets_history_and_environments_are_never_staged(tmp_path):
    left_out = [
        ".env",
        "a/.env.local",
        "prod.env",
        ".envrc",
        ".env-prod",
        ".ssh/id_rsa",
        ".netrc",
        ".git/config",
        "sub/.git",
        "any/pyvenv.cfg",
        "any/bin/python",
    ]
    kept = ["env/model.py", "environment.yml", "数据 -x.py"]
    fill(tmp_path, dict.fromkeys([*left_out, "c/conda-meta/x", "__pycache__/a.pyc", *kept], b""))
    assert code_files(tmp_path) == code_files(tmp_path, gitignore=False) == kept


def test_links_are_followed_only_inside_and_never_in_circles(tmp_path, caplog):
    fill(tmp_path, {"code/lib/a.py": b"", "imagenet/huge": b""})
    for name, target in (("same", "lib"), ("data", "../imagenet"), ("lib/up", ".."), ("broken", "nowhere")):
        (tmp_path / "code" / name).symlink_to(target)
    (tmp_path / "code/file").symlink_to("../imagenet/huge")
    assert code_files(tmp_path / "code") == ["lib/a.py", "same/a.py"]
    assert caplog.messages == ["left out links to nothing that is staged (broken, data, file, lib/up, same/up)"]


def test_a_link_does_not_bring_in_what_is_left_out(tmp_path, caplog):
    fill(tmp_path, {".gitignore": b"/private", "private/key": b"", ".env": b"", ".git/config": b""})
    for name, target in (("settings", ".env"), ("key", "private/key"), ("keys", "private"), ("history", ".git")):
        (tmp_path / name).symlink_to(target)
    assert code_files(tmp_path) == [".gitignore"]
    assert "(history, key, keys, settings)" in caplog.text


@pytest.mark.parametrize("setting", ["", "[core]\nexcludesFile = {}/other"])
def test_the_users_own_ignore_file_holds(tmp_path, git_settings, setting):
    files = {"gitconfig": setting.format(git_settings).encode(), "other" if setting else "git/ignore": b"*.pem"}
    fill(git_settings, files)
    assert code_files(fill(tmp_path, {".git": None, "key.pem": b"", "x.py": b""})) == ["x.py"]


def test_the_repositorys_rules_hold_in_a_subfolder_but_for_those_that_ignore_all_of_it(tmp_path):
    rules = b"\xef\xbb\xbf*.bin\r\n/a/own\r\nscratch/\r\n"
    files = ["a/x.bin", "a/own", "a/mine", "a/x.py", "scratch/x.py", "scratch/x.bin"]
    fill(clone(tmp_path), {".gitignore": rules, ".git/info/exclude": b"mine"} | dict.fromkeys(files, b""))
    assert code_files(tmp_path / "a") == code_files(tmp_path / "scratch") == ["x.py"]


def test_a_folder_full_of_data_is_refused_with_the_way_to_stage_data(tmp_path):
    (tmp_path / "set.tar").touch()
    os.truncate(tmp_path / "set.tar", selection.MOST_BYTES + 1)
    with pytest.raises(InvalidError, match=r"set\.tar.*data put"):
        code_files(tmp_path)


_FILES = ["a.py", "b.log", "out", "d/a.py", "d/b.log", "d/out/a.py", "d/out/b.log", "e/d/a.py"]
_PATTERNS = [
    "*",
    "*/",
    "*.log",
    "*.py",
    "/a.py",
    "out",
    "out/",
    "d",
    "/d/",
    "d/*",
    "d/**",
    "**/out",
    "d/out/a.py",
    "# a",
]
_RULES = st.lists(st.builds(str.__add__, st.sampled_from(["", "!"]), st.sampled_from(_PATTERNS)), max_size=4).map(
    "\n".join
)


@pytest.mark.parametrize("tracked", [[], ["b.log", "d/out/a.py"]])
def test_the_files_are_those_that_git_has_or_would_add(tmp_path, tracked):
    fill(tmp_path, dict.fromkeys(_FILES, b""))
    git = ["git", "-C", str(tmp_path), "-c", "core.excludesFile=/dev/null"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "add", *tracked], check=True, capture_output=True)

    @settings(max_examples=20)
    @given(_RULES, _RULES)
    def check(outer, inner):
        (tmp_path / ".gitignore").write_text(f"{outer}\n!.gitignore")
        (tmp_path / "d/.gitignore").write_text(inner)
        added = subprocess.check_output([*git, "ls-files", "--cached", "--others", "--exclude-standard"], text=True)
        assert code_files(tmp_path) == sorted(added.split())

    check()


def test_a_tracked_file_is_staged_even_from_an_ignored_folder_unless_it_holds_secrets(tmp_path):
    fill(tmp_path, {".gitignore": b"data/\n.env"} | dict.fromkeys(["a/data/load.py", "a/data/big", "a/.env"], b""))
    subprocess.run("git init -q && git add -f a/data/load.py a/.env", shell=True, cwd=tmp_path, check=True)
    assert code_files(tmp_path / "a") == ["data/load.py"]


@pytest.mark.parametrize("around", ["nothing", "a repository"])
@pytest.mark.parametrize("kind", ["clone", "submodule", "worktree"])
def test_what_an_inner_repository_tracks_is_staged_and_the_rest_is_named(tmp_path, caplog, around, kind):
    tracked = {".gitignore": b"*.json", "defaults.json": b"{}", "sample.bin": b""}
    origin, project = clone(tmp_path / "origin", tracked), fill(tmp_path / "project", {".gitignore": b"*.bin"})
    if around == "a repository" or kind == "submodule":
        clone(project)
    match kind:
        case "clone":
            git(project, "clone", origin, "toolkit")
        case "submodule":
            git(project, "submodule", "add", origin, "toolkit")
        case "worktree":
            git(origin, "worktree", "add", project / "toolkit")
    fill(project / "toolkit", dict.fromkeys(["new.py", "result.json", "weights.bin"], b""))
    staged = [name.removeprefix("toolkit/") for name in code_files(project) if "/" in name]
    assert staged == sorted([*tracked, "new.py"])
    assert caplog.messages == ["left out what git ignores (toolkit/result.json, toolkit/weights.bin)"]


def test_a_gitignore_holds_without_a_repository_and_for_any_name(tmp_path):
    odd = [":(top)a", "*", "new\nline", "-x", "caf\udce9"]
    files = dict.fromkeys([*odd, *(f"{name}.bin" for name in odd), "data/a"], b"")
    assert code_files(fill(tmp_path, files | {".gitignore": b"*.bin\ndata/"})) == sorted([*odd, ".gitignore"])


def test_a_folder_of_a_repository_that_ignores_everything_goes_by_its_own_rules(tmp_path):
    clone(tmp_path, {".gitignore": b"*"}, {"a/b/.gitignore": b"*.bin", "a/b/x.py": b"", "a/b/x.bin": b""})
    assert code_files(tmp_path / "a/b") == [".gitignore", "x.py"]


def test_a_repository_of_another_owner_is_read_and_its_settings_run_nothing(tmp_path, monkeypatch):
    project = clone(tmp_path / "project", {".gitignore": b"*.json", "a.json": b""}, {"b.json": b""})
    git(project, "config", "core.fsmonitor", f"touch {tmp_path}/ran; false")
    # Git's own switch for an owner other than the user. As a variable of ours, it would not be passed on.
    wrapper = f'#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec {shutil.which("git")} "$@"'
    fill(tmp_path, {"bin/git": wrapper.encode()}).joinpath("bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "of-a-hook"))
    assert code_files(project) == [".gitignore", "a.json"]
    assert not (tmp_path / "ran").exists()


def test_a_repository_that_git_cannot_read_is_named(tmp_path, caplog):
    fill(tmp_path, {".git": b"gitdir: /moved", ".gitignore": b"*.bin", "a.bin": b""})
    assert code_files(tmp_path) == [".gitignore"]
    assert f"git cannot read {tmp_path}" in caplog.text


def test_without_git_a_folder_is_refused_only_if_it_has_rules(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert code_files(fill(tmp_path, {"a/b.py": b""})) == ["a/b.py"]
    with pytest.raises(InvalidError, match=r"a/\.gitignore: only git can tell .* not installed"):
        code_files(fill(tmp_path, {"a/.gitignore": b"b.py"}))


def test_a_local_runs_signs_of_life_are_not_staged(tmp_path):
    fill(tmp_path, {"train.py": b"", "out/.paddlecrew/owners/1.job.0": b"", "owners/list": b""})
    assert code_files(tmp_path) == ["owners/list", "train.py"]
