"""Shapes, views and basic indexing. ONNX has values only, so the ops on shared memory do nothing."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from branchwise.base.index_items import INTEGER, NEW_AXIS, take_bounds
from branchwise.onnx_export import basics
from branchwise.onnx_export.basics import where
from branchwise.onnx_export.table import CONVERTERS, converts
from branchwise.onnx_export.writer import Term


@converts("contiguous", "copy", "load", "pin", "detach", "snapshot", "barrier")
def unchanged(x: Term) -> Term:
    return x


@converts("any_same_array")
def any_same_array(first: Term, *others: Term) -> Term:
    return first.writer.constant(False)


@converts("broadcast", "full")
def broadcast(x: Term, *sizes: Term) -> Term:
    for size in sizes:
        x.writer.require(size >= 0)
    shape = x.writer.vector(sizes)
    return basics.stretched(x, shape) if x.rank else x.apply("Expand", shape)


@converts("diagonal")
def diagonal(x: Term) -> Term:
    *batch, rows, columns = basics.sizes_of(x)
    positions = basics.iota(where(rows < columns, rows, columns)) * (columns + 1)
    return basics.reshaped(x, [*batch, rows * columns]).apply("Gather", positions, axis=x.rank - 2)


@converts("is_writeable")
def is_writeable(x: Term) -> Term:
    return x.writer.constant(True)


@converts("windows")
def windows(x: Term, width: Term, attrs: list[int]) -> Term:
    (axis,) = attrs
    size = basics.size_of(x, axis)
    x.writer.require((width >= 0) & (size >= width))
    places = basics.unsqueezed(basics.iota(size - width + 1), [1]) + basics.iota(width)
    order = [*range(axis + 1), *range(axis + 2, x.rank + 1), axis + 1]
    return basics.transposed(x.apply("Gather", places, axis=axis), order)


@converts("concatenate")
def concatenate(first: Term, *others: Term, attrs: list[int]) -> Term:
    for other in others:  # onnxruntime does not compare the sizes of empty parts.
        for axis in set(range(first.rank)) - set(attrs):
            first.writer.require(basics.size_of(other, axis).equals(basics.size_of(first, axis)))
    return first.apply("Concat", *others, axis=attrs[0])


def slice_positions(size: Term, start: Term | None, stop: Term | None, step: Term | None) -> Term:
    """Return what Python's slice selects. ONNX's own clamps its bounds otherwise when it runs backwards."""
    step = step or size.like(1)
    size.writer.require(~step.equals(0))
    is_backwards = step < 0
    low = -is_backwards.cast(size.dtype)
    high = size + low

    def resolved(bound: Term) -> Term:
        return basics.clip(where(bound < 0, bound + size, bound), low, high)

    first = resolved(start) if start else where(is_backwards, high, low)
    last = resolved(stop) if stop else where(is_backwards, low, high)
    stride = where(step.equals(0), 1, basics.clip(step, -size - 1, size + 1))
    # Without `abs`, onnxruntime turns a `Gather` of this into a `Slice`, which misreads a bound of -1.
    return abs(first.apply("Range", last, stride))


def require_index(index: Term, size: Term) -> None:
    index.writer.require((index < size) & (index >= size * -1))


@converts("index")
def index(x: Term, *operands: Term, attrs: Sequence[int] = ()) -> Term:
    remaining, sizes = iter(operands), map(functools.partial(basics.size_of, x), range(x.rank))
    axis = 0
    for item in attrs:
        if item == NEW_AXIS:
            x = basics.unsqueezed(x, [axis])
        elif item == INTEGER:
            position = next(remaining)
            require_index(position, next(sizes))
            x = x.apply("Gather", position, axis=axis)
            continue
        else:
            x = _slice(x, axis, next(sizes), *take_bounds(item, remaining))
        axis += 1
    return x


def _slice(x: Term, axis: int, size: Term, start: Term | None, stop: Term | None, step: Term | None) -> Term:
    if not (start or stop or step):
        return x
    if step is None or (step.known is not None and 0 < step.known < 2**31):
        return basics.sliced(x, axis, start or 0, stop or basics.INT64_MAX, step or 1)
    return x.apply("Gather", slice_positions(size, start, stop, step), axis=axis)


@converts("fit")
def fit(x: Term, *sizes: Term) -> Term:
    writer, extra = x.writer, x.rank - len(sizes)
    shape = writer.vector(sizes)
    wanted = [*[writer.integer(1)] * extra, *sizes[max(-extra, 0) :]]
    fits, summed = writer.constant(True), x
    for axis, (size, target) in enumerate(zip(basics.sizes_of(x), wanted, strict=True)):
        fits = fits & (size.equals(target) | size.equals(1) | target.equals(1))
        summed = _summed_if(target.equals(1), summed, axis)
    return writer.choose(
        fits,
        lambda: basics.expanded(basics.squeezed(summed, range(extra)), shape),
        lambda: basics.zeros(shape, x.dtype),
    )


def _summed_if(test: Term, x: Term, axis: int) -> Term:
    return x.writer.choose(test, lambda: x.apply("ReduceSum", x.writer.vector([axis])), lambda: x)


@converts("mute")
def mute(x: Term, gradient: Term) -> Term:
    return where(basics.any_of(~gradient.equals(0)) | ~basics.any_of(~basics.is_finite(x)), x, 0)


CONVERTERS.update(
    dim=lambda x, attrs: basics.size_of(x, attrs[0]),
    reshape=lambda x, *sizes: basics.reshaped(x, sizes),
    transpose=lambda x, attrs=(): basics.transposed(x, attrs),
    iota=basics.iota,
)
