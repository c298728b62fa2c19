"""All that differs between Paddle and PyTorch: tensors, random generators and collectives."""

from __future__ import annotations

import ctypes
import os
import random
import sys
from typing import Any, Callable, TypeVar

from .errors import StateError
from .snapshot import TensorSpec

T = TypeVar("T")


class Framework:
    name: str
    # The module that has its IterableDataset.
    data_module: str

    def __init__(self) -> None:
        self.module = sys.modules[self.name]
        self.distributed = self.module.distributed
        self.rank: int = self.distributed.get_rank() if self.has_group else 0
        self.size: int = self.distributed.get_world_size() if self.has_group else 1

    @property
    def has_group(self) -> bool:
        return bool(self.distributed.is_available() and self.distributed.is_initialized())

    def is_stream(self, dataset: Any) -> bool:
        return isinstance(dataset, sys.modules[self.data_module].IterableDataset)

    def gather(self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        found = self._list_to_gather_into()
        self.distributed.all_gather_object(found, value)
        return found

    def broadcast(self, value: T, source: int = 0) -> T:
        box = [value]
        if self.size > 1:
            self.distributed.broadcast_object_list(box, source)
        return box[0]

    def random_state(self) -> dict[str, Any]:
        return {name: get() for name, (get, _) in self._generators().items()}

    def set_random_state(self, state: dict[str, Any]) -> None:
        for name, (_, put) in self._generators().items():
            if name in state:
                put(state[name])

    def spec_of(self, label: str, tensor: Any) -> TensorSpec:
        if not self._is_plain(tensor):
            raise StateError(f"{label} is a sparse or distributed tensor; give State a state_dict of its local values")
        dtype, name = str(tensor.dtype).rpartition(".")[2], getattr(tensor, "name", None)
        return TensorSpec(label, dtype, tuple(tensor.shape), self.is_on_device(tensor), name)

    def size_of(self, tensor: Any) -> int:
        size: int = tensor.element_size()
        for length in tensor.shape:
            size *= length
        return size

    def copy_out(self, tensor: Any, target: memoryview) -> None:
        local = (tensor.cpu() if self.is_on_device(tensor) else tensor).contiguous()
        ctypes.memmove((ctypes.c_char * len(target)).from_buffer(target), local.data_ptr(), len(target))

    def make(self, spec: TensorSpec, fill: Callable[[memoryview], None], beside: Any) -> Any:
        """A tensor that was on a device goes straight to that of `beside`, so the host holds only one at a time."""
        tensor = self._empty(spec)
        if size := self.size_of(tensor):
            fill(memoryview((ctypes.c_char * size).from_address(tensor.data_ptr())).cast("B"))
        if spec.on_device and beside is not None:
            tensor = self._move(tensor, beside)
        if spec.name:
            tensor.name = spec.name
        return tensor

    def _generators(self) -> dict[str, tuple[Callable[[], Any], Callable[[Any], None]]]:
        numpy = sys.modules.get("numpy")
        found = {"numpy": (numpy.random.get_state, numpy.random.set_state)} if numpy else {}
        return {"python": (random.getstate, random.setstate), **found}

    def is_on_device(self, tensor: Any) -> bool:
        raise NotImplementedError

    def is_trained(self, parameter: Any) -> bool:
        raise NotImplementedError

    def unwrapped(self, model: Any) -> Any:
        """Without a wrapper that renames its weights, since a script may leave that off for one rank."""
        raise NotImplementedError

    def state_of(self, owner: Any) -> Any:
        return owner.state_dict()

    def load(self, owner: Any, state: Any) -> None:
        (getattr(owner, "load_state_dict", None) or owner.set_state_dict)(state)

    def assign(self, parameter: Any, value: Any) -> None:
        raise NotImplementedError

    def _is_plain(self, tensor: Any) -> bool:
        raise NotImplementedError

    def _empty(self, spec: TensorSpec) -> Any:
        raise NotImplementedError

    def _move(self, tensor: Any, beside: Any) -> Any:
        raise NotImplementedError

    def _list_to_gather_into(self) -> list[Any]:
        raise NotImplementedError


class Paddle(Framework):
    name, data_module = "paddle", "paddle.io"

    @property
    def has_group(self) -> bool:
        return bool(self.distributed.is_initialized())

    def unwrapped(self, model: Any) -> Any:
        return model._layers if type(model) is self.module.DataParallel else model

    def state_of(self, owner: Any) -> Any:
        """An optimizer leaves out what it has loaded for weights that have had no gradient since."""
        unused = getattr(owner, "_accumulators_holder", None)
        return {**unused, **owner.state_dict()} if unused else owner.state_dict()

    def is_on_device(self, tensor: Any) -> bool:
        return not tensor.place.is_cpu_place()

    def is_trained(self, parameter: Any) -> bool:
        return not parameter.stop_gradient

    def assign(self, parameter: Any, value: Any) -> None:
        parameter.set_value(value)

    def _is_plain(self, tensor: Any) -> bool:
        return bool(tensor.is_dense())

    def _empty(self, spec: TensorSpec) -> Any:
        with self.module.base.framework._dygraph_place_guard(self.module.CPUPlace()):
            return self.module.empty(list(spec.shape), getattr(self.module, spec.dtype))

    def _move(self, tensor: Any, beside: Any) -> Any:
        return self.module.to_tensor(tensor, place=beside.place)

    def _list_to_gather_into(self) -> list[Any]:
        return []

    def _generators(self) -> dict[str, tuple[Callable[[], Any], Callable[[Any], None]]]:
        paddle, found = self.module, super()._generators()
        # set_rng_state fails when it is given a device.
        cpu = paddle.base.core.default_cpu_generator()
        found["cpu"] = cpu.get_state, cpu.set_state
        if paddle.get_device() != "cpu":
            found["device"] = paddle.get_rng_state, paddle.set_rng_state
        return found


class PyTorch(Framework):
    name, data_module = "torch", "torch.utils.data"

    def is_on_device(self, tensor: Any) -> bool:
        return not tensor.is_cpu

    def is_trained(self, parameter: Any) -> bool:
        return bool(parameter.requires_grad)

    def assign(self, parameter: Any, value: Any) -> None:
        parameter.detach().copy_(value)

    def unwrapped(self, model: Any) -> Any:
        nn = self.module.nn
        if isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
            return self.unwrapped(model.module)
        return self.unwrapped(model._orig_mod) if type(model).__name__ == "OptimizedModule" else model

    def copy_out(self, tensor: Any, target: memoryview) -> None:
        """With all of PyTorch's threads, and from a GPU with no copy in between."""
        self.module.frombuffer(target, dtype=tensor.dtype).view(tensor.shape).copy_(tensor.detach())

    def _is_plain(self, tensor: Any) -> bool:
        return tensor.layout == self.module.strided and type(tensor) in (self.module.Tensor, self.module.nn.Parameter)

    def _empty(self, spec: TensorSpec) -> Any:
        return self.module.empty(spec.shape, dtype=getattr(self.module, spec.dtype), device="cpu")

    def _move(self, tensor: Any, beside: Any) -> Any:
        return tensor.to(beside.device)

    def _list_to_gather_into(self) -> list[Any]:
        return [None] * self.size

    def _generators(self) -> dict[str, tuple[Callable[[], Any], Callable[[Any], None]]]:
        torch, found = self.module, super()._generators()
        for name, owner in {"cpu": torch, **({"device": torch.cuda} if torch.cuda.is_initialized() else {})}.items():
            found[name] = self.as_bytes(owner.get_rng_state, owner.set_rng_state)
        return found

    def as_bytes(
        self, get: Callable[[], Any], put: Callable[[Any], None]
    ) -> tuple[Callable[[], bytes], Callable[[bytes], None]]:
        """A generator's state is a tensor, and equal tensors are not pickled alike."""

        def get_bytes() -> bytes:
            state = get()
            return ctypes.string_at(state.data_ptr(), len(state))

        return get_bytes, lambda state: put(self.module.frombuffer(bytearray(state), dtype=self.module.uint8))


def framework_of(objects: list[Any]) -> Framework:
    """That which their classes come from or, if none does, the only one that is imported."""
    kinds = [kind for kind in (Paddle, PyTorch) if kind.name in sys.modules]
    homes = {base.__module__.partition(".")[0] for each in objects for base in type(each).__mro__}
    found = [kind for kind in kinds if kind.name in homes] or kinds
    if len(found) != 1:
        raise StateError("give State the model and the optimizer of one framework, either Paddle or PyTorch")
    return found[0]()


def local_place(framework: Framework) -> tuple[int, int]:
    """The rank's number in its pod, and the ranks there. Without a launcher's word, all are taken to be here."""
    for rank, size in (("LOCAL_RANK", "LOCAL_WORLD_SIZE"), ("PADDLE_LOCAL_RANK", "PADDLE_LOCAL_SIZE")):
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return framework.rank, framework.size
