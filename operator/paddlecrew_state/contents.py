"""Takes the user's objects apart into labelled pieces, and puts them together again."""

from __future__ import annotations

import copy
import pickle
from functools import partial
from typing import Any, Callable

from .errors import StateError
from .frameworks import Framework
from .snapshot import PICKLE, Pieces, TensorSpec

# No keyword is spelt like these, so they are no object's label.
NAMES, RANDOM, PLACE = ".names", ".random", ".place"


class Contents:
    def __init__(self, framework: Framework, objects: dict[str, Any]) -> None:
        for name, each in objects.items():
            loads = hasattr(each, "load_state_dict") or hasattr(each, "set_state_dict")
            if not isinstance(each, dict) and not (loads and hasattr(each, "state_dict")):
                raise StateError(f"State cannot keep {name}: give a dict, or an object that can load its state_dict")
        self._framework = framework
        objects = {name: framework.unwrapped(each) for name, each in objects.items()}
        # Models first, while the optimizers hold no memory yet.
        self._objects = dict(sorted(objects.items(), key=lambda item: not hasattr(item[1], "named_parameters")))
        for name, each in self._objects.items():
            if not hasattr(each, "state_dict"):
                _map_leaves(each, name, _refuse_if_stateful)

    def take_apart(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        """Each object's outline, and its tensors."""
        outlines, tensors = {NAMES: pickle.dumps(sorted(self._objects), PICKLE)}, {}
        for name in self._objects:
            outline, own = self._outline(name)
            outlines[name] = pickle.dumps(outline, PICKLE)
            tensors.update(own)
        return outlines, tensors

    def check(self, pieces: Pieces) -> None:
        """Paddle would only warn of a weight that does not fit, and train on without it."""
        names = pickle.loads(pieces.read(NAMES))
        if names != sorted(self._objects):
            raise StateError(f"it holds {', '.join(names)}, and State is now given {', '.join(sorted(self._objects))}")
        for name, each in self._objects.items():
            if hasattr(each, "named_parameters"):
                saved, wanted = _shapes(pickle.loads(pieces.read(name))), _shapes(self._outline(name)[0])
                for label, _ in sorted(saved.items() ^ wanted.items()):
                    raise StateError(
                        f"{label} was {saved.get(label, 'absent')}, and is now {wanted.get(label, 'absent')}"
                    )

    def sharded(self, private: frozenset[str]) -> list[str]:
        """Those labels, less what may differ between mere replicas, as the statistics of a batch norm do."""
        free = {RANDOM, PLACE}
        for name, each in self._objects.items():
            if hasattr(each, "named_parameters"):
                trained = {
                    f"{name}/{key}" for key, value in each.named_parameters() if self._framework.is_trained(value)
                }
                free |= {name, *self._outline(name)[1]} - trained
            elif isinstance(each, dict):
                free.add(name)
        return sorted(label for label in private - free if "/" in label)

    def load(self, pieces: Pieces) -> None:
        beside = next(filter(self._framework.is_on_device, self.take_apart()[1].values()), None)
        loose = self._loose_parameters()

        def make(_: str, leaf: Any) -> Any:
            if not isinstance(leaf, TensorSpec):
                return leaf
            tensor = self._framework.make(leaf, partial(pieces.read_into, leaf.label), beside)
            if leaf.label not in loose:
                return tensor
            self._framework.assign(loose[leaf.label], tensor)
            return loose[leaf.label]

        for name, each in self._objects.items():
            outline = pickle.loads(pieces.read(name))
            if hasattr(each, "state_dict"):
                self._framework.load(each, _map_leaves(outline, name, make))
            else:
                each.clear()
                each.update(_map_leaves(outline, name, make))

    def _loose_parameters(self) -> dict[str, Any]:
        """Those in a dict and in no model. An optimizer may hold them, so a copy will not do."""
        of_models, of_dicts = set(), {}
        for name, each in self._objects.items():
            if hasattr(each, "named_parameters"):
                of_models |= {id(weight) for _, weight in each.named_parameters()}
            elif not hasattr(each, "state_dict"):
                of_dicts.update(self._outline(name)[1])
        return {
            label: tensor
            for label, tensor in of_dicts.items()
            if tensor.is_leaf and self._framework.is_trained(tensor) and id(tensor) not in of_models
        }

    def _outline(self, name: str) -> tuple[Any, dict[str, Any]]:
        each, tensors, kind = self._objects[name], {}, self._framework.module.Tensor

        def take(label: str, leaf: Any) -> Any:
            if not isinstance(leaf, kind):
                return leaf
            while label in tensors:  # Two paths can be spelt alike, as those of the keys 1 and "1" are.
                label += "'"
            tensors[label] = leaf
            return self._framework.spec_of(label, leaf)

        state = self._framework.state_of(each) if hasattr(each, "state_dict") else each
        return _map_leaves(state, name, take), tensors


def _map_leaves(value: Any, label: str, function: Callable[[str, Any], Any]) -> Any:
    if isinstance(value, dict):
        # A copy keeps the dict's class, and the versions that PyTorch notes on it.
        mapped = copy.copy(value)
        for key, each in value.items():
            mapped[key] = _map_leaves(each, f"{label}/{key}", function)
        return mapped
    if type(value) in (list, tuple):
        return type(value)(_map_leaves(each, f"{label}/{index}", function) for index, each in enumerate(value))
    return function(label, value)


def _refuse_if_stateful(label: str, value: Any) -> None:
    """A dict would get a copy back, and the loop would go on with the original."""
    if hasattr(value, "state_dict"):
        raise StateError(f"State cannot keep {label} inside a dict: give it a keyword of its own")


def _shapes(outline: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {spec.label: spec.shape for spec in outline.values() if isinstance(spec, TensorSpec)}
