"""The options of `paddlecrew-train`, and the parser that all three commands use."""

import argparse
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, WHOLE, Listing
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


def parse_settings(arguments: Sequence[str], environ: Mapping[str, str], recipes: Mapping[str, Listing]) -> Settings:
    parser = Parser(
        prog="paddlecrew-train",
        description="Train a model: alone, collectively or against parameter servers, as the environment says.",
    )
    for command, listing in parser.for_each(recipes):
        _add_places(command, listing, environ)
        command.add_own(listing.options)
        _add_learning(command, listing, environ)
        _add_running(command, listing)
    values = vars(parser.parse_args(arguments))
    own = take_own(values, recipes[values["recipe"]].options)
    settings = Settings(**values, own=own)
    if settings.start_passes and not settings.start_from:
        parser.error("--start-passes counts the passes of the model given as --start-from, and none is given")
    if settings.start_passes >= settings.passes:
        parser.error(f"--passes is {settings.passes}, which includes the {settings.start_passes} of --start-passes")
    return settings


def _add_places(parser: Parser, listing: Listing, environ: Mapping[str, str]) -> None:
    add, folder = parser.add, {"type": lambda text: Path(text).absolute(), "metavar": "DIR"}
    add("--data", listing.data, None, type=Path, required=True, metavar="PATH")
    output = environ.get("OUTPUT_DIR") or "output"
    add("--output", "the folder for checkpoints and the model; $OUTPUT_DIR if set", output, **folder)
    add("--cache", "the folder for what is derived from the data; under $DATA_DIR if set", _cache(environ), **folder)
    add("--only-create-dataset", "derive those files and exit, as a job's prepare step", False)
    add("--start-from", "a saved model or a checkpoint to take the first weights from", None, **folder)
    add("--start-passes", "how many of --passes that model has had, which moves the schedule on", 0, type=WHOLE)


def _add_learning(parser: Parser, listing: Listing, environ: Mapping[str, str]) -> None:
    add = parser.add
    add("--passes", "passes over the data; $PASSES if set", environ.get("PASSES") or listing.passes, type=COUNT)
    add("--batch-size", "samples in a step, over all ranks together", listing.batch_size, type=COUNT)
    add("--optimizer", "how gradients change the weights", listing.optimizer, choices=["adam", "sgd", "momentum"])
    add("--momentum", "for --optimizer momentum", listing.momentum, type=FRACTION)
    add("--learning-rate", "the highest rate", listing.learning_rate, type=POSITIVE)
    add("--schedule", "cosine lowers the rate to 0 over the run", listing.schedule, choices=["constant", "cosine"])
    add(
        "--warmup-passes", "the rate first rises from 0 over this many passes", listing.warmup_passes, type=NOT_NEGATIVE
    )
    add("--weight-decay", "the factor of the L2 penalty", listing.weight_decay, type=NOT_NEGATIVE)
    add("--clip-norm", "scale a longer gradient down to this length; 0 for never", listing.clip_norm, type=NOT_NEGATIVE)
    add("--seed", "decides the first weights, the order and dropout", 0, type=WHOLE)


def _add_running(parser: Parser, listing: Listing) -> None:
    add = parser.add
    add("--device", "auto is the GPU that the job gave this rank, else the CPU", "auto", choices=["auto", "cpu", "gpu"])
    add("--loaders", "processes that prepare each rank's next batches", listing.loaders, type=WHOLE)
    add("--save-seconds", "save this often, besides after a pass", 120.0, type=POSITIVE)
    add("--save-steps", "also save every so many steps", None, type=COUNT)
    add("--test-steps", "test on the held-out data every so many steps, besides after a pass", None, type=COUNT)
    add("--log-steps", "log the loss every so many steps, in place of every ten seconds", None, type=COUNT)


def _cache(environ: Mapping[str, str]) -> str:
    home = os.path.expanduser("~")
    root = environ.get("DATA_DIR") or (home if os.access(home, os.W_OK) else tempfile.gettempdir())
    return f"{root}/.cache/paddlecrew"
