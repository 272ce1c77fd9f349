"""The steps that the polyfills of containers cannot write in Python, and the Python functions of `heapq`."""

from __future__ import annotations

import heapq
from typing import Any

from branchwise.core.numbers import Integer
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Mode, Run
from branchwise.core.symbolic import Thunk
from branchwise.polyfills import dicts, heaps, stores
from branchwise.polyfills.stores import Stored, View
from branchwise.trace.flow import branches, runs
from branchwise.trace.interpreter import calls, operators
from branchwise.trace.objects import polyfilled
from branchwise.trace.state import mutation
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import access

handler_for(Stored._open_table)(access.open_table)
handler_for(Stored._field)(access.field)
handler_for(Stored._ask)(access.ask)
handler_for(Stored._change)(access.change)
handler_for(Stored._find)(access.find)
handler_for(Stored._insert)(access.insert)
handler_for(Stored._add)(access.add)
handler_for(Stored._remove)(access.remove)
handler_for(Stored._is)(access.are_one)
handler_for(Stored._key_at)(lambda trace, table, slot: access.item_at(trace, table, "keys", slot))
handler_for(Stored._value_at)(lambda trace, table, slot: access.item_at(trace, table, "values", slot))
handler_for(Stored._put_value)(
    lambda trace, table, slot, item: access.put(trace, table, "values", slot, item)
)
handler_for(Stored.__len__)(lambda trace, container: access.field(trace, container, stores.COUNT))
handler_for(Stored.__iter__, View.__iter__)(lambda trace, container: trace.call(iter, (container,), {}))
handler_for(stores.as_table)(polyfilled.as_table)


@handler_for(dicts.either)
def _either(trace: Tracer, test: object, if_true: Thunk, if_false: Thunk) -> object:
    def side(function: Thunk) -> Thunk:
        return lambda: trace.call(function, (), {})

    return branches.cond(trace, trace.truth(test), side(if_true), side(if_false), Mode.LOOSE)


@handler_for(heaps.open_length)
def _open_length(trace: Tracer, items: object, *more: object) -> Integer:
    def open_one(option: object) -> object:
        if isinstance(option, list):
            slots = trace.outside.contents(option)
            run = runs.as_run(trace, slots, *more, is_store=True)
            if len(slots) != 1 or type(slots[0]) is not Run or slots[0] is not run:
                mutation.writable(trace, option)[:] = [run]
        return operators.length(trace, option)

    return branches.split(trace, items, open_one)  # type: ignore[no-any-return]


handler_for(heapq.nsmallest)(lambda trace, /, *args, **kwargs: trace.call(heaps.smallest, args, kwargs))
handler_for(heapq.nlargest)(lambda trace, /, *args, **kwargs: trace.call(heaps.largest, args, kwargs))


@handler_for(heapq.merge)
def _merge(trace: Tracer, /, *sources: object, **options: Any) -> object:
    if any(hasattr(type(source), "__next__") for source in sources):  # It may be endless.
        return calls.call_function(trace, heapq.merge, sources, options)
    return trace.call(heaps.merge, (sources,), options)
