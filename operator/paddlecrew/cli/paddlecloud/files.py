"""ls, rm, mkdir, cp and file."""

import os
import posixpath
import time
from typing import Any

from paddlecrew.cli.display.files import warn_of_skipped
from paddlecrew.cli.display.progress_bar import progress_bar
from paddlecrew.client.client import Client
from paddlecrew.client.data import Data, Summary
from paddlecrew.client.errors import ConflictError, InvalidError, NotFoundError

from .pfs import is_pfs, on_volume


def ls(client: Client, flags: dict[str, Any], *paths: str) -> None:
    with client.data() as data:
        for path in paths:
            if not (own := data.stat(on_volume(path))):
                raise NotFoundError(f"{path}: no such file or directory")
            print(f"{path} :")
            for entry in data.ls(on_volume(path), flags["r"]):
                changed = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.modified))
                full = posixpath.join(path, entry.path) if own.kind == "folder" else path
                print(f"{changed} {'d' if entry.kind == 'folder' else 'f'} {entry.size} {full}")
            print()


def rm(client: Client, flags: dict[str, Any], *paths: str) -> None:
    with client.data() as data:
        for path in paths:
            data.rm(on_volume(path), flags["r"])
            print(f"rm {path}")


def mkdir(client: Client, _: dict[str, Any], *paths: str) -> None:
    with client.data() as data:
        for path in paths:
            data.mkdir(on_volume(path))


def cp(client: Client, _: dict[str, Any], *paths: str) -> None:
    *sources, dest = paths
    names = [_own_name(source) for source in dict.fromkeys(sources)]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InvalidError(f"two sources are named {twice}, so one would replace the other; copy them one at a time")
    with client.data() as data:
        for source in sources:
            # Each keeps its name, or the files of one folder would replace those of another.
            target = posixpath.join(dest, _own_name(source)) if sources[1:] else dest
            if is_pfs(source) and is_pfs(dest):
                warn_of_skipped(data.cp(on_volume(source), on_volume(target)))
            elif is_pfs(source):
                _get(data, source, target)
            else:
                _put(data, source, target)


def file(client: Client, _: dict[str, Any], verb: str, *paths: str) -> None:
    with client.data() as data:
        match verb, paths:
            case "ls", [path]:
                for entry in data.ls(on_volume(path)):
                    print(entry.path)
            case "put", [source, dest]:
                # The destination is always a folder, and as with rsync a final slash stands for a folder's contents.
                whole = os.path.isdir(source) and not source.endswith("/")
                _put(data, source, posixpath.join(dest, _own_name(source) if whole else ""))
            case "get", [source, dest]:
                target = os.path.join(dest, posixpath.basename(source)) if os.path.isdir(dest) else dest
                if os.path.isfile(target):
                    raise ConflictError(f"{target} exists already; remove it, or use `paddlecloud cp`")
                _get(data, source, dest)
            case _:
                raise InvalidError("write: file put SOURCE DEST, file get SOURCE DEST, or file ls PATH")


def _own_name(path: str) -> str:
    name = os.path.basename(path.rstrip("/"))
    return "" if name in (".", "..") else name


def _put(data: Data, source: str, dest: str) -> None:
    with progress_bar() as progress:
        summary = data.put(source, on_volume(dest), progress=progress)
    _tell("Uploaded", summary, dest)


def _get(data: Data, source: str, dest: str) -> None:
    with progress_bar() as progress:
        summary = data.get(on_volume(source), dest, progress=progress)
    _tell("Downloaded", summary, dest)


def _tell(verb: str, summary: Summary, dest: str) -> None:
    warn_of_skipped(summary.skipped)
    print(f"{verb} {summary.sent_files} of {summary.files} files ({summary.sent_bytes} bytes) to {dest}")
