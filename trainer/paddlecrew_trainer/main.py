"""The entry point of `paddlecrew-train`."""

import logging
import os
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from paddlecrew_trainer.cli.options import parse_settings
from paddlecrew_trainer.cli.paddle_import import import_with_paddle
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes import RECIPES, Listing
from paddlecrew_trainer.reporting.job_status import Progress
from paddlecrew_trainer.settings import read_placement

_TRAIN = "paddlecrew_trainer.training.run:train"


def main(arguments: Sequence[str] | None = None, recipes: Mapping[str, Listing] = RECIPES) -> int:
    """Returns the exit code. A script can offer recipes of its own by passing them here."""
    progress_file = os.environ.get("PADDLECREW_PROGRESS")
    progress = Progress(Path(progress_file) if progress_file else None)
    _log_to_stdout()
    try:
        settings = parse_settings(sys.argv[1:] if arguments is None else arguments, os.environ, recipes)
        listing = recipes[settings.recipe]
        if settings.only_create_dataset:
            if listing.prepare:
                pkgutil.resolve_name(listing.prepare)(*settings.recipe_arguments)
            print("the data is ready" if listing.prepare else f"{settings.recipe} has nothing to prepare")
            return 0
        placement = read_placement(os.environ)
        return int(import_with_paddle(_TRAIN)(listing, settings, placement, progress))
    except TrainerError as error:
        return _fail(error, progress)
    except PermissionError as error:
        # Even asking whether a file exists raises this, in a folder that only another user may open.
        if not error.filename:
            raise
        advice = f"user {os.getuid()} or group {os.getgid()} must be able to open it, and the folders above it"
        return _fail(TrainerError("DataNotFound", f"cannot use {error.filename}: {error.strerror}; {advice}"), progress)
    finally:
        progress.flush()


def _fail(error: TrainerError, progress: Progress) -> int:
    progress.report_error(error)
    print(f"error: {error}", file=sys.stderr)
    return 1


def _log_to_stdout() -> None:
    log = logging.getLogger("paddlecrew_trainer")
    log.handlers = [logging.StreamHandler(sys.stdout)]
    log.setLevel(logging.INFO)
    log.propagate = False
