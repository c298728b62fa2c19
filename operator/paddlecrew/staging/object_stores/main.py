"""paddlecrew-copy, which the jobs of `data import` and `data export` run, as a prepare or finish step may."""

import os
import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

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
    is_web, name = remote.path.startswith(":http:"), Path(remote.path.removeprefix(":http:")).name
    if is_web and (query := os.environ.get(QUERY)):
        # A signed URL allows one kind of request, so nothing can be compared.
        rclone.copy("copyurl", "--", f"{url}?{query.strip().lstrip('?')}", str(arriving / name))
    else:
        # Without the server's times, each object would cost a request of its own.
        flags = ["--use-server-modtime", "--fast-list"]
        # A file that came with no date may have changed in any way.
        if not (is_web and (folder / name).is_file() and (folder / name).stat().st_mtime <= 0):
            flags.append(f"--compare-dest={folder}")
        copied = rclone.copy("sync", *flags, "--", remote.path, str(arriving))
        # To S3, a prefix that does not exist is an empty folder.
        if not (copied or is_web or rclone.has_anything(remote.path)):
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
    volume = Path(os.environ.get("DATA_DIR", "/")).resolve()
    _check_link(source, volume)
    # A rank's log may be growing.
    flags = ["--copy-links", "--local-no-check-updated"]
    with NamedTemporaryFile() as chosen:
        if source.is_dir():
            # rclone's own listing fails at a link that leads nowhere, or in a circle.
            chosen.writelines(os.fsencode(path.relative_to(source)) + b"\n" for path in _files(source, volume, ()))
            chosen.flush()
            flags += [f"--files-from-raw={chosen.name}", "--no-traverse"]
        Rclone(remote.variables).copy("copy", *flags, "--", str(source), remote.path)


def _files(folder: Path, volume: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    above += (folder.resolve(),)
    with os.scandir(folder) as found:
        entries = [each for each in found if not each.name.startswith(".paddlecrew")]
    for entry in entries:
        path = folder / entry.name
        if entry.is_symlink() and not _check_link(path, volume):
            print(f"left out {path}, a link that leads nowhere", flush=True)
        elif "\n" in entry.name:
            raise CopyError("BadFileName", f"{str(path)!r} has a line break in its name; rename it")
        elif entry.is_file():
            yield path
        elif entry.is_dir() and path.resolve() not in above:
            yield from _files(path, volume, above)


def _check_link(path: Path, volume: Path) -> bool:
    """Whether it leads anywhere. Outside the volume lie this pod's own credentials."""
    if os.path.exists(path) and not path.resolve().is_relative_to(volume):
        raise CopyError("LinkLeavesVolume", f"{path} leads out of the volume; remove it, or export a folder without it")
    return os.path.exists(path)
