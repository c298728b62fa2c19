"""Recognises a framework's own launcher in a command, which chooses the default of trainer.processes, and its options.

The probe stops a launcher that these patterns miss.
"""

import re
from typing import NamedTuple

_MODULE = r"(^|\s)-[A-Za-z]*m[\s\\'\"]*({})(?![\w.])"
_PROGRAM = r"(^|[\s/;&|(`]|-c\s+['\"]){}(?![\w./=-])"
_LAUNCHERS = {
    "paddle": _MODULE.format(r"paddle\.distributed\.(fleet\.)?launch") + "|" + _PROGRAM.format("fleetrun"),
    "pytorch": _MODULE.format(r"torch\.distributed\.(run|launch)") + "|" + _PROGRAM.format("torchrun"),
    "mindspore": _PROGRAM.format("msrun"),
}
_COMMENT = re.compile(r"(^|\s)#.*", re.MULTILINE)
# These say where the other pods are, or restart the workers of one pod alone.
PLACING_OPTIONS = {
    "paddle": ("master", "nnodes", "rank", "ips", "host", "np", "elastic_server"),
    "pytorch": (
        *("nnodes", "node_rank", "master_addr", "master_port", "max_restarts"),
        *("rdzv_backend", "rdzv_endpoint", "rdzv_id", "rdzv_conf"),
    ),
}
# All other options of the launchers take a value.
_SWITCH = re.compile(r"-m|--(standalone|module|no.python|run.path|use.env|virtual.local.rank)")


class LauncherWords(NamedTuple):
    """Places in a command."""

    launcher: range
    options: list[range]
    script: int


def runs_launcher(framework: str, command: list[str]) -> bool:
    return bool(re.search(_LAUNCHERS[framework], " ".join(_COMMENT.sub("", word) for word in command)))


def launcher_options(framework: str, command: list[str]) -> LauncherWords | None:
    """None unless the launcher is a word of its own, as it is not in a shell line."""
    at = next((at for at in range(len(command)) if runs_launcher(framework, command[max(at - 1, 0) : at + 1])), None)
    if at is None or len(command[at].split()) > 1:
        return None
    launcher = range(at if runs_launcher(framework, [command[at]]) else at - 1, at + 1)
    options, at = [], at + 1
    while at < len(command) and re.match("--?[a-z]", word := command[at]):
        stands_alone = "=" in word or _SWITCH.fullmatch(word) or re.match("-[a-z].", word)
        options.append(range(at, min(at + (1 if stands_alone else 2), len(command))))
        at = options[-1].stop
    return LauncherWords(launcher, options, at)


def places_pods(framework: str, option: str) -> bool:
    """The launchers take any start of an option's name, and dashes as well as underscores."""
    name = option.partition("=")[0].removeprefix("--").replace("-", "_")
    return any(each.startswith(name) for each in PLACING_OPTIONS[framework])
