"""What the image has, and which of it no list may replace."""

from __future__ import annotations

import json
import os
import pkgutil
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .errors import cannot_install

# A folder in site-packages, and the names that bring it. An image that has one of them has them all.
_KEPT = {
    "paddle": r"paddle(paddle(-\w+)?)?",
    "torch": "torch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "mindspore": "mindspore(-gpu|-ascend)?",
}
_CUDA_LIBRARY = r"nvidia-.+-cu\d+"


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def unpack(program: str, folder: Path) -> Path:
    (folder / program).write_bytes(pkgutil.get_data(__name__, program) or b"")
    return folder / program


@dataclass(frozen=True)
class Image:
    python: str
    prefix: str
    stdlib: str
    # Where its packages are.
    path: list[str]
    versions: dict[str, str]
    # Of its content, so that a tag that has moved is another image.
    digest: str

    @classmethod
    def inspect(cls, python: str, python_path: str, scratch: Path) -> Image:
        program, variables = unpack("list_packages.py", scratch), {**os.environ, "PYTHONPATH": python_path}
        done = subprocess.run([python, program], env=variables, capture_output=True, text=True, errors="replace")
        if done.returncode:
            last = "".join(done.stderr.splitlines()[-1:])
            raise cannot_install(f"{python} could not list its packages, which takes Python 3.8 or later: {last}")
        found = json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"python"')))
        found["versions"] = {canonical(name): version for name, version in found["versions"].items()}
        # pip hides these from a build, which still needs the standard library.
        others = rf"{re.escape(found['stdlib'])}|{re.escape(str(scratch.resolve()))}|.*/(lib-dynload|python\d+\.zip)"
        found["path"] = [entry for entry in found["path"] if not re.fullmatch(others, entry)]
        return cls(**found)

    def frameworks(self) -> dict[str, str]:
        """For each folder that is kept, the package that it comes from."""
        return {folder: name for folder in _KEPT for name in self.versions if re.fullmatch(_KEPT[folder], name)}

    def kept_names(self) -> str:
        """A pattern for canonical names."""
        frameworks = [_KEPT[folder] for folder in self.frameworks()]
        return "|".join(frameworks + [name for name in self.versions if frameworks and re.match(_CUDA_LIBRARY, name)])

    def keeps(self, name: str) -> bool:
        return bool(name and re.fullmatch(self.kept_names(), canonical(name)))

    def preferred_versions(self) -> dict[str, str]:
        """The versions that fit the framework's binaries, for a list that leaves the choice open."""
        preferred: dict[str, str] = {}
        # Before 20.3, pip lets a constraint overrule what a package needs.
        if re.match(r"(1?\d|20\.[012])(\.|$)", self.versions.get("pip") or ""):
            return preferred
        if self.frameworks() and (numpy := re.match(r"\d+", self.versions.get("numpy") or "")):
            preferred["numpy"] = f"<{int(numpy[0]) + 1}"
        if torch := re.match(r"2\.(\d+)", self.versions.get("torch") or ""):
            preferred.update(torchvision=f"==0.{int(torch[1]) + 15}.*", torchaudio=f"=={torch[0]}.*")
        return {name: preferred[name] for name in preferred if not self.keeps(name)}
