"""Runs paddlecrew in the test's own process, which spares each command its imports."""

import shlex

from typer.testing import CliRunner

from paddlecrew.cli.main import app


def paddlecrew(line, *more, code=0):
    result = CliRunner().invoke(
        app, [*shlex.split(line), *map(str, more)], prog_name="paddlecrew", catch_exceptions=False
    )
    assert result.exit_code == code, result.output
    return result
