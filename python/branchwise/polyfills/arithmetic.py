"""Functions of Python numbers."""

import math
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np

from branchwise.polyfills.registry import instead_of

MAX_DIGITS = 22  # The largest power of ten that a float holds exactly.


@instead_of("math.gcd")
def gcd(*integers: SupportsIndex) -> int:
    result = 0
    for integer in integers:
        rest = abs(operator.index(integer))
        while rest:
            result, rest = rest, result % rest
    return result


@instead_of("math.lcm")
def lcm(*integers: SupportsIndex) -> int:
    result = 1
    for integer in integers:
        factor = abs(operator.index(integer))
        result = result // gcd(result, factor) * factor if result and factor else 0
    return result


@instead_of("math.isqrt")
def isqrt(n: SupportsIndex, /) -> int:
    n = operator.index(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))  # One too many at most, when `n` rounds up to a square.
    return root - 1 if root * root > n else root


def _natural(value: SupportsIndex, name: str) -> int:
    number = operator.index(value)
    if number < 0:
        raise ValueError(f"{name} must be a non-negative integer")
    return number


@instead_of("math.factorial")
def factorial(n: SupportsIndex, /) -> int:
    if operator.index(n) < 0:
        raise ValueError("factorial() not defined for negative values")
    return math.prod(range(2, operator.index(n) + 1))


@instead_of("math.perm")
def perm(n: SupportsIndex, k: SupportsIndex | None = None, /) -> int:
    if k is None:
        return factorial(n)
    n, k = _natural(n, "n"), _natural(k, "k")
    return math.prod(range(n - k + 1, n + 1)) if k <= n else 0


@instead_of("math.comb")
def comb(n: SupportsIndex, k: SupportsIndex, /) -> int:
    n, k = _natural(n, "n"), _natural(k, "k")
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        common = gcd(result, taken + 1)  # Dividing first keeps every step within the result's size.
        result = result // common * ((n - taken) // ((taken + 1) // common))
    return result


def modular_power(base: int, exponent: int, modulus: int) -> int:
    """Return `pow(base, exponent, modulus)` for an exponent that is not negative."""
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


@instead_of("int.bit_length")
def bit_length(number: int) -> int:
    length, rest = 0, abs(number)
    while rest:
        length, rest = length + 1, rest >> 1
    return length


@instead_of("int.bit_count")
def bit_count(number: int) -> int:
    count, rest = 0, abs(number)
    while rest:
        count, rest = count + 1, rest & (rest - 1)
    return count


@instead_of("float.is_integer", "int.is_integer")
def is_integer(number: float) -> bool:
    return bool(math.isfinite(number) and number % 1 == 0)


@instead_of("math.modf")
def modf(x: SupportsFloat, /) -> tuple[float, float]:
    x = float(x)
    whole = float(np.trunc(x))
    return math.copysign(0.0 if math.isinf(x) else x - whole, x), whole


def _real(x: SupportsFloat) -> float:
    """Convert as `math` does, which unlike `float` takes no text."""
    return math.nextafter(x, x)


def _bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))


@instead_of("math.frexp")
def frexp(x: SupportsFloat, /) -> tuple[float, int]:
    x = _real(x)
    if x == 0 or not math.isfinite(x):
        return x, 0
    _, exponent = np.frexp(x)
    return float(np.ldexp(x, -exponent)), int(exponent)


@instead_of("math.ldexp")
def ldexp(x: SupportsFloat, i: int, /) -> float:
    if not isinstance(i, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    x = _real(x)
    result = float(np.ldexp(x, np.int64(max(-4000, min(i, 4000)))))
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


@instead_of("math.ulp")
def ulp(x: SupportsFloat, /) -> float:
    size = math.fabs(x)
    if not math.isfinite(size):
        return size
    above = math.nextafter(size, math.inf)
    return above - size if above < math.inf else size - math.nextafter(size, 0)


@instead_of("math.nextafter")
def nextafter(x: SupportsFloat, y: SupportsFloat, /, *, steps: int | None = None) -> float:
    if sys.version_info < (3, 12):
        raise TypeError("math.nextafter() takes no keyword arguments")
    count = 1 if steps is None else operator.index(steps)
    if count < 0:
        raise ValueError("steps must be a non-negative integer")
    x, y = _real(x), _real(y)
    if not count or math.isnan(x) or math.isnan(y):
        return x + y if count else x
    # Floats are in the order of their bits, on either side of zero.
    start = _bits(abs(x)) if x >= 0 else -_bits(abs(x))
    end = _bits(abs(y)) if y >= 0 else -_bits(abs(y))
    if abs(end // 2 - start // 2) < 2**62 - 1 and abs(end - start) <= count:
        return y
    reached = start + count if end > start else start - count
    return math.copysign(float(np.int64(abs(reached)).view(np.float64)), reached or x)


@instead_of("math.remainder")
def remainder(x: SupportsFloat, y: SupportsFloat, /) -> float:
    size, period = math.fabs(x), math.fabs(y)
    rest = math.fmod(size, period)
    if math.isinf(period) or rest < period - rest:
        return math.copysign(1.0, x) * rest
    is_tie_at_even = rest == period - rest and math.fmod(size, 2 * period) < period
    return math.copysign(1.0, x) * (rest if is_tie_at_even else rest - period)


@instead_of("math.sumprod")
def sumprod(p: Iterable[Any], q: Iterable[Any], /) -> Any:
    """Like Python, carry what floats lose in rounding, unless they are NumPy's."""
    first, second = list(p), list(q)
    if len(first) != len(second):
        raise ValueError("Inputs are not the same length")
    total: Any = 0
    lost = 0.0
    for a, b in zip(first, second, strict=False):
        term = a * b
        rounded = total + term
        if type(rounded) is float:
            lost += (total - rounded) + term if abs(total) >= abs(term) else (term - rounded) + total
            error = _product_error(float(a), float(b))
            lost += error if math.isfinite(error) else 0.0
        total = rounded
    return total + lost if type(total) is float and math.isfinite(lost) else total


@instead_of("math.hypot")
def hypot(*coordinates: SupportsFloat) -> float:
    length = 0.0
    for coordinate in coordinates:
        length = math.hypot(length, coordinate)
    return length


@instead_of("math.dist")
def dist(p: Sequence[SupportsFloat], q: Sequence[SupportsFloat], /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    length = 0.0
    for mine, theirs in zip(p, q, strict=False):
        length = math.hypot(length, float(mine) - float(theirs))
    return length


@instead_of("math.fsum")
def fsum(values: Iterable[SupportsFloat], /) -> float:
    """Add in twice the precision, and again exactly if that leaves the last bit in doubt."""
    is_vector = isinstance(values, np.ndarray) and values.ndim == 1
    terms: Any = values if is_vector else np.array([float(value) for value in values])
    total = lost = doubt = 0.0
    for term in terms:
        total, error = _sum_and_error(total, float(term))
        lost, error = _sum_and_error(lost, error)
        doubt += abs(error)
    margin = (2 * doubt + abs(lost) * 2.0**-51) * (doubt != 0)
    is_open = (total + (lost - margin)) - (total + (lost + margin)) != 0
    open_terms = terms[: len(terms) * is_open]  # A length that only a run knows keeps the next loop rolled.
    return _exact_sum(open_terms) if len(open_terms) else total + lost


def _sum_and_error(x: float, y: float) -> tuple[float, float]:
    """Return `x + y`, and what that loses in rounding."""
    rounded = x + y
    return rounded, (x - rounded) + y if abs(x) >= abs(y) else (y - rounded) + x


def _exact_sum(terms: Iterable[SupportsFloat]) -> float:
    """Hold the sum as Shewchuk's parts, which rise in size and share no bits."""
    parts: list[float] = []
    unbounded = infinite = 0.0
    for term in terms:
        carry, smaller = float(term), []
        if math.isfinite(carry):
            for part in parts:
                carry, error = _sum_and_error(carry, part)
                if error:
                    smaller.append(error)
            if not math.isfinite(carry):
                raise OverflowError("intermediate overflow in fsum")
            smaller.append(carry)
        else:
            unbounded += carry
            infinite += carry if math.isinf(carry) else 0.0
        parts = smaller
    if math.isnan(infinite):
        raise ValueError("-inf + inf in fsum")
    return unbounded or _rounded_once(parts)


def _rounded_once(parts: list[float]) -> float:
    total, error = parts.pop(), 0.0
    while parts and not error:
        total, error = _sum_and_error(total, parts.pop())
    is_tie = (total + 2 * error) - total == 2 * error
    return total + 2 * error if is_tie and parts and (parts[-1] < 0) == (error < 0) else total


def _halves(x: float) -> tuple[float, float]:
    """Split a float in two, so that the products of such parts are exact."""
    spread = x * (2**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _product_error(x: float, y: float) -> float:
    """Return what `x * y` loses in rounding."""
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return (x_high * y_high - x * y) + x_high * y_low + x_low * y_high + x_low * y_low


def round_to(x: float, digits: int) -> float:
    """Return `round(x, digits)`, which goes by the exact product, for 0 to `MAX_DIGITS` digits."""
    scale = float(10**digits)
    scaled = x * scale
    if not abs(scaled) < 2**53:
        return x
    nearest = float(np.rint(scaled))
    if abs(scaled - nearest) == 0.5:  # The tie may come from the product's own rounding.
        error = _product_error(x, scale)
        if error:
            nearest = math.copysign(scaled + math.copysign(0.5, error), x)
    return nearest / scale
