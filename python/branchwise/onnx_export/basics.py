"""Small compositions that all converters use. They work for every dtype, which few ONNX kernels do."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from branchwise.onnx_export.writer import BOOL, INT64, Operand, Term, Writer, element_type

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def widened(x: Term) -> Term:
    """Make an integer or a bool an int64. Sums and products wrap to the same low bits there."""
    return x if x.is_float else x.cast(INT64)


def ordered(x: Term) -> Term:
    """Like `widened`, but keep the order of uint64."""
    return widened(x) + INT64_MIN if x.dtype == np.uint64 else widened(x)


def from_ordered(x: Term, dtype: DTypeLike) -> Term:
    return (x - INT64_MIN if dtype == np.uint64 else x).cast(dtype)


def where(test: Term, a: Operand, b: Operand) -> Term:
    """One of `a` and `b` may be a number. onnxruntime keeps the sign of a zero only in `b`."""
    model = a if isinstance(a, Term) else b
    assert isinstance(model, Term)
    sides = [widened(model.like(side)) for side in (a, b)]
    return test.apply("Where", *sides, dtype=sides[0].dtype).cast(model.dtype)


def clip(x: Term, low: Operand, high: Operand) -> Term:
    return where(x < low, low, where(x > high, high, x))


def is_nan(x: Term) -> Term:
    return x.apply("IsNaN", dtype=BOOL) if x.is_float else ~x.equals(x)


def is_infinite(x: Term) -> Term:
    return abs(x).equals(np.inf) if x.is_float else ~x.equals(x)


def is_finite(x: Term) -> Term:
    return abs(x) < np.inf if x.is_float else x.equals(x)


def any_of(tests: Term) -> Term:
    return flattened(tests).cast(np.uint8).apply("ReduceMax", keepdims=0) > 0


def require_all(tests: Term) -> None:
    tests.writer.require(tests if tests.known is not None else ~any_of(~tests))


def shape_of(x: Term) -> Term:
    if x.dims is not None and all(size >= 0 for size in x.dims):
        return x.writer.vector(x.dims)
    return x.apply("Shape", dtype=INT64)


def size_of(x: Term, axis: int) -> Term:
    if x.dims is not None and x.dims[axis] >= 0:
        return x.writer.integer(x.dims[axis])
    return shape_of(x).apply("Gather", x.writer.integer(axis))


def sizes_of(x: Term) -> list[Term]:
    return [size_of(x, axis) for axis in range(x.rank)]


def count_of(x: Term) -> Term:
    return x.apply("Size", dtype=INT64)


def product(writer: Writer, sizes: Sequence[Term]) -> Term:
    return functools.reduce(operator.mul, sizes) if sizes else writer.integer(1)


def reshaped(x: Term, shape: Term | Sequence[Term | int]) -> Term:
    return x.apply("Reshape", shape if isinstance(shape, Term) else x.writer.vector(shape), allowzero=1)


def flattened(x: Term) -> Term:
    return x.apply("Reshape", x.writer.vector([-1]))


def unsqueezed(x: Term, axes: Sequence[int]) -> Term:
    return x.apply("Unsqueeze", x.writer.vector(axes)) if axes else x


def squeezed(x: Term, axes: Sequence[int]) -> Term:
    return x.apply("Squeeze", x.writer.vector(axes)) if axes else x


def transposed(x: Term, order: Sequence[int]) -> Term:
    return x if list(order) == sorted(order) else x.apply("Transpose", perm=list(order))


def sliced(x: Term, axis: int, start: Term | int, stop: Term | int, step: Term | int = 1) -> Term:
    """`step` is positive."""
    return x.apply("Slice", *(x.writer.vector([item]) for item in (start, stop, axis, step)))


def expanded(x: Term, shape: Term) -> Term:
    # Without the extra axis, onnxruntime drops an `Expand` from size one to size zero as useless.
    return squeezed(x.apply("Expand", x.writer.vector([1]).apply("Concat", shape, axis=0)), [0])


def stretched(x: Term, shape: Term) -> Term:
    """Broadcast one way only, as NumPy does in an assignment."""
    result = expanded(x, shape)
    require_all(shape_of(result).equals(shape))
    return result


def zeros(shape: Term, dtype: DTypeLike) -> Term:
    return shape.writer.constant(0, dtype).apply("Expand", shape)


def iota(size: Term) -> Term:
    return size.like(0).apply("Range", size, size.like(1))


def empty_list(writer: Writer, dtype: DTypeLike) -> Term:
    result = writer.fresh(dtype, is_list=True)
    writer.emit("SequenceEmpty", [], [result], dtype=element_type(dtype))
    return result
