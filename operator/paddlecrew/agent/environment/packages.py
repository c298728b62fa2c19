"""How a pod finds the packages that the prepare step has installed for its job."""

from __future__ import annotations

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from paddlecrew.agent.probe.paths import refresh
from paddlecrew.protocol.messages import GONE, Diagnosis

# On the volume, with a folder for each install. Its record comes last and goes first, so only a whole one has it.
CACHE, RECORD = "cache/requirements", "installed.json"
# A file in that folder, which every pod that uses the install keeps touching.
USED, IDLE_SECONDS = "used", 300
# In the output folder: which install is the job's.
CHOICE = "logs/prepare-0/requirements.json"
SITES = "lib*/python*/site-packages"
PLATFORM = f"Python {sys.version_info[0]}.{sys.version_info[1]} on {os.uname().machine}"

# Python reads .pth files only in a site folder. The probe runs this, and this the image's own sitecustomize.
_HOOK = """\
import os, site, sys
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
for folder in {sites!a}:
    if "/python%d.%d/" % sys.version_info[:2] in folder:
        site.addsitedir(folder)
    elif folder in sys.path:
        sys.path.remove(folder)
hook = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
finally:
    sys.modules.setdefault("sitecustomize", hook)
"""


class Packages:
    def __init__(self, scratch: Path) -> None:
        self._site, self._hook = scratch / "site", scratch / "packages"
        self._folder: Path | None = None
        self._sites: list[str] = []
        self._leave = threading.Event()

    def activate(self, data: Path, output: Path) -> Diagnosis | None:
        """Uses the job's install, or says why not."""
        refresh(str(output / CHOICE))
        with suppress(FileNotFoundError, ValueError):
            choice = json.loads((output / CHOICE).read_bytes())
            self._folder = data / CACHE / choice["folder"]
            if choice["platform"] != PLATFORM:
                message = f"the requirements were installed for {choice['platform']}, but this pod has {PLATFORM}"
                return Diagnosis("RequirementsFailed", f"{message}; give all roles one image and kind of node", False)
        if not self._folder or not reserve(self._folder):
            return Diagnosis(GONE, f"the job's packages are no longer in {CACHE}, and must be installed again")
        self.use(self._folder)
        return None

    def use(self, folder: Path) -> None:
        self._sites = sorted(str(site) for site in folder.glob(SITES))
        self._hook.mkdir(exist_ok=True)
        (self._hook / "sitecustomize.py").write_text(_HOOK.format(sites=self._sites))
        self.hold(folder)

    def hold(self, folder: Path) -> None:
        """Keeps the folder from being cleared away, for as long as this process lives or until it holds another."""
        self._leave.set()
        self._folder, self._leave = folder, threading.Event()

        def keep_touching(leave: threading.Event) -> None:
            while not leave.wait(IDLE_SECONDS / 10):
                touch(folder)

        touch(folder)
        threading.Thread(target=keep_touching, args=(self._leave,), daemon=True).start()

    def search_paths(self, inherited: dict[str, str], directory: Path | None) -> dict[str, str]:
        """The job's own code outranks its packages, and they outrank the image's."""
        path = (self._site, self._sites and self._hook, directory, *self._sites, inherited.get("PYTHONPATH"))
        paths = {"PYTHONPATH": ":".join(str(entry) for entry in path if entry)}
        if self._folder and self._sites:
            paths["PATH"] = f"{self._folder}/bin:{inherited.get('PATH', os.defpath)}"
        return paths


def touch(folder: Path) -> None:
    """By a write, since Path.touch does nothing, and says nothing, where a volume refuses to set times."""
    with suppress(OSError):
        (folder / USED).write_bytes(b"\n")


def reserve(folder: Path) -> bool:
    """Whether the install is whole. If so, nothing removes it for IDLE_SECONDS."""
    refresh(str(folder / RECORD))
    touch(folder)
    try:
        (folder / RECORD).open("rb").close()
    except FileNotFoundError:
        return False
    return True
