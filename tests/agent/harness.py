"""A real agent process, with the test in the operator's place. These tests also run under Python 3.8."""

import io
import json
import marshal
import os
import shutil
import subprocess
import sys
import textwrap
import threading
import time
import zipfile
from dataclasses import asdict
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import paddlecrew
from paddlecrew.protocol.messages import Orders, Peer
from paddlecrew.protocol.settings import Identity, Settings
from tests.jobs import python

SOURCE = Path(paddlecrew.__file__).parent


def copy_agent(package):
    for name in ("agent", "protocol"):
        shutil.copytree(SOURCE / name, package / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(SOURCE.with_name("paddlecrew_state"), package.with_name("paddlecrew_state"))
    shutil.copy(SOURCE / "__init__.py", package)
    return package


@lru_cache(maxsize=None)
def compiled_zipapp(package):
    """A pod's own has no bytecode, and compiling would be half of the agent's start."""
    archive = io.BytesIO()
    sources = [package / "__init__.py", *package.glob("agent/**/*.py"), *package.glob("protocol/*.py")]
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("__main__.py", "from paddlecrew.agent.main import main\nmain()\n")
        for path in [*sources, *package.with_name("paddlecrew_state").glob("*.py")]:
            name, source = str(path.relative_to(package.parent)), path.read_bytes()
            opened.writestr(name, source)
            # The flag 1 means that it is not checked against its source: PEP 552.
            code = marshal.dumps(compile(source, name, "exec", dont_inherit=True))
            opened.writestr(f"{name}c", MAGIC_NUMBER + (1).to_bytes(12, "little") + code)
    return archive.getvalue()


def until(check, timeout=120):
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def program(source=""):
    return [sys.executable, *python(source)[1:]]


def shell(source):
    return ["sh", "-c", textwrap.dedent(source)]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        pod = self.server.pod
        envelope = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with pod.changed:
            if envelope["sequence"] > pod.sequence:
                pod.sequence, pod.report, pod.token = (
                    envelope["sequence"],
                    envelope["report"],
                    self.headers["Authorization"],
                )
            pod.changed.wait_for(lambda: pod.orders.key != envelope["following"], timeout=0.2)
            body = pod.orders.encoded if pod.orders.key != envelope["following"] else b""
        self.send_response(pod.status or (200 if body else 204))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Pod:
    def __init__(self, folder, command, env=None, stdout=None, millicores=0, memory=2**40, **settings):
        address = settings.pop("address", "127.0.0.1")
        self.folder, self.output = folder, folder / "data/out"
        self.settings = Settings(**{"role": "trainer", "command": command, "watch_stdin": True, **settings})
        self.changed, self.orders, self.report, self.sequence = threading.Condition(), Orders("hold", 0), None, 0
        self.status = self.token = None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.pod, self.server.handle_error = self, lambda *_: None
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "app.pyz").write_bytes(compiled_zipapp(SOURCE))
        (folder / "token").write_text("first")
        (folder / "settings.json").write_text(json.dumps(asdict(self.settings)))
        url = f"http://127.0.0.1:{self.server.server_port}"
        # In most images /var/run is a link.
        if not (folder / "run").is_symlink():
            (folder / "run").symlink_to(".")
        identity = Identity(
            url, str(folder / "token"), str(folder / "run/scratch"), address, "0", str(millicores), str(memory)
        )
        variables = {"PATH": os.environ["PATH"], "DATA_DIR": str(folder / "data"), "OUTPUT_DIR": str(self.output)}
        with open(stdout or folder / "stdout", "wb") as log:
            self.agent = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", folder / "app.pyz", folder / "settings.json"],
                env={**variables, **identity.variables(), **(env or {})},
                stdin=subprocess.PIPE,
                stdout=log,
            )

    def close(self):
        self.agent.stdin.close()
        self.agent.wait()
        self.server.shutdown()
        self.server.server_close()

    def order(self, action, attempt=0, **fields):
        with self.changed:
            self.orders = Orders(action, attempt, **fields)
            self.changed.notify_all()

    def ready(self, attempt=0):
        self.order("hold", attempt)
        until(lambda: self.report and self.report["attempt"] == attempt)
        return Peer(0, self.report["address"], self.report["ports"])

    def run(self, attempt=0):
        me = self.ready(attempt)
        if self.settings.role == "pserver":
            self.order("run", attempt, pservers=[me], trainers=[Peer(0, "127.0.0.1", [1, 2])])
        else:
            self.order("run", attempt, trainers=[me])
        until(lambda: self.report["ranks"])
        return self

    def rank(self, *states, local=0):
        until(lambda: self.report["ranks"][local]["state"] in states)
        return self.report["ranks"][local]

    def ended(self, local=0):
        return self.rank("succeeded", "failed", "stopped", local=local)

    def log(self, name="trainer-0"):
        return (self.output / "logs" / name / "log.txt").read_bytes()

    def wrote(self, name):
        return until(lambda: (self.output / name).exists() and (self.output / name).read_text())

    @property
    def stdout(self):
        return (self.folder / "stdout").read_bytes()
