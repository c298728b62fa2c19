"""The probe. It runs inside the user's Python processes, as `paddlecrew_probe`, and tells the agent what they do.

Every process imports this file, so it loads nothing until the program imports a module of the table. The package
imports only from itself and the standard library; the agent shares `channel`, `paths` and the journal.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

# After the program has imported the module, this function of the probe is called with it.
HOOKS = {
    "paddle": "training.frameworks:attach_paddle",
    "torch": "training.frameworks:attach_torch",
    "lightning.fabric.plugins.io.torch_io": "training.frameworks:attach_lightning",
    "lightning_fabric.plugins.io.torch_io": "training.frameworks:attach_lightning",
    "mindspore": "training.frameworks:attach_other",
    "paddle.distributed.launch.main": "safeguards.nested_launchers:attach_launcher",
    "paddle.distributed.spawn": "safeguards.nested_launchers:attach_launcher",
    "torch.distributed.launcher.api": "safeguards.nested_launchers:attach_launcher",
    "deepspeed.launcher.runner": "safeguards.nested_launchers:attach_launcher",
    "paddlecrew_state.launcher": "training.state:attach",
    "paddlecrew_state.saver": "training.state:attach_saver",
    "visualdl.writer.writer": "training.tensorboard:attach_visualdl",
    "tensorboardX.writer": "training.tensorboard:attach_tensorboard",
    "torch.utils.tensorboard.writer": "training.tensorboard:attach_tensorboard",
    "ppcls.engine.engine": "suites.vision:attach_paddleclas",
    "ppocr.utils.save_load": "suites.vision:attach_paddleocr",
    "ppdet.engine.trainer": "suites.vision:attach_paddledetection",
    "paddleseg.core.train": "suites.vision:attach_paddleseg",
    "paddlenlp.trainer.trainer": "suites.hf_trainer:attach",
    "paddleformers.trainer.trainer": "suites.hf_trainer:attach",
    "transformers.trainer": "suites.hf_trainer:attach",
}
# These keep secrets in and wrong numbers out, so they apply in every role, and when the probe is off.
SAFEGUARDS = {
    "paddle": "safeguards.gpu_check:check_gpus",
    "paddle.distributed.launch.context": "safeguards.launcher_logs:attach_context",
    "paddle.distributed.launch.job.container": "safeguards.launcher_logs:attach_container",
}


# What a standby must not do before its attempt.
deferred: "list[Callable[[], object]]" = []
_stands_by = False


def is_on(environment: "os._Environ[str] | dict[str, str]", switch: str = "PADDLECREW_PROBE") -> bool:
    return environment.get(switch, "").strip().lower() not in ("0", "false", "no", "off")


def is_own(path: str) -> bool:
    """Whether a file is the program's own, and not installed. What is in the pod's private folder is ours."""
    ours = os.path.dirname(os.path.dirname(__path__[0]))
    return not ("-packages/" in path or is_standard(path) or path.startswith((f"{ours}/site/", f"{ours}/packages/")))


def is_standard(path: str) -> bool:
    return path.startswith(os.path.dirname(os.__file__) + "/") and "-packages/" not in path


def once_running(action: "Callable[[], object]") -> None:
    """In a standby, that is when the program asks for the import that has led to this."""
    if _stands_by:
        deferred.append(action)
    else:
        action()


def start_deferring() -> None:
    global _stands_by
    _stands_by = True


def join_attempt() -> None:
    """A standby has loaded the probe under the variables of the attempt before."""
    global _stands_by
    _stands_by = False
    for name in ("events", "exit_hooks", "patching"):
        if module := sys.modules.get(f"{__name__}.{name}"):
            module.read_attempt()


def start() -> None:
    if is_on(os.environ) and "PADDLECREW_FACTS" in os.environ:
        from .exit_hooks import install

        install()


def attach(name: str, module: object) -> None:
    from contextlib import suppress
    from importlib import import_module

    # A process of another user, or with its own idea of a standard module, runs without the probe.
    if name in SAFEGUARDS:
        file, _, function = SAFEGUARDS[name].partition(":")
        with suppress(Exception):
            getattr(import_module(f".{file}", __name__), function)(module)
    if name in HOOKS and is_on(os.environ) and "PADDLECREW_FACTS" in os.environ:
        file, _, function = HOOKS[name].partition(":")
        with suppress(Exception):
            guarded = import_module(".patching", __name__).guarded
            guarded(getattr(import_module(f".{file}", __name__), function))(module)
