"""Finds the cluster, the user and the namespace by kubectl's rules.

The `kubernetes` package (37) would act on another cluster than kubectl does: of several files it takes the last
one's current context, where kubectl takes the first's. Its errors also quote a broken line, which may hold a token.
"""

import base64
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from paddlecrew.errors import UnreachableError

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Entry = dict[str, Any]


class Target(NamedTuple):
    """`cluster` and `user` have the fields of a kubeconfig, with absolute paths."""

    cluster: Entry
    user: Entry
    namespace: str


def find_target(kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None) -> Target:
    paths = kubeconfig_paths(kubeconfig)
    found: dict[str, dict[str, Entry]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:
        if kubeconfig or path.exists():
            current = _read_into(found, path)
            context = context or current
    if not context:
        if not found["context"] and not kubeconfig and (_ACCOUNT / "token").exists() and (own := _own_cluster()):
            return own
        if found["context"]:
            raise UnreachableError(f"no context is current; choose one with --context: {', '.join(found['context'])}")
        looked = os.pathsep.join(map(str, paths))
        raise UnreachableError(f"found no cluster in {looked}; set KUBECONFIG or pass --kubeconfig")

    def named(kind: str, name: str) -> Entry:
        if name not in found[kind]:
            raise UnreachableError(f"the kubeconfig has no {kind} {name!r}; it has {', '.join(found[kind]) or 'none'}")
        return found[kind][name]

    chosen = named("context", context)
    user = named("user", chosen["user"]) if chosen.get("user") else {}
    return Target(named("cluster", chosen.get("cluster", "")), user, chosen.get("namespace") or "default")


def kubeconfig_paths(kubeconfig: str | os.PathLike[str] | None) -> list[Path]:
    names = [kubeconfig] if kubeconfig else filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    return [Path(name).expanduser() for name in names] or [Path.home() / ".kube" / "config"]


def content_of(entry: Entry, field: str) -> bytes | None:
    """A certificate or key, whether it stands in the kubeconfig or in a file of its own."""
    if data := entry.get(f"{field}-data"):
        return base64.b64decode(data)
    return Path(entry[field]).read_bytes() if entry.get(field) else None


def _read_into(found: dict[str, dict[str, Entry]], path: Path) -> str | None:
    """Adds the file's entries, where the first of a name wins, and returns its current context."""
    try:
        document = _parse(path.read_bytes()) or {}
        for kind, entries in found.items():
            for each in document.get(f"{kind}s") or []:
                entries.setdefault(str(each["name"]), _anchor(each.get(kind) or {}, path.absolute().parent))
        return str(document.get("current-context") or "")
    except OSError as error:
        raise UnreachableError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise UnreachableError(f"{path}: {error}") from None
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise UnreachableError(f"{path}: is not a kubeconfig; `kubectl config view` shows what one is") from None


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        import yaml

    try:
        return yaml.safe_load(content)
    except yaml.YAMLError as error:
        # PyYAML's own text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise ValueError("is not YAML" + (f" at line {mark.line + 1}" if mark else " in UTF-8")) from None


def _anchor(entry: Entry, folder: Path) -> Entry:
    """Paths are relative to the kubeconfig that names them."""
    entry = entry | {field: str(folder / entry[field]) for field in _FILE_FIELDS if entry.get(field)}
    if (plugin := entry.get("exec")) and os.path.dirname(plugin["command"]):
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry


def _own_cluster() -> Target | None:
    if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        return None
    server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT', 443)}"
    cluster = {"server": server, "certificate-authority": str(_ACCOUNT / "ca.crt")}
    return Target(cluster, {"tokenFile": str(_ACCOUNT / "token")}, (_ACCOUNT / "namespace").read_text().strip())
