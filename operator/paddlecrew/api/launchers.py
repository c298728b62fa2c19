"""Recognises a framework's own launcher in a command, which chooses the default of trainer.processes.

The probe stops a launcher that these patterns miss.
"""

import re

_MODULE = r"(^|\s)-[A-Za-z]*m[\s\\'\"]*({})(?![\w.])"
_PROGRAM = r"(^|[\s/;&|(`]|-c\s+['\"]){}(?![\w./=-])"
_LAUNCHERS = {
    "paddle": _MODULE.format(r"paddle\.distributed\.(fleet\.)?launch") + "|" + _PROGRAM.format("fleetrun"),
    "pytorch": _MODULE.format(r"torch\.distributed\.(run|launch)") + "|" + _PROGRAM.format("torchrun"),
    "mindspore": _PROGRAM.format("msrun"),
}
_COMMENT = re.compile(r"(^|\s)#.*", re.MULTILINE)


def runs_launcher(framework: str, command: list[str]) -> bool:
    return bool(re.search(_LAUNCHERS[framework], " ".join(_COMMENT.sub("", word) for word in command)))
