"""Puts one process of a job together: device, recipe, engine, loop and export."""

import contextlib
import logging
import pkgutil
import signal
import threading
from collections.abc import Iterator

import paddle

from paddlecrew_trainer.checkpoint.model_folder import ModelFolder
from paddlecrew_trainer.checkpoint.provenance import Provenance
from paddlecrew_trainer.checkpoint.store import Checkpoints
from paddlecrew_trainer.data.loaders import start_loaders
from paddlecrew_trainer.engines.base import Engine
from paddlecrew_trainer.engines.collective import CollectiveEngine
from paddlecrew_trainer.engines.pserver.engine import PserverEngine
from paddlecrew_trainer.engines.pserver.server import check_pserver_mode, serve
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import Listing
from paddlecrew_trainer.recipe import Recipe
from paddlecrew_trainer.reporting.job_status import Progress
from paddlecrew_trainer.reporting.reporter import Reporter
from paddlecrew_trainer.reporting.tensorboard import EventWriter
from paddlecrew_trainer.settings import Placement, Settings
from paddlecrew_trainer.storage.output_folder import OutputFolder
from paddlecrew_trainer.training.device import check_kernels, choose_device
from paddlecrew_trainer.training.export import export_model
from paddlecrew_trainer.training.loop import Loop, Stopped

log = logging.getLogger(__name__)


def train(listing: Listing, settings: Settings, placement: Placement, progress: Progress) -> int:
    """Returns the exit code."""
    # Paddle answers SIGTERM with a C++ stack, though it is how a job is stopped and how a pserver ends.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    device = choose_device(settings.device, placement)
    paddle.set_device(device)
    if placement.pservers:
        check_pserver_mode(placement)
    recipe: Recipe = pkgutil.resolve_name(listing.factory)(*settings.recipe_arguments)
    # Paddle takes the seed 0 to mean any seed.
    paddle.seed(settings.seed + 1)
    # The optimizer's state is saved under generated names, which must not depend on what this process built before.
    with paddle.utils.unique_name.guard(), contextlib.ExitStack() as stack:
        if placement.serves:
            log.info("serving parameters at %s", placement.serves)
            serve(recipe, settings, placement.serves)
            return 0
        loaders = stack.enter_context(start_loaders(recipe, settings.loaders))
        # After the fork, because it starts CUDA.
        check_kernels()
        engine = (PserverEngine if placement.pservers else CollectiveEngine)(recipe, settings, placement)
        log.info(
            "%s on %s, rank %d of %d, %s mode", settings.recipe, device, placement.rank, placement.ranks, engine.mode
        )
        log.info("%d samples to train on, %d held out", recipe.training_samples, recipe.held_out_samples)
        stack.callback(engine.close)
        output = engine.group.on_leader(lambda: OutputFolder(settings.output, placement.attempt, placement.job))
        if output:
            stack.callback(output.close)
        reporter = Reporter(progress, EventWriter(output.folder / "curves") if output else None, settings.log_steps)
        stack.callback(reporter.close)
        model_folder = engine.group.on_leader(lambda: ModelFolder(output, recipe.save_files) if output else None)
        checkpoints = engine.group.on_leader(lambda: _open_checkpoints(output, recipe, engine, settings))
        provenance = Provenance(settings, listing)
        try:
            with _stop_on_signal() as stop:
                figures = Loop(recipe, engine, loaders, settings, reporter, checkpoints, provenance, stop).run()
        except Stopped as stopped:
            reporter.close()
            log.info("%s", stopped)
            return 128 + signal.SIGTERM
        reporter.close()
        if model_folder:
            with model_folder.replacing() as temp:
                export_model(engine.whole_model(), settings.recipe, recipe, figures, temp)
            log.info("the model is in %s", model_folder.path)
    return 0


def _open_checkpoints(
    output: OutputFolder | None, recipe: Recipe, engine: Engine, settings: Settings
) -> Checkpoints | None:
    assert output  # Only rank 0 comes here.
    run = {
        "recipe": settings.recipe,
        "mode": engine.mode,
        "training samples": recipe.training_samples,
        "--batch-size": settings.batch_size,
        "--optimizer": settings.optimizer,
        "--seed": settings.seed,
    }
    checkpoints = Checkpoints(output, run | recipe.facts(), engine.checkpoint_format)
    if not engine.cannot_save:
        return checkpoints
    if checkpoints.latest():
        raise TrainerError("OutputNotShared", f"cannot resume: {engine.cannot_save}; give the job a volume")
    log.warning(
        "no checkpoints will be saved, so a restart begins again: %s; give the job a volume", engine.cannot_save
    )
    return None


@contextlib.contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """Outside the loop there is nothing to save, and a signal ends the process at once."""
    stop = threading.Event()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
