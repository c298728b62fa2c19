"""The table of commands, and their flags. A wrong flag or command exits with 2, and any other failure with 1."""

import gc
import os
import sys
from importlib import import_module
from typing import Any, NamedTuple

from paddlecrew.client.client import Client
from paddlecrew.client.errors import PaddlecrewError

_TRUTHS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "FALSE", "False"), False
)
_MANY = sys.maxsize


class Flag(NamedTuple):
    kind: type
    default: Any
    help: str


class UsageError(Exception):
    """Without a text, help was asked for."""


def parse(flags: dict[str, Flag], words: list[str]) -> tuple[dict[str, Any], list[str]]:
    """As Go programs do: one dash or two, with or without =, and only before the first other argument."""
    values, rest = {name: flag.default for name, flag in flags.items()}, list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        if (word := rest.pop(0)) == "--":
            break
        name, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
        if name not in flags:
            raise UsageError("" if name in ("h", "help") else f"there is no flag -{name}")
        kind = flags[name].kind
        if not equals and kind is not bool and not rest:
            raise UsageError(f"-{name} needs a value")
        if not equals:
            text = "true" if kind is bool else rest.pop(0)
        try:
            values[name] = _TRUTHS[text] if kind is bool else kind(text)
        except (KeyError, ValueError):
            raise UsageError(
                f"-{name} must be {'true or false' if kind is bool else 'a whole number'}, not {text!r}"
            ) from None
    return values, rest


def describe(flags: dict[str, Flag]) -> str:
    rows = [
        (f"-{name}", f"{flag.help} (default {flag.default})" if flag.default else flag.help)
        for name, flag in flags.items()
    ]
    return "".join(f"\n  {name:<16}{text}" for name, text in rows)


class Command(NamedTuple):
    module: str
    usage: str
    summary: str
    arguments: range
    flags: dict[str, Flag]


SUBMIT_FLAGS = {
    "jobname": Flag(str, "paddle-cluster-job", "the job's name"),
    "entry": Flag(str, "", "the shell line that each pod runs"),
    "image": Flag(str, "", "the image (default: the chart's trainer image)"),
    "registry": Flag(str, "", "the Secret for pulling it"),
    "parallelism": Flag(int, 1, "trainer pods"),
    "cpu": Flag(int, 1, "cores for each trainer"),
    "gpu": Flag(int, 0, "GPUs for each trainer"),
    "memory": Flag(str, "1Gi", "memory for each trainer"),
    "pservers": Flag(int, None, "0: one for each trainer (default 0; none for one trainer)"),
    "collective": Flag(bool, False, "no pservers, however many trainers"),
    "pscpu": Flag(int, 1, "cores for each pserver"),
    "psmemory": Flag(str, "1Gi", "memory for each pserver"),
    "passes": Flag(int, 1, "given as PADDLE_INIT_NUM_PASSES and PASSES"),
    "faulttolerant": Flag(bool, False, "restart up to three times after a failure"),
    "min_instance": Flag(int, 0, "run with as few trainers as this"),
    "max_instance": Flag(int, 0, "and with as many as this, in place of -parallelism"),
    "topology": Flag(str, "", "given as TOPOLOGY"),
}
_RECURSIVE = {"r": Flag(bool, False, "with all that is in a folder")}
_COPYING = {"v": Flag(bool, False, "no effect"), "chunksize": Flag(int, 0, "no effect")}
_LOGS = {"n": Flag(int, 10, "the last lines of each worker; 0: all"), "w": Flag(str, "", "only this worker")}
_COMMANDS = {
    "submit": Command("submit", "[flags] PACKAGE", "Upload a folder, and run -entry in it.", range(1, 2), SUBMIT_FLAGS),
    "get": Command("jobs", "jobs|workers JOB|quota", "List them.", range(1, 3), {"a": Flag(bool, False, "no effect")}),
    "logs": Command("jobs", "[-n 10] [-w WORKER] JOB", "Print a job's last lines.", range(1, 2), _LOGS),
    "kill": Command("jobs", "[-rm] JOB", "Stop a job.", range(1, 2), {"rm": Flag(bool, False, "and remove it")}),
    "file": Command("files", "put|get SRC DST, or ls PATH", "Upload, download or list files.", range(2, 4), {}),
    "ls": Command("files", "[-r] PATH...", "List files; exit 1 if a path is missing.", range(1, _MANY), _RECURSIVE),
    "cp": Command("files", "SRC... DST", "Copy to, from or within /pfs.", range(2, _MANY), _COPYING),
    "rm": Command("files", "[-r] PATH...", "Remove files.", range(1, _MANY), _RECURSIVE),
    "mkdir": Command("files", "PATH...", "Make folders.", range(1, _MANY), {}),
}


def _help(name: str = "") -> str:
    if command := _COMMANDS.get(name):
        return f"Usage: paddlecloud {name} {command.usage}\n\n{command.summary}\n{describe(command.flags)}".rstrip()
    rows = "".join(f"\n  {f'{name} {each.usage}':<34}{each.summary}" for name, each in _COMMANDS.items())
    where = "It works in the namespace of your kubeconfig, whose claim training-data is /pfs."
    return f"Usage: paddlecloud COMMAND [flags] [arguments]\n\n{where}\n{rows}"


def run(words: list[str]) -> int:
    name, *rest = words or [""]
    if name in ("help", "-h", "-help", "--help"):
        print(_help(*rest[:1]))
        return 0
    try:
        if not (command := _COMMANDS.get(name)):
            raise UsageError(f"there is no command {name}" if name else "a command is needed")
        flags, arguments = parse(command.flags, rest)
    except UsageError as error:
        print(f"error: {error}\n{_help(name)}" if str(error) else _help(name), file=sys.stderr if str(error) else None)
        return 2 if str(error) else 0
    if len(arguments) not in command.arguments:
        print(f"error: wrong number of arguments; flags go before them\n{_help(name)}", file=sys.stderr)
        return 1
    try:
        with Client() as client:
            getattr(import_module(f"{__package__}.{command.module}"), name)(client, flags, *arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (PaddlecrewError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def main() -> None:
    gc.set_threshold(100_000)
    try:
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
