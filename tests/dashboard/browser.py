"""The dashboard, and Chromium: the machine's own, or the one that `make browser` has unpacked."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.jobs import ROOT

_UNPACKED = ROOT / ".tools/chromium"
_PATIENCE_MILLISECONDS = 120_000


@contextmanager
def chromium():
    program, environment = shutil.which("chromium"), dict(os.environ)
    if not program:
        program = _UNPACKED / "usr/lib/chromium/chromium-headless-shell"
        assert program.exists(), "the dashboard's tests need Chromium: run `make browser`"
        environment["LD_LIBRARY_PATH"] = ":".join({str(each.parent) for each in _UNPACKED.rglob("*.so*")})
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        # No name resolves to anything but this machine, so the browser cannot reach out.
        flags = ["--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        context = playwright.chromium.launch(executable_path=program, env=environment, args=flags).new_context()
        context.set_default_timeout(_PATIENCE_MILLISECONDS)
        yield context


@contextmanager
def dashboard(*options):
    command = [Path(sys.executable).with_name("paddlecrew"), "dashboard", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        try:
            run.address = run.stdout.readline().strip()
            yield run
        finally:
            run.terminate()


@contextmanager
def watched_page(browser, address):
    """No script may fail on it, no markup run, and nothing be loaded from elsewhere."""
    page, faults, asked = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert not faults and all(url.startswith(address) for url in asked)


def picture(page, name):
    if folder := os.environ.get("DASHBOARD_PICTURES"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
