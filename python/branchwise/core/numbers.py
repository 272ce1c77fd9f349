"""Python numbers that are known only at run time."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeAlias, final

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType
from branchwise.core import flags
from branchwise.core.context import Flag, Trace, current, leaked, plainly, refuse, running
from branchwise.core.symbolic import Symbolic

NUMBER_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
NUMBER_TYPES: dict[DType, type] = {dtype: kind for kind, dtype in NUMBER_DTYPES.items()}
INT64_RANGE = range(-(2**63), 2**63)

COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_BITWISE = {"and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor"}
_ARITHMETIC = {
    "truediv": "py_divide",
    "floordiv": "py_floor_divide",
    "mod": "py_remainder",
    "pow": "py_power",
}
_FLOAT_OPS = {"add": "add", "sub": "subtract", "mul": "multiply", **_ARITHMETIC, **COMPARISONS}
_INT_OPS = {
    "add": "py_add",
    "sub": "py_subtract",
    "mul": "py_multiply",
    "lshift": "py_left_shift",
    "rshift": "py_right_shift",
    **_ARITHMETIC,
    **_BITWISE,
    **COMPARISONS,
}
_WRAPPING = {"add": "add", "sub": "subtract", "mul": "multiply", "lshift": "left_shift", **_BITWISE}
_WIDE_MASK = 2**32  # A sum under a narrower one is an index, whose range the loop compiler should know.
_MOST_WRAPPED = 32  # Ops before one mask.
_COMPLEX_OPS = {
    "add": "add",
    "sub": "subtract",
    "mul": "py_multiply",
    "truediv": "py_divide",
    "pow": "py_power",
}
# Whether a real operand stays real beside a complex one, which shows at infinities and signed zeros.
MIXES_REAL_AND_COMPLEX = sys.version_info >= (3, 14)

SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "** or pow()",
    "matmul": "@",
    "lshift": "<<",
    "rshift": ">>",
    "and_": "&",
    "or_": "|",
    "xor": "^",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}


def _operator(name: str, *, reflected: bool = False) -> Callable[[Number, object], Any]:
    def method(self: Number, other: object) -> Any:
        if not is_number(other):
            return NotImplemented
        return binary(name, other, self) if reflected else binary(name, self, other)

    return method


class Recipe(NamedTuple):
    """How to find the low bits of an integer that may outgrow int64."""

    op: str  # One that wraps around.
    left: object
    right: object
    is_sum: (
        bool  # Whether it has no product or shift, and so outgrows only operands that are nearly too large.
    )


@final
class Number(Symbolic):
    """A `bool`, `int`, `float` or `complex`: it promotes weakly and keeps Python's arithmetic."""

    __slots__ = ("_value", "born", "originals", "recipe", "site", "trace")
    description = "this number"

    def __init__(self, value: Value) -> None:
        self._value = value
        self.trace = trace = current()
        self.born = trace.clock
        self.site = trace.site
        self.originals: tuple[tuple[Any, Any], ...] = ()  # See `trace/flow/retyped.py`.
        self.recipe: Recipe | None = None

    @property
    def value(self) -> Value:
        if self.trace is not running.trace or not self.trace.builder.is_visible(self._value):
            raise leaked(self.site)
        return self._value

    @property
    def latest(self) -> Value:
        """The same, unchecked: for labels alone."""
        return self._value

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def type(self) -> type:
        return NUMBER_TYPES[self._value.dtype]

    def __repr__(self) -> str:
        return f"<run-time {self.type.__name__}>"

    def __index__(self) -> NoReturn:
        raise self.refusal("this use")

    __float__ = __index__
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__, __rand__ = _operator("and_"), _operator("and_", reflected=True)
    __or__, __ror__ = _operator("or_"), _operator("or_", reflected=True)
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __hash__ = Symbolic.__hash__

    def __neg__(self) -> Any:
        return unary("neg", self)

    def __abs__(self) -> Any:
        return unary("abs", self)


# Each may be real, or known only at run time.
Boolean: TypeAlias = bool | Number
Integer: TypeAlias = int | Number
PythonNumber: TypeAlias = int | float | Number


def number(value: Value | bool) -> Any:
    """Wrap a scalar of the graph, of one of `NUMBER_DTYPES`. A constant becomes a real Python number."""
    if isinstance(value, bool):
        return value
    return value.constant().item() if value.is_constant else Number(value)


def integer(value: Value) -> Integer:
    return int(value.constant()) if value.is_constant else Number(value)


def boolean(flag: Flag) -> Boolean:
    if isinstance(flag, bool):
        return flag
    return bool(flag.constant()) if flag.is_constant else Number(flag)


def is_number(value: object) -> bool:
    return type(value) is Number or type(value) in NUMBER_DTYPES


def type_of(value: object) -> type:
    return value.type if type(value) is Number else type(value)


def value_of(trace: Trace, operand: object, dtype: DType | None = None) -> Value:
    """Return a Python number, real or not, as a scalar of the graph."""
    if type(operand) is Number:
        return trace.cast(operand.value, dtype or operand.dtype)
    dtype = dtype or NUMBER_DTYPES[type(operand)]
    if dtype == INT64 and operand not in INT64_RANGE:
        raise refuse(
            f"the integer {operand} meets a run-time value, but does not fit in int64.",
            "Use smaller integers, `np.uint64` with its wrap-around, or floats.",
        )
    return trace.constant(operand, dtype)


def truth(trace: Trace, value: Value) -> Flag:
    """Return whether a scalar of the graph is not zero."""
    if value.dtype != BOOL:
        value = trace.emit("not_equal", (value, trace.constant(0, value.dtype)))
    return flags.simplify(trace, value)


def binary(name: str, left: object, right: object) -> object:
    """Apply one of the `operator` module's functions to two Python numbers."""
    trace = current()
    kinds = (type_of(left), type_of(right))
    if complex in kinds:
        return _complex_binary(trace, name, left, right)
    if name == "pow" and type(right) is int and right < 0:
        kinds = (kinds[0], float)
    dtype: DType
    if float in kinds:
        op, dtype = _FLOAT_OPS.get(name), FLOAT64
    else:
        op, dtype = _INT_OPS.get(name), BOOL if name in _BITWISE and int not in kinds else INT64
    if op is None:
        names = " and ".join(repr(kind.__name__) for kind in kinds)
        raise TypeError(f"unsupported operand type(s) for {SYMBOLS[name]}: {names}")
    if name in COMPARISONS and (exact := _compare_exactly(trace, op, left, right)) is not None:
        return exact
    may_outgrow = op in ("py_power", "py_left_shift") and dtype == INT64
    if may_outgrow and type(right) is Number and not (type(left) is int and abs(left) == 1):
        trace.take_risk()
    if dtype == INT64 and (masked := _masked(trace, name, left, right)) is not None:
        return masked
    result = number(trace.emit(op, (value_of(trace, left, dtype), value_of(trace, right, dtype))))
    if dtype == INT64 and type(result) is Number and _keeps_low_bits(name, left, right):
        are_sums = all(recipe.is_sum for side in (left, right) if (recipe := _recipe_of(side)))
        result.recipe = Recipe(_WRAPPING[name], left, right, are_sums and name not in ("mul", "lshift"))
    return result


def _keeps_low_bits(name: str, left: object, right: object) -> bool:
    """Whether a result may outgrow int64, while its low bits follow from those of the operands."""
    if name in _BITWISE:
        return bool(_recipe_of(left) or _recipe_of(right))
    return name in _WRAPPING


def _recipe_of(operand: object) -> Recipe | None:
    return operand.recipe if type(operand) is Number else None


def _masked(trace: Trace, name: str, left: object, right: object) -> object:
    """Return `x & mask` or `x % 2**k` without the checks on the way to `x`. Unused, those are removed."""
    if name == "and_" and type(left) is int:
        left, right = right, left
    if type(right) is not int or (recipe := _recipe_of(left)) is None:
        return None
    is_power_of_two = name == "mod" and right.bit_count() == 1 and right > 0
    mask = right - is_power_of_two
    if (name != "and_" and not is_power_of_two) or not (_WIDE_MASK if recipe.is_sum else 0) <= mask < 2**63:
        return None
    return number(trace.emit("bitwise_and", (_low_bits(trace, left, [_MOST_WRAPPED]), trace.constant(mask))))


def _low_bits(trace: Trace, operand: object, budget: list[int]) -> Value:
    """Compute an integer again, with ops that wrap around. Past the budget, the checked value serves."""
    if type(operand) is not Number or operand.recipe is None or not budget[0]:
        return value_of(trace, operand, INT64)
    budget[0] -= 1
    op, left, right, _ = operand.recipe
    first = _low_bits(trace, left, budget)
    second = value_of(trace, right, INT64) if op == "left_shift" else _low_bits(trace, right, budget)
    return trace.emit(op, (first, second))


def parts(operand: Any) -> tuple[Any, Any]:
    """Return `.real` and `.imag` of a Python number, real or not."""
    if type(operand) is not Number:
        return operand.real, operand.imag
    if operand.type is complex:
        real, imag = (number(current().emit(op, (operand.value,))) for op in ("real", "imag"))
        return real, imag
    return unary("pos", operand), 0.0 if operand.type is float else 0


def from_parts(real: object, imag: object) -> Any:
    """Return `complex(real, imag)`, of two numbers that are not complex."""
    trace = current()
    return number(trace.emit("complex", [value_of(trace, part, FLOAT64) for part in (real, imag)]))


def _complex_binary(trace: Trace, name: str, left: object, right: object) -> object:
    kinds = (type_of(left), type_of(right))
    plainly(getattr(operator, name), *(kind(1) for kind in kinds))  # Raises for `<`, `//` and so on.
    if name in ("eq", "ne"):  # By parts, since an integer compares exactly.
        real, imag = (getattr(operator, name)(*pair) for pair in zip(parts(left), parts(right), strict=True))
        return real & imag if name == "eq" else real | imag
    if MIXES_REAL_AND_COMPLEX and kinds != (complex, complex):
        (a, b), (c, d) = parts(left), parts(right)
        if kinds[0] is complex and name in ("add", "sub"):
            return from_parts(getattr(operator, name)(a, c), b)
        if name in ("add", "sub"):
            return from_parts(getattr(operator, name)(a, c), d if name == "add" else -d)
        if name == "mul":
            return from_parts(a * c, b * c if kinds[0] is complex else a * d)
        if name == "truediv" and kinds[0] is complex:
            return from_parts(a / c, b / c)
    operands = [value_of(trace, side, COMPLEX128) for side in (left, right)]
    return number(trace.emit(_COMPLEX_OPS[name], operands))


def _sign(integer: int) -> int:
    return 1 if integer > 0 else -1


def _compare_exactly(trace: Trace, op: str, left: Any, right: Any) -> object:
    """Compare two numbers for which one dtype would not do. Return `None` for all others."""
    kinds = (type_of(left), type_of(right))
    if float not in kinds:
        if all(type(side) is Number or side in INT64_RANGE for side in (left, right)):
            return None
        # One side is beyond int64, so its sign alone decides.
        signs = [0 if type(side) is Number else _sign(side) for side in (left, right)]
        return bool(getattr(np, op)(*signs))
    if int not in kinds or any(type(side) is not Number and _is_safe_bound(side) for side in (left, right)):
        return None
    floats = [value_of(trace, side, FLOAT64) for side in (left, right)]
    whole, real = (left, right) if kinds[0] is int else (right, left)
    # Where the two seem equal, what the integer lost in rounding decides.
    if type(whole) is Number:
        high = trace.emit("bitwise_and", (whole.value, trace.constant(-(2**32))))
        low = trace.emit("subtract", (whole.value, high))
        lost = (number(trace.cast(high, FLOAT64)) - real) + number(trace.cast(low, FLOAT64))
    else:
        lost = float(whole - int(float(whole)))
    tie = [value_of(trace, side) for side in ((lost, 0.0) if kinds[0] is int else (0.0, lost))]
    return number(
        trace.emit("where", (trace.emit("equal", floats), trace.emit(op, tie), trace.emit(op, floats)))
    )


def _is_safe_bound(fixed: float) -> bool:
    """Whether every integer compares with this as its nearest float does."""
    return not 2**53 <= abs(fixed) < math.inf


def unary(name: str, operand: Number) -> object:
    trace = current()
    is_whole = operand.type in (bool, int)
    if not is_whole and name == "invert":
        raise TypeError(f"bad operand type for unary ~: '{operand.type.__name__}'")
    value = value_of(trace, operand, INT64 if is_whole else None)
    if name == "pos":
        return number(value)
    op = {"neg": "negative", "abs": "absolute", "invert": "invert"}[name]
    may_overflow = name != "invert" if is_whole else name == "abs" and operand.type is complex
    return number(trace.emit(f"py_{op}" if may_overflow else op, (value,)))
