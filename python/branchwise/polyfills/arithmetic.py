"""Functions of Python numbers."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import SupportsFloat, SupportsIndex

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
    """Add with a running correction for what each addition lost."""
    total = lost = 0.0
    for value in values:
        term = float(value)
        rounded = total + term
        lost += (total - rounded) + term if abs(total) >= abs(term) else (term - rounded) + total
        if math.isnan(rounded) and math.isinf(term) and math.isinf(total):
            raise ValueError("-inf + inf in fsum")
        if math.isinf(rounded) and math.isfinite(term) and math.isfinite(total):
            raise OverflowError("intermediate overflow in fsum")
        total = rounded
    return total + lost if math.isfinite(total) else total


def _halves(x: float) -> tuple[float, float]:
    """Split a float in two, so that the products of such parts are exact."""
    spread = x * (2**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def round_to(x: float, digits: int) -> float:
    """Return `round(x, digits)`, which goes by the exact product, for 0 to `MAX_DIGITS` digits."""
    scale = float(10**digits)
    scaled = x * scale
    if not abs(scaled) < 2**53:
        return x
    nearest = float(np.rint(scaled))
    if abs(scaled - nearest) == 0.5:  # The tie may come from the product's own rounding.
        (x_high, x_low), (scale_high, scale_low) = _halves(x), _halves(scale)
        error = (x_high * scale_high - scaled) + x_high * scale_low + x_low * scale_high + x_low * scale_low
        if error:
            nearest = math.copysign(scaled + math.copysign(0.5, error), x)
    return nearest / scale
