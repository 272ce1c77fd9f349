"""The `is` operator."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from branchwise.base.dtypes import BOOL
from branchwise.base.errors import TraceError
from branchwise.core import flags, numbers, operands, sites
from branchwise.core.aliasing import Origin
from branchwise.core.context import refuse
from branchwise.core.hints import retry_with
from branchwise.core.host_objects import HostObject
from branchwise.core.numbers import Number
from branchwise.core.storage import Sharing
from branchwise.core.symbolic import Choice, Member, Mismatch, Symbolic, alternatives
from branchwise.core.tensor import Tensor, life_of
from branchwise.numpy_api.arrays import memory
from branchwise.polyfills.stores import Stored
from branchwise.trace.flow import branches, retyped, sharing
from branchwise.trace.objects import host_calls, iterators
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import access, fixed, rosters


def is_same(trace: Tracer, left: object, right: object) -> object:
    if left is right and type(left) is not Mismatch:
        return True
    if type(left) is bool or type(right) is bool:
        left, right = retyped.revealed(trace, left), retyped.revealed(trace, right)
    for choice, other in ((left, right), (right, left)):
        if type(choice) is Choice and other is None and not host_calls.may_be_host_object(choice):
            return numbers.boolean(flags.simplify(trace, choice.flag_of(None)))
    if type(left) in (Choice, Mismatch):
        return branches.split_choice(trace, left, lambda option: is_same(trace, option, right))
    if type(right) in (Choice, Mismatch):
        return branches.split_choice(trace, right, lambda option: is_same(trace, left, option))
    for member, other in ((left, right), (right, left)):
        if type(member) is Member and type(other) is not HostObject:
            return rosters.are_one(trace, member, other)
    if HostObject in (type(left), type(right)):
        return host_calls.query(trace, operator.is_, left, right)
    stores = [
        store for side in (left, right) if isinstance(side, Stored) for store in alternatives(side.store)
    ]
    if fixed.FixedStore in map(type, stores) and type(iterators.example_of(left)) is type(
        iterators.example_of(right)
    ):
        fixed.give_up(trace)
    if isinstance(left, Stored) and isinstance(right, Stored) and _is_named(left) and _is_named(right):
        return access.are_one(trace, left, right)
    if Number in (type(left), type(right)) and numbers.is_number(left) and numbers.is_number(right):
        if numbers.type_of(left) is not numbers.type_of(right):
            return False
        if numbers.type_of(left) is bool:
            return numbers.binary("eq", left, right)
    elif type(iterators.example_of(left)) is not type(iterators.example_of(right)):
        return False
    elif type(iterators.example_of(left)) is np.bool_:
        return numbers.boolean(trace.truth(trace.binary("eq", left, right)))
    elif _may_be_passed_twice(trace, left, right):
        (are_one,) = trace.call_later(_are_one, (left, right), [(BOOL, ())])
        return numbers.number(are_one)
    elif (answer := _if_converted(trace, operands.lift(left), operands.lift(right))) is not None:
        return answer
    elif not _may_be_one_object(trace, operands.lift(left), operands.lift(right)):
        return trace.outside.canonical(left) is trace.outside.canonical(right)
    elif _are_passed_as_one(trace, left, right):
        return True
    elif _require_apart(trace, operands.lift(left), operands.lift(right)):
        return False
    _keep_arrays_apart(trace, left, right)
    sharing.share(trace, [origin for side in (left, right) for origin in _origins(trace, side)])
    raise refuse("whether these two are the same object is known only at run time.", "Compare their values.")


def _if_converted(trace: Tracer, left: object, right: object) -> object:
    """Answer if the younger of two arrays comes from `ascontiguousarray` or its like, or return `None`."""
    if type(left) is not Tensor or type(right) is not Tensor:
        return None
    ranks = {key: rank for rank, key in enumerate(trace.contiguous_of)}
    older, younger = sorted((left, right), key=lambda side: (side.born, ranks.get(id(side), -1)))
    if id(younger) not in ranks:
        return None
    _, source, order = trace.contiguous_of[id(younger)]
    is_source = trace.truth(memory.is_contiguous(source, order))
    return branches.cond(trace, is_source, lambda: is_same(trace, source, older), lambda: False)


def _keep_arrays_apart(trace: Tracer, *sides: object) -> None:
    """Start again, and have the joins that made these arrays leave a choice among the older ones."""
    lives = [side.storage.life for side in sides if type(side) is Tensor and side.storage]
    ancestors = [ancestor for life in lives for ancestor, _ in trace.aliasing.ancestry(life)]
    joins = [sites.key_of(life.site) for life in ancestors if life in trace.aliasing.sources]
    retry_with(trace.hints.unmerged, *joins)


def _origins(trace: Tracer, value: object) -> list[Origin]:
    """Return what makes a container, if it could be made in a shared store."""
    holders = alternatives(value.store) if isinstance(value, Stored) else [value]
    return [origin for holder in holders if (life := trace.life_of(holder)) for origin in life.origins]


def _is_named(container: Stored) -> bool:
    """Whether a container's handle tells it from all others."""
    return all(type(store) is sharing.SharedStore for store in alternatives(container.store))


def _are_passed_as_one(trace: Tracer, left: Any, right: Any) -> bool:
    """Whether two arguments are one array in this call. A call with the other answer gets another trace."""
    first, second = (trace.outside.array_arguments.get(id(side)) for side in (left, right))
    if first is None or second is None or not left.ndim:
        return False
    is_one = first[1] == second[1]
    trace.outside.pairs.add((first[0], second[0], is_one))
    if is_one:  # A `Graph` has only this trace.
        is_repeated = numbers.boolean(trace.emit("any_same_array", (left.value, right.value)))
        message = "this graph was traced with one array for two arguments, and `is` tests that."
        operands.require(is_repeated | (left.size + right.size == 0), message)
    return is_one


def _require_apart(trace: Tracer, left: object, right: object) -> bool:
    """Refuse the runs in which two arrays may be one. Return `False` if their memory does not tell."""
    if type(left) is not Tensor or type(right) is not Tensor or not (left.ndim and right.ndim):
        return False
    sizes = zip(left.dims, right.dims, strict=False)
    if left.dtype != right.dtype or left.ndim != right.ndim or any(0 <= a != b >= 0 for a, b in sizes):
        return True
    if any(
        side.storage is None or side.storage.contents.sharing is not Sharing.ALWAYS for side in (left, right)
    ):
        return False
    is_repeated = trace.emit("any_same_array", (left.value, right.value))
    is_apart = numbers.boolean(flags.negate(trace, is_repeated)) & (left.size + right.size > 0)
    operands.require(is_apart, "these two may be the same array, which a graph cannot tell. Pass a copy.")
    return True


def require_distinct(trace: Tracer, values: Iterable[object], use: str) -> None:
    """Refuse the calls in which two of these are one array from outside, which the trace takes for two."""
    inputs = trace.outside.inputs
    groups = collections.defaultdict(list)
    for key in dict.fromkeys(id(operands.lift(value)) for value in values):
        if key in inputs:
            tensor, parameter = inputs[key]
            groups[tensor.dtype, tensor.ndim].append(parameter)
    message = (
        f"{sites.label(trace.site)}: one array reaches the function by two names, which {use} would notice "
        f"and a graph cannot.{sites.quote(trace.site)}\nPass it once, or pass a copy."
    )
    for parameters in groups.values():
        sizes = [parameter.shape for parameter in parameters]
        if len(set(sizes)) < len(sizes) or (len(sizes) > 1 and min(map(min, sizes)) < 0):
            is_repeated = trace.emit("any_same_array", parameters)
            operands.check(numbers.boolean(flags.negate(trace, is_repeated)), TraceError, "{}", message)


def require_comparable(trace: Tracer, first: object, second: object) -> None:
    """Refuse where a container would take two arrays for equal because they are one object."""
    first, second = operands.lift(first), operands.lift(second)
    if not all(type(side) is Tensor and side.is_array for side in (first, second)):
        return
    if first.dtype != second.dtype or first.ndim != second.ndim:
        return
    if first.dtype.kind not in "fc" and set(first.dims) <= {1}:  # It equals itself anyway.
        return
    require_distinct(trace, (first, second), "this comparison")
    is_joined = any(
        not side.views and side.storage.life in trace.aliasing.sources for side in (first, second)
    )
    if is_joined and _may_be_one_object(trace, first, second):
        raise refuse(
            "whether these two arrays are the same object is known only at run time.",
            "Compare their values, with `np.array_equal`.",
        )


def require_not_both_nan(first: Any, second: Any) -> None:
    """Likewise for two Python floats, which were objects before a rolled loop read them as numbers."""
    if Number in (type(first), type(second)):
        message = (
            "a container compares two NaNs by their identity, which a graph cannot tell. Leave NaNs out."
        )
        operands.require((first == first) | (second == second), message)


def _may_be_passed_twice(trace: Tracer, left: object, right: object) -> bool:
    """Whether one is a container argument, and the other is from outside too."""
    outside, sides = trace.outside, (left, right)
    is_argument = [outside.origins.get(id(side), ("",))[0] == "object" for side in sides]
    return any(is_argument) and all(outside.is_outside(side) or id(side) in outside.origins for side in sides)


def _are_one(left: object, right: object) -> tuple[np.bool_]:
    return (np.bool_(left is right),)


def _may_be_one_object(trace: Tracer, left: object, right: Any) -> bool:
    if isinstance(left, Symbolic) and not getattr(left, "is_array", False):
        return True
    if type(left) is Tensor and _is_shared(left) and _is_shared(right):
        return True
    mine, theirs = life_of(trace, left), life_of(trace, right)
    if mine is theirs:
        return False
    if mine is None or theirs is None:
        return isinstance(right, Symbolic)
    ancestors = {life for life, _ in trace.aliasing.ancestry(mine)}
    return any(life in ancestors for life, _ in trace.aliasing.ancestry(theirs))


def _is_shared(tensor: Tensor) -> bool:
    return tensor.storage is not None and tensor.storage.contents.sharing is not Sharing.NEVER
