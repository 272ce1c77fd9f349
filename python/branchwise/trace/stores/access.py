"""Emits the ops by which a container reads and changes its store."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.errors import TraceError
from branchwise.core import flags, numbers, operands, schemas, sites, structures
from branchwise.core.aliasing import Origin
from branchwise.core.context import Unreachable, refuse
from branchwise.core.numbers import Integer, Number
from branchwise.core.schemas import Mode, Run
from branchwise.core.storage import Contents, Sharing
from branchwise.core.tensor import Tensor
from branchwise.polyfills import stores
from branchwise.polyfills.sets import FrozenSet
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.flow import branches, leaves, runs, sharing
from branchwise.trace.flow.sharing import SharedStore
from branchwise.trace.state import mutation
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import fixed, keys
from branchwise.trace.stores.fixed import FixedStore

_MOST_OBJECTS = 32  # Each takes a flag beside every item.

# The versions whose sets `csrc/ops/containers/tables.c` is known to follow.
_KNOWS_SET_ORDER = sys.implementation.name == "cpython" and sys.version_info < (3, 16) and sys.maxsize > 2**32


def _furnish(trace: Tracer, store: Store, origin: Origin, born: int, is_table: bool) -> Store:
    store.is_table = is_table
    store.pool = [Contents(trace.constant(np.zeros(0, np.int64)), Sharing.NEVER)]
    store.keys, store.values = [], []
    for made in (store, store.pool, store.keys, store.values):
        trace.register(made, born).origins = frozenset({origin})
    return store


def _store_for(trace: Tracer, origin: Origin, *, is_table: bool) -> Store:
    group = trace.hints.shared.get(origin)
    if group is None:
        return _furnish(trace, Store(), origin, trace.tick(), is_table)
    if group.depth is None:  # The innermost loop is usually the one that collects the containers.
        group.depth = max(len(trace.loop_starts) - 1, 0)
    depth = min(group.depth, len(trace.loop_starts))
    born = min(start for start in trace.region_starts if start > trace.loop_starts[depth - 1]) if depth else 1
    key = group, born, is_table
    if key not in trace.shared_stores:
        trace.shared_stores[key] = _furnish(trace, SharedStore(group, depth), origin, born, is_table)
    return trace.shared_stores[key]


def open_table(trace: Tracer, table: Stored, order: int) -> None:
    # The line that asked for it, which a real dict in its place would have had.
    site = next(each for each in trace.site.chain() if each.code.co_name != "__init__" or not _is_ours(each))
    _open(trace, table, _store_for(trace, sharing.origin_of(site), is_table=True), "table_new", order)


def _open(trace: Tracer, container: Stored, store: Store, op: str, operand: Integer) -> None:
    container.store = store
    container.handle = _emit_change(trace, store, op, [numbers.value_of(trace, operand)])
    trace.lives[id(container)][1].is_named = type(store) is SharedStore


def _is_ours(site: sites.Site) -> bool:
    return sites.is_ours(site.code.co_filename)


def open_row(trace: Tracer, row: Stored, origin: Origin, slots: Sequence[object], count: Integer) -> None:
    store = _store_for(trace, origin, is_table=False)
    _open(trace, row, store, "row_new", count)
    if slots:
        items = mutation.writable(trace, store.values)
        items[:] = [runs.as_run(trace, [*items, *slots], is_store=True)]


def _on_store(trace: Tracer, container: Stored, action: Callable[[Store], object]) -> Any:
    return branches.split(trace, container.store, action, Mode.LOOSE)


def pool_of(trace: Tracer, store: Store) -> Value:
    holder = store.pool if type(store) is FixedStore else trace.outside.contents(store.pool)
    return holder[0].value  # type: ignore[no-any-return]


def _items(trace: Tracer, store: Store, part: str) -> list[object]:
    if type(store) is FixedStore:
        return [store.columns[part].as_run(trace)] if part in store.columns else []
    return trace.outside.contents(getattr(store, part))  # type: ignore[no-any-return]


def _is_unused(trace: Tracer, store: Store) -> bool:
    """Whether nothing has been put in a store on any way to here."""
    if type(store) is FixedStore:
        return not store.columns
    return not _items(trace, store, "keys" if store.is_table else "values")


def _inputs(trace: Tracer, container: Stored, operands: Sequence[Any]) -> list[Value]:
    return [
        each.value if type(each) is Tensor else numbers.value_of(trace, each)
        for each in (container.handle, *operands)
    ]


def _emit_change(
    trace: Tracer, store: Store, op: str, inputs: Sequence[Value], attributes: Sequence[int] = ()
) -> Any:
    if type(store) is FixedStore:
        fixed.give_up(trace)
    holder = mutation.writable(trace, store.pool)
    pool, *integer = trace.emit_several(op, (holder[0].value, *inputs), attributes)
    holder[0] = Contents(pool, Sharing.NEVER)
    return Number(integer[0]) if integer else None


def field(trace: Tracer, container: Stored, number: int) -> Any:
    def read(store: Store) -> object:
        if number == stores.COUNT and _is_unused(trace, store):
            return 0
        inputs = (pool_of(trace, store), *_inputs(trace, container, ()))
        return numbers.integer(trace.emit("pool_field", inputs, (number,)))

    return _on_store(trace, container, read)


def ask(trace: Tracer, container: Stored, op: str, *operands: object) -> Any:
    def read(store: Store) -> object:
        answer = trace.emit(op, (pool_of(trace, store), *_inputs(trace, container, operands)))
        return Tensor.array(answer) if answer.shape else numbers.integer(answer)

    return _on_store(trace, container, read)


def change(trace: Tracer, container: Stored, op: str, *operands: object) -> Any:
    inputs = _inputs(trace, container, operands)
    return _on_store(trace, container, lambda store: _emit_change(trace, store, op, inputs))


def _with_key(
    trace: Tracer,
    table: Stored,
    key: object,
    action: Callable[[Store, list[Value], list[int]], object],
    *,
    adds: bool = False,
) -> Any:
    hashing = set if isinstance(table, FrozenSet) else dict.fromkeys

    def describe(decided: object) -> object:
        if isinstance(table, FrozenSet) and isinstance(decided, (set, FrozenSet)):
            decided = frozenset(trace.outside.contents(decided)) if isinstance(decided, set) else decided
        described = keys.Key(trace, decided, hashing)
        if adds and hashing is set and not described.has_pythons_hash:
            change(trace, table, "table_set_order", stores.UNKNOWN)
        inputs = [*_inputs(trace, table, ()), *described.inputs]
        return _on_store(trace, table, lambda store: action(store, inputs, described.attributes))

    return keys.decided(trace, key, describe)


def find(trace: Tracer, table: Stored, key: object) -> Any:
    def search(store: Store, inputs: list[Value], attributes: list[int]) -> object:
        if _is_unused(trace, store):
            return -1
        return numbers.integer(trace.emit("table_find", (pool_of(trace, store), *inputs), attributes))

    return _with_key(trace, table, key, search)


def insert(trace: Tracer, table: Stored, key: object) -> Any:
    slot = _with_key(trace, table, key, functools.partial(_change_by_key, trace, "table_insert"), adds=True)
    put(trace, table, "keys", slot, key)
    return slot


def add(trace: Tracer, table: Stored, key: object) -> None:
    """Insert a key unless it is there, with one search."""
    slot = _with_key(trace, table, key, functools.partial(_change_by_key, trace, "table_insert"), adds=True)
    is_there = trace.truth(trace.compare("lt", slot, 0))
    branches.cond(trace, is_there, lambda: None, lambda: put(trace, table, "keys", slot, key))


def remove(trace: Tracer, table: Stored, key: object) -> Any:
    return _with_key(trace, table, key, functools.partial(_change_by_key, trace, "table_remove"))


def _change_by_key(trace: Tracer, op: str, store: Store, inputs: list[Value], attributes: list[int]) -> Any:
    return _emit_change(trace, store, op, inputs, attributes)


def item_at(trace: Tracer, container: Stored, part: str, slot: Any) -> Any:
    """Return the key or the value at a slot that is in use."""

    def read(store: Store) -> object:
        items = _items(trace, store, part)
        run = items[0] if len(items) == 1 and type(items[0]) is Run else runs.as_run(trace, items)
        if run.schema is None:
            raise Unreachable
        return leaves.item_at(
            trace, run, slot.value if type(slot) is Tensor else numbers.value_of(trace, slot)
        )

    return _on_store(trace, container, read)


def put(trace: Tracer, container: Stored, part: str, slot: Integer, item: object) -> None:
    def write(store: Store) -> None:
        if type(store) is FixedStore:
            fixed.give_up(trace)
        items = mutation.writable(trace, getattr(store, part))
        run = runs.as_run(trace, items, item, is_store=True)
        if (
            sum(type(each) not in structures.ATOMS for each in schemas.constants_in(run.schema))
            > _MOST_OBJECTS
        ):
            raise refuse(
                f"a container that changes at run time holds more than {_MOST_OBJECTS} different functions "
                "or other opaque objects.",
                "Keep them in a list, and store their positions.",
            )
        items[:] = [runs.edited(trace, run, "list_put", slot, item)]

    _on_store(trace, container, write)


def are_one(trace: Tracer, first: Stored, second: Stored) -> Any:
    """Return whether two containers are one, as far as their stores tell."""

    def compare(mine: Store, theirs: Store) -> object:
        if mine is not theirs or type(mine) is Store:
            return mine is theirs
        return trace.compare("eq", first.handle, second.handle)

    return branches.split_all(trace, (first.store, second.store), compare, Mode.LOOSE)


def keep(trace: Tracer, store: Store) -> None:
    """Note that Python keeps a store's containers as they are now."""
    lives = [trace.lives[id(part)][1] for part in (store.pool, store.keys, store.values)]
    since = min([trace.clock, *(start for start in trace.loop_starts if start > lives[0].born)])
    for life in lives:
        trace.aliasing.read_for_ever(life)
        trace.kept_stores.append((life, since, trace.site))
    if lives[0].born > min(trace.loop_starts, default=trace.clock):
        raise _changed_after_keeping(trace.site)


def require_kept_unchanged(trace: Tracer) -> None:
    for life, since, site in trace.kept_stores:
        if life.last_write > since:
            raise _changed_after_keeping(site)


def _changed_after_keeping(site: sites.Site) -> TraceError:
    return refuse(
        "a set, a dict or an inner list that changes at run time is stored here in an object that outlives "
        "the call, and it or another from the same line changes afterwards.",
        "Store it after its last change, and outside loops.",
        site=site,
    )


def require_order(trace: Tracer, table: Stored) -> None:
    """Refuse the runs in which a set's order may not be Python's."""
    if not _KNOWS_SET_ORDER:
        raise refuse(
            "this needs the order of a set, which a graph does not know for this version of Python.",
            "Use `sorted()` of it.",
        )
    is_known = trace.truth(trace.compare("ne", field(trace, table, stores.ORDER), stores.UNKNOWN))
    is_trivial = trace.truth(trace.compare("lt", field(trace, table, stores.COUNT), 2))
    message = (
        f"{sites.label(trace.site)}: this needs the order of a set that has had a NaN or the strings of a "
        f"long loop, or that an operator made of a dict's keys or items.{sites.quote(trace.site)}\n"
        "Use `sorted()` of it."
    )
    operands.check(numbers.boolean(flags.either(trace, is_known, is_trivial)), TraceError, "{}", message)
