"""A parameter server's process, and what it and the trainers must agree on."""

import os
from pathlib import Path

import paddle

from paddlecrew_trainer.engines.base import EMBEDDING_RANGE, build_model, trainable
from paddlecrew_trainer.engines.pserver.embedding import RemoteEmbedding
from paddlecrew_trainer.engines.pserver.fleet import FleetTables, SparseTable, require_parameter_server
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Recipe
from paddlecrew_trainer.settings import Placement, Settings
from paddlecrew_trainer.storage.atomic_write import explain_write_errors


def check_pserver_mode(placement: Placement) -> None:
    require_parameter_server()
    if not placement.serves and placement.ranks > 1 and os.environ.get("PADDLE_WITH_GLOO") not in ("1", "2"):
        raise TrainerError(
            "BadEnvironment", "several trainers need PADDLE_WITH_GLOO=1: without it they cannot wait for each other"
        )


def serve(recipe: Recipe, settings: Settings, address: str) -> None:
    """Runs one parameter server until it is signalled."""
    model, embeddings = build_model(recipe, RemoteEmbedding)
    tables = tables_for(trainable(model), list(embeddings.values()), settings)
    with explain_write_errors(settings.output):
        settings.output.mkdir(parents=True, exist_ok=True)
        _marker(settings.output, address).touch()
    # Trainers name checkpoints relative to this folder, which keeps the user's path out of Paddle's shell commands.
    os.chdir(settings.output)
    tables.serve()


def tables_for(weights: list[paddle.Tensor], embeddings: list[RemoteEmbedding], settings: Settings) -> FleetTables:
    """The tables that hold a model, which servers and trainers must derive alike."""
    if embeddings and settings.optimizer == "momentum":
        raise TrainerError(
            "UnsupportedSetting",
            "--optimizer momentum cannot work here: embeddings on parameter servers train only with adam or sgd; "
            "choose one of those, or remove pserver from the job",
        )
    has_moments = settings.optimizer == "adam"
    shapes = [SparseTable(each.width, EMBEDDING_RANGE) for each in embeddings]
    shapes += [SparseTable(each.moments_width, 0) for each in embeddings if has_moments]
    tables = FleetTables(sum(int(weight.size) for weight in weights), shapes)
    for number, embedding in enumerate(embeddings):
        embedding.attach(tables, number, len(embeddings) + number if has_moments else None)
    return tables


def take_marker(output: Path, address: str) -> bool:
    with explain_write_errors(output):
        try:
            _marker(output, address).unlink()
        except FileNotFoundError:
            return False
    return True


def _marker(output: Path, address: str) -> Path:
    """A file by which trainer 0 can tell that a pserver writes to the same folder."""
    return output / f".pserver-{address.replace(':', '-')}"
