"""URLs as users write them, and as rclone takes them."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from paddlecrew.errors import InvalidError

AUTHORIZATION, QUERY = "HTTP_AUTHORIZATION", "HTTP_QUERY"
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


class Remote(NamedTuple):
    path: str
    # For rclone. Unlike its arguments, they do not show in a list of processes.
    variables: dict[str, str]


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text))


def check_url(url: str) -> str:
    """Returns its scheme. The URL is stored with a job and shown in logs, so it may hold no credentials."""
    scheme = url.partition("://")[0].lower()
    if not is_url(url) or scheme not in ("s3", "http", "https"):
        raise InvalidError("the URL must begin with s3://, https:// or http://; other stores mostly speak S3 too")
    host = url.partition("://")[2].partition("/")[0]
    if not host:
        raise InvalidError(f"{url} names no {'bucket' if scheme == 's3' else 'host'}")
    if "@" in host:
        keys = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" if scheme == "s3" else AUTHORIZATION
        raise InvalidError(f"a URL with credentials would be stored with the job; put them in a Secret, as {keys}")
    if scheme != "s3" and "?" in url:
        raise InvalidError(f"what follows the ? may be a credential; put it in a Secret, as {QUERY}, or leave it out")
    return scheme


def remote_of(url: str, environment: Mapping[str, str], writes: bool) -> Remote:
    if check_url(url) == "s3":
        endpoint = environment.get("AWS_ENDPOINT_URL_S3") or environment.get("AWS_ENDPOINT_URL", "")
        # With none, a public bucket is read at once, and the node's own role is left alone.
        has_credentials = any(name in environment for name in ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"))
        options = {
            "S3_PROVIDER": "Other" if endpoint else "AWS",
            "S3_ENDPOINT": endpoint,
            "S3_REGION": environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION", ""),
            "S3_ENV_AUTH": str(has_credentials).lower(),
            "S3_NO_CHECK_BUCKET": "true",
        }
        path = ":s3:" + url.partition("://")[2]
    else:
        parts, backend = urlsplit(url), "webdav" if writes else "http"
        options = {f"{backend.upper()}_URL": f"{parts.scheme}://{parts.netloc}/"}
        if AUTHORIZATION in environment:
            # Unlike a header for all of rclone, this does not follow a redirect to another host.
            value = environment[AUTHORIZATION].strip().replace('"', '""')
            options[f"{backend.upper()}_HEADERS"] = f'Authorization,"{value}"'
        path = f":{backend}:{unquote(parts.path).lstrip('/')}"
    return Remote(path, {f"RCLONE_{name}": value for name, value in options.items() if value})
