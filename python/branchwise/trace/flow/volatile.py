"""Outside state that another thread may change during a call.

A graph reads outside state when the call begins. That is too early for what follows a lock, a wait or a
sleep, and for a flag that by itself ends a loop. The numbers and arrays among those are *volatile*: they are
read again after each such point. The rest is watched (`interference.py`), and a change is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise.base.dtypes import DTYPE_CODES, INT64
from branchwise.base.errors import TraceError
from branchwise.core import numbers, places, sites, structures
from branchwise.core.context import refuse
from branchwise.core.hints import Kind, Read, Retry, Volatile
from branchwise.core.numbers import INT64_RANGE, NUMBER_DTYPES, Number
from branchwise.core.schemas import Mode, is_ragged
from branchwise.core.structures import ATOMS
from branchwise.core.symbolic import ABSENT, Thunk
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches
from branchwise.trace.state import host_traits, interference, mutation
from branchwise.trace.state.outside import location_of
from branchwise.trace.state.reads import VARIABLES, keys_of, values_of
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.state.watches import Watch, note_baselines

_UNCHANGED = -1
_WATCHING = "outside state is compared: another thread may change it"
_MAX_ITEMS = 32  # Of a list or a dict that is read as a whole.


def kind_of(value: Any) -> Kind | None:
    """Classify a real or a traced value."""
    kind = type(value)
    if type(value) is Number:
        return Kind("number", value.dtype)
    if kind in NUMBER_DTYPES:
        return Kind("number", NUMBER_DTYPES[kind]) if kind is not int or value in INT64_RANGE else None
    if type(value) is Tensor or kind is np.ndarray or isinstance(value, np.generic):
        if value.dtype not in DTYPE_CODES:
            return None
        if isinstance(value, np.generic) or (type(value) is Tensor and not value.is_array):
            return Kind("scalar", value.dtype)
        dims = tuple(max(size, -1) for size in (value.dims if type(value) is Tensor else value.shape))
        return Kind("array", value.dtype, dims) if dims else None
    return Kind("constant", value) if kind in ATOMS else None


def _fits(value: object, kind: Kind) -> bool:
    found = kind_of(value)
    if found is None or found.family != kind.family or len(found.dims) != len(kind.dims):
        return False
    are_sizes_equal = all(size in (-1, other) for size, other in zip(kind.dims, found.dims, strict=True))
    return are_sizes_equal and structures.same_constant(found.detail, kind.detail)


def _location(read: Read) -> Hashable:
    return location_of(read.kind, read.holder, read.key)


class _Reread:
    """The host that reads one variable again. It gives the position of its kind, and a scalar for each."""

    def __init__(self, volatile: Volatile, site: sites.Site) -> None:
        self.note = f"`{volatile.read.name}` is read again: another thread may change it"
        self.read = volatile.read
        self.kinds = volatile.kinds
        self.site = site
        self.zeros = [kind.detail.type(0) for kind in self.kinds if kind.family in ("number", "scalar")]

    def _current(self) -> object:
        return structures.read(self.read.kind, self.read.holder, self.read.key)

    def __call__(self, *known: object) -> list[object]:
        value, scalars = self._current(), self.zeros.copy()
        if known and value is known[0]:
            return [_UNCHANGED, *scalars]
        index = 0
        for position, kind in enumerate(self.kinds):
            is_scalar = kind.family in ("number", "scalar")
            if _fits(value, kind):
                scalars[index : index + is_scalar] = [value] * is_scalar
                return [position, *scalars]
            index += is_scalar
        raise self._refusal(value)

    def array(self, kind: Kind) -> tuple[object]:
        if not _fits(value := self._current(), kind):
            raise self._refusal(value)
        return (value,)

    def _refusal(self, value: object) -> TraceError:
        return TraceError(
            f"{sites.label(self.site)}: by this point `{self.read.name}` has become {value!r:.40}, which "
            f"the graph has no type for.{sites.quote(self.site)}\n"
            "Keep its type and shape the same in every thread."
        )


def begin(trace: Tracer) -> None:
    """Read the volatile variables as usual, so that the first refresh has something to replace."""
    outside = trace.outside
    if trace.hints.waits:
        trace.call_later(note_baselines, (), before=[("static", trace.watches), ("objects",)], why=_WATCHING)
    with trace.reads.paused():
        for location, (read, _) in _active(trace):
            trace.hints.varying[location] = None
            if _is_in_container(read):
                outside.contents(read.holder)
            else:
                found = structures.read(read.kind, read.holder, read.key)
                outside.read(read.kind, read.holder, read.key, found, read.name)


def _is_in_container(read: Read) -> bool:
    """Whether the trace keeps this variable in a container's shadow. A module's globals have none."""
    return read.kind == "item" and not (isinstance(read.holder, dict) and "__name__" in read.holder)


def _active(trace: Tracer) -> list[tuple[Hashable, Volatile]]:
    hints = trace.hints
    return [(location, each) for location, each in hints.volatile.items() if location not in hints.frozen]


def refresh(trace: Tracer) -> None:
    """Let later reads see what the volatile variables hold now."""
    outside = trace.outside
    for location, volatile in _active(trace):
        read = volatile.read
        if trace.derivative_order and location in trace.assigned:
            raise refuse(
                f"`{read.name}` is read again here, for other threads' sake, and so has no gradient.",
                "Keep the value in a local variable.",
            )
        if _is_in_container(read):
            shadow = mutation.writable(trace, read.holder, is_read=False)
            if len(shadow) != len(read.holder) or is_ragged(places.ContainerPlace(trace, shadow, 0).get()):
                trace.hints.frozen.add(location)
                raise Retry
            shadow[read.key] = _reread(trace, volatile, shadow[read.key])
        else:
            value = _reread(trace, volatile, outside.overlay[location])
            trace.journal.write(places.ItemPlace(outside.overlay, location, read.name), value)


def _reread(trace: Tracer, volatile: Volatile, old: object) -> Any:
    host, kinds = _Reread(volatile, trace.site), volatile.kinds
    known = (old,) if type(old) is Tensor and old.is_array else ()
    results = [(INT64, ()), *((zero.dtype, ()) for zero in host.zeros)]
    tag, *scalars = trace.call_later(host, known, results, why=host.note)
    makers: list[Thunk] = []
    for kind in kinds:
        scalar = scalars.pop(0) if kind.family in ("number", "scalar") else None
        makers.append(functools.partial(_build, trace, host, kind, scalar))
    options = list(enumerate(makers))
    if known:
        options.insert(0, (_UNCHANGED, lambda: old))
    tests = [(trace.emit("equal", (tag, trace.constant(position))), make) for position, make in options]
    return branches.select(trace, tests, lambda make: make(), Mode.EXACT)


def _build(trace: Tracer, host: _Reread, kind: Kind, scalar: Any) -> object:
    if kind.family == "constant":
        return kind.detail
    if kind.family != "array":
        return numbers.number(scalar) if kind.family == "number" else Tensor(scalar)
    (value,) = trace.call_later(
        host.array, (), [(kind.detail, kind.dims)], before=[("static", kind)], why=host.note
    )
    copy = Tensor.array(value)
    assert copy.storage is not None
    trace.copied_arrays[copy.storage.life] = _location(host.read)
    return copy


def _make_volatile(trace: Tracer, read: Read) -> bool:
    """Note a variable as volatile if it can be. Return whether that is news."""
    hints, location = trace.hints, _location(read)
    values = (*values_of(read.kind, read.holder, read.key), *trace.assigned.get(location, ()))
    found = list(map(kind_of, values))
    kinds = [kind for kind in found if kind is not None]
    known = hints.volatile[location].kinds if location in hints.volatile else []
    merged = list(known)
    for kind in kinds:
        if not any(structures.same_constant(kind, other) for other in merged):
            merged.append(kind)
    is_constant = len(merged) == 1 and merged[0].family == "constant"
    if len(kinds) < len(found) or is_constant or location in hints.frozen or len(merged) == len(known):
        return False
    hints.volatile[location] = Volatile(read, merged)
    hints.rewritten.add(location)
    return True


def _should_reread(trace: Tracer, watch: Watch, read: Read) -> bool:
    if watch.traits is None or sites.is_ours(read.site.code.co_filename):
        return False
    if read.kind not in VARIABLES or not trace.outside.is_outside(read.holder):
        return False
    value = structures.read(read.kind, read.holder, read.key)
    if _location(read) in trace.assigned and value is not ABSENT:
        return True
    return watch.traits.locks if type(value) is np.ndarray else watch.traits.waits


def _item_by_item(trace: Tracer, reads: list[Read]) -> Iterator[Read]:
    for read in reads:
        yield read
        is_table = read.kind == "contents" and isinstance(read.holder, (list, dict))
        if is_table and trace.outside.is_outside(read.holder) and len(read.holder) <= _MAX_ITEMS:
            for key in keys_of(read.holder):
                yield read._replace(kind="item", key=key, name=f"{read.name}[{key!r}]")


def settle(trace: Tracer, program: _engine.Program) -> None:
    """Start the trace again if it has shown more to be volatile, or a loop to depend on other threads."""
    hints = trace.hints
    has_changed = False
    interference.name_reads(trace)
    for watch in trace.watches:
        for read in _item_by_item(trace, interference.reads_after(trace, watch)):
            if _should_reread(trace, watch, read):
                has_changed |= _make_volatile(trace, read)
            elif watch.traits and watch.traits.waits and id(read.holder) in trace.replayed:
                # An argument that threads take turns to change is outside state like any other.
                location = trace.outside.argument_locations.get(id(read.holder))
                if location is not None and location not in hints.identified:
                    hints.identified.add(location)
                    has_changed = True
    for life in trace.aliasing.writes if trace.copied_arrays else ():
        for source, _ in trace.aliasing.ancestry(life):
            if source in trace.copied_arrays:  # A write to the copy would be lost.
                hints.frozen.add(trace.copied_arrays[source])
                has_changed = True
    for index, is_constant in program.endless_loops() if trace.while_loops else ():
        key = sites.key_of(trace.sites[index])
        if key in trace.while_loops and key not in hints.polled:
            has_changed = hints.polled[key] = hints.calls_back = hints.waits = True
        elif hints.polled.get(key) and is_constant and not _reads_data(trace, key):
            hints.polled[key] = hints.waits = False  # Only Ctrl-C or an error ends it.
            has_changed = True
    for test, flags_read in trace.stop_flags.items():
        if flags_read and test not in hints.stop_flags:
            for read in flags_read:
                _make_volatile(trace, interference.named(trace, read))
            hints.stop_flags.add(test)
            has_changed = hints.calls_back = True
    if has_changed:
        raise Retry
    interference.finish(trace, [each.read for _, each in _active(trace)])


def _reads_data(trace: Tracer, loop: Hashable) -> bool:
    """Whether a loop reads any outside state but modules, functions and classes."""
    for watch in trace.watches:
        for read in interference.reads_after(trace, watch) if sites.key_of(watch.site) == loop else ():
            value = structures.read(read.kind, read.holder, read.key)
            is_code = value is ABSENT or callable(value) or isinstance(value, ModuleType)
            if trace.outside.is_outside(read.holder) and (read.kind == "call" or not is_code):
                return True
    return False


def before_rolling(trace: Tracer, site: sites.Site, flags_read: list[Read]) -> None:
    """Make volatile the flags in the test of a `while` that is about to become an op."""
    if any([_make_volatile(trace, interference.named(trace, read)) for read in flags_read]):  # noqa: C419  Each must be made so.
        trace.hints.calls_back = True
        raise Retry
    trace.while_loops.add(sites.key_of(site))


def stop_flag(trace: Tracer, test: Thunk) -> object:
    """Evaluate a test such as that of `if self.stop: break`. In a run-time loop, its flag is read afresh."""
    if not trace.loop_starts or not trace.allows_host_calls or sites.in_library(trace.site):
        return test()
    key, flags_read = sites.key_of(trace.site), list[Read]()
    if key in trace.hints.stop_flags:
        refresh(trace)
    outer, trace.reads.flags = trace.reads.flags, flags_read
    try:
        outcome = test()
    finally:
        trace.reads.flags = outer
    # One that the loop itself changes is no signal from outside.
    trace.stop_flags[key] = flags_read if type(outcome) is bool else []
    return outcome


def before_test(trace: Tracer, site: sites.Site, flags_read: list[Read]) -> None:
    """Between two passes of a loop that only other threads can end, look at what they have done."""
    if trace.hints.polled.get(sites.key_of(site)):
        watch = interference.watch(trace, (), "another thread", host_traits.WAIT)
        trace.call_later(watch.poll, (), before=[("objects",)], why=_WATCHING)
        interference.start(trace, watch)
        refresh(trace)
    elif flags_read:
        refresh(trace)
