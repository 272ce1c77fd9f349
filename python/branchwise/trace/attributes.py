"""Attribute access, following Python's lookup rules with a guard on each step."""

from __future__ import annotations

import functools
import operator
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.equivalents import StandIn, equivalent_of
from branchwise.trace import (
    array_attributes,
    branches,
    calls,
    exceptions,
    host_calls,
    iteration,
    mappings,
    mutation,
    names,
    native,
    operands,
    operators,
    places,
    sites,
    stand_ins,
    structures,
    text,
)
from branchwise.trace.adopting import adopt
from branchwise.trace.array_attributes import TensorMethod as TensorMethod
from branchwise.trace.context import Trace, plainly, refuse
from branchwise.trace.foreign import Foreign
from branchwise.trace.forms import Mode
from branchwise.trace.hints import Retry
from branchwise.trace.host_objects import HostObject, users_view
from branchwise.trace.numbers import Number
from branchwise.trace.outside import same_keys
from branchwise.trace.overrides import handler_of
from branchwise.trace.structures import is_python_class
from branchwise.trace.symbolic import ABSENT, Choice, Mismatch, Symbolic, Text, may_be_absent, needs_value
from branchwise.trace.tensor import Tensor

_COMPILED_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_FIELDS = (int, float, bool, str, type(None), np.ndarray)  # What the engine can match without Python.
_UNCHANGING = (slice, np.ufunc, np.finfo, np.iinfo, type(None))
_LABELS = ("__name__", "__qualname__")
_SHOWING = ("__format__", "__repr__", "__str__")


def class_attribute(trace: Trace, kind: type, name: str) -> Any:
    """Return what the class or its bases define under `name`, unbound, or `ABSENT`."""
    outside = trace.outside
    if name in trace.hints.class_variables:
        return _class_variable(trace, kind.__mro__, name)
    found = structures.read("class", kind, name)
    if not is_python_class(kind):
        return found
    return outside.read("class", kind, name, found, f"{kind.__name__}.{name}")


def _class_variable(trace: Trace, bases: tuple[type, ...], name: str) -> Any:
    """Look up a name that the function assigns in some class, and so may hide in another."""
    if not bases:
        return ABSENT
    found = vars(bases[0]).get(name, ABSENT)
    if is_python_class(bases[0]):
        found = trace.outside.read("attribute", bases[0], name, found, f"{bases[0].__name__}.{name}")
    return _or_else(trace, found, lambda: _class_variable(trace, bases[1:], name))


def special_method(trace: Trace, instance: Any, name: str) -> Any:
    """Return the bound method that an operator or a statement would use, or `None`."""
    if type(instance) is Foreign:
        raise instance.refusal(f"`{name}`")
    found = class_attribute(trace, type(instance), name)
    return None if found is ABSENT or found is None else _bind(trace, found, instance, type(instance))


def python_method(trace: Trace, instance: Any, name: str) -> Any:
    """Like `special_method`, but only if the method is written in Python."""
    kind = type(instance)
    if kind is Foreign and name not in _SHOWING and structures.may_have(instance.real, name):
        raise instance.refusal(f"`{name}`")
    if isinstance(instance, Symbolic) or not is_python_class(kind) or native.runs_at_trace_time(kind):
        return None
    method = special_method(trace, instance, name)
    return (
        method
        if type(method) is types.MethodType and type(method.__func__) not in _COMPILED_METHODS
        else None
    )


def _bind(trace: Trace, found: Any, instance: Any, owner: type) -> Any:
    """Return what a class's attribute is when read from an instance, or from the class if that is `None`."""
    kind = type(found)
    if kind is types.FunctionType:
        return found if instance is None else types.MethodType(found, instance)
    if kind in _COMPILED_METHODS and instance is not None and handler_of(found):
        return types.MethodType(found, instance)
    if kind is functools.cached_property and instance is not None:
        value = calls.call(trace, found.func, (instance,), {})
        set_own(trace, instance, found.attrname, value)
        return value
    getter = structures.read("class", kind, "__get__")
    if getter is ABSENT:
        return found
    if getter is property.__get__ and instance is not None and found.fget is not None:
        return calls.call(trace, found.fget, (instance,), {})
    if kind is classmethod and isinstance(found.__func__, property) and sys.version_info < (3, 13):
        return _bind(trace, found.__func__, owner, type(owner))
    if type(getter) is types.FunctionType and not native.runs_at_trace_time(getter):
        return calls.call(trace, getter, (found, instance, owner), {})
    return plainly(getter, found, instance, owner)


def _is_data_descriptor(found: Any) -> bool:
    """Whether reading a class's attribute comes before the instance's own of that name."""
    kind = type(found)
    return hasattr(kind, "__get__") and (hasattr(kind, "__set__") or hasattr(kind, "__delete__"))


def _is_opaque(descriptor: Any) -> bool:
    """Whether reading it runs code that is not traced."""
    getter = type(descriptor).__get__
    getter = descriptor.fget if getter is property.__get__ else getter
    return not calls.is_converted(getter) and not isinstance(
        getter, (operator.attrgetter, operator.itemgetter)
    )


def _computed(trace: Trace, instance: Any, name: str) -> Any:
    """Return an attribute that only untraced code can read, or `ABSENT`. Every call reads it again."""
    outside = trace.outside
    label = f"{outside.name_of(instance)}.{name}"
    read = functools.partial(getattr, instance, name, ABSENT)
    if (id(instance), name) in outside.set_unseen:
        raise refuse(
            f"this reads `{label}` after setting it, which a graph cannot follow.", "Keep it in a variable."
        )
    box = [plainly(read)]
    if isinstance(box[0], Symbolic):
        return box[0]
    if type(box[0]) in _FIELDS or isinstance(box[0], np.number):
        return outside.read_field(instance, name, box[0], label)
    if not callable(box[0]) or isinstance(box[0], type) or structures.same_constant(box[0], plainly(read)):
        outside.guard_by_repeating(read, label)
    return adopt(trace, box, instance)


def get_attribute(trace: Trace, instance: Any, name: str) -> Any:
    kind = type(instance)
    if kind is Tensor:
        return array_attributes.get(trace, instance, name)
    if instance is np:
        return _library_global(trace, np, name)
    if kind is Choice or kind is Mismatch:
        return branches.split(trace, instance, lambda option: get_attribute(trace, option, name))
    if isinstance(instance, np.ndarray):
        return array_attributes.get(trace, operands.lift(instance), name)
    if kind is HostObject:
        return host_calls.get_attribute(trace, instance, name)
    if kind is Foreign:
        if name in ("item", "tolist"):
            return array_attributes.get(trace, instance.as_number(name), name)
        return instance.attribute(name)
    if kind is np.ufunc and name == "__call__":
        return instance
    if kind is Number:
        return _number_attribute(instance, name)
    if kind is TensorMethod:
        return instance.attribute(name)
    if kind is Text:
        return text.method_of(trace, instance, name)
    if kind is iteration.Stream:
        if name == "__length_hint__":
            raise needs_value("the length of this iterator", "`.__length_hint__`")
        instance.retry_pulling(trace)  # It may stand for a generator, which has attributes.
    if kind is iteration.Range and name not in ("start", "stop", "step"):
        plainly(getattr, range(0), name)
        raise needs_value(instance.description, f"`.{name}`")
    if isinstance(instance, types.ModuleType):
        return _module_attribute(trace, instance, name)
    if isinstance(instance, type):
        return _type_attribute(trace, instance, name)
    if name in _LABELS and kind is types.FunctionType:
        return _label(trace, instance, name)
    if name in ("__cause__", "__context__") and isinstance(instance, BaseException):
        return users_view(getattr(instance, name))
    if kind is super:
        return _super_attribute(trace, instance, name)
    has_attributes = (is_python_class(kind) or kind.__dictoffset__) and not issubclass(kind, threading.local)
    if native.runs_at_trace_time(kind) or not has_attributes:
        return _library_attribute(trace, instance, name)
    return _instance_attribute(trace, instance, name)


def _label(trace: Trace, definition: Any, name: str) -> Any:
    """Read the name of a function or a class, which can be assigned."""
    if (id(definition), name) in trace.outside.set_unseen:
        return _computed(trace, definition, name)  # Refuses.
    if not trace.outside.is_outside(definition):
        return getattr(definition, name)
    return trace.outside.read_field(
        definition, name, getattr(definition, name), f"{definition.__name__}.{name}"
    )


def _module_attribute(trace: Trace, module: types.ModuleType, name: str) -> Any:
    kind, namespace = type(module), vars(module)
    if names.is_trusted(namespace):
        return _library_global(trace, module, name)
    is_users = is_python_class(kind) and sites.is_users_class(kind)
    if is_users and _is_data_descriptor(inherited := class_attribute(trace, kind, name)):
        return _bind(trace, inherited, module, kind)

    def missing() -> Any:
        if is_users and inherited is not ABSENT:
            return _bind(trace, inherited, module, kind)
        if not hasattr(kind, name):
            hook = names.read_global(trace, namespace, "__getattr__")
            hook = special_method(trace, module, "__getattr__") if hook is ABSENT and is_users else hook
            if _is_users_function(hook):
                return calls.call(trace, hook, (name,), {})
        # A library's hook loads its parts on first use.
        value = plainly(getattr, module, name)
        if name in namespace:
            raise Retry
        return value if hasattr(kind, name) else _computed(trace, module, name)

    return _or_else(trace, names.read_global(trace, namespace, name), missing)


def _is_users_function(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    filename = code.co_filename if isinstance(code, types.CodeType) else None
    return filename is not None and "-packages" not in filename and not sites.is_standard_library(filename)


def _library_global(trace: Trace, module: types.ModuleType, name: str) -> Any:
    """Read `np.tanh` or the like, which a test may patch. It is a constant of the trace."""
    outside, namespace = trace.outside, vars(module)
    location = (id(namespace), name)
    if location in outside.overlay:
        return outside.overlay[location]
    value = plainly(getattr, module, name)
    if name in namespace and not module.__name__.startswith("branchwise"):
        outside.overlay[location] = value
        outside.guard("item", namespace, name, ("static", value), f"{module.__name__}.{name}")
    return value


def _library_attribute(trace: Trace, instance: Any, name: str) -> Any:
    """Read an attribute of an object whose class is compiled, or is never converted."""
    if number_type := host_calls.changing_number(instance, name):
        return host_calls.get_attribute(trace, instance, name, number_type)
    kind = type(instance)
    inherited = structures.read("class", kind, name)
    if trace.outside.is_outside(instance) and not callable(inherited):
        if name in (structures.instance_dict(instance) or ()) and not _is_data_descriptor(inherited):
            return get_own(trace, instance, name)
        # A class whose instances never change usually hashes them by value.
        has_identity = (
            structures.read("class", kind, "__hash__") in (None, object.__hash__) and kind not in _UNCHANGING
        )
        is_stateful = not native.is_value(instance) or (has_identity and not name.startswith("__"))
        if is_stateful and (value := _computed(trace, instance, name)) is not ABSENT:
            return value
    return adopt(trace, [plainly(getattr, instance, name)], instance)


def _number_attribute(number: Number, name: str) -> Any:
    plainly(getattr, number.type(), name)
    if name == "__class__":
        return number.type
    if name == "real" and number.type is not bool:
        return number
    if equivalent := equivalent_of(f"{number.type.__name__}.{name}"):
        return functools.partial(equivalent, number)
    raise needs_value(number.description, f"`.{name}`")


def _or_else(trace: Trace, value: Any, fallback: Any) -> Any:
    if value is ABSENT:
        return fallback()
    if may_be_absent(value) or type(value) is Mismatch:
        return branches.split(trace, value, lambda option: fallback() if option is ABSENT else option)
    return value


def _type_attribute(trace: Trace, kind: type, name: str) -> Any:
    """Do what `type.__getattribute__` does, and then the metaclass's `__getattr__`."""
    meta = type(kind)
    is_traced = is_python_class(meta) and not native.runs_at_trace_time(meta)
    if is_traced and python_method(trace, kind, "__getattribute__"):
        raise refuse(
            f"a graph cannot read `{kind.__name__}.{name}` through `{meta.__name__}.__getattribute__`.",
            "Read it before the call, or give the metaclass a `__getattr__` instead.",
        )
    if name in _LABELS and is_python_class(kind) and trace.outside.is_outside(kind):
        assigned = _class_variable(trace, (kind,), name) if name in trace.hints.class_variables else ABSENT
        return _or_else(trace, assigned, lambda: _label(trace, kind, name))
    if name.startswith("__") and name in vars(type):
        found = plainly(getattr, kind, name)
        return _bind(trace, found, None, kind) if type(found) is types.FunctionType else found
    inherited = class_attribute(trace, meta, name) if is_traced else ABSENT
    if _is_data_descriptor(inherited):
        return _bind(trace, inherited, kind, meta)

    def missing() -> Any:
        if inherited is not ABSENT:
            return _bind(trace, inherited, kind, meta)
        if is_traced and calls.is_converted(hook := special_method(trace, kind, "__getattr__")):
            return calls.call(trace, hook, (name,), {})
        return plainly(getattr, kind, name)

    found = class_attribute(trace, kind, name)
    return missing() if found is ABSENT else _bind(trace, found, None, kind)


def _super_attribute(trace: Trace, proxy: Any, name: str) -> Any:
    instance, owner = proxy.__self__, proxy.__self_class__
    for base in owner.__mro__[owner.__mro__.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            found = class_attribute(trace, base, name)
            return _bind(trace, found, None if instance is owner else instance, owner)
    return plainly(getattr, proxy, name)


def _instance_attribute(trace: Trace, instance: Any, name: str) -> Any:
    kind = type(instance)

    def missing() -> Any:
        if isinstance(instance, StandIn):
            raise stand_ins.unsupported(instance, f"`.{name}`")
        fallback = special_method(trace, instance, "__getattr__")
        if fallback is None:
            raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
        return calls.call(trace, fallback, (name,), {})

    def look_up() -> Any:
        if is_hooked:
            return calls.call(trace, special_method(trace, instance, "__getattribute__"), (name,), {})
        return generic_attribute(trace, instance, name, missing)

    is_hooked = type(kind.__getattribute__) is types.FunctionType
    has_fallback = structures.read("class", kind, "__getattr__") is not ABSENT
    inherited = structures.read("class", kind, name) if has_fallback else ABSENT
    may_fail = type(inherited) not in (types.FunctionType, types.MemberDescriptorType) and hasattr(
        type(inherited), "__get__"
    )
    if not has_fallback or not (is_hooked or may_fail):
        return look_up()
    return _catching_absence(trace, look_up, missing)


def _catching_absence(trace: Trace, read: Callable[[], Any], absent: Callable[[], Any]) -> Any:
    """Return `read()`, or `absent()` where the code that it traces raises an `AttributeError`."""
    return exceptions.try_except(trace, read, [(lambda: AttributeError, lambda _: absent())], None)


def generic_attribute(trace: Trace, instance: Any, name: str, missing: Any) -> Any:
    """Do what `object.__getattribute__` does, calling `missing()` where that would fail."""
    kind = type(instance)
    if name == "__dict__":
        return own_attributes(trace, instance)
    inherited = class_attribute(trace, kind, name)
    if type(inherited) is types.MemberDescriptorType and name in structures.slots_of(kind):
        return _or_else(trace, get_own(trace, instance, name), missing)
    if _is_data_descriptor(inherited):
        is_constant = name.startswith("__") or isinstance(instance, (tuple, int, float, str))
        is_unseen = _is_opaque(inherited) and trace.outside.is_outside(instance) and not is_constant
        # Unless a subclass's hook has led here, `getattr` reads the same descriptor.
        if is_unseen and type(kind.__getattribute__) is not types.FunctionType:
            return _or_else(trace, _computed(trace, instance, name), missing)
        return _bind(trace, inherited, instance, kind)

    def from_class() -> Any:
        return missing() if inherited is ABSENT else _bind(trace, inherited, instance, kind)

    return _or_else(trace, get_own(trace, instance, name), from_class)


def get_own(trace: Trace, instance: Any, name: str) -> Any:
    """Return an instance's own attribute, which may be absent."""
    member = structures.slots_of(type(instance)).get(name)
    table = structures.instance_dict(instance)
    if member is None and table is None:
        return ABSENT
    if table is instance:  # A dict whose items serve as its attributes.
        return mappings.find(trace, instance, name)
    value = structures.read_slot(member, instance) if member else (table or {}).get(name, ABSENT)
    life = trace.life_of(instance)
    if life is not None:
        trace.note_read(life)
        trace.outside.interference.note_read("attribute", instance, name)
        return value
    return trace.outside.read("attribute", instance, name, value, f"{trace.outside.name_of(instance)}.{name}")


def own_attributes(trace: Trace, instance: Any) -> Any:
    """Return `vars(instance)`."""
    table = structures.instance_dict(instance)
    if table is None:
        raise AttributeError(f"'{type(instance).__name__}' object has no attribute '__dict__'")
    life = trace.life_of(instance)
    if life is not None and id(instance) not in trace.outside.origins:
        trace.lives[id(table)] = (table, life)
        return table
    written = [key[1] for key in trace.outside.overlay if isinstance(key, tuple) and key[0] == id(instance)]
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


def all_of(trace: Trace, instance: Any) -> dict[str, Any]:
    """Return all of a record's own attributes, its slots too."""
    found = {name: get_own(trace, instance, name) for name in structures.slots_of(type(instance))}
    found = {name: value for name, value in found.items() if value is not ABSENT}
    return found | own_attributes(trace, instance) if type(instance).__dictoffset__ else found


def set_attribute(trace: Trace, instance: Any, name: str, value: Any) -> None:
    """Assign an attribute, or delete it if `value` is `ABSENT`."""
    kind = type(instance)
    if kind is Choice or kind is Mismatch:
        branches.split(trace, instance, lambda option: set_attribute(trace, option, name, value))
    elif kind is Foreign:
        raise instance.refusal(f"assigning to `.{name}`")
    elif kind is Tensor or isinstance(instance, np.ndarray):
        raise refuse(
            f"assigning to an array's `.{name}` is not supported.", "Make a new array, as `reshape` does."
        )
    elif kind is HostObject:
        host_calls.change(
            trace, *((delattr, instance, name) if value is ABSENT else (setattr, instance, name, value))
        )
    elif isinstance(instance, threading.local):
        raise refuse("a graph cannot change thread-local state.", native.CALLBACK_FIX)
    elif isinstance(instance, (type, types.ModuleType)) and _intercepts_writes(kind, name):
        raise refuse(
            f"`{kind.__name__}` handles this change of `.{name}` itself, which is not supported.",
            "Make the change outside the function.",
        )
    elif isinstance(instance, types.ModuleType):
        names.set_global(trace, vars(instance), name, value)
    elif isinstance(instance, type) and is_python_class(instance):
        _set_class_variable(trace, instance, name, value)
    elif hook := python_method(trace, instance, "__delattr__" if value is ABSENT else "__setattr__"):
        calls.call(trace, hook, (name,) if value is ABSENT else (name, value), {})
    else:
        generic_set_attribute(trace, instance, name, value)


def _intercepts_writes(kind: type, name: str) -> bool:
    """Whether a metaclass, or the class of a module, runs code of its own when an attribute changes."""
    if not is_python_class(kind):
        return False
    hooks = (structures.read("class", kind, hook) for hook in ("__setattr__", "__delattr__"))
    return any(map(calls.is_converted, hooks)) or _takes_writes(structures.read("class", kind, name))


def _takes_writes(found: Any) -> bool:
    return hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")


def _set_class_variable(trace: Trace, kind: type, name: str, value: Any) -> None:
    if not trace.outside.is_outside(kind):
        raise refuse(
            "this changes a class that the function defines.", "Define the class outside the function."
        )
    if name not in trace.hints.class_variables:
        trace.hints.class_variables.add(name)
        raise Retry
    read = functools.partial(_class_variable, trace, (kind,), name)
    mutation.set_outside(trace, "attribute", kind, name, value, name, read)
    mutation.replay(trace, kind, *((delattr, name) if value is ABSENT else (setattr, name, value)))


def generic_set_attribute(trace: Trace, instance: Any, name: str, value: Any) -> None:
    """Do what `object.__setattr__` or `object.__delattr__` does."""
    kind = type(instance)
    inherited = class_attribute(trace, kind, name)
    extra = () if value is ABSENT else (value,)
    method = "__delete__" if value is ABSENT else "__set__"
    setter = getattr(type(inherited), method, None)
    if setter is None and _takes_writes(inherited):
        raise AttributeError(method)
    if isinstance(inherited, property) and setter is getattr(property, method):
        setter = inherited.fdel if value is ABSENT else inherited.fset
    else:
        setter = types.MethodType(setter, inherited) if type(setter) is types.FunctionType else None
    if setter is not None:
        calls.call(trace, setter, (instance, *extra), {})
    elif name in structures.slots_of(kind) or (kind.__dictoffset__ and not _takes_writes(inherited)):
        if value is ABSENT:
            message = f"'{kind.__name__}' object has no attribute '{name}'"
            branches.require_present(trace, get_own(trace, instance, name), lambda: AttributeError(message))
        set_own(trace, instance, name, value)
    elif isinstance(inherited, property) or isinstance(instance, tuple) or inherited is ABSENT:
        write: Any = object.__setattr__ if extra else object.__delattr__
        plainly(write, operators.example_of(instance), name, *(None for _ in extra))  # Raises.
    elif name in _LABELS and type(value) is str and _is_new_function(trace, instance):
        setattr(instance, name, value)
    else:
        trace.outside.set_unseen.add((id(instance), name))
        native.call(trace, object.__setattr__ if extra else object.__delattr__, (instance, name, *extra), {})


def _is_new_function(trace: Trace, value: Any) -> bool:
    """Whether this is a function that was made on this very path."""
    life = trace.life_of(value)
    return type(value) is types.FunctionType and life is not None and not trace.predates_region(life.born)


def set_own(trace: Trace, instance: Any, name: str, value: Any) -> None:
    if structures.instance_dict(instance) is instance:
        mappings.set_item(trace, instance, name, value)
        return
    life = trace.life_of(instance)
    member = structures.slots_of(type(instance)).get(name)
    if life is None:
        label = f"{trace.outside.name_of(instance)}.{name}"
        mutation.set_outside(
            trace, "attribute", instance, name, value, label, lambda: get_own(trace, instance, name)
        )
    elif member is not None:
        trace.journal.write(places.SlotPlace(instance, member, life.born), value)
        trace.aliasing.note_write(life, trace.tick(), trace.site)
    else:
        table = structures.instance_dict(instance)
        trace.lives[id(table)] = (table, life)
        mappings.store(trace, mutation.writable(trace, table), name, value)
    trace.outside.interference.note_write("attribute", instance, name)
    if value is ABSENT:
        mutation.replay(trace, instance, object.__delattr__, name)
    else:
        mutation.replay(trace, instance, object.__setattr__, name, value)


def attribute_or(trace: Trace, instance: Any, name: str, present: Any, absent: Any) -> Any:
    """Return `present(instance.name)`, or `absent()` where there is no such attribute."""

    def attempt(option: Any) -> Any:
        own = (
            get_own(trace, option, name)
            if structures.is_record_type(type(option)) and not isinstance(option, Symbolic)
            else None
        )
        if may_be_absent(own):
            return branches.split(trace, own, lambda _: attempt_once(option), Mode.LOOSE)
        return attempt_once(option)

    def attempt_once(option: Any) -> Any:
        if type(option) is Foreign and present is _is_there:
            found = class_attribute(trace, type(option.real), name)
            if type(found) is types.FunctionType or name.startswith("__array"):
                return found is not ABSENT
        if present is _is_there and (type(option) is Tensor or isinstance(option, np.ndarray)):
            return array_attributes.has(trace, operands.lift(option), name)
        if present is _is_there and type(option) in (Number, Text, iteration.Range):
            return hasattr(operators.example_of(option), name)
        if _may_run_code(option, name):
            return _catching_absence(trace, lambda: present(get_attribute(trace, option, name)), absent)
        try:
            value = get_attribute(trace, option, name)
        except AttributeError:
            return absent()
        return present(value)

    return branches.split(trace, instance, attempt, Mode.LOOSE)


def _may_run_code(instance: Any, name: str) -> bool:
    """Whether reading an attribute may trace the user's code, which can raise under a run-time test."""
    kind = type(instance)
    if isinstance(instance, Symbolic) or not is_python_class(kind):
        return False
    inherited = structures.read("class", kind, name)
    return hasattr(kind, "__getattr__") if inherited is ABSENT else isinstance(inherited, property)


def _is_there(_: Any) -> bool:
    return True


def has_attribute(trace: Trace, instance: Any, name: str) -> Any:
    return attribute_or(trace, instance, name, _is_there, lambda: False)
