"""Runs rclone, and turns what it says into a job's log, progress and diagnosis."""

import json
import os
import re
import subprocess
import time
from typing import Any

from paddlecrew.errors import PaddlecrewError

_FLAGS = ["--config=", "--use-json-log", "--stats=1s", "--stats-log-level=NOTICE", "--transfers=16", "--checkers=16"]
# The job's restarts repeat the whole copy, and only for a cause that may pass.
_FLAGS += ["--retries=1"]
_LINE_SECONDS, _MOST_ERRORS_SHOWN = 5, 20
_SECRET_NAME = re.compile(r"(AWS|HTTP|RCLONE)_.*(KEY|KEY_ID|TOKEN|PASS|AUTHORIZATION|QUERY|HEADERS?)")
_REFUSED = "InvalidAccessKeyId|SignatureDoesNotMatch|AccessDenied|ExpiredToken|Forbidden|Unauthorized"
_FULL = "no space left on device|disk quota exceeded|too big for remaining disk space"
# No restart mends these.
_CAUSES = (
    ("DiskFull", _FULL, "the volume is full; make room, and run it again"),
    ("AccessDenied", _REFUSED, "the server refused the request; check the credentials in the Secret"),
    ("NotFound", "NoSuchBucket|directory not found|Not Found", "the server has nothing at this URL"),
)


class CopyError(PaddlecrewError):
    def __init__(self, cause: str, message: str, retry: bool = False) -> None:
        super().__init__(message)
        self.diagnosis = {"reason": cause, "message": message, "retry": retry}


def report(**facts: object) -> None:
    if path := os.environ.get("PADDLECREW_PROGRESS"):
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps(facts), file=file)


class Rclone:
    def __init__(self, variables: dict[str, str]) -> None:
        """The user's own RCLONE_ variables outrank `variables`."""
        self._environment = variables | dict(os.environ)
        values = {value.strip() for name, value in self._environment.items() if _SECRET_NAME.fullmatch(name)}
        self._secrets = sorted(filter(None, values), key=len, reverse=True)

    def copy(self, *arguments: str) -> int:
        """Returns the number of files that it has transferred."""
        stats: dict[str, Any] = {}
        errors: list[str] = []
        said_at = time.monotonic()
        with self._start(*_FLAGS, *arguments, stderr=subprocess.PIPE) as process:
            for line in process.stderr or ():
                entry: dict[str, Any] = json.loads(line) if line.startswith("{") else {"msg": line}
                if "stats" in entry:
                    stats = entry["stats"]
                    report(step=stats["transfers"], steps=stats["totalTransfers"] or None)
                    if time.monotonic() > said_at + _LINE_SECONDS:
                        said_at = time.monotonic()
                        print(f"{_amount(stats)} of {stats['totalBytes'] / 1e6:,.0f} MB so far", flush=True)
                elif len(errors) < _MOST_ERRORS_SHOWN:
                    errors.append(self._hide(": ".join(filter(None, (entry.get("object"), entry["msg"])))))
                    print(errors[-1], flush=True)
        if process.returncode:
            raise _diagnose(errors or [f"rclone exited with {process.returncode}"])
        print(f"copied {_amount(stats)}", flush=True)
        return int(stats.get("transfers", 0))

    def has_anything(self, path: str) -> bool:
        with self._start("--config=", "lsf", "--", path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            found = bool(process.stdout and process.stdout.readline())
            process.kill()
        return found

    def _start(self, *arguments: str, stderr: int, stdout: int | None = None) -> subprocess.Popen[str]:
        try:
            return subprocess.Popen(
                ["rclone", *arguments], env=self._environment, stdout=stdout, stderr=stderr, errors="replace"
            )
        except FileNotFoundError:
            raise CopyError("CommandNotFound", "rclone is not installed here; the trainer images have it") from None

    def _hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "****")
        return " ".join(text.split())


def _amount(stats: dict[str, Any]) -> str:
    files = stats.get("transfers", 0)
    return f"{files:,} file{'s' * (files != 1)}, {stats.get('bytes', 0) / 1e6:,.0f} MB"


def _diagnose(errors: list[str]) -> CopyError:
    for reason, pattern, advice in _CAUSES:
        if said := next((each for each in errors if re.search(pattern, each)), None):
            return CopyError(reason, f"{advice}: {said}")
    return CopyError("CopyFailed", errors[-1], retry=True)
