"""Element-wise arithmetic, comparisons and bits, for arrays and for Python numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from branchwise.base.dtypes import DTYPES
from branchwise.onnx_export import basics
from branchwise.onnx_export.basics import INT64_MAX, INT64_MIN, is_finite, is_infinite, is_nan, where
from branchwise.onnx_export.table import CONVERTERS, converts
from branchwise.onnx_export.writer import BOOL, INT64, Term


@converts("add")
def add(a: Term, b: Term) -> Term:
    return a | b if a.dtype == BOOL else a + b


@converts("multiply")
def multiply(a: Term, b: Term) -> Term:
    return a & b if a.dtype == BOOL else a * b


@converts("divide")
def divide(a: Term, b: Term) -> Term:
    # onnxruntime rewrites `[1] / b * c` as `c / b`, which loses an axis, unless the quotient is negated.
    return -(-a / b) if set(a.shape) == {1} else a / b


@converts("chain")
def chain(a: Term, b: Term) -> Term:
    return where(a.equals(0) | b.equals(0), 0, a * b)


def _comparison(compare: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    return lambda a, b: compare(basics.widened(a), basics.widened(b)) if a.dtype == BOOL else compare(a, b)


less = _comparison(operator.lt)


@converts("maximum")
def maximum(a: Term, b: Term) -> Term:
    return where(less(b, a) | is_nan(a), a, b)


@converts("minimum")
def minimum(a: Term, b: Term) -> Term:
    return where(less(a, b) | is_nan(a), a, b)


COMBINERS = {1: add, 2: multiply, 3: maximum, 4: minimum}


@converts("signbit")
def signbit(x: Term) -> Term:
    return (x < 0) | (x.like(1) / x < 0)


@converts("copysign")
def copysign(a: Term, b: Term) -> Term:
    return abs(a) * where(signbit(b), a.like(-1), 1)


@converts("trunc")
def trunc(x: Term) -> Term:
    return where(x > 0, x.apply("Floor"), x.apply("Ceil")) if x.is_float else x


def _safe_divisor(b: Term) -> Term:
    """Replace the integers that can stop the process: zero, and -1 under the smallest number."""
    return where(b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0), 1, b)


@converts("fmod")
def fmod(a: Term, b: Term) -> Term:
    if a.is_float:
        return a.apply("Mod", b, fmod=1)
    divisor = _safe_divisor(b)
    # Negated first, since onnxruntime rewrites `1 / b * b` as `b / b` even for integers.
    return a + -(a / divisor) * divisor


def _rounds_up(rest: Term, b: Term) -> Term:
    """Whether the truncated quotient that left `rest` is above the floor."""
    return ~rest.equals(0) & ((rest < 0) ^ (b < 0))


@converts("remainder")
def remainder(a: Term, b: Term) -> Term:
    rest = fmod(a, b)
    return where(_rounds_up(rest, b), rest + b, rest)


@converts("floor_divide")
def floor_divide(a: Term, b: Term) -> Term:
    rest = fmod(a, b)
    excess = _rounds_up(rest, b).cast(a.dtype)
    if a.is_float:
        quotient = (a - rest) / b - excess
        floor = quotient.apply("Floor")
        return where(b.equals(0), a / b, where(quotient - floor > 0.5, floor + 1, floor))
    quotient = where(b.equals(0), 0, a / _safe_divisor(b) - excess)
    return where(b.equals(-1), -a, quotient) if a.dtype.kind == "i" else quotient


@converts("power", "float_power")
def power(a: Term, b: Term) -> Term:
    if a.is_float:
        return a.apply("Pow", b)
    # ONNX's integer power goes through floats, so square and multiply.
    ones = a.like(1).apply("Expand", basics.shape_of(a + b))
    basics.require_all(b * ones >= 0)

    def step(_: Term, result: Term, base: Term, exponent: Term) -> list[Term]:
        is_odd = (exponent & exponent.like(1)) > 0
        half = exponent / 2
        return [basics.any_of(half > 0), where(is_odd, result * base, result), base * base, half]

    return a.writer.loop(a.writer.constant(True), [ones, a * ones, b * ones], step)[0]


def _shifted(a: Term, b: Term, direction: str) -> Term:
    bits, count = a.cast(np.uint64), b.cast(np.uint64)
    is_small = count < 64
    result = bits.apply("BitShift", where(is_small, count, 0), direction=direction)
    return where(is_small, result, 0).cast(a.dtype)


@converts("left_shift")
def left_shift(a: Term, b: Term) -> Term:
    return _shifted(a, b, "LEFT")


@converts("right_shift")
def right_shift(a: Term, b: Term) -> Term:
    signs = -(a < 0).cast(a.dtype)
    return _shifted(a ^ signs, b, "RIGHT") ^ signs


@converts("sign")
def sign(x: Term) -> Term:
    return where(is_nan(x), x, x.apply("Sign"))


@converts("reciprocal")
def reciprocal(x: Term) -> Term:
    return x.like(1) / x if x.is_float else where(abs(x).equals(1), x, 0)


@converts("cast")
def cast(x: Term, *, attrs: list[int]) -> Term:
    return x.cast(DTYPES[attrs[0]])


CONVERTERS.update(
    subtract=operator.sub,
    negative=operator.neg,
    absolute=abs,
    invert=operator.invert,
    bitwise_and=operator.and_,
    bitwise_or=operator.or_,
    bitwise_xor=operator.xor,
    equal=Term.equals,
    not_equal=lambda a, b: ~a.equals(b),
    less=less,
    less_equal=_comparison(operator.le),
    greater=_comparison(operator.gt),
    greater_equal=_comparison(operator.ge),
    fmax=lambda a, b: where(less(b, a) | is_nan(b), a, b),
    fmin=lambda a, b: where(less(a, b) | is_nan(b), a, b),
    isnan=is_nan,
    isinf=is_infinite,
    isfinite=is_finite,
    floor=lambda x: x.apply("Floor") if x.is_float else x,
    ceil=lambda x: x.apply("Ceil") if x.is_float else x,
    rint=lambda x: x.apply("Round"),
    where=where,
)


def _unwrapped(result: Term, estimate: Term) -> Term:
    """Fail if an int64 has wrapped, which takes it far from the same result in floats."""
    result.writer.require(abs(estimate - result.cast(np.float64)) < 2.0**62)
    return result


def _checked(compute: Callable[..., Term]) -> Callable[..., Term]:
    return lambda *terms: _unwrapped(compute(*terms), compute(*(term.cast(np.float64) for term in terms)))


def _nonzero(divisor: Term) -> Term:
    divisor.writer.require(~divisor.equals(0))
    return divisor


@converts("py_floor_divide")
def py_floor_divide(a: Term, b: Term) -> Term:
    if not a.is_float:
        a.writer.require((a > INT64_MIN) | ~b.equals(-1))
    return floor_divide(a, _nonzero(b))


@converts("py_power")
def py_power(a: Term, b: Term) -> Term:
    if not a.is_float:
        return _checked(power)(a, b)
    result = power(a, b)
    a.writer.require(is_finite(result) | ~is_finite(a) | ~is_finite(b))
    return result


@converts("py_left_shift")
def py_left_shift(a: Term, b: Term) -> Term:
    result = left_shift(a, b)
    a.writer.require((b >= 0) & right_shift(result, b).equals(a))
    return result


@converts("py_right_shift")
def py_right_shift(a: Term, b: Term) -> Term:
    a.writer.require(b >= 0)
    return right_shift(a, b)


@converts("py_int")
def py_int(x: Term) -> Term:
    if x.is_float:
        x.writer.require((x >= INT64_MIN) & (x < -INT64_MIN))
    elif x.dtype == np.uint64:
        x.writer.require(x < -INT64_MIN)
    return x.cast(INT64)


@converts("narrow")
def narrow(x: Term, *, attrs: list[int]) -> Term:
    limits = np.iinfo(DTYPES[attrs[0]])
    x.writer.require((x >= limits.min) & (x <= min(limits.max, INT64_MAX)))
    return cast(x, attrs=attrs)


CONVERTERS.update(
    py_add=_checked(operator.add),
    py_subtract=_checked(operator.sub),
    py_multiply=_checked(operator.mul),
    py_negative=_checked(operator.neg),
    py_absolute=_checked(abs),
    py_divide=lambda a, b: a.cast(np.float64) / _nonzero(b).cast(np.float64),
    py_remainder=lambda a, b: remainder(a, _nonzero(b)),
)
