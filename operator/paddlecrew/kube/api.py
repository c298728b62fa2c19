"""The API server's conventions, with no I/O: paths, errors, paging and throttling.

The SDK sends its requests with `connection.py`, and the operator with `controller/api_client.py`.
"""

import json
import random
import re
from datetime import datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from paddlecrew.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    PaddlecrewError,
    UnreachableError,
)

Json = dict[str, Any]
Query = dict[str, Any]

_TRIES = 6
_LONGEST_PAUSE_SECONDS = 30
_PAGE = 500
_ROOTS = {
    "trainingjobs": "/apis/paddlecrew.io/v1",
    "leases": "/apis/coordination.k8s.io/v1",
    "networkpolicies": "/apis/networking.k8s.io/v1",
}


class ExpiredError(PaddlecrewError):
    """The server no longer has the version that a list or a watch asked for."""


_ERRORS: dict[int, type[PaddlecrewError]] = {
    400: InvalidError,
    401: UnreachableError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    410: ExpiredError,
    413: InvalidError,
    422: InvalidError,
}


def parse_time(text: str) -> datetime:
    """To the second. Python 3.10 reads neither the Z nor the nanoseconds."""
    return datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00"))


def path_of(plural: str, namespace: str = "", name: str = "") -> str:
    if {namespace, name} & {".", ".."} or "/" in namespace + name:
        raise InvalidError(f"{namespace if '/' in namespace else name or namespace!r} is not a valid name")
    scope = namespace and f"namespaces/{quote(namespace)}"
    return "/".join(filter(None, [_ROOTS.get(plural, "/api/v1"), scope, plural, quote(name)]))


def content_type(method: str) -> str:
    return "application/merge-patch+json" if method == "PATCH" else "application/json"


def parse_answer(server: str, body: bytes) -> Json:
    try:
        return dict(json.loads(body))
    except (ValueError, TypeError):
        raise UnreachableError(f"{server} does not answer as a Kubernetes API server does") from None


def error_of(code: int, body: bytes) -> PaddlecrewError:
    """The exception for an answer that is no success. A proxy's answer is no Status object."""
    try:
        status = dict(json.loads(body))
    except (ValueError, TypeError):
        status = {"message": body[:300].decode(errors="replace").strip()}
    kind = _ERRORS.get(code, UnreachableError if code >= HTTPStatus.TOO_MANY_REQUESTS else PaddlecrewError)
    error = kind(str(status.get("message") or f"the cluster answered {code}"))
    error.code, error.reason = code, status.get("reason", "")
    return error


def retry_pause(code: int, retry_after: str, tries: int) -> float | None:
    """How long to wait before a throttled request is sent again, or None if this answer is final."""
    if code != HTTPStatus.TOO_MANY_REQUESTS or tries >= _TRIES:
        return None
    # Requests that were throttled together should not come back together.
    return min(int(retry_after) if retry_after.isdigit() else 1, _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.5)


def page_query(query: Query, previous: Json | None) -> Query | None:
    """What asks for a list's next page, or None after the last."""
    if previous is None:
        return query | {"limit": str(_PAGE)}
    more = previous["metadata"].get("continue")
    return query | {"limit": str(_PAGE), "continue": more} if more else None
