"""What can be done with a volume."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple, TypeVar

from paddlecrew.errors import ConflictError, InvalidError
from paddlecrew.staging.object_stores.addresses import is_url
from paddlecrew.staging.remote.scanning import FILE, FOLDER, LINK, PROGRAM
from paddlecrew.staging.transfer.copying import Upload, download, duplicate, take_snapshot
from paddlecrew.staging.transfer.endpoints import Remote, Session
from paddlecrew.staging.transfer.paths import clean
from paddlecrew.staging.transfer.sync import Progress, Summary, Transfer

from .remote import file_ops, output_folders
from .remote.output_folders import OutputFolder

T = TypeVar("T")
LocalPath = str | os.PathLike[str]
Kind = Literal["file", "folder", "link", "other"]

_KINDS: dict[str, Kind] = {FILE: "file", PROGRAM: "file", FOLDER: "folder", LINK: "link"}


class Entry(NamedTuple):
    path: str
    kind: Kind
    size: int
    modified: float
    executable: bool


class Volume:
    """Paths on the volume are relative to its root, with or without a leading /."""

    def __init__(self, session: Session, identity: str) -> None:
        self._session, self._identity = session, identity

    def close(self) -> None:
        self._session.close()

    def put(
        self,
        source: LocalPath,
        dest: str = ".",
        *,
        delete: bool = False,
        follow_links: bool | None = None,
        rehash: bool = False,
        progress: Progress | None = None,
    ) -> Summary:
        """Copies a folder's contents into `dest`, or a file to it: into it, if it is a folder or ends in /.

        `delete` removes from `dest` what the folder lacks, and `rehash` reads even files that are known to be equal.
        A link that leaves the folder is refused, unless `follow_links` says whether to follow it or to leave it out.
        """
        if is_url(os.fspath(source)):
            raise InvalidError("put sends files of this machine; for a URL, use `paddlecrew data import URL PATH`")
        upload = Upload(os.fspath(source), dest, delete, follow_links)
        return self._change(lambda remote: upload.run(remote, self._identity, rehash, progress), True)

    def get(
        self, source: str, dest: LocalPath = ".", *, rehash: bool = False, progress: Progress | None = None
    ) -> Summary:
        """The mirror of `put`."""
        if is_url(os.fspath(dest)):
            raise InvalidError("get brings files to this machine; for a URL, use `paddlecrew data export PATH URL`")
        sizes: dict[str, int] = {}
        return self._run(
            lambda remote: download(remote, self._identity, source, os.fspath(dest), rehash, progress, sizes), True
        )

    def snapshot(
        self, folder: LocalPath, files: Iterable[str], parent: str = "code", *, progress: Progress | None = None
    ) -> str:
        """Puts files of `folder` into a folder of `parent` that is named for their content, and returns its path."""
        chosen = list(files)

        def work(remote: Remote) -> str:
            transfer = Transfer(remote, os.fspath(folder), True, progress)
            return take_snapshot(transfer, sorted(set(map(clean, chosen))), clean(parent))

        return self._change(work, True)

    def stat(self, path: str) -> Entry | None:
        """Of what a link leads to."""
        row = self._run(lambda remote: remote.call(file_ops.describe, clean(path), True))
        return _entry(row) if row else None

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def ls(self, path: str = ".", recursive: bool = False, *, follow_links: bool = False) -> list[Entry]:
        """A folder's entries, relative to it and sorted, or a file's own.

        With `follow_links` it shows what `get` would bring, and as links only those that lead nowhere on the volume.
        """

        def work(remote: Remote) -> list[Entry]:
            own = _entry(remote.existing(clean(path)))
            if own.kind != "folder":
                return [own._replace(path=own.path.rpartition("/")[2])]
            chunks = remote.series(file_ops.listing, own.path, recursive, follow_links)
            return sorted(_entry(row) for rows in chunks for row in rows)

        return self._run(work)

    def read(self, path: str, offset: int = 0, limit: int | None = None) -> bytes:
        """A negative offset counts from the end."""
        return self._run(lambda remote: b"".join(remote.series(file_ops.read, clean(path), offset, limit)))

    def read_each(self, paths: list[str], take: Callable[[int, Iterator[bytes]], object]) -> None:
        """Many files in one request. `take` gets each one's position and reads all its chunks, maybe more than once."""

        def work(remote: Remote) -> None:
            series = remote.series(file_ops.read_each, list(map(clean, paths)))
            for at in range(len(paths)):
                take(at, map(bytes, takewhile(lambda item: item is not False, series)))
            next(series, None)

        self._run(work, streams_files=True)

    def find_outputs(self, top: str = ".") -> tuple[list[OutputFolder], list[str]]:
        """The jobs' output folders in `top`, and the folders that are too large to search, or closed."""
        rows = self._run(lambda remote: list(remote.series(output_folders.find_outputs, clean(top))))
        unsearched = [row for row in rows if isinstance(row, str)]
        return sorted(OutputFolder(*row) for row in rows if not isinstance(row, str)), unsearched

    def output_at(self, path: str) -> OutputFolder | None:
        row = self._run(lambda remote: remote.call(output_folders.output_at, clean(path)))
        return OutputFolder(*row) if row else None

    def mkdir(self, path: str) -> None:
        self._change(lambda remote: remote.call(file_ops.make_folders, [clean(path)]))

    def cp(self, source: str, dest: str) -> dict[str, str]:
        """Within the volume, by the rules of `put`. Returns why, for each path that was left out."""
        return self._change(lambda remote: duplicate(remote, source, dest))

    def rm(self, path: str, recursive: bool = False) -> None:
        """Removes a link, and not what it leads to. It refuses the root."""

        def check(remote: Remote) -> None:
            if not clean(path):
                raise InvalidError("will not remove the root of the volume; name what is in it")
            if remote.existing(clean(path), follow=False)[1] == FOLDER and not recursive:
                raise ConflictError(f"{path} is a folder; -r removes it with all that is in it")

        self._change(check)
        self._change(lambda remote: remote.call(file_ops.remove, [clean(path)]))

    def prune(self, copy: str, originals: Iterable[str]) -> list[str] | None:
        """Removes from a folder its __pycache__, and each file that one of the originals has too, byte for byte.

        Returns what is left, relative to it and sorted, or None if that was all and the folder is gone.
        """
        arguments = clean(copy), [clean(each) for each in originals]
        left: list[str] | None = self._change(lambda remote: remote.call(file_ops.prune, *arguments))
        return left

    def _run(self, work: Callable[[Remote], T], streams_files: bool = False) -> T:
        return self._session.run(work, streams_files)

    def _change(self, work: Callable[[Remote], T], streams_files: bool = False) -> T:
        """For work that writes to the volume."""
        return self._run(work, streams_files)


def _entry(row: file_ops.Description) -> Entry:
    path, kind, size, modified = row
    return Entry(path, _KINDS.get(kind, "other"), 0 if kind == FOLDER else size, modified, kind == PROGRAM)
