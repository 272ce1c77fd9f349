"""The slopes of `scipy.special`'s ufuncs. They are rules, and call those ufuncs, so they have slopes too.

A choice between two formulas is never one between a formula and a constant, whose derivatives would differ.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

import numpy as np

from branchwise.core.tensor import Tensor
from branchwise.numpy_api import as_tensor
from branchwise.numpy_api.arithmetic import ufuncs
from branchwise.numpy_api.common import special, tnp
from branchwise.numpy_api.common.composing import pick, run_op

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
_FAR = 25  # From here on, the series of the scaled error functions is exact to rounding.


def _define(names: str, *slopes: special.Slope | None, kinds: str = "f") -> None:
    """Give functions their slopes. `kinds` has "c" if the formulas hold for complex numbers too."""
    special.SLOPES.update({(name, kind): slopes for name in names.split() for kind in kinds})


def _call(name: str, *args: Tensor | float) -> Tensor:
    return ufuncs.apply(getattr(sys.modules["scipy.special._ufuncs"], name), *args)


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """Evaluate one whose first coefficient is that of `x` itself."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * (total + coefficient)
    return total


def _ratio(x: Tensor, y: Tensor) -> Tensor:
    """Return `x / y`, but zero for `0 / 0`."""
    return pick(y == 0, run_op("chain", x, 1 / y), x / y)


# Gamma and its kin


def _polygamma(order: int, x: Tensor) -> Tensor:
    return run_op("polygamma", as_tensor(order, x.dtype), x)


def _digamma(x: Tensor) -> Tensor:
    return _call("psi", x) if x.dtype.kind == "c" else _polygamma(0, x)


def _digamma_rise(x: Tensor, step: Tensor) -> Tensor:
    """Return `digamma(x + step) - digamma(x)`. A short step cancels, so it takes the midpoint rule."""
    is_short = abs(step) < 1e-5 * x
    return pick(is_short, step * _polygamma(1, x + 0.5 * step), _digamma(x + step) - _digamma(x))


_define("gammaln", lambda x, y: _digamma(x))
_define("loggamma", lambda x, y: _digamma(x), kinds="fc")
_define("gamma", lambda x, y: y * _digamma(x), kinds="fc")
_define("rgamma", lambda x, y: -y * _digamma(x), kinds="fc")
_define("gammasgn", lambda x, y: 0 * y)
_define("psi", lambda x, y: _polygamma(1, x))
_define("_zeta", None, lambda s, q, y: -s * _call("_zeta", s + 1, q))
_define("betaln", lambda a, b, y: -_digamma_rise(a, b), lambda a, b, y: -_digamma_rise(b, a))
_define("beta", lambda a, b, y: -y * _digamma_rise(a, b), lambda a, b, y: -y * _digamma_rise(b, a))
_define("poch", lambda a, m, y: y * _digamma_rise(a, m), lambda a, m, y: y * _digamma(a + m))
_define(
    "binom",
    lambda n, k, y: y * _digamma_rise(n - k + 1, k),
    lambda n, k, y: y * _digamma_rise(k + 1, n - 2 * k),
)


# Distribution functions, by their variables alone


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    rest = -x - _call("gammaln", a)
    return pick(x == 0, x ** (a - 1) * tnp.exp(rest), tnp.exp(_call("xlogy", a - 1, x) + rest))


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    scale = _call("betaln", a, b)
    inside = tnp.exp(_call("xlogy", a - 1, x) + _call("xlog1py", b - 1, -x) - scale)
    return pick((x == 0) | (x == 1), x ** (a - 1) * (1 - x) ** (b - 1) * tnp.exp(-scale), inside)


def _student_density(freedom: Tensor, t: Tensor) -> Tensor:
    decay = 0.5 * (freedom + 1) * tnp.log1p(t * t / freedom)
    return tnp.exp(-decay - _call("betaln", 0.5 * freedom, 0.5)) / tnp.sqrt(freedom)


_define("gammainc", None, lambda a, x, y: _gamma_density(a, x))
_define("gammaincc", None, lambda a, x, y: -_gamma_density(a, x))
_define("gammaincinv", None, lambda a, p, y: 1 / _gamma_density(a, y))
_define("gammainccinv", None, lambda a, p, y: -1 / _gamma_density(a, y))
_define("chdtr", None, lambda v, x, y: 0.5 * _gamma_density(0.5 * v, 0.5 * x))
_define("chdtrc", None, lambda v, x, y: -0.5 * _gamma_density(0.5 * v, 0.5 * x))
_define("pdtr", None, lambda k, m, y: -_gamma_density(tnp.floor(k) + 1, m))
_define("pdtrc", None, lambda k, m, y: _gamma_density(tnp.floor(k) + 1, m))
_define("betainc", None, None, lambda a, b, x, y: _beta_density(a, b, x))
_define("betaincc", None, None, lambda a, b, x, y: -_beta_density(a, b, x))
_define("betaincinv", None, None, lambda a, b, p, y: 1 / _beta_density(a, b, y))
_define("stdtr", None, lambda freedom, t, y: _student_density(freedom, t))
_define("stdtrit", None, lambda freedom, p, y: 1 / _student_density(freedom, y))


# The error function and its kin


def _far_slope(x: Tensor, sign: int) -> Tensor:
    """Return the sum of `(2k - 1)!! (sign / 2x²)^k` from k = 1, which some slopes are for a large `x`."""
    return _polynomial([math.prod(range(1, 2 * k, 2)) for k in range(1, 9)], (0.5 * sign / x) / x)


def _erfcx_slope(x: Tensor, y: Tensor) -> Tensor:
    is_far = (abs(x) > _FAR) & (x.real > 0)
    return pick(is_far, _far_slope(x, -1) * (2 / _ROOT_PI), 2 * x * y - 2 / _ROOT_PI)


def _faddeeva_slope(z: Tensor, y: Tensor) -> Tensor:
    is_far = (abs(z) > _FAR) & (z.imag >= 0)
    return pick(is_far, _far_slope(z, 1) * (-2j / _ROOT_PI), 2j / _ROOT_PI - 2 * z * y)


def _normal_hazard(x: Tensor, log_cdf: Tensor) -> Tensor:
    """Return the normal density over the distribution function."""
    left = (2 / _ROOT_TWO_PI) / _call("erfcx", -math.sqrt(0.5) * x)
    return pick(x.real > 0, tnp.exp(-0.5 * x * x - log_cdf) / _ROOT_TWO_PI, left)


_define("erf", lambda x, y: tnp.exp(-x * x) * (2 / _ROOT_PI), kinds="c")
_define("erfc", lambda x, y: tnp.exp(-x * x) * (-2 / _ROOT_PI), kinds="fc")
_define("erfi", lambda x, y: tnp.exp(x * x) * (2 / _ROOT_PI), kinds="fc")
_define("erfcx", _erfcx_slope, kinds="fc")
_define("wofz", _faddeeva_slope, kinds="c")
_define("dawsn", lambda x, y: pick(abs(x) > _FAR, -_far_slope(x, 1), 1 - 2 * x * y))
_define("erfinv", lambda x, y: tnp.exp(y * y) * (_ROOT_PI / 2))
_define("erfcinv", lambda x, y: tnp.exp(y * y) * (-_ROOT_PI / 2))
_define("ndtr", lambda x, y: tnp.exp(-0.5 * x * x) / _ROOT_TWO_PI, kinds="fc")
_define("log_ndtr", _normal_hazard, kinds="fc")
_define("ndtri", lambda p, y: tnp.exp(0.5 * y * y) * _ROOT_TWO_PI)
_define("ndtri_exp", lambda log_p, y: 1 / _normal_hazard(y, log_p))


# Logarithms and exponentials


def _exprel_slope(x: Tensor) -> Tensor:
    near = 0.5 + _polynomial([(k + 1) / math.factorial(k + 2) for k in range(1, 16)], x)
    return pick(abs(x) < 0.5, near, (tnp.exp(x) - _call("exprel", x)) / x)


def _log_ratio(x: Tensor, y: Tensor) -> Tensor:
    logarithm = tnp.log(x / y)
    return pick(abs(logarithm) < 700, logarithm, tnp.log(x) - tnp.log(y))


def _boxcox_slope(logarithm: Tensor, power: Tensor) -> Tensor:
    return logarithm * logarithm * _exprel_slope(power * logarithm)


_define("log1p", lambda x, y: 1 / (1 + x), kinds="fc")
_define("expm1", lambda x, y: tnp.exp(x), kinds="fc")
_define("exp2", lambda x, y: y * math.log(2))
_define("exp10", lambda x, y: y * math.log(10))
_define("cosm1", lambda x, y: -tnp.sin(x))
_define("exprel", lambda x, y: _exprel_slope(x))
_define("logit", lambda p, y: 1 / (p * (1 - p)))
_define("log_expit", lambda x, y: run_op("sigmoid", -x))
_define("xlogy", lambda x, t, y: tnp.log(t), lambda x, t, y: _ratio(x, t), kinds="fc")
_define("xlog1py", lambda x, t, y: tnp.log1p(t), lambda x, t, y: _ratio(x, 1 + t), kinds="fc")
_define("entr", lambda p, y: -1 - tnp.log(p))
_define("rel_entr", lambda p, q, y: _log_ratio(p, q) + 1, lambda p, q, y: -_ratio(p, q))
_define("kl_div", lambda p, q, y: _log_ratio(p, q), lambda p, q, y: 1 - _ratio(p, q))
_define("boxcox", lambda x, p, y: x ** (p - 1), lambda x, p, y: _boxcox_slope(tnp.log(x), p))
_define("boxcox1p", lambda x, p, y: (1 + x) ** (p - 1), lambda x, p, y: _boxcox_slope(tnp.log1p(x), p))
_define("expi", lambda x, y: tnp.exp(x) / x, kinds="fc")
_define("exp1", lambda x, y: -tnp.exp(-x) / x, kinds="fc")
_define("_lambertw", lambda z, k, tolerance, y: tnp.exp(-y) / (1 + y), kinds="c")
_define(
    "huber",
    lambda delta, r, y: pick(abs(r) <= delta, 0, abs(r) - delta),
    lambda delta, r, y: pick(abs(r) <= delta, r, delta * tnp.sign(r)),
)
_define("pseudo_huber", None, lambda delta, r, y: delta * (r / tnp.hypot(delta, r)))


# Bessel and hypergeometric functions


def _neighbours(name: str, order: Tensor | float, x: Tensor, sign: int) -> Tensor:
    return 0.5 * (_call(name, order - 1, x) + sign * _call(name, order + 1, x))


def _scaled_slope(order: Tensor | float, x: Tensor, y: Tensor, sign: int, near: Tensor) -> Tensor:
    """Return the slope of a scaled I, or of a K if `sign` is negative. `near` cancels for a large `x`."""
    excess, t = 4 * order * order - 1, sign / abs(x)
    series = t * excess * (1 / 8 + t * (1 / 8 - t * (excess - 24) / 128)) - 0.5
    return pick(abs(x) > 2000 * (1 + order * order), y * series / x, near)


def _scaled_i_slope(order: Tensor | float, x: Tensor, y: Tensor, of_unscaled: Tensor) -> Tensor:
    return _scaled_slope(order, x, y, 1, of_unscaled - tnp.sign(x) * y)


_define("j0", lambda x, y: -_call("j1", x))
_define("y0", lambda x, y: -_call("y1", x))
_define("i0", lambda x, y: _call("i1", x))
_define("k0", lambda x, y: -_call("k1", x))
_define("j1", lambda x, y: _neighbours("jv", 1, x, -1))
_define("i1", lambda x, y: _neighbours("iv", 1, x, 1))
_define("y1", lambda x, y: _call("y0", x) - y / x)
_define("k1", lambda x, y: -_call("k0", x) - y / x)
_define("jv", None, lambda v, x, y: _neighbours("jv", v, x, -1), kinds="fc")
_define("yv", None, lambda v, x, y: _neighbours("yv", v, x, -1), kinds="fc")
_define("hankel1", None, lambda v, x, y: _neighbours("hankel1", v, x, -1), kinds="c")
_define("hankel2", None, lambda v, x, y: _neighbours("hankel2", v, x, -1), kinds="c")
_define("iv", None, lambda v, x, y: _neighbours("iv", v, x, 1), kinds="fc")
_define("kv", None, lambda v, x, y: -_neighbours("kv", v, x, 1), kinds="fc")
_define("i0e", lambda x, y: _scaled_i_slope(0, x, y, _call("i1e", x)))
_define("i1e", lambda x, y: _scaled_i_slope(1, x, y, 0.5 * (_call("i0e", x) + _call("ive", 2, x))))
_define("ive", None, lambda v, x, y: _scaled_i_slope(v, x, y, _neighbours("ive", v, x, 1)))
_define("k0e", lambda x, y: _scaled_slope(0, x, y, -1, y - _call("k1e", x)))
_define("k1e", lambda x, y: _scaled_slope(1, x, y, -1, y - _call("k0e", x) - y / x))
_define("kve", None, lambda v, x, y: _scaled_slope(v, x, y, -1, y - _neighbours("kve", v, x, 1)))
_define("hyp0f1", None, lambda b, x, y: _call("hyp0f1", b + 1, x) / b)
_define("hyp1f1", None, None, lambda a, b, x, y: a / b * _call("hyp1f1", a + 1, b + 1, x))
_define("hyp2f1", None, None, None, lambda a, b, c, x, y: a * b / c * _call("hyp2f1", a + 1, b + 1, c + 1, x))
_define("ellipk", lambda m, y: np.pi / 8 * _call("hyp2f1", 1.5, 1.5, 2, m))
_define("ellipe", lambda m, y: -np.pi / 8 * _call("hyp2f1", 0.5, 1.5, 2, m))
