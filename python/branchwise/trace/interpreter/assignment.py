"""Assigning and deleting attributes."""

from __future__ import annotations

import functools
import threading
import types
from typing import Any

import numpy as np

from branchwise.core import context, operands, places, sites, structures
from branchwise.core.context import plainly, refuse
from branchwise.core.hints import retry_with
from branchwise.core.host_objects import HostObject
from branchwise.core.structures import is_python_class
from branchwise.core.symbolic import ABSENT, UNDECIDED, Member, alternatives
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import attributes, names, opaque
from branchwise.trace.interpreter.attributes import LABELS
from branchwise.trace.objects import array_attributes, host_calls, iterators, lookups, mappings, polyfilled
from branchwise.trace.state import handles, mutation, purity
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import boxes, fixed, rosters

_PARTS_TAKE_ARRAYS = np.lib.NumpyVersion(np.__version__) < "2.5.0"  # So a Python number is cast unsafely.


def set_attribute(trace: Tracer, instance: object, name: str, value: object) -> None:
    """Assign an attribute, or delete it if `value` is `ABSENT`."""
    if type(instance) is Member:
        _set_in_member(trace, instance, name, value)
    elif type(instance) in UNDECIDED:
        if len(alternatives(instance)) > fixed.FEW:
            rosters.enlist(trace, alternatives(instance))
        branches.split_choice(trace, instance, lambda option: set_attribute(trace, option, name, value))
    elif type(instance) is Foreign:
        raise instance.refusal(f"assigning to `.{name}`")
    elif name in ("real", "imag") and isinstance(instance, (Tensor, np.ndarray, np.generic)):
        plainly(
            setattr, iterators.example_of(operands.lift(instance)), name, 0
        )  # Raises if it has no such part.
        if value is ABSENT:
            raise AttributeError(f"Cannot delete array {name} part")
        if _PARTS_TAKE_ARRAYS:
            value = trace.call(np.asarray, (value,), {})
        trace.set_item(trace.get_attribute(instance, name), ..., value)
    elif type(instance) is Tensor or isinstance(instance, np.ndarray):
        array_attributes.assign(trace, operands.lift(instance), name, value)
    elif type(instance) is HostObject or structures.is_generator(instance):
        host_calls.change(
            trace, *((delattr, instance, name) if value is ABSENT else (setattr, instance, name, value))
        )
    elif isinstance(instance, StandIn) and _is_new_to_real_type(trace, instance, name):
        plainly(setattr, instance.example(), name, None)
        raise polyfilled.unsupported(instance, f"setting `.{name}`")
    elif isinstance(instance, threading.local):
        _set_thread_local(trace, instance, name, value)
    elif isinstance(instance, (type, types.ModuleType)) and _intercepts_writes(type(instance), name):
        raise refuse(
            f"`{type(instance).__name__}` handles this change of `.{name}` itself, which is not supported.",
            "Make the change outside the function.",
        )
    elif isinstance(instance, types.ModuleType):
        names.set_global(trace, vars(instance), name, value)
    elif isinstance(instance, type) and is_python_class(instance):
        _set_class_variable(trace, instance, name, value)
    elif _keeps_attributes_as_items(trace, instance, value):
        mappings.set_item(trace, instance, name, value)
    elif hook := lookups.python_method(trace, instance, "__delattr__" if value is ABSENT else "__setattr__"):
        trace.call(hook, (name,) if value is ABSENT else (name, value), {})
    else:
        generic_set_attribute(trace, instance, name, value)


def _set_in_member(trace: Tracer, member: Member, name: str, value: object) -> None:
    kind = member.roster.kind
    inherited = lookups.class_attribute(trace, kind, name)
    is_hooked = lookups.class_attribute(trace, kind, "__setattr__") is not object.__setattr__
    is_stored = name in structures.slots_of(kind) or (kind.__dictoffset__ and not _takes_writes(inherited))
    is_plain = value is not ABSENT and not is_hooked
    if is_plain and type(inherited) is property and inherited.fset is not None:
        trace.call(inherited.fset, (member, value), {})
    elif is_plain and is_stored:
        rosters.assign(trace, member, name, value)
    else:
        branches.split(trace, member, lambda option: set_attribute(trace, option, name, value))


def _is_new_to_real_type(trace: Tracer, instance: StandIn, name: str) -> bool:
    return not sites.is_ours(trace.site.code.co_filename) and not hasattr(type(instance.example()), name)


def _keeps_attributes_as_items(trace: Tracer, instance: object, value: object) -> bool:
    """Whether a dict's class says `__setattr__ = dict.__setitem__`, or the like for deleting."""
    hook, method = ("__delattr__", dict.__delitem__) if value is ABSENT else ("__setattr__", dict.__setitem__)
    return isinstance(instance, dict) and lookups.class_attribute(trace, type(instance), hook) is method


def _intercepts_writes(kind: type, name: str) -> bool:
    """Whether a metaclass, or the class of a module, runs code of its own when an attribute changes."""
    if not is_python_class(kind):
        return False
    hooks = (structures.read("class", kind, hook) for hook in ("__setattr__", "__delattr__"))
    return any(map(purity.is_converted, hooks)) or _takes_writes(structures.read("class", kind, name))


def _takes_writes(found: object) -> bool:
    return hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")


def _set_thread_local(trace: Tracer, local: threading.local, name: str, value: object) -> None:
    kind = type(local)
    if _intercepts_writes(kind, name) or not trace.outside.is_outside(local):
        raise refuse("a graph cannot change this thread-local state.", context.CALLBACK_FIX)
    read = functools.partial(attributes.thread_local, trace, local, name)
    old = read()
    if value is ABSENT:
        if structures.read("class", kind, name) is not ABSENT:
            raise refuse(f"deleting the thread-local `.{name}` is not supported.", "Assign its default.")
        message = f"'{kind.__name__}' object has no attribute '{name}'"
        branches.require_present(trace, old, lambda: AttributeError(message))
    mutation.set_outside(trace, "field", local, name, value, f"{trace.outside.name_of(local)}.{name}", read)


def _set_class_variable(trace: Tracer, kind: type, name: str, value: object) -> None:
    if not trace.outside.is_outside(kind):
        raise refuse(
            "this changes a class that the function defines.", "Define the class outside the function."
        )
    retry_with(trace.hints.class_variables, name)
    read = functools.partial(lookups.class_variable, trace, (kind,), name)
    mutation.set_outside(trace, "attribute", kind, name, value, name, read)


def generic_set_attribute(trace: Tracer, instance: object, name: str, value: object) -> None:
    """Do what `object.__setattr__` or `object.__delattr__` does."""
    kind = type(instance)
    inherited = lookups.class_attribute(trace, kind, name)
    extra = () if value is ABSENT else (value,)
    write: Any = object.__setattr__ if extra else object.__delattr__
    method = "__delete__" if value is ABSENT else "__set__"
    setter = getattr(type(inherited), method, None)
    if setter is None and _takes_writes(inherited):
        raise AttributeError(method)
    if isinstance(inherited, property) and setter is getattr(property, method):
        setter = inherited.fdel if value is ABSENT else inherited.fset
    else:
        setter = types.MethodType(setter, inherited) if type(setter) is types.FunctionType else None
    if setter is not None:
        trace.call(setter, (instance, *extra), {})
    elif name in structures.slots_of(kind) or (kind.__dictoffset__ and not _takes_writes(inherited)):
        if value is ABSENT:
            message = f"'{kind.__name__}' object has no attribute '{name}'"
            branches.require_present(
                trace, lookups.get_own(trace, instance, name), lambda: AttributeError(message)
            )
        set_own(trace, instance, name, value)
    elif isinstance(inherited, property) or isinstance(instance, tuple) or inherited is ABSENT:
        plainly(write, iterators.example_of(instance), name, *(None for _ in extra))  # Raises.
    elif name in LABELS and type(value) is str and attributes.is_new_function(trace, instance):
        setattr(instance, name, value)
    else:
        is_caught = trace.handling_depths.get(id(instance)) == len(trace.region_starts)
        if name == "args" and isinstance(instance, BaseException) and not is_caught:
            _require_new(trace, instance, name, "Raise a new exception.")
        elif name in ("__class__", "__dict__") and structures.is_record_type(kind):
            _require_new(trace, instance, name, "Keep what changes in ordinary attributes.")
        trace.outside.set_unseen.add((id(instance), name))
        opaque.call(trace, write, (instance, name, *extra), {})


def _require_new(trace: Tracer, instance: object, name: str, fix: str) -> None:
    """Refuse a write that is made once, while tracing, unless every run that has the object makes it."""
    life = trace.life_of(instance)
    if life is None or id(instance) in trace.outside.origins or trace.predates_region(life.born):
        raise refuse(
            f"a graph cannot change `.{name}` of an object from before the call, branch or loop.", fix
        )


def _may_have_boxes(trace: Tracer, instance: object) -> bool:
    is_plain = structures.is_record_type(type(instance)) and not isinstance(instance, StandIn)
    return is_plain and id(instance) not in trace.outside.origins


def set_own(trace: Tracer, instance: object, name: str, value: object) -> None:
    if structures.instance_dict(instance) is instance:
        mappings.set_item(trace, instance, name, value)
        return
    if rosters.is_listed(trace, instance):
        rosters.assign(trace, rosters.as_member(trace, instance), name, value)
        return
    life = trace.life_of(instance)
    member = structures.slots_of(type(instance)).get(name)
    if life is not None and _may_have_boxes(trace, instance):
        if life.is_item:
            if max(handles.real_objects(trace, instance), default=-1) >= 0:  # It may be an argument.
                rosters.enlist_class(trace, type(instance))
            boxes.retry_for(trace, [(type(instance), name)])
        trace.attribute_writes.setdefault(life, set()).add((type(instance), name))
        if boxes.is_wanted(trace, type(instance), name):
            stored = structures.read("attribute", instance, name)
            if boxes.assign(trace, stored, value):
                return
            value = boxes.new(trace, type(instance), name, value) if stored is ABSENT else value
    if life is None:
        label = f"{trace.outside.name_of(instance)}.{name}"
        mutation.set_outside(
            trace, "attribute", instance, name, value, label, lambda: lookups.get_own(trace, instance, name)
        )
        return
    if member is not None:
        trace.journal.write(places.SlotPlace(instance, member, life.born), value)
        trace.aliasing.note_write(life, trace.tick(), trace.site)
    else:
        table = structures.instance_dict(instance)
        trace.lives[id(table)] = (table, life)
        mappings.store(trace, mutation.writable(trace, table), name, value)
    trace.reads.note_write("attribute", instance, name)
    mutation.replay_assignment(trace, instance, object.__setattr__, object.__delattr__, name, value)
