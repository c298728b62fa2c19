"""Keeps the credentials in a package index's address out of logs, status and the volume."""

from __future__ import annotations

import re
from typing import Iterable
from urllib.parse import unquote

_HIDDEN = "****"
_IN_URL = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=[?&])[\w-]+=[^\s&#'\")]+")
_TOKEN = re.compile(r"[\w%+=-]{20,}")


def secrets_in(addresses: Iterable[str]) -> set[str]:
    """A password may have characters that end it early for pip, which then quotes a piece of it as a host or a port."""
    found = set()
    for address in addresses:
        login, _, rest = address.partition("://")[2].rpartition("@")
        user, colon, password = login.partition(":")
        secret = password if colon else user
        found |= {secret, unquote(secret), *re.split("[/?#@]", secret), *_TOKEN.findall(user)}
        found |= set(_TOKEN.findall(rest.partition("/")[2]))
    return found


def hide(text: str, secrets: Iterable[str] = ()) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, _HIDDEN) if len(secret) > 3 else text
    return _IN_URL.sub(_HIDDEN, text)
