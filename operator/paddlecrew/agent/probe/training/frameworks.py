"""Where Paddle and PyTorch step, draw batches, save and load."""

from __future__ import annotations

import atexit
import inspect
import os
import sys
import time
from contextlib import suppress
from typing import Any, Callable

from .. import exit_hooks, once_running
from ..channel import STOP
from ..checkpoints.atomic_save import saver
from ..checkpoints.earlier_saves import earlier
from ..checkpoints.save_time import timed_save
from ..events import emit
from ..patching import around, counters, guarded, is_between, job, warn_unknown_version
from ..safeguards import nested_launchers
from . import stack_sampler
from .steps import steps

# From the first version up to the second.
_KNOWN = {"paddle": ((2, 6), (4,)), "torch": ((2, 1), (3,))}

attached: set[str] = set()


def attach_paddle(paddle: Any) -> None:
    if not _start("paddle", paddle):
        return
    base, io = paddle.optimizer.Optimizer, sys.modules["paddle.framework.io"]

    def step(usual: Callable[..., Any], optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        # In a static graph, minimize only adds operators.
        if not paddle.in_dynamic_mode():
            guarded(_count_runs_of_the_graph)(paddle)
            return usual(optimizer, *args, **kwargs)
        steps.begin("paddle")
        result = usual(optimizer, *args, **kwargs)
        steps.end(optimizer)
        return result

    def count_steps_of(kind: type) -> None:
        for name in ("step", "minimize"):
            if inspect.isfunction(vars(kind).get(name)):
                around(kind, name, step)

    def derive(kind: Any, /, **kwargs: Any) -> None:
        super(base, kind).__init_subclass__(**kwargs)
        guarded(count_steps_of)(kind)

    def save(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return _save(usual, args, kwargs, "path", (str,), makes_folders=True)

    kinds = [base]
    for kind in kinds:
        count_steps_of(kind)
        kinds += [each for each in kind.__subclasses__() if each not in kinds]
    base.__init_subclass__ = classmethod(derive)
    around(base, "set_state_dict", _restore_optimizer)
    around(io, "save", save, paddle, paddle.framework)
    around(paddle.static, "save", _note_files_of_prefix)
    around(io, "load", _load, paddle, paddle.framework)
    loaders = sys.modules["paddle.io.dataloader.dataloader_iter"]
    _count_batches(paddle.io.DataLoader, loaders._DataLoaderIterSingleProcess, loaders._DataLoaderIterMultiProcess)
    stack_sampler.model_calls.add(paddle.nn.Layer.__call__.__code__)
    around(paddle.utils.install_check, "run_check", _check_installation, paddle.utils)


def _check_installation(usual: Callable[..., Any]) -> Any:
    """It trains a toy, with several GPUs in processes of its own, and that is none of the job's work."""
    os.environ["PADDLECREW_PROBE"], steps.paused = "0", True
    try:
        return usual()
    finally:
        os.environ["PADDLECREW_PROBE"], steps.paused = "1", False


_training_graphs: list[Any] = []


def _count_runs_of_the_graph(paddle: Any) -> None:
    static = paddle.static

    def run(usual: Callable[..., Any], executor: Any, program: Any = None, *args: Any, **kwargs: Any) -> Any:
        result = usual(executor, program, *args, **kwargs)
        graph = static.default_main_program() if program is None else getattr(program, "_program", program)
        if any(graph is each for each in _training_graphs):
            steps.begin("paddle")
            steps.end(graph)
        return result

    if not _training_graphs:
        around(static.Executor, "run", run)
    _training_graphs.append(static.default_main_program())


def attach_torch(torch: Any) -> None:
    if not _start("torch", torch):
        return
    # torch.optim removes its own name for this module.
    optimizers = sys.modules["torch.optim.optimizer"]

    # Under torch.compile a hook's side effects would break the graph.
    def before(optimizer: Any, args: Any, kwargs: Any) -> None:
        if not is_compiling():
            steps.begin("torch")

    def after(optimizer: Any, args: Any, kwargs: Any) -> None:
        if not is_compiling():
            steps.end(optimizer)

    def save(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return _save(usual, args, kwargs, "f", (str, os.PathLike), makes_folders=False)

    is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
    optimizers.register_optimizer_step_pre_hook(before)
    optimizers.register_optimizer_step_post_hook(after)
    around(optimizers.Optimizer, "load_state_dict", _restore_optimizer)
    around(torch.serialization, "save", save, torch)
    around(torch.serialization, "load", _load, torch)
    if job.ranks > 1 and torch.distributed.is_available():
        nested_launchers.attach_process_groups(torch.distributed)
    loaders = sys.modules["torch.utils.data.dataloader"]
    _count_batches(loaders.DataLoader, loaders._BaseDataLoaderIter)
    stack_sampler.model_calls.add(torch.nn.Module._call_impl.__code__)


def attach_lightning(module: Any) -> None:
    """It gives torch.save a buffer, and writes the file itself."""

    def save(usual: Callable[..., Any], plugin: Any, checkpoint: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        with timed_save():
            result = usual(plugin, checkpoint, path, *args, **kwargs)
        if os.path.isfile(path):
            guarded(saver.note)(os.fspath(path))
        return result

    if "torch" in attached:
        around(module.TorchCheckpointIO, "save_checkpoint", save)


def attach_other(framework: Any) -> None:
    once_running(lambda: exit_hooks.announce("framework"))


def _start(name: str, framework: Any) -> bool:
    version = str(getattr(framework, "__version__", ""))
    if name in attached or not version:
        return False
    once_running(lambda: exit_hooks.announce("framework"))
    if not is_between(version, *_KNOWN[name]):
        warn_unknown_version(f"{name} {version}", "counts no steps, and neither guards nor resumes its checkpoints")
        return False
    if not attached:
        atexit.register(guarded(_end))
        steps.before_first += [stack_sampler.watch_this_thread, earlier.settle, _begin_training]
        for action in (counters.share, stack_sampler.watch_this_thread, earlier.read):
            once_running(guarded(action))
    attached.add(name)
    return True


def _begin_training() -> None:
    exit_hooks.announce("trains")
    emit("first_step", at=time.monotonic())
    nested_launchers.check_first_step(steps.framework)


def _end() -> None:
    """A process that fails, or exits on a signal, may be between two files of a save."""
    if not exit_hooks.is_failing() and not counters.values[STOP]:
        saver.finish()


def _count_batches(loader: type, *iterators: type) -> None:
    def iterate(usual: Callable[..., Any], loader: Any) -> Any:
        batches = usual(loader)
        steps.open_loader(loader, batches)
        return batches

    around(loader, "__iter__", iterate)
    for iterator in iterators:
        around(iterator, "__next__", steps.draw)


def _save(
    usual: Callable[..., Any], args: Any, kwargs: Any, name: str, kinds: tuple[type, ...], makes_folders: bool
) -> Any:
    """The path is the second argument, or the one of that name."""
    target = args[1] if len(args) > 1 else kwargs.get(name)

    def write(path: Any) -> Any:
        return usual(args[0], path, *args[2:], **kwargs) if len(args) > 1 else usual(*args, **{**kwargs, name: path})

    if not isinstance(target, kinds):
        if not (isinstance(getattr(target, "name", None), str) and os.path.isfile(target.name)):
            return usual(*args, **kwargs)
        with timed_save():
            result = usual(*args, **kwargs)
        guarded(saver.note)(target.name, is_open=True)
        return result
    if makes_folders:
        with suppress(OSError, ValueError):
            os.makedirs(os.path.dirname(str(target)), exist_ok=True)
    with timed_save():
        return saver.save_file(target, write)


def _note_files_of_prefix(usual: Callable[..., Any], program: Any, model_path: Any, *args: Any, **kwargs: Any) -> Any:
    with timed_save():
        result = usual(program, model_path, *args, **kwargs)
    for path in filter(os.path.isfile, (f"{model_path}.pdparams", f"{model_path}.pdopt")):
        guarded(saver.note)(path)
    return result


def _load(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = usual(*args, **kwargs)
    source = args[0] if args else kwargs.get("path", kwargs.get("f"))
    path = source if isinstance(source, (str, os.PathLike)) else getattr(source, "name", None)
    if isinstance(path, (str, os.PathLike)):
        guarded(earlier.loaded)(os.fspath(path))
    return result


def _restore_optimizer(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = usual(*args, **kwargs)
    guarded(earlier.restored)()
    return result
