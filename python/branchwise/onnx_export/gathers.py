"""Gathers, updates, ordering, and totals by position."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from branchwise.base.dtypes import FACTS
from branchwise.onnx_export.arithmetic import less
from branchwise.onnx_export.basics import (
    any_of,
    count_of,
    flattened,
    from_ordered,
    iota,
    is_nan,
    ordered,
    product,
    require_all,
    reshaped,
    shape_of,
    size_of,
    sizes_of,
    sliced,
    squeezed,
    stretched,
    unsqueezed,
    where,
    widened,
    zeros,
)
from branchwise.onnx_export.shapes import index
from branchwise.onnx_export.table import converts
from branchwise.onnx_export.writer import BOOL, INT64, Term


def _rows(x: Term, indices: Sequence[Term]) -> Term:
    """Turn indices into the leading axes into positions along those axes merged."""
    sizes = [size_of(x, axis) for axis in range(len(indices))]
    rows, is_inside = x.writer.integer(0), x.writer.constant(True)
    for positions, size in zip(indices, sizes, strict=True):
        is_inside = is_inside & (positions < size) & (positions >= size * -1)
        rows = rows * size + where(positions < 0, positions + size, positions)
    require_all(is_inside)
    return rows


@converts("gather")
def gather(x: Term, *indices: Term, attrs: list[int]) -> Term:
    merged, count = x, len(attrs)
    if count > 1:
        sizes = sizes_of(x)
        merged = reshaped(x, [product(x.writer, sizes[:count]), *sizes[count:]])
    return merged.apply("Gather", _rows(x, indices))


def _fitted(value: Term, shape: Term, rank: int) -> Term:
    """Broadcast an assigned value, which may have extra leading axes of size one, and flatten it."""
    if not value.rank:
        return flattened(value.apply("Expand", shape))
    return flattened(stretched(squeezed(value, range(value.rank - rank)), shape))


def _scattered(flat: Term, positions: Term, values: Term, reduction: str = "none") -> Term:
    wide = FACTS[flat.dtype].compute  # onnxruntime does not combine float16.
    return (
        flat.cast(wide)
        .apply("ScatterElements", positions, values.cast(wide), reduction=reduction)
        .cast(flat.dtype)
    )


@converts("update")
def update(x: Term, value: Term, *operands: Term, attrs: Sequence[int] = ()) -> Term:
    everywhere = reshaped(iota(count_of(x)), shape_of(x)).with_dims(x.shape)
    positions = index(everywhere, *operands, attrs=attrs)
    values = _fitted(value, shape_of(positions), x.rank - attrs.count(0) + attrs.count(1))
    return reshaped(_scattered(flattened(x), flattened(positions), values), shape_of(x))


@converts("scatter")
def scatter(x: Term, value: Term, *indices: Term, attrs: list[int]) -> Term:
    writer, rest = x.writer, sizes_of(x)[len(indices) :]
    rows, width = _rows(x, indices), product(writer, rest)
    shape = shape_of(rows).apply("Concat", writer.vector(rest), axis=0)
    values = _fitted(value, shape, max(each.rank for each in indices) + len(rest))
    positions = flattened(unsqueezed(flattened(rows), [1]) * width + iota(width))
    return reshaped(_combined(attrs[0], flattened(x), positions, values), shape_of(x))


def _combined(combiner: int, flat: Term, positions: Term, values: Term) -> Term:
    reduction = ("none", "add", "mul", "max", "min")[combiner]
    if reduction == "none":
        # ONNX leaves the order of writes open, so all writes to one place get the last one's value.
        last = _scattered(zeros(shape_of(flat), INT64), positions, iota(count_of(positions)), "max")
        return _scattered(flat, positions, values.apply("Gather", last.apply("Gather", positions)))
    if reduction in ("add", "mul"):
        return _scattered(widened(flat), positions, widened(values), reduction).cast(flat.dtype)
    result = from_ordered(_scattered(ordered(flat), positions, ordered(values), reduction), flat.dtype)
    if not flat.is_float:
        return result
    nans = _scattered(widened(is_nan(flat)), positions, widened(is_nan(values)), "add")
    return where(nans > 0, np.nan, result)


@converts("nonzero")
def nonzero(x: Term) -> Term:
    return x.cast(BOOL).apply("NonZero", dtype=INT64)


def _best(keys: Term, count: Term, largest: bool) -> Term:
    """`TopK` breaks ties by position."""
    writer = keys.writer
    values, positions = writer.fresh(keys.dtype), writer.fresh(INT64)
    writer.emit("TopK", [keys, writer.vector([count])], [values, positions], largest=int(largest))
    return positions


def _along_rows(x: Term, positions: Term) -> Term:
    return x.apply("GatherElements", positions, axis=-1)


def _ranking(x: Term, count: Term, largest: bool) -> Term:
    """Return the positions of the first `count` in a stable order, in which NaN is largest."""
    writer, sizes = x.writer, sizes_of(x)

    def with_nans() -> Term:
        by_number = _best(where(is_nan(x), 0, x), sizes[-1], largest)
        return _along_rows(by_number, _best(_along_rows(widened(is_nan(x)), by_number), count, largest))

    def of_elements() -> Term:
        if not x.is_float:
            return _best(ordered(x), count, largest)
        return writer.choose(any_of(is_nan(x)), with_nans, lambda: _best(x, count, largest))

    shape = [*sizes[:-1], count]
    return writer.choose(product(writer, shape) > 0, of_elements, lambda: zeros(writer.vector(shape), INT64))


@converts("argsort")
def argsort(x: Term) -> Term:
    return _ranking(x, size_of(x, -1), largest=False)


@converts("sort")
def sort(x: Term, ranks: Term | None = None) -> Term:
    return _along_rows(x, argsort(x))


@converts("top_k")
def top_k(x: Term, count: Term) -> list[Term]:
    x.writer.require((count >= 0) & (count <= size_of(x, -1)))
    positions = _ranking(x, count, largest=True)
    return [_along_rows(x, positions), positions]


def _sorts_before(a: Term, b: Term) -> Term:
    return less(a, b) | (is_nan(b) & ~is_nan(a))


@converts("searchsorted")
def searchsorted(table: Term, x: Term, *, attrs: list[int]) -> Term:
    def halve(_: Term, low: Term, high: Term) -> list[Term]:
        middle, is_open = (low + high) / 2, low < high
        entry = table.apply("Gather", where(is_open, middle, 0))
        is_beyond = is_open & (~_sorts_before(x, entry) if attrs[0] else _sorts_before(entry, x))
        low, high = where(is_beyond, middle + 1, low), where(is_beyond, high, middle)
        return [any_of(low < high), low, high]

    start, size = zeros(shape_of(x), INT64), count_of(table)
    return x.writer.loop(size > 0, [start, start + size], halve)[0]


@converts("repeat_indices")
def repeat_indices(counts: Term) -> Term:
    require_all(counts >= 0)
    ends = counts.apply("CumSum", counts.like(0))
    return searchsorted(ends, iota(counts.apply("ReduceSum", keepdims=0)), attrs=[1])


@converts("histogram")
def histogram(x: Term, edges: Term, weights: Term | None = None) -> Term:
    writer, count = x.writer, count_of(edges)
    padded = zeros(writer.vector([1]), x.dtype).apply("Concat", edges, axis=0)
    last = padded.apply("Gather", count)
    passed = searchsorted(edges, x, attrs=[1])
    is_last = passed.equals(count) & (x.equals(last) | is_nan(last))
    amounts = zeros(shape_of(x), INT64) + 1 if weights is None else weights
    writer.require(count_of(amounts).equals(count_of(x)))
    totals = zeros(writer.vector([count + 1]), amounts.dtype)
    return sliced(_scattered(totals, passed - widened(is_last), amounts, "add"), 0, 1, count)


@converts("reduce_segments")
def reduce_segments(x: Term, starts: Term, *, attrs: list[int]) -> Term:
    writer, size = x.writer, size_of(x, 0)
    require_all((starts >= 0) & (starts < size))
    stops = sliced(starts.apply("Concat", writer.vector([size]), axis=0), 0, 1, count_of(starts) + 1)
    others = where(stops > starts, stops - starts - 1, 0)  # How many rows follow the first of each segment.
    owners = repeat_indices(others)
    shifts = starts + 1 + others - others.apply("CumSum", size.like(0))
    rows = x.apply("Gather", iota(count_of(owners)) + shifts.apply("Gather", owners))
    firsts, width = x.apply("Gather", starts), product(writer, sizes_of(x)[1:])
    positions = flattened(unsqueezed(owners, [1]) * width + iota(width))
    return reshaped(_combined(attrs[0], flattened(firsts), positions, flattened(rows)), shape_of(firsts))
