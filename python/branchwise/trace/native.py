"""Code that the tracer cannot see into. What is pure runs once, while tracing, and the rest on every run."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import operator
import os
import sys
import threading
import types
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from branchwise import _engine, numpy_api
from branchwise.equivalents import StandIn, equivalent_of
from branchwise.trace import (
    attributes,
    branches,
    calls,
    host_calls,
    host_traits,
    iteration,
    mutation,
    operands,
    overruns,
    places,
    progress_bars,
    purity,
    reports,
    special_methods,
    stand_ins,
    structures,
    templates,
)
from branchwise.trace.adopting import adopt, is_supported_array
from branchwise.trace.arguments import unflatten
from branchwise.trace.context import DTYPE_CODES, Trace, plainly, refuse, running
from branchwise.trace.host_objects import HostObject
from branchwise.trace.structures import ATOMS, MUTABLE_CONTAINERS
from branchwise.trace.symbolic import Mismatch, Symbolic, is_ragged
from branchwise.trace.tensor import Tensor

# What these do depends on the frame that calls them, or changes how the tracer must read the program.
_REFUSED = frozenset(
    "breakpoint eval exec globals locals sys._getframe inspect.currentframe inspect.stack numpy.printoptions "
    "numpy.set_printoptions numpy.seterr numpy.seterrcall posix.fork".split()
)
_CHANGING = frozenset(
    "add append appendleft clear discard extend extendleft pop popleft remove reverse rotate update "
    "__setitem__".split()
)
_OUTGROWING = ("factorial", "comb", "perm")
_NOT_FIXED = (Symbolic, np.ndarray, _engine.VariableBase, StandIn)
_VALUES = frozenset(
    "builtins collections datetime decimal enum fractions functools numpy pathlib re typing".split()
)
_MAX_DEPTH = 32
CALLBACK_FIX = (
    "Run it on every call with `bw.callback(fn, result_spec, *args)`, or call it outside the function."
)


package_of = purity.package_of
runs_at_trace_time = purity.is_opaque


def is_value(thing: Any) -> bool:
    """Whether a library's object has no attribute that a program would read and change."""
    return package_of(type(thing)) in _VALUES


def has_source(function: Any) -> bool:
    return isinstance(function, types.FunctionType) and function.__code__.co_filename != "<string>"


def _children(trace: Trace, value: Any, guards: bool = True) -> Any:
    if isinstance(value, (tuple, frozenset)):
        return value
    if not guards and trace.outside.is_outside(value):
        return ()
    if isinstance(value, MUTABLE_CONTAINERS):
        contents = trace.outside.contents(value)
        return contents.values() if isinstance(contents, dict) else contents
    if view := trace.dict_views.get(id(value)):
        return (view[1],)
    if trace.life_of(value) is not None or type(value) is slice:
        parts = structures.take_apart(value)
        return parts[1] if parts else ()
    if structures.shows_attributes(type(value)) and not runs_at_trace_time(type(value)):
        return _attributes_as_seen(trace, value)
    trace.outside.guard_items(value)
    return ()


def _attributes_as_seen(trace: Trace, instance: Any) -> list[Any]:
    """Return an outside object's attributes, guarded, since opaque code may read any of them."""
    real, seen = structures.attributes_of(instance), attributes.all_of(trace, instance)
    is_current = real.keys() == seen.keys() and all(
        map(structures.same_constant, real.values(), seen.values())
    )
    return list(seen.values()) if is_current else [Symbolic()]


def walk(trace: Trace, value: Any, *, guards: bool = True) -> Iterator[Any]:
    """Yield a value and all that it holds, atoms aside. Only with `guards` does it enter outside objects."""
    seen: set[int] = set()
    pending = [value]
    while pending:
        current = pending.pop()
        if type(current) not in ATOMS and id(current) not in seen:
            seen.add(id(current))
            yield current
            pending.extend(_children(trace, current, guards))


def is_fixed(trace: Trace, value: Any, methods: tuple[str, ...] = special_methods.VALUES) -> bool:
    """Whether nothing in a value depends on the run, nor does what these special methods make of it."""
    held = []
    for item in walk(trace, value):
        if isinstance(item, _NOT_FIXED) or purity.has_state(item):
            return False
        held.append(item)
    return not any(special_methods.unsteady(trace, item, methods) for item in held)


def expose(trace: Trace, value: Any, depth: int = 0) -> Any:
    """Return a value in which every outside container is replaced by its shadow, as the trace knows it."""
    if type(value) in ATOMS or depth > _MAX_DEPTH:
        return value
    if structures.hides_items(type(value)):
        raise refuse(
            f"{structures.kind_of(value)} has its own way to its items, which compiled code would bypass.",
            "Make a plain list or dict of it first.",
        )
    value = trace.outside.contents(value)
    if type(value) is tuple:
        return tuple(expose(trace, item, depth + 1) for item in value)
    if isinstance(value, (list, dict)):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if type(item) not in ATOMS and (exposed := expose(trace, item, depth + 1)) is not item:
                value[key] = exposed
    return value


def name_of(function: Any) -> str:
    name = (
        getattr(function, "__qualname__", None)
        or getattr(function, "__name__", None)
        or type(function).__name__
    )
    package = getattr(function, "__module__", None) or "builtins"
    if isinstance(function, np.ufunc):
        homes = (
            home
            for home in ("numpy", "scipy.special")
            if vars(sys.modules.get(home, np)).get(name) is function
        )
        package = next(homes, "builtins" if package == "numpy" else package)
    public = ".".join(part for part in package.split(".") if not part.startswith("_")) or package.lstrip("_")
    return name if public == "builtins" else f"{public}.{name}"


def require_own_iterator(trace: Trace, iterator: Any, born: int | None) -> None:
    """Refuse to advance an iterator if a run might advance it differently."""
    if born is None:
        name = trace.outside.name_of(iterator)
        raise refuse(
            f"this advances the iterator `{name}`, which outlives the call.",
            "Pass its next item as an argument.",
        )
    if trace.predates_region(born):
        raise refuse(
            "this advances an iterator under a run-time test, and the iterator was made before that test.",
            "Make a list or an array of its items, and keep an index into that.",
        )
    overruns.require_usable(trace, iterator)
    trace.journal.mark_irreversible(born)


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Trace a call of code that is not converted: by a rule, by evaluating it, or as a host call."""
    if not callable(function):
        return plainly(function)  # Raises.
    package, dotted = package_of(function), name_of(function)
    name = getattr(function, "__name__", "")
    if dotted in _REFUSED or package == "branchwise":
        raise refuse(f"`{dotted}` cannot be traced, nor be called from a graph.", CALLBACK_FIX)
    if equivalent := equivalent_of(dotted):
        owner = getattr(function, "__self__", None)
        given = args if isinstance(owner, (type, types.ModuleType, type(None))) else (owner, *args)
        if _needs_tracing(trace, package, name, (*given, *kwargs.values())):
            if name in _OUTGROWING:
                trace.take_risk()
            return calls.call(trace, equivalent, given, kwargs)
    if _reads_settings(function, args) and is_fixed(trace, args[_is_environment(args) :]):
        read = functools.partial(function, *args, **kwargs)
        trace.outside.guard_by_repeating(read, dotted)
        return adopt(trace, [plainly(read)])
    if not purity.is_pure(function, args, kwargs):
        if package == "tqdm":
            return progress_bars.call(trace, function, args, kwargs)
        if function is warnings.warn:
            return reports.warn(trace, *args, **kwargs)
        if package == "logging":
            return reports.call_logging(trace, function, args, kwargs)
        return host_calls.call(trace, function, args, kwargs)
    trace.outside.guard_items(function)

    def run(*values: Any) -> Any:
        if _needs_a_run(trace, function, values):
            return host_calls.call(trace, function, *unflatten(kwargs, values), host_traits.of_pure(dotted))
        return _Call(trace, function).run(*unflatten(kwargs, values))

    return branches.split_all(trace, (*args, *kwargs.values()), run)


def _needs_a_run(trace: Trace, function: Any, values: tuple[Any, ...]) -> bool:
    """Whether a pure function can do its work only in a host call, because of its arguments."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, MUTABLE_CONTAINERS) or package_of(function) in ("itertools", "_heapq", "_bisect"):
        return False  # It only moves them about.
    if any(map(host_calls.is_host, values)):
        return package_of(function) not in ("numpy", "scipy", "math")
    is_path = any(isinstance(value, os.PathLike) for value in (owner, *values))
    is_path |= isinstance(function, type) and hasattr(function, "__fspath__")
    is_text = is_path or purity.is_formatting(function) or package_of(function) == "datetime"
    is_text |= function is np.ndarray.tobytes or function is np.generic.tobytes
    return is_text and not is_fixed(trace, values, (*special_methods.VALUES, *special_methods.TEXTS))


def _needs_tracing(trace: Trace, package: str, name: str, arguments: tuple[Any, ...]) -> bool:
    """Whether a call may depend on the run: by its arguments, by what they compute, or by where it is."""
    may_be_written = bool(trace.region_starts) and package == "builtins"
    feeds_loop = package == "itertools" or name == "ndindex"
    takes_function = any(map(calls.is_converted, arguments))
    return may_be_written or feeds_loop or takes_function or not is_fixed(trace, arguments)


@contextlib.contextmanager
def suspended(trace: Trace) -> Iterator[None]:
    """Run code as if no trace were running."""
    running.trace, bypassed = None, _engine.set_bypass(False)
    try:
        yield
    finally:
        running.trace = trace
        _engine.set_bypass(bypassed)


def _is_environment(args: tuple[Any, ...]) -> bool:
    return bool(args) and args[0] is os.environ


def _reads_settings(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether a call reads a setting that is cheap to guard, such as an environment variable."""
    owner = getattr(function, "__self__", None)
    if owner is os.environ or isinstance(owner, contextvars.ContextVar):
        if function.__name__ != "get":
            raise refuse(f"a graph cannot call `{name_of(function)}`.", CALLBACK_FIX)
        return True
    if _is_environment(args):
        return function in (operator.getitem, operator.contains, len)
    return function is os.getenv or function is sys.getrecursionlimit


class _Call:
    """One call of opaque code, and the checks that make its result hold for every run."""

    def __init__(self, trace: Trace, function: Any) -> None:
        self.trace = trace
        self.function = function
        self.arrays: list[tuple[Tensor, Any]] = []

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        trace, function = self.trace, self.function
        owner = getattr(function, "__self__", None)
        if isinstance(owner, (set, collections.deque)) and self._is_beyond(owner, args):
            stand_ins.retry_for(trace, owner)
        if isinstance(owner, MUTABLE_CONTAINERS):
            owner = trace.outside.contents(owner)
            function = getattr(owner, function.__name__)
        moves_items = (
            isinstance(owner, (collections.deque, types.GeneratorType)) or package_of(function) == "itertools"
        )
        args = tuple(self._prepare(arg, moves_items) for arg in args)
        kwargs = {name: self._prepare(arg, moves_items) for name, arg in kwargs.items()}

        watched = self._inspect((owner, args, tuple(kwargs.values())), owner, moves_items)
        try:
            with np.errstate(all="ignore"), _warnings_collected(package_of(function)) as issued:
                box = [plainly(function, *args, **kwargs)]
        finally:
            self._account_for_writes(watched, owner)
        for warning in issued:
            reports.warn(trace, str(warning), type(warning))
        return self._adopt(box)

    def _is_beyond(self, container: Any, args: tuple[Any, ...]) -> bool:
        """Whether a real set or deque cannot follow this call of its method."""
        trace, life = self.trace, self.trace.life_of(container)
        if life and trace.predates_region(life.born) and self.function.__name__ in _CHANGING:
            return True
        return isinstance(container, set) and not is_fixed(trace, args)

    def _prepare(self, value: Any, moves_items: bool) -> Any:
        trace = self.trace
        if type(value) is iteration.Stream and not moves_items:
            return self._prepare(
                tuple(iteration.fixed_items(trace, value, f"`{name_of(self.function)}`")), False
            )
        if _must_be_traced(value) and not self._only_inspects():
            return _Converting(trace, value)
        value = expose(trace, stand_ins.members_of(trace, value) if moves_items else value)
        return value if moves_items or is_fixed(trace, value) else self._concrete(value)

    def _only_inspects(self) -> bool:
        return package_of(self.function) in ("inspect", "typing", "abc")

    def _concrete(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype not in DTYPE_CODES:
            operands.lift(value)
        value = operands.lift(value)
        if type(value) is Mismatch:
            raise value.error()
        if type(value) is Tensor and (known := value.known()) is not None:
            if value.is_array:
                self.arrays.append((value, known))
            return known
        if type(value) in (list, tuple):
            concrete = type(value)(map(self._concrete, value))
            return iteration.own(self.trace, concrete) if type(value) is list else concrete
        if is_fixed(self.trace, value) or purity.has_state(value):
            return value
        if type(value) is HostObject:
            raise value.refusal(f"`{name_of(self.function)}`")
        if isinstance(value, StandIn):
            raise stand_ins.unsupported(value, f"`{name_of(self.function)}`")
        if name := special_methods.unsteady(self.trace, value, special_methods.VALUES):
            raise special_methods.refusal(name, f"`{name_of(self.function)}`")
        raise self._needs_values()

    def _needs_values(self) -> Exception:
        return refuse(
            f"`{name_of(self.function)}` is not supported on values that are known only at run time.",
            "Run it in Python on every call, with `bw.callback(fn, result_spec, *args)`.",
        )

    def _inspect(self, values: Any, owner: Any, moves_items: bool) -> list[tuple[places.ContainerPlace, Any]]:
        """Refuse what the call must not touch, and return the containers that it might change."""
        trace, watched = self.trace, []
        for value in walk(trace, values):
            life = trace.life_of(trace.outside.canonical(value))
            if isinstance(value, StandIn) or (isinstance(value, Symbolic) and not moves_items):
                raise self._needs_values()
            if package_of(type(value)) == "decimal":
                trace.outside.guard_by_repeating(_decimal_settings, "the decimal context")
            if isinstance(value, (list, tuple, dict)) and is_ragged(_children(trace, value)):
                raise refuse(
                    f"`{name_of(self.function)}` needs to know how many items it is given.", CALLBACK_FIX
                )
            if isinstance(value, dict) and id(trace.outside.canonical(value)) in trace.key_ranks:
                raise templates.unknown_order()
            if isinstance(value, MUTABLE_CONTAINERS) and life is not None:
                place = places.ContainerPlace(trace, trace.outside.canonical(value), life.born)
                trace.journal.touch(place)
                watched.append((place, place.get()))
            elif hasattr(type(value), "__next__") and type(value) is not iteration.Stream:
                require_own_iterator(trace, value, life.born if life else None)
            elif _is_opaque_state(value, is_owner=value is owner):
                if life is None or trace.predates_region(life.born):
                    name = trace.outside.name_of(value)
                    raise refuse(
                        f"`{name_of(self.function)}` could read or change `{name}` unseen.", CALLBACK_FIX
                    )
                trace.journal.mark_irreversible(life.born)
        return watched

    def _account_for_writes(self, watched: list[tuple[places.ContainerPlace, Any]], owner: Any) -> None:
        trace = self.trace
        for tensor, known in self.arrays:
            if known.tobytes() != tensor.known().tobytes():
                tensor.write("update", (operands.constant(known).value,))
        for place, before in watched:
            if not branches.is_unchanged(before, place.get()):
                if trace.predates_region(place.born):
                    raise refuse(
                        f"`{name_of(self.function)}` changes `{places.name_of(trace, place)}` "
                        "under a run-time test.",
                        "Use a list's `append`, `pop` and item assignment, or an array.",
                    )
                mutation.replay_contents(trace, mutation.writable(trace, place.container))

    def _adopt(self, box: list[Any]) -> Any:
        trace = self.trace
        given = {id(known): tensor for tensor, known in self.arrays}
        if id(box[0]) in given:
            return given[id(box[0])]
        if given and isinstance(box[0], (list, dict)):
            _put_back(box[0], given)
        results = box[0] if isinstance(box[0], (list, tuple)) else box
        viewed = [
            tensor
            for tensor, known in self.arrays
            if any(
                isinstance(result, np.ndarray) and np.may_share_memory(result, known) for result in results
            )
        ]
        del results
        adopted = adopt(trace, box)
        for result in adopted if isinstance(adopted, (list, tuple)) else [adopted]:
            for source in viewed if type(result) is Tensor and result.storage else ():
                trace.aliasing.link(result.storage.life, source.storage.life, trace.clock)  # type: ignore[union-attr]
        return adopted


def _must_be_traced(value: Any) -> bool:
    """Whether pure code could have an effect by calling this argument."""
    if calls.is_converted(value):
        return True
    is_function = isinstance(value, (types.FunctionType, functools.partial, *structures.BOUND_METHODS))
    if not is_function or numpy_api.lookup(value):
        return False
    return type(value) is functools.partial or not purity.is_pure(value, (), {})


@contextlib.contextmanager
def _warnings_collected(package: str) -> Iterator[list[Warning]]:
    """Hold back what a numerical function warns of, so that each run can issue it."""
    collected: list[Warning] = []
    if package not in ("numpy", "scipy"):
        yield collected
        return
    thread, show = threading.get_ident(), warnings.showwarning

    def collect(message: Any, *details: Any, **more: Any) -> None:
        if threading.get_ident() == thread:
            collected.append(message)
        else:
            show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = collect
        yield collected


def _put_back(container: Any, tensors: dict[int, Tensor]) -> None:
    """Replace the real arrays that opaque code was given, and has put in its result, by their tensors."""
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        container[key] = tensors.get(id(container[key]), container[key])


def _decimal_settings() -> tuple[Any, ...]:
    context = sys.modules["decimal"].getcontext()
    return context.prec, context.rounding, context.Emin, context.Emax, tuple(context.traps.values())


def _is_opaque_state(value: Any, *, is_owner: bool) -> bool:
    """Whether an object may hold state that compiled code uses and guards cannot see."""
    kind = type(value)
    if isinstance(value, (bytearray, memoryview)) or package_of(kind) == "array":
        return True
    if structures.is_generator(value) or (purity.has_state(value) and not callable(value)):
        return True
    is_plain = isinstance(value, (type, types.ModuleType, tuple, frozenset, str, int, float)) or value is None
    return is_owner and not is_plain and package_of(kind) == "scipy" and not _is_distribution(value)


def _is_distribution(value: Any) -> bool:
    """Whether this is one of SciPy's own, such as `norm`. Its only state is that of its draws."""
    name = type(value).__name__.removesuffix("_gen")
    return vars(sys.modules.get("scipy.stats", sys)).get(name) is value


class _Converting:
    """A function that is handed to opaque code, and is still converted when that calls it."""

    def __init__(self, trace: Trace, function: Any) -> None:
        self._trace = trace
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if running.trace is not self._trace:
            return self._function(*args, **kwargs)
        given = tuple(operands.constant(arg) if is_supported_array(arg) else arg for arg in args)
        return calls.call(self._trace, self._function, given, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)
