"""Attribute access, following Python's lookup rules with a guard on each step."""

from __future__ import annotations

import functools
import inspect
import operator
import threading
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from branchwise.core import context, numbers, operands, sites, structures
from branchwise.core.context import plainly, refuse
from branchwise.core.hints import Retry
from branchwise.core.host_objects import HostObject, users_view
from branchwise.core.numbers import NUMBER_DTYPES, Number
from branchwise.core.schemas import Mode
from branchwise.core.structures import is_python_class
from branchwise.core.symbolic import (
    ABSENT,
    UNDECIDED,
    Member,
    Symbolic,
    Text,
    Thunk,
    may_be_absent,
    needs_value,
)
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn, polyfill_of
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter import names, statements, string_methods
from branchwise.trace.objects import (
    array_attributes,
    host_calls,
    iterators,
    lookups,
    polyfilled,
)
from branchwise.trace.objects.array_attributes import TensorMethod
from branchwise.trace.state import object_arrays, purity, random_state
from branchwise.trace.state.adopting import adopt
from branchwise.trace.state.array_likes import Foreign, Strings
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import rosters

_FIELDS = (int, float, bool, complex, str, type(None), np.ndarray)  # The engine matches these by itself.
_UNCHANGING = (slice, np.ufunc, np.finfo, np.iinfo, type(None), type(NotImplemented))
_DESCRIPTIONS = (inspect.Signature, inspect.Parameter)  # They never change.
_READ_HOOKS = ("__getattr__", "__getattribute__")
LABELS = ("__name__", "__qualname__")


def is_data_descriptor(found: object) -> bool:
    """Whether reading a class's attribute comes before the instance's own of that name."""
    kind = type(found)
    return hasattr(kind, "__get__") and (hasattr(kind, "__set__") or hasattr(kind, "__delete__"))


def _is_opaque(descriptor: Any) -> bool:
    """Whether reading it runs code that is not traced."""
    getter = type(descriptor).__get__
    getter = descriptor.fget if getter is property.__get__ else getter
    return not purity.is_converted(getter) and not isinstance(
        getter, (operator.attrgetter, operator.itemgetter)
    )


def _computed(trace: Tracer, instance: object, name: str) -> object:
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


def thread_local(trace: Tracer, local: threading.local, name: str) -> object:
    """Return what the calling thread has under a name, which may be absent."""
    label = f"{trace.outside.name_of(local)}.{name}"
    return trace.outside.read_field(local, name, plainly(getattr, local, name, ABSENT), label)


def get_attribute(trace: Tracer, instance: object, name: str) -> Any:
    kind = type(instance)
    if name in ("real", "imag", "conjugate"):  # Their types follow the number's own.
        instance = retyped.revealed(trace, instance)
    if type(instance) is Tensor:
        return array_attributes.get(trace, instance, name)
    if instance is np:
        return _library_global(trace, np, name)
    if type(instance) is Member:
        return _member_attribute(trace, instance, name)
    if type(instance) in UNDECIDED:
        return branches.split_choice(trace, instance, lambda option: get_attribute(trace, option, name))
    if isinstance(instance, np.ndarray):
        if name in array_attributes.FACTS and object_arrays.is_one(trace, instance):
            return getattr(instance, name)
        return array_attributes.get(trace, operands.lift(instance), name)
    if type(instance) is Strings:
        if type(method := getattr(np.ndarray, name, None)) is types.MethodDescriptorType:
            return context.own(trace, functools.partial(Strings.apply, method, instance))
        return trace.call(Strings.apply, (getattr, instance, name), {})
    if name == "flat" and isinstance(instance, np.generic):
        return array_attributes.get(trace, operands.constant(instance), name)
    if type(instance) is HostObject:
        return host_calls.get_attribute(trace, instance, name)
    if random_state.is_state(instance, name):
        held = object if name == "gauss_next" else type(getattr(instance, name))
        return host_calls.get_attribute(trace, instance, name, held if held in NUMBER_DTYPES else object)
    if type(instance) is Foreign:
        if name in ("item", "tolist"):
            return array_attributes.get(trace, instance.as_number(name), name)
        return instance.attribute(name)
    if kind is np.ufunc and name == "__call__":
        return instance
    if type(instance) is Number:
        return _number_attribute(instance, name)
    if type(instance) is TensorMethod:
        return instance.attribute(name)
    if type(instance) is Text:
        return string_methods.get(trace, instance, name)
    if type(instance) is iterators.Stream:
        if name == "__length_hint__":
            raise needs_value("the length of this iterator", "`.__length_hint__`")
        instance.retry_pulling(trace)  # It may stand for a generator, which has attributes.
    if type(instance) is iterators.Range and name not in ("start", "stop", "step"):
        plainly(getattr, range(0), name)
        raise needs_value(instance.description, f"`.{name}`")
    if isinstance(instance, types.ModuleType):
        return _module_attribute(trace, instance, name)
    if isinstance(instance, type):
        return _type_attribute(trace, instance, name)
    if name in LABELS and type(instance) is types.FunctionType:
        return _label(trace, instance, name)
    if name in ("__cause__", "__context__") and isinstance(instance, BaseException):
        return users_view(getattr(instance, name))
    if kind is super:
        return _super_attribute(trace, instance, name)
    if isinstance(instance, threading.local) and _is_variable(kind, name):
        message = f"'{kind.__name__}' object has no attribute '{name}'"
        return branches.require_present(
            trace, thread_local(trace, instance, name), lambda: AttributeError(message)
        )
    has_attributes = (is_python_class(kind) or kind.__dictoffset__) and not issubclass(kind, threading.local)
    if purity.is_opaque(kind) or not has_attributes:
        return _library_attribute(trace, instance, name)
    return _instance_attribute(trace, instance, name)


def _member_attribute(trace: Tracer, member: Member, name: str) -> object:
    kind = member.roster.kind
    inherited = lookups.class_attribute(trace, kind, name)
    if name == "__class__":
        return kind
    if type(inherited) is property and inherited.fget is not None:
        return trace.call(inherited.fget, (member,), {})
    is_slot = name in structures.slots_of(kind)
    is_method = type(inherited) in (types.FunctionType, staticmethod, classmethod)
    if hasattr(type(inherited), "__get__") and not (is_slot or is_method):
        return branches.split(trace, member, lambda option: get_attribute(trace, option, name))

    def from_class() -> object:
        if is_slot or inherited is ABSENT:
            raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
        return lookups.bind(trace, inherited, member, kind)

    return lookups.or_else(trace, rosters.read(trace, member, name), from_class)


def _is_variable(kind: type, name: str) -> bool:
    """Whether reading an instance's attribute of this name runs no code."""
    is_hooked = any(purity.is_converted(getattr(kind, hook, None)) for hook in _READ_HOOKS)
    inherited = type(structures.read("class", kind, name))
    return not (is_hooked or name.startswith("__") or hasattr(inherited, "__get__"))


def _label(trace: Tracer, definition: Any, name: str) -> object:
    """Read the name of a function or a class, which can be assigned."""
    if (id(definition), name) in trace.outside.set_unseen:
        return _computed(trace, definition, name)  # Refuses.
    if not trace.outside.is_outside(definition):
        return getattr(definition, name)
    return trace.outside.read_field(
        definition, name, getattr(definition, name), f"{definition.__name__}.{name}"
    )


def _module_attribute(trace: Tracer, module: types.ModuleType, name: str) -> object:
    kind, namespace = type(module), vars(module)
    if names.is_trusted(namespace):
        return _library_global(trace, module, name)
    is_users = is_python_class(kind) and sites.is_users_class(kind)
    if is_users and is_data_descriptor(inherited := lookups.class_attribute(trace, kind, name)):
        return lookups.bind(trace, inherited, module, kind)

    def missing() -> object:
        if is_users and inherited is not ABSENT:
            return lookups.bind(trace, inherited, module, kind)
        if not hasattr(kind, name):
            hook = names.read_global(trace, namespace, "__getattr__")
            if hook is ABSENT and is_users:
                hook = lookups.special_method(trace, module, "__getattr__")
            if _is_users_function(hook):
                return trace.call(hook, (name,), {})
        # A library's hook loads its parts on first use.
        value = plainly(getattr, module, name)
        if name in namespace:
            raise Retry
        return value if hasattr(kind, name) else _computed(trace, module, name)

    return lookups.or_else(trace, names.read_global(trace, namespace, name), missing)


def _is_users_function(function: object) -> bool:
    code = getattr(function, "__code__", None)
    filename = code.co_filename if isinstance(code, types.CodeType) else None
    return filename is not None and "-packages" not in filename and not sites.is_standard_library(filename)


def _library_global(trace: Tracer, module: types.ModuleType, name: str) -> object:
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


def _library_attribute(trace: Tracer, instance: object, name: str) -> object:
    """Read an attribute of an object whose class is compiled, or is never converted."""
    if number_type := host_calls.changing_number(instance, name):
        return host_calls.get_attribute(trace, instance, name, number_type)
    if type(instance) is inspect.Signature and name == "parameters":
        return _read_only(trace, instance.parameters)
    if isinstance(instance, np.dtype) and name == "metadata":
        if instance.metadata is not None:
            return _read_only(trace, instance.metadata)
        array_attributes.require_inputs_without_metadata(trace)
    kind = type(instance)
    inherited = structures.read("class", kind, name)
    if trace.outside.is_outside(instance) and not callable(inherited) and kind not in _DESCRIPTIONS:
        if name in (structures.instance_dict(instance) or ()) and not is_data_descriptor(inherited):
            return lookups.get_own(trace, instance, name)
        # A class whose instances never change usually hashes them by value.
        has_identity = (
            structures.read("class", kind, "__hash__") in (None, object.__hash__) and kind not in _UNCHANGING
        )
        is_stateful = not purity.is_value(instance) or (has_identity and not name.startswith("__"))
        if is_stateful and (value := _computed(trace, instance, name)) is not ABSENT:
            return value
    return adopt(trace, [plainly(getattr, instance, name)], instance)


def _read_only(trace: Tracer, proxy: Mapping[str, object]) -> object:
    """Return a dict in the place of a proxy whose items never change, and which would need a slow guard."""
    items = context.own(trace, dict(proxy))
    trace.outside.frozen.add(id(items))
    return items


def _number_attribute(number: Number, name: str) -> object:
    plainly(getattr, number.type(), name)
    if name == "__class__":
        return number.type
    if name in ("real", "imag"):
        return numbers.parts(number)[name == "imag"]
    if polyfill := polyfill_of(f"{number.type.__name__}.{name}"):
        return functools.partial(polyfill, number)
    raise needs_value(number.description, f"`.{name}`")


def _type_attribute(trace: Tracer, kind: type, name: str) -> object:
    """Do what `type.__getattribute__` does, and then the metaclass's `__getattr__`."""
    meta = type(kind)
    is_traced = purity.is_converted_class(meta)
    if is_traced and lookups.python_method(trace, kind, "__getattribute__"):
        raise refuse(
            f"a graph cannot read `{kind.__name__}.{name}` through `{meta.__name__}.__getattribute__`.",
            "Read it before the call, or give the metaclass a `__getattr__` instead.",
        )
    if name in LABELS and is_python_class(kind) and trace.outside.is_outside(kind):
        assigned = (
            lookups.class_variable(trace, (kind,), name) if name in trace.hints.class_variables else ABSENT
        )
        return lookups.or_else(trace, assigned, lambda: _label(trace, kind, name))
    if name.startswith("__") and name in vars(type):
        found = plainly(getattr, kind, name)
        return lookups.bind(trace, found, None, kind) if type(found) is types.FunctionType else found
    inherited = lookups.class_attribute(trace, meta, name) if is_traced else ABSENT
    if is_data_descriptor(inherited):
        return lookups.bind(trace, inherited, kind, meta)

    def missing() -> object:
        if inherited is not ABSENT:
            return lookups.bind(trace, inherited, kind, meta)
        if is_traced and purity.is_converted(hook := lookups.special_method(trace, kind, "__getattr__")):
            return trace.call(hook, (name,), {})
        return plainly(getattr, kind, name)

    found = lookups.class_attribute(trace, kind, name)
    return missing() if found is ABSENT else lookups.bind(trace, found, None, kind)


def _super_attribute(trace: Tracer, proxy: Any, name: str) -> object:
    instance, owner = trace.members_behind.get(id(proxy), proxy.__self__), proxy.__self_class__
    for base in owner.__mro__[owner.__mro__.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            found = lookups.class_attribute(trace, base, name)
            if type(instance) is Member and type(found) not in (types.FunctionType, property):
                return branches.split(trace, instance, lambda each: lookups.bind(trace, found, each, owner))  # noqa: B023
            return lookups.bind(trace, found, None if instance is owner else instance, owner)
    return plainly(getattr, proxy, name)


def _instance_attribute(trace: Tracer, instance: object, name: str) -> object:
    kind = type(instance)
    if isinstance(instance, StandIn) and not sites.is_ours(trace.site.code.co_filename):
        real = instance.example()  # A stand-in's own attributes are not for the user to see.
        if name == "__class__" or not hasattr(type(real), name):
            return plainly(getattr, real, name)

    def missing() -> object:
        if isinstance(instance, StandIn):
            plainly(getattr, instance.example(), name)
            raise polyfilled.unsupported(instance, f"`.{name}`")
        fallback = lookups.special_method(trace, instance, "__getattr__")
        if fallback is None:
            raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
        return trace.call(fallback, (name,), {})

    def look_up() -> object:
        if is_hooked:
            return trace.call(lookups.special_method(trace, instance, "__getattribute__"), (name,), {})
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


def _catching_absence(trace: Tracer, read: Thunk, absent: Thunk) -> object:
    """Return `read()`, or `absent()` where the code that it traces raises an `AttributeError`."""
    return statements.try_except(trace, read, [(lambda: AttributeError, lambda _: absent())], None)


def generic_attribute(trace: Tracer, instance: object, name: str, missing: Thunk) -> object:
    """Do what `object.__getattribute__` does, calling `missing()` where that would fail."""
    kind = type(instance)
    if name == "__dict__":
        return lookups.own_attributes(trace, instance)
    inherited = lookups.class_attribute(trace, kind, name)
    if type(inherited) is types.MemberDescriptorType and name in structures.slots_of(kind):
        return lookups.or_else(trace, lookups.get_own(trace, instance, name), missing)
    if is_data_descriptor(inherited):
        is_constant = name.startswith("__") or isinstance(instance, (tuple, int, float, str))
        is_unseen = _is_opaque(inherited) and trace.outside.is_outside(instance) and not is_constant
        # Unless a subclass's hook has led here, `getattr` reads the same descriptor.
        if is_unseen and type(kind.__getattribute__) is not types.FunctionType:
            return lookups.or_else(trace, _computed(trace, instance, name), missing)
        return lookups.bind(trace, inherited, instance, kind)

    def from_class() -> object:
        return missing() if inherited is ABSENT else lookups.bind(trace, inherited, instance, kind)

    return lookups.or_else(trace, lookups.get_own(trace, instance, name), from_class)


def is_new_function(trace: Tracer, value: object) -> bool:
    """Whether this is a function that was made on this very path."""
    life = trace.life_of(value)
    return type(value) is types.FunctionType and life is not None and not trace.predates_region(life.born)


def attribute_or(
    trace: Tracer, instance: object, name: str, present: Callable[[object], object], absent: Thunk
) -> object:
    """Return `present(instance.name)`, or `absent()` where there is no such attribute."""

    def attempt(option: object) -> object:
        is_record = structures.is_record_type(type(option)) and not isinstance(option, Symbolic)
        if is_record and may_be_absent(own := lookups.get_own(trace, option, name)):
            return branches.split(trace, own, lambda _: attempt_once(option), Mode.LOOSE)
        return attempt_once(option)

    def attempt_once(option: object) -> object:
        if type(option) is Foreign and present is _is_there:
            found = lookups.class_attribute(trace, type(option.real), name)
            if type(found) is types.FunctionType or name.startswith("__array"):
                return found is not ABSENT
        if isinstance(option, threading.local) and _is_variable(type(option), name):
            held = thread_local(trace, option, name)
            return branches.split(trace, held, lambda each: absent() if each is ABSENT else present(each))
        if present is _is_there and (type(option) is Tensor or isinstance(option, np.ndarray)):
            return array_attributes.has(trace, operands.lift(option), name)
        if present is _is_there and type(option) in (Number, Text, iterators.Range):
            return hasattr(iterators.example_of(option), name)
        if _may_run_code(option, name):
            return _catching_absence(trace, lambda: present(get_attribute(trace, option, name)), absent)
        try:
            value = get_attribute(trace, option, name)
        except AttributeError:
            return absent()
        return present(value)

    return branches.split(trace, instance, attempt, Mode.LOOSE)


def _may_run_code(instance: object, name: str) -> bool:
    """Whether reading an attribute may trace the user's code, which can raise under a run-time test."""
    kind = type(instance)
    if isinstance(instance, Symbolic) or not is_python_class(kind):
        return False
    inherited = structures.read("class", kind, name)
    return hasattr(kind, "__getattr__") if inherited is ABSENT else isinstance(inherited, property)


def _is_there(_: object) -> bool:
    return True


def has_attribute(trace: Tracer, instance: object, name: str) -> object:
    return attribute_or(trace, instance, name, _is_there, lambda: False)
