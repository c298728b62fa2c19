"""What the source and the destination of a put or a get mean."""

import os

from paddlecrew.inpod.staging.chores import describe
from paddlecrew.inpod.staging.errors import CONFLICT, INVALID, MISSING, StagingError
from paddlecrew.inpod.staging.survey import FILE, FOLDER, PROGRAM
from paddlecrew.inpod.staging.tree import join

from .ends import Remote
from .ledger import Ledger
from .paths import clean, names_a_folder, route_for_file
from .transfer import Progress, Summary, Transfer


class Upload:
    """Making one checks all that needs no helper."""

    def __init__(self, source: str, dest: str, delete: bool, follow_links: bool) -> None:
        self._source, self._dest, self._into = source, clean(dest), names_a_folder(dest)
        self._delete, self._follow_links = delete, follow_links
        self._sizes: dict[str, int] = {}
        self._is_folder = os.path.isdir(source)
        if not os.path.exists(source):
            raise StagingError(f"{source} does not exist", MISSING)
        if not self._is_folder and not os.path.isfile(source):
            raise StagingError(f"{source} is neither a file nor a folder", INVALID)
        if delete and not self._is_folder:
            raise StagingError("deleting what the source lacks needs a folder as the source", INVALID)
        if delete and not self._dest:
            raise StagingError("will not delete from the root of the volume; name a folder on it", INVALID)

    def run(self, remote: Remote, volume: str, rehash: bool, progress: Progress | None) -> Summary:
        real, dest = os.path.realpath(self._source), self._dest
        if self._is_folder:
            transfer = Transfer(remote, self._source, True, progress, self._follow_links)
            routes = transfer.routes_for_folder("", dest)
        else:
            if self._into or remote.has_folder(dest):
                dest = join(dest, os.path.basename(self._source))
            transfer = Transfer(remote, os.path.dirname(real), True, progress)
            routes = [route_for_file(os.path.basename(real), dest)]
        # First, so that the source is listed while the helper starts.
        plan = transfer.plan(routes, Ledger(volume, dest, real, forget=rehash))
        if self._is_folder:
            self._check_folder(remote)
        return transfer.run(plan, self._sizes, self._delete)

    def _check_folder(self, remote: Remote) -> None:
        found = remote.call(describe, self._dest, True)
        if found and found[1] != FOLDER:
            raise StagingError(f"{self._dest} on the volume is not a folder, but {self._source} is", CONFLICT)
        # It would be one slip from deleting the whole volume, if the link led to its root.
        if found and self._delete and remote.existing(self._dest, follow=False)[1] != FOLDER:
            raise StagingError(f"{self._dest} is a link; to delete from a folder, name the folder itself", INVALID)


def download(
    remote: Remote, volume: str, source: str, dest: str, rehash: bool, progress: Progress | None, sizes: dict[str, int]
) -> Summary:
    path, kind, _, _ = remote.existing(clean(source))
    if kind == FOLDER:
        if os.path.exists(dest) and not os.path.isdir(dest):
            raise StagingError(f"{dest} is not a folder, but {source} on the volume is", CONFLICT)
        transfer = Transfer(remote, dest, False, progress)
        routes = transfer.routes_for_folder(path, "")
    elif kind in (FILE, PROGRAM):
        if os.path.basename(dest) in ("", ".", "..") or os.path.isdir(dest):
            dest = os.path.join(dest, path.rpartition("/")[2])
        # A rename would replace /dev/null or /dev/stdout.
        if (os.path.exists(dest) and not os.path.isfile(dest)) or os.path.abspath(dest).startswith("/dev/std"):
            raise StagingError(f"{dest} is not a plain file; choose another place", CONFLICT)
        transfer = Transfer(remote, os.path.dirname(dest) or ".", False, progress)
        routes = [route_for_file(path, os.path.basename(dest))]
    else:
        raise StagingError(f"{source} on the volume is neither a file nor a folder", INVALID)
    return transfer.run(transfer.plan(routes, Ledger(volume, path, os.path.realpath(dest), forget=rehash)), sizes)
