"""Tells whether a value is known while tracing, and shows it to code that is not converted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType, UnionType
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise.core import structures
from branchwise.core.context import refuse
from branchwise.core.numbers import Number
from branchwise.core.structures import ATOMS, MUTABLE_CONTAINERS, cell_contents
from branchwise.core.symbolic import Symbolic
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn
from branchwise.trace.objects import lookups, special_methods
from branchwise.trace.state import purity
from branchwise.trace.state.array_likes import Strings
from branchwise.trace.state.tracer import Tracer

_NOT_FIXED = (Symbolic, np.ndarray, _engine.VariableBase, StandIn)

_MAX_DEPTH = 32

_VALUE_MODULES = ("datetime", "decimal", "fractions", "pathlib", "re")


def children(trace: Tracer, value: object, guards: bool = True) -> Iterable[object]:
    if isinstance(value, (tuple, frozenset)):
        return value
    if not guards and trace.outside.is_outside(value):
        return ()
    if isinstance(value, MUTABLE_CONTAINERS):
        contents = trace.outside.contents(value)
        return contents.values() if isinstance(contents, dict) else contents
    if view := trace.dict_views.get(id(value)):
        return (view.table,)
    if trace.life_of(value) is not None or type(value) is slice:
        parts = structures.take_apart(value)
        return parts[1] if parts else ()
    if structures.shows_attributes(type(value)) and not purity.is_opaque(type(value)):
        return _attributes_as_seen(trace, value)
    trace.outside.guard_items(value)
    return ()


def _attributes_as_seen(trace: Tracer, instance: object) -> list[object]:
    """Return an outside object's attributes, guarded, since opaque code may read any of them."""
    real, seen = structures.attributes_of(instance), lookups.all_of(trace, instance)
    is_current = real.keys() == seen.keys() and all(
        map(structures.same_constant, real.values(), seen.values())
    )
    return list(seen.values()) if is_current else [Symbolic()]


def walk(trace: Tracer, value: object, *, guards: bool = True) -> Iterator[object]:
    """Yield a value and all that it holds, atoms aside. Only with `guards` does it enter outside objects."""
    seen: set[int] = set()
    pending = [value]
    while pending:
        current = pending.pop()
        if type(current) not in ATOMS and id(current) not in seen:
            seen.add(id(current))
            yield current
            held = tuple(children(trace, current, guards))
            trace.folding.overhead += 1
            trace.folding.scan(2 * len(held))
            if not ATOMS.issuperset(map(type, held)):
                pending.extend(held)


def is_fixed(trace: Tracer, value: object, methods: tuple[str, ...] = special_methods.VALUES) -> bool:
    """Whether nothing in a value depends on the run, nor does what these special methods make of it."""
    held = []
    for item in walk(trace, value):
        if isinstance(item, _NOT_FIXED) or purity.has_state(item):
            return False
        held.append(item)
    return not any(special_methods.first_impure(trace, item, methods) for item in held)


def is_known(trace: Tracer, value: object) -> bool:
    """Whether a value is fixed, but for tensors whose contents are known too."""
    if type(value) is Tensor:
        return value.value.is_constant
    if type(value) in (list, tuple):
        return all(is_known(trace, item) for item in children(trace, value))
    return is_fixed(trace, value)


def may_vary(key: object) -> bool:
    """Whether a key is of a kind whose value may depend on the run."""
    is_record = structures.is_dataclass_instance(key) and type(key).__hash__ not in (None, object.__hash__)
    return is_record or isinstance(key, (Symbolic, tuple, StandIn))


def _require_pure_constants(trace: Tracer, key: object) -> None:
    """A table knows an object by its identity, and so would skip what its `__hash__` does."""
    if isinstance(key, tuple):
        for part in key:
            _require_pure_constants(trace, part)
    elif not may_vary(key):
        require_pure_key(trace, key)


def is_run_time_key(trace: Tracer, key: object) -> bool:
    if not may_vary(key):
        return False
    _require_pure_constants(trace, key)
    if isinstance(key, (Symbolic, tuple)):
        return not is_fixed(trace, key)
    return any(isinstance(part, (Number, Tensor, StandIn)) for part in walk(trace, key, guards=False))


def expose(trace: Tracer, value: object, depth: int = 0) -> Any:
    """Return a value in which every outside container is replaced by its shadow, as the trace knows it."""
    if type(value) in ATOMS or depth > _MAX_DEPTH:
        return value
    if type(value) is Strings:
        return value.array
    if structures.hides_items(type(value)):
        raise refuse(
            f"{structures.kind_of(value)} has its own way to its items, which compiled code would bypass.",
            "Make a plain list or dict of it first.",
        )
    value = trace.outside.contents(value)
    if type(value) is tuple and not ATOMS.issuperset(map(type, value)):
        return tuple(expose(trace, item, depth + 1) for item in value)
    if isinstance(value, dict) or (isinstance(value, list) and not ATOMS.issuperset(map(type, value))):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if type(item) not in ATOMS and (exposed := expose(trace, item, depth + 1)) is not item:
                value[key] = exposed
    return value


def holds_own_state(trace: Tracer, value: object) -> bool:
    """Whether an object would carry traced values, or state that belongs to one call, out of the trace."""
    if isinstance(value, np.dtype):
        return holds_own_state(trace, tuple((value.metadata or {}).values()))
    if isinstance(value, (type, UnionType, np.generic, frozenset)) or type(value) in ATOMS:
        return False
    if isinstance(value, (MethodType, BuiltinMethodType)):
        return holds_own_state(trace, value.__self__)
    if isinstance(value, _engine.Dispatcher) and trace.life_of(value) is not None:
        return holds_own_state(trace, vars(value)["__wrapped__"])
    if isinstance(value, tuple):
        return any(holds_own_state(trace, item) for item in value)
    if isinstance(value, FunctionType):
        held = [*map(cell_contents, value.__closure__ or ()), *(value.__defaults__ or ())]
        return any(not isinstance(item, FunctionType) and holds_own_state(trace, item) for item in held)
    is_own = trace.life_of(value) is not None and not type(value).__module__.startswith(_VALUE_MODULES)
    return isinstance(value, Symbolic) or is_own


def unknown_order() -> Exception:
    return refuse(
        "the order of this dict's keys depends on which branches ran.",
        "Give the dict all its keys before the branch or loop, or use `sorted()` keys.",
    )


def require_pure_key(trace: Tracer, key: object) -> None:
    if type(key) is tuple:
        for part in key:
            require_pure_key(trace, part)
    elif structures.is_python_class(type(key)):
        # An `__eq__` that compares arrays is no obstacle: a key is first compared by identity.
        name = special_methods.first_impure(trace, key, ("__hash__",))
        if name or (
            (name := special_methods.first_impure(trace, key, ("__eq__",))) and is_fixed(trace, key, ())
        ):
            raise special_methods.refusal(name, "a dict or a set")
