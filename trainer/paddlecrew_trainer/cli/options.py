"""The options of `paddlecrew-train`, and the parser that all three commands use."""

import argparse
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import Listing
from paddlecrew_trainer.settings import Settings

_ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Parser(argparse.ArgumentParser):
    aliases: Mapping[str, str] = {}

    def error(self, message: str) -> NoReturn:
        raise TrainerError("BadArguments", f"{message}; see {self.prog} --help")

    def for_each(self, recipes: Mapping[str, Listing]) -> Iterator[tuple["Parser", Listing]]:
        commands = self.add_subparsers(dest="recipe", required=True, title="recipes")
        for name, listing in recipes.items():
            command = commands.add_parser(name, help=listing.summary, description=listing.summary, allow_abbrev=False)
            command.aliases = listing.aliases
            yield command, listing

    def add(self, name: str, meaning: str, default: object, **details: Any) -> None:
        """Scripts written for other trainers spell options with underscores, and switches as `--switch=1`."""
        if isinstance(default, bool):
            details |= {"type": _yes_or_no, "nargs": "?", "const": True, "metavar": "0|1"}
        names = [name, *(alias for alias, meant in self.aliases.items() if meant == name)]
        meaning = meaning.replace("%", "%%") + ("" if default is None else " (default: %(default)s)")
        action = self.add_argument(*names, default=default, help=meaning, **details)
        if hidden := {"--" + each[2:].replace("-", "_") for each in names} - set(names):
            # The same action, so that either spelling satisfies `required`, and help lists only one.
            self._option_string_actions.update(dict.fromkeys(hidden, action))

    def add_fields(self, options: type | None, /, **defaults: object) -> None:
        """Adds those of a dataclass that are declared with `option`."""
        for field in dataclasses.fields(options) if options else ():
            if field.metadata:
                default = defaults.get(field.name, field.default)
                self.add("--" + field.name.replace("_", "-"), default=default, **field.metadata)


def take_own(values: dict[str, Any], options: type | None) -> Any:
    """Moves a recipe's own options out of the parsed values."""
    return options and options(**{field.name: values.pop(field.name) for field in dataclasses.fields(options)})


def _yes_or_no(text: str) -> bool:
    if text.lower() not in _ANSWERS:
        raise argparse.ArgumentTypeError(f"{text!r} is not 0 or 1")
    return _ANSWERS[text.lower()]


def parse_settings(arguments: Sequence[str], environ: Mapping[str, str], recipes: Mapping[str, Listing]) -> Settings:
    parser = Parser(
        prog="paddlecrew-train",
        description="Train a model: alone, collectively or against parameter servers, as the environment says.",
    )
    for command, listing in parser.for_each(recipes):
        command.add("--data", listing.data, None, type=Path, required=True, metavar="PATH")
        command.add_fields(listing.options)
        defaults = vars(listing) | {"passes": environ.get("PASSES") or listing.passes, "cache": _cache(environ)}
        command.add_fields(Settings, **defaults, output=environ.get("OUTPUT_DIR") or "output")
    values = vars(parser.parse_args(arguments))
    own = take_own(values, recipes[values["recipe"]].options)
    settings = Settings(**values, own=own)
    if settings.start_passes and not settings.start_from:
        parser.error("--start-passes counts the passes of the model given as --start-from, and none is given")
    if settings.start_passes >= settings.passes:
        parser.error(f"--passes is {settings.passes}, which includes the {settings.start_passes} of --start-passes")
    return settings


def _cache(environ: Mapping[str, str]) -> str:
    home = os.path.expanduser("~")
    root = environ.get("DATA_DIR") or (home if os.access(home, os.W_OK) else tempfile.gettempdir())
    return f"{root}/.cache/paddlecrew"
