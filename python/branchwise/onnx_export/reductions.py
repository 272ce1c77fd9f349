"""Reductions, scans, products and layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from branchwise.onnx_export.arithmetic import COMBINERS, chain
from branchwise.onnx_export.basics import (
    count_of,
    from_ordered,
    iota,
    is_nan,
    ordered,
    product,
    reshaped,
    size_of,
    sizes_of,
    squeezed,
    transposed,
    unsqueezed,
    where,
    widened,
    zeros,
)
from branchwise.onnx_export.table import CONVERTERS, converts
from branchwise.onnx_export.writer import BOOL, INT64, Term


def _scan(combine: Callable[..., Term], axis: int, x: Term, *others: Term) -> Term:
    """Return `y` along an axis: `y[0] = x[0]`, and `y[i] = combine(y[i - 1], x[i], *others[i])`."""
    writer, sizes = x.writer, sizes_of(x)

    def step(trip: Term, previous: Term) -> list[Term]:
        rows = [term.apply("Gather", trip, axis=axis) for term in (x, *others)]
        result = where(trip.equals(0), rows[0], combine(previous, *rows))
        return [result, result]

    def run() -> Term:
        start = zeros(writer.vector([*sizes[:axis], *sizes[axis + 1 :]]), x.dtype)
        _, stacked = writer.repeat(sizes[axis], [start], step)
        return transposed(stacked, [*range(1, axis + 1), 0, *range(axis + 1, x.rank)])

    return writer.choose(product(writer, sizes) > 0, run, lambda: x)


@converts("accumulate")
def accumulate(x: Term, *, attrs: list[int]) -> Term:
    axis, combiner = attrs
    if combiner == 1:
        return widened(x).apply("CumSum", x.writer.integer(axis)).cast(x.dtype)
    return _scan(COMBINERS[combiner], axis, x)


@converts("recurrence")
def recurrence(factors: Term, terms: Term, *, attrs: list[int]) -> Term:
    return _scan(lambda previous, term, factor: term + chain(factor, previous), attrs[0], terms, factors)


def _as_columns(x: Term, axes: Sequence[int]) -> tuple[Term, Term, Term]:
    """Return a matrix whose first axis holds all of `axes`, and its two sizes."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    length, count = (product(x.writer, [size_of(x, axis) for axis in group]) for group in (axes, kept))
    return reshaped(transposed(widened(x), [*axes, *kept]), [length, count]), length, count


def _exact_sum(x: Term, axes: Sequence[int]) -> Term:
    columns, _, count = _as_columns(x, axes)
    padded = zeros(x.writer.vector([1, count]), INT64).apply("Concat", columns, axis=0)
    return padded.apply("CumSum", count.like(0)).apply("Gather", count.like(-1))


def _exact_product(x: Term, axes: Sequence[int]) -> Term:
    columns, length, count = _as_columns(x, axes)
    ones = zeros(x.writer.vector([count]), INT64) + 1
    return x.writer.repeat(length, [ones], lambda trip, total: [total * columns.apply("Gather", trip)])[0]


def _totals(op: str, exact: Callable[..., Term], x: Term, *, attrs: list[int]) -> Term:
    """onnxruntime reduces integers through floats, so `exact` does that."""
    keepdims, *axes = attrs
    if not axes:
        return x
    if x.is_float:
        # It also adds in sequence, which in float32 loses what pairwise sums keep.
        return x.cast(np.float64).apply(op, x.writer.vector(axes), keepdims=keepdims).cast(x.dtype)
    kept = [size_of(x, axis) for axis in range(x.rank) if axis not in axes]
    return unsqueezed(reshaped(exact(x, axes), kept), axes if keepdims else []).cast(x.dtype)


def _require_elements(x: Term, axes: Sequence[int]) -> None:
    for axis in axes:
        x.writer.require(size_of(x, axis) > 0)


def _has_nan(x: Term, axes: Sequence[int], keepdims: int) -> Term:
    return is_nan(x).cast(np.uint8).apply("ReduceMax", x.writer.vector(axes), keepdims=keepdims).cast(BOOL)


def _extreme(op: str, x: Term, *, attrs: list[int]) -> Term:
    keepdims, *axes = attrs
    if not axes:
        return x
    _require_elements(x, axes)
    result = from_ordered(ordered(x).apply(op, x.writer.vector(axes), keepdims=keepdims), x.dtype)
    return where(_has_nan(x, axes, keepdims), np.nan, result) if x.is_float else result


def _position(op: str, x: Term, *, attrs: list[int]) -> Term:
    _require_elements(x, attrs)
    found = ordered(x).apply(op, dtype=INT64, axis=attrs[0], keepdims=0)
    if not x.is_float:
        return found
    first_nan = is_nan(x).cast(np.uint8).apply("ArgMax", dtype=INT64, axis=attrs[0], keepdims=0)
    return where(_has_nan(x, attrs, 0), first_nan, found)


CONVERTERS.update(
    reduce_sum=functools.partial(_totals, "ReduceSum", _exact_sum),
    reduce_prod=functools.partial(_totals, "ReduceProd", _exact_product),
    reduce_max=functools.partial(_extreme, "ReduceMax"),
    reduce_min=functools.partial(_extreme, "ReduceMin"),
    argmax=functools.partial(_position, "ArgMax"),
    argmin=functools.partial(_position, "ArgMin"),
    softmax=lambda x: x.apply("Softmax", axis=-1),
)


@converts("log_softmax")
def log_softmax(x: Term) -> Term:
    # onnxruntime's own gives numbers for a float64 row that holds infinity.
    last = x.writer.vector([x.rank - 1])
    shifted = x - x.apply("ReduceMax", last)
    return shifted - shifted.apply("Exp").apply("ReduceSum", last).apply("Log")


@converts("layer_norm")
def layer_norm(x: Term, scale: Term, shift: Term, *, attrs: list[float]) -> Term:
    for vector in (scale, shift):
        x.writer.require(size_of(vector, 0).equals(size_of(x, -1)))
    if x.dtype == np.float32:
        return x.apply("LayerNormalization", scale, shift, epsilon=attrs[0])
    # The op's own epsilon and statistics are float32.
    last = x.writer.vector([x.rank - 1])
    centred = x - x.apply("ReduceMean", last)
    return centred / ((centred * centred).apply("ReduceMean", last) + attrs[0]).apply("Sqrt") * scale + shift


@converts("matmul")
def matmul(a: Term, b: Term) -> Term:
    left = unsqueezed(widened(a), [0] if a.rank == 1 else [])
    right = unsqueezed(widened(b), [1] if b.rank == 1 else [])
    added = [axis for axis, term in ((-2, a), (-1, b)) if term.rank == 1]
    if a.dtype == np.float64:
        # An extra axis keeps onnxruntime from folding a neighbouring factor into a float32 attribute.
        rank = max(a.rank, b.rank, 2) + 1
        left, right = unsqueezed(left, range(rank - max(a.rank, 2))), unsqueezed(right, [0])
        added.append(0)
    return squeezed(left.apply("MatMul", right), added).cast(a.dtype)


@converts("correlate")
def correlate(signal: Term, taps: Term, start: Term, count: Term) -> Term:
    """`Conv` takes only float32, and pads with zeros, which an infinity turns into NaN."""
    writer, length = signal.writer, count_of(signal)
    writer.require(count >= 0)
    samples = signal.apply("Concat", zeros(writer.vector([1]), signal.dtype), axis=0)
    firsts = iota(count) + start

    def add_tap(tap: Term, total: Term) -> list[Term]:
        places = firsts + tap
        is_inside = (places >= 0) & (places < length)
        terms = samples.apply("Gather", where(is_inside, places, length)) * taps.apply("Gather", tap)
        return [total + where(is_inside, terms, 0)]

    return writer.repeat(count_of(taps), [zeros(writer.vector([count]), signal.dtype)], add_tap)[0]


def _bit_values(x: Term, is_little: int) -> Term:
    return x.writer.constant(2 ** np.arange(8)[:: 1 if is_little else -1], np.int32)


@converts("pack_bits")
def pack_bits(x: Term, *, attrs: list[int]) -> Term:
    *others, length = sizes_of(x)
    count = (length + 7) / 8
    padding = zeros(x.writer.vector([*others, count * 8 - length]), np.int32)
    bits = x.cast(BOOL).cast(np.int32).apply("Concat", padding, axis=-1)
    terms = reshaped(bits, [*others, count, 8]) * _bit_values(x, attrs[0])
    return terms.apply("CumSum", count.like(-1)).apply("Gather", count.like(7), axis=x.rank).cast(np.uint8)


@converts("unpack_bits")
def unpack_bits(x: Term, *, attrs: list[int]) -> Term:
    *others, length = sizes_of(x)
    bits = unsqueezed(x.cast(np.int32), [x.rank]) & _bit_values(x, attrs[0])
    return reshaped((bits > 0).cast(np.uint8), [*others, length * 8])
