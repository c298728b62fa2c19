"""The entry point of `paddlecrew-predict`."""

import io
import json
import os
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from paddlecrew_trainer.cli.options import Parser, take_own
from paddlecrew_trainer.cli.paddle_import import import_with_paddle
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import Listing
from paddlecrew_trainer.recipes import RECIPES


def main(arguments: Sequence[str] | None = None, recipes: Mapping[str, Listing] = RECIPES) -> int:
    """Returns the exit code."""
    parser = Parser(prog="paddlecrew-predict", description="Use a model that paddlecrew-train has exported.")
    for command, listing in parser.for_each({name: listing for name, listing in recipes.items() if listing.predictor}):
        command.add("--model", "a run's output folder, or the model in it", None, type=Path, required=True)
        command.add_fields(listing.predict_options)
        command.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=listing.predict_inputs)
    try:
        values = vars(parser.parse_args(arguments))
        listing = recipes[values["recipe"]]
        model = import_with_paddle("paddlecrew_trainer.training.export:SavedModel")(values["model"], values["recipe"])
        predictor = pkgutil.resolve_name(str(listing.predictor))
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        for line in predictor(model, values["inputs"], take_own(values, listing.predict_options)):
            print(line if isinstance(line, str) else json.dumps(line, ensure_ascii=False))
        sys.stdout.flush()
    except (TrainerError, PermissionError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # As into `head`. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
