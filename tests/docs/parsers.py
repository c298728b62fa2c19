"""Gives a command line to its program's own parser, and stops before the command would act."""

import contextlib
import io
import re
import subprocess
from functools import cache
from importlib.util import find_spec
from unittest import mock

from typer.core import TyperCommand

from paddlecrew.cli import main as paddlecrew
from paddlecrew.cli.paddlecloud import main as paddlecloud
from paddlecrew_trainer.cli import predict
from paddlecrew_trainer.cli.options import Parser, parse_settings
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes import RECIPES
from paddlecrew_trainer.speech import main as speech
from tests.jobs import ROOT


class _Accepted(BaseException):
    """No handler of errors catches it."""


def _paddlecrew(words):
    # Parsing alone would act on this one.
    words = ["--help" if word == "--install-completion" else word for word in words]
    with mock.patch.object(TyperCommand, "invoke", side_effect=_Accepted):
        return paddlecrew.app(words, prog_name="paddlecrew")


def _paddlecloud(words):
    with mock.patch.object(paddlecloud, "Client", side_effect=_Accepted):
        return paddlecloud.run(words)


def _train(words):
    try:
        parse_settings(words, {}, RECIPES)
    except TrainerError as error:
        return error


def _argparse(main):
    def parse(self, *arguments):
        real(self, *arguments)
        raise _Accepted

    def run(words):
        with mock.patch.object(Parser, "parse_args", parse):
            return main(words)

    real = Parser.parse_args
    return run


@cache
def _targets():
    database = subprocess.run(["make", "-pqR", "Makefile"], cwd=ROOT, capture_output=True, text=True).stdout
    return set(re.findall(r"(?<!# Not a target:\n)^([\w-]+):(?!=)", database, re.MULTILINE))


def _make(words):
    missing = [word for word in words if "=" not in word and word not in _targets()]
    return missing and f"no target {missing[0]}"


def _python(words):
    return words[0] == "-m" and words[1].startswith("paddlecrew") and not find_spec(words[1]) and "no such module"


PROGRAMS = {
    "paddlecrew": _paddlecrew,
    "paddlecloud": _paddlecloud,
    "paddlecrew-train": _train,
    "paddlecrew-predict": _argparse(predict.main),
    "paddlecrew-speech": _argparse(speech.main),
    "make": _make,
    "python": _python,
}


def refusal(command):
    """What the program says against the line. Nothing if it accepts it, or is not ours."""
    program, *words = command
    if program not in PROGRAMS:
        return "no such program" if program.startswith(("paddlecrew", "paddlecloud")) else ""
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        try:
            failure = PROGRAMS[program](words)
        except SystemExit as end:
            failure = end.code
        except _Accepted:
            failure = None
    return (said.getvalue() or str(failure)) if failure else ""
