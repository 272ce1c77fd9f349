"""What each element-wise ufunc computes, given values that already have its loop's dtypes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from branchwise._engine import Value, op_names
from branchwise.base.dtypes import BOOL, FLOAT64, INT64
from branchwise.core.context import current
from branchwise.numpy_api.common.surrogates import held, is_differentiated, substitute

# The element-wise ufuncs that are an op of the same name.
PRIMITIVES: dict[np.ufunc, str] = {
    ufunc: name
    for name in op_names()
    if isinstance(ufunc := vars(np).get(name), np.ufunc)  # `getattr` would import `np.fft`.
    and ufunc.signature is None
    and ufunc is not np.conjugate  # The op takes only complex numbers.
}
COMPOSED: dict[np.ufunc, Callable[..., Value | tuple[Value, ...]]] = {}
_Definition = TypeVar("_Definition", bound=Callable[..., Value | tuple[Value, ...]])


def op(name: str, *inputs: Value | float) -> Value:
    """Emit an element-wise op. Plain numbers take the dtype of the last value among the inputs."""
    trace = current()
    dtype = next(item.dtype for item in reversed(inputs) if isinstance(item, Value))
    return trace.emit(name, [x if isinstance(x, Value) else trace.constant(x, dtype) for x in inputs])


def _defines(*ufuncs: np.ufunc) -> Callable[[_Definition], _Definition]:
    def register(definition: _Definition) -> _Definition:
        COMPOSED.update(dict.fromkeys(ufuncs, definition))
        return definition

    return register


@_defines(np.positive)
def _same(x: Value) -> Value:
    return op("copy", x) if x.shape else x


@_defines(np.conjugate)
def _conjugate(x: Value) -> Value:
    return op("conjugate", x) if x.dtype.kind == "c" else _same(x)


@_defines(np.square)
def _square(x: Value) -> Value:
    return op("multiply", x, x)


@_defines(np.fabs)
def _fabs(x: Value) -> Value:
    return op("absolute", x)


def _logical(name: str, *inputs: Value) -> Value:
    return op(name, *(current().cast(x, BOOL) for x in inputs))


COMPOSED[np.logical_and] = functools.partial(_logical, "bitwise_and")
COMPOSED[np.logical_or] = functools.partial(_logical, "bitwise_or")
COMPOSED[np.logical_xor] = functools.partial(_logical, "bitwise_xor")
COMPOSED[np.logical_not] = functools.partial(_logical, "invert")


@_defines(np.divmod)
def _divmod(x: Value, y: Value) -> tuple[Value, Value]:
    return op("floor_divide", x, y), op("remainder", x, y)


@_defines(np.modf)
def _modf(x: Value) -> tuple[Value, Value]:
    whole = op("trunc", x)
    fraction = op("where", op("isinf", x), 0, op("subtract", x, whole))
    signed = op("copysign", fraction, x)
    return substitute(signed, fraction) if is_differentiated(x) else signed, whole


@_defines(np.deg2rad, np.radians)
def _radians(x: Value) -> Value:
    return op("multiply", x, math.pi / 180)


@_defines(np.rad2deg, np.degrees)
def _degrees(x: Value) -> Value:
    return op("multiply", x, 180 / math.pi)


@_defines(np.heaviside)
def _heaviside(x: Value, at_zero: Value) -> Value:
    step = op("where", op("isnan", x), x, current().cast(op("greater", x, 0), x.dtype))
    return op("where", op("equal", x, 0), at_zero, step)


@_defines(np.logaddexp2)
def _logaddexp2(x: Value, y: Value) -> Value:
    # Equal infinities have no difference, but are as far apart as any equal numbers.
    gap = op("where", op("equal", x, y), 0, op("absolute", op("subtract", x, y)))
    excess = op("multiply", op("log1p", op("exp2", op("negative", gap))), 1 / math.log(2))
    larger = op("maximum", x, y)
    result = op("add", larger, excess)
    if not is_differentiated(result):
        return result
    # The kinks of `maximum` and `absolute` cancel, but their second derivatives do not show it.
    offset = held(op("where", op("isfinite", larger), larger, 0))
    natural = op("logaddexp", *(op("multiply", op("subtract", side, offset), math.log(2)) for side in (x, y)))
    return substitute(result, op("add", op("multiply", natural, 1 / math.log(2)), offset))


@_defines(np.ldexp)
def _ldexp(x: Value, exponent: Value) -> Value:
    # No float64 survives three such steps. The longest goes last, so that no earlier one rounds.
    trace = current()
    remaining, steps = trace.cast(exponent, INT64), []
    for _ in range(3):
        steps.append(op("minimum", op("maximum", remaining, -1000), 1000))
        remaining = op("subtract", remaining, steps[-1])
    result = trace.cast(x, FLOAT64)
    for step in reversed(steps):
        result = op("multiply", result, op("exp2", trace.cast(step, FLOAT64)))
    return trace.cast(result, x.dtype)


@_defines(np.bitwise_count)
def _bitwise_count(x: Value) -> Value:
    trace = current()
    bits, size = _magnitude(x), x.dtype.itemsize
    ones = (256**size - 1) // 255  # A one in each byte.
    bits = op("subtract", bits, op("bitwise_and", op("right_shift", bits, 1), 0x55 * ones))
    upper = op("bitwise_and", op("right_shift", bits, 2), 0x33 * ones)
    bits = op("add", op("bitwise_and", bits, 0x33 * ones), upper)
    bits = op("bitwise_and", op("add", bits, op("right_shift", bits, 4)), 0x0F * ones)
    if size > 1:  # This adds up the bytes.
        bits = op("right_shift", op("multiply", bits, ones), 8 * (size - 1))
    return trace.cast(bits, np.dtype(np.uint8))


def _magnitude(x: Value) -> Value:
    """Return the absolute value in the unsigned dtype, which also holds that of the most negative number."""
    return current().cast(op("absolute", x), np.dtype(f"u{x.dtype.itemsize}"))


def _euclid(x: Value, y: Value) -> Value:
    """Return the greatest common divisors of unsigned integers, by one loop over all elements."""
    trace = current()

    def any_nonzero(value: Value) -> Value:
        return trace.emit("reduce_sum", (op("not_equal", value, 0),), (0, *range(len(value.shape))))

    initial = op("maximum", x, y), op("minimum", x, y)
    first_test = any_nonzero(initial[1])
    builder = trace.builder
    body = builder.new_region()
    builder.enter(body)
    shape = tuple(max(size, -1) for size in initial[0].shape)
    larger, smaller = (builder.carried(x.dtype, shape, False) for _ in initial)
    following = op("where", op("equal", smaller, 0), larger, smaller), op("remainder", larger, smaller)
    next_test = any_nonzero(following[1])
    builder.leave()
    return trace.stamp().loop(body, first_test, initial, next_test, following)[0]


@_defines(np.gcd)
def _gcd(x: Value, y: Value) -> Value:
    return current().cast(_euclid(_magnitude(x), _magnitude(y)), x.dtype)


@_defines(np.lcm)
def _lcm(x: Value, y: Value) -> Value:
    first, second = _magnitude(x), _magnitude(y)
    return current().cast(op("multiply", op("floor_divide", first, _euclid(first, second)), second), x.dtype)


def power_or_root(x: Value, exponent: Value) -> Value:
    """Raise to one power for all elements. At 0.5, minus zero and minus infinity get their square roots."""
    is_negative_root = op("bitwise_and", op("equal", exponent, 0.5), op("signbit", x))
    correction = op("where", op("equal", x, 0), -1, current().constant(math.nan, x.dtype))
    return op("multiply", op("power", x, exponent), op("where", is_negative_root, correction, 1))


def small_power(x: Value, exponent: int) -> Value:
    """Raise to a positive whole power by squaring."""
    if exponent == 1:
        return x
    squared = _square(small_power(x, exponent // 2))
    return op("multiply", squared, x) if exponent % 2 else squared
