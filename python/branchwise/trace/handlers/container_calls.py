"""The built-in containers: calls of their classes, and the methods that subclasses reach by `super()`."""

from __future__ import annotations

import collections

from branchwise.core import context
from branchwise.core.context import plainly, refuse
from branchwise.core.registry import handler_for
from branchwise.core.schemas import is_ragged
from branchwise.core.symbolic import ABSENT, Symbolic
from branchwise.polyfills import deques, dicts
from branchwise.trace.objects import (
    constructors,
    dict_methods,
    iteration,
    list_methods,
    mappings,
    polyfilled,
    pulling,
    sequences,
)
from branchwise.trace.state.tracer import Tracer

handler_for(list)(constructors.make_list)
handler_for(tuple)(constructors.make_tuple)
handler_for(set)(constructors.make_set)
handler_for(frozenset)(constructors.make_frozenset)
handler_for(list.__getitem__, tuple.__getitem__)(sequences.get_item)
handler_for(list.__setitem__)(list_methods.set_item)
handler_for(dict.__init__, collections.OrderedDict.__init__)(dict_methods.update)


@handler_for(tuple.__new__)
def _new_tuple(trace: Tracer, kind: type, iterable: object = (), /) -> object:
    return plainly(tuple.__new__, kind, iteration.fixed_items(trace, iterable, "a named tuple"))


@handler_for(collections.deque)
def _make_deque(trace: Tracer, iterable: object = (), maxlen: object = None) -> object:
    site, is_wanted = trace.site, polyfilled.is_wanted(trace)
    items = tuple(iteration.collect(trace, iterable))
    trace.site = site
    if is_wanted or is_ragged(items) or isinstance(maxlen, Symbolic):
        return trace.call(deques.Deque, (items, maxlen), {})
    return context.own(trace, plainly(collections.deque, items, maxlen))


@handler_for(dict)
def _dict(trace: Tracer, source: object = (), /, **more: object) -> object:
    if polyfilled.is_wanted(trace) or isinstance(source, dicts.Dict):
        return trace.call(dicts.Dict, (source,), more)
    result = (
        dict_methods.copied(trace, source) if type(source) is dict else dict_methods.from_pairs(trace, ())
    )
    dict_methods.update(trace, result, () if type(source) is dict else source, **more)
    return result


@handler_for(list.__init__)
def _init_list(trace: Tracer, instance: list[object], items: object = (), /) -> None:
    list_methods.set_item(trace, instance, slice(None), items)


@handler_for(collections.defaultdict.__init__)
def _init_defaultdict(
    trace: Tracer, instance: object, factory: object = None, /, *args: object, **more: object
) -> None:
    life = trace.life_of(instance)
    if life is None or id(instance) in trace.outside.origins or trace.predates_region(life.born):
        raise refuse("this initializes a `defaultdict` again.", "Make a new one.")
    vars(collections.defaultdict)["default_factory"].__set__(instance, factory)
    dict_methods.update(trace, instance, *args, **more)


@handler_for(list.__delitem__)
def _delete_item(trace: Tracer, instance: list[object], key: object, /) -> None:
    list_methods.set_item(trace, instance, key, ABSENT)


@handler_for(dict.__delitem__, collections.OrderedDict.__delitem__)
def _delete_key(trace: Tracer, instance: object, key: object, /) -> None:
    mappings.set_item(trace, instance, key, ABSENT)


@handler_for(list.__len__, tuple.__len__, dict.__len__)
def _length(trace: Tracer, instance: object, /) -> object:
    return (mappings if isinstance(instance, dict) else sequences).length(trace, instance)


@handler_for(list.__iter__, tuple.__iter__, dict.__iter__, collections.OrderedDict.__iter__)
def _iterate(trace: Tracer, instance: object, /) -> object:
    return pulling.iterator_of(trace, trace.outside.contents(instance))
