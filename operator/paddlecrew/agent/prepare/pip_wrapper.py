"""Run by the installer's Python: pip, for which no package depends on the image's framework.

The arguments are a wheel of pip, for an image that has none, the pattern of the kept names, and then pip's own.
"""

import logging
import re
import runpy
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def _ignore(kept: str) -> None:
    """pip has no option for this, but it passes over a requirement whose marker is false."""
    requirement = import_module("pip._vendor.packaging.requirements").Requirement
    never = import_module("pip._vendor.packaging.markers").Marker("sys_platform == 'the image has it'")
    usual = requirement.__init__

    def parse(self: Any, text: str) -> None:
        usual(self, text)
        if re.fullmatch(kept, re.sub(r"[-_.]+", "-", self.name).lower()):
            self.marker = never

    requirement.__init__ = parse


def _tell_of_refusals() -> None:
    """Unless it is very verbose, pip reports an index that is down or wants a password as one without the package."""
    handler, logger = logging.StreamHandler(sys.stdout), logging.getLogger("pip._internal.index.collector")
    handler.addFilter(lambda record: bool(re.match(r"Could not fetch URL \S+ (?!404)", record.getMessage())))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)


if __name__ == "__main__":
    wheel, kept = sys.argv.pop(1), sys.argv.pop(1)
    if not find_spec("pip"):
        sys.path.insert(0, wheel)
    _ignore(kept)
    _tell_of_refusals()
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
