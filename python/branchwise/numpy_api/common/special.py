"""Runs another library's ufunc, and gives it the slopes that a table has for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import FLOAT64, DType
from branchwise.core.context import current
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import foreign_loops
from branchwise.numpy_api.common.surrogates import held, is_differentiated

# Takes the arguments and then the result, all in double precision.
Slope: TypeAlias = Callable[..., Tensor]
# By the name of a ufunc of `scipy.special`, and the kind of its result: a slope or `None` for each argument.
SLOPES: dict[tuple[str, str], Sequence[Slope | None]] = {}
# These ops are as accurate as the loops, and can fuse.
_EQUIVALENTS = {"erf": "erf", "expit": "sigmoid"}


def emit(ufunc: np.ufunc, values: Sequence[Value], loop: Sequence[DType]) -> tuple[Value, ...]:
    """Emit an element-wise ufunc that has no rule, on values of its loop's dtypes."""
    home = foreign_loops.home_of(ufunc)
    if home is None or not home.module.startswith("scipy.special"):
        return foreign_loops.emit(ufunc, values, loop)
    trace, kind = current(), loop[-1].kind
    if ufunc.__name__ in _EQUIVALENTS and kind == "f":
        return (trace.emit(_EQUIVALENTS[ufunc.__name__], values),)
    slopes = SLOPES.get((ufunc.__name__, kind), ())
    varied = {
        at: slope
        for at, slope in enumerate(slopes)
        if slope and is_differentiated(values[at]) and not values[at].is_constant
    }
    if not varied:
        return foreign_loops.emit(ufunc, values, loop)
    # An argument that has no slope still leads to the loop, which is refused if a gradient needs it.
    (result,) = foreign_loops.emit(
        ufunc, [held(x) if at in varied else x for at, x in enumerate(values)], loop
    )
    for at, slope in _slopes_at(ufunc, values, loop, varied).items():
        result = trace.emit(
            "with_slope", (result, _as_dtype(values[at], loop[-1]), _as_dtype(slope, loop[-1]))
        )
    return (result,)


def _slopes_at(
    ufunc: np.ufunc, values: Sequence[Value], loop: Sequence[DType], slopes: dict[int, Slope]
) -> dict[int, Value]:
    """Trace slopes, which need one derivative less. Passes remove those that go unused, and what repeats."""
    trace = current()
    trace.derivative_order -= 1
    try:
        operands = [*values, *emit(ufunc, values, loop)]
        precise = [Tensor.of(_as_dtype(x, np.promote_types(x.dtype, FLOAT64))) for x in operands]
        return {at: slope(*precise).value for at, slope in slopes.items()}
    finally:
        trace.derivative_order += 1


def _as_dtype(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else current().cast(value, dtype)
