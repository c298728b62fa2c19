"""Importing Paddle takes seconds, which --help and a mistyped option should not cost. So the commands do it late."""

import importlib.util
import os
import pkgutil
import tempfile
import warnings
import zlib  # noqa: F401  Paddle 2.6.2 exports a zlib of its own, which crashes this module if Paddle comes first.
from typing import Any

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.training.cpu_tuning import tune_process


def import_with_paddle(name: str) -> Any:
    """Takes `module:name`."""
    if importlib.util.find_spec("paddle") is None:
        raise TrainerError(
            "PaddleNotInstalled", "Paddle is not installed; install paddlecrew[trainer] or paddlecrew[gpu]"
        )
    # Paddle's exporter writes under the home folder, which a container's user may not have.
    if not os.access(os.path.expanduser("~"), os.W_OK):
        os.environ["HOME"] = tempfile.mkdtemp()
    # At its own level Paddle logs several lines for each save.
    os.environ.setdefault("GLOG_minloglevel", "1")
    # A recipe reports its own progress, and looks after its own checkpoints.
    os.environ.setdefault("PADDLECREW_PROBE", "0")
    warnings.filterwarnings("ignore", "No ccache found")
    warnings.filterwarnings("ignore", "When training, we now always track global mean and variance")
    tune_process()
    return pkgutil.resolve_name(name)
