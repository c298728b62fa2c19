"""paddlecrew-copy, which the jobs of `data import` and `data export` run, as a prepare or finish step may."""

import os
import shutil
import sys
from argparse import ArgumentParser
from hashlib import sha256
from pathlib import Path

from paddlecrew.errors import PaddlecrewError
from paddlecrew.staging.remote.scanning import UNFINISHED

from .addresses import QUERY, is_url, remote_of
from .rclone import CopyError, Rclone, report


def main() -> None:
    parser = ArgumentParser(description="Copy a file, or a folder's contents, into the folder DEST. One is a URL.")
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("dest", metavar="DEST")
    given = parser.parse_args()
    if is_url(given.source) == is_url(given.dest):
        parser.error("either SOURCE or DEST must be a URL")
    try:
        if is_url(given.source):
            download(given.source, Path(given.dest).absolute())
        else:
            upload(Path(given.source).absolute(), given.dest)
    except (PaddlecrewError, OSError) as error:
        if isinstance(error, CopyError):
            report(error=error.diagnosis)
        sys.exit(f"error: {error}")


def download(url: str, folder: Path) -> None:
    """Into a hidden folder first, since rclone writes a file in place, and a job must not read half of one."""
    remote = remote_of(url, os.environ, writes=False)
    rclone, arriving = Rclone(remote.variables), folder / f"{UNFINISHED}import-{sha256(url.encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    if remote.path.startswith(":http:") and (query := os.environ.get(QUERY)):
        # A signed URL allows one kind of request, so nothing can be compared.
        rclone.copy("copyurl", "--", f"{url}?{query.strip().lstrip('?')}", f"{arriving}/{Path(remote.path[6:]).name}")
    else:
        # Without the server's times, each object would cost a request of its own.
        flags = ["--use-server-modtime", "--fast-list", f"--compare-dest={folder}"]
        # To S3, a prefix that does not exist is an empty folder.
        if not (rclone.copy("sync", *flags, "--", remote.path, str(arriving)) or rclone.has_anything(remote.path)):
            raise CopyError("NotFound", f"there is nothing at {url}")
    if arriving.exists():
        _move_into(arriving, folder)
        shutil.rmtree(arriving)


def _move_into(source: Path, folder: Path) -> None:
    for each in list(source.iterdir()):
        if each.is_dir() and (folder / each.name).is_dir():
            _move_into(each, folder / each.name)
        else:
            each.replace(folder / each.name)


def upload(source: Path, url: str) -> None:
    remote = remote_of(url, os.environ, writes=True)
    _check_links(source, Path(os.environ.get("DATA_DIR", "/")).resolve(), set())
    # A rank's log may be growing.
    flags = ["--copy-links", "--local-no-check-updated", "--fast-list"]
    if source.is_dir():
        flags += ["--exclude=.paddlecrew*", "--exclude=.paddlecrew*/**"]
    Rclone(remote.variables).copy("copy", *flags, "--", str(source), remote.path)


def _check_links(path: Path, volume: Path, seen: set[Path]) -> None:
    """An output folder links to its job's results. Any other link might lead to this pod's own credentials."""
    if not (real := path.resolve()).is_relative_to(volume):
        raise CopyError("LinkLeavesVolume", f"{path} leads out of the volume; remove it, or export a folder without it")
    if real not in seen and real.is_dir():
        seen.add(real)
        with os.scandir(path) as entries:
            inner = [Path(each) for each in entries if each.is_symlink() or each.is_dir()]
        for each in inner:
            _check_links(each, volume, seen)
