"""A volume whose helper is a plain subprocess."""

import os
import subprocess
import sys

from paddlecrew.staging.remote.scanning import UNFINISHED
from paddlecrew.staging.remote.server import Pipes
from paddlecrew.staging.transfer.bootstrap import session_command
from paddlecrew.staging.transfer.endpoints import Session
from paddlecrew.staging.volume import Volume


class Child(Pipes):
    def __init__(self, volume):
        self._volume = volume
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        _, *arguments = session_command(str(volume.root), f"{volume.root}.in-use", volume.idle_seconds)
        self.process = subprocess.Popen([*volume.python, *arguments], stdin=their_in, stdout=their_out)
        os.close(their_in)
        os.close(their_out)
        super().__init__(our_in, our_out)

    def write(self, parts):
        content = b"".join(parts)
        self._volume.up += len(content)
        super().write([self._volume.on_the_way(self, content)])

    def read_into(self, buffer):
        count = super().read_into(buffer)
        self._volume.down += count
        buffer[:count] = self._volume.on_the_way(self, bytes(buffer[:count]))
        return count

    def close(self):
        super().close()
        self.process.wait()


class LocalVolume(Volume):
    """It counts the bytes that go each way, and shows them to `on_the_way`, which may change them or do harm."""

    def __init__(self, root, python=(sys.executable,), idle_seconds=60):
        self.root, self.python, self.idle_seconds = root, python, idle_seconds
        self.up = self.down = 0
        self.children = []
        self.on_the_way = lambda child, content: content
        super().__init__(Session(self._start), str(root))

    def _start(self, breaks):
        self.children.append(Child(self))
        return self.children[-1]


def fill(folder, files):
    """None makes a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (folder / name).mkdir(exist_ok=True)
        else:
            (folder / name).write_bytes(content)
    return folder


def contents(folder, unfinished=True):
    files = [path for path in folder.rglob("*") if unfinished or not path.name.startswith(UNFINISHED)]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}
