"""`cmath`. NumPy's functions give the values, and these add Python's exceptions."""

import cmath
import math
from typing import SupportsComplex, SupportsFloat, TypeAlias

import numpy as np

from branchwise.polyfills.registry import instead_of

Convertible: TypeAlias = SupportsComplex | SupportsFloat

_DOMAIN, _RANGE = "math domain error", "math range error"


@instead_of("complex.conjugate")
def conjugate(z: complex) -> complex:
    return complex(z.real, -z.imag)


@instead_of("float.conjugate", "int.conjugate", "bool.conjugate")
def conjugate_of_real(x: float) -> float:
    return +x


@instead_of("cmath.isnan")
def isnan(z: Convertible, /) -> bool:
    return bool(np.isnan(complex(z)))


@instead_of("cmath.isinf")
def isinf(z: Convertible, /) -> bool:
    return bool(np.isinf(complex(z)))


@instead_of("cmath.isfinite")
def isfinite(z: Convertible, /) -> bool:
    return bool(np.isfinite(complex(z)))


def _total(name: str, ufunc: np.ufunc) -> None:
    @instead_of(f"cmath.{name}")
    def function(z: Convertible, /) -> complex:
        return complex(ufunc(complex(z)))


_total("sqrt", np.sqrt)
_total("acos", np.arccos)
_total("acosh", np.arccosh)
_total("asin", np.arcsin)
_total("asinh", np.arcsinh)


def _checked(ufunc: np.ufunc, z: complex, is_undefined: bool) -> complex:
    if is_undefined:
        raise ValueError(_DOMAIN)
    result = complex(ufunc(z))
    if isinf(result) & isfinite(z):
        raise OverflowError(_RANGE)
    return result


@instead_of("cmath.exp")
def exp(z: Convertible, /) -> complex:
    z = complex(z)
    return _checked(np.exp, z, math.isinf(z.imag) & (z.real > -math.inf))


def _wave(name: str, ufunc: np.ufunc, *, is_hyperbolic: bool, is_ratio: bool = False) -> None:
    """Define a function that is periodic along one axis, and so has no value at that axis's ends."""

    @instead_of(f"cmath.{name}")
    def function(z: Convertible, /) -> complex:
        z = complex(z)
        along, across = (z.imag, z.real) if is_hyperbolic else (z.real, z.imag)
        has_size = math.isfinite(across) if is_ratio else abs(across) >= 0
        return _checked(ufunc, z, math.isinf(along) & has_size)


_wave("sin", np.sin, is_hyperbolic=False)
_wave("cos", np.cos, is_hyperbolic=False)
_wave("tan", np.tan, is_hyperbolic=False, is_ratio=True)
_wave("sinh", np.sinh, is_hyperbolic=True)
_wave("cosh", np.cosh, is_hyperbolic=True)
_wave("tanh", np.tanh, is_hyperbolic=True, is_ratio=True)


@instead_of("cmath.atan")
def atan(z: Convertible, /) -> complex:
    z = complex(z)
    return _checked(np.arctan, z, (z == 1j) | (z == -1j))


@instead_of("cmath.atanh")
def atanh(z: Convertible, /) -> complex:
    z = complex(z)
    return _checked(np.arctanh, z, (z == 1) | (z == -1))


def _takes_zero_with_a_base() -> bool:
    """Whether the base's logarithm makes this Python forget the error of the first."""
    try:
        cmath.log(0, 2)
    except ValueError:
        return False
    return True


_TAKES_ZERO_WITH_A_BASE = _takes_zero_with_a_base()


@instead_of("cmath.log")
def log(z: Convertible, base: Convertible | None = None, /) -> complex:
    z = complex(z)
    if base is None:
        return _checked(np.log, z, z == 0)
    if z == 0 and not _TAKES_ZERO_WITH_A_BASE:
        raise ValueError(_DOMAIN)
    unit = log(base)
    if unit == 0:
        raise ValueError(_DOMAIN)
    return complex(np.log(z)) / unit


@instead_of("cmath.log10")
def log10(z: Convertible, /) -> complex:
    natural = log(z)
    return complex(natural.real / math.log(10), natural.imag / math.log(10))


@instead_of("cmath.phase")
def phase(z: Convertible, /) -> float:
    z = complex(z)
    return math.atan2(z.imag, z.real)


@instead_of("cmath.polar")
def polar(z: Convertible, /) -> tuple[float, float]:
    z = complex(z)
    length = math.hypot(z.real, z.imag)
    if math.isinf(length) & isfinite(z):
        raise OverflowError(_RANGE)
    return length, phase(z)


@instead_of("cmath.rect")
def rect(r: SupportsFloat, phi: SupportsFloat, /) -> complex:
    r, phi = math.nextafter(r, r), math.nextafter(phi, phi)  # Converts as `math` does.
    if math.isinf(phi) & (abs(r) > 0):
        raise ValueError(_DOMAIN)
    if not math.isfinite(phi):
        return 0j if r == 0 else complex(abs(r) if math.isinf(r) else math.nan, math.nan)
    if phi == 0 and not math.isfinite(r):
        return complex(r, 0.0 if math.isnan(r) else math.copysign(1.0, r) * phi)
    return complex(r * math.cos(phi), r * math.sin(phi))


@instead_of("cmath.isclose")
def isclose(a: Convertible, b: Convertible, *, rel_tol: float = 1e-09, abs_tol: float = 0.0) -> bool:
    a, b = complex(a), complex(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if a == b:
        return True
    if isinf(a) or isinf(b):
        return False
    gap = _length(a - b)
    return bool(gap <= rel_tol * _length(a) or gap <= rel_tol * _length(b) or gap <= abs_tol)


def _length(z: complex) -> float:
    """Return `abs(z)`, but infinity where that overflows."""
    return math.hypot(z.real, z.imag)


# Since Python 3.14 the arithmetic is that of C's Annex G: a result with no part but NaN is looked at again.


def _direction(z: complex) -> tuple[float, float]:
    """Return the parts of an infinity as ones and zeros, with their signs."""
    return math.copysign(math.isinf(z.real), z.real), math.copysign(math.isinf(z.imag), z.imag)


def _without_nan(part: float) -> float:
    return 0.0 if math.isnan(part) else part


def _is_lost(z: complex) -> bool:
    return math.isnan(z.real) & math.isnan(z.imag)


def recovered_product(left: complex, right: complex, product: complex) -> complex:
    """Return `left * right`, given what the plain formula makes of it."""
    if not _is_lost(product):
        return product
    overflows = math.isinf(left.real * right.real) | math.isinf(left.imag * right.imag)
    overflows |= math.isinf(left.real * right.imag) | math.isinf(left.imag * right.real)
    if not (isinf(left) | isinf(right) | overflows):
        return product
    a, b = _direction(left) if isinf(left) else (_without_nan(left.real), _without_nan(left.imag))
    c, d = _direction(right) if isinf(right) else (_without_nan(right.real), _without_nan(right.imag))
    return complex(math.inf * (a * c - b * d), math.inf * (a * d + b * c))


def recovered_quotient(left: complex, right: complex, quotient: complex) -> complex:
    """Return `left / right`, given what the plain formula makes of it."""
    if not _is_lost(quotient):
        return quotient
    if isinf(left) & isfinite(right):
        scale, (a, b), (c, d) = math.inf, _direction(left), (right.real, right.imag)
    elif isinf(right) & isfinite(left):
        scale, (a, b), (c, d) = 0.0, (left.real, left.imag), _direction(right)
    else:
        return quotient
    return complex(scale * (a * c + b * d), scale * (b * c - a * d))


def recovered_power(base: complex, exponent: complex, power: complex) -> complex:
    """Return `base ** exponent`, given what plain products make of it."""
    is_product = (exponent.imag == 0) & (exponent.real % 1 == 0) & (abs(exponent.real) <= 100)
    if not (_is_lost(power) & is_product & (isinf(base) | isfinite(base))):
        return power
    if exponent.real > 0:
        raise OverflowError("complex exponentiation")
    return 0j


def real_over_complex(x: float, z: complex) -> complex:
    """Return `x / z`, with no imaginary part of `x` in the formula."""
    if abs(z.real) >= abs(z.imag):
        ratio = z.imag / z.real
        divisor = z.real + z.imag * ratio
        quotient = complex(x / divisor, -x * ratio / divisor)
    elif abs(z.imag) > abs(z.real):
        ratio = z.real / z.imag
        divisor = z.real * ratio + z.imag
        quotient = complex(x * ratio / divisor, -x / divisor)
    else:
        quotient = complex(math.nan, math.nan)
    if _is_lost(quotient) & isinf(z) & math.isfinite(x):
        c, d = _direction(z)
        return complex(0.0 * (x * c), 0.0 * (-x * d))
    return quotient
