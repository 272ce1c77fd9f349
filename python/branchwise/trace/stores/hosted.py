"""An outside dict of numbers that the function fills under run-time keys, as a recursion fills its memo.

Its contents change from call to call, so no trace can hold them. It stays in Python, and each use of a key is
a host call. The types of the numbers that it may hold are found from attempt to attempt.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from branchwise.base.dtypes import INT64
from branchwise.base.errors import TraceError
from branchwise.core import numbers, scalar_schemas, sites
from branchwise.core.context import Flag, Unreachable, refuse
from branchwise.core.hints import Retry, retry_with
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import ABSENT, alternatives
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches, sharing
from branchwise.trace.state.tracer import Tracer

_MISSING = -1
_FIX = "Make the dict inside the decorated function."


def is_hosted(trace: Tracer, mapping: object) -> bool:
    return trace.hints.hosted.get(id(mapping)) is not None


def retry_for(trace: Tracer, mapping: object, *, is_written: bool = False) -> None:
    """Start again with the dict left in Python, if it is an outside one and that is still untried."""
    if type(mapping) is not dict or sharing.prefers_unrolling(trace):
        return
    location = trace.outside.argument_locations.get(id(mapping))
    if location is not None and is_written:  # The trace has a copy, and needs the dict itself.
        retry_with(trace.hints.identified, location)
    if trace.outside.is_outside(mapping) and id(mapping) not in trace.hints.hosted:
        trace.hints.hosted[id(mapping)] = _with_types_of((), mapping.values())
        raise Retry


def note_stored(trace: Tracer, mapping: object, value: object) -> None:
    """Start again if a read must be ready for another type of number, or if this is no number."""
    known = trace.hints.hosted[id(mapping)]
    wider = _with_types_of(known, alternatives(value))
    if wider is None or len(wider) > len(known):
        trace.hints.hosted[id(mapping)] = wider
        raise Retry


def _with_types_of(known: Iterable[Scalar], values: Iterable[object]) -> tuple[Scalar, ...] | None:
    found = list(known)
    for schema in map(scalar_schemas.scalar_schema, values):
        if schema is None:
            return None
        found += (Scalar(each.dtype, each.is_weak) for each in (schema, *schema.originals))
    return scalar_schemas.distinct(found)


def look_up(
    trace: Tracer, mapping: Any, key: object, found: Callable[[Any], object], missing: Callable[[Any], object]
) -> object:
    """Return `found(mapping[key])`, or `missing(key)` where there is no such key."""
    name, kinds = trace.outside.name_of(mapping), trace.hints.hosted[id(mapping)]
    if trace.derivative_order:
        raise refuse(f"gradients do not pass through `{name}`, which outlives the call.", _FIX)
    problem = f"{sites.label(trace.site)}: `{name}` now holds a type of value that it did not while tracing."
    which, *values = trace.call_later(
        _Read(mapping, kinds, f"{problem}{sites.quote(trace.site)}\n{_FIX}"),
        (key,),
        [(dtype, ()) for dtype in (INT64, *(kind.dtype for kind in kinds))],
        why=f"a read of `{name}`, which is written under run-time keys",
    )
    options: list[tuple[Flag, object]] = [
        (
            trace.emit("equal", (which, trace.constant(at))),
            numbers.number(value) if kind.is_weak else Tensor(value),
        )
        for at, (kind, value) in enumerate(zip(kinds, values, strict=True))
    ]

    def present() -> object:
        if not options:
            raise Unreachable  # The read has refused.
        return branches.select(trace, options, found, Mode.LOOSE)

    is_missing = trace.emit("equal", (which, trace.constant(_MISSING)))
    return branches.cond(trace, is_missing, lambda: missing(key), present, Mode.LOOSE)


class _Read:
    """Gives the position of a value's type, and then a number of each type."""

    def __init__(self, mapping: dict[object, Any], kinds: tuple[Scalar, ...], refusal: str) -> None:
        self.mapping = mapping
        self.positions = {kind.type: at for at, kind in enumerate(kinds)}
        self.zeros = [kind.type(0) for kind in kinds]
        self.refusal = refusal

    def __call__(self, key: object) -> tuple[object, ...]:
        value = self.mapping.get(key, ABSENT)
        if value is ABSENT:
            return _MISSING, *self.zeros
        at = self.positions.get(type(value))
        if at is None or (type(value) is int and value not in numbers.INT64_RANGE):
            raise TraceError(self.refusal)
        return at, *self.zeros[:at], value, *self.zeros[at + 1 :]
