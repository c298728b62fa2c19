"""The trained model, in a form that needs none of this package to run."""

import contextlib
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import paddle
from numpy.typing import NDArray

from paddlecrew_trainer.checkpoint.model_folder import ABOUT, METRICS, WEIGHTS, find_saved
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Recipe
from paddlecrew_trainer.training.device import check_kernels


def export_model(model: paddle.nn.Layer, name: str, recipe: Recipe, metrics: Mapping[str, float], folder: Path) -> None:
    paddle.save(model.state_dict(), str(folder / WEIGHTS))
    (folder / METRICS).write_text(json.dumps(metrics, indent=2) + "\n")
    (folder / ABOUT).write_text(json.dumps({"recipe": name, **recipe.facts()}, indent=2) + "\n")
    recipe.save_files(folder)
    model.eval()
    exported = recipe.for_export(model)
    exported.eval()
    # Parameter-server mode switches Paddle 3 to its old program format, which it does not load unless told to.
    usual_format = getattr(paddle.pir_utils, "DygraphPirGuard", contextlib.nullcontext)
    with usual_format(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        paddle.jit.save(exported, str(folder / "inference"), recipe.input_spec())


class SavedModel:
    """An exported model, with the facts and the files that its recipe saved beside it."""

    def __init__(self, path: Path, recipe: str) -> None:
        saved = find_saved(path)
        self.folder, self.facts = saved.folder, saved.about
        # A stored model of mnist may name no recipe.
        if self.facts.get("recipe", "mnist") != recipe:
            raise TrainerError("ModelMismatch", f"{self.folder} was not saved by `paddlecrew-train {recipe}`")
        if saved.weights is None:
            raise TrainerError("ModelNotFound", f"{path} has checkpoints, but no model yet; let the training finish")
        check_kernels()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._model = paddle.jit.load(str(self.folder / "inference"))
        except Exception as error:  # Paddle raises all kinds.
            raise TrainerError(
                "BadModel",
                f"Paddle {paddle.__version__} cannot load {self.folder}/inference ({type(error).__name__}); "
                "use the Paddle that trained it, or run the training command again here, which only exports it anew",
            ) from None
        self._model.eval()

    def __call__(self, *inputs: NDArray[Any]) -> Any:
        """An array, or a tuple of them."""
        with paddle.no_grad():
            output = self._model(*map(paddle.to_tensor, inputs))
        return tuple(part.numpy() for part in output) if isinstance(output, list | tuple) else output.numpy()
