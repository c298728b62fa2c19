"""The trained model, in a form that needs none of this package to run."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path

import paddle


def export_model(
    model: paddle.nn.Layer, inputs: list[paddle.static.InputSpec], metrics: Mapping[str, float], folder: Path
) -> None:
    model.eval()
    paddle.save(model.state_dict(), str(folder / "weights.pdparams"))
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    with warnings.catch_warnings(action="ignore"):
        paddle.jit.save(model, str(folder / "inference"), inputs)
