"""`np.polynomial` and `np.poly1d`, which are traced from NumPy's own Python."""

import numpy as np
import pytest
from numpy import polynomial
from numpy.polynomial import Chebyshev, Polynomial
from oracle import check

import branchwise as bw

X = np.array([-1.5, -0.25, 0.5, 1.0, 2.0, 3.5])
CALLS = [(np.array([1.0, -6.0, 11.0, -6.0]), X), (np.array([2.0, 1.0, 0.0, 0.0]), X)]
CAPTURED = Polynomial([1.0, 2.0, 3.0], domain=[0, 4])


@pytest.mark.parametrize("name", "Polynomial Chebyshev Legendre Laguerre Hermite HermiteE".split())
def test_each_kind_of_series(name):
    kind = getattr(polynomial, name)

    def f(c, x):
        series = kind(c)
        fitted = kind.fit(x, series(x), 2)
        return series.deriv()(x), series.integ(k=1).coef, fitted(x[0]), (series - 1).degree()

    check(f, *CALLS)


@pytest.mark.parametrize(
    "f",
    [
        lambda c, x: (2 * Polynomial(c) * Polynomial(x[:2]) + x[0]).coef,
        lambda c, x: [part.coef for part in divmod(Polynomial(x), Polynomial(c))],
        lambda c, x: Chebyshev(c).convert(kind=Polynomial).coef,
        lambda c, x: Polynomial.fromroots(c)(x),
        lambda c, x: Chebyshev.interpolate(lambda t: np.sin(t * c[0]), 4)(x),
        lambda c, x: (CAPTURED(x), (CAPTURED + c[0]).coef),
        lambda c, x: (
            polynomial.polynomial.polyval2d(x, x, c.reshape(2, 2)),
            polynomial.legendre.legvander(x, 2),
        ),
        lambda c, x: ((np.poly1d(c[::-1]) * np.poly1d(x) + 1)(x), np.poly1d(c).deriv().order),
        lambda c, x: np.poly1d(c)(np.poly1d(x[:2])).coeffs,
    ],
)
def test_arithmetic(f):
    check(f, *CALLS)


def test_an_operand_that_is_no_series():
    for other in (None, np.ones((2, 2)), []):
        with pytest.raises(TypeError):
            Polynomial(X) + other
        with pytest.raises((TypeError, bw.TraceError)):
            bw.function(lambda c, other: (Polynomial(c) + other).coef)(X, other)


def test_a_series_is_returned_and_a_captured_one_is_read_again():
    series = Polynomial([1.0, 2.0])
    f = bw.function(lambda scale: series * scale)
    assert f(np.float64(2)) == Polynomial([2.0, 4.0])
    series.coef[0] = 5
    assert f(np.float64(2)) == Polynomial([10.0, 4.0])


def test_the_gradient_of_a_series():
    series = Chebyshev([1.0, 2.0, 3.0])
    assert bw.grad(lambda t: series(t))(0.3) == pytest.approx(series.deriv()(0.3))


def test_a_method_that_declines_on_some_runs_is_refused_on_those():
    class Picky:
        def __add__(self, other):
            return other if other > 0 else NotImplemented

    f = check(lambda x: Picky() + x, (np.float64(1),))
    with pytest.raises(bw.TraceError, match="NotImplemented"):
        f(np.float64(-1))
