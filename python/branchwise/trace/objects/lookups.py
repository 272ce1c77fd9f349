"""Finds what an object or its class holds under a name, with a guard on each step."""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

from branchwise.core import flags, sites, structures
from branchwise.core.context import plainly, refuse
from branchwise.core.registry import handler_of
from branchwise.core.structures import is_python_class
from branchwise.core.symbolic import ABSENT, Mismatch, Symbolic, Thunk, alternatives, may_be_absent
from branchwise.polyfills import StandIn
from branchwise.polyfills.lists import Box
from branchwise.trace.flow import branches
from branchwise.trace.state import purity
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.outside import same_keys
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import boxes, rosters

_COMPILED_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_SHOWING = ("__format__", "__repr__", "__str__")


def stored_item(trace: Tracer, mapping: object, key: object) -> object:
    outside = trace.outside
    if outside.is_outside(mapping) and id(mapping) not in outside.shadows:
        outside.require_known(id(mapping))
        outside.keyed.add(id(mapping))
        found = plainly(dict.get, mapping, key, ABSENT)
        return outside.read("item", mapping, key, found, f"{outside.name_of(mapping)}[{key!r}]")
    return flags.narrow(trace, plainly(dict.get, outside.contents(mapping, key), key, ABSENT))


def class_attribute(trace: Tracer, kind: type, name: str) -> object:
    """Return what the class or its bases define under `name`, unbound, or `ABSENT`."""
    outside = trace.outside
    if name in trace.hints.class_variables:
        return class_variable(trace, kind.__mro__, name)
    found = structures.read("class", kind, name)
    if not is_python_class(kind):
        return found
    return outside.read("class", kind, name, found, f"{kind.__name__}.{name}")


def class_variable(trace: Tracer, bases: tuple[type, ...], name: str) -> object:
    """Look up a name that the function assigns in some class, and so may hide in another."""
    if not bases:
        return ABSENT
    found = vars(bases[0]).get(name, ABSENT)
    if is_python_class(bases[0]):
        found = trace.outside.read("attribute", bases[0], name, found, f"{bases[0].__name__}.{name}")
    return or_else(trace, found, lambda: class_variable(trace, bases[1:], name))


def special_method(trace: Tracer, instance: object, name: str) -> Any:
    """Return the bound method that an operator or a statement would use, or `None`."""
    if type(instance) is Foreign:
        raise instance.refusal(f"`{name}`")
    found = class_attribute(trace, type(instance), name)
    return None if found is ABSENT or found is None else bind(trace, found, instance, type(instance))


def python_method(trace: Tracer, instance: object, name: str) -> object:
    """Like `special_method`, but only if the method is written in Python."""
    if type(instance) is Foreign and name not in _SHOWING and structures.may_have(instance.real, name):
        raise instance.refusal(f"`{name}`")
    if isinstance(instance, Symbolic) or not purity.is_converted_class(type(instance)):
        return None
    method = special_method(trace, instance, name)
    is_python = type(method) is types.MethodType and type(method.__func__) not in _COMPILED_METHODS
    return method if is_python else None


def bind(trace: Tracer, found: Any, instance: object, owner: type) -> object:
    """Return what a class's attribute is when read from an instance, or from the class if that is `None`."""
    kind = type(found)
    if type(found) is types.FunctionType:
        return found if instance is None else types.MethodType(found, instance)
    if kind in _COMPILED_METHODS and instance is not None and handler_of(found):
        return types.MethodType(found, instance)
    if kind is functools.cached_property and instance is not None:
        value = trace.call(found.func, (instance,), {})
        trace.call(object.__setattr__, (instance, found.attrname, value), {})
        return value
    getter = structures.read("class", kind, "__get__")
    if getter is ABSENT:
        return found
    if getter is property.__get__ and instance is not None and found.fget is not None:
        return trace.call(found.fget, (instance,), {})
    if kind is classmethod and isinstance(found.__func__, property) and sys.version_info < (3, 13):
        return bind(trace, found.__func__, owner, type(owner))
    if type(getter) is types.FunctionType and not purity.is_opaque(getter):
        return trace.call(getter, (found, instance, owner), {})
    return plainly(getter, found, instance, owner)


def or_else(trace: Tracer, value: object, fallback: Thunk) -> object:
    if value is ABSENT:
        return fallback()
    if may_be_absent(value) or type(value) is Mismatch:
        return branches.split_choice(trace, value, lambda option: fallback() if option is ABSENT else option)
    return value


def get_own(trace: Tracer, instance: object, name: str) -> Any:
    """Return an instance's own attribute, which may be absent."""
    member = structures.slots_of(type(instance)).get(name)
    table = structures.instance_dict(instance)
    if member is None and table is None:
        return ABSENT
    if table is instance:  # A dict whose items serve as its attributes.
        return stored_item(trace, instance, name)
    value = structures.read_slot(member, instance) if member else (table or {}).get(name, ABSENT)
    life = trace.life_of(instance)
    if life is not None:
        trace.note_read(life)
        trace.reads.note_read("attribute", instance, name)
        return boxes.contents(trace, value) if trace.shared_stores else value
    if (type(instance), name) in trace.hints.assigned_columns and rosters.is_listed(trace, instance):
        return rosters.read(trace, rosters.as_member(trace, instance), name)
    return trace.outside.read("attribute", instance, name, value, f"{trace.outside.name_of(instance)}.{name}")


def own_attributes(trace: Tracer, instance: object) -> dict[str, object]:
    """Return `vars(instance)`."""
    if isinstance(instance, StandIn) and not sites.is_ours(trace.site.code.co_filename):
        plainly(vars, instance.example())
        raise refuse(f"a graph cannot list the attributes of {structures.kind_of(instance.example())}.")
    table = structures.instance_dict(instance)
    if table is None:
        raise AttributeError(f"'{type(instance).__name__}' object has no attribute '__dict__'")
    life = trace.life_of(instance)
    is_boxed = any(type(option) is Box for value in table.values() for option in alternatives(value))
    if life is not None and id(instance) not in trace.outside.origins and not is_boxed:
        trace.lives[id(table)] = (table, life)
        return table
    written = [key[1] for key in trace.outside.overlay if isinstance(key, tuple) and key[0] == id(instance)]
    written += [name for kind, name in trace.hints.assigned_columns if kind is type(instance)]
    if life is None:
        trace.outside.guard("value", table, None, same_keys(table), trace.outside.name_of(instance))
        for location in list(trace.outside.blind):
            if isinstance(location, tuple) and location[0] == id(instance):
                trace.outside.require_known(location)
    found = {name: get_own(trace, instance, name) for name in (*table, *written)}
    snapshot = {name: value for name, value in found.items() if value is not ABSENT}
    trace.register(snapshot)
    trace.outside.frozen.add(id(snapshot))
    return snapshot


def all_of(trace: Tracer, instance: object) -> dict[str, object]:
    """Return all of a record's own attributes, its slots too."""
    found = {name: get_own(trace, instance, name) for name in structures.slots_of(type(instance))}
    found = {name: value for name, value in found.items() if value is not ABSENT}
    return found | own_attributes(trace, instance) if type(instance).__dictoffset__ else found
