"""Reading, assigning and deleting `container[key]`, on any mix of real and traced values."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise import numpy_api
from branchwise.base.dtypes import DType
from branchwise.core import operands, structures, tensor
from branchwise.core.context import plainly
from branchwise.core.host_objects import HostObject
from branchwise.core.numbers import Integer, Number
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import ABSENT, UNDECIDED, Text
from branchwise.core.tensor import METHODS, Tensor
from branchwise.polyfills import StandIn
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter import gaps, opaque, operators, prechecks
from branchwise.trace.objects import (
    constness,
    float_errors,
    host_calls,
    iterators,
    list_methods,
    lookups,
    mappings,
    mixed_lists,
    polyfilled,
    sequences,
    text,
)
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import words


def _with_key(trace: Tracer, key: object, action: Callable[[Any], object]) -> object:
    """Run `action` on an array's key, with no `Choice` left in it."""
    parts = tuple(retyped.as_index(trace, part) for part in (key if type(key) is tuple else (key,)))
    for position, part in enumerate(parts):
        if type(part) is slice:
            given = (part.start, part.stop, part.step)
            bounds = tuple(retyped.as_index(trace, bound) for bound in given)
            is_revealed = any(map(operator.is_not, bounds, given))
            if is_revealed or any(type(bound) in UNDECIDED for bound in bounds):

                def again(*fixed: object, at: int = position) -> object:
                    return _with_key(trace, (*parts[:at], slice(*fixed), *parts[at + 1 :]), action)

                return branches.split_all(trace, bounds, again, Mode.LOOSE)

    def run(*fixed: object) -> object:
        ready = tuple(operators.for_numpy(trace, part) for part in fixed)
        return action(ready if type(key) is tuple else ready[0])

    return branches.split_all(trace, parts, run, Mode.LOOSE)


def _with_position(trace: Tracer, key: object, action: Callable[[Any], object]) -> object:
    """Likewise for the key of a list or a tuple."""
    return branches.split(trace, retyped.as_index(trace, operators.as_integer(trace, key)), action)


def _index(trace: Tracer, method: str, array: Tensor, key: object, *value: object) -> object:
    rule = functools.partial(METHODS[method], array, key, *value)
    if value:  # An assignment may cast.
        rule = functools.partial(
            float_errors.watched, trace, operator.setitem, (array, key, *value), {}, rule
        )
    try:
        if not trace.catchers:
            return tensor.settled(rule())
        with prechecks.indexing(trace, array, key):
            return tensor.settled(rule())
    except gaps.DOUBTED as error:
        gaps.verify(trace, error, "an index", getattr(operator, method), (array, key, *value))
        raise


def get_item(trace: Tracer, container: Any, key: object) -> object:
    if isinstance(container, operands.ARRAYS):
        tensor = operands.lift(container)
        if type(key) in (int, Number) and not retyped.is_retyped(key):
            return _index(trace, "__getitem__", tensor, key)
        return _with_key(trace, key, lambda fixed: _index(trace, "__getitem__", tensor, fixed))
    if type(container) in UNDECIDED:
        return branches.split(trace, container, lambda option: get_item(trace, option, key), Mode.LOOSE)
    if type(container) is Foreign:
        raise container.refusal("indexing")
    if builder := numpy_api.subscript(container):
        return _with_key(trace, key, builder)
    if container is np.s_ or container is np.index_exp:
        return container[key]
    if method := lookups.python_method(trace, container, "__getitem__"):
        return trace.call(method, (key,), {})
    if isinstance(container, dict):
        return mappings.get_item(trace, container, key)
    if isinstance(container, (list, tuple)):
        return _with_position(trace, key, lambda at: sequences.get_item(trace, container, at))
    if (
        type(container) in (range, iterators.Range)
        and operands.is_numeric(key)
        and not constness.is_fixed(trace, (container, key))
    ):
        return _range_item(trace, container, numpy_api.as_index(key))
    is_long = type(container) is str and words.are_wanted(trace, len(container))
    if (is_long or words.is_word(container)) and type(key) in (int, Number, Tensor):
        return _with_position(
            trace, key, lambda at: words.character(trace, container, numpy_api.as_index(at))
        )
    if is_long and type(key) is slice and (word := words.window(trace, container, key)) is not ABSENT:
        return word
    if isinstance(container, str) and type(key) in (Number, Tensor):
        return sequences.get_item(trace, tuple(str.__iter__(container)), key)
    if isinstance(container, collections.deque) and type(key) is not slice:
        return get_item(trace, tuple(trace.outside.contents(container)), key)
    if type(container) is Text and type(key) is slice:
        return text.apply(trace, operator.getitem, container, key)
    if type(container) is Number or container is None:
        raise TypeError(f"'{type(iterators.example_of(container)).__name__}' object is not subscriptable")
    if structures.is_c_data(container) and type(key) is int:
        read = functools.partial(operator.getitem, container, key)
        trace.outside.guard_by_repeating(read, f"{trace.outside.name_of(container)}[{key}]")
        return plainly(read)
    if isinstance(container, np.generic):
        return get_item(trace, operands.constant(container), key)
    return opaque.call(trace, operator.getitem, (container, key), {})


def _range_item(trace: Tracer, bounds: range | iterators.Range, index: Integer) -> object:
    size = operators.length(trace, bounds)
    operands.check((index < size) & (index >= -size), IndexError, "range object index out of range")
    return iterators.range_item(trace, bounds, index + size * (index < 0))


def _may_not_fit(dtype: DType, target: DType) -> bool:
    return dtype != target and (target.kind in "iu" or (dtype.kind, target.kind) == ("c", "f"))


def set_item(trace: Tracer, container: object, key: object, value: object) -> None:
    """Assign to a subscript, or delete it if `value` is `ABSENT`."""
    extra = () if value is ABSENT else (value,)
    if type(container) in UNDECIDED:
        branches.split(trace, container, lambda option: set_item(trace, option, key, value))
    elif type(container) is Foreign:
        raise container.refusal("indexing")
    elif type(container) is Tensor or isinstance(container, np.ndarray):
        if value is ABSENT:
            raise ValueError("cannot delete array elements")

        def assign(option: object) -> None:
            ready = operators.for_numpy(trace, option)
            _with_key(
                trace, key, lambda fixed: _index(trace, "__setitem__", operands.lift(container), fixed, ready)
            )

        if retyped.is_retyped(value) and _may_not_fit(value.dtype, container.dtype):
            value = retyped.revealed(trace, value)  # A Python number that does not fit raises.
        branches.split(trace, value, lambda option: mixed_lists.split_all(trace, (option,), assign))
    elif type(container) is HostObject:
        host_calls.change(trace, operator.setitem if extra else operator.delitem, container, key, *extra)
    elif method := lookups.python_method(trace, container, "__setitem__" if extra else "__delitem__"):
        trace.call(method, (key, *extra), {})
    elif isinstance(container, dict):
        mappings.set_item(trace, container, key, value)
    elif isinstance(container, list):
        _with_position(trace, key, lambda at: list_methods.set_item(trace, container, at, value))
    elif isinstance(container, StandIn) and hasattr(container.example(), "__setitem__"):
        raise polyfilled.unsupported(container, "this change of an item")
    elif hook := getattr(container, "__setitem__" if extra else "__delitem__", None):
        opaque.call(trace, hook, (key, *extra), {})
    else:
        plainly(operator.setitem if extra else operator.delitem, iterators.example_of(container), 0, *extra)
