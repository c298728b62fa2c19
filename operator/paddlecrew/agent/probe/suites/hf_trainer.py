"""The Trainer of Hugging Face, PaddleNLP and PaddleFormers: resumes it, and has it save when the job is stopped."""

from __future__ import annotations

import functools
import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack, suppress
from typing import Any, Callable

from ..channel import CAN_SAVE, SAVE_FIRST, SIGNS_OF_WORK, STOP
from ..checkpoints.atomic_save import saver
from ..checkpoints.earlier_saves import earlier
from ..checkpoints.journal import kept_path
from ..checkpoints.save_time import timed_save
from ..patching import arguments_of, around, counters, guarded, has_parameters, is_between, job, warn_unknown_version
from ..paths import files_under
from ..training import frameworks
from ..training.steps import steps
from .optimizer_keys import rekeyed
from .training_call import Group, TrainingCall

Usual = Callable[..., Any]

# The framework, and the versions from the first up to the second.
_KNOWN = {
    "transformers": ("torch", (4, 49), (6,)),
    "paddlenlp": ("paddle", (2, 8), (4,)),
    "paddleformers": ("paddle", (0, 1), (2,)),
}
_SETTINGS = ("learning_rate", "seed", "max_steps", "num_train_epochs", "per_device_train_batch_size", "weight_decay")


def attach(module: Any) -> None:
    suite = module.__name__.partition(".")[0]
    framework, first, beyond = _KNOWN[suite]
    version = getattr(sys.modules[suite], "__version__", "")
    if framework not in frameworks.attached:
        return
    trainer = getattr(module, "Trainer", None)
    fits = has_parameters(trainer, "train", "resume_from_checkpoint") and has_parameters(
        trainer, "_save_checkpoint", "model"
    )
    if not (fits and is_between(version, first, beyond)):
        warn_unknown_version(f"{suite} {version}", "neither resumes nor saves on eviction; give the job a spec.resume")
        return

    def train(usual: Usual, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as undo:
            bound = guarded(arguments_of)(usual, (trainer, *args), kwargs)
            # A search for hyperparameters has other trials each time.
            if not bound or bound.arguments.get("trial") is not None:
                return usual(trainer, *args, **kwargs)
            run = guarded(_Run)(module, trainer, framework, bound.arguments, undo)
            result = usual(*bound.args, **bound.kwargs)
        if run:
            guarded(run.call.finish)()
        return result

    around(trainer, "train", train)


class _Run:
    """One call of Trainer.train. What it sets on the trainer is undone when the call ends."""

    def __init__(self, module: Any, trainer: Any, framework: str, given: dict[str, Any], undo: ExitStack) -> None:
        self._trainer, self._undo, args = trainer, undo, trainer.args
        self._is_torch = framework == "torch"
        group = Group() if args.world_size <= 1 else Group.of_torch() if self._is_torch else Group.of_paddle()
        settings = [type(trainer.model).__name__, *(getattr(args, name, None) for name in _SETTINGS)]
        data = _fingerprint(trainer.train_dataset)
        parameters = [] if self._is_torch else [each.name for each in trainer.model.parameters()]
        self.call = TrainingCall(module.__name__, args.output_dir, group, settings, data, parameters)
        # The places at which a stop is possible, counted alike on all ranks.
        self._ticks, self._is_ready = 0, False
        self._saves, self._saved_step, self._unsealed = 0, self.call.step, ""
        self._stopping = False
        self._choose_checkpoint(given)
        callback = self._callback(module)
        trainer.add_callback(callback)
        undo.callback(guarded(trainer.remove_callback), callback)
        undo.callback(self._offer_to_save, False)
        self._replace(trainer, "_save_checkpoint", self._save)
        for owner, name in ((trainer, "_rotate_checkpoints"), (module, "rotate_checkpoints")):
            if hasattr(owner, name):
                self._replace(owner, name, self._rotate)

    def _replace(self, owner: Any, name: str, replacement: Usual) -> None:
        if name in vars(owner):
            self._undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            self._undo.callback(delattr, owner, name)
        around(owner, name, replacement)

    def _choose_checkpoint(self, given: dict[str, Any]) -> None:
        call, named = self.call, given["resume_from_checkpoint"]
        # A script that takes the folder with the highest number would take a torn one.
        if call.torn and (named is True or (isinstance(named, str) and os.path.realpath(named) in call.torn)):
            given["resume_from_checkpoint"] = None
        for folder in call.torn if call.leads else ():
            with suppress(OSError):
                aside = kept_path(job, job.run, folder) + "-unfinished"
                os.makedirs(os.path.dirname(aside), exist_ok=True)
                shutil.move(folder, aside)
        if not call.checkpoint:
            return
        given["resume_from_checkpoint"] = call.checkpoint
        # Other formats go by the names in the model's own structure.
        if call.renames and any(name.endswith(".pdopt") for name in os.listdir(call.checkpoint)):
            self._replace(sys.modules["paddle"].optimizer.Optimizer, "set_state_dict", self._restore_optimizer)
        # Resumed at its last step, it would take one more.
        if self._is_torch:
            self._replace(self._trainer, "set_initial_training_values", self._plan_no_more_epochs)
            _allow_numbered_cpu()
        elif has_parameters(self._trainer, "_inner_training_loop", "max_steps", "num_train_epochs"):
            self._replace(self._trainer, "_inner_training_loop", self._run_no_more_epochs)

    def _restore_optimizer(self, usual: Usual, optimizer: Any, state_dict: dict[str, Any]) -> Any:
        def rekey() -> dict[str, Any] | None:
            made = sys.modules["paddle.base.unique_name"].generator.ids
            return None if optimizer._accumulators else rekeyed(state_dict, self.call.renames, made)

        return usual(optimizer, guarded(rekey)() or state_dict)

    def _plan_no_more_epochs(self, usual: Usual, *args: Any, **kwargs: Any) -> Any:
        epochs, *between, max_steps = usual(*args, **kwargs)
        return (0 if self.call.is_done or self.call.step >= max_steps else epochs, *between, max_steps)

    def _run_no_more_epochs(self, usual: Usual, *args: Any, **kwargs: Any) -> Any:
        bound = arguments_of(usual, args, kwargs)
        if self.call.is_done or self.call.step >= bound.arguments["max_steps"]:
            bound.arguments["num_train_epochs"] = 0
        return usual(*bound.args, **bound.kwargs)

    @property
    def _saves_whole(self) -> bool:
        """Whether a checkpoint has the optimizer, and is complete when its function returns."""
        args = self._trainer.args
        partial = ("save_only_model", "ignore_save_lr_and_optim", "use_async_save", "enable_zero_cost_checkpoint")
        unified = getattr(args, "unified_checkpoint", False) and getattr(args, "unified_checkpoint_config", None)
        return not any(getattr(args, name, False) for name in partial) and "async_save" not in (unified or "")

    def _offer_to_save(self, offer: bool) -> None:
        counters.values[CAN_SAVE] = int(offer and job.auto_resume and self._saves_whole)

    def _callback(self, module: Any) -> Any:
        def on_train_begin(_: Any, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            steps.go_to(state.global_step)
            self.call.expect(state.max_steps)
            self._offer_to_save(True)

        def on_step_end(_: Any, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            # It also counts the steps that loss scaling skips.
            steps.go_to(state.global_step)
            if self._is_time_to_stop():
                control.should_save, control.should_evaluate = True, False

        def on_prediction_step(_: Any, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            counters.values[SIGNS_OF_WORK] += 1
            if not self._is_time_to_stop():
                return
            if state.global_step > self._saved_step:
                self._trainer._save_checkpoint(self._trainer.model_wrapped, None)
            self._await_the_end()

        def on_save(_: Any, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            if self._stopping:
                self._await_the_end()

        events = (on_train_begin, on_step_end, on_prediction_step, on_save)
        methods = {event.__name__: guarded(event) for event in events}
        return type("PaddlecrewCallback", (module.TrainerCallback,), methods)()

    def _is_time_to_stop(self) -> bool:
        """Ranks hear of a stop at different times, and none may wait for the others, which need it for their step.

        So each says that it is ready, and trains on. The first to see all ready names the next tick, which no rank can
        reach without this one's part in it. Until a stop is asked for, this costs nothing.
        """
        self._ticks += 1
        if not (counters.values[STOP] == SAVE_FIRST and counters.values[CAN_SAVE]):
            return False
        group = self.call.group
        ready, self._is_ready = group.add("ready", int(not self._is_ready)), True
        if ready == group.size and group.add("chooser", 1) == 1:
            group.add("stop", self._ticks + (group.size > 1))
        self._stopping = self._ticks == group.add("stop", 0)
        return self._stopping

    def _await_the_end(self) -> None:
        self._stopping = False
        # Rank 0 holds the store, and may be gone as soon as it has recorded the checkpoint.
        with suppress(Exception):
            self.call.group.add("stopped", 1)
            self.call.group.wait_for("stopped", self.call.group.size)
        self._offer_to_save(False)
        # The agent now sends SIGTERM. A program with a handler of its own must run on to act on it.
        while not callable(signal.getsignal(signal.SIGTERM)):
            time.sleep(1)

    def _save(self, usual: Usual, *args: Any, **kwargs: Any) -> Any:
        # Only the Trainer's own saves are sure to be made by all ranks.
        if not (self._trainer.control.should_save or self._stopping):
            return usual(*args, **kwargs)
        guarded(self._begin)()
        try:
            with timed_save(), saver.unrecorded():
                result = usual(*args, **kwargs)
            guarded(self._seal)(wait=self.call.leads)
        finally:
            self._unsealed = ""
            saver.abandon_checkpoint()
        return result

    def _begin(self) -> None:
        self._saved_step = self._trainer.state.global_step
        self._unsealed = os.path.realpath(os.path.join(self._trainer.args.output_dir, f"checkpoint-{self._saved_step}"))
        self._saves += 1
        # Weights are written by native code, which the probe does not see coming.
        for path in files_under(self._unsealed) if self.call.leads else ():
            if path.endswith(".safetensors"):
                earlier.keep(path, stays=True)
        self.call.begin_checkpoint(self._unsealed, partial=not self._saves_whole)

    def _rotate(self, usual: Usual, *args: Any, **kwargs: Any) -> Any:
        """An older checkpoint may go only once the new one is whole, and known to be."""
        guarded(self._seal)(wait=True)
        return usual(*args, **kwargs)

    def _seal(self, wait: bool) -> None:
        folder, self._unsealed, group = self._unsealed, "", self.call.group
        if not folder:
            return
        group.add(f"saved/{self._saves}", 1)
        if wait:
            group.wait_for(f"saved/{self._saves}", group.size)
        saver.end_checkpoint(files_under(folder) if self.call.leads else [])


def _fingerprint(dataset: Any) -> object:
    """Without reading a sample, which may draw random numbers."""
    indices = getattr(dataset, "indices", None)
    return getattr(dataset, "_fingerprint", None), indices[:100] if isinstance(indices, list) else None


@functools.lru_cache(maxsize=None)
def _allow_numbered_cpu() -> None:
    """On several CPU ranks the Trainer loads its optimizer to "cpu:0", a place that torch.load does not know."""
    # Two entries of one priority cannot be sorted, so this is one that nobody else takes.
    sys.modules["torch"].serialization.register_package(
        9173, lambda storage: None, lambda storage, place: storage if place == "cpu:0" else None
    )
