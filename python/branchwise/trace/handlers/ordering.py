"""`min`, `max` and `sorted`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from branchwise import numpy_api
from branchwise.core import context, operands, samples, scalar_schemas, structures
from branchwise.core.context import Flag, plainly
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Mode, Run, is_ragged
from branchwise.core.symbolic import ABSENT, Symbolic
from branchwise.polyfills import iterables
from branchwise.trace.flow import branches, runs
from branchwise.trace.handlers import iterator_calls
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import (
    constness,
    constructors,
    iteration,
    iterators,
    lookups,
    mappings,
    polyfilled,
    sequences,
)
from branchwise.trace.objects.iterators import Stream
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import fixed

_Builtin = Callable[..., object]


def _extreme(
    builtin: _Builtin, trace: Tracer, /, *args: object, key: object = None, default: object = ABSENT
) -> object:
    if not args or (len(args) > 1 and default is not ABSENT):
        plainly(builtin, *[0] * len(args), default=None)
    if len(args) == 1:
        args = (polyfilled.members_of(trace, args[0], in_order=key is not None),)
    if key is None and type(args[0]) is not Stream and constness.is_fixed(trace, args) and default is ABSENT:
        return opaque.call(trace, builtin, args, {})

    def step(best: object, item: object) -> tuple[object, Flag]:
        candidate = (item,) if key is None else (trace.call(key, (item,), {}), item)

        def choose(so_far: Any) -> object:
            if so_far is ABSENT:
                return candidate
            is_better = trace.truth(trace.compare("lt" if builtin is min else "gt", candidate[0], so_far[0]))
            return branches.cond(trace, is_better, lambda: candidate, lambda: so_far, Mode.LOOSE)

        return branches.split(trace, best, choose, Mode.LOOSE), False

    def finish(best: Any) -> object:
        if best is not ABSENT:
            return best[-1]
        return plainly(builtin, ()) if default is ABSENT else default

    found = iterators.fold(
        trace, args if len(args) > 1 else args[0], f"the value of `{builtin.__name__}`", ABSENT, step
    )
    return branches.split(trace, found, finish, Mode.LOOSE)


handler_for(min)(functools.partial(_extreme, min))
handler_for(max)(functools.partial(_extreme, max))


@handler_for(sorted)
def sort(trace: Tracer, iterable: object, /, *, key: object = None, reverse: object = False) -> object:
    is_dict = isinstance(iterable, dict) and not structures.hides_items(type(iterable))
    if is_dict or id(iterable) in trace.dict_views:
        _, table, kind = trace.dict_views.get(id(iterable), (None, iterable, "keys"))
        items = mappings.entries(trace, table, kind, in_order=key is not None)
    else:
        items = iteration.collect(trace, polyfilled.members_of(trace, iterable, in_order=key is not None))
    is_reversed = iterators.known(trace.truth(reverse), "`sorted`")

    def keys_of(slots: list[object]) -> list[object]:
        if len(slots) <= samples.LONG and not is_ragged(slots):
            return [trace.call(key, (item,), {}) for item in slots]
        return iteration.collect(trace, iterator_calls.mapped(trace, key, tuple(slots)))

    def by_fixed_keys(present: list[object]) -> object:
        keys = present if key is None else keys_of(present)
        if is_ragged(keys):
            return _sort_at_run_time(trace, present, keys, is_reversed)
        firsts = [k[0] if type(k) is tuple and k else k for k in keys]
        firsts = [first for first in firsts if type(first) not in structures.ATOMS]
        if any(isinstance(first, Symbolic) for first in firsts) or _compare_in_python(trace, firsts):
            return _sort_at_run_time(trace, present, keys, is_reversed)
        exposed = [constness.expose(trace, k) for k in keys]
        order = plainly(sorted, range(len(keys)), key=exposed.__getitem__, reverse=is_reversed)
        return context.own(trace, [present[at] for at in order])

    if Run in set(map(type, items)):
        return _sort_at_run_time(trace, items, items if key is None else keys_of(items), is_reversed)
    return sequences.with_definite_items(trace, tuple(items), by_fixed_keys, "`sorted`")


def _compare_in_python(trace: Tracer, keys: list[object]) -> bool:
    return any(lookups.python_method(trace, key, "__lt__") for key in keys)


def _is_number(key: object) -> bool:
    """Whether a key is a number that NumPy orders as Python does."""
    schema = key.schema if type(key) is Run else scalar_schemas.scalar_schema(key)
    if type(schema) is scalar_schemas.Scalar:
        return schema.dtype.kind != "c"
    return type(key) is not Run and operands.is_numeric(key)


def _sort_at_run_time(trace: Tracer, items: list[object], keys: list[object], is_reversed: bool) -> object:
    if not all(map(_is_number, samples.of(keys))):
        if Run not in set(map(type, keys)) and not _compare_in_python(trace, keys):
            items, keys = [runs.as_run(trace, items)], [runs.as_run(trace, keys)]
        return trace.call(iterables.sort_by_insertion, (tuple(items), tuple(keys), is_reversed), {})
    values = sequences.stacked(trace, tuple(keys)) if is_ragged(keys) else numpy_api.as_tensor(keys)
    message = "`sorted` met a NaN, whose place depends on Python's algorithm. Use `np.sort`."
    operands.require((values == values).all(), message)
    order = values[::-1].argsort() if is_reversed else values.argsort()
    order = (order.shape[0] - 1 - order)[::-1] if is_reversed else order
    column = fixed.column_of(trace, tuple(items)) if len(items) > samples.LONG else None
    run = column.as_run(trace) if column else runs.as_run(trace, items)
    return constructors.make_list(
        trace, iterator_calls.mapped(trace, lambda at: sequences.get_item(trace, (run,), at), order)
    )
