"""Who the user is: a token, a certificate, or whatever a credential plugin hands out.

The `kubernetes` package (37) would act as another user than kubectl does: it ignores `as`, and goes on with no
credentials when a plugin fails. In a pipe, its plugins also eat our standard input, and their prompts are hidden.
"""

import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from paddlecrew.errors import UnreachableError
from paddlecrew.kube.api import parse_time

from .kubeconfig import Entry, Target, content_of

# A token file is replaced under a pod's feet, and a request takes a while to arrive.
_FILE_SECONDS = 60
_MARGIN_SECONDS = 10


class Identity(NamedTuple):
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext
    expires: float


class Credentials:
    def __init__(self, target: Target) -> None:
        self._cluster, self._user = target.cluster, target.user
        self._identity: Identity | None = None
        self._lock = threading.Lock()

    def current(self) -> Identity:
        with self._lock:
            if not self._identity or time.time() > self._identity.expires - _MARGIN_SECONDS:
                try:
                    self._identity = self._load()
                except (OSError, ValueError) as error:
                    raise UnreachableError(f"cannot use the kubeconfig's credentials: {error}") from None
            return self._identity

    def forget(self) -> None:
        self._identity = None

    def _load(self) -> Identity:
        user, expires = self._user, float("inf")
        token = user.get("token")
        certificate, key = content_of(user, "client-certificate"), content_of(user, "client-key")
        if user.get("tokenFile"):
            token, expires = Path(user["tokenFile"]).read_text().strip(), time.time() + _FILE_SECONDS
        elif user.get("auth-provider"):
            token = user["auth-provider"].get("config", {}).get("id-token")
        elif user.get("exec") and not token and not certificate:
            token, certificate, key, expires = _run_plugin(user["exec"], self._cluster)
        headers = _impersonation(user)
        if token:
            headers.append(("Authorization", f"Bearer {token}"))
        elif user.get("username"):
            headers.append(("Authorization", basic(user["username"], user.get("password", ""))))
        return Identity(headers, _tls(self._cluster, certificate, key), expires)


def basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [
        (f"Impersonate-{name}", user[field]) for name, field in (("User", "as"), ("Uid", "as-uid")) if user.get(field)
    ]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or []]
    for name, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values]
    return headers


def _tls(cluster: Entry, certificate: bytes | None, key: bytes | None) -> ssl.SSLContext:
    # Not create_default_context, which from Python 3.13 refuses the authorities of many clusters that kubectl accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if cluster.get("insecure-skip-tls-verify") is True:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority := content_of(cluster, "certificate-authority"):
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        context.load_default_certs()
    if certificate:
        # ssl reads a key from a file only. The folder is the user's alone.
        with tempfile.TemporaryDirectory() as folder:
            both = Path(folder, "client.pem")
            both.write_bytes(certificate + b"\n" + (key or b""))
            context.load_cert_chain(both)
    return context


def _run_plugin(plugin: Entry, cluster: Entry) -> tuple[str | None, bytes, bytes, float]:
    command, mode = plugin["command"], plugin.get("interactiveMode", "IfAvailable")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise UnreachableError(f"the credential plugin {command} needs a terminal")
    spec = {"interactive": interactive} | (
        {"cluster": _for_plugin(cluster)} if plugin.get("provideClusterInfo") else {}
    )
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: str(each["value"]) for each in plugin.get("env") or []}
    try:
        result = subprocess.run(
            [command, *map(str, plugin.get("args") or [])],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise UnreachableError(
            f"cannot run the credential plugin {command}: {error.strerror}\n{hint}".strip()
        ) from None
    if result.returncode:
        raise UnreachableError(f"the credential plugin {command} exited with {result.returncode}; log in again")
    try:
        status = json.loads(result.stdout)["status"]
        until = status.get("expirationTimestamp")
        certificate, key = (status.get(field, "").encode() for field in ("clientCertificateData", "clientKeyData"))
        return (
            status.get("token"),
            certificate,
            key,
            parse_time(until).timestamp() if until else float("inf"),
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UnreachableError(f"the credential plugin {command} printed no ExecCredential") from None


def _for_plugin(cluster: Entry) -> Entry:
    told: Entry = {
        key: cluster[key]
        for key in ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        if key in cluster
    }
    if authority := content_of(cluster, "certificate-authority"):
        told["certificate-authority-data"] = base64.b64encode(authority).decode()
    for each in cluster.get("extensions") or []:
        if each.get("name") == "client.authentication.k8s.io/exec":
            told["config"] = each.get("extension")
    return told
