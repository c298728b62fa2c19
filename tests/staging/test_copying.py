import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.errors import PaddlecrewError
from paddlecrew.staging.remote.scanning import BLOCK
from paddlecrew.staging.remote.sending import LARGE
from paddlecrew.staging.remote.wire import Wire
from tests.cluster.programs import CHECKOUT
from tests.staging.harness import LocalVolume, contents, fill

NAMES = ["a b.txt", "-rf", "语音/数据 1.wav", "данные", "new\nline", "back\\slash", "$(id)", ".hidden", "caf\udce9"]


def test_odd_names_and_every_size_arrive_identical(way):
    origin, copy, run = way
    sizes = [0, 1, BLOCK, LARGE - 1, LARGE, LARGE + 1]
    files = {name: os.fsencode(name) for name in NAMES} | {f"{size}": random.randbytes(size) for size in sizes}
    fill(origin, files | {"empty/folder": None})
    summary = run()
    assert contents(copy) == files
    assert (copy / "empty/folder").is_dir()
    assert (summary.sent_files, summary.sent_bytes) == (len(files), sum(map(len, files.values())))


def test_only_a_large_file_of_which_the_other_end_has_something_costs_a_round_trip(way, monkeypatch):
    origin, copy, run = way
    seen, send, receive = [], Wire.send, Wire.receive
    monkeypatch.setattr(Wire, "send", lambda wire, message: seen.append(message) or send(wire, message))
    monkeypatch.setattr(Wire, "receive", lambda wire: seen.append(receive(wire)) or seen[-1])
    files = {"new": random.randbytes(LARGE), "grown": random.randbytes(LARGE + 1)}
    fill(origin, files)
    fill(copy, {"grown": files["grown"][:-1]})
    run()
    asked = {each["size"]: each["asks"] for each in seen if isinstance(each, dict) and "large" in each}
    assert (asked, contents(copy)) == ({LARGE: False, LARGE + 1: True}, files)


def test_small_files_arrive_on_a_file_system_so_slow_that_threads_write_them(volume, source, monkeypatch):
    monkeypatch.setattr("paddlecrew.staging.remote.small_files._SLOW_SECONDS", 0)
    files = {f"{n % 3}/{n}": b"%d" % n for n in range(600)}
    fill(volume.root, files)
    volume.get(".", source)
    assert contents(source) == files


def test_more_files_and_folders_than_one_batch_arrive(way, monkeypatch):
    monkeypatch.setattr("paddlecrew.staging.transfer.sync._BATCH", 300)
    monkeypatch.setattr("paddlecrew.staging.transfer.plan.FOLDERS_AT_ONCE", 7)
    monkeypatch.setattr("paddlecrew.staging.transfer.consistency.FOLDERS_AT_ONCE", 7)
    origin, copy, run = way
    files = {f"flat/{n}": b"%d" % n for n in range(1000)} | {f"{n}/file": b"%d" % n for n in range(20)}
    fill(origin, files)
    run()
    assert contents(copy) == files
    assert run(rehash=True).sent_files == 0


trees = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(st.binary(max_size=2), lambda inner: st.dictionaries(st.sampled_from("abc"), inner), max_leaves=6),
)


def flat(tree, prefix=""):
    files = {}
    for name, node in tree.items():
        files |= (
            {prefix + name: None} | flat(node, f"{prefix}{name}/") if isinstance(node, dict) else {prefix + name: node}
        )
    return files


@settings(max_examples=40)
@given(before=trees, after=trees)
def test_a_put_that_deletes_turns_any_tree_into_any_other(volume, source, before, after):
    there = fill(Path(tempfile.mkdtemp(dir=volume.root)), flat(before))
    shutil.rmtree(source)
    volume.put(fill(source, flat(after)), there.name, delete=True)
    assert {str(path.relative_to(there)) for path in there.rglob("*")} == set(flat(after))
    assert contents(there) == contents(source)


@pytest.mark.slow
def test_the_helper_runs_on_python_3_8(volume, source, tmp_path):
    old = LocalVolume(volume.root, [CHECKOUT / ".tools/python38/bin/python"])
    files = {"语音/a": b"a", "large": random.randbytes(LARGE)}
    old.put(fill(source, files), "set")
    old.cp("set", "copy")
    old.get("copy", tmp_path / "back")
    old.rm("set", recursive=True)
    assert (contents(tmp_path / "back"), [entry.path for entry in old.ls()]) == (files, ["copy"])
    old.close()


def test_the_executable_bit_follows_the_source_without_a_new_copy(way):
    origin, copy, run = way
    fill(origin, {"run.sh": b"true", "large": bytes(LARGE), "plain": b""})
    for name in ("run.sh", "large"):
        (origin / name).chmod(0o755)
    run()
    assert {path.name for path in copy.iterdir() if os.access(path, os.X_OK)} == {"run.sh", "large"}
    (origin / "large").chmod(0o644)
    (origin / "plain").chmod(0o700)
    assert run().sent_files == 0
    assert {path.name for path in copy.iterdir() if os.access(path, os.X_OK)} == {"run.sh", "plain"}


def test_the_volumes_group_may_read_and_write_what_is_put(volume, source):
    fill(source, {"folder/private": b""}).joinpath("folder/private").chmod(0o400)
    volume.put(source)
    assert [(volume.root / path).stat().st_mode & 0o777 for path in ("folder", "folder/private")] == [0o775, 0o664]


@pytest.mark.parametrize(
    ("dest", "lands"),
    [(".", "a"), ("new/", "new/a"), ("old", "old/a"), ("new/b", "new/b"), ("/old/./b", "old/b"), ("new/.", "new/a")],
)
def test_a_file_goes_into_a_folder_or_to_a_name(volume, source, tmp_path, dest, lands):
    fill(volume.root, {"old": None})
    volume.put(fill(source, {"a": b"1", "other": b""}) / "a", dest)
    assert contents(volume.root) == {lands: b"1"}
    back = fill(tmp_path / "back", {"old": None})
    fill(volume.root, {"a": b"2"})
    volume.get("a", f"{back}/{dest}")
    assert contents(back) == {lands: b"2"}


def test_nothing_is_deleted_unasked(way):
    origin, copy, run = way
    fill(origin, {"new": b"1"})
    fill(copy, {"old": b"2", "folder/old": b"3"})
    run()
    assert contents(copy) == {"new": b"1", "old": b"2", "folder/old": b"3"}


@pytest.mark.parametrize(("ours", "theirs"), [("x", "x/kept"), ("x/new", "x")])
def test_a_file_and_a_folder_of_one_name_stop_the_transfer_before_it_starts(way, ours, theirs):
    origin, copy, run = way
    fill(origin, {"a": b"", ours: b"1"})
    fill(copy, {theirs: b"2"})
    with pytest.raises(PaddlecrewError, match=r"x in .* is a f.*, where the source has a f"):
        run()
    assert contents(copy) == {theirs: b"2"}


def test_a_missing_source_is_named_and_nothing_is_made(volume, source):
    with pytest.raises(PaddlecrewError, match="nothing does not exist"):
        volume.put(source / "nothing", "set")
    with pytest.raises(PaddlecrewError, match="nothing is not on the volume"):
        volume.get("nothing", source / "copy")
    assert not [*source.iterdir(), *volume.root.iterdir()]


def test_progress_counts_up_to_all_that_is_copied(way):
    origin, _, run = way
    fill(origin, {"large": bytes(LARGE), "small": b"123"})
    seen = []
    run(progress=lambda *step: seen.append(step))
    done = [done for stage, done, total in seen if stage == "Copying" and total == LARGE + 3]
    assert done == sorted(done) and len(done) > 4 and done[-1] == LARGE + 3


def test_a_name_that_changed_its_case_is_deleted_before_the_copy_that_it_may_stand_for(volume, source):
    def note(stage, *_):
        seen.setdefault(stage, set(contents(volume.root)))

    seen = {}
    fill(volume.root, {"set/Train/a": b"1", "set/README": b"2", "set/other": b"3"})
    summary = volume.put(fill(source, {"train/a": b"1", "readme": b"2"}), "set", delete=True, progress=note)
    assert seen["Copying"] == {"set/other"}
    assert (contents(volume.root / "set"), summary.deleted) == (contents(source), 3)
