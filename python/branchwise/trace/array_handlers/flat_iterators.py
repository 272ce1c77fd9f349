"""`array.flat`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.core import operands, places, tensor
from branchwise.core.context import own
from branchwise.core.numbers import Integer
from branchwise.core.schemas import Mode
from branchwise.core.tensor import PROPERTIES, SETTERS, Tensor
from branchwise.numpy_api.arrays import putting, shapes
from branchwise.numpy_api.common import as_tensor, composing, convert
from branchwise.polyfills import StandIn
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import operators
from branchwise.trace.objects.iterators import Indexed, Stream
from branchwise.trace.state.tracer import current


class FlatIterator(StandIn):
    """Stands for a `np.flatiter`."""

    real_type = np.flatiter

    def __init__(self, array: Tensor) -> None:
        self._array = convert.as_array(array)
        self._position = places.scratch(current(), "the position of `.flat`", 0)

    def example(self) -> object:
        return np.empty(0).flat

    @property
    def base(self) -> Tensor:
        return self._array

    @property
    def index(self) -> Any:
        return self._position.get()

    @property
    def coords(self) -> tuple[Integer, ...]:
        return putting.coordinates(self._array, self.index)

    @property
    def members(self) -> Stream:
        """The elements that are left, each read when its turn comes."""
        trace, start = current(), self.index
        size = self._array.size - start

        def item(step: Integer) -> object:
            position = start + step
            is_undisturbed = convert.same_size(self.index, position)
            operands.require(is_undisturbed, "`.flat` is used during a loop over it. Take `.flat` again.")
            return self._take(position)

        indexed = Indexed(lambda: size, item, prefers_rolling=not self._array.value.is_constant)
        return Stream(trace, indexed.pull, indexed=indexed)

    def _take(self, position: Integer) -> object:
        self._move_to(position + 1)
        return self._element(position)

    def _element(self, position: Integer) -> object:
        return tensor.settled(self._array[putting.coordinates(self._array, position)])

    def _move_to(self, position: Integer) -> None:
        if type(position) is not int or type(self.index) is not int or position != self.index:
            current().journal.write(self._position, position)

    def _with_key(
        self, key: object, on_one: Callable[[Integer], object], on_many: Callable[[Any], object]
    ) -> Any:
        """Act on the one position that a key names, or on the key. Indexing also rewinds the iterator."""
        trace, size = current(), self._array.size

        def act(option: object) -> object:
            if type(option) is tuple and len(option) == 1:
                return self._with_key(option[0], on_one, on_many)
            if option is None or (type(option) is tuple and option):
                raise IndexError("a flat iterator takes one integer, slice or array as its index")
            if not operands.is_numeric(option):
                return on_many(option)
            if as_tensor(option).dtype.kind not in "iu":
                raise IndexError("only integers, slices and integer or boolean arrays are valid indices")
            index = convert.as_index(option)
            message = "index {} is out of bounds for size {}"
            operands.check((index >= -size) & (index < size), IndexError, message, index, size)
            return on_one(index + size * (index < 0))

        self._move_to(0)
        return branches.split(trace, key, act, Mode.LOOSE)

    def __getitem__(self, key: object) -> object:
        def several(fixed: object) -> Tensor:
            return convert.copied(current().get_item(shapes.flattened(self._array), fixed))

        return self._with_key(key, self._element, several)

    def __setitem__(self, key: object, value: object) -> None:
        trace, array = current(), self._array

        def one(position: Integer) -> None:
            trace.set_item(array, putting.coordinates(array, position), value)

        def several(fixed: object) -> None:
            positions = composing.flat(_positions(array.size, fixed))

            def write(option: object) -> None:
                values = as_tensor(operators.for_numpy(trace, option), array.dtype)
                putting.write_in_turn(array, positions, composing.flat(values))

            branches.split(trace, value, write)

        self._with_key(key, one, several)

    def __len__(self) -> Any:
        return self._array.size

    def __next__(self) -> object:
        operands.check(self.index < self._array.size, StopIteration, "")
        return self._take(self.index)

    def __array__(self, dtype: object = None, copy: object = None) -> Tensor:
        return shapes.ravel(self._array)

    def copy(self) -> Tensor:
        return convert.copied(shapes.flattened(self._array))


def _positions(size: Integer, key: Any) -> Any:
    trace = current()
    if type(key) is slice and {type(size), *map(type, (key.start, key.stop, key.step))} <= {int, type(None)}:
        return trace.call(np.arange, key.indices(size), {})
    return trace.get_item(composing.positions(size), key)


def _comparison(name: str) -> Callable[[FlatIterator, object], object]:
    return lambda flat, other: current().binary(name, flat.__array__(), other)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(FlatIterator, f"__{_name}__", _comparison(_name))

PROPERTIES["flat"] = lambda array: own(current(), FlatIterator(array))
SETTERS["flat"] = lambda array, value: FlatIterator(array).__setitem__(..., value)
