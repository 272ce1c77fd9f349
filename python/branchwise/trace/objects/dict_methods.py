"""The methods of a dict, and the ways to make one."""

from __future__ import annotations

import collections
import copy
import functools
from collections.abc import Hashable
from typing import Any

from branchwise.core import context, structures
from branchwise.core.context import DictView, plainly, refuse
from branchwise.core.registry import Handler
from branchwise.core.schemas import is_ragged
from branchwise.core.symbolic import ABSENT, Choice, Symbolic
from branchwise.polyfills import dicts
from branchwise.polyfills.stores import View
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness, iteration, iterators, list_methods, lookups, mappings
from branchwise.trace.state import mutation
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import hosted


def get(trace: Tracer, mapping: object, key: object, default: object = None, /) -> object:
    return mappings.look_up(trace, mapping, key, lambda value: value, lambda _: default)


def setdefault(trace: Tracer, mapping: object, key: object, default: object = None, /) -> object:
    if isinstance(mapping, collections.OrderedDict) and structures.hides_items(type(mapping)):
        raise refuse(  # Unlike a dict's, it calls the methods that a subclass overrides.
            f"`setdefault` on {structures.kind_of(mapping)} is not supported.", "Test for the key with `in`."
        )

    def missing(fixed: object) -> object:
        mappings.set_item(trace, mapping, fixed, default)
        return default

    return mappings.look_up(trace, mapping, key, lambda value: value, missing)


def pop(trace: Tracer, mapping: object, key: object, default: object = ABSENT, /) -> object:
    def found(value: object) -> object:
        mappings.set_item(trace, mapping, key, ABSENT)
        return value

    def missing(fixed: object) -> object:
        if default is ABSENT:
            raise KeyError(fixed)
        return default

    return mappings.look_up(trace, mapping, key, found, missing)


def update(trace: Tracer, mapping: object, source: object = (), /, **more: object) -> None:
    def add(pair: object) -> None:
        assign(mapping, *list_methods.unpack(trace, pair, 2, None))

    is_ordered = isinstance(mapping, collections.OrderedDict)
    assign = trace.set_item if is_ordered else functools.partial(mappings.set_item, trace)
    iterators.for_each(trace, tuple(pairs_of(trace, source)), add, can_roll=False)
    for key, value in more.items():
        assign(mapping, key, value)


def _is_read_by_key(trace: Tracer, source: object) -> bool:
    """Whether `dict(source)` goes through a subclass's `keys` and `__getitem__`."""
    if not structures.hides_items(type(source)):
        return False
    return isinstance(source, collections.OrderedDict) or bool(
        lookups.python_method(trace, source, "__iter__")
    )


def pairs_of(trace: Tracer, source: object) -> list[object]:
    """Return the slots of the (key, value) pairs that `dict(source)` would take."""
    if type(source) is Choice:
        return list(branches.split(trace, source, lambda option: tuple(pairs_of(trace, option))))
    if isinstance(source, dicts.Dict):
        return iteration.collect(trace, context.own(trace, View(source, "items")))
    if isinstance(source, dict) and not _is_read_by_key(trace, source):
        return mappings.entries(trace, source, "items")
    if not isinstance(source, Symbolic) and hasattr(type(source), "keys"):
        keys = trace.call(trace.get_attribute(source, "keys"), (), {})
        return [(key, trace.get_item(source, key)) for key in iteration.fixed_items(trace, keys)]
    return iteration.collect(trace, source)


def copied(trace: Tracer, mapping: object, /) -> object:
    table = trace.outside.contents(mapping)
    is_kept = isinstance(mapping, (collections.OrderedDict, collections.defaultdict, collections.Counter))
    if is_kept and structures.hides_items(type(mapping)):
        raise refuse(f"copying {structures.kind_of(mapping)} is not supported.", "Make a `dict` of it.")
    if not is_kept and _is_read_by_key(trace, mapping):
        return from_pairs(trace, pairs_of(trace, mapping))
    result = context.own(trace, copy.copy(table) if is_kept else dict(table))
    if id(table) in trace.key_ranks:
        trace.key_ranks[id(result)] = trace.key_ranks[id(table)]
    return result


def from_pairs(trace: Tracer, pairs: Any) -> dict[Hashable, object]:
    result: dict[Hashable, object] = context.own(trace, {})
    if is_ragged(pairs) or any(constness.may_vary(key) for key, _ in pairs):
        update(trace, result, tuple(pairs))
    else:
        constness.require_pure_key(trace, tuple(key for key, _ in pairs))
        plainly(result.update, pairs)
    return result


def _view(kind: str) -> Handler:
    def method(trace: Tracer, mapping: object, /) -> object:
        view = getattr(trace.outside.contents(mapping), kind)()
        trace.dict_views[id(view)] = DictView(view, trace.outside.contents(mapping), kind)
        return context.own(trace, view)

    return method


def clear(trace: Tracer, mapping: object, /) -> None:
    if hosted.is_hosted(trace, mapping) and mutation.may_skip_reading(trace, mapping):
        mutation.replay(trace, mapping, dict.clear)
        return
    table = mutation.writable(trace, mapping)
    table.clear()
    mutation.replay_contents(trace, table)


DICT_METHODS: dict[str, Handler] = {
    **{method.__name__: method for method in (get, setdefault, pop, update, clear)},
    **{kind: _view(kind) for kind in ("keys", "values", "items")},
    "copy": copied,
    "__getitem__": mappings.get_item,
    "__setitem__": mappings.set_item,
    "__contains__": mappings.contains,
}
