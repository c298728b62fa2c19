"""Installs into a folder what a list needs and the image lacks.

pip runs in an empty virtual environment that can see the image's packages. So it knows what is there already, and
will not uninstall any of it.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from paddlecrew.agent.environment.packages import SITES
from paddlecrew.protocol.redaction import hide

from .errors import cannot_install, pip_failure
from .image import Image, canonical, unpack
from .local_sources import copy_project
from .requirements import Line

_OPTIONS = "--no-input --no-cache-dir --no-user --compile --no-warn-script-location --progress-bar=off"
_NOT_FOR_PIP = ("PYTHONPATH", "PYTHONPYCACHEPREFIX", "PIP_TARGET", "PIP_ROOT", "PIP_PYTHON", "PIP_LOG", "PIP_QUIET")


class Installer:
    def __init__(self, image: Image, scratch: Path, secrets: set[str]) -> None:
        """`scratch` is an empty folder, off the volume."""
        self._image, self._scratch, self._secrets = image, scratch, secrets
        self._python = scratch / "venv/bin/python"
        self._variables = {name: value for name, value in os.environ.items() if name not in _NOT_FOR_PIP}
        self._variables.update(PYTHONUTF8="1", PYTHONUNBUFFERED="1", PIP_DISABLE_PIP_VERSION_CHECK="1")

    def install(self, lines: list[Line], folder: Path) -> list[str]:
        """Returns the packages, as name==version."""
        if all(line.is_constraint for line in lines):
            return []
        self._make_environment()
        lines = [self._placed(line, index) for index, line in enumerate(lines)]
        preferred = self._image.preferred_versions()
        while True:
            ours = [Line(name + preferred[name], "what fits the image's framework", True) for name in preferred]
            exit_code, output = self._pip(lines + ours, folder)
            if not exit_code:
                return self._settle(folder)
            in_the_way = [name for name in preferred if any(f"(constraint) {name}" in line for line in output)]
            if not in_the_way:
                raise pip_failure(exit_code, output)
            for name in in_the_way:
                print(f"the list needs another {name} than {preferred.pop(name)}, which the image's framework may need")

    def _make_environment(self) -> None:
        venv = self._python.parents[1]
        if subprocess.call([self._image.python, "-I", "-m", "venv", "--without-pip", venv], env=self._variables):
            raise cannot_install(f"{self._image.python} could not make a virtual environment; see `paddlecrew logs`")
        for site in venv.glob(SITES):
            (site / "image.pth").write_text("".join(f"{entry}\n" for entry in self._image.path))
        for settings in Path(self._image.prefix).glob("pip.conf"):
            shutil.copy(settings, venv)

    def _placed(self, line: Line, index: int) -> Line:
        """With its path as a URL, which pip reads in one way whatever characters it has."""
        if not line.local:
            return line
        path, words = line.local
        if path.is_dir() and not line.text.startswith("-"):
            path = copy_project(path, self._scratch / f"project-{index}")
        before, _, after = line.text.partition(words)
        after = re.sub(r"^(\[.*?\])?[\"']", r"\1", after).replace(";", " ; ", 1)
        # pip takes extras after a path, but not after a URL.
        place = str(path) if after.startswith("[") else Path(os.path.abspath(path)).as_uri()
        return Line(before.rstrip("\"'") + place + after, line.origin, line.is_constraint)

    def _spare_pip(self) -> str:
        homes = (Path(self._image.stdlib, "ensurepip/_bundled"), Path("/usr/share/python-wheels"))
        wheel = next((str(wheel) for home in homes for wheel in home.glob("pip-*.whl")), "")
        if not wheel and "pip" not in self._image.versions:
            raise cannot_install(f"the image's {self._image.python} has neither pip nor ensurepip; add one of them")
        return wheel

    def _pip(self, lines: list[Line], folder: Path) -> tuple[int, list[str]]:
        command: list[str | Path] = [self._python, unpack("pip_wrapper.py", self._scratch), self._spare_pip()]
        command += [self._image.kept_names(), "install", *_OPTIONS.split(), "--prefix", folder]
        origins = {}
        for flag in ("-c", "-r"):
            file = self._scratch / f"list{flag}"
            chosen = [line for line in lines if line.is_constraint == (flag == "-c")]
            file.write_text("".join(f"{line.text}\n" for line in chosen), encoding="utf-8")
            command += [flag, file]
            for number, line in enumerate(chosen, 1):
                origins[f"{flag} {file} (line {number})"] = origins[f"line {number} of {file}"] = line.origin
        ours = re.compile(r"-[cr] /.*?/list-[cr] \(line \d+\)|line \d+ of /.*?/list-[cr]")
        copies = re.compile(rf"(file://)?{re.escape(str(self._scratch))}/project-\d+/")
        output = []
        with subprocess.Popen(command, env=self._variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pip:
            try:
                for written in pip.stdout or ():
                    text = ours.sub(lambda found: origins.get(found[0], found[0]), written.decode(errors="replace"))
                    output.append(hide(copies.sub("", text), self._secrets))
                    print(output[-1], end="")
            except BaseException:
                pip.kill()
                raise
        return pip.returncode, output

    def _settle(self, folder: Path) -> list[str]:
        """Makes the folder fit to stand ahead of the image and the standard library on PYTHONPATH."""
        sites, packages = list(folder.glob(SITES)), []
        standard = {name.partition(".")[0] for name in os.listdir(self._image.stdlib)} - {"__pycache__"}
        for path in (path for site in sites for path in list(site.iterdir())):
            name = path.name[:-3] if path.suffix == ".py" else path.name
            is_kept = path.suffix == ".dist-info" and self._image.keeps(name.partition("-")[0])
            # A backport, such as typing or enum34, expects the standard library to outrank it.
            if is_kept or name in standard or name in self._image.frameworks():
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
            elif path.suffix == ".dist-info":
                (path / "direct_url.json").unlink(missing_ok=True)  # It may hold a token.
        for package in metadata.distributions(path=list(map(str, sites))):
            packages.append(f"{canonical(package.metadata['Name'])}=={package.version}")
            for wanted in package.requires or ():
                if "extra" not in wanted and self._image.keeps(Line(wanted, "").name):
                    print(f"not installed, as the image's own is kept: {hide(wanted)} (for {packages[-1]})")
        python = "/usr/bin/env python3" if re.search(r"\s", self._image.python) else self._image.python
        for script in folder.glob("bin/*"):
            if script.is_file() and (content := script.read_bytes()).startswith(b"#!"):
                script.write_bytes(content.replace(bytes(self._python), os.fsencode(python), 1))
        return sorted(packages)
