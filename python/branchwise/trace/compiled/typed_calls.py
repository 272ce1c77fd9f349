"""Host calls whose results the graph computes with. Each run checks that they have the expected types."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import NoneType
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import INT64, DType
from branchwise.base.errors import TraceError
from branchwise.core import context, numbers, operands, sites
from branchwise.core.arguments import Args, Kwargs, call_flat, unflatten
from branchwise.core.context import refuse
from branchwise.core.host_objects import HostObject, Origin
from branchwise.core.storage import Layout
from branchwise.core.structures import MUTABLE_CONTAINERS
from branchwise.core.tensor import Tensor
from branchwise.trace.compiled import results, trials
from branchwise.trace.compiled.results import Array, Nest, Never, Result
from branchwise.trace.compiled.table import ANY, Entry
from branchwise.trace.flow import branches
from branchwise.trace.objects import host_calls
from branchwise.trace.state import interference
from branchwise.trace.state.call_state import CallState
from branchwise.trace.state.host_traits import Traits
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.state.watches import Watch

_TRAITS = Traits("it is compiled code", is_inert=True, keeps_arguments=False)
_NEW = -1  # In the place of the position of the argument that a result is.


class TypedCall(host_calls.HostCall):
    """One call of a compiled leaf.

    Its results are a handle on all that it returned, if a part of that is a host object, and then each number
    and array. An array that may be an argument is followed by that argument's position.
    """

    def __init__(
        self, trace: Tracer, name: str, traits: Traits, keywords: tuple[str, ...], result: Result
    ) -> None:
        self.parts = list(results.parts_of(result))
        self.has_handle = any(part is object for _, part in self.parts)
        super().__init__(
            trace, name, traits._replace(result=object if self.has_handle else NoneType), keywords
        )
        self.written: Sequence[int] = ()
        self.needs_fortran = False
        self.doubts_order = False  # Whether NumPy may have laid some argument out in another way.
        self.overwritten: Watch | None = None  # The matrices that it overwrites if they lie in Fortran order.

    def result_types(self) -> list[tuple[DType, tuple[int, ...]]]:
        types: list[tuple[DType, tuple[int, ...]]] = [(INT64, ())] * self.has_handle
        for _, part in self.parts:
            if isinstance(part, Array):
                types += [(part.dtype, part.dims), *[(INT64, ())] * bool(part.may_be)]
            elif isinstance(part, type) and (dtype := results.dtype_of(part)) is not None:
                types.append((dtype, ()))
        return types + [(INT64, ())] * self.returns_errors

    def perform(self, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
        if self.overwritten is not None and self.overwritten.copies_in_use:
            raise self._refusal(
                f"overwrites `{self.overwritten.copies_in_use[0][0].name}` only if that lies in Fortran "
                "order, which a graph does not keep, and it is used afterwards",
                "Use the array that the call returns.",
            )
        values: list[Any] = [*args, *kwargs.values()]
        given = values
        if self.needs_fortran:
            given = [np.asarray(value, order="F") if type(value) is np.ndarray else value for value in values]
            args, kwargs = unflatten(kwargs, given)
        try:
            return self.invoke(function, args, kwargs), given
        except (TypeError, ValueError) as error:
            if self.doubts_order and trials.is_about_order(error):
                raise self._refusal("needs a memory order that a graph does not keep") from error
            raise
        finally:
            for at in self.written if self.needs_fortran else ():
                if given[at] is not values[at]:
                    np.copyto(values[at], given[at])

    def graph_values(self, state: CallState, outcome: Any) -> tuple[object, ...]:
        returned, arguments = outcome
        values = list(super().graph_values(state, returned)) if self.has_handle else []
        for path, part in self.parts:
            value = functools.reduce(operator.getitem, path, returned)
            if not _fits(value, part):
                found = results.describe(results.type_of(value))
                raise self._refusal(f"gave {found}, where the graph expects {results.describe(part)}")
            if isinstance(part, Array):
                source = self._source_of(value, part, arguments)
                values += [value, source] if part.may_be else [value]
            elif not isinstance(part, Nest) and part is not object and part is not NoneType:
                values.append(value)
        return tuple(values)

    def _source_of(self, array: Any, expected: Array, arguments: Sequence[Any]) -> int:
        for at in expected.may_be:
            if results.is_same_array(array, arguments[at]):
                return at
        if any(np.may_share_memory(array, arguments[at]) for at in self.written):
            raise self._refusal("returned a view of an argument, where the graph expects a new array")
        return _NEW

    def _refusal(self, problem: str, fix: str = context.CALLBACK_FIX) -> TraceError:
        return TraceError(
            f"{sites.label(self.site)}: `{self.name}` {problem}.{sites.quote(self.site)}\n{fix}"
        )

    def stand_in(self, trace: Tracer, values: Sequence[Value], origin: Origin) -> object:
        return values


def _fits(value: Any, expected: Result) -> bool:
    if isinstance(expected, Array):
        if type(value) is not np.ndarray or value.dtype != expected.dtype or value.ndim != len(expected.dims):
            return False
        return value.shape == expected.dims or all(
            size in (-1, found) for size, found in zip(expected.dims, value.shape, strict=True)
        )
    if isinstance(expected, Nest):
        return (
            isinstance(value, (list, tuple))
            and type(value) is expected.kind
            and len(value) == len(expected.items)
        )
    if expected is int:
        return type(value) is int and value in numbers.INT64_RANGE
    return expected is object or type(value) is expected


def call(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> object:
    """Trace a call of a compiled leaf. No argument is a `Choice`."""
    leaf, keywords = entry.leaf, tuple(kwargs)
    values = tuple(map(operands.lift, (*args, *kwargs.values())))
    finding = _finding(trace, entry, keywords, values)
    written = _written(entry, finding, keywords, values)
    if written and trace.derivative_order and any(map(_may_vary, values)):
        raise refuse(
            f"the gradient may pass through `{entry.name}`, which has no derivative rule.",
            "Wrap that step in `bw.custom_gradient`, or call it outside the differentiated function.",
        )
    unsure = [at for at in written if leaf.prefers_fortran and _has_unknown_order(values[at])]
    written = [at for at in written if at not in unsure]
    result = _restricted(object if finding is None else finding.result, written)

    may_change_containers = leaf == ANY and any(isinstance(v, MUTABLE_CONTAINERS) for v in values)
    traits = _TRAITS._replace(is_inert=not may_change_containers, writes_arrays=bool(written))
    host = TypedCall(trace, entry.name, traits, keywords, result)
    host.written = written
    host.needs_fortran = finding is not None and finding.needs_fortran
    host.doubts_order = any(map(_has_unknown_order, values))
    host_calls.refuse_users_code(entry.name, values)
    for at in written:
        _lend(trace, values[at])
    origin = Origin(entry.name, entry.name.partition(".")[0])
    returned: Any = host_calls.emit(trace, host, origin, entry.function, *values)
    if unsure:
        host.overwritten = Watch(trace, tuple(values[at] for at in unsure), entry.name, traits)
        interference.start(trace, host.overwritten)
    if result is Never:
        operands.refuse_if_reached("unreachable")  # The call has raised, or has been refused.
    remaining = iter(returned)
    whole = HostObject(numbers.number(next(remaining)), origin) if host.has_handle else None
    return _assembled(trace, result, remaining, whole, values)


def _finding(trace: Tracer, entry: Entry, keywords: tuple[str, ...], values: Args) -> trials.Finding | None:
    declared = entry.leaf.returns
    if declared is None:
        return trials.find(trace, entry.function, entry.leaf, keywords, values)
    if not isinstance(declared, (Array, Nest, type)):
        declared = call_flat(declared, keywords, values)
    return trials.Finding(declared)


def _written(
    entry: Entry, finding: trials.Finding | None, keywords: tuple[str, ...], values: Args
) -> list[int]:
    """Return the positions of the arrays that a call may change, or return."""
    leaf = entry.leaf
    writable = [at for at, x in enumerate(values) if type(x) is Tensor and x.is_array and not x.read_only]
    shown = frozenset() if finding is None else finding.written
    if leaf.writes is None:
        is_shown = leaf.is_trusted and finding is not None and finding.result is not Never
        return [at for at in writable if at in shown or not is_shown]
    names = [*range(len(values) - len(keywords)), *keywords]
    return [at for at in writable if at in shown or names[at] in leaf.writes]


def _may_vary(value: object) -> bool:
    return type(value) is Tensor and value.dtype.kind in "fc" and not value.value.is_constant


def _has_unknown_order(value: object) -> bool:
    """Whether this is a matrix that the graph has made, and that NumPy may not have made in C order."""
    if type(value) is not Tensor or value.storage is None or value.ndim < 2:
        return False
    return value.storage.layout != Layout.C and value.storage.life.born != 0


def _restricted(result: Result, written: Sequence[int]) -> Result:
    """Return a type whose arrays can be only those arguments that the call gets no copy of."""
    if isinstance(result, Nest):
        return Nest(result.kind, tuple(_restricted(item, written) for item in result.items))
    if isinstance(result, Array):
        return result._replace(may_be=tuple(at for at in result.may_be if at in written))
    return result


def _lend(trace: Tracer, array: Tensor) -> None:
    """Let the host write to an array's own memory."""
    assert array.storage is not None
    array.storage.share(trace)
    trace.aliasing.note_write(array.storage.life, trace.tick(), trace.site)


def _assembled(
    trace: Tracer, result: Result, values: Iterator[Value], whole: HostObject | None, arguments: Args
) -> object:
    """Return the stand-in for a result. `whole` is the real one, if it may be needed."""
    if isinstance(result, Nest):
        items = []
        for index, item in enumerate(result.items):
            is_needed = any(part is object for _, part in results.parts_of(item))
            held = host_calls.query(trace, operator.getitem, whole, index) if is_needed else None
            items.append(_assembled(trace, item, values, held, arguments))
        return tuple(items) if result.kind is tuple else context.own(trace, items)
    if isinstance(result, Array):
        if not result.is_c_ordered:
            trace.layout = Layout.UNKNOWN
        array = next(values)
        source = numbers.number(next(values)) if result.may_be else _NEW
        return _either(trace, array, source, [(at, arguments[at]) for at in result.may_be])
    if result is object or result is NoneType:
        return whole if result is object else None
    return Tensor(next(values)) if issubclass(result, np.generic) else numbers.number(next(values))


def _either(trace: Tracer, new: Value, source: object, candidates: Sequence[tuple[int, object]]) -> object:
    """Return the argument at the position `source`, or else the new array. A join knows what follows."""
    if not candidates:
        return Tensor.array(new)
    (at, argument), *others = candidates
    is_it = trace.truth(trace.compare("eq", source, at))
    return branches.cond(trace, is_it, lambda: argument, lambda: _either(trace, new, source, others))
