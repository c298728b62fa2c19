"""The prepare step on volumes whose locks hold on one node only, and on SMB."""

import errno
import fcntl
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from paddlecrew.agent.environment import packages
from paddlecrew.agent.environment.packages import IDLE_SECONDS, RECORD, USED
from paddlecrew.agent.prepare import cache, locks
from paddlecrew.agent.prepare.working_folder import WorkingFolder
from tests.agent.prepare.test_prepare import provide


@pytest.fixture(autouse=True)
def locks_that_no_other_node_sees(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(locks, "POLL_SECONDS", 0.002)
    monkeypatch.setattr(locks, "SILENT_POLLS", 10**6)


def test_a_job_on_another_node_waits_for_a_clone_and_does_not_set_it_aside(tmp_path, monkeypatch):
    def second_job():
        with WorkingFolder(tmp_path, "code", ["clone"], "second").claimed():
            return sorted(os.listdir(tmp_path / "code"))

    waits, signs, read = threading.Event(), set(), locks._read

    def watched(lock):
        words = read(lock)
        signs.add(words)
        if len(signs) > 2:  # The holder has shown life since the other came.
            waits.set()
        return words

    monkeypatch.setattr(locks, "_read", watched)
    with ThreadPoolExecutor() as pool, WorkingFolder(tmp_path, "code", ["clone"], "first").claimed():
        (tmp_path / "code").mkdir()
        (tmp_path / "code/part").touch()
        second = pool.submit(second_job)
        assert waits.wait(60)
        (tmp_path / "code/rest").touch()
    assert second.result() == ["part", "rest"]


def test_jobs_that_all_find_the_holder_dead_still_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "SILENT_POLLS", 200)
    (tmp_path / "list.lock-0").write_text("a-lost-node 7 abc")

    def count(_):
        with locks.locked(tmp_path / "list", "counts"):
            (tmp_path / "alone").mkdir()
            time.sleep(0.005)
            (tmp_path / "alone").rmdir()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(6)))
    assert sorted(os.listdir(tmp_path)) == ["list.lock-0", "list.lock-0.dead"]


def test_an_install_outlasts_smbs_refusal_to_remove_a_lock_that_another_reads(tmp_path, monkeypatch):
    refusals, unlink = [OSError(errno.EBUSY, "busy")], Path.unlink

    def busy_at_first(path, **options):
        if refusals:
            raise refusals.pop()
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", busy_at_first)
    folder = provide(tmp_path, 1)
    assert sorted(os.listdir(folder.parent)) == [".gitignore", folder.name]


def test_an_install_shows_its_use_where_times_cannot_be_set(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    folder = provide(tmp_path, 1)
    monkeypatch.setattr(os, "utime", refuse)
    packages.touch(folder)
    assert time.time() - (folder / USED).stat().st_mtime < IDLE_SECONDS


def test_an_install_that_a_pod_takes_up_just_as_it_is_found_idle_stays(tmp_path, monkeypatch):
    idle, replace = provide(tmp_path, 1), Path.replace

    def taken_up_first(path, target):
        if path == idle / RECORD:
            assert packages.reserve(idle)
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", taken_up_first)
    monkeypatch.setattr(cache, "MOST_INSTALLS", 1)
    provide(tmp_path, 2, idle=False)
    assert json.loads((idle / RECORD).read_text())["packages"] and (idle / "module.py").exists()
