"""Host calls: `callback` ops that run, in Python, what can be neither traced nor evaluated."""

from __future__ import annotations

import functools
import io
import operator
import threading
import types
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise._engine import Value
from branchwise.base import listing
from branchwise.base.dtypes import INT64, DType
from branchwise.base.errors import TraceError
from branchwise.core import context, numbers, sites
from branchwise.core.arguments import Args, Kwargs, unflatten
from branchwise.core.context import refuse
from branchwise.core.host_objects import HostError, HostObject, Origin, users_view
from branchwise.core.numbers import INT64_RANGE, NUMBER_DTYPES
from branchwise.core.symbolic import ABSENT, Thunk, alternatives
from branchwise.trace.flow import branches, landing, raising, volatile
from branchwise.trace.objects import constness, iterators
from branchwise.trace.state import host_traits, interference, invokers, purity, tracer
from branchwise.trace.state.call_state import CallState, Objects, state_of
from branchwise.trace.state.host_traits import Traits
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.state.watches import Watch

END = object()


class HostCall:
    """One call in the graph, and what makes it on each run."""

    def __init__(
        self, trace: Tracer, name: str, traits: Traits, keywords: tuple[str, ...] = (), stacklevel: int = 1
    ) -> None:
        self.name = name
        self.traits = traits
        self.keywords = keywords
        self.site = trace.site
        self.invoke = trace.float_modes.applied_to(invokers.invoker(trace, stacklevel))
        self.watch: Watch | None = None
        self.returns_errors = False  # As a last result, which is the exception's handle or zero.
        self.is_carried = False  # Whether a result may outlive the pass of the loop that made it.
        self.enters = False  # Whether the callee is `enter`, below.

    def __call__(
        self,
        objects: Objects,
        copies: Sequence[object],
        handled: BaseException | None,
        function: Callable[..., object],
        *values: object,
    ) -> Sequence[object]:
        state = state_of(objects)
        if not self.is_carried:
            state.release(state.latest.pop(self, 0))
        if state.open_files and not self.traits.only_reports and not _is_file_method(function):
            state.flush_files()
        args, kwargs = unflatten(self.keywords, (state, *values) if self.enters else values)
        action = functools.partial(self.perform, function, args, kwargs)
        if handled is not None:
            action = functools.partial(_while_handling, handled, action)
        try:
            result = action() if self.watch is None else self.watch.run(action, objects, copies)
        except BaseException as error:
            if not self.returns_errors or isinstance(error, TraceError):
                raise
            error.__traceback__ = sites.traceback_of(self.site, invokers.callees_part(error))
            unused = [np.zeros([max(size, 0) for size in dims], dtype) for dtype, dims in self.result_types()]
            return (*unused[:-1], state.hold(error))
        return (*self.graph_values(state, result), *[0] * self.returns_errors)

    def perform(self, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
        return self.invoke(function, args, kwargs)

    @property
    def has_result(self) -> bool:
        return self.traits.result is not NoneType

    @property
    def may_pass_on(self) -> bool:
        """Whether what it is given may come back to the function, as its result or that of a later call."""
        return self.traits.only_reads or not self.traits.only_reports

    def _dtype(self) -> DType:
        return NUMBER_DTYPES.get(self.traits.result, INT64)

    def result_types(self) -> list[tuple[DType, tuple[int, ...]]]:
        dtypes = [self._dtype()] * self.has_result + [INT64] * self.returns_errors
        return [(dtype, ()) for dtype in dtypes]

    def graph_values(self, state: CallState, result: object) -> tuple[object, ...]:
        expected = self.traits.result
        if expected is object:
            state.latest[self] = handle = state.hold(result)
            return (handle,)
        if type(result) is not expected or (expected is int and result not in INT64_RANGE):
            raise TraceError(
                f"{sites.label(self.site)}: `{self.name}` gave {result!r:.40}, where the graph needs "
                f"{'an int64' if expected is int else expected.__name__}.{sites.quote(self.site)}\n"
                f"{context.CALLBACK_FIX}"
            )
        return (result,) * self.has_result

    def stand_in(self, trace: Tracer, values: Sequence[Value], origin: Origin) -> object:
        """Return what the traced code gets for the callback's results."""
        if not self.has_result:
            return None
        value = numbers.number(values[0])
        return HostObject(value, origin) if self.traits.result is object else value


def _is_file_method(function: object) -> bool:
    return function is getattr or isinstance(getattr(function, "__self__", None), io.IOBase)


def _while_handling(error: BaseException, action: Thunk) -> object:
    """Give `sys.exc_info` what it has in the `except` clause that the call is written in."""
    traceback = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__ = traceback
        return action()


def call(trace: Tracer, function: object, args: Args, kwargs: Kwargs, traits: Traits | None = None) -> Any:
    """Trace a call of a real function or of a host object."""
    if type(function) is HostObject:
        maker, package, member = function.origin
        name, traits = f"{maker}(...).{member}", traits or host_traits.of_member(member, package)
        origin = Origin(maker, package)
    else:
        name, package = purity.name_of(function), purity.package_of(function)
        if type(function).__module__.startswith("numba."):  # It passes for the function that it wraps.
            package = "numba"
        traits = traits or host_traits.of_function(name, package)
        given = next((value for value in args if type(value) is HostObject), None)
        origin = (
            Origin(*given.origin[:2]) if given is not None and traits.only_reads else Origin(name, package)
        )
    if name.endswith((".writelines", ".writerows", ".writerow")):  # These only use up what they are given.
        args = tuple(trace.call(list, (arg,), {}) if type(arg) is iterators.Stream else arg for arg in args)
    kwargs = dict(kwargs)
    level = kwargs.pop("stacklevel", 1) if traits.only_reports else 1
    if type(level) is not int:
        raise refuse("`stacklevel` must be an integer that is known while tracing.")
    host = HostCall(trace, name, traits, tuple(kwargs), level)
    return emit(trace, host, origin, function, *args, *kwargs.values())


def emit(trace: Tracer, host: HostCall, origin: Origin, function: object, *values: object) -> object:
    traits = host.traits
    found = list(constness.walk(trace, values, guards=False))
    refuse_users_code(host.name, (function, *(() if traits.is_inert else found)))
    host.returns_errors = traits.may_raise and landing.awaits_host_errors(trace)
    if not traits.is_inert:
        host.watch = interference.watch(trace, values, host.name, traits)
    handled = users_view(trace.handling[-1]) if trace.handling else None
    results = trace.call_later(
        host,
        (host.watch.copies if host.watch else (), handled, function, *values),
        host.result_types(),
        purpose=tracer.Purpose.STORE if traits.keeps_arguments else tracer.Purpose.SHOW,
        before=[("objects",)],
        why=f"`{host.name}`: {traits.reason}",
    )
    trace.has_host_objects_in_loop |= bool(trace.loop_starts) and traits.result is object
    if host.watch:
        interference.start(trace, host.watch)
        volatile.refresh(trace)
    if host.returns_errors:
        error = HostError(HostObject(numbers.number(results[-1]), Origin(host.name, origin.package)))
        has_failed = numbers.truth(trace, results[-1])
        branches.cond(trace, has_failed, functools.partial(raising.reraise, error), lambda: None)
    return host.stand_in(trace, results, origin)


def refuse_users_code(name: str, values: Sequence[object]) -> None:
    if any(map(_is_users_code, values)):
        raise refuse(f"`{name}` cannot be traced, and would run your code untraced.", context.CALLBACK_FIX)


def _is_users_code(value: object) -> bool:
    if isinstance(value, functools.partial):
        return _is_users_code(value.func)
    if isinstance(value, (_engine.Dispatcher, _engine.Bound)):
        return True
    function = value.__func__ if isinstance(value, types.MethodType) else value
    if type(function) is not types.FunctionType:
        return False
    filename = function.__code__.co_filename
    if not sites.is_ours(filename) and not purity.is_opaque(function):
        return not sites.is_standard_library(filename)
    return _is_users_code(getattr(function, "__wrapped__", None))


def query(trace: Tracer, function: Callable[..., object], *args: object) -> Any:
    """Trace a built-in or an operator that looks into a host object."""
    return call(trace, function, args, {}, host_traits.of_pure(purity.name_of(function)))


def changing_number(instance: object, name: str) -> type | None:
    """Return the type of a number that a file, a bar or the like holds, which any use of that may change."""
    if not purity.is_host_resource(instance) or isinstance(instance, threading.local):
        return None
    kind = type(getattr(instance, name, None))
    return kind if kind in NUMBER_DTYPES else None


def get_attribute(trace: Tracer, instance: object, name: str, result: type = object) -> object:
    """Read an attribute on every run."""
    maker, package = _origin_of(instance)[:2]
    if name in ("st_size", "st_mtime"):
        result = host_traits.member_type(name)
    # A method's absence is a slip that nobody catches, and a test for it would double the graph.
    traits = host_traits.QUERY._replace(result=result, may_raise=landing.catches(trace, AttributeError))
    host = HostCall(trace, f"{maker}(...).{name}", traits)
    return emit(trace, host, Origin(maker, package, name), getattr, instance, name)


def change(trace: Tracer, function: Callable[..., None], instance: object, *args: object) -> None:
    """Trace `setattr`, `operator.setitem` or the like on a host object."""
    traits = host_traits.of_member(function.__name__, _origin_of(instance).package)
    call(trace, function, (instance, *args), {}, traits._replace(result=NoneType))


def _origin_of(instance: object) -> Origin:
    if type(instance) is HostObject:
        return instance.origin
    return Origin(purity.name_of(type(instance)), purity.package_of(type(instance)))


def is_host(value: object) -> bool:
    """Whether only a run can use this object."""
    return type(value) is HostObject or purity.has_state(value)


def may_be_host_object(value: object) -> bool:
    return HostObject in map(type, alternatives(value))


def enter(trace: Tracer, manager: object) -> object:
    """Trace the start of a `with` on a host object. If the run fails inside, it still calls `__exit__`."""
    origin = Origin(*_origin_of(manager)[:2])
    traits = host_traits.of_member("__enter__", origin.package)
    host = HostCall(trace, f"{origin.maker}(...).__enter__", traits)
    host.enters = True
    return emit(trace, host, origin, _enter, manager)


def leave(trace: Tracer, manager: object, error: BaseException | None) -> None:
    """Trace the end of the innermost such `with`."""
    origin = Origin(*_origin_of(manager)[:2])
    traits = host_traits.of_member("__exit__", origin.package)._replace(
        result=NoneType, keeps_arguments=False
    )
    if origin.package in host_traits.THREADS:
        traits = traits._replace(may_raise=False, is_inert=True)
    host = HostCall(trace, f"{origin.maker}(...).__exit__", traits)
    host.enters = True
    effects = trace.builder.effect_count
    emit(trace, host, origin, functools.partial(_leave, site=trace.site), users_view(error))
    trace.sure_effects += trace.builder.effect_count - effects


def _enter(state: CallState, manager: object) -> object:
    kind = type(manager)
    if not hasattr(kind, "__enter__") or not hasattr(kind, "__exit__"):
        raise TypeError(f"'{kind.__name__}' object does not support the context manager protocol")
    value = kind.__enter__(manager)
    state.exits.append(functools.partial(kind.__exit__, manager))
    return value


def _leave(state: CallState, error: BaseException | None, site: sites.Site) -> None:
    details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
    if state.exits.pop()(*details) and error is not None:
        raise TraceError(
            f"{sites.label(site)}: this `with` swallowed a {type(error).__name__}, and a graph cannot go on "
            f"from there.{sites.quote(site)}\nPut the block around the call of the decorated function."
        ) from error


def leave_all(objects: Objects | None, error: BaseException, site: sites.Site) -> BaseException:
    """End the `with` statements that a failed run was in, and return the exception that leaves the last."""
    state = state_of(objects or [])
    while state.exits:
        try:
            _leave(state, error, site)
        except BaseException as replacement:
            replacement.__context__ = error if replacement is not error else error.__context__
            error = replacement
    # The exception's frames may keep the state, and with it open files, for long.
    state.flush_files()
    state.host_objects.clear()
    return error


def settle_lifetimes(trace: Tracer, program: _engine.Program) -> None:
    """Find the host calls whose earlier results a loop or a caller may hold. The others keep their last."""
    if not trace.has_host_objects_in_loop:
        return
    nodes = list(listing.of(program).walk())
    kept = {value.id for node in nodes for region in node.regions for value in region.yields}
    kept.update(value.id for node in nodes if node.op != "callback" for value in node.inputs)
    recursions = (node.regions[0] for node in nodes if node.op == "function")
    kept.update(value.id for body in recursions for node in body.walk() for value in node.results)
    for node in nodes:
        if node.op == "callback" and isinstance(host := trace.hosts[node.attrs[0]][0], HostCall):
            host.is_carried |= bool(node.results) and node.results[0].id in kept


def next_of(trace: Tracer, iterator: object, default: object = ABSENT) -> object:
    """Trace `next` with a default."""
    traits = host_traits.of_member("__next__", _origin_of(iterator).package)
    item = call(trace, next, (iterator, END), {}, traits._replace(only_reads=True, only_reports=False))
    if default is END:
        return item
    is_over = query(trace, operator.is_, item, END)
    return branches.cond(trace, numbers.truth(trace, is_over.value), lambda: default, lambda: item)
