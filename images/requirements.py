"""Print what the project needs with the given extra, as a requirements file.

An image installs this list rather than pyproject.toml, so that its large layer is rebuilt only when the list changes.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]


def requirements_of(extra: str) -> Iterator[str]:
    for requirement in project["optional-dependencies"][extra]:
        # An extra may name another, which pip would look for on PyPI.
        own = re.fullmatch(r"paddlecrew\[(\w+)\]", requirement)
        yield from requirements_of(own[1]) if own else [requirement]


print(*project["dependencies"], *requirements_of(sys.argv[1]), sep="\n")
