"""Host calls whose results the graph computes with. Each run checks that they have the expected types."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import NoneType
from typing import Any, TypeGuard

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import INT64, DType, RealArray
from branchwise.base.errors import TraceError
from branchwise.core import context, numbers, operands, sites
from branchwise.core.arguments import Args, Kwargs, call_flat, unflatten
from branchwise.core.context import refuse
from branchwise.core.host_objects import HostObject, Origin
from branchwise.core.storage import Layout
from branchwise.core.structures import MUTABLE_CONTAINERS
from branchwise.core.symbolic import Thunk
from branchwise.core.tensor import Tensor
from branchwise.trace.compiled import results, trials
from branchwise.trace.compiled.results import Array, Nest, Never, Result
from branchwise.trace.compiled.table import Entry
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness, host_calls
from branchwise.trace.state import interference
from branchwise.trace.state.call_state import CallState, Objects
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
        self.result = result
        self.has_handle = any(part is object for part in results.parts_of(result))
        super().__init__(
            trace, name, traits._replace(result=object if self.has_handle else NoneType), keywords
        )
        self.written: Sequence[int] = ()
        self.needs_fortran = False
        self.doubts_order = False  # Whether NumPy may have laid some argument out in another way.
        self.overwritten: Watch | None = None  # The matrices that it overwrites if they lie in Fortran order.

    def result_types(self) -> list[tuple[DType, tuple[int, ...]]]:
        types: list[tuple[DType, tuple[int, ...]]] = [(INT64, ())] * self.has_handle
        for part in results.parts_of(self.result):
            if isinstance(part, Array):
                dims = part.dims[::-1] if part.order == "F" else part.dims
                types += [(part.dtype, dims), *[(INT64, ())] * bool(part.may_be)]
            elif isinstance(part, type) and (dtype := results.dtype_of(part)) is not None:
                types.append((dtype, ()))
        return types + [(INT64, ())] * self.returns_errors

    def __call__(
        self,
        objects: Objects,
        copies: Sequence[object],
        handled: BaseException | None,
        function: Callable[..., object],
        *values: object,
    ) -> Sequence[object]:
        if self.has_handle or self.returns_errors or handled is not None or self.watch is not None:
            return super().__call__(objects, copies, handled, function, *values)
        # Most calls need none of the state of the graph's call, and many take only microseconds.
        args, kwargs = unflatten(self.keywords, values) if self.keywords else (values, {})
        returned, arguments = self.perform(function, args, kwargs)
        checked: list[object] = []
        self._take_apart(returned, self.result, arguments, checked)
        return checked

    def perform(self, function: Callable[..., object], args: Args, kwargs: Kwargs) -> tuple[object, Args]:
        """Return the function's result, and the arguments that it was given."""
        if self.overwritten is not None and self.overwritten.copies_in_use:
            raise self._refusal(
                "overwrites a matrix that is used afterwards, but only if that lies in Fortran order, which "
                "depends on how NumPy lays out the steps before",
                "Use the array that the call returns, or make the matrix with `np.asfortranarray`.",
            )
        values = (*args, *kwargs.values()) if kwargs else args
        try:
            if self.needs_fortran:
                return self._in_fortran_order(function, values)
            return self.invoke(function, args, kwargs), values
        except (TypeError, ValueError) as error:
            if self.doubts_order and trials.is_about_order(error):
                raise self._refusal("needs a memory order that a graph does not keep") from error
            raise

    def _in_fortran_order(
        self, function: Callable[..., object], values: Sequence[Any]
    ) -> tuple[object, Args]:
        given = tuple(np.asarray(x, order="F") if type(x) is np.ndarray else x for x in values)
        try:
            return self.invoke(function, *unflatten(self.keywords, given)), given
        finally:
            for at in self.written:
                if given[at] is not values[at]:
                    np.copyto(values[at], given[at])

    def graph_values(self, state: CallState, outcome: Any) -> tuple[object, ...]:
        returned, arguments = outcome
        checked = list(super().graph_values(state, returned)) if self.has_handle else []
        self._take_apart(returned, self.result, arguments, checked)
        return tuple(checked)

    def _take_apart(self, value: Any, expected: Result, arguments: Args, checked: list[object]) -> None:
        """Add a value's numbers and arrays to `checked`, or refuse it."""
        kind = type(value)
        if kind is expected and (kind is not int or value in numbers.INT64_RANGE):
            if value is not None and expected is not object:
                checked.append(value)
        elif kind is float and expected is np.float64:  # It takes the other's type, as at a join.
            checked.append(value)
        elif type(expected) is Array and kind is np.ndarray and _fits(value, expected):
            checked.append(value.T if expected.order == "F" else value)
            source = self._source_of(value, expected, arguments) if self.written else _NEW
            if expected.may_be:
                checked.append(source)
        elif type(expected) is Nest and kind is expected.kind and len(value) == len(expected.items):
            for item, part in zip(value, expected.items, strict=True):
                self._take_apart(item, part, arguments, checked)
        elif expected is not object:
            found = results.describe(results.type_of(value))
            raise self._refusal(f"gave {found}, where the graph expects {results.describe(expected)}")

    def _source_of(self, array: RealArray, expected: Array, arguments: Sequence[Any]) -> int:
        for at in self.written:
            if array is arguments[at] or (
                array.base is not None and np.may_share_memory(array, arguments[at])
            ):
                return self._position_of(array, expected, arguments)
        return _NEW

    def _position_of(self, array: RealArray, expected: Array, arguments: Sequence[object]) -> int:
        for at in expected.may_be:
            if results.is_same_array(array, arguments[at]):
                return at
        raise self._refusal("returned a view of an argument, where the graph expects a new array")

    def _refusal(self, problem: str, fix: str = context.CALLBACK_FIX) -> TraceError:
        return TraceError(
            f"{sites.label(self.site)}: `{self.name}` {problem}.{sites.quote(self.site)}\n{fix}"
        )

    def stand_in(self, trace: Tracer, values: Sequence[Value], origin: Origin) -> object:
        return values


def _fits(array: RealArray, expected: Array) -> bool:
    if array.dtype != expected.dtype or array.ndim != len(expected.dims):
        return False
    pairs = zip(expected.dims, array.shape, strict=True)
    return array.shape == expected.dims or all(size in (-1, found) for size, found in pairs)


def call(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> object:
    """Trace a call of a compiled leaf. No argument is a `Choice`."""
    leaf, keywords = entry.leaf, tuple(kwargs)
    values = tuple(map(operands.lift, (*args, *kwargs.values())))
    finding = _finding(trace, entry, keywords, values)
    written = _written(entry, finding, keywords, values)
    containers = [x for x in values if isinstance(x, (tuple, *MUTABLE_CONTAINERS))]
    held = (
        list(constness.walk(trace, tuple(containers))) if leaf.writes is None and not leaf.is_trusted else []
    )
    nested = [x for x in held if _is_writable(x)]
    may_change_containers = any(isinstance(x, MUTABLE_CONTAINERS) for x in held)
    if (written or nested) and trace.derivative_order and any(map(_may_vary, (*values, *nested))):
        raise refuse(
            f"the gradient may pass through `{entry.name}`, which has no derivative rule.",
            "Wrap that step in `bw.custom_gradient`, or call it outside the differentiated function.",
        )
    unsure = [at for at in written if leaf.prefers_fortran and _has_unknown_order(values[at])]
    written = [at for at in written if at not in unsure]
    result = _restricted(
        object if finding is None else finding.result, written, leaf.prefers_fortran and leaf.is_trusted
    )

    traits = _TRAITS._replace(is_inert=not may_change_containers, writes_arrays=bool(written or nested))
    host = TypedCall(trace, entry.name, traits, keywords, result)
    host.written = written
    host.needs_fortran = finding is not None and finding.needs_fortran
    host.doubts_order = any(map(_has_unknown_order, values))
    host_calls.refuse_users_code(entry.name, values)
    for array in (*(values[at] for at in written), *nested):
        _lend(trace, array)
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
    space = unflatten(keywords, values)[1].get("lwork")
    if leaf.prefers_fortran and type(space) is int and space == -1:  # LAPACK only says how much it needs.
        return []
    writable = [at for at, x in enumerate(values) if _is_writable(x)]
    shown = frozenset() if finding is None else finding.written
    names = [*range(len(values) - len(keywords)), *keywords]
    sure = [at for at, name in enumerate(names) if at in shown or name in (leaf.writes or ())]
    if any(type(x) is Tensor and x.read_only for x in map(values.__getitem__, sure)):
        raise refuse(f"`{entry.name}` writes to an array that may be read-only.", "Give it a `.copy()`.")
    if leaf.writes is None:
        is_shown = leaf.is_trusted and finding is not None and finding.result is not Never
        return [at for at in writable if at in shown or not is_shown]
    return [at for at in writable if at in sure]


def _is_writable(value: object) -> TypeGuard[Tensor]:
    return type(value) is Tensor and value.is_array and not value.read_only


def _may_vary(value: object) -> bool:
    return type(value) is Tensor and value.dtype.kind in "fc" and not value.value.is_constant


def _has_unknown_order(value: object) -> bool:
    """Whether this is a matrix that the graph has made, and that NumPy may not have made in C order."""
    if type(value) is not Tensor or value.storage is None or value.ndim < 2:
        return False
    return value.storage.layout != Layout.C and value.storage.life.born != 0


def _restricted(result: Result, written: Sequence[int], is_f2py: bool) -> Result:
    """Return a type whose arrays can be only those arguments that the call gets no copy of."""
    if isinstance(result, Nest):
        return Nest(result.kind, tuple(_restricted(item, written, is_f2py) for item in result.items))
    if isinstance(result, Array):
        order = "F" if is_f2py and len(result.dims) > 1 else result.order
        return result._replace(order=order, may_be=tuple(at for at in result.may_be if at in written))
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
            is_needed = any(part is object for part in results.parts_of(item))
            held = host_calls.query(trace, operator.getitem, whole, index) if is_needed else None
            items.append(_assembled(trace, item, values, held, arguments))
        return tuple(items) if result.kind is tuple else context.own(trace, items)
    if isinstance(result, Array):
        array = functools.partial(_new_array, trace, next(values), result.order)
        source = numbers.number(next(values)) if result.may_be else _NEW
        return _either(trace, array, source, [(at, arguments[at]) for at in result.may_be])
    if result is object or result is NoneType:
        return whole if result is object else None
    return Tensor(next(values)) if issubclass(result, np.generic) else numbers.number(next(values))


def _new_array(trace: Tracer, value: Value, order: str) -> Tensor:
    if order == "F":  # The host has given its transpose.
        return Tensor.array(value, c_ordered=True).T
    if order == "K":
        trace.layout = Layout.UNKNOWN
    return Tensor.array(value)


def _either(trace: Tracer, new: Thunk, source: object, candidates: Sequence[tuple[int, object]]) -> object:
    """Return the argument at the position `source`, or else the new array. A join knows what follows."""
    if not candidates:
        return new()
    (at, argument), *others = candidates
    is_it = trace.truth(trace.compare("eq", source, at))
    return branches.cond(trace, is_it, lambda: argument, lambda: _either(trace, new, source, others))
