"""Settings that a call changes and then restores, as a library's `with config_context(...)` does.

Only Python could see such a change, so the graph leaves it out, and each host call in its scope makes it for
as long as it runs. That a change is restored however the call ends is known only with hindsight. If it is
not, the trace starts again, and makes the change on every run like any other write.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from branchwise._engine import Host, Template
from branchwise.core import flags, places, sites, structures
from branchwise.core.hints import Retry, retry_with
from branchwise.core.symbolic import ABSENT, DEAD, Choice, Thunk, alternatives, flag_of
from branchwise.trace.state.call_state import Objects, real_object
from branchwise.trace.state.tracer import Landing, Tracer

# Gives the context manager that makes a change on the real objects of one call.
Applier: TypeAlias = Callable[[Objects], contextlib.AbstractContextManager[object]]


FILTERS = "the warning filters"


class Change:
    """What is in force for one setting."""

    def __init__(self, trace: Tracer, key: Hashable, apply: Applier, detail: Any = None) -> None:
        self.key = key  # In `Hints.lasting`, if the change turns out to last.
        self.apply = apply
        self.detail = detail
        self.emitted = trace.emitted


def may_withhold(trace: Tracer, key: Hashable) -> bool:
    return key not in trace.hints.lasting


def in_force(trace: Tracer, setting: Hashable) -> Change | None:
    change = flags.narrow(trace, trace.settings.get(setting))
    if type(change) is Choice:
        give_up(trace, [change])
    return change if type(change) is Change else None


def raises_float_warnings(trace: Tracer) -> bool:
    """Whether the function's own filters may make an error of NumPy's `RuntimeWarning`."""
    change = in_force(trace, FILTERS)
    return change is not None and change.detail.raises_float_warnings


def put_in_force(trace: Tracer, setting: Hashable, change: object) -> None:
    trace.journal.write(places.ItemPlace(trace.settings, setting, "a setting", None), change)


def give_up(trace: Tracer, changes: Sequence[object]) -> None:
    """Start the trace again, if there is any change among these, and do not withhold it."""
    keys = {each.key for change in changes for each in alternatives(change) if type(each) is Change}
    if keys:
        trace.hints.lasting.update(keys)
        raise Retry


def require_restored(trace: Tracer) -> None:
    """Call this where a run ends."""
    give_up(trace, [flags.narrow(trace, change) for change in trace.settings.values()])


class Variable(NamedTuple):
    """An outside variable that has been read, and the way to what the trace holds for it."""

    kind: str  # As of a guard, or "field" for a thread-local.
    origin: Template  # Of its holder.
    key: Hashable
    get: Thunk
    put: Callable[[object], None]


def withhold(trace: Tracer, variable: Variable, new: object) -> bool:
    """Make a write that needs no host call, and return whether this is one.

    Another thread could see the user's own variables change, unless they are thread-local.
    """
    kind, origin, key = variable[:3]
    setting = (kind, id(origin[1]) if origin[0] == "static" else origin, key)
    if not may_withhold(trace, setting):
        return False
    change, hints = in_force(trace, setting), trace.hints
    original = variable.get() if change is None else trace.withheld[setting][1]
    is_setting = (kind == "field" or sites.in_library(trace.site)) and not (hints.waits or hints.volatile)
    if is_setting and structures.same_constant(new, original):
        end(trace, setting, None)
    elif is_setting and type(new) in structures.ATOMS and new is not ABSENT:
        newer = Change(trace, setting, functools.partial(_assigned, kind, origin, key, new), new)
        newer.emitted = newer.emitted if change is None else change.emitted
        put_in_force(trace, setting, newer)
        trace.withheld[setting] = (variable, original)
    else:
        if setting in trace.withheld:
            retry_with(hints.lasting, setting)
        return False
    variable.put(new)
    return True


def _is_restored_after_errors(trace: Tracer, change: Change) -> bool:
    """Whether this line ends a `with` or a `try` that holds every op since the change."""
    began = trace.emitted if trace.finishing is None else trace.finishing.emitted
    return began <= change.emitted


def end(trace: Tracer, setting: Hashable, earlier: Change | None) -> None:
    """Go back to what was in force before a change."""
    change = in_force(trace, setting)
    if change is not None and not _is_restored_after_errors(trace, change):
        give_up(trace, [change])
    put_in_force(trace, setting, earlier)


def leave_for(trace: Tracer, waiting: Landing) -> None:
    """End a path that has thrown. It must have undone what it changed since the `try` began."""
    _require_as_at(trace, waiting)
    forget(trace)


def forget(trace: Tracer) -> None:
    """Let a join take the settings of the paths that go on. This one skips to a landing."""
    for setting in trace.settings:
        put_in_force(trace, setting, DEAD)


def _require_as_at(trace: Tracer, waiting: Landing) -> None:
    pairs = [(now, waiting.settings.get(setting)) for setting, now in trace.settings.items()]
    give_up(
        trace, [each for now, then in pairs if now is not then and now is not DEAD for each in (now, then)]
    )


def land(trace: Tracer, waiting: Landing) -> None:
    """At the end of a `try` block, go back to the settings that the paths which have thrown have."""
    may_have_finished = flag_of(waiting.place.get(), None) is not False
    if waiting.place.get() is not None:
        if may_have_finished:
            _require_as_at(trace, waiting)
        for setting in trace.settings:
            put_in_force(trace, setting, waiting.settings.get(setting))
    show(trace)


def show(trace: Tracer) -> None:
    """Give the variables the values that are in force, which a join with a throwing path has mixed."""
    for setting, (variable, original) in trace.withheld.items():
        change = trace.settings.get(setting)
        if change is None or type(change) is Change:
            value = original if change is None else change.detail
            if variable.get() is not value:
                variable.put(value)


def writers(kind: str, holder: object) -> tuple[Callable[..., None], Callable[..., None]]:
    """Return the functions that set and delete a real variable."""
    if kind == "item":
        store = structures.base_of(holder)
        return store.__setitem__, store.__delitem__
    if kind == "attribute" and not isinstance(holder, type):
        return object.__setattr__, object.__delattr__
    return setattr, delattr


@contextlib.contextmanager
def _assigned(kind: str, origin: Template, key: Any, value: object, objects: Objects) -> Iterator[None]:
    holder = origin[1] if origin[0] == "static" else real_object(objects, origin)
    old = getattr(holder, key, ABSENT) if kind == "field" else structures.read(kind, holder, key)
    key = "cell_contents" if kind == "cell" else key
    assign, delete = writers(kind, holder)
    assign(holder, key, value)
    try:
        yield
    finally:
        if old is ABSENT:
            delete(holder, key)
        else:
            assign(holder, key, old)


def note_host(trace: Tracer) -> None:
    """Record the changes in whose scope the latest host is."""
    changes = (in_force(trace, setting) for setting in trace.settings)
    if appliers := [change.apply for change in changes if change is not None]:
        trace.host_scopes[len(trace.hosts) - 1] = appliers


def scoped_hosts(hosts: Sequence[Host], scopes: dict[int, list[Applier]]) -> list[Host]:
    """Return the hosts as the engine must call them."""
    scoped = list(hosts)
    for index, appliers in scopes.items():
        function, arguments = hosts[index]
        in_scope = functools.partial(_in_scope, appliers, function)
        scoped[index] = (in_scope, ("tuple", [("objects",), arguments]))
    return scoped


def _in_scope(
    appliers: list[Applier], function: Callable[..., object], objects: Objects, args: Sequence[object]
) -> object:
    with contextlib.ExitStack() as stack:
        for apply in appliers:
            stack.enter_context(apply(objects))
        return function(*args)
