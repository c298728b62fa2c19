"""The first weights of a run that has `--start-from`."""

import logging
from pathlib import Path

import paddle

from paddlecrew_trainer.checkpoint.arrays import State, section
from paddlecrew_trainer.checkpoint.model_folder import Saved, find_saved
from paddlecrew_trainer.checkpoint.store import Checkpoint, read_checkpoint
from paddlecrew_trainer.engines.base import Engine
from paddlecrew_trainer.engines.pserver.table_files import TABLES, read_table, table_number
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Recipe
from paddlecrew_trainer.settings import Settings

log = logging.getLogger(__name__)


def warm_start(path: Path, recipe: Recipe, settings: Settings, engine: Engine) -> None:
    """Called on every rank. Only rank 0 reads."""
    engine.start_with(engine.group.on_leader(lambda: _load_start(path, recipe, settings, engine)) or {})


def _load_start(path: Path, recipe: Recipe, settings: Settings, engine: Engine) -> State:
    """A state as in a checkpoint, less the weights that stay fresh, and those that it has given to the pservers."""
    saved = find_saved(path)
    if saved.about.get("recipe", settings.recipe) != settings.recipe:
        raise TrainerError("ModelMismatch", f"{saved.folder} is of {saved.about['recipe']}, not of {settings.recipe}")
    fresh = tuple(recipe.adopt(saved.about)) if saved.about else ()
    checkpoint, state = _read(saved)
    weights, shapes = dict(section(state, "model")), engine.shapes()
    if checkpoint and saved.about.get("mode") == "pserver":
        for index, name in enumerate(engine.embeddings):
            if not name.startswith(fresh):
                table = table_number(checkpoint, index, len(engine.embeddings))
                weights[name] = read_table(saved.folder / TABLES, table, shapes[name])
    weights = {name: array for name, array in weights.items() if not name.startswith(fresh)}
    wanted = {name: shape for name, shape in shapes.items() if not name.startswith(fresh)}
    if differing := sorted({name: array.shape for name, array in weights.items()}.items() ^ wanted.items()):
        raise TrainerError(
            "ModelMismatch",
            f"--start-from {saved.folder} is another model: they differ in {differing[0][0]}; "
            "give the options that it was trained with",
        )
    log.info("starting from %s%s", saved.folder, f", with new weights for {', '.join(fresh)}" if fresh else "")
    is_alike = (saved.about.get("mode"), saved.about.get("--optimizer")) == (engine.mode, settings.optimizer)
    if checkpoint and settings.start_passes and not fresh and is_alike:
        engine.load_remote_state(checkpoint)
        return state
    return {f"model/{name}": array for name, array in weights.items()}


def _read(saved: Saved) -> tuple[Checkpoint | None, State]:
    if saved.weights is None:
        if checkpoint := read_checkpoint(saved.folder):
            return checkpoint, checkpoint.read_state()
        raise TrainerError("BadCheckpoint", f"--start-from {saved.folder} is damaged; name another checkpoint")
    try:
        weights = paddle.load(str(saved.weights), return_numpy=True)
        return None, {f"model/{name}": array for name, array in weights.items()}
    except Exception as error:  # Unpickling can raise anything.
        raise TrainerError("BadModel", f"{saved.weights} is not a file of Paddle's weights: {error}") from None
