"""Reductions, running sums and products of matrices."""

import numpy as np
from drawing import BOOLS, DTYPES, FLOATS, INEXACT
from harness import case

WIDE = ("int32", "int64", *FLOATS)


def mask(d, a):
    return lambda: d.array(d.broadcastable(a.shape), BOOLS)


def summable(d, **options):
    """Return an array whose sum and product do not depend on the order of its elements."""
    if d.flag():
        return d.array(dtypes=INEXACT, low=-1, high=1, max_rank=2, **options)
    return d.array(low=-1, high=1, special=False, **options)


@case("sum", "prod", draws=50)
def total(d, name):
    a = summable(d)
    dtypes = (*FLOATS, "complex128") if a.dtype.kind in "fc" else WIDE
    options = d.keywords(
        0.2, dtype=d.dtype(dtypes), keepdims=True, initial=lambda: d.number(2), where=mask(d, a)
    )
    return d.call(name, a, f", {d.axes(a.ndim)}{options}")


@case("max", "min", "amax", "amin", draws=30)
def extreme(d, name):
    a = d.array()
    options = f", {d.axes(a.ndim)}" + d.keywords(keepdims=True, initial=lambda: d.number(2), where=mask(d, a))
    return d.call(name, a, options) if hasattr(np.ndarray, name) else f"np.{name}({a}{options})"


@case("any", "all", draws=20)
def truth(d, name):
    a = d.array(low=0, high=2)
    return d.call(name, a, f", {d.axes(a.ndim)}{d.keywords(keepdims=True, where=mask(d, a))}")


@case(draws=20)
def count_nonzero(d):
    a = d.array(low=0, high=2)
    return f"np.count_nonzero({a}, {d.axes(a.ndim)}{d.keywords(keepdims=True)})"


@case("mean", "var", "std", draws=40)
def moment(d, name):
    a = d.array(dtypes=INEXACT) if d.flag() else d.array(special=False)
    options = d.keywords(0.2, dtype=d.dtype((*FLOATS, "complex128")), keepdims=True, where=mask(d, a))
    if name != "mean":
        options += d.keywords(ddof=lambda: d.number(d.choice(1, 1, 2, 0.5)))
    return d.call(name, a, f", {d.axes(a.ndim)}{options}")


@case("argmax", "argmin", draws=30)
def position(d, name):
    a = d.array()
    return d.call(name, a, f", {d.axis(a.ndim, none=True)}{d.keywords(keepdims=True)}")


@case("cumsum", "cumprod", draws=20)
def running(d, name):
    a = d.array()
    return d.call(name, a, f", {d.axis(a.ndim, none=True)}{d.keywords(0.2, dtype=d.dtype(FLOATS))}")


if hasattr(np, "cumulative_sum"):

    @case("cumulative_sum", "cumulative_prod")
    def cumulative(d, name):
        a = d.array()
        return f"np.{name}({a}, axis={d.axis(a.ndim, none=True)}{d.keywords(0.5, include_initial=True)})"


@case("sum", "max", "mean", "cumsum")
def into_out(d, name):
    a = d.array(dtypes=FLOATS, min_rank=1, empty=False)
    shape = a.shape if name == "cumsum" else a.shape[1:]
    out = d.array(shape if name == "cumsum" or d.chance(0.9) else (*shape, 2), a.dtype, scalars=False)
    positional = f", 0, {out}" if name == "max" else f", 0, None, {out}"
    return d.call(name, a, d.choice(positional, f", axis=0, out={out}"))


def factors(d, batches):
    inner = d.size()
    left, right = (d.size(), inner), (inner + d.chance(0.04), d.size())
    left = left[1:] if d.chance(0.25) else batches[0] + left
    right = right[:1] if d.chance(0.25) else batches[1] + right
    dtypes = DTYPES if d.flag() else d.choice(*DTYPES)
    return [d.array(() if d.chance(0.04) else shape, dtypes, special=False) for shape in (left, right)]


@case(draws=60)
def matmul(d):
    batch = d.shape(d.integer(0, 3))
    a, b = factors(d, [d.broadcastable(batch), d.broadcastable(batch)])
    return d.choice(f"{a} @ {b}", f"np.matmul({a}, {b})")


@case()
def matmul_into(d):
    a = d.array((d.size(), 3), FLOATS, special=False)
    b = d.array((3, d.choice(3, 3, 3, 1)), FLOATS, special=False)
    return d.choice(f"{a} @= {b}\n{a}", f"np.matmul({a}, {b}, out={a})")


@case(draws=60)
def dot(d):
    a, b = factors(d, [d.shape(d.choice(0, 0, 1, 2)) for _ in range(2)])
    b = d.python_scalar() if d.chance(0.1) else b
    return d.call("dot", a, f", {b}") if a.ndim else f"np.dot({a}, {b})"
