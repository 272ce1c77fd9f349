"""The steps of `np.polynomial` whose own Python makes a poor graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.polyfills.registry import instead_of


@instead_of("numpy.polynomial.polyutils.mapdomain")
def mapdomain(x: Any, old: Any, new: Any) -> Any:
    """NumPy's own takes a series through an array of objects."""
    offset, scale = np.polynomial.polyutils.mapparms(old, new)
    return offset + scale * (np.asarray(x) if isinstance(x, (list, tuple, range)) else x)


@instead_of("numpy.polynomial.polyutils.trimseq")
def trimseq(seq: Any) -> Any:
    if len(seq) < 2:
        return seq
    lengths = np.where(np.asarray(seq) != 0, np.arange(1, len(seq) + 1), 1)
    return seq[: lengths.max()]


def _operator(method: str, *, is_reflected: bool) -> Callable[[Any, object], Any]:
    """NumPy's operators catch every error to find out whether the other operand will do. These look first."""

    def operate(series: Any, other: object) -> Any:
        operand = other if is_reflected else series._get_coefficients(other)
        if not isinstance(operand, (*_NUMERIC, list, tuple)):
            return NotImplemented
        given = np.asarray(operand)
        if given.ndim > 1 or given.dtype.kind == "b" or (isinstance(operand, (list, tuple)) and not operand):
            return NotImplemented
        sides = (operand, series.coef) if is_reflected else (series.coef, operand)
        result = getattr(series, method)(*sides)
        made = [
            series.__class__(coefficients, series.domain, series.window, series.symbol)
            for coefficients in (result if method == "_div" else (result,))
        ]
        return tuple(made) if method == "_div" else made[0]

    return operate


_NUMERIC = (int, float, complex, np.number, np.ndarray)
for _name, _method in (("add", "_add"), ("sub", "_sub"), ("mul", "_mul"), ("divmod", "_div")):
    instead_of(f"numpy.polynomial.ABCPolyBase.__{_name}__")(_operator(_method, is_reflected=False))
    instead_of(f"numpy.polynomial.ABCPolyBase.__r{_name}__")(_operator(_method, is_reflected=True))
