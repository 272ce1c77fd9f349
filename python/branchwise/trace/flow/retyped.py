"""Scalars to which a join gave another type, such as a `total` that is `0` or a float32.

One is a plain scalar of the joined type, with a list of the *originals*: the types that it may really have.
Most operations give the same value either way, and then cost nothing. Any other is traced once for each
type. That needs flags which say what the type is, and joins carry those only once an attempt has asked.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from branchwise.base.dtypes import BOOL, DTYPE_CODES, FLOAT16, FLOAT64, INT64, DType
from branchwise.core import flags, numbers, scalar_schemas
from branchwise.core.context import Flag
from branchwise.core.hints import Retry
from branchwise.core.numbers import Number
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import Choice, alternatives
from branchwise.core.tensor import Numeric, Tensor
from branchwise.trace.flow import branches, leaves
from branchwise.trace.state.tracer import Tracer

_COMPARISONS = frozenset(
    function
    for name, ufunc in numbers.COMPARISONS.items()
    for function in (getattr(operator, name), getattr(np, ufunc))
)
_BITWISE = (operator.and_, operator.or_, operator.xor)
_NEVER_RAISING = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos, operator.abs)
_ALIKE_WHEN_COMPLEX = (operator.add, operator.sub, operator.mul, operator.neg, operator.eq, operator.ne)
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_SMALL = 2**24  # Whole numbers below this compare alike in every dtype but float16.
_SMALL_IN_FLOAT16 = 2**11
_MAX_RETYPED = 4  # Among one call's operands, since the cases multiply.


def is_retyped(value: object) -> TypeGuard[Numeric]:
    return (type(value) is Tensor or type(value) is Number) and bool(value.originals)


def plain(value: object) -> object:
    """Return a scalar as if the joined type were its own."""
    if not is_retyped(value):
        return value
    return numbers.number(value.value) if type(value) is Number else Tensor(value.value)


def require_flags(trace: Tracer) -> None:
    if not trace.hints.flags_originals:
        trace.hints.flags_originals = True
        raise Retry


def revealed(trace: Tracer, value: object) -> object:
    """Return a retyped scalar as a choice among its true types, and anything else as it is."""
    if type(value) is Choice and any(map(is_retyped, alternatives(value))):
        return flags.choice(
            trace, [each for flag, option in value.options for each in _cases(trace, flag, option)]
        )
    if not is_retyped(value):
        return value
    require_flags(trace)
    options = [(flag, _as_original(trace, value, schema)) for flag, schema in value.originals]
    return flags.choice(trace, [*options, (leaves.has_own_type(trace, value), plain(value))])


def _cases(trace: Tracer, flag: Flag, option: object) -> list[tuple[Flag, object]]:
    """Return the true types of one option of a choice."""
    true = revealed(trace, option)
    if type(true) is not Choice:
        return [(flag, true)]
    return [(flags.both(trace, flag, inner), value) for inner, value in true.options]


def _as_original(trace: Tracer, value: Numeric, schema: Scalar) -> object:
    if schema.constant is not None:
        return schema.constant
    restored = trace.cast(value.value, schema.dtype)
    return numbers.number(restored) if schema.is_weak else Tensor(restored)


def as_index(trace: Tracer, value: object) -> object:
    """Reveal a scalar that may be an integer although its joined type is not."""
    is_hidden = is_retyped(value) and value.dtype.kind not in "iu"
    return revealed(trace, value) if is_hidden else value


def is_mixed(value: object) -> bool:
    """Whether a scalar's type depends on the run."""
    if type(value) is not Choice:
        return is_retyped(value)
    return all(scalar_schemas.scalar_schema(option) for _, option in value.options)


def needs_care(values: Sequence[object]) -> bool:
    """Whether `apply` should run an operation on these."""
    if any(map(is_retyped, values)):
        return all(map(_schema_of, values))
    return Choice in map(type, values) and _common_float(values) is not None


def apply(
    trace: Tracer, function: Callable[..., object], values: Sequence[object], compute: Callable[..., object]
) -> object:
    """Return `compute(*values)`, which traces `function`: an operator, or a call that promotes alike."""
    if Choice in map(type, values):
        dtype = _common_float(values)
        assert dtype is not None
        return compute(*(cast(trace, value, dtype) if type(value) is Choice else value for value in values))
    outcomes = _outcomes(function, values)
    if outcomes is None:
        choices = [revealed(trace, value) for value in values]
        return branches.split_all(trace, choices, compute, Mode.WIDENING)
    result = compute(*map(plain, values))
    schema = scalar_schemas.scalar_schema(result)
    if schema is None:
        return result
    others = [(case, kind) for case, kind in outcomes if kind and not scalar_schemas.are_alike(kind, schema)]
    originals = []
    for original in scalar_schemas.distinct(kind for _, kind in others):
        cases = [case for case, kind in others if scalar_schemas.are_alike(kind, original)]
        originals.append((_flag_of_any(trace, values, cases), original))
    return leaves.with_originals(trace, schema, leaves.scalar_leaf(trace, schema, result), originals)


def cast(trace: Tracer, value: object, dtype: DType) -> Any:
    """Return a scalar of any type as a NumPy scalar of this one."""
    schema = Scalar(dtype, False)
    with np.errstate(all="ignore"):  # An option that this path never has may be a constant that does not fit.
        return branches.split(trace, value, lambda option: Tensor(leaves.scalar_leaf(trace, schema, option)))


def _schema_of(value: object) -> Scalar | None:
    """Return what decides how an operand promotes. An array does as its scalars do."""
    if isinstance(value, np.ndarray) or (type(value) is Tensor and value.is_array):
        return Scalar(value.dtype, False) if value.dtype in DTYPE_CODES else None
    schema = scalar_schemas.narrowest_schema(value)
    return Scalar(schema.dtype, False, value) if schema and isinstance(value, np.generic) else schema


def _promoted(schemas: Sequence[Scalar]) -> DType:
    return np.result_type(*(schema.type(0) for schema in schemas))


def _common_float(values: Sequence[object]) -> DType | None:
    """Return the inexact dtype to which an array brings a choice of scalars, whichever it is."""
    if not any(type(value) is Tensor and value.ndim for value in values):
        return None
    possible = []
    for value in values:
        if not (is_mixed(value) if type(value) is Choice else _schema_of(value)):
            return None
        options = alternatives(value)
        possible.append(
            [each for schema in map(_schema_of, options) if schema for each in (schema, *schema.originals)]
        )
    first, *others = map(_promoted, itertools.product(*possible))
    return first if first.kind in "fc" and all(other == first for other in others) else None


# For each operand, which of its originals it is, or `None` for its joined type.
_Case = tuple[int | None, ...]


def _outcomes(
    function: Callable[..., object], values: Sequence[object]
) -> list[tuple[_Case, Scalar | None]] | None:
    """Return the result's true type in each case, or `None` if the joined types may give another value."""
    if sum(map(is_retyped, values)) > _MAX_RETYPED:
        return None
    joined: list[Any] = list(map(_schema_of, values))
    is_pythons = getattr(function, "__module__", None) == "_operator"
    outcomes: list[tuple[_Case, Scalar | None]] = []
    _, *cases = itertools.product(*([None, *range(len(schema.originals))] for schema in joined))
    for case in cases:
        true = [
            schema if at is None else schema.originals[at] for schema, at in zip(joined, case, strict=True)
        ]
        if is_pythons and all(schema.is_weak for schema in true):
            outcome = _by_python(function, true, joined)
        elif is_pythons and _takes_float64(true) != _takes_float64(joined):
            outcome = None
        elif _is_same_in_numpy(function, true, joined):
            outcomes.append((case, None))
            continue
        else:
            outcome = None
        if not (outcome := _by_trial(function, true, joined) or outcome):
            return None
        outcomes.append((case, outcome))
    return outcomes


def _takes_float64(operands: list[Scalar]) -> bool:
    """Whether these are a Python complex and a NumPy float64, which its operators take for a float."""
    return [schema.type for schema in operands] == [complex, np.float64]


def _is_same_in_numpy(function: Callable[..., object], true: list[Scalar], joined: list[Scalar]) -> bool:
    dtypes = _promoted(true), _promoted(joined)
    if dtypes[0] == dtypes[1]:
        return True
    if function in (operator.truediv, np.divide):
        return all(dtype == FLOAT64 or dtype.kind in "biu" for dtype in dtypes)
    if function not in _COMPARISONS:
        return False
    if all(dtype.kind in "iu" for dtype in dtypes):
        return True
    pairs = zip(true, joined, strict=True)
    limit = _SMALL_IN_FLOAT16 if FLOAT16 in dtypes else _SMALL
    return all(not mine.is_weak if mine is theirs else _is_small(mine, limit) for mine, theirs in pairs)


def _is_small(schema: Scalar, limit: int) -> bool:
    value = schema.constant
    if value is None or schema.dtype.kind == "c":
        return False
    return bool(math.isinf(value) or (abs(value) < limit and value % 1 == 0))


def _by_python(function: Callable[..., object], true: list[Scalar], joined: list[Scalar]) -> Scalar | None:
    """Return the type of Python's result, if the joined types are sure to give its value."""
    dtype, pythons = _promoted(joined), _promoted(true)
    if dtype.kind == "c":
        has_real = any(schema.dtype.kind != "c" for schema in true)
        is_mixed = numbers.MIXES_REAL_AND_COMPLEX and (has_real or function is operator.mul)
        if dtype != pythons or is_mixed or function not in _ALIKE_WHEN_COMPLEX:
            return None
        return Scalar(BOOL if function in _COMPARISONS else dtype, True)
    if function in _COMPARISONS:
        is_exact = (
            dtype.kind != "f"
            or all(schema.is_weak for schema in joined)
            or all(
                theirs.dtype == dtype or scalar_schemas.is_exact_in(mine, dtype)
                for mine, theirs in zip(true, joined, strict=True)
            )
        )
        return Scalar(BOOL, True) if is_exact else None
    if dtype != pythons:
        return None
    if function in _BITWISE:
        return Scalar(dtype, True) if dtype.kind != "f" else None
    divisor = true[-1].constant
    cannot_raise = function in _DIVISIONS and divisor is not None and divisor > 0
    if dtype == FLOAT64 and (
        cannot_raise or function in _NEVER_RAISING or all(schema.is_weak for schema in joined)
    ):
        return Scalar(FLOAT64, True)
    return (
        Scalar(INT64, True) if dtype == INT64 and cannot_raise and function is not operator.truediv else None
    )


def _by_trial(function: Callable[..., object], true: list[Scalar], joined: list[Scalar]) -> Scalar | None:
    """Return the result as a schema if the operands are known, and give it in the joined types too."""
    if any(schema.constant is None for schema in true) or not _is_cheap(function, true):
        return None
    try:
        with np.errstate(all="ignore"):
            wanted = function(*(schema.constant for schema in true))
            got = function(*(theirs.type(mine.constant) for mine, theirs in zip(true, joined, strict=True)))
    except (ArithmeticError, TypeError, ValueError):
        return None
    schema, held = scalar_schemas.scalar_schema(wanted), scalar_schemas.scalar_schema(got)
    if schema is None or held is None:
        return None
    result = Scalar(schema.dtype, schema.is_weak, wanted)
    if not scalar_schemas.is_exact_in(result, held.dtype) or repr(held.type(wanted)) != repr(got):
        return None
    return result


def _is_cheap(function: Callable[..., object], true: list[Scalar]) -> bool:
    """Rule out a Python integer of countless digits."""
    return function not in (operator.pow, operator.lshift) or abs(true[-1].constant) <= 64


def _flag_of_any(trace: Tracer, values: Sequence[Any], cases: list[_Case]) -> Flag | None:
    if not trace.hints.flags_originals:
        return None
    found: Flag = False
    for case in cases:
        holds: Flag = True
        for value, at in zip(values, case, strict=True):
            flag = leaves.has_own_type(trace, value) if at is None else value.originals[at][0]
            holds = flags.both(trace, holds, flag)
        found = flags.either(trace, found, holds)
    return found
