"""paddlecrew-copy, against real servers."""

import json
import os
import signal
import subprocess
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from paddlecrew.errors import InvalidError
from paddlecrew.staging.object_stores.addresses import check_url
from tests.cluster import wait_until
from tests.cluster.programs import find_program
from tests.staging.s3 import KEY, KEY_ID, RCLONE, s3_server

FILES = {"a.txt": b"first", "empty": b"", "deep/er/$(odd) 名 *?.bin": b"second"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


class Copier:
    def __init__(self, volume):
        self.volume, self._progress = volume, volume.with_name("progress")
        volume.mkdir()

    def start(self, *ends, around=(), **variables):
        variables |= {"PATH": str(RCLONE.parent), "DATA_DIR": self.volume, "PADDLECREW_PROGRESS": self._progress}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        command = [*around, RCLONE.with_name("paddlecrew-copy"), *ends]
        return subprocess.Popen(command, env=variables, cwd=self.volume, **streams)

    def succeeds(self, *ends, **variables):
        process = self.start(*ends, **variables)
        said = process.communicate()[0]
        assert process.returncode == 0, said
        return said

    def fails(self, *ends, **variables):
        """The diagnosis, and all that was said."""
        process = self.start(*ends, **variables)
        said, reported = process.communicate()[0], self._progress.read_text()
        assert process.returncode == 1, said
        return json.loads(reported.splitlines()[-1])["error"], said + reported


@pytest.fixture
def copier(tmp_path):
    return Copier(tmp_path / "volume")


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_goes_there_and_back_and_then_only_what_has_changed(s3, copier):
    write(copier.volume / "out", FILES | {".paddlecrew/owners/1": b"ours"})
    write(copier.volume / "in", {"kept": b"mine"})
    for changed, count in (({}, "3 files"), ({}, "0 files"), ({"a.txt": b"FIRST"}, "1 file")):
        write(copier.volume / "out", changed)
        assert f"copied {count}," in copier.succeeds("out", "s3://bucket/round trip", **s3.secret)
        assert f"copied {count}," in copier.succeeds("s3://bucket/round trip", "in", **s3.secret)
        assert files_in(copier.volume / "in") == FILES | changed | {"kept": b"mine"}


def test_one_file_goes_into_the_folder(s3, copier):
    write(copier.volume, FILES)
    copier.succeeds("a.txt", "s3://bucket/one", **s3.secret)
    for count in ("1 file", "0 files"):
        assert f"copied {count}," in copier.succeeds("s3://bucket/one/a.txt", "in", **s3.secret)
    assert files_in(copier.volume / "in") == {"a.txt": b"first"}


def test_an_import_that_is_killed_shows_nothing_and_goes_on_with_the_files_that_it_lacks(s3, copier):
    files = {"a": b"small", "b": os.urandom(3 << 20)}
    write(copier.volume / "out", files)
    copier.succeeds("out", "s3://bucket/killed", **s3.secret)
    with copier.start("s3://bucket/killed", "in", RCLONE_BWLIMIT_FILE="100k", **s3.secret) as process:
        wait_until(lambda: any(path.stat().st_size > 2**18 for path in copier.volume.glob("in/*/b")), "a part of b")
        os.killpg(process.pid, signal.SIGKILL)
    assert list(copier.volume.glob("in/[!.]*")) == []
    assert "copied 1 file," in copier.succeeds("s3://bucket/killed", "in", **s3.secret)
    assert files_in(copier.volume / "in") == files


@pytest.mark.parametrize(
    ("ends", "change", "reason"),
    [
        (["s3://bucket/x", "in"], {"AWS_SECRET_ACCESS_KEY": "a-wrong-key"}, "AccessDenied"),
        ([".", "s3://bucket/x"], {"AWS_ACCESS_KEY_ID": "a-wrong-key"}, "AccessDenied"),
        (["s3://bucket/absent", "in"], {}, "NotFound"),
        (["s3://absent/x", "in"], {}, "NotFound"),
        ([".", "s3://absent/x"], {}, "NotFound"),
    ],
)
def test_what_no_restart_mends_is_named_and_shows_no_credential(s3, copier, ends, change, reason):
    write(copier.volume, FILES)
    diagnosis, said = copier.fails(*ends, **s3.secret | change)
    assert (diagnosis["reason"], diagnosis["retry"]) == (reason, False)
    assert not any(secret in said for secret in (KEY, KEY_ID, "a-wrong-key"))


def test_a_full_volume_is_named(s3, copier):
    write(copier.volume, {"large": os.urandom(2 << 20), "small/mount": b""})
    copier.succeeds("large", "s3://bucket/full", **s3.secret)
    small = [find_program("bwrap"), "--dev-bind", "/", "/", "--size", str(2**20), "--tmpfs", copier.volume / "small"]
    assert copier.fails("s3://bucket/full", "small", around=small, **s3.secret)[0]["reason"] == "DiskFull"


def test_a_link_is_followed_only_within_the_volume(s3, copier):
    write(copier.volume, {"work/model": b"weights", "out/log": b"text"})
    for name, target in {"results": "../work", "dead": "gone", "circle": "."}.items():
        (copier.volume / "out" / name).symlink_to(target)
    copier.succeeds("out", "s3://bucket/links", **s3.secret)
    assert s3.rclone("lsf", "-R", "--files-only", ":s3:bucket/links").split() == [b"log", b"results/model"]
    (copier.volume / "work/leak").symlink_to("/proc/self/environ")
    assert copier.fails("out", "s3://bucket/links", **s3.secret)[0]["reason"] == "LinkLeavesVolume"


class Guarded(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers["Authorization"] == "Bearer right" or self.path.endswith("?signature=right"):
            return super().send_head()
        return self.send_error(403)


@pytest.fixture
def site(tmp_path):
    write(tmp_path / "site/set", {"a b.txt": b"first", "more/c": b"second"})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/set"
        server.shutdown()


def test_a_web_server_gives_a_listed_folder_or_a_file_for_a_header_or_a_signature(site, copier, tmp_path):
    for count in ("2 files", "0 files"):
        assert f"copied {count}," in copier.succeeds(f"{site}/", "all", HTTP_AUTHORIZATION="Bearer right\n")
    assert files_in(copier.volume / "all") == files_in(tmp_path / "site/set")
    for count in ("1 file", "0 files"):
        assert f"copied {count}," in copier.succeeds(f"{site}/a%20b.txt", "one", HTTP_AUTHORIZATION="Bearer right")
    copier.succeeds(f"{site}/a%20b.txt", "signed", HTTP_QUERY="signature=right")
    assert files_in(copier.volume / "one") == files_in(copier.volume / "signed") == {"a b.txt": b"first"}
    diagnosis, said = copier.fails(f"{site}/a%20b.txt", "none", HTTP_QUERY="signature=wrong")
    assert (diagnosis["reason"], "signature=wrong" in said) == ("AccessDenied", False)


def test_a_file_with_no_date_is_fetched_anew_and_a_redirect_to_another_host_gets_no_credential(copier):
    bodies, told = [b"AAAA"], []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            is_there = self.headers["Host"].startswith("localhost")
            told.extend([self.headers["Authorization"]] * is_there)
            self.send_response(200 if is_there else 302)
            self.send_header("Location", f"http://localhost:{self.server.server_port}/file")
            self.end_headers()
            self.wfile.write(bodies[-1] * (is_there and self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for body in (b"AAAA", b"BBBB"):
            bodies.append(body)
            copier.succeeds(f"http://127.0.0.1:{server.server_port}/file", "in", HTTP_AUTHORIZATION="Bearer right")
            assert files_in(copier.volume / "in") == {"file": body}
        server.shutdown()
    assert set(told) == {None}


def test_an_export_to_a_web_server_speaks_webdav(copier, tmp_path):
    write(copier.volume, FILES)
    (tmp_path / "site").mkdir()
    serve = [RCLONE, "--config=", "serve", "webdav", "--addr=127.0.0.1:0", tmp_path / "site"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "http://" in line).split()[-1]
            copier.succeeds(".", f"{address}models")
        finally:
            server.kill()
    assert files_in(tmp_path / "site/models") == FILES


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("gs://bucket/x", "must begin with s3://"),
        ("s3:///x", "names no bucket"),
        ("https://me:hunter2@host/x", "HTTP_AUTHORIZATION"),
        ("https://host/x?token=hunter2", "HTTP_QUERY"),
    ],
)
def test_a_url_that_cannot_be_used_is_refused_without_repeating_its_secret(url, words):
    with pytest.raises(InvalidError, match=words) as refusal:
        check_url(url)
    assert "hunter2" not in str(refusal.value)
