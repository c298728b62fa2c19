"""Reads a job file and runs it on this machine, for `paddlecrew run`."""

import asyncio
import gc
import json
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing import get_context
from pathlib import Path

from paddlecrew.api.jobfile.reader import JobFileError, locate, read_job
from paddlecrew.api.model import SpecError

_EXIT_CODES = {"Succeeded": 0, "Failed": 1, "Suspended": 130}
_REFUSED = 2


def run_file(file: Path, volume: Path | None, datasets: dict[str, Path], as_json: bool, retry: bool) -> int:
    stream = sys.stderr if as_json else sys.stdout
    try:
        # Checking the job takes as long as loading what runs it, so a second process does it meanwhile.
        with ProcessPoolExecutor(1, get_context("fork")) as checker:
            checked = checker.submit(read_job, file)
            with _without_certificates():
                from paddlecrew.local.runner import run_job

            from paddlecrew.cli.display.run_plain import PlainDisplay

            job = checked.result()
        if job.spec.suspend:
            raise SpecError("spec.suspend: is true, so there is nothing to run")
        if stream.isatty():
            from paddlecrew.cli.display.run_live import LiveDisplay

            display: PlainDisplay = LiveDisplay(stream)
        else:
            display = PlainDisplay(stream)
        gc.freeze()
        gc.enable()
        with closing(display):
            job = asyncio.run(run_job(job, volume, datasets, display, retry))
    except JobFileError as error:
        print(error, file=sys.stderr)
        return _REFUSED
    except SpecError as error:
        print(locate(file, str(error)), file=sys.stderr)
        return _REFUSED
    if as_json:
        print(json.dumps(job.to_json(), indent=2))
    return _EXIT_CODES[job.status.phase]


@contextmanager
def _without_certificates() -> Iterator[None]:
    """aiohttp reads the system's twice as it loads, which is half of its time, for a client that we never use."""
    own = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        yield
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({} if own is None else {"SSL_CERT_FILE": own})
