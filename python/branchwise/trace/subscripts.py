"""Reading, assigning and deleting `container[key]`, on any mix of real and traced values."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise import numpy_api
from branchwise.trace import (
    attributes,
    branches,
    calls,
    gaps,
    host_calls,
    iteration,
    mappings,
    mixed_lists,
    native,
    operands,
    operators,
    prechecks,
    retyped,
    sequences,
    structures,
    text,
)
from branchwise.trace.context import Trace, plainly
from branchwise.trace.foreign import Foreign
from branchwise.trace.forms import Mode
from branchwise.trace.host_objects import HostObject
from branchwise.trace.numbers import Number
from branchwise.trace.symbolic import ABSENT, Text
from branchwise.trace.tensor import METHODS, Tensor


def _with_key(trace: Trace, key: Any, action: Callable[[Any], Any]) -> Any:
    """Run `action` on an array's key, with no `Choice` left in it."""
    parts = tuple(retyped.as_index(trace, part) for part in (key if type(key) is tuple else (key,)))
    for position, part in enumerate(parts):
        if type(part) is slice:
            given = (part.start, part.stop, part.step)
            bounds = tuple(retyped.as_index(trace, bound) for bound in given)
            is_revealed = any(map(operator.is_not, bounds, given))
            if is_revealed or any(type(bound) in operators.UNDECIDED for bound in bounds):

                def again(*fixed: Any, at: int = position) -> Any:
                    return _with_key(trace, (*parts[:at], slice(*fixed), *parts[at + 1 :]), action)

                return branches.split_all(trace, bounds, again, Mode.LOOSE)

    def run(*fixed: Any) -> Any:
        ready = tuple(operators.for_numpy(trace, part) for part in fixed)
        return action(ready if type(key) is tuple else ready[0])

    return branches.split_all(trace, parts, run, Mode.LOOSE)


def _index(trace: Trace, method: str, array: Tensor, key: Any, *value: Any) -> Any:
    try:
        if not trace.catchers:
            return operators.settled(METHODS[method](array, key, *value))
        with prechecks.indexing(trace, array, key):
            return operators.settled(METHODS[method](array, key, *value))
    except gaps.DOUBTED as error:
        gaps.verify(trace, error, "an index", getattr(operator, method), (array, key, *value))
        raise


def get_item(trace: Trace, container: Any, key: Any) -> Any:
    if isinstance(container, operators.ARRAYS):
        tensor = operands.lift(container)
        if type(key) in (int, Number) and not retyped.is_retyped(key):
            return _index(trace, "__getitem__", tensor, key)
        return _with_key(trace, key, lambda fixed: _index(trace, "__getitem__", tensor, fixed))
    if type(container) in operators.UNDECIDED:
        return branches.split(trace, container, lambda option: get_item(trace, option, key), Mode.LOOSE)
    if type(container) is Foreign:
        raise container.refusal("indexing")
    if builder := numpy_api.subscript(container):
        return _with_key(trace, key, builder)
    if container is np.s_ or container is np.index_exp:
        return container[key]
    if method := attributes.python_method(trace, container, "__getitem__"):
        return calls.call(trace, method, (key,), {})
    if isinstance(container, dict):
        return mappings.get_item(trace, container, key)
    if isinstance(container, (list, tuple)):
        return branches.split(
            trace,
            retyped.as_index(trace, operators.as_integer(trace, key)),
            lambda at: sequences.get_item(trace, container, at),
        )
    if (
        type(container) in (range, iteration.Range)
        and operators.is_numeric(key)
        and not native.is_fixed(trace, (container, key))
    ):
        return _range_item(trace, container, numpy_api.as_index(key))
    if isinstance(container, str) and type(key) in (Number, Tensor):
        return sequences.get_item(trace, tuple(str.__iter__(container)), key)
    if isinstance(container, collections.deque) and type(key) is not slice:
        return get_item(trace, tuple(trace.outside.contents(container)), key)
    if type(container) is Text and type(key) is slice:
        return text.apply(trace, operator.getitem, container, key)
    if type(container) is Number or container is None:
        raise TypeError(f"'{type(operators.example_of(container)).__name__}' object is not subscriptable")
    if structures.is_c_data(container) and type(key) is int:
        read = functools.partial(operator.getitem, container, key)
        trace.outside.guard_by_repeating(read, f"{trace.outside.name_of(container)}[{key}]")
        return plainly(read)
    if isinstance(container, np.generic):
        return get_item(trace, operands.constant(container), key)
    return native.call(trace, operator.getitem, (container, key), {})


def _range_item(trace: Trace, bounds: Any, index: Any) -> Any:
    size = operators.length(trace, bounds)
    operands.check((index < size) & (index >= -size), IndexError, "range object index out of range")
    return iteration.range_item(trace, bounds, index + size * (index < 0))


def set_item(trace: Trace, container: Any, key: Any, value: Any) -> None:
    """Assign to a subscript, or delete it if `value` is `ABSENT`."""
    extra = () if value is ABSENT else (value,)
    if type(container) in operators.UNDECIDED:
        branches.split(trace, container, lambda option: set_item(trace, option, key, value))
    elif type(container) is Foreign:
        raise container.refusal("indexing")
    elif type(container) is Tensor or isinstance(container, np.ndarray):
        if value is ABSENT:
            raise ValueError("cannot delete array elements")

        def assign(option: Any) -> None:
            ready = operators.for_numpy(trace, option)
            _with_key(
                trace, key, lambda fixed: _index(trace, "__setitem__", operands.lift(container), fixed, ready)
            )

        if retyped.is_retyped(value) and container.dtype.kind in "iu" and value.dtype != container.dtype:
            value = retyped.revealed(trace, value)  # A Python integer that does not fit raises.
        branches.split(trace, value, lambda option: mixed_lists.split_all(trace, (option,), assign))
    elif type(container) is HostObject:
        host_calls.change(trace, operator.setitem if extra else operator.delitem, container, key, *extra)
    elif method := attributes.python_method(trace, container, "__setitem__" if extra else "__delitem__"):
        calls.call(trace, method, (key, *extra), {})
    elif isinstance(container, dict):
        mappings.set_item(trace, container, key, value)
    elif isinstance(container, list):
        branches.split(
            trace,
            retyped.as_index(trace, operators.as_integer(trace, key)),
            lambda at: sequences.set_item(trace, container, at, value),
        )
    elif hook := getattr(container, "__setitem__" if extra else "__delitem__", None):
        native.call(trace, hook, (key, *extra), {})
    else:
        plainly(operator.setitem if extra else operator.delitem, operators.example_of(container), 0, *extra)
