"""Writes objects as JSON: each as the name of its class and its config. `decoding` reads them."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from branchwise.base import nests
from branchwise.base.dtypes import DTYPE_CODES
from branchwise.configs import names
from branchwise.configs.configurable import Config, Configurable, is_ours
from branchwise.jit import inference
from branchwise.jit.inference import Node, SymbolicTensor
from branchwise.jit.variable import Variable
from branchwise.saving import constants
from branchwise.saving.constants import UnsavableError
from branchwise.saving.container import Tensors

# The tags of `saving.constants` that a model's file has too.
CONSTANTS = frozenset("bytes complex dtype float range scalar slice spec".split())
SCALAR_TYPES: dict[str, type] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex)},
    **{f"numpy.{name}": dtype.type for name, dtype in constants.DTYPES_BY_NAME.items()},
}

# Of a layer's weight: the layer, the arguments of its `build`, and which of its weights this is.
Origin = tuple[Configurable, object, int]


class Encoder:
    """Turns values into JSON. An object is written once, in `objects`, after all that it refers to."""

    def __init__(self, origins: Mapping[Variable, Origin] | None = None) -> None:
        self.tensors: Tensors = {}
        self.custom: dict[str, Callable[..., object]] = {}  # What loading will need as `custom_objects`.
        self._origins = origins or {}
        self._objects: list[object] = []
        self._taken = 0
        self._numbers: dict[int, tuple[object, int | None]] = {}  # By id. `None` while it is being written.

    def take_objects(self) -> list[object]:
        """Return the objects that were written since the last call."""
        new, self._taken = self._objects[self._taken :], len(self._objects)
        return new

    def encode(self, value: Any) -> Any:
        """Return a value as itself, or as a list that starts with a tag."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in (tuple, list):
            return [kind.__name__, *map(self.encode, value)]
        if kind is dict:
            return ["dict", *([self.encode(key), self.encode(item)] for key, item in value.items())]
        if value is ...:
            return ["ellipsis"]
        if kind is np.ndarray and value.dtype in DTYPE_CODES:
            return ["array", self._store(value)]
        if kind is functools.partial:
            return ["partial", *map(self.encode, (value.func, value.args, value.keywords))]
        if isinstance(value, SymbolicTensor):
            return self._tensor(value)
        if isinstance(value, Variable):
            return ["object", self._number(value, self._variable)]
        if isinstance(value, type):
            return self._named(value)
        try:
            constant = constants.encode(value)
        except UnsavableError:
            if hasattr(kind, "get_config") or dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
                return ["object", self._number(value, self._instance)]
            return self._named(value)
        return constant

    def _store(self, array: np.ndarray[Any, Any]) -> str:
        name = f"array/{len(self.tensors)}"
        self.tensors[name] = array
        return name

    def _number(self, thing: object, write: Callable[[Any], object]) -> int:
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = (thing, None)
            self._objects.append(write(thing))
            self._numbers[id(thing)] = (thing, len(self._objects) - 1)
        number = self._numbers[id(thing)][1]
        if number is None:
            raise UnsavableError(f"{thing!r} is among its own arguments")
        return number

    def _named(self, thing: Any) -> list[str]:
        """Write a class or a function."""
        if scalar := next((name for name, kind in SCALAR_TYPES.items() if kind is thing), None):
            return ["type", scalar]
        if known := names.name_of(thing):
            return ["name", known]
        name = getattr(thing, "__name__", None)
        if name == "<lambda>":
            raise UnsavableError(
                "it is a `lambda`, and a file holds no code. Write it with `def`, and give that function to "
                "`load_model` in `custom_objects`"
            )
        if not callable(thing) or not isinstance(name, str):
            raise UnsavableError(f"it is a {type(thing).__name__} object, which has no `get_config`")
        if self.custom.setdefault(name, thing) != thing:
            raise UnsavableError(f"it is one of two different functions or classes that are named `{name}`")
        return ["custom", name]

    def _instance(self, instance: Any) -> list[object]:
        kind, arguments = self._named(type(instance)), {}
        for key, value in _config_of(instance).items():
            try:
                arguments[key] = self.encode(value)
            except UnsavableError as error:
                name = getattr(instance, "name", None)
                owner = f"'{name}'" if isinstance(name, str) else type(instance).__name__
                is_placed = str(error).startswith("in the `")  # The innermost place is the one to mend.
                raise error if is_placed else UnsavableError(f"in the `{key}` of {owner}, {error}") from None
        return ["new", kind, arguments]

    def _variable(self, variable: Variable) -> list[object]:
        if variable in self._origins:
            return ["weight", *map(self.encode, self._origins[variable])]
        return ["variable", self._store(variable.numpy()), variable.name]

    def _tensor(self, tensor: SymbolicTensor) -> list[object]:
        if tensor.node is None:
            return ["object", self._number(tensor, lambda _: ["input", self.encode(tensor.spec)])]
        if id(tensor.node) not in self._numbers:  # In order, so that a deep model needs no deep recursion.
            for node in inference.nodes_behind(tensor):
                self._number(node, self._call)
        return ["result", self._number(tensor.node, self._call), tensor.position]

    def _call(self, node: Node) -> list[object]:
        step = next((name for name, function in names.STEPS.items() if function is node.function), None)
        if step in names.MEMBERS and node.args[1] not in names.MEMBERS[step]:
            raise UnsavableError(f"it uses the {step} `{node.args[1]}` of a tensor")
        function = self.encode(node.function) if step is None else step
        return ["call", function, self.encode(tuple(node.args)), self.encode(node.kwargs)]


def _config_of(instance: Any) -> Config:
    if not hasattr(instance, "get_config"):
        if not dataclasses.is_dataclass(instance):
            return dict(instance._asdict())
        return {
            field.name: getattr(instance, field.name) for field in dataclasses.fields(instance) if field.init
        }
    try:
        config: Config = instance.get_config()
    except NotImplementedError as error:
        raise UnsavableError(str(error) or f"{type(instance).__name__} has no config") from None
    if not isinstance(config, dict) or not all(isinstance(key, str) for key in config):
        raise UnsavableError(f"the `get_config` of {type(instance).__name__} must return a dict of keywords")
    if getattr(instance, "built", False) and is_ours(type(instance).__init__):
        # The weights are there already, so a function that drew them need not be kept.
        spent = [
            key for key, value in config.items() if key.endswith("initializer") and not is_built_in(value)
        ]
        return {key: value for key, value in config.items() if key not in spent}
    return config


def is_built_in(value: object) -> bool:
    """Whether a value can be written, and read again without `custom_objects`."""
    encoder = Encoder()
    try:
        encoder.encode(value)
    except UnsavableError:
        return False
    return not encoder.custom


def are_alike(first: object, second: object) -> bool:
    """Whether two values that `is_built_in` accepts would be written alike."""

    def written(value: object) -> object:
        encoder = Encoder()
        outline = encoder.encode(value), encoder.take_objects()
        arrays = nests.flatten(encoder.tensors)
        return repr(outline), [(array.dtype, array.shape, array.tobytes()) for array in arrays]

    return written(first) == written(second)
