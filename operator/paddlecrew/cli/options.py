"""What several commands share: kubectl's flags, other options, and errors as a line and an exit code."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any, Concatenate, Literal

import typer

from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError, PaddlecrewError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?)(ms|s|m|h|d)"

Format = Literal["json", "yaml"]


def _job_names(ctx: typer.Context, incomplete: str) -> list[str]:
    flags = ctx.params
    try:
        jobs = Client(flags.get("namespace"), context=flags.get("context"), kubeconfig=flags.get("kubeconfig")).list()
    except PaddlecrewError:
        return []
    return [job.metadata.name for job in jobs if job.metadata.name.startswith(incomplete)]


# Each command's own text describes its arguments.
_JOB = typer.Argument(metavar="JOB", autocompletion=_job_names, hidden=True)
JobName = Annotated[str, _JOB]
JobNames = Annotated[list[str] | None, _JOB]
Selector = Annotated[
    str | None, typer.Option("--selector", "-l", metavar="LABELS", help="Jobs with these labels, as in sweep=lr.")
]
Everything = Annotated[bool, typer.Option("--all", help="Every job in the namespace.")]
Output = Annotated[Format | None, typer.Option("--output", "-o", metavar="json|yaml", help="Print the resource.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="PATH=VALUE", help="Set any field, as in trainer.memory=64Gi, args[1]=0.1 or env.LR=0.1."
    ),
]
Wait = Annotated[bool, typer.Option("--wait", "-w", help="Follow its output, and exit with its result.")]
GoneClaim = Annotated[str, typer.Option("--claim", metavar="NAME", help="Where to look for a job that is gone.")]


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def seconds(text: str) -> float:
    """As kubectl writes a time. A bare number is seconds."""
    spans = f"{text}s" if text[-1:].isdigit() and not re.search("[a-z]", text) else text
    if not re.fullmatch(f"(?:{_SPAN})+", spans, re.ASCII):
        raise InvalidError(f"--timeout: {text!r} is no time, such as 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, spans))


def check_choice(names: list[str] | None, selector: str | None, everything: bool) -> None:
    # An empty selector, as from an unset variable, would match every job.
    if bool(names) + bool(selector and selector.strip()) + everything != 1:
        raise InvalidError("say which jobs, in one way: by name, with -l, or with --all")


def changes_from(settings: list[str] | None) -> dict[str, Any]:
    from paddlecrew.client.jobs.overrides import parse_change

    return dict(map(parse_change, settings or []))


_FLAGS = {
    "namespace": typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's."),
    "context": typer.Option("--context", metavar="NAME", help="The kubeconfig context to use."),
    "kubeconfig": typer.Option("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, or ~/.kube/config."),
}


def on_cluster(command: Callable[Concatenate[Client, ...], None]) -> Callable[..., None]:
    """Gives a command -n, --context and --kubeconfig in place of its first parameter, a Client."""

    @functools.wraps(command)
    def run(namespace: str | None, context: str | None, kubeconfig: str | None, **arguments: Any) -> None:
        try:
            with Client(namespace, context=context, kubeconfig=kubeconfig) as client:
                command(client, **arguments)
        except PaddlecrewError as error:
            print(f"error: {error}", file=sys.stderr)
            raise typer.Exit(error.exit_code) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            print(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", file=sys.stderr)
            raise typer.Exit(1) from None

    parameters = list(inspect.signature(command).parameters.values())[1:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, flag])
        for name, flag in _FLAGS.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
