"""What the command lines of `paddlecrew-train` and `paddlecrew-predict` share."""

import argparse
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import Listing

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

    def add_own(self, options: type | None) -> None:
        for field in dataclasses.fields(options) if options else ():
            self.add("--" + field.name.replace("_", "-"), default=field.default, **field.metadata)


def take_own(values: dict[str, Any], options: type | None) -> Any:
    """Moves a recipe's own options out of the parsed values."""
    return options and options(**{field.name: values.pop(field.name) for field in dataclasses.fields(options)})


def _yes_or_no(text: str) -> bool:
    if text.lower() not in _ANSWERS:
        raise argparse.ArgumentTypeError(f"{text!r} is not 0 or 1")
    return _ANSWERS[text.lower()]
