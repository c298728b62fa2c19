import errno
import os
import re
from types import SimpleNamespace

import pytest

from paddlecrew.agent.logs import log_file
from paddlecrew.agent.logs.log_file import LogFile

MEGABYTE = 2**20
NOTE = re.compile(rb"\n--- paddlecrew: ([\d,]+) bytes of output (were dropped here|could not be written).* ---\n")


class Volume:
    """A folder that is as small as the test says. A quota does not show in its free space."""

    def __init__(self, root, monkeypatch):
        self.root, self.size, self.is_quota, self.warnings = root, 8 * MEGABYTE, False, set()
        system = SimpleNamespace(**{**vars(os), "statvfs": self.statvfs, "write": self.write})
        monkeypatch.setattr(log_file, "os", system)

    def used(self):
        return sum(each.stat().st_size for rank in os.scandir(self.root) for each in os.scandir(rank.path))

    def statvfs(self, _):
        free = 2**50 if self.is_quota else max(0, self.size - self.used())
        return SimpleNamespace(f_blocks=1, f_frsize=1, f_bavail=free)

    def write(self, fd, content):
        if self.used() >= self.size:
            raise OSError(errno.ENOSPC, "No space left on device")
        return os.write(fd, content[: self.size - self.used()])

    def open(self, rank=0, attempt=0):
        (self.root / f"trainer-{rank}").mkdir(exist_ok=True)
        return LogFile(self.root / f"trainer-{rank}", attempt, lambda reason, _: self.warnings.add(reason))

    def read(self, rank=0):
        return (self.root / f"trainer-{rank}/log.txt").read_bytes()


@pytest.fixture
def volume(tmp_path, monkeypatch):
    return Volume(tmp_path, monkeypatch)


def lines(count):
    return "".join(f"{number} 训练 {'x' * 80}\n" for number in range(count)).encode()


def pour(log, text, chunk=50_000):
    for start in range(0, len(text), chunk):
        log.write(text[start : start + chunk])
    log.close()


def assert_accounts_for(stored, text):
    start, dropped, _, latest = NOTE.split(stored)
    assert start and text.startswith(start) and latest and text.endswith(latest)
    assert len(start) + int(dropped.replace(b",", b"")) + len(latest) == len(text)
    return start, latest


def test_a_log_within_its_share_is_exact(volume):
    pour(volume.open(), lines(3000))
    assert volume.read() == lines(3000) and not volume.warnings


@pytest.mark.parametrize("chunk", [777, 65536])
def test_a_long_log_keeps_whole_lines_of_its_start_and_its_end_and_says_what_is_dropped(volume, chunk):
    text = lines(20_000)
    pour(volume.open(), text, chunk)
    start, latest = assert_accounts_for(volume.read(), text)
    assert start.endswith(b"\n") and text.endswith(b"\n" + latest)
    assert volume.warnings == {"LogShortened"} and volume.used() < volume.size / 10


@pytest.mark.parametrize(("ranks", "attempts"), [(32, 2), (1, 60)])
def test_neither_ranks_nor_attempts_add_up_to_more_than_a_jobs_share(volume, ranks, attempts):
    text = lines(1500)
    for attempt in range(attempts):
        for log in [volume.open(rank, attempt) for rank in range(ranks)]:
            pour(log, text + b"end of attempt %d\n" % attempt)
    assert volume.used() < volume.size / 10
    for rank in range(ranks):
        assert volume.read(rank).startswith(lines(9)) and volume.read(rank).endswith(b"attempt %d\n" % (attempts - 1))


def test_a_quota_that_shows_only_when_it_is_met_is_given_back(volume):
    volume.is_quota, text = True, lines(100_000)
    pour(volume.open(), text)
    assert_accounts_for(volume.read(), text)
    assert volume.used() < volume.size / 5


def test_what_an_earlier_version_has_stored_stays_whole(volume):
    old = lines(20_000)
    volume.open().close()
    (volume.root / "trainer-0/log.txt").write_bytes(old)
    pour(volume.open(attempt=1), old + b"end\n")
    assert volume.read().startswith(old) and volume.read().endswith(b"end\n") and volume.used() < 1.2 * len(old)


def test_a_log_that_its_user_has_removed_starts_afresh(volume):
    pour(volume.open(), lines(20_000))
    (volume.root / "trainer-0/log.txt").unlink()
    pour(volume.open(attempt=1), lines(20_000))
    assert_accounts_for(volume.read(), lines(20_000))


def test_what_a_full_volume_refused_is_noted_once_it_has_room(volume):
    log = volume.open()
    log.write(b"first\n")
    volume.size = 0
    log.write(b"lost\n")
    volume.size = MEGABYTE
    pour(log, b"last\n")
    assert NOTE.split(volume.read()) == [b"first\n", b"5", b"could not be written", b"last\n"]
    assert volume.warnings == {"LogNotWritten"}


def test_a_writer_that_was_cut_off_writes_nothing_among_its_successors_lines(volume):
    stale = volume.open()
    stale.write(b"before\n")
    successor = volume.open(attempt=1)
    successor.write(b"new\n")
    stale.write(b"late\n")
    for log in (stale, successor):
        log.close()
    assert volume.read() == b"before\n\n--- attempt 1 ---\nnew\n"
    assert os.listdir(volume.root / "trainer-0") == ["log.txt"]


def test_with_no_room_for_a_copy_the_lines_of_a_writer_that_was_cut_off_are_set_aside(volume, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stale = volume.open()
    stale.write(b"before\n")
    monkeypatch.setattr(log_file.shutil, "copyfile", refuse)
    pour(volume.open(attempt=1), b"new\n")
    pour(stale, b"late\n")
    (aside,) = volume.root.glob("trainer-0/log.txt.*")
    assert (volume.read(), aside.read_bytes(), volume.warnings) == (b"new\n", b"before\nlate\n", {"LogNotWritten"})
