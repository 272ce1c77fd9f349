"""`warnings.catch_warnings` and the filters set inside it, which cost nothing on a run that calls no host."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from branchwise.base import signatures
from branchwise.core import context, sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.registry import handler_for
from branchwise.trace.objects import constness, host_calls
from branchwise.trace.state import settings
from branchwise.trace.state.tracer import Tracer, current


class Filter(NamedTuple):
    """One call of `simplefilter` or `filterwarnings`."""

    function: Callable[..., None]
    arguments: dict[str, Any]


class InForce(NamedTuple):
    scope: Scope
    filters: tuple[Filter, ...]

    @property
    def raises_float_warnings(self) -> bool:
        if _first_match(self.filters, RuntimeWarning, None) not in (None, "error"):
            return False
        errors = (given for _, given in self.filters if given.get("action") == "error")
        return any(issubclass(RuntimeWarning, given["category"]) for given in errors)


class Scope:
    """Stands for a `catch_warnings` that records nothing."""

    def __init__(self, key: Hashable, filters: tuple[Filter, ...]) -> None:
        self.key = key
        self.initial = filters
        self.outer: settings.Change | None = None
        self.loop_depth = 0
        self.shown: set[Hashable] = set()  # The sites of the warnings that are left to a run.
        self.is_entered = False

    def __enter__(self) -> None:
        trace = current()
        self.outer = settings.in_force(trace, settings.FILTERS)
        self.loop_depth = len(trace.loop_starts)
        inherited = self.outer.detail.filters if self.outer else ()
        self.set_filters(trace, (*inherited, *self.initial))
        if self.is_entered:  # Let Python complain.
            _leave_to_python(trace)
        self.is_entered = True

    def __exit__(self, *_: object) -> None:
        trace = current()
        settings.in_force(trace, settings.FILTERS)  # Gives up if a branch has chosen the filters.
        settings.put_in_force(trace, settings.FILTERS, self.outer)

    def set_filters(self, trace: Tracer, filters: tuple[Filter, ...]) -> None:
        change = settings.Change(
            trace, self.key, functools.partial(_filtered, filters), InForce(self, filters)
        )
        settings.put_in_force(trace, settings.FILTERS, change)


@contextlib.contextmanager
def _filtered(filters: tuple[Filter, ...], _: object) -> Iterator[None]:
    with warnings.catch_warnings():
        for function, arguments in filters:
            function(**arguments)
        yield


def _leave_to_python(trace: Tracer) -> None:
    """Start the trace again if a scope is open, and make that a host object."""
    settings.give_up(trace, [settings.in_force(trace, settings.FILTERS)])


def _arguments(function: Any, args: Args, kwargs: Kwargs) -> dict[str, Any]:
    with warnings.catch_warnings():
        plainly(function, *args, **kwargs)  # It may raise.
    bound = signatures.of(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


@handler_for(warnings.catch_warnings)
def _catch_warnings(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    key = sites.key_of(trace.site)
    is_known = not args and constness.is_fixed(trace, tuple(kwargs.values()))
    if not is_known or kwargs.get("record") or kwargs.get("module") or not settings.may_withhold(trace, key):
        _leave_to_python(trace)
        return host_calls.call(trace, warnings.catch_warnings, args, kwargs)
    plainly(warnings.catch_warnings, **kwargs)
    given = {name: value for name, value in kwargs.items() if name not in ("record", "module")}
    filters = []
    if given.get("action") is not None:
        filters.append(Filter(warnings.simplefilter, _arguments(warnings.simplefilter, (), given)))
    return context.own(trace, Scope(key, tuple(filters)))


def _add_filter(function: Any, trace: Tracer, /, *args: object, **kwargs: object) -> object:
    change = settings.in_force(trace, settings.FILTERS)
    if change is None or not constness.is_fixed(trace, (args, tuple(kwargs.values()))):
        _leave_to_python(trace)
        return host_calls.call(trace, function, args, kwargs)
    scope, filters = change.detail
    scope.set_filters(trace, (*filters, Filter(function, _arguments(function, args, kwargs))))
    return None


for _function in (warnings.simplefilter, warnings.filterwarnings, warnings.resetwarnings):
    handler_for(_function)(functools.partial(_add_filter, _function))


def action_for(trace: Tracer, kind: type, message: object) -> str | None:
    """Return what the function's own filters do with a warning, or `None` if only a run can tell."""
    change = settings.in_force(trace, settings.FILTERS)
    if change is None:
        return None
    scope, filters = change.detail
    action = _first_match(filters, kind, message)
    if action not in ("ignore", "error", "always"):
        # Python may show it once in each scope, and every host call enters the scope anew.
        site = sites.key_of(trace.site)
        if site in scope.shown or len(trace.loop_starts) > scope.loop_depth:
            _leave_to_python(trace)
        scope.shown.add(site)
    return action


def _first_match(filters: tuple[Filter, ...], kind: type, message: object) -> str | None:
    for function, given in reversed(filters):
        if function is warnings.resetwarnings:
            return None
        if given["append"] or not issubclass(kind, given["category"]):
            continue
        pattern = given.get("message")
        if given.get("module") or given["lineno"] or (pattern and type(message) is not str):
            return None
        if not pattern or re.match(pattern, str(message), re.IGNORECASE):
            return str(given["action"])
    return None
