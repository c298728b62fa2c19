"""The claim is /pfs: on the command line, and in every pod."""

import posixpath
import re
from pathlib import Path

from paddlecrew.client.errors import InvalidError

ROOT = "/pfs"
_HOME = re.compile(r"/pfs/[^/\s\"']+/home/[^/\s\"';&|]+")


def is_pfs(path: str) -> bool:
    return f"{path}/".startswith(f"{ROOT}/")


def on_volume(path: str) -> str:
    """It keeps a final slash, which says that the path is a folder."""
    if not is_pfs(path) or not is_pfs(normal := posixpath.normpath(path)):
        raise InvalidError(f"{path} is not under {ROOT}, as in {ROOT}/dc1/home/user@example.com/data")
    return (normal.removeprefix(f"{ROOT}/") if normal != ROOT else ".") + "/" * path.endswith("/")


def home(entry: str) -> str:
    """From the old ~/.paddle/config, or else from the first such path in the entry."""
    file = Path.home() / ".paddle" / "config"
    if not file.is_file():
        found = _HOME.search(entry)
        return found[0] if found else ROOT
    import yaml

    try:
        config = yaml.load(file.read_bytes(), yaml.BaseLoader)
        current = config["current-datacenter"]
        user = next(each["username"] for each in config["datacenters"] if each["name"] == current)
    except (yaml.YAMLError, KeyError, TypeError, StopIteration):
        raise InvalidError(f"{file}: has no current-datacenter with a username; correct it, or remove it") from None
    return f"{ROOT}/{current}/home/{user}"
