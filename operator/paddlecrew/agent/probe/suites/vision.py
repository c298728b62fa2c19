"""Resumes PaddleClas, PaddleOCR, PaddleDetection and PaddleSeg, each through its own option for that.

They run from checkouts, which have no version, so a suite is known by the parameters of its functions.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import nullcontext, suppress
from typing import Any, Callable, ContextManager

from ..checkpoints.atomic_save import saver
from ..checkpoints.earlier_saves import earlier
from ..patching import arguments_of, around, guarded, has_parameters, warn_unknown_version
from ..training import frameworks
from .training_call import Group, TrainingCall

Usual = Callable[..., Any]

_call: TrainingCall | None = None


def _is_known(suite: str, *checks: bool) -> bool:
    if "paddle" not in frameworks.attached:
        return False
    if not all(checks):
        warn_unknown_version(f"a version of {suite}", "does not resume by itself; give the job a spec.resume")
    return all(checks)


def _train(begin: Callable[[], TrainingCall | None], run: Callable[[], Any]) -> Any:
    global _call
    call = _call = guarded(begin)()
    try:
        result = run()
    finally:
        _call = saver.after_file = None
    if call:
        guarded(call.finish)()
    return result


def _record_saves(module: Any, saving: Callable[[TrainingCall, dict[str, Any]], ContextManager[None] | None]) -> None:
    def save_model(usual: Usual, *args: Any, **kwargs: Any) -> Any:
        call = _call
        context = call and guarded(lambda: saving(call, arguments_of(usual, args, kwargs).arguments))()
        with context or nullcontext():
            return usual(*args, **kwargs)

    around(module, "save_model", save_model)


def attach_paddleclas(module: Any) -> None:
    save_load = sys.modules.get("ppcls.utils.save_load")

    def train(usual: Usual, engine: Any, *args: Any, **kwargs: Any) -> Any:
        def begin() -> TrainingCall:
            call = TrainingCall("PaddleClas", engine.output_dir, Group.of_paddle())
            if call.checkpoint:
                engine.config["Global"]["checkpoints"] = call.checkpoint
            return call

        return _train(begin, lambda: usual(engine, *args, **kwargs))

    def init_model(usual: Usual, *args: Any, **kwargs: Any) -> Any:
        state = usual(*args, **kwargs)
        if _call and _call.best is not None and isinstance(state, dict):
            state["metric"] = _call.best
        return state

    def saving(call: TrainingCall, given: dict[str, Any]) -> ContextManager[None] | None:
        if given["prefix"].startswith("best_model"):
            call.note(best=float(given["metric_info"]["metric"]))
            return None
        return call.saving()

    saves = has_parameters(save_load, "save_model", "metric_info", "prefix")
    if _is_known("PaddleClas", saves, has_parameters(module, "init_model", "config"), hasattr(module, "Engine")):
        around(module.Engine, "train", train)
        around(module, "init_model", init_model)
        _record_saves(save_load, saving)


def attach_paddleocr(module: Any) -> None:
    """Its script loads the model, and then calls the loop in tools/program.py."""

    def load_model(usual: Usual, *args: Any, **kwargs: Any) -> Any:
        given = guarded(lambda: arguments_of(usual, args, kwargs).arguments)()
        call = given and guarded(begin)(given)
        state = usual(*args, **kwargs)
        if call and call.checkpoint:
            state["global_step"] = call.step
            # It sets the best accuracy to 0, and would replace the best model with the next one.
            state.update({} if call.best is None else {"acc": call.best})
        return state

    def begin(given: dict[str, Any]) -> TrainingCall | None:
        global _call
        config, program = given["config"], sys.modules.get("tools.program")
        # Key information extraction keeps its weights in PaddleNLP's way.
        if given["optimizer"] is None or given["model_type"] == "kie":
            return None
        group = Group.of_paddle() if config["Global"].get("distributed") else Group()
        _call = TrainingCall("PaddleOCR", config["Global"]["save_model_dir"], group)
        if _call.checkpoint:
            config["Global"]["checkpoints"] = _call.checkpoint
        if has_parameters(program, "train", "config", "train_dataloader") and not hasattr(
            vars(program)["train"], "__wrapped__"
        ):
            around(program, "train", train)
        return _call

    def train(usual: Usual, *args: Any, **kwargs: Any) -> Any:
        def count() -> TrainingCall | None:
            given = arguments_of(usual, args, kwargs).arguments
            if _call:
                _call.expect(given["config"]["Global"]["epoch_num"] * len(given["train_dataloader"]))
            return _call

        return _train(count, lambda: usual(*args, **kwargs))

    def saving(call: TrainingCall, given: dict[str, Any]) -> ContextManager[None] | None:
        # The best model is saved in the middle of an epoch, whose rest a resumed run would skip.
        if given["is_best"]:
            with suppress(KeyError):
                call.note(best=float(given["kwargs"]["best_model_dict"]["acc"]))
            return None
        return call.saving(os.path.join(given["model_path"], given["prefix"] + ".states"))

    loads = has_parameters(module, "load_model", "config", "optimizer", "model_type")
    if _is_known("PaddleOCR", loads, has_parameters(module, "save_model", "model_path", "is_best", "prefix", "kwargs")):
        around(module, "load_model", load_model)
        _record_saves(module, saving)


def attach_paddledetection(module: Any) -> None:
    callbacks = sys.modules.get("ppdet.engine.callbacks")
    checkpointers: list[Any] = []

    def train(usual: Usual, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        def begin() -> TrainingCall:
            call = TrainingCall("PaddleDetection", trainer.cfg.save_dir, Group.of_paddle())
            call.expect(trainer.cfg.epoch * len(trainer.loader))
            checkpointers[:] = [each for each in trainer._callbacks if hasattr(each, "best_ap")]
            for each in checkpointers if call.best is not None else ():
                each.best_ap = call.best
            return call

        def run() -> Any:
            if _call and _call.checkpoint:
                trainer.resume_weights(_call.checkpoint)
            return usual(trainer, *args, **kwargs)

        return _train(begin, run)

    def saving(call: TrainingCall, given: dict[str, Any]) -> ContextManager[None] | None:
        if given["save_name"] == "best_model":
            call.note(best=float(checkpointers[0].best_ap))
            return None
        return call.saving()

    resumes = has_parameters(getattr(module, "Trainer", None), "resume_weights", "weights")
    if _is_known("PaddleDetection", resumes, has_parameters(callbacks, "save_model", "save_name")):
        around(module.Trainer, "train", train)
        _record_saves(callbacks, saving)


def attach_paddleseg(module: Any) -> None:
    def train(usual: Usual, *args: Any, **kwargs: Any) -> Any:
        bound = guarded(arguments_of)(usual, args, kwargs)
        if not bound:
            return usual(*args, **kwargs)
        given = bound.arguments

        def begin() -> TrainingCall:
            call = TrainingCall("PaddleSeg", given["save_dir"], Group.of_paddle())
            call.expect(given["iters"])
            given["resume_model"] = call.checkpoint or given["resume_model"]
            # Its best score is out of reach, so the next evaluation replaces the best model, however good that was.
            earlier.protected_folder = os.path.realpath(os.path.join(given["save_dir"], "best_model"))

            def after_file(path: str) -> None:
                if re.search(r"/iter_\d+/model\.pdopt$", path):
                    call.adopt_save(os.path.dirname(path))

            saver.after_file = after_file
            return call

        def run() -> Any:
            # It fails after its loop if that took no step.
            if _call and _call.checkpoint and (_call.is_done or _call.step >= given["iters"]):
                module.resume(given["model"], given["optimizer"], _call.checkpoint)
                return None
            return usual(*bound.args, **bound.kwargs)

        return _train(begin, run)

    if _is_known(
        "PaddleSeg",
        has_parameters(module, "train", "model", "optimizer", "save_dir", "iters", "resume_model"),
        hasattr(module, "resume"),
    ):
        around(module, "train", train)
