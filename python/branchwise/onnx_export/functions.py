"""Transcendental functions. ONNX lacks some, and onnxruntime has others for float32 only."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from branchwise.onnx_export.arithmetic import copysign, maximum, minimum, signbit
from branchwise.onnx_export.basics import clip, is_finite, is_infinite, where
from branchwise.onnx_export.table import CONVERTERS, converts
from branchwise.onnx_export.writer import Term

_LOG_2 = math.log(2)
_HUGE = 1e9  # From here on, one is nothing beside the square.


def _onnx_op(op: str) -> Callable[[Term], Term]:
    return lambda x: x.apply(op)


exp, log, sqrt, sin, cos, tanh = map(_onnx_op, ("Exp", "Log", "Sqrt", "Sin", "Cos", "Tanh"))


def _logarithm(x: Term, base: int) -> Term:
    """Be exact for powers of the base, since callers round the result."""
    result = log(x) / math.log(base)
    whole = result.apply("Round")
    return where(x.like(base).apply("Pow", whole).equals(x), whole, result)


@converts("log1p")
def log1p(x: Term) -> Term:
    # The quotient undoes the rounding of the sum.
    total = x + 1
    return where(total.equals(1) | x.equals(np.inf), x, log(total) * (x / (total - 1)))


@converts("expm1")
def expm1(x: Term) -> Term:
    grown = exp(x)
    return where(abs(x) < 0.5, tanh(x * 0.5) * (grown + 1), grown - 1)


@converts("logaddexp")
def logaddexp(a: Term, b: Term) -> Term:
    return where(a.equals(b), a + _LOG_2, maximum(a, b) + log1p(exp(-abs(a - b))))


@converts("hypot")
def hypot(a: Term, b: Term) -> Term:
    large = maximum(abs(a), abs(b))
    ratio = where(large.equals(0), 0, minimum(abs(a), abs(b)) / large)
    return where(is_infinite(a) | is_infinite(b), np.inf, large * sqrt(ratio * ratio + 1))


@converts("cbrt")
def cbrt(x: Term) -> Term:
    root = copysign(abs(x).apply("Pow", x.like(1 / 3)), x)
    return where(is_finite(x) & ~x.equals(0), root - (root - x / (root * root)) / 3, x)


@converts("arctan2")
def arctan2(y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    slope = where(rise.equals(run), (rise > 0).cast(y.dtype), minimum(rise, run) / maximum(rise, run))
    angle = slope.cast(np.float32).apply("Atan").cast(y.dtype)
    if y.dtype == np.float64:  # Add the tangent of what is left, which is tiny.
        sine, cosine = sin(angle), cos(angle)
        angle = angle + (slope * cosine - sine) / (cosine + slope * sine)
    angle = where(rise > run, y.like(math.pi / 2) - angle, angle)
    return copysign(where(signbit(x), y.like(math.pi) - angle, angle), y)


def _other_leg(x: Term) -> Term:
    return sqrt((x.like(1) - x) * (x + 1))


@converts("cosh")
def cosh(x: Term) -> Term:
    root = exp(abs(x) * 0.5)  # The whole exponential overflows before the result does.
    return root * 0.5 * root + exp(-abs(x)) * 0.5


@converts("arcsinh")
def arcsinh(x: Term) -> Term:
    size, square = abs(x), x * x
    return copysign(where(size > _HUGE, log(size) + _LOG_2, log1p(size + square / (sqrt(square + 1) + 1))), x)


@converts("arccosh")
def arccosh(x: Term) -> Term:
    excess = x - 1
    return where(x > _HUGE, log(x) + _LOG_2, log1p(excess + sqrt(excess) * sqrt(x + 1)))


@converts("erf")
def erf(x: Term) -> Term:
    if x.dtype == np.float32:
        return x.apply("Erf")
    # erf(x) = 2x / sqrt(pi) * exp(-x^2) * (1 + 2x^2/3 * (1 + 2x^2/5 * ...)), and is 1 beyond 6.
    terms = 110
    x = clip(x, -6, 6)
    square = x * x

    def step(trip: Term, total: Term) -> list[Term]:
        return [total * square / (x.like(terms + 0.5) - trip.cast(x.dtype)) + 1]

    (series,) = x.writer.repeat(x.writer.integer(terms), [square * 0], step)
    return clip(x * (2 / math.sqrt(math.pi)) * exp(-square) * series, -1, 1)


@converts("sigmoid")
def sigmoid(x: Term) -> Term:
    # onnxruntime's own has no relative accuracy near zero, which a logarithm would show.
    return x.like(1) / (exp(-x) + 1)


def _above_minus_infinity(x: Term) -> Term:
    """Keep a GELU from multiplying infinity by zero."""
    return x.apply("Max", x.like(-100))


@converts("gelu")
def gelu(x: Term) -> Term:
    x = _above_minus_infinity(x)
    return x * (erf(x / math.sqrt(2)) + 1) * 0.5


@converts("gelu_tanh")
def gelu_tanh(x: Term) -> Term:
    x = _above_minus_infinity(x)
    return x * sigmoid((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))


CONVERTERS.update(
    exp=exp,
    log=log,
    sqrt=sqrt,
    sin=sin,
    cos=cos,
    tanh=tanh,
    exp2=lambda x: x.like(2).apply("Pow", x),
    log2=lambda x: _logarithm(x, 2),
    log10=lambda x: _logarithm(x, 10),
    tan=lambda x: sin(x) / cos(x),
    arctan=lambda x: arctan2(x, x.like(1)),
    arcsin=lambda x: arctan2(x, _other_leg(x)),
    arccos=lambda x: arctan2(_other_leg(x), x),
    sinh=lambda x: tanh(x) * cosh(x),
    arctanh=lambda x: (log1p(x) - log1p(-x)) * 0.5,
)
