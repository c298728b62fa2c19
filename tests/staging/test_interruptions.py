import errno
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddlecrew.errors import PaddlecrewError, UnreachableError
from paddlecrew.staging.remote import writing
from paddlecrew.staging.remote.scanning import BLOCK
from paddlecrew.staging.transfer.endpoints import Session
from tests.cluster import wait_until
from tests.cluster.programs import find_program
from tests.staging.harness import LocalVolume, contents, fill


class Killed(BaseException):
    pass


def version(seed, small=40):
    chance = random.Random(seed)
    return {f"{n % 3}/{n}": chance.randbytes(9000) for n in range(small)} | {"1/large": chance.randbytes(6 * BLOCK)}


def after(volume, size, harm):
    """Does the harm once, when that many more bytes have travelled."""
    limit = volume.up + volume.down + size

    def on_the_way(child, content):
        if volume.up + volume.down < limit:
            return content
        volume.on_the_way = lambda child, content: content
        return harm(child, content)

    volume.on_the_way = on_the_way


def kill_both(child, _):
    child.process.kill()
    raise Killed


def kill_helper(child, content):
    child.process.kill()
    return content


def test_a_kill_at_any_point_leaves_only_whole_files_and_a_rerun_completes(volume, way):
    origin, copy, run = way
    chance, old = random.Random(0), {}
    for seed in range(3):
        fill(origin, new := version(seed))
        after(volume, chance.randrange(6 * BLOCK), kill_both)
        with pytest.raises(Killed):
            run()
        assert all(content in (new[name], old.get(name)) for name, content in contents(copy, unfinished=False).items())
        run()
        assert contents(copy) == (old := new)


def test_a_transfer_outlives_its_helper_and_resumes_inside_a_large_file(volume, way):
    origin, copy, run = way
    fill(origin, {"small": b"1", "large": random.randbytes(20 * BLOCK)})
    after(volume, 15 * BLOCK, kill_helper)
    assert run().sent_files == 2
    assert contents(copy) == contents(origin)
    assert len(volume.children) == 2
    assert volume.up + volume.down < 24 * BLOCK


@pytest.mark.parametrize("left", [3 * BLOCK + 5, 9 * BLOCK])
def test_what_is_left_of_another_version_is_not_taken_for_this_one(way, left):
    origin, copy, run = way
    fill(origin, {"large": (content := random.randbytes(5 * BLOCK + 1))})
    fill(copy, {writing.partial_name("large"): content[:BLOCK] + bytes(left - BLOCK)})
    run()
    assert contents(copy) == {"large": content}


def test_a_killed_draft_of_a_folder_is_not_taken_for_whole(way):
    origin, copy, run = way
    fill(origin, {"new/a": b"whole", "old/a": b"whole"})
    torn = {f"{writing.partial_name(name, writing.DRAFT)}/{file}": b"wh" for name in ("new", "old") for file in "ab"}
    fill(copy, torn | {"old": None})
    run()
    assert contents(copy) == contents(origin)


def test_a_folder_that_appears_during_its_draft_gets_the_files_of_both(volume, source):
    fill(volume.root, {"new/inner/ours": b"1", "new/same": b"1"})
    theirs = {"new/inner/theirs": b"2", "new/same": b"2"}

    def interfere(stage, done, total):
        if done and not (source / "new").exists():
            fill(source, theirs)

    volume.get(".", source, progress=interfere)
    assert contents(source) == theirs | contents(volume.root)


def test_a_slow_file_system_is_written_to_by_many_threads(volume, source, monkeypatch):
    threads, write = set(), writing.write_all

    def slowly(fd, content):
        threads.add(threading.get_ident())
        time.sleep(0.002)
        write(fd, content)

    monkeypatch.setattr(writing, "write_all", slowly)
    fill(volume.root, {f"{n % 7}/{n}": b"%d" % n for n in range(200)})
    volume.get(".", source)
    assert contents(source) == contents(volume.root)
    assert len(threads) > 2


def test_leftovers_are_cleared_except_one_that_may_yet_be_resumed(way):
    origin, copy, run = way
    other, ancient = writing.partial_name("other"), writing.partial_name("ancient")
    fill(origin, {"a": b"1"})
    fill(copy, dict.fromkeys([writing.private_name(), writing.partial_name("a"), other, ancient], b"part"))
    os.utime(copy / ancient, (0, time.time() - 8 * 24 * 3600))
    run()
    assert set(contents(copy)) == {"a", other}


@pytest.mark.parametrize("size", [BLOCK, 5 * BLOCK], ids=["bundle", "block"])
def test_a_byte_that_changes_on_the_way_never_reaches_a_file(volume, way, size):
    def flip(child, content):
        return content[:-100] + bytes([content[-100] ^ 1]) + content[-99:]

    origin, copy, run = way
    fill(origin, {"file": random.randbytes(size)})
    volume.mkdir(".")
    volume.on_the_way = lambda child, content: (
        flip(child, content) if len(content) > 4000 and child is volume.children[0] else content
    )
    run()
    assert contents(copy) == contents(origin)
    assert len(volume.children) == 2


def test_a_helper_that_keeps_dying_ends_in_an_error(volume):
    volume.on_the_way = kill_helper
    with pytest.raises(UnreachableError, match="lost the helper pod 6 times in a row"):
        volume.ls()


def test_an_idle_session_ends_and_the_next_call_opens_another(volume):
    volume.idle_seconds = 0.5
    volume.mkdir("a")
    wait_until(lambda: volume.children[-1].process.poll() is not None, "the session to end")
    volume.idle_seconds = 60
    assert volume.exists("a")


def test_puts_at_once_leave_each_file_as_one_of_them_had_it(volume, tmp_path):
    versions = [version(seed) for seed in range(3)]
    folders = [fill(tmp_path / str(number), files) for number, files in enumerate(versions)]

    def put(folder):
        own = LocalVolume(volume.root)
        own.put(folder, "set")
        own.close()

    with ThreadPoolExecutor() as pool:
        list(pool.map(put, folders))
    found = contents(volume.root / "set")
    assert found.keys() == versions[0].keys()
    assert all(content in [files[name] for files in versions] for name, content in found.items())
    volume.put(folders[0], "set")
    assert contents(volume.root / "set") == versions[0]


def test_a_file_system_without_locks_still_gets_large_files(volume, source, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(writing.fcntl, "flock", refuse)
    fill(volume.root, {"large": random.randbytes(4 * BLOCK)})
    volume.get(".", source)
    assert contents(source) == contents(volume.root)


@pytest.mark.slow
@pytest.mark.parametrize("files", [{"large": 40 * BLOCK}, {f"{n}": BLOCK for n in range(40)}], ids=["large", "small"])
def test_a_full_volume_is_named_at_once_and_keeps_no_partial_file(volume, source, files, monkeypatch):
    small_disk = ["--dev-bind", "/", "/", "--size", str(int(3.5 * BLOCK)), "--tmpfs", str(volume.root)]
    volume.python = [find_program("bwrap"), *small_disk, sys.executable]
    fill(source, {name: bytes(size) for name, size in files.items()})
    # The small disk lasts only as long as its helper, so it is looked at through that one's root.
    with monkeypatch.context() as patch, pytest.raises(PaddlecrewError, match=r"the volume is full, at \w+; remove"):
        patch.setattr(Session, "close", lambda _: None)
        volume.put(source)
    bwrap = volume.children[0].process.pid
    with open(f"/proc/{bwrap}/task/{bwrap}/children") as children:
        left = list(os.scandir(f"/proc/{int(children.read())}/root{volume.root}"))
    assert [entry.stat().st_size for entry in left] == [BLOCK] * (0 if "large" in files else 3)
    assert volume.up < 12 * BLOCK


@pytest.mark.parametrize("call", ["open", "write", "unlink"])
def test_ctrl_c_as_a_call_returns_publishes_no_short_file(volume, source, monkeypatch, call):
    real, draft = getattr(os, call), writing.partial_name("new", writing.DRAFT)

    def interrupted(target, *rest):
        result = real(target, *rest)
        if f"{draft}/" in (os.readlink(f"/proc/self/fd/{target}") if call == "write" else str(target)):
            monkeypatch.setattr(os, call, real)
            raise KeyboardInterrupt
        return result

    fill(volume.root, files := {"new/a": b"whole", "new/b": b"whole"})
    fill(source, {f"{draft}/{name}": b"wh" for name in "ab"})
    monkeypatch.setattr(os, call, interrupted)
    with pytest.raises(KeyboardInterrupt):
        volume.get(".", source)
    assert set(contents(source / "new").values()) <= {b"whole"}
    volume.get(".", source)
    assert contents(source) == files
