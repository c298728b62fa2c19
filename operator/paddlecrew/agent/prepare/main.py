"""The prepare step's one process: it installs the requirements, and runs the prepare command."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddlecrew.agent.environment.expansion import expand
from paddlecrew.agent.environment.packages import CHOICE, RECORD, Packages
from paddlecrew.agent.probe.paths import refresh
from paddlecrew.agent.process.spawning import diagnose_start_error
from paddlecrew.agent.storage.health import storage_fault
from paddlecrew.protocol.messages import Diagnosis
from paddlecrew.protocol.redaction import hide, secrets_in
from paddlecrew.protocol.settings import INSTALLING, PREPARED, Settings

from .cache import provide
from .errors import StepError, cannot_install
from .image import Image
from .installer import Installer
from .local_sources import digest_of
from .locks import repeating
from .requirements import Requirements
from .working_folder import WorkingFolder

# The command or its script was not found.
_HOPELESS = (0, 2, 126, 127)


class PrepareStep:
    def __init__(self, settings: Settings, scratch: Path, python_path: str, platform: str) -> None:
        """`python_path` and `platform` are the agent's, as they will be in the trainers' pods."""
        self._settings, self._scratch, self._platform = settings, scratch, platform
        self._inherited = {**os.environ, "PYTHONPATH": python_path}
        self._data = Path(os.environ["DATA_DIR"])
        self._directory = self._data / settings.working_dir if settings.working_dir else Path.cwd()
        self._packages = Packages(scratch)
        self._images: dict[str, Image] = {}
        self._key = ""

    def run(self, command: list[str]) -> None:
        name = self._settings.working_dir
        refresh(f"{self._directory}/.")
        if command and name:
            self._run_in(WorkingFolder(self._data, name, command, self._settings.lineage), command)
        elif command:
            self._run_plainly(command)
        if not self._directory.is_dir():
            raise StepError(Diagnosis("MissingData", f"spec.volume.workingDir: the volume has no folder {name}", False))
        self._install(last=True)

    def _run_in(self, folder: WorkingFolder, command: list[str]) -> None:
        with folder.claimed() as makes_it:
            if makes_it:
                self._install(last=False)
                os.chdir(self._data)
                exit_code, last_words = _run_and_listen(self._start(command, subprocess.PIPE))
                if not folder.path.is_dir():
                    lack = f"spec.volume.workingDir: the volume has no folder {folder.name}"
                    how = f" (exit code {exit_code}): {last_words}" if exit_code else ""
                    message = f"{lack}, and the prepare command did not make it{how}"
                    raise StepError(Diagnosis("MissingData", hide(message), exit_code not in _HOPELESS), exit_code or 1)
                if exit_code and folder.is_made_already(last_words):
                    print(f"the same command has made {folder.name} before, so the job goes on with that")
                elif exit_code:
                    raise subprocess.CalledProcessError(exit_code, command)
                return
        self._run_plainly(command)

    def _run_plainly(self, command: list[str]) -> None:
        os.chdir(self._directory)
        if not self._settings.installs:
            # With nothing more to do, the command takes this process, as in a job that has no working folder.
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            with _refusing(command):
                os.execvpe(command[0], command, self._variables())
        self._install(last=False)
        if exit_code := self._start(command, None).wait():
            raise subprocess.CalledProcessError(exit_code, command)

    def _variables(self) -> dict[str, str]:
        paths = self._packages.search_paths(self._inherited, self._directory if self._settings.working_dir else None)
        return {**os.environ, **paths, **({"PWD": os.getcwd()} if self._settings.working_dir else {})}

    def _start(self, command: list[str], output: int | None) -> subprocess.Popen[bytes]:
        if self._settings.installs:
            _report(**{INSTALLING: 0})
        with _refusing(command):
            return subprocess.Popen(command, env=self._variables(), stdout=output, stderr=subprocess.STDOUT)

    def _install(self, last: bool) -> None:
        """Before the command, with as much of the list as exists. After it, with the list as the command left it."""
        if not self._settings.installs:
            return
        os.chdir(self._directory if self._directory.is_dir() else self._data)
        wanted = Requirements(self._directory, self._settings.requirements, self._settings.pip)
        if last and wanted.missing:
            staged = "" if self._settings.working_dir else "; send your code along with `submit --code`"
            raise cannot_install(hide(wanted.missing[0], wanted.secrets) + staged)
        try:
            if wanted.lines or last:
                self._provide(wanted)
        except StepError:
            if not wanted.missing:
                raise
            print("the list is not complete yet, so the prepare command runs first")

    def _image(self) -> Image:
        """As it was before the command, whose own changes to it do not reach the ranks."""
        python = shutil.which(expand(self._settings.python, os.environ)) or "python3"
        if python not in self._images:
            with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
                self._images[python] = Image.inspect(python, self._inherited["PYTHONPATH"], Path(scratch))
        return self._images[python]

    def _provide(self, wanted: Requirements) -> None:
        addresses = [word for name, value in os.environ.items() if _has_addresses(name) for word in value.split()]
        addresses += [word for line in wanted.lines if line.text.startswith("-") for word in line.text.split()]
        image, secrets = self._image(), wanted.secrets | secrets_in(addresses)
        lines = [line for line in wanted.lines if not image.keeps(line.name)]
        # Without credentials, so that a new token costs no new install.
        parts = [(hide(line.text), line.is_constraint, line.local and digest_of(line.local[0])) for line in lines]
        key = hashlib.sha256(ascii([image.digest, parts]).encode()).hexdigest()[:16]
        if key == self._key:
            return
        for name in image.frameworks().values():
            print(f"keeping the image's {name} {image.versions[name]}")
        for line in (line for line in wanted.lines if image.keeps(line.name)):
            print(f"not installed, as the image's own is kept: {hide(line.text, secrets)} ({line.origin})")

        def install(folder: Path) -> list[str]:
            self._packages.hold(folder)
            with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
                return Installer(image, Path(scratch), secrets).install(lines, folder)

        with _installing():
            folder = provide(self._data, key, install)
        self._packages.use(folder)
        packages = json.loads((folder / RECORD).read_bytes())["packages"]
        choice = {"folder": folder.name, "platform": self._platform, "packages": packages}
        Path(os.environ["OUTPUT_DIR"], CHOICE).write_text(json.dumps(choice, indent=1))
        self._key = key


def _has_addresses(variable: str) -> bool:
    return variable.startswith("PIP_") or variable.upper().endswith("_PROXY")


@contextmanager
def _refusing(command: list[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise StepError(*diagnose_start_error(error, command[0], Path.cwd())) from None


def _run_and_listen(process: subprocess.Popen[bytes]) -> tuple[int, str]:
    """Its exit code and last line. What it leaves running may hold the pipe, and is not waited for."""
    last: deque[bytes] = deque(maxlen=8)

    def copy() -> None:
        while process.stdout and (chunk := os.read(process.stdout.fileno(), 1 << 16)):
            last.append(chunk)
            os.write(1, chunk)

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    process.wait()
    thread.join(5)
    return process.returncode, "".join(b"".join(list(last)).decode(errors="replace").strip().splitlines()[-1:])[:400]


def _report(**line: object) -> None:
    with suppress(OSError), open(os.environ["PADDLECREW_PROGRESS"], "a") as file:
        print(json.dumps(line), file=file)


@contextmanager
def _installing() -> Iterator[None]:
    """A long download or build is silent, but no stall. One that is stopped clears up after itself."""
    _report(**{INSTALLING: 1})
    # Jobs that run as another user share the volume's group.
    umask, handler = os.umask(0o002), signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with repeating(1, lambda: _report(**{INSTALLING: 1})):
            yield
    finally:
        os.umask(umask)
        signal.signal(signal.SIGTERM, handler)


def main(settings: str, scratch: str, python_path: str, platform: str) -> None:
    command = [] if os.environ.pop(PREPARED, "") else sys.argv[1:]
    try:
        try:
            PrepareStep(Settings(**json.loads(settings)), Path(scratch), python_path, platform).run(command)
        except OSError as error:
            raise StepError(storage_fault(error)) from None
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode if error.returncode > 0 else 128 - error.returncode)
    except StepError as error:
        print(error.diagnosis.message)
        _report(error=vars(error.diagnosis))
        sys.exit(error.exit_code if error.exit_code > 0 else 128 - error.exit_code)
