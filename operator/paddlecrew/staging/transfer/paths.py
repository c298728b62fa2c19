"""Paths as users write them, and as the two ends take them."""

from collections.abc import Iterable
from typing import NamedTuple

from paddlecrew.errors import InvalidError
from paddlecrew.staging.remote.tree import check_name, join


class Route(NamedTuple):
    """A folder and where it goes. `names` picks from it, and gives each name's new one."""

    source: str
    dest: str
    names: dict[str, str] | None = None


def clean(path: str) -> str:
    """Relative to the root, which is "" itself."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names:
        raise InvalidError(f"{path}: a path on the volume cannot have .. in it")
    return "/".join(map(check_name, names))


def names_a_folder(path: str) -> bool:
    return path.rpartition("/")[2] in ("", ".")


def route_for_file(source: str, dest: str) -> Route:
    (folder, _, name), (dest_folder, _, dest_name) = source.rpartition("/"), dest.rpartition("/")
    return Route(folder, dest_folder, {name: dest_name})


def routes_for_files(files: Iterable[str], dest: str) -> list[Route]:
    """For chosen files of the source's root, and the folders above them."""
    picked: dict[str, dict[str, str]] = {"": {}}
    for path in files:
        while path:
            path, _, name = path.rpartition("/")
            picked.setdefault(path, {})[name] = name
    return [Route(folder, join(dest, folder), picked[folder]) for folder in sorted(picked)]
