"""Python's operators on tensors, and the hooks through which NumPy hands its calls to a tensor."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from branchwise.base.dtypes import BOOL
from branchwise.core import operands
from branchwise.core.context import current
from branchwise.core.numbers import SYMBOLS
from branchwise.core.tensor import METHODS, Tensor
from branchwise.numpy_api.arithmetic import foreign, ufuncs
from branchwise.numpy_api.arithmetic.matmul import matmul, matmul_in_place
from branchwise.numpy_api.common import as_tensor, convert, unsupported
from branchwise.numpy_api.common.elementwise import op
from branchwise.numpy_api.common.parameters import ArrayLike, Operand
from branchwise.numpy_api.common.registry import lookup, name_of

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "neg": np.negative,
    "pos": np.positive,
    "invert": np.invert,
    "abs": np.absolute,
}
_NOT_NUMBERS = frozenset({type(None), str, bytes})
_SEQUENCES = frozenset({list, tuple, str, bytes})
_SPECIAL = _NOT_NUMBERS | _SEQUENCES


def ufunc_of_operator(name: str) -> np.ufunc:
    """Return the ufunc that an array calls for a function of the `operator` module."""
    return np.matmul if name == "matmul" else _UFUNCS[name]


def apply_operator(name: str, a: object, b: object) -> Any:
    """Apply a binary function of the `operator` module, where an operand is an array or a NumPy scalar."""
    if name == "matmul" and a is not None and b is not None:
        return matmul(a, b)
    if type(a) in _SPECIAL or type(b) in _SPECIAL:
        result = _with_python_object(name, a, b)
        if result is not NotImplemented:
            return result
    a, b = convert.as_operand(a), convert.as_operand(b)
    if name == "pow" and (shortcut := _power_shortcut(a, b)):
        return ufuncs.apply(shortcut, a)
    ufunc = _UFUNCS[name]
    loop = ufuncs.resolve(ufunc, (ufuncs.kind_of(a), ufuncs.kind_of(b)))
    if name == "pow" and loop[0].kind == "f" and _is_scalar_power(a, b):
        ufunc = np.float_power  # C's `pow`, as in NumPy. It never takes a square root.
    if name == "mul" and loop[0].kind == "c" and _are_scalars(a, b):  # Only an array's product is fused.
        return Tensor(op("py_multiply", *(convert.value_as(current(), side, loop[0]) for side in (a, b))))
    return Tensor.of(ufuncs.compute(ufunc, (a, b), loop)[0])


def apply_in_place(name: str, a: object, b: object) -> Any:
    """Return the new binding of `a` after `a op= b`: an array is written to, and a scalar is replaced."""
    a = operands.lift(a)
    if not isinstance(a, Tensor) or not a.is_array:
        return apply_operator(name, a, b)
    if name == "matmul":
        return matmul_in_place(a, b)
    if type(b) in _NOT_NUMBERS:
        return _with_python_object(name, a, b)
    ufunc, items = _UFUNCS[name], [a, convert.as_operand(b)]
    if name == "pow" and (shortcut := _power_shortcut(*items)):
        ufunc, items = shortcut, [a]
    loop = ufuncs.resolve(ufunc, tuple(map(ufuncs.kind_of, items)), (a.dtype,))
    return ufuncs.deliver(ufuncs.compute(ufunc, items, loop)[0], a)


def apply_unary(name: str, a: ArrayLike) -> Tensor:
    """Apply `neg`, `pos`, `invert` or `abs` to an array or a NumPy scalar."""
    if name == "abs" and isinstance(a, Tensor) and a.dtype.kind == "c" and not a.is_array:
        return Tensor(op("hypot", op("real", a.value), op("imag", a.value)))
    return ufuncs.apply(_UFUNCS[name], a)


def _are_scalars(a: Operand, b: Operand) -> bool:
    return not any(type(side) is Tensor and side.is_array for side in (a, b))


def _is_scalar_power(base: Operand, exponent: Operand) -> bool:
    """Whether `**` is that of two scalars, and more than a few products."""
    if type(exponent) in (int, float) and exponent in ufuncs.POWERS_BY_SQUARING:
        return False
    return _are_scalars(base, exponent)


def _power_shortcut(base: Operand, exponent: Operand) -> np.ufunc | None:
    """Return the ufunc that an array's `**` uses in place of `power`. Dtypes and special values differ."""
    if type(base) is not Tensor or not base.is_array:
        return None
    if type(exponent) is int and exponent == 2:
        return np.square
    if base.dtype.kind in "fc" and isinstance(exponent, (int, float)):
        return {-1: np.reciprocal, 0.5: np.sqrt}.get(exponent)
    return None


def _with_python_object(name: str, a: object, b: object) -> object:
    """Handle `None`, strings and repeated sequences. The rest is `NotImplemented`, and means an array."""
    other, tensor = (a, as_tensor(b)) if type(a) in _SPECIAL else (b, as_tensor(a))
    if name == "mul" and type(other) in _SEQUENCES and not tensor.is_array:
        if tensor.dtype.kind not in "iu":
            raise TypeError(f"can't multiply sequence by non-int of type 'numpy.{tensor.dtype}'")
        return operator.mul(other, convert.fixed_index(tensor))
    if type(other) not in _NOT_NUMBERS:
        return NotImplemented
    if name not in ("eq", "ne"):
        example = np.ones((1,) * tensor.ndim, tensor.dtype)
        example = example if tensor.is_array else example[()]
        convert.ask_numpy(getattr(operator, name), *((other, example) if other is a else (example, other)))
        raise unsupported(f"`{SYMBOLS[name]}` between a tensor and a {type(other).__name__}")
    outcome = name == "ne"
    if not tensor.ndim:  # Whether the answer is Python's bool or NumPy's varies, so ask.
        zero = np.zeros((), tensor.dtype)
        return getattr(operator, name)(zero if tensor.is_array else zero[()], other)
    trace = current()
    value = trace.constant(outcome, BOOL)
    return Tensor.of(trace.emit("full", (value, *convert.size_values(tensor.shape))))


def _dispatch_function(function: object, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    implementation = lookup(function) or foreign.rule_for(function)
    if implementation is None:
        raise unsupported(f"`{name_of(function)}`")
    return implementation(*args, **kwargs)


def _dispatch_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    return _dispatch_function(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)


METHODS["__array_function__"] = _dispatch_function
METHODS["__array_ufunc__"] = _dispatch_ufunc
