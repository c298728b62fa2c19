"""A blocking JSON client for the API server and the process node."""

import contextlib
import http.client
import json
import ssl
from typing import Any

Json = dict[str, Any]


class StatusError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text}")
        self.status = status


REQUEST_ERRORS = (OSError, http.client.HTTPException, StatusError)


def content_type(method: str) -> dict[str, str]:
    return {"Content-Type": "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"}


class Endpoint:
    def __init__(self, host: str, port: int, context: ssl.SSLContext) -> None:
        self._host, self._port, self._context = host, port, context

    def connect(self, timeout: float = 60) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._host, self._port, context=self._context, timeout=timeout)

    def request(self, method: str, path: str, body: Json | None = None) -> Any:
        with contextlib.closing(self.connect()) as connection:
            return exchange(connection, method, path, body)

    def answers(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except REQUEST_ERRORS:
            return False
        return True


def exchange(connection: http.client.HTTPSConnection, method: str, path: str, body: Json | None = None) -> Any:
    connection.request(method, path, None if body is None else json.dumps(body), content_type(method))
    response = connection.getresponse()
    text = response.read().decode()
    if response.status >= 400:
        raise StatusError(response.status, text)
    return json.loads(text) if "json" in response.getheader("Content-Type", "") else text
