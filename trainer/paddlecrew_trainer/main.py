"""The entry point of `paddlecrew-train`."""

import gc
import importlib.util
import json
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.options import parse_settings
from paddlecrew_trainer.placement import read_placement
from paddlecrew_trainer.progress import Progress
from paddlecrew_trainer.recipes import RECIPES, Listing


def main(arguments: Sequence[str] | None = None, recipes: Mapping[str, Listing] = RECIPES) -> int:
    """Returns the exit code. A script can offer recipes of its own by passing them here."""
    if os.environ.get("PADDLECREW_STANDBY"):
        _stand_by()
    progress_file = os.environ.get("PADDLECREW_PROGRESS")
    progress = Progress(Path(progress_file) if progress_file else None)
    _log_to_stdout()
    try:
        settings = parse_settings(sys.argv[1:] if arguments is None else arguments, os.environ, recipes)
        placement = read_placement(os.environ)
        # Importing Paddle takes seconds, which --help and a mistyped option should not cost.
        train = _import_training()
        return train(recipes[settings.recipe].factory, settings, placement, progress)
    except TrainerError as error:
        progress.report_error(error)
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        progress.flush()


def _log_to_stdout() -> None:
    log = logging.getLogger("paddlecrew_trainer")
    log.handlers = [logging.StreamHandler(sys.stdout)]
    log.setLevel(logging.INFO)
    log.propagate = False


def _stand_by() -> None:
    """The agent starts the next attempt's process early, and sends its environment when that attempt begins."""
    first = dict(os.environ)
    _import_training()
    environment = json.loads(sys.stdin.read() or sys.exit(0))
    del os.environ["PADDLECREW_STANDBY"]
    # Only what differs, so that what Paddle has set meanwhile stays.
    os.environ.update(environment.items() - first.items())


def _import_training() -> Callable[..., int]:
    if importlib.util.find_spec("paddle") is None:
        raise TrainerError(
            "PaddleNotInstalled", "Paddle is not installed; install paddlecrew[trainer] or paddlecrew[gpu]"
        )
    # Paddle's exporter writes under the home folder, which a container's user may not have.
    if not os.access(os.path.expanduser("~"), os.W_OK):
        os.environ["HOME"] = tempfile.mkdtemp()
    # At its own level Paddle logs several lines for each save.
    os.environ.setdefault("GLOG_minloglevel", "1")
    warnings.filterwarnings("ignore", "No ccache found")
    warnings.filterwarnings("ignore", "When training, we now always track global mean and variance")
    # An import makes much and frees little, so looking for garbage meanwhile only costs a tenth of its time.
    gc.disable()
    from paddlecrew_trainer.training import train

    gc.freeze()
    gc.enable()
    return train
