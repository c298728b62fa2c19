"""Print what the project needs with the given extra, as a requirements file.

An image installs this list rather than pyproject.toml, so that its large layer is rebuilt only when the list changes.
"""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
print(*project["dependencies"], *project["optional-dependencies"][sys.argv[1]], sep="\n")
