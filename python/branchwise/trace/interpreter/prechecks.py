"""Explicit tests before the ops that most often fail, where an `except` or a `finally` awaits the error.

A test is a branch that raises, which those clauses can follow. It costs far less than an attempt of the op.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from typing import Any

import numpy as np

from branchwise import numpy_api
from branchwise.core import numbers, operands
from branchwise.core.numbers import PythonNumber
from branchwise.core.schemas import Mode
from branchwise.core.tensor import Tensor
from branchwise.polyfills import complex_math
from branchwise.trace.flow import branches, op_errors
from branchwise.trace.objects import iterators
from branchwise.trace.state.tracer import Tracer

_DIVISIONS = ("truediv", "floordiv", "mod")
_RECOVERIES = {
    "mul": complex_math.recovered_product,
    "truediv": complex_math.recovered_quotient,
    "pow": complex_math.recovered_power,
}


def _is_awaited(trace: Tracer, kind: type[Exception]) -> bool:
    return any(catcher.catches(kind) for catcher in trace.catchers)


def arithmetic(trace: Tracer, name: str, left: PythonNumber, right: PythonNumber) -> object:
    """Do what `numbers.binary` does."""
    kinds = numbers.type_of(left), numbers.type_of(right)
    if not numbers.MIXES_REAL_AND_COMPLEX or complex not in kinds or name not in _RECOVERIES:
        return _checked(trace, name, left, right)
    if name == "truediv" and kinds[0] is not complex:
        return trace.call(complex_math.real_over_complex, (left * 1.0, right), {})
    result = _checked(trace, name, left, right)
    if name != "pow" and kinds != (complex, complex):
        return result
    return trace.call(_RECOVERIES[name], (left, right, result), {})


def _checked(trace: Tracer, name: str, left: PythonNumber, right: PythonNumber) -> object:
    if name == "pow":
        return _power(trace, left, right)
    if name not in _DIVISIONS or not _is_awaited(trace, ZeroDivisionError):
        return numbers.binary(name, left, right)
    try:
        getattr(operator, name)(iterators.example_of(left), numbers.type_of(right)(0))
    except ZeroDivisionError as error:
        message = str(error)
    except TypeError:
        return numbers.binary(name, left, right)  # Raises.
    operands.check(right != 0, ZeroDivisionError, message)
    with op_errors.ruled_out(trace, ZeroDivisionError):
        return numbers.binary(name, left, right)


def _power(trace: Tracer, base: Any, exponent: Any) -> object:
    """Return `base ** exponent`. Its type is tested only once that is known to matter: it is seldom so."""
    usual = functools.partial(numbers.binary, "pow", base, exponent)
    kinds = numbers.type_of(base), numbers.type_of(exponent)
    if complex in kinds:
        return usual()
    is_expected = kinds[1] is float and type(base) is not numbers.Number and base < 0
    if not (trace.hints.branches_powers or is_expected) or (float in kinds and kinds[1] is not float):
        return usual()
    if kinds[1] is float:
        differs = (base < 0) & (base > -math.inf) & (exponent % 1 > 0)
        other = functools.partial(numbers.binary, "pow", numbers.from_parts(base, 0), exponent)
    else:
        differs, other = exponent < 0, functools.partial(numbers.binary, "pow", base * 1.0, exponent)
    return branches.cond(trace, trace.truth(differs), other, usual, Mode.EXACT)


def _is_integer(part: object) -> bool:
    return operands.is_numeric(part) and np.asarray(iterators.example_of(part)).dtype.kind == "i"


def indexing(trace: Tracer, array: Tensor, key: object) -> contextlib.AbstractContextManager[None]:
    """Test the bounds of a key made of integers and slices. Use the key inside the returned context."""
    parts = key if type(key) is tuple else (key,)
    if not _is_awaited(trace, IndexError) or len(parts) > array.ndim:
        return contextlib.nullcontext()
    if not all(type(part) is slice or _is_integer(part) for part in parts):
        return contextlib.nullcontext()
    for axis, (part, size) in enumerate(zip(parts, array.shape, strict=False)):
        if type(part) is not slice:
            index = numpy_api.as_index(part)
            message = "index {} is out of bounds for axis {} with size {}"
            operands.check((index < size) & (index >= -size), IndexError, message, index, axis, size)
    return op_errors.ruled_out(trace, IndexError)
