"""`jacfwd`, `jacrev`, `jacobian` and `hessian`. Each traces its function once, and then picks a mode."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from branchwise._engine import Value
from branchwise.base import public
from branchwise.base.dtypes import INT64
from branchwise.base.index_items import START_TO_STOP
from branchwise.core.registry import trace_aware
from branchwise.trace.flow import sides
from branchwise.trace.state.tracer import Tracer
from branchwise.transforms import floats, items, tangents
from branchwise.transforms.gradients import Argnums, as_asked, derive_by, record
from branchwise.transforms.recording import Recording
from branchwise.transforms.tangents import Timing

# So few directions each get their own code, which fuses with the function's and skips what is known to be 0.
_MOST_UNROLLED = 8
_MOST_UNROLLED_OPS = 2000  # Of the function, times the directions.
_BATCH = 64  # How many directions are in memory at once.

# For each output, the derivative by each watched value.
Blocks: TypeAlias = list[list[Value]]


class _Mode(enum.Enum):
    FORWARD = enum.auto()  # Unless that is refused.
    PREFER_FORWARD = enum.auto()  # Nor where reverse mode knows more.
    CHEAPER = enum.auto()
    REVERSE = enum.auto()


@trace_aware
def jacfwd(
    fun: Callable[..., object], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Like `jacobian`, in forward mode: the cost grows with the size of the arguments.

    They must be real, unless `holomorphic` promises that `fun` is a holomorphic function of complex ones.
    """
    return derive_by(_jacfwd, fun, argnums, has_aux, bool(holomorphic))


@trace_aware
def jacrev(
    fun: Callable[..., object],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Like `jacobian`, in reverse mode: the cost grows with the size of the result.

    That must be real, unless `holomorphic`. With `allow_int`, the arguments may have no floats at all.
    """
    return derive_by(_jacrev, fun, argnums, has_aux, bool(holomorphic), bool(allow_int))


@trace_aware
def jacobian(
    fun: Callable[..., object],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Like `grad`, for any result. Each block has the axes of an output, and then those of an argument.

    The blocks are nested like the result, and within that like the argument. It uses forward mode if the
    arguments have fewer elements than the result, or that is complex. With `holomorphic` or `allow_int`
    it is `jacrev`.
    """
    if holomorphic or allow_int:
        return jacrev(fun, argnums, has_aux, holomorphic, allow_int)
    return derive_by(_jacobian, fun, argnums, has_aux)


@trace_aware
def hessian(
    fun: Callable[..., object], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the second derivatives of `fun`, as `jacfwd(jacrev(fun))` does."""
    return derive_by(_hessian, fun, argnums, has_aux, bool(holomorphic))


@trace_aware
def _jacfwd(
    fun: Callable[..., object],
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    return _nested(record(fun, argnums, args, kwargs), argnums, has_aux, holomorphic, _Mode.FORWARD)


@trace_aware
def _jacrev(
    fun: Callable[..., object],
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    recording = record(fun, argnums, args, kwargs, allow_int=allow_int)
    return _nested(recording, argnums, has_aux, holomorphic, _Mode.REVERSE)


@trace_aware
def _jacobian(
    fun: Callable[..., object], argnums: Argnums, has_aux: bool, /, *args: object, **kwargs: object
) -> Any:
    return _nested(record(fun, argnums, args, kwargs), argnums, has_aux, False, _Mode.CHEAPER)


@trace_aware
def _hessian(
    fun: Callable[..., object],
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    first = functools.partial(_jacrev, fun, argnums, has_aux, holomorphic, False)
    return _nested(record(first, argnums, args, kwargs), argnums, has_aux, holomorphic, _Mode.PREFER_FORWARD)


def _nested(recording: Recording, argnums: Argnums, has_aux: bool, holomorphic: bool, mode: _Mode) -> Any:
    trace = recording.trace
    result, aux = recording.split_aux(has_aux)
    outputs = tangents.float_values(trace, result)
    if mode is _Mode.CHEAPER and any(output.dtype.kind == "c" for output in outputs):
        mode = _Mode.FORWARD
    is_forward = mode in (_Mode.FORWARD, _Mode.PREFER_FORWARD)
    _check_dtypes(recording.watched, outputs, holomorphic, is_forward=is_forward)
    rows = zip(outputs, _Jacobian(recording, outputs, holomorphic).blocks(mode), strict=True)

    def by_arguments(leaf: object) -> object:
        if not floats.is_float(leaf):
            return None
        output, row = next(rows)
        pairs = zip(row, recording.watched, strict=True)
        row = [trace.cast(block, _dtype_of_block(output, source, is_forward)) for block, source in pairs]
        return as_asked(recording.gradients(row, len(output.shape)), argnums)

    nest = floats.map_leaves(trace, by_arguments, result)
    return (nest, aux) if has_aux else nest


def _check_dtypes(
    sources: Sequence[Value], outputs: Sequence[Value], holomorphic: bool, *, is_forward: bool
) -> None:
    if holomorphic:
        if any(value.dtype.kind != "c" for value in (*sources, *outputs)):
            raise TypeError("with `holomorphic=True`, the arguments and the result must be complex")
    elif any(value.dtype.kind == "c" for value in (sources if is_forward else outputs)):
        part, other = ("arguments", "jacrev") if is_forward else ("result", "jacfwd")
        raise TypeError(
            f"in this mode a Jacobian's {part} must be real. Pass `holomorphic=True` for a holomorphic "
            f"function, or use `bw.{other}`, `bw.jvp` or `bw.vjp`."
        )


def _dtype_of_block(output: Value, source: Value, is_forward: bool) -> np.dtype[Any]:
    """As in JAX; but the derivative of a scalar by what may be a Python float has to fit one."""
    if not is_forward:
        return source.dtype
    return output.dtype if output.shape or source.shape else np.promote_types(output.dtype, source.dtype)


def _fixed_count(values: Sequence[Value]) -> int | None:
    """Return how many elements the values have, unless only a run can tell."""
    if any(size < 0 for value in values for size in value.shape):
        return None
    return sum(math.prod(value.shape) for value in values)


def _count(trace: Tracer, values: Sequence[Value]) -> Value:
    total = trace.constant(0)
    for value in values:
        product = trace.constant(1)
        for size in trace.sizes_of(value):
            product = trace.emit("multiply", (product, size))
        total = trace.emit("add", (total, product))
    return total


def _unit(trace: Tracer, like: Value, position: Value) -> Value:
    """Return zeros, with a one at this flat position if there is such."""
    positions = trace.emit("iota", (_count(trace, [like]),))
    positions = trace.emit("reshape", (positions, *trace.sizes_of(like)))
    return trace.cast(trace.emit("equal", (positions, position)), like.dtype)


def _as_block(trace: Tracer, elements: Value, output: Value, source: Value) -> Value:
    return trace.emit("reshape", (elements, *trace.sizes_of(output), *trace.sizes_of(source)))


def _batch(trace: Tracer, count: Value, body: items.Body) -> list[Value]:
    return [column.stacked(trace, count) for column in items.over_items(trace, count, body)]


def _in_batches(
    trace: Tracer, values: Sequence[Value], body: items.Body, like: Sequence[Value]
) -> list[Value]:
    """Return each of `body(position)`, which are like `like`, stacked for all elements of `values`."""
    emit, builder, count = trace.emit, trace.builder, _count(trace, values)
    fixed = _fixed_count(values)
    if fixed is not None and fixed <= _BATCH:
        return _batch(trace, count, body)

    def parts_in(size: Value) -> Value:
        rounded_up = emit("add", (count, emit("subtract", (size, trace.constant(1)))))
        return emit("floor_divide", (rounded_up, size))

    # The batches have one size, so the last may go past the end.
    size = parts_in(emit("maximum", (parts_in(trace.constant(_BATCH)), trace.constant(1))))
    types = [(value.dtype, (-1,) * (1 + len(value.shape))) for value in like]
    region = builder.new_region()
    with sides.inside(trace, region):
        start = builder.carried(INT64, (), False)
        lists = [builder.carried(*item, True) for item in types]
        rows = _batch(trace, size, lambda position: body(emit("add", (start, position))))
        lists = [emit("list_append", pair) for pair in zip(lists, rows, strict=True)]
        start = emit("add", (start, size))
        goes_on = emit("less", (start, count))
    initial = [trace.constant(0), *(builder.empty_list(*item) for item in types)]
    _, *lists = builder.loop(region, trace.constant(True, np.dtype(bool)), initial, goes_on, [start, *lists])
    joined = [trace.add_node("list_concatenate", (parts,), (0,)) for parts in lists]
    return [emit("index", (rows, trace.constant(0), count), (START_TO_STOP,)) for rows in joined]


class _Jacobian:
    """The ways to the blocks of one recorded call."""

    def __init__(self, recording: Recording, outputs: Sequence[Value], holomorphic: bool) -> None:
        self.trace = recording.trace
        self.recording = recording
        self.sources = recording.watched
        self.outputs = outputs
        self.holomorphic = holomorphic

    def blocks(self, mode: _Mode) -> Blocks:
        """Return the blocks. Reverse mode also serves wherever forward mode is refused."""
        if not self.sources or not self.outputs:
            return [[] for _ in self.outputs]
        columns, rows = _fixed_count(self.sources), _fixed_count(self.outputs)
        if mode is _Mode.REVERSE or (mode is _Mode.CHEAPER and not self._may_be_tall(columns, rows)):
            return self._reverse()
        is_complex = any(output.dtype.kind == "c" for output in self.outputs)
        if is_complex and not self.holomorphic:
            with self.recording.explaining_refusals():
                return self._unrolled(is_optional=False) if self._is_small(columns) else self._forward()
        is_optional = mode is not _Mode.FORWARD
        builder, site = self.trace.builder, self.trace.stamp().site
        try:
            if self._is_small(columns):
                return self._unrolled(is_optional=is_optional)
            self._try_forward(is_optional=is_optional)
        except NotImplementedError:
            builder.site = site
            return self._reverse()
        return self._either() if mode is _Mode.CHEAPER and None in (columns, rows) else self._forward()

    def _may_be_tall(self, columns: int | None, rows: int | None) -> bool:
        if any(source.dtype.kind == "c" for source in self.sources):
            return False
        if rows is None:
            return True
        return rows > _MOST_UNROLLED if columns is None else columns < rows

    def _is_small(self, columns: int | None) -> bool:
        if columns is None or not all(math.prod(source.shape) for source in self.sources):
            return False
        ops = self.trace.builder.mark() - self.recording.start
        return columns == 1 or (columns <= _MOST_UNROLLED and columns * ops <= _MOST_UNROLLED_OPS)

    def _reverse(self) -> Blocks:
        return [self._rows_of(output) for output in self.outputs]

    def _rows_of(self, output: Value) -> list[Value]:
        trace, sweep = self.trace, self.recording.sweep
        if not output.shape:
            return list(sweep([output], [trace.constant(1, output.dtype)]))
        stacks = _in_batches(
            trace, [output], lambda position: sweep([output], [_unit(trace, output, position)]), self.sources
        )
        return [
            _as_block(trace, rows, output, source) for rows, source in zip(stacks, self.sources, strict=True)
        ]

    def _unrolled(self, *, is_optional: bool) -> Blocks:
        trace = self.trace
        blocks: Blocks = [[] for _ in self.outputs]
        for source in self.sources:
            columns = []
            for unit in np.eye(math.prod(source.shape)):
                direction = trace.constant(unit.reshape(source.shape), source.dtype)
                given = [direction if other is source else None for other in self.sources]
                columns.append(
                    tangents.attempt(
                        self.recording, self.outputs, given, Timing.ALONGSIDE, is_optional=is_optional
                    )
                )
            for row, output, own in zip(blocks, self.outputs, zip(*columns, strict=True), strict=True):
                shape = (*trace.sizes_of(output), trace.constant(1))
                parts = [trace.emit("reshape", (column, *shape)) for column in own]
                row.append(
                    _as_block(trace, trace.emit("concatenate", parts, (len(output.shape),)), output, source)
                )
        return blocks

    def _try_forward(self, *, is_optional: bool) -> None:
        """Raise what `_forward` would be refused for. The code goes into a region that nothing takes."""
        trace = self.trace
        with sides.inside(trace, trace.builder.new_region()):
            ones = [trace.constant(1, source.dtype) for source in self.sources]
            tangents.attempt(self.recording, self.outputs, ones, Timing.AFTERWARDS, is_optional=is_optional)

    def _forward(self) -> Blocks:
        trace, sources = self.trace, self.sources
        starts = [trace.constant(0)]
        for source in sources:
            starts.append(trace.emit("add", (starts[-1], _count(trace, [source]))))

        def column(position: Value) -> Sequence[Value]:
            own = [trace.emit("subtract", (position, start)) for start in starts[:-1]]
            units = [_unit(trace, *pair) for pair in zip(sources, own, strict=True)]
            return tangents.push(self.recording, self.outputs, units, Timing.AFTERWARDS)

        def block(columns: Value, output: Value, at: int) -> Value:
            own = trace.emit("index", (columns, *starts[at : at + 2]), (START_TO_STOP,))
            own = trace.emit("transpose", (own,), (*range(1, len(own.shape)), 0))
            return _as_block(trace, own, output, sources[at])

        pairs = zip(_in_batches(trace, sources, column, self.outputs), self.outputs, strict=True)
        return [[block(*pair, at) for at in range(len(sources))] for pair in pairs]

    def _either(self) -> Blocks:
        """Leave the choice to each run, which knows the sizes."""
        trace = self.trace
        is_tall = trace.emit("less", (_count(trace, self.sources), _count(trace, self.outputs)))
        regions, values = [], []
        for way in (self._forward, self._reverse):
            regions.append(trace.builder.new_region())
            with sides.inside(trace, regions[-1]):
                pairs = (pair for row in way() for pair in zip(row, self.sources, strict=True))
                values.append([trace.cast(block, source.dtype) for block, source in pairs])
        joined = iter(trace.builder.cond(is_tall, regions[0], values[0], regions[1], values[1]))
        return [
            [_as_block(trace, next(joined), output, source) for source in self.sources]
            for output in self.outputs
        ]


public.name_helpers(hessian=_hessian, jacfwd=_jacfwd, jacobian=_jacobian, jacrev=_jacrev)
