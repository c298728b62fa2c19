"""Nothing is read or written outside the volume, or outside the folder that the user named."""

import contextlib
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.errors import PaddlecrewError
from paddlecrew.staging.remote.tree import Tree, is_within
from paddlecrew.staging.transfer import bootstrap
from paddlecrew.staging.transfer.paths import clean
from tests.staging.harness import contents, fill

SECRET = {"secret": b"ours alone"}


@pytest.fixture
def outside(tmp_path):
    folder = fill(tmp_path / "outside", SECRET)
    yield folder
    assert contents(folder) == SECRET
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("path", ["../outside", "a/../../outside", "door", "door/secret", "door/new/deeper"])
def test_no_call_follows_a_path_out_of_the_volume(volume, source, outside, path):
    (volume.root / "door").symlink_to(outside)
    fill(source, {"a": b"1"})
    fill(volume.root, {"file": b"1"})
    calls = [
        lambda: volume.put(source, path),
        lambda: volume.put(source / "a", f"{path}/"),
        lambda: volume.get(path, source),
        lambda: volume.ls(path),
        lambda: volume.read(path),
        lambda: volume.mkdir(path),
        lambda: volume.cp(path, "copy"),
        lambda: volume.cp("file", path),
        lambda: volume.rm(f"{path}/secret"),
        lambda: volume.snapshot(source, ["a"], path),
    ]
    for call in calls:
        with pytest.raises(PaddlecrewError, match=r"cannot have \.\.|leads out of the volume"):
            call()
    assert contents(source) == {"a": b"1"}


def test_an_absolute_path_starts_at_the_volumes_root(volume, source, outside):
    volume.put(fill(source, {"a": b"1"}), str(outside))
    assert contents(volume.root) == {f"{str(outside)[1:]}/a": b"1"}


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["", ".", "..", "a", "up", "out", "self", "loop", "\0"]), max_size=6).map("/".join))
def test_any_path_stays_inside_or_is_refused(source, outside, path):
    if not (source / "a").exists():
        fill(source, {"a": None})
        for link, target in {"up": "..", "a/up": "..", "out": outside, "self": ".", "loop": "loop"}.items():
            (source / link).symlink_to(target)
    tree = Tree(str(source), "source", lambda _: None)
    for prepare in (str, clean):
        with contextlib.suppress(PaddlecrewError):
            assert is_within(os.path.realpath(tree.target(prepare(path))), tree.root)


def test_links_inside_arrive_as_copies_and_the_rest_are_reported(way, outside):
    origin, copy, run = way
    fill(origin, {"pass-1/model": b"1"})
    links = {"latest": "pass-1", "best": "pass-1/model", "pass-1/up": "..", "broken": "nothing", "loop": "loop"}
    for link, target in (links | {"door": outside, "key": outside / "secret"}).items():
        (origin / link).symlink_to(target)
    os.mkfifo(origin / "pipe")
    summary = run()
    assert contents(copy) == dict.fromkeys(["pass-1/model", "latest/model", "best"], b"1")
    assert {path.removeprefix("set/") for path in summary.skipped} == {
        *("pass-1/up", "latest/up", "broken", "loop", "door", "key", "pipe")
    }


def test_put_must_be_told_whether_to_follow_a_link_out_of_its_folder(volume, source, outside):
    fill(source, {"a": b"1"}).joinpath("door").symlink_to(outside)
    with pytest.raises(PaddlecrewError, match=r"the link door leads out of .*--follow-links"):
        volume.put(source)
    assert not contents(volume.root)
    volume.put(source, follow_links=True)
    assert contents(volume.root) == {"a": b"1", "door/secret": SECRET["secret"]}


def test_a_link_at_the_destination_is_never_written_through(way, outside):
    origin, copy, run = way
    fill(origin, {"file": b"1"})
    fill(copy, {})
    (copy / "file").symlink_to(outside / "secret")
    run()
    assert contents(copy) == {"file": b"1"}
    fill(origin, {"door/secret": b"2"})
    (copy / "door").symlink_to(outside)
    with pytest.raises(PaddlecrewError, match="is a link, where the source has a folder"):
        run()


def test_deleting_removes_links_and_not_what_they_lead_to(volume, source, outside):
    fill(volume.root, {"kept/a/file": b"1", "set/old": None, "other": None})
    for link in ("set/door", "set/old/door", "other/door", "door"):
        (volume.root / link).symlink_to(outside)
    (volume.root / "set/inner").symlink_to("../kept")
    volume.put(fill(source, {"door/new": b"2", "inner/a/file": b"1"}), "set", delete=True)
    volume.rm("other", recursive=True)
    volume.rm("door/", recursive=True)
    assert contents(volume.root) == {"kept/a/file": b"1", "set/door/new": b"2", "set/inner/a/file": b"1"}


@pytest.mark.parametrize("root", ["", ".", "/", "./", "//.", "a/..", "root"])
def test_the_root_of_the_volume_is_never_emptied(volume, source, root):
    fill(volume.root, {"a/file": b"1"}).joinpath("root").symlink_to(".")
    with pytest.raises(PaddlecrewError):
        volume.put(source, root, delete=True)
    with contextlib.suppress(PaddlecrewError):
        volume.rm(root, recursive=True)
    assert contents(volume.root) == {"a/file": b"1"}


@pytest.mark.parametrize("name", ["../outside/secret", "..", "a/../../outside/new", "{outside}/secret", ""])
@pytest.mark.parametrize("lie", ["rows.append((name,", "found.append((join(folder, entry.name),"])
def test_a_helper_that_lists_bad_names_writes_nothing(volume, source, outside, monkeypatch, name, lie):
    honest, lister = bootstrap._source, "remote/scanning"
    assert lie in honest(lister)
    told = f"{lie.partition('((')[0]}(({name.format(outside=outside)!r},"
    # The helper's own walk must not trip over the lie.
    source_with_lie = honest(lister).replace(lie, told).replace("in found:\n", "in found[:1]:\n")
    monkeypatch.setattr(bootstrap, "_source", lambda module: source_with_lie if module == lister else honest(module))
    fill(volume.root, {"a/file": b"1", "file": b"1"})
    with pytest.raises(PaddlecrewError, match="cannot be the name of a file"):
        volume.get(".", source)
    assert not list(source.iterdir())
