"""Statistics, and calculus on samples."""

import numpy as np
from drawing import DTYPES, FLOATS, INEXACT, INTEGERS, NUMBERS, REALS
from harness import case

RUN_TIME = "known only at run time"


def with_gaps(d, **options):
    """Return an array in which NaN is common."""
    a = d.array(dtypes=(*INEXACT, "int32", "bool"), low=-1, high=1, max_rank=3, **options)
    if a.dtype.kind in "fc":
        a.contents[d.generator.random(a.shape) < 0.3] = np.nan
    return a


@case("nansum", "nanprod", "nanmax", "nanmin", "nanmean", "nanvar", "nanstd", "nanmedian")
def skipping_nan(d, name):
    a = with_gaps(d, special=name in ("nanmax", "nanmin", "nansum"), empty=name != "nanmedian")
    options = d.keywords(ddof=1) if name in ("nanvar", "nanstd") else ""
    return f"np.{name}({a}, {d.axes(a.ndim)}{options}{d.keywords(keepdims=True)})"


@case("nanargmax", "nanargmin", "nancumsum")
def skipping_nan_along_axis(d, name):
    a = with_gaps(d)
    return f"np.{name}({a}, {d.axis(a.ndim, none=True)})"


@case("median", "ptp", draws=20)
def of_samples(d, name):
    a = d.array(dtypes=NUMBERS)
    return f"np.{name}({a}, {d.axes(a.ndim)}{d.keywords(keepdims=True)})"


@case("quantile", "percentile", draws=30)
def quantile(d, name):
    a, scale = d.array(dtypes=REALS), 1 if name == "quantile" else 100
    fractions = [scale * d.choice(0, 1, 0.25, 0.5, 0.875, 0.3, 0.75) for _ in range(3)]
    q = d.choice(
        d.number(fractions[0]), d.number(scale * d.choice(0.5, 1.5)), fractions, d.given(np.array(fractions))
    )
    method = d.choice("linear", "lower", "higher", "nearest", "midpoint")
    axes = d.choice(None, tuple(range(0, a.ndim, 2)), *range(-a.ndim, a.ndim))
    return f"np.{name}({a}, {q}, {axes}{d.keywords(0.4, method=method, keepdims=True)})"


@case(draws=24)
def average(d):
    a = d.array(special=False)
    axis = d.axes(a.ndim)
    shape = (a.shape[axis],) if isinstance(axis, int) and axis < a.ndim and d.flag() else a.shape
    weights = d.keywords(0.7, weights=lambda: d.array(shape, low=0, high=4, special=False))
    return f"np.average({a}, {axis}{weights}{d.keywords(returned=True, keepdims=True)})"


@case("cov", "corrcoef", draws=20, refusals=f"{RUN_TIME}|one observation")
def covariance(d, name):
    a = d.array(d.choice(d.shape(1), d.shape(2), d.shape(2)), special=False)
    options = d.keywords(y=lambda: d.array(a.shape, special=False), rowvar=False)
    return f"np.{name}({a}{options}{d.keywords(bias=True, ddof=0) if name == 'cov' else ''})"


@case(draws=20)
def bincount(d):
    a = d.array(d.shape(1, empty=not d.dynamic), (*INTEGERS, "bool"), low=-d.chance(0.1), special=False)
    options = d.keywords(0.5, weights=lambda: d.array(a.shape), minlength=lambda: d.number(d.integer(0, 9)))
    return f"np.bincount({a}{options})"


@case(draws=40)
def histogram(d):
    a = d.array(max_rank=2, dtypes=(*FLOATS, "int64", "uint8", "bool"), special=d.chance(0.3))
    edges = np.sort(d.array(d.shape(1, empty=False), REALS, special=False).contents)
    options = d.keywords(
        0.4,
        bins=lambda: d.number(d.integer(0, 7)) if d.flag() else d.given(edges),
        range=lambda: d.numbers([d.choice(-2, 0.5, 3), d.choice(3, 4.25)]),
        density=True,
        weights=lambda: d.array(a.shape, (*FLOATS, "int64", "complex128"), special=False),
    )
    return f"np.histogram({a}{options})"


@case(draws=20)
def diff(d):
    a = d.array()
    ends = d.keywords(0.2, prepend=lambda: d.number(0), append=lambda: d.array(a.shape))
    return f"np.diff({a}, {d.choice(0, 1, 1, 2, 3)}, {d.axis(a.ndim)}{ends})"


@case(draws=20)
def gradient(d):
    a = d.array(d.choice((5,), (3, 4), (4, 2, 3), d.shape()), NUMBERS, special=False)
    step = d.choice("", f", {d.number(0.5)}", f", {d.number(2)}")
    return f"np.gradient({a}{step}{d.keywords(axis=d.axes(a.ndim), edge_order=2)})"


@case()
def trapezoid(d):
    a = d.array(min_rank=1, special=False)
    options = d.keywords(
        x=lambda: d.array(d.choice(a.shape, a.shape[-1:]), special=False),
        dx=lambda: d.number(0.5),
        axis=d.axis(a.ndim),
    )
    return f"np.trapezoid({a}{options})"


@case(draws=24)
def interp(d):
    knots = d.given(np.sort(d.array(d.shape(1), NUMBERS, special=False).contents))
    options = d.keywords(left=lambda: d.number(-9), right=9.5)
    return f"np.interp({d.operand(d.shape(empty=False))}, {knots}, {d.array(knots.shape)}{options})"


@case(refusals=RUN_TIME)
def polyval(d):
    coefficients = d.choice(d.array((d.size(),)), [d.number(2), 0.5, -1])
    return f"np.polyval({coefficients}, {d.operand(d.shape())})"


@case()
def sinc(d):
    return f"np.sinc({d.array(dtypes=INEXACT)})"


@case("convolve", "correlate", draws=24)
def sliding_product(d, name):
    a, b = (d.array(d.shape(1), DTYPES, special=False) for _ in range(2))
    return f"np.{name}({a}, {b}{d.keywords(0.8, mode=d.choice('full', 'same', 'valid'))})"


@case()
def vander(d):
    return f"np.vander({d.array(d.shape(1))}{d.keywords(0.6, N=d.number(d.size()), increasing=True)})"


@case(tolerance=100)
def polyfit(d):
    count = d.integer(4, 7)
    x = d.given((np.arange(count) - 2).astype(d.choice(*FLOATS, "int64", "complex128")))
    y = d.array(d.choice((count,), (count, 2), (3,)), special=False)
    return f"np.polyfit({x}, {y}, {d.number(d.integer(0, 3))})"
