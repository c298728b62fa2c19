"""The command line of `paddlecrew-train`."""

import argparse
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes import Listing
from paddlecrew_trainer.settings import Settings


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TrainerError("BadArguments", f"{message}; see {self.prog} --help")


def parse_settings(arguments: Sequence[str], environ: Mapping[str, str], recipes: Mapping[str, Listing]) -> Settings:
    parser = _Parser(
        prog="paddlecrew-train",
        description="Train a model: alone, collectively or against parameter servers, as the environment says.",
    )
    commands = parser.add_subparsers(dest="recipe", required=True, title="recipes")
    for name, listing in recipes.items():
        command = commands.add_parser(name, help=listing.summary, description=listing.summary, allow_abbrev=False)
        _add_options(command, listing, environ)
    return Settings(**vars(parser.parse_args(arguments)))


def _add_options(parser: argparse.ArgumentParser, listing: Listing, environ: Mapping[str, str]) -> None:
    def add(name: str, meaning: str, default: object, **details: object) -> None:
        parser.add_argument(name, default=default, help=f"{meaning} (default: %(default)s)", **details)  # type: ignore[arg-type]

    count, positive = _number(int, "a whole number from 1", 1), _number(float, "a number above 0", math.ulp(0))
    parser.add_argument("--data", type=Path, required=True, metavar="PATH", help=listing.data)
    add(
        "--output",
        "the folder for checkpoints and the model; $OUTPUT_DIR if set",
        environ.get("OUTPUT_DIR") or "output",
        type=lambda text: Path(text).absolute(),
        metavar="DIR",
    )
    add("--passes", "passes over the data; $PASSES if set", environ.get("PASSES") or listing.passes, type=count)
    add("--batch-size", "samples in a step, over all ranks together", listing.batch_size, type=count)
    add("--optimizer", "how gradients change the weights", "adam", choices=["adam", "sgd"])
    add("--learning-rate", "the rate at the first step", listing.learning_rate, type=positive)
    add("--schedule", "cosine lowers the rate to 0 over the run", "constant", choices=["constant", "cosine"])
    add("--weight-decay", "the factor of the L2 penalty", 0.0, type=_number(float, "a number from 0", 0))
    add("--seed", "decides the first weights, the order and dropout", 0, type=_number(int, "a whole number from 0", 0))
    add("--device", "auto is the GPU that the job gave this rank, else the CPU", "auto", choices=["auto", "cpu", "gpu"])
    add("--save-seconds", "save this often, besides after each pass", 120.0, type=positive)
    add("--save-steps", "also save every so many steps", None, type=count)


def _number(convert: Callable[[str], float], description: str, least: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = convert(text)
        except ValueError:
            value = math.nan
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"{text!r} is not {description}")
        if convert is int and value >= 2**31:
            raise argparse.ArgumentTypeError(f"{text} is too large")
        return value

    return parse
