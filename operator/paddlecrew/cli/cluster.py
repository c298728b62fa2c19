"""What the commands that reach a cluster share: kubectl's flags, and errors as a line and an exit code."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any, Concatenate

import typer

from paddlecrew.client.client import Client
from paddlecrew.client.errors import PaddlecrewError

_FLAGS = {
    "namespace": typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's."),
    "context": typer.Option("--context", metavar="NAME", help="The kubeconfig context to use."),
    "kubeconfig": typer.Option("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, or ~/.kube/config."),
}


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except PaddlecrewError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        print(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", file=sys.stderr)
        raise typer.Exit(1) from None


def on_cluster(command: Callable[Concatenate[Client, ...], None]) -> Callable[..., None]:
    """Gives a command -n, --context and --kubeconfig in place of its first parameter, a Client."""

    @functools.wraps(command)
    def run(namespace: str | None, context: str | None, kubeconfig: str | None, **arguments: Any) -> None:
        with reporting_errors(), closing(Client(namespace, context=context, kubeconfig=kubeconfig)) as client:
            command(client, **arguments)

    parameters = list(inspect.signature(command).parameters.values())[1:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, flag])
        for name, flag in _FLAGS.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
