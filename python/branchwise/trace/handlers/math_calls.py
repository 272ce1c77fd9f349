"""The `math` module on traced scalars, with its exceptions."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from branchwise._engine import Value
from branchwise.base.dtypes import FLOAT64
from branchwise.core import numbers, operands
from branchwise.core.context import plainly
from branchwise.core.numbers import Boolean
from branchwise.core.registry import Handler, handler_for
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches
from branchwise.trace.handlers import builtin_calls
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import iterators
from branchwise.trace.state.tracer import Tracer

_OPS = {
    **{
        name: name
        for name in "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf".split()
    },
    **{f"a{name}": f"arc{name}" for name in "sin cos tan sinh cosh tanh".split()},
    **{name: name for name in ("hypot", "copysign", "fmod", "nextafter")},
    "erfc": "py_erfc",
    "fabs": "absolute",
    "atan2": "arctan2",
    "pow": "float_power",
}
_BINARY = ("hypot", "copysign", "fmod", "nextafter", "atan2", "pow")
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "pow")
_TOTAL = ("cbrt", "tanh", "erf", "erfc", "atan", "asinh", "fabs", "copysign", "atan2", "nextafter", "hypot")
_LOGARITHMS = ("log", "log2", "log10")
# Whether an input is outside the domain, which a NaN is not.
_OUTSIDE: dict[str, Callable[[Any], Boolean]] = {
    **dict.fromkeys(_LOGARITHMS, lambda x: x <= 0.0),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: abs(x) == math.inf),
    **dict.fromkeys(("asin", "acos"), lambda x: abs(x) > 1.0),
    "sqrt": lambda x: x < 0.0,
    "log1p": lambda x: x <= -1.0,
    "acosh": lambda x: x < 1.0,
    "atanh": lambda x: abs(x) >= 1.0,
}
# What Python says that each expects, since 3.14.
_DOMAINS = {
    **dict.fromkeys(_LOGARITHMS, "a positive input"),
    **dict.fromkeys(("sin", "cos", "tan"), "a finite input"),
    **dict.fromkeys(("asin", "acos"), "a number in range from -1 up to 1"),
    "sqrt": "a nonnegative input",
    "log1p": "argument value > -1",
    "acosh": "argument value not less than 1",
    "atanh": "a number between -1 and 1",
    **dict.fromkeys(("gamma", "lgamma"), "a noninteger or positive integer"),
}


def _define(name: str, counts: tuple[int, ...]) -> Callable[[Handler], Handler]:
    """Register a handler that takes the graph's scalars, for calls with a traced argument."""
    function = getattr(math, name)

    def register(compute: Handler) -> Handler:
        @handler_for(function)
        def handler(trace: Tracer, /, *args: object, **kwargs: object) -> object:
            def run(*options: object) -> object:
                options = tuple(map(operands.lift, options))
                is_traced = any(map(builtin_calls.is_traced_scalar, options))
                if not is_traced or len(options) not in counts or (kwargs and name != "isclose"):
                    return opaque.call(trace, function, options, kwargs)
                values = [_scalar(trace, option) for option in options]
                if name in _LOGARITHMS:  # These treat only Python's integers as such.
                    pairs = zip(options, values, strict=True)
                    values = [trace.cast(v, FLOAT64) if type(option) is Tensor else v for option, v in pairs]
                return compute(trace, *values, **kwargs)

            return branches.split_all(trace, args, run)

        return compute

    return register


def _scalar(trace: Tracer, value: object) -> Value:
    if builtin_calls.is_traced_scalar(value):
        return builtin_calls.scalar_value(trace, value)
    return trace.constant(plainly(math.ldexp, value, 0), FLOAT64)


def _is(trace: Tracer, op: str, value: Value) -> Any:
    return numbers.number(trace.emit(op, (value,)))


def _domain_error(trace: Tracer, name: str, value: Value) -> tuple[str, *tuple[object, ...]]:
    """Return the running Python's message, and the values for its fields."""
    if sys.version_info < (3, 14) or name not in _DOMAINS:
        return ("math domain error",)
    if name in _LOGARITHMS and value.dtype.kind != "f":
        return (f"expected {_DOMAINS[name]}",)
    return f"expected {_DOMAINS[name]}, got {{}}", _float(trace, value)


def _negated(trace: Tracer, test: Boolean) -> Boolean:
    return not test if isinstance(test, bool) else _is(trace, "invert", test.value)


def _is_new(trace: Tracer, op: str, result: Value, inputs: list[Value]) -> Any:
    """Whether the result is NaN or infinite, by `op`, although no input is."""
    is_new = _is(trace, op, result)
    for value in inputs:
        is_new &= _negated(trace, _is(trace, op, value))
    return is_new


def _checked(name: str, op: str, trace: Tracer, *values: Value) -> Any:
    """Apply an op to floats, and raise where `math` would not return its NaN or infinity."""
    inputs = [trace.cast(value, FLOAT64) for value in values]
    result = trace.emit(op, inputs)
    if name in _TOTAL:
        return numbers.number(result)
    x = numbers.number(inputs[0])
    if name in _OUTSIDE:
        operands.check(_negated(trace, _OUTSIDE[name](x)), ValueError, *_domain_error(trace, name, values[0]))
        return numbers.number(result)
    is_infinite = _is_new(trace, "isinf", result, inputs)
    if name in _BINARY:
        is_invalid = _is_new(trace, "isnan", result, inputs) | (is_infinite & (x == 0))
        operands.check(_negated(trace, is_invalid), ValueError, *_domain_error(trace, name, values[0]))
    if name in _OVERFLOWING:
        operands.check(_negated(trace, is_infinite), OverflowError, "math range error")
    return numbers.number(result)


def _whole(op: str, trace: Tracer, value: Value) -> object:
    return _is(trace, "py_int", trace.emit(op, (value,)) if value.dtype.kind == "f" else value)


def _scaled(factor: float, trace: Tracer, value: Value) -> object:
    return _float(trace, value) * factor


def _classify(op: str, trace: Tracer, value: Value) -> object:
    return _is(trace, op, trace.cast(value, FLOAT64))


for _name, _op in _OPS.items():
    _define(_name, (2,) if _name in _BINARY else (1,))(partial(_checked, _name, _op))
for _name in ("floor", "ceil", "trunc"):
    _define(_name, (1,))(partial(_whole, _name))
for _name in ("isnan", "isinf", "isfinite"):
    _define(_name, (1,))(partial(_classify, _name))
_define("degrees", (1,))(partial(_scaled, 180 / math.pi))
_define("radians", (1,))(partial(_scaled, math.pi / 180))


def _float(trace: Tracer, value: Value) -> Any:
    return numbers.number(trace.cast(value, FLOAT64))


@_define("log", (1, 2))
def _log(trace: Tracer, value: Value, base: Value | None = None) -> object:
    result = _checked("log", "log", trace, value)
    return result if base is None else result / _checked("log", "log", trace, base)


def _gamma(name: str, trace: Tracer, value: Value) -> object:
    x = _float(trace, value)
    is_pole = (x <= 0) & (x == _is(trace, "floor", numbers.value_of(trace, x)))
    if name == "lgamma":
        is_pole &= x > -math.inf
    operands.check(is_pole == False, ValueError, *_domain_error(trace, name, value))  # noqa: E712
    result = _is(trace, f"py_{name}", numbers.value_of(trace, x))
    operands.check((abs(result) != math.inf) | (abs(x) == math.inf), OverflowError, "math range error")
    return result


for _name in ("gamma", "lgamma"):
    _define(_name, (1,))(partial(_gamma, _name))


def _fma(trace: Tracer, *values: Value) -> object:
    inputs = [_float(trace, value) for value in values]
    result = numbers.number(trace.emit("py_fma", [numbers.value_of(trace, x) for x in inputs]))
    has_nan: Boolean = False
    is_unbounded: Boolean = False
    for x in inputs:
        has_nan |= x != x
        is_unbounded |= abs(x) == math.inf
    operands.check((result == result) | has_nan, ValueError, "invalid operation in fma")
    operands.check((abs(result) != math.inf) | is_unbounded, OverflowError, "overflow in fma")
    return result


if hasattr(math, "fma"):  # New in Python 3.13.
    _define("fma", (3,))(_fma)


@_define("isclose", (2,))
def _isclose(
    trace: Tracer, first: Value, second: Value, *, rel_tol: object = 1e-9, abs_tol: object = 0.0
) -> object:
    relative, absolute = (_float(trace, _scalar(trace, tolerance)) for tolerance in (rel_tol, abs_tol))
    operands.check((relative >= 0) & (absolute >= 0), ValueError, "tolerances must be non-negative")
    a, b = _float(trace, first), _float(trace, second)
    gap = abs(a - b)
    is_near = (gap <= abs(relative * a)) | (gap <= abs(relative * b)) | (gap <= absolute)
    return (a == b) | (is_near & (abs(a) < math.inf) & (abs(b) < math.inf))


@handler_for(math.prod)
def _prod(trace: Tracer, iterable: object, /, *, start: object = 1) -> object:
    return iterators.total(trace, iterable, "the product", "mul", start)
