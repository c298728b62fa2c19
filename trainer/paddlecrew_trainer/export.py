"""The trained model, in a form that needs none of this package to run."""

import contextlib
import json
import warnings
from collections.abc import Mapping
from pathlib import Path

import paddle

from paddlecrew_trainer.recipe import Recipe


def export_model(model: paddle.nn.Layer, recipe: Recipe, metrics: Mapping[str, float], folder: Path) -> None:
    model.eval()
    paddle.save(model.state_dict(), str(folder / "weights.pdparams"))
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    # Parameter-server mode switches Paddle 3 to its old program format, which it does not load unless told to.
    usual_format = getattr(paddle.pir_utils, "DygraphPirGuard", contextlib.nullcontext)
    with usual_format(), warnings.catch_warnings(action="ignore"):
        paddle.jit.save(model, str(folder / "inference"), recipe.input_spec())
