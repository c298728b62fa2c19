"""paddlecrew template."""

from importlib.resources import files
from typing import Annotated

import typer


def template(name: Annotated[str, typer.Argument(metavar="NAME", help="The template, such as mnist.")]) -> None:
    """Print a job template."""
    templates = {entry.name.removesuffix(".yaml"): entry for entry in files("paddlecrew_jobs").iterdir()}
    if name not in templates:
        raise typer.BadParameter(f"the templates are {', '.join(sorted(templates))}", param_hint="NAME")
    typer.echo(templates[name].read_text(encoding="utf-8"), nl=False)
