"""The methods of `random.Random`, restated over the engine's draws.

Parameters may be any numbers or arrays, so the arithmetic on them is the interpreter's.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.base.dtypes import FLOAT64, INT64
from branchwise.core import numbers, operands
from branchwise.core.numbers import INT64_RANGE
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import convert
from branchwise.numpy_api.common.parameters import Size
from branchwise.trace.draws import arguments
from branchwise.trace.draws.source import Picking, Source, UnusualError
from branchwise.trace.flow import branches


def _number(source: Source, distribution: str) -> Any:
    return numbers.number(source.draw(distribution))


def _random(source: Source, /) -> object:
    return _number(source, "random")


def _getrandbits(source: Source, k: object, /) -> object:
    if type(k) is not int or not 0 <= k < 64:
        raise UnusualError
    return numbers.number(source.draw("bits", (source.trace.constant(k),)))


def _between(source: Source, low: Size, high: Size, is_closed: bool) -> Any:
    return numbers.number(
        source.draw("integer", (arguments.wrapped(low), arguments.span(low, high, is_closed)))
    )


def _bound(value: object, slack: int = 0) -> Size:
    found = arguments.integer(value)
    if type(found) is int and found not in INT64_RANGE and found - slack not in INT64_RANGE:
        raise UnusualError
    return found


def _randint(source: Source, /, a: object, b: object) -> object:
    low, high = _bound(a), _bound(b)
    if isinstance(b, (Tensor, np.generic)) and b.dtype != INT64:  # Some versions add one to it as it is.
        raise UnusualError
    source.require(low <= high, low, high)
    return _between(source, low, high, True)


def _randrange(source: Source, /, start: object, stop: object = None, step: object = 1) -> object:
    if type(step) is not int or not 0 < abs(step) < 2**63 or (stop is None and step != 1):
        raise UnusualError
    if step == 1:
        low, high = (0, _bound(start, 1)) if stop is None else (_bound(start), _bound(stop, 1))
        source.require(low < high, *((high,) if stop is None else (low, high)))
        return _between(source, low, high, False)
    first, end = _bound(start), _bound(stop)
    count = -((first - end) // step)
    source.require(count > 0, first, end, step)
    return first + step * _between(source, 0, count, False)


def _shifted(source: Source, shift: object, scale: object, distribution: str) -> object:
    trace = source.trace
    return trace.binary("add", shift, trace.binary("mul", _number(source, distribution), scale))


def _uniform(source: Source, /, a: object, b: object) -> object:
    trace = source.trace
    width = trace.binary("sub", b, a)
    return trace.binary("add", a, trace.binary("mul", width, _number(source, "random")))


def _gauss(source: Source, /, mu: object = 0.0, sigma: object = 1.0) -> object:
    return _shifted(source, mu, sigma, "gauss")


def _normalvariate(source: Source, /, mu: object = 0.0, sigma: object = 1.0) -> object:
    return _shifted(source, mu, sigma, "normal")


def _lognormvariate(source: Source, /, mu: object, sigma: object) -> object:
    return source.trace.call(math.exp, (_normalvariate(source, mu, sigma),), {})


def _expovariate(source: Source, /, lambd: object) -> object:
    return source.trace.binary("truediv", _number(source, "exponential"), lambd)


def _paretovariate(source: Source, /, alpha: object) -> object:
    trace, base = source.trace, 1.0 - _number(source, "random")
    return trace.binary("pow", base, trace.binary("truediv", -1.0, alpha))


def _weibullvariate(source: Source, /, alpha: object, beta: object) -> object:
    trace, base = source.trace, _number(source, "exponential")
    return trace.binary("mul", alpha, trace.binary("pow", base, trace.binary("truediv", 1.0, beta)))


def _real(value: object) -> Any:
    """Read a Python number. With NumPy's, the type of a gamma depends on the way that the method takes."""
    if not numbers.is_number(value):
        raise UnusualError
    return numbers.number(arguments.tensor(value, FLOAT64).value)


def _gamma(source: Source, shape: Any, scale: Any) -> Any:
    source.require(((shape <= 0) | (scale <= 0)) == 0, 0, 0)
    return numbers.number(source.draw("gamma", (numbers.value_of(source.trace, shape),))) * scale


def _gammavariate(source: Source, /, alpha: object, beta: object) -> object:
    return _gamma(source, _real(alpha), _real(beta))


def _betavariate(source: Source, /, alpha: object, beta: object) -> object:
    first_shape, second_shape = _real(alpha), _real(beta)
    first = _gamma(source, first_shape, 1.0)
    return branches.cond(
        source.trace,
        source.trace.truth(first),
        lambda: first / (first + _gamma(source, second_shape, 1.0)),
        lambda: 0.0,
    )


RULES: dict[str, Callable[..., object]] = {
    "betavariate": _betavariate,
    "expovariate": _expovariate,
    "gammavariate": _gammavariate,
    "gauss": _gauss,
    "getrandbits": _getrandbits,
    "lognormvariate": _lognormvariate,
    "normalvariate": _normalvariate,
    "paretovariate": _paretovariate,
    "randint": _randint,
    "random": _random,
    "randrange": _randrange,
    "uniform": _uniform,
    "weibullvariate": _weibullvariate,
}


def choice(source: Source, total: Size) -> object:
    source.require(total > 0, (), kind=IndexError)
    return _between(source, 0, total, False)


def _sample(source: Source, total: Size, /, k: object) -> Tensor:
    count = _bound(k)
    source.require((count >= 0) & (count <= total), (), 1)
    return source.positions(Picking.PYTHON_SAMPLE, total, count)


def _choices(
    source: Source, total: Size, /, weights: object = None, *, cum_weights: object = None, k: object = 1
) -> Tensor:
    count = arguments.at_least_zero(_bound(k))
    if weights is None and cum_weights is None:
        # From nothing, Python fails after its first draw, when it looks the item up.
        is_sound = (total > 0) | (count == 0)
        count = count * is_sound + (1 - is_sound)
        return (Tensor.array(source.draw("random", (), (count,))) * total).astype(INT64)
    given = arguments.tensor(cum_weights if weights is None else weights)
    if (
        (weights is not None and cum_weights is not None)
        or given.ndim != 1
        or given.dtype not in (INT64, FLOAT64)
    ):
        raise UnusualError
    if weights is not None and given.dtype == INT64:
        fits = abs(given.astype(FLOAT64)).sum() < 2.0**63
        operands.require(fits, "the total of these weights outgrows 64 bits. Pass them as floats.")
    steps = given if weights is None else given.cumsum()
    source.require(convert.same_size(steps.shape[0], total), (), (1,))
    operands.check(total > 0, IndexError, "list index out of range")
    whole = steps[-1].astype(FLOAT64)
    source.require((whole > 0) & np.isfinite(whole), (0,), (whole,))
    # Among steps that are out of order, what a search finds depends on where it looks.
    is_sorted = (steps[:-2] <= steps[1:-1]).all()
    operands.require(is_sorted, "a weight of `choices` is negative. Clip the weights at zero.")
    targets = Tensor.array(source.draw("random", (), (count,))) * whole
    return convert.as_tensor(np.searchsorted(steps[:-1], targets, side="right"))


# Each takes the size of the population in its place, and gives positions in it.
POSITION_RULES: dict[str, Callable[..., Tensor]] = {"sample": _sample, "choices": _choices}
