"""Calls with `*` or `**` arguments whose number is known only at run time."""

from __future__ import annotations

import heapq
import inspect
from collections.abc import Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

from branchwise import tree
from branchwise.core import flags, operands, registry, sites, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.schemas import Mode, is_ragged
from branchwise.core.symbolic import ABSENT, may_be_absent
from branchwise.core.tensor import Tensor
from branchwise.polyfills import heaps, iterables, sets
from branchwise.trace.flow import branches, leaves
from branchwise.trace.objects import dict_methods, iteration, mappings, sequences
from branchwise.trace.state.tracer import Tracer


def positional(trace: Tracer, iterable: object) -> Sequence[object]:
    """Return the slots of `*iterable`."""
    if type(iterable) is Tensor and min(iterable.dims[:1], default=0) >= 0:
        return iteration.fixed_items(trace, iterable)
    slots = sequences.slots_of(trace, tuple(iteration.collect(trace, iterable, can_roll=False)))
    trace.spreads_unknown |= is_ragged(slots)
    return slots


def keywords(trace: Tracer, mapping: object) -> dict[Hashable, object]:
    """Return the items of `**mapping`, of which some may be absent."""
    if not isinstance(mapping, dict) or structures.hides_items(type(mapping)):
        return dict(
            iteration.fixed_items(trace, tuple(dict_methods.pairs_of(trace, mapping)), "a `**` argument")
        )
    mappings.entries(trace, mapping, "keys")  # Refuses an unknown order.
    items = dict(trace.outside.contents(mapping).items())
    trace.spreads_unknown |= is_ragged(items.values())
    return items


def call(trace: Tracer, function: object, args: Args, kwargs: Kwargs) -> object:
    """Trace a call once for each set of arguments that it may get."""
    narrowed = {name: flags.narrow(trace, value) for name, value in kwargs.items()}
    present = {name: value for name, value in narrowed.items() if value is not ABSENT}
    for name, value in present.items():
        if may_be_absent(value):
            return branches.cond(
                trace,
                value.flag_of(ABSENT),
                lambda: call(trace, function, args, present | {name: ABSENT}),  # noqa: B023
                lambda: call(trace, function, args, present | {name: leaves.present_part(value)}),  # noqa: B023
                Mode.LOOSE,
            )
    if not is_ragged(args):
        return trace.call(function, args, present)
    if _takes_any_number(function):
        return trace.call(function, args, present)
    if (function is set.union or function is set.intersection) and not present:
        operands.check(
            sequences.length(trace, args) > 0,
            TypeError,
            f"unbound method set.{function.__name__}() needs an argument",
        )
        first, rest = sequences.get_item(trace, args, 0), sequences.get_slice(trace, args, slice(1, None))
        return branches.split_all(
            trace, (first, rest), lambda one, others: trace.call(function, (one, *others), {})
        )
    if function is heapq.merge:
        return trace.call(heaps.merge, (args,), present)
    if function is zip:
        return _unzip(trace, args)
    named = None if sequences.has_few_shapes(trace, args) else _parameters_before_star(function)
    if named is not None:
        return _call_with_rest(trace, function, args, present, named)
    return sequences.with_definite_items(
        trace, args, lambda items: trace.call(function, tuple(items), present), "a starred argument"
    )


def _takes_any_number(function: Any) -> bool:
    """Whether this is a method of a set whose arguments all go to a `*others`."""
    is_sets = isinstance(getattr(function, "__self__", None), (set, frozenset, sets.FrozenSet))
    return is_sets and function.__name__ in ("union", "intersection", "update", "difference_update")


def _parameters_before_star(function: object) -> int | None:
    """Return how many arguments come before the `*args` of a function that is sure to be converted."""
    if type(function) is MethodType:
        count = _parameters_before_star(function.__func__)
        return count and count - 1
    if type(function) is not FunctionType or registry.handler_of(function):
        return None
    code = function.__code__
    is_plain = sites.is_users(code.co_filename) or function.__globals__ is vars(tree)
    return code.co_argcount if is_plain and code.co_flags & inspect.CO_VARARGS else None


def _call_with_rest(trace: Tracer, function: object, args: Args, kwargs: Kwargs, named: int) -> object:
    """Give each named parameter one item, and `*args` the other slots as they are."""
    ready = next((at for at, slot in enumerate(args) if is_ragged((slot,))), len(args))
    if ready >= named:
        return trace.call(function, args, kwargs)
    given, rest = args[:ready], args[ready:]

    def with_one_more() -> object:
        first = sequences.get_item(trace, rest, 0)
        return branches.split(
            trace,
            sequences.get_slice(trace, rest, slice(1, None)),
            lambda others: _call_with_rest(trace, function, (*given, first, *others), kwargs, named),
        )

    has_more = trace.truth(sequences.length(trace, rest) > 0)
    return branches.cond(trace, has_more, with_one_more, lambda: trace.call(function, given, kwargs))


def _unzip(trace: Tracer, rows: tuple[object, ...]) -> object:
    message = "`zip(*rows)` on a list of run-time length needs rows of one length. Cut them to size first."
    are_alike = trace.call(iterables.have_one_length, (rows,), {})
    operands.require(are_alike, message)
    return trace.call(iterables.columns_of, (rows,), {})
