"""Attribute access, following Python's lookup rules with a guard on each step."""

from __future__ import annotations

import functools
import threading
import types
from typing import Any

import numpy as np

from branchwise.equivalents import StandIn, equivalent_of, iterables
from branchwise.trace import (
    branches,
    calls,
    iteration,
    mappings,
    mutation,
    names,
    native,
    operands,
    places,
    stand_ins,
    structures,
    text,
)
from branchwise.trace.adopting import adopt
from branchwise.trace.context import Trace, plainly, refuse
from branchwise.trace.foreign import Foreign
from branchwise.trace.forms import Mode
from branchwise.trace.hints import Retry
from branchwise.trace.numbers import Number
from branchwise.trace.outside import same_keys
from branchwise.trace.structures import is_python_class
from branchwise.trace.symbolic import ABSENT, Choice, Mismatch, Symbolic, Text, may_be_absent, needs_value
from branchwise.trace.tensor import METHODS, Tensor, is_method

_TENSOR_FACTS = ("dtype", "ndim", "shape", "size")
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
    return method if type(method) is types.MethodType else None


def _bind(trace: Trace, found: Any, instance: Any, owner: type) -> Any:
    kind = type(found)
    if kind is types.FunctionType:
        return found if instance is None else types.MethodType(found, instance)
    if instance is not None:
        if isinstance(found, property) and found.fget is not None:
            return calls.call(trace, found.fget, (instance,), {})
        if kind is functools.cached_property:
            value = calls.call(trace, found.func, (instance,), {})
            set_own(trace, instance, found.attrname, value)
            return value
    getter = getattr(kind, "__get__", None)
    if type(getter) is types.FunctionType and not native.runs_at_trace_time(getter):
        return calls.call(trace, getter, (found, instance, owner), {})
    return found if getter is None else plainly(getter, found, instance, owner)


def get_attribute(trace: Trace, instance: Any, name: str) -> Any:
    kind = type(instance)
    if kind is Tensor:
        return _tensor_attribute(trace, instance, name)
    if instance is np:
        return _library_global(trace, np, name)
    if kind is Choice or kind is Mismatch:
        return branches.split(trace, instance, lambda option: get_attribute(trace, option, name))
    if isinstance(instance, np.ndarray):
        return _tensor_attribute(trace, operands.lift(instance), name)
    if kind is Foreign:
        if name in ("item", "tolist"):
            return _tensor_attribute(trace, instance.as_number(name), name)
        return instance.attribute(name)
    if kind is np.ufunc and name == "__call__":
        return instance
    if kind is Number:
        return _number_attribute(instance, name)
    if kind is Text:
        return text.method_of(trace, instance, name)
    if kind is iteration.Stream:
        instance.retry_pulling(trace)  # It may stand for a generator, which has attributes.
    if isinstance(instance, types.ModuleType):
        if names.is_trusted(vars(instance)):
            return _library_global(trace, instance, name)
        value = names.read_global(trace, vars(instance), name)
        return _or_else(trace, value, lambda: plainly(getattr, instance, name))
    if isinstance(instance, type):
        return _type_attribute(trace, instance, name)
    if kind is super:
        return _super_attribute(trace, instance, name)
    has_attributes = (is_python_class(kind) or kind.__dictoffset__) and not issubclass(kind, threading.local)
    if native.runs_at_trace_time(kind) or not has_attributes:
        return _library_attribute(trace, instance, name)
    return _instance_attribute(trace, instance, name)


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
    is_stateful = trace.outside.is_outside(instance) and not native.is_value(instance)
    if is_stateful and name in (structures.instance_dict(instance) or ()):
        return get_own(trace, instance, name)
    if is_stateful and not callable(getattr(type(instance), name, None)):
        label = f"{trace.outside.name_of(instance)}.{name}"
        trace.outside.guard_by_repeating(functools.partial(getattr, instance, name, ABSENT), label)
    return adopt(trace, [plainly(getattr, instance, name)], instance)


def _tensor_attribute(trace: Trace, tensor: Tensor, name: str) -> Any:
    if name in _TENSOR_FACTS:
        return getattr(tensor, name)
    if name == "__class__" or not hasattr(np.ndarray, name):
        trace.outside.refuse_for_subclass(tensor, lambda array: hasattr(array, name), f"`.{name}`")
    if name == "__class__":
        return np.ndarray if tensor.is_array else tensor.dtype.type
    if name == "tolist" and min(tensor.dims, default=0) < 0:
        return functools.partial(iterables.to_list, tensor)
    if name == "is_integer" and not tensor.is_array and hasattr(tensor.dtype.type, name):
        return functools.partial(equivalent_of("float.is_integer"), tensor)
    if is_method(name):
        return iteration.own(trace, TensorMethod(tensor, name))
    return tensor.__getattr__(name)


class TensorMethod:
    """A bound method of a tensor."""

    __slots__ = ("name", "tensor")

    def __init__(self, tensor: Tensor, name: str) -> None:
        self.tensor = tensor
        self.name = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return METHODS[self.name](self.tensor, *args, **kwargs)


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
    if name.startswith("__") and name in vars(type):
        found = plainly(getattr, kind, name)
        return _bind(trace, found, None, kind) if type(found) is types.FunctionType else found
    found = class_attribute(trace, kind, name)
    return plainly(getattr, kind, name) if found is ABSENT else _bind(trace, found, None, kind)


def _super_attribute(trace: Trace, proxy: Any, name: str) -> Any:
    instance, owner = proxy.__self__, proxy.__self_class__
    for base in owner.__mro__[owner.__mro__.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            found = class_attribute(trace, base, name)
            return _bind(trace, found, None if instance is owner else instance, owner)
    return plainly(getattr, proxy, name)


def _instance_attribute(trace: Trace, instance: Any, name: str) -> Any:
    def missing() -> Any:
        if isinstance(instance, StandIn):
            raise stand_ins.unsupported(instance, f"`.{name}`")
        fallback = special_method(trace, instance, "__getattr__")
        if fallback is None:
            raise AttributeError(f"'{type(instance).__name__}' object has no attribute '{name}'")
        return calls.call(trace, fallback, (name,), {})

    if type(type(instance).__getattribute__) is types.FunctionType:
        return calls.call(trace, special_method(trace, instance, "__getattribute__"), (name,), {})
    return generic_attribute(trace, instance, name, missing)


def generic_attribute(trace: Trace, instance: Any, name: str, missing: Any) -> Any:
    """Do what `object.__getattribute__` does, calling `missing()` where that would fail."""
    kind = type(instance)
    if name == "__dict__":
        return own_attributes(trace, instance)
    inherited = class_attribute(trace, kind, name)
    if type(inherited) is types.MemberDescriptorType and name in structures.slots_of(kind):
        return _or_else(trace, get_own(trace, instance, name), missing)
    if hasattr(type(inherited), "__set__"):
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
    elif isinstance(instance, threading.local):
        raise refuse("a graph cannot change thread-local state.", native.CALLBACK_FIX)
    elif isinstance(instance, types.ModuleType):
        names.set_global(trace, vars(instance), name, value)
    elif isinstance(instance, type) and is_python_class(instance):
        _set_class_variable(trace, instance, name, value)
    elif hook := python_method(trace, instance, "__delattr__" if value is ABSENT else "__setattr__"):
        calls.call(trace, hook, (name,) if value is ABSENT else (name, value), {})
    else:
        generic_set_attribute(trace, instance, name, value)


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
    if isinstance(inherited, property):
        setter = inherited.fdel if value is ABSENT else inherited.fset
    else:
        setter = getattr(type(inherited), "__delete__" if value is ABSENT else "__set__", None)
        setter = types.MethodType(setter, inherited) if type(setter) is types.FunctionType else None
    if setter is not None:
        calls.call(trace, setter, (instance, *extra), {})
    elif name in structures.slots_of(kind) or (
        kind.__dictoffset__ and not hasattr(type(inherited), "__set__")
    ):
        if value is ABSENT:
            message = f"'{kind.__name__}' object has no attribute '{name}'"
            branches.require_present(trace, get_own(trace, instance, name), lambda: AttributeError(message))
        set_own(trace, instance, name, value)
    elif isinstance(inherited, property) or isinstance(instance, tuple) or inherited is ABSENT:
        plainly(setattr, instance.type() if kind is Number else instance, name, None)  # Raises.
    else:
        native.call(trace, object.__setattr__ if extra else object.__delattr__, (instance, name, *extra), {})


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
        if type(option) is Tensor and name not in _TENSOR_FACTS:
            if not hasattr(np.ndarray, name):
                trace.outside.refuse_for_subclass(option, lambda array: hasattr(array, name), f"`.{name}`")
            is_there = hasattr(np.ndarray if option.is_array else option.dtype.type, name)
            if present is _is_there or not is_there:
                return True if is_there else absent()
        if type(option) is iteration.Range and present is _is_there:
            return hasattr(range, name)
        try:
            value = get_attribute(trace, option, name)
        except AttributeError:
            return absent()
        return present(value)

    return branches.split(trace, instance, attempt, Mode.LOOSE)


def _is_there(_: Any) -> bool:
    return True


def has_attribute(trace: Trace, instance: Any, name: str) -> Any:
    return attribute_or(trace, instance, name, _is_there, lambda: False)
