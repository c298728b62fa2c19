"""A real agent on this machine, which the SDK takes for the one pod of a job."""

import os
import select
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from paddlecrew import Client
from paddlecrew.client.inspection import session
from paddlecrew.client.jobs.resource import parse_job
from paddlecrew.errors import BrokenStreamError
from tests.agent.conftest import start  # noqa: F401
from tests.jobs import job


def pod_of(role, index, attempt=0, **status):
    labels = {"role": role, "index": str(index), "first-attempt": str(attempt)}
    metadata = {"name": f"{role}-{index}-a{attempt}", "labels": {f"paddlecrew.io/{k}": v for k, v in labels.items()}}
    return {"metadata": metadata, "spec": {"nodeName": f"node-{index}"}, "status": status}


def jobs_with(pods, members="0", phase="Running", **spec):
    stored = parse_job(job(**spec) | {"status": {"phase": phase, "gang": {"members": members}}})
    return SimpleNamespace(connection=None, get=lambda name: stored, pods_of=lambda job: pods)


class LocalStream:
    """In the place of an ExecStream."""

    def __init__(self, command, variables):
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen([sys.executable, *command[1:]], stdin=theirs, stdout=theirs, env=variables)
        self.fileno, self.close = self._socket.fileno, self._socket.close

    def readable(self):
        return bool(select.select([self._socket], [], [], 0)[0])

    def read_into(self, buffer):
        if not (count := self._socket.recv_into(buffer)):
            raise BrokenStreamError("its program ended")
        return count

    def write(self, parts):
        try:
            self._socket.sendall(b"".join(parts))
        except OSError as error:
            raise BrokenStreamError(str(error)) from None


@pytest.fixture
def sessions(tmp_path, monkeypatch):
    folders = {"PADDLECREW_AGENT_SCRATCH": str(tmp_path / "run/scratch"), "OUTPUT_DIR": str(tmp_path / "data/out")}
    opened = []

    def open_stream(connection, pod, container, command, timeout):
        opened.append(LocalStream(command, {"PATH": os.environ["PATH"], **folders}))
        return opened[-1]

    monkeypatch.setattr(session, "ExecStream", open_stream)
    yield opened
    for stream in opened:
        stream.close()
        stream.process.wait()


@pytest.fixture
def client_of(sessions, monkeypatch):
    def client_of(processes=1):
        jobs = jobs_with([pod_of("trainer", 0)], trainer={"processes": processes})
        monkeypatch.setattr(Client, "_jobs", lambda *_: jobs)
        return Client()

    return client_of
