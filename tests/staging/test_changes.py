"""Only what differs is sent, and nothing that differs is left."""

import os
import random
import time
from types import SimpleNamespace

import pytest

from paddlecrew.staging.remote import network_mounts, scanning, stamps
from paddlecrew.staging.remote.scanning import BLOCK
from paddlecrew.staging.transfer.stamp_cache import cache_folder
from tests.cluster import wait_until
from tests.staging.harness import contents, fill


def settle(*folders):
    latest = max(path.stat().st_ctime_ns for folder in folders for path in folder.rglob("*"))
    wait_until(lambda: stamps.settled_before() > latest, "the files to be old enough for a stamp")


def rewrite(path, content):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def compared(run, **options):
    totals = {}
    run(progress=lambda stage, _, total: totals.update({stage: total}), **options)
    return totals["Comparing"]


@pytest.mark.parametrize("changed_end", [0, 1], ids=["origin", "copy"])
@pytest.mark.parametrize("wait", [False, True], ids=["at once", "later"])
def test_a_change_that_keeps_name_size_and_date_is_seen(way, changed_end, wait):
    origin, copy, run = way
    settle(fill(origin, {"a": b"one", "b": b"two"}))
    run()
    rewrite(way[changed_end] / "a", b"uno")
    if wait:
        settle(origin, copy)
    assert run().sent_files == 1
    assert contents(copy) == contents(origin)


def test_folders_that_swap_their_names_are_seen(way):
    origin, copy, run = way
    settle(fill(origin, {"a/file": b"1", "b/file": b"2"}))
    run()
    for old, new in ("ac", "ba", "cb"):
        (origin / old).rename(origin / new)
    settle(origin, copy)
    run()
    assert contents(copy) == {"a/file": b"2", "b/file": b"1"}


def test_files_that_nobody_has_touched_are_not_read_again(way):
    origin, copy, run = way
    settle(fill(origin, {"small": b"1", "large": bytes(5 * BLOCK)}))
    run()
    settle(copy)
    assert compared(run) == 0
    assert compared(run, rehash=True) == 5 * BLOCK + 1


def test_what_a_put_has_learnt_serves_another_path_and_the_way_back(volume, source):
    settle(fill(source, {"part/large": bytes(5 * BLOCK)}))
    volume.put(source / "part", "set/part")
    settle(volume.root)
    assert compared(lambda **options: volume.put(source, "set", **options)) == 0
    assert compared(lambda **options: volume.get("set/part/large", source / "part", **options)) == 0


def test_a_file_that_was_only_touched_is_read_once_and_not_sent(way):
    origin, copy, run = way
    fill(origin, {"a": b"123"})
    run()
    (origin / "a").touch()
    settle(origin, copy)
    inode = (copy / "a").stat().st_ino
    assert [compared(run), compared(run)] == [3, 0]
    assert (copy / "a").stat().st_ino == inode


@pytest.mark.parametrize("damage", [b"", b"odd", bytes(16)])
def test_a_damaged_cache_only_costs_reading(way, damage):
    origin, _, run = way
    settle(fill(origin, {"a": b"123"}))
    run()
    (ledger,) = cache_folder().iterdir()
    ledger.write_bytes(damage)
    assert run().sent_files == 0


def test_a_file_changed_within_the_last_tick_gets_no_stamp(volume, source, monkeypatch):
    fill(source, {"a": b"123"})
    monkeypatch.setattr(stamps, "time", SimpleNamespace(time_ns=lambda: (source / "a").stat().st_ctime_ns + 10**6))
    volume.put(source)
    monkeypatch.setattr(stamps, "time", time)
    settle(source, volume.root)
    assert compared(lambda **options: volume.put(source, **options)) == 3


@pytest.mark.parametrize("weak", [{"st_ctime_ns": 1_700_000_002 * 10**9}, {"st_ctime_ns": 123 * 10**7}, {"st_ino": 0}])
def test_a_file_system_with_round_times_or_no_inodes_gives_no_stamp(weak):
    sound = {"st_ctime_ns": 1_700_000_002_123_456_789, "st_mtime_ns": 1, "st_ino": 7, "st_size": 1}
    assert stamps.stamp_of(SimpleNamespace(**sound))
    assert not stamps.stamp_of(SimpleNamespace(**sound | weak))


@pytest.mark.parametrize(("kind", "noticed"), [("nfs4", 1), ("ext4", 0)])
def test_a_change_that_an_nfs_cache_hides_from_stat_is_seen(volume, source, tmp_path, monkeypatch, kind, noticed):
    device = source.stat().st_dev
    (tmp_path / "mounts").write_text(f"9 1 {os.major(device)}:{os.minor(device)} / /data rw shared:1 - {kind} s:/ rw\n")
    monkeypatch.setattr(network_mounts, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(network_mounts, "caching_devices", network_mounts.caching_devices.__wrapped__)
    settle(fill(source, {"model": b"old", "other": b"1"}))
    volume.put(source)
    cached = [(path.name, path.stat()) for path in source.iterdir()]
    monkeypatch.setattr(scanning, "statuses", lambda *_: iter(cached))
    rewrite(source / "model", b"new")
    settle(volume.root)
    assert volume.put(source).sent_files == noticed


def test_only_the_changed_blocks_of_a_large_file_travel(volume, way):
    origin, copy, run = way
    content = random.randbytes(8 * BLOCK)
    fill(origin, {"large": content})
    run()
    before = volume.up + volume.down
    fill(origin, {"large": content[: 3 * BLOCK] + b"edit" + content[3 * BLOCK + 4 :] + b"more"})
    run()
    assert contents(copy) == contents(origin)
    assert BLOCK < volume.up + volume.down - before < 1.1 * BLOCK
