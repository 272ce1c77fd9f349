"""Makes the objects that `encoding` wrote. It calls only what is in `names`, or in `custom_objects`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from branchwise.base import nests
from branchwise.base.specs import TensorSpec
from branchwise.configs import copying, encoding, names
from branchwise.configs.configurable import construct
from branchwise.jit.inference import SymbolicTensor
from branchwise.jit.variable import Variable
from branchwise.saving import constants
from branchwise.saving.container import Tensors


class UnknownNameError(Exception):
    """A file names something that this release lacks."""


def custom_names(data: object) -> list[str]:
    """Return the names in any part of a document that must be among the `custom_objects`."""
    found, pending = [], [data]
    while pending:
        item = pending.pop()
        if isinstance(item, list) and len(item) == 2 and item[0] == "custom":
            found.append(str(item[1]))
        elif isinstance(item, list) and item[:1] == ["dict"]:  # Its pairs have no tag.
            pending += [part for pair in item[1:] for part in pair]
        elif isinstance(item, (list, dict)):
            pending += item.values() if isinstance(item, dict) else item
    return sorted(set(found))


class Decoder:
    """Reads one document. A part that makes no sense raises whichever error it leads to."""

    def __init__(self, tensors: Tensors, custom: Mapping[str, object]) -> None:
        self._tensors = tensors
        self._custom = custom
        self._objects: list[Any] = []

    def read_objects(self, objects: Sequence[Sequence[Any]]) -> None:
        """Make these objects, to which later values refer."""
        makers: dict[str, Callable[..., object]] = {
            "new": self._new,
            "input": self._input,
            "call": self._call,
            "weight": self._weight,
            "variable": lambda tensor, name: Variable(self._tensors[tensor], name=name),
        }
        for tag, *parts in objects:
            self._objects.append(makers[tag](*parts))

    def decode(self, data: Any) -> Any:
        """Undo `Encoder.encode`."""
        if not isinstance(data, list):
            if isinstance(data, dict):
                raise TypeError("a value has no tag")
            return data
        match data:
            case ["tuple", *items]:
                return tuple(map(self.decode, items))
            case ["list", *items]:
                return list(map(self.decode, items))
            case ["dict", *pairs]:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case ["ellipsis"]:
                return ...
            case ["array", str(name)]:
                return self._tensors[name].copy()
            case ["partial", function, args, kwargs]:
                return functools.partial(self.decode(function), *self.decode(args), **self.decode(kwargs))
            case ["object", int(number)]:
                return self._objects[number]
            case ["result", int(number), int(position)]:
                return self._objects[number][position]
            case ["type", str(name)]:
                return encoding.SCALAR_TYPES[name]
            case ["custom", str(name)]:
                return self._custom[name]
            case ["name", str(name)]:
                if (found := names.find(name)) is None:
                    raise UnknownNameError(name)
                return found
            case [str(tag), *_] if tag in encoding.CONSTANTS:
                return constants.decode(data)
        raise ValueError(f"{data!r:.60} is no value")

    def _new(self, kind_data: Sequence[object], arguments: Mapping[str, object]) -> object:
        kind = self.decode(kind_data)
        is_ours = kind_data[0] == "name" and (hasattr(kind, "get_config") or dataclasses.is_dataclass(kind))
        if not is_ours and kind_data[0] != "custom":
            raise TypeError(f"{kind_data!r:.60} is no class")
        return construct(kind, {key: self.decode(value) for key, value in arguments.items()})

    def _input(self, data: object) -> SymbolicTensor:
        spec = self.decode(data)
        if not isinstance(spec, TensorSpec):
            raise TypeError("an input has no spec")
        return SymbolicTensor(spec)

    def _call(self, function: object, args_data: object, kwargs_data: object) -> list[SymbolicTensor]:
        args, kwargs = tuple(self.decode(args_data)), dict(self.decode(kwargs_data))
        if not any(isinstance(leaf, SymbolicTensor) for leaf in nests.flatten((args, kwargs))):
            raise ValueError("a step of the model has no tensor to work on")
        if not isinstance(function, str):
            return copying.replay(self.decode(function), args, kwargs)
        is_member = function in names.MEMBERS
        if is_member and (not isinstance(args[0], SymbolicTensor) or args[1] not in names.MEMBERS[function]):
            raise UnknownNameError(f"{args[1]!s:.60}")
        return copying.replay(names.STEPS[function], args, kwargs)

    def _weight(self, layer_data: object, shapes: object, position: int) -> Variable:
        layer = self.decode(layer_data)
        layer._build_again(self.decode(shapes))
        weight: Variable = layer._added[position][0]
        return weight
