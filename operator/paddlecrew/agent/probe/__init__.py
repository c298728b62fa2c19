"""The probe. It runs inside the user's Python processes, as `paddlecrew_probe`, and tells the agent what they do.

Every process imports this file, so it loads nothing until the program imports a module of the table. The package
imports only from itself and the standard library; the agent shares `channel`, `paths` and the journal.
"""

import os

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


def is_on(environment: "os._Environ[str] | dict[str, str]") -> bool:
    return environment.get("PADDLECREW_PROBE", "").strip().lower() not in ("0", "false", "no", "off")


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
