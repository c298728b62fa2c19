"""paddlecrew-copy with 20,000 small files and one of 2 GB, through what can go wrong. `make large-copies` runs it."""

import os
import signal
import subprocess

import pytest

from benchmarks.staging import SMALL_FILES, write_files
from tests.cluster import wait_until
from tests.cluster.programs import find_program
from tests.staging.s3 import KEY, KEY_ID, s3_server
from tests.staging.test_object_stores import Copier

URL = "s3://bucket/set"


def kill_when(process, check, what):
    with process:
        wait_until(lambda: process.poll() is not None or check(), what, 600, 0.2)
        assert process.poll() is None, f"it ended before {what}"
        os.killpg(process.pid, signal.SIGKILL)


def files_copied(said):
    return int(said.rpartition("copied ")[2].split()[0].replace(",", ""))


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("part", ["small", "large"])
def test_a_set_arrives_whole_after_a_kill_each_way_a_wrong_key_and_a_full_volume(tmp_path, part):
    copier = Copier(tmp_path / "volume")
    volume, stored = copier.volume, tmp_path / "objects"
    write_files(volume)
    most = SMALL_FILES * 0.9 if part == "small" else 1
    with s3_server(tmp_path) as s3:
        # With no checksum in the bucket, only its date can show that a file of the right size has holes.
        secret = s3.secret | {"RCLONE_S3_DISABLE_CHECKSUM": "true"}
        pieces, some = ("bucket/set/*/*", 4000) if part == "small" else (".minio.sys/multipart/*/*/*/part.??", 50)
        kill_when(copier.start(part, URL, **secret), lambda: len(list(stored.glob(pieces))) > some, "a part is stored")
        assert 0 < files_copied(copier.succeeds(part, URL, **secret)) <= most

        diagnosis, said = copier.fails(URL, "copy", **secret | {"AWS_SECRET_ACCESS_KEY": "a-wrong-key"})
        assert diagnosis["reason"] == "AccessDenied"
        tight = [find_program("bwrap"), "--dev-bind", "/", "/", "--size", str(2**24), "--tmpfs", volume / "copy"]
        diagnosis, more = copier.fails(URL, "copy", around=tight, **secret)
        assert diagnosis["reason"] == "DiskFull"
        assert not any(each in said + more for each in (KEY, KEY_ID, "a-wrong-key"))

        def has_a_part():
            return sum(path.stat().st_size for path in volume.glob("copy/.*/**/*.bin")) > 2 * 10**7

        kill_when(copier.start(URL, "copy", **secret), has_a_part, "a part has arrived")
        assert list(volume.glob("copy/[!.]*")) == []
        assert 0 < files_copied(copier.succeeds(URL, "copy", **secret)) <= most
        subprocess.run(["diff", "--recursive", "--brief", volume / part, volume / "copy"], check=True)
        assert files_copied(copier.succeeds(URL, "copy", **secret)) == 0
