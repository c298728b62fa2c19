"""Asks the operator about the job's ranks. Only a pod of that job has a way to it, and a token that it accepts."""

from __future__ import annotations

import http.client
import json
import os
import sys
from urllib.parse import urlsplit

from paddlecrew.protocol.settings import variable_for

from .messages import tell_client


def main() -> None:
    for request in sys.stdin:
        try:
            with open(os.environ[variable_for("token_file")]) as file:
                headers = {"Authorization": f"Bearer {file.read().strip()}"}
            operator = http.client.HTTPConnection(urlsplit(os.environ[variable_for("url")]).netloc, timeout=10)
            operator.request("GET", json.loads(request)["path"], headers=headers)
            answer = operator.getresponse()
            tell_client(code=answer.status, text=answer.read().decode(errors="replace"))
        except (OSError, http.client.HTTPException) as error:
            tell_client(code=0, text=str(error))
