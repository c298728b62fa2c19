import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddlecrew.errors import PaddlecrewError
from paddlecrew.staging.remote.writing import private_name
from tests.staging.harness import LocalVolume, contents, fill


def test_ls_lists_a_folder_a_tree_or_a_file_and_hides_what_is_unfinished(volume):
    fill(volume.root, {"b/c": b"123", "a": b"", f"b/{private_name()}": b"", "lost+found/1": b""})
    (volume.root / "link").symlink_to("b")
    assert [entry[:3] for entry in volume.ls()] == [("a", "file", 0), ("b", "folder", 0), ("link", "link", 1)]
    assert [entry.path for entry in volume.ls("/", recursive=True)] == ["a", "b", "b/c", "link"]
    assert volume.ls("b/c") == volume.ls("b") == [("c", "file", 3, (volume.root / "b/c").stat().st_mtime, False)]
    assert [volume.exists(path) for path in ("b/c", "b/c/d", "nothing")] == [True, False, False]


def test_a_refusal_does_not_cost_the_session(volume):
    for call in (volume.ls, volume.read, volume.rm):
        with pytest.raises(PaddlecrewError, match="nothing is not on the volume"):
            call("nothing")
    assert (volume.ls(), len(volume.children)) == ([], 1)


@pytest.mark.parametrize(
    ("offset", "limit", "expected"),
    [(0, None, b"abcde"), (3, None, b"de"), (-2, None, b"de"), (-9, 1, b"a"), (1, 2, b"bc"), (9, None, b"")],
)
def test_read_takes_any_part_of_a_file(volume, offset, limit, expected):
    fill(volume.root, {"log": b"abcde"})
    assert volume.read("log", offset, limit) == expected


def test_cp_makes_real_copies_by_the_rules_of_put(volume):
    fill(volume.root, {"a/b/run": b"1", "a/empty": None}).joinpath("a/b/run").chmod(0o755)
    volume.cp("a", "new/copy")
    volume.cp("a/b/run", "new")
    volume.cp("a/b/run", "new/named")
    assert contents(volume.root / "new") == dict.fromkeys(["copy/b/run", "run", "named"], b"1")
    assert (volume.root / "new/copy/empty").is_dir()
    assert os.access(copy := volume.root / "new/copy/b/run", os.X_OK) and copy.stat().st_nlink == 1
    with pytest.raises(PaddlecrewError, match="into itself"):
        volume.cp("a", "a/b")


def test_cp_copies_files_of_every_size_into_a_new_folder_and_over_an_old_one(volume):
    for seed in (1, 2):
        files = {f"{size % 3}/{size}": bytes([seed]) * size for size in (*range(150), 300_000, 1_100_000)}
        fill(volume.root / "a", files)
        volume.cp("a", "copy")
        assert contents(volume.root / "copy") == files


def test_rm_takes_a_folder_only_when_told_to(volume):
    fill(volume.root, {"a/b/c": b"1", "d": b"2"})
    with pytest.raises(PaddlecrewError, match="-r removes it"):
        volume.rm("a")
    volume.rm("a", recursive=True)
    assert [path.name for path in volume.root.iterdir()] == ["d"]


def test_a_snapshot_is_named_for_its_content_and_sent_once(volume, source):
    fill(source, {"train.py": (code := os.urandom(100_000)), "lib/a.py": b"a", ".env": b"key"})
    first, sent = volume.snapshot(source, ["train.py", "lib/a.py"]), volume.up
    assert volume.snapshot(source, ["lib/a.py", "train.py"]) == first
    assert volume.up - sent < 10_000
    fill(source, {"lib/a.py": b"b"})
    second = volume.snapshot(source, ["train.py", "lib/a.py"])
    assert contents(volume.root / first) == {"train.py": code, "lib/a.py": b"a"}
    assert contents(volume.root / second) == {"train.py": code, "lib/a.py": b"b"}
    assert len(list((volume.root / "code").iterdir())) == 2


@pytest.mark.parametrize("change", [{"a": b"2"}, {"extra": b""}])
def test_a_snapshot_that_a_job_has_changed_is_neither_reused_nor_touched(volume, source, change):
    first = volume.snapshot(fill(source, {"a": b"1"}), ["a"])
    fill(volume.root / first, change)
    assert contents(volume.root / volume.snapshot(source, ["a"])) == {"a": b"1"}
    assert contents(volume.root / first) == {"a": b"1"} | change


def test_snapshots_at_once_agree_on_one_folder(volume, source):
    fill(source, files := {f"{n}.py": b"%d" % n for n in range(100)})
    others = [LocalVolume(volume.root) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(lambda other: other.snapshot(source, files), others))
    for other in others:
        other.close()
    assert contents(volume.root) == {f"{path}/{name}": content for name, content in files.items()}


def test_a_snapshot_refuses_a_link_that_leaves_its_folder(volume, source, tmp_path):
    (source / "key").symlink_to(fill(tmp_path, {"id": b"secret"}) / "id")
    with pytest.raises(PaddlecrewError, match="key is a link that leads out of"):
        volume.snapshot(source, ["key"])
