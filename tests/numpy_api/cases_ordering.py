"""Sorting, searching, sets and comparisons."""

import numpy as np
from drawing import INEXACT, INTEGERS, NUMBERS
from harness import case

FEW_VALUES = {"low": -1, "high": 1}


def ascending(d, dtypes=NUMBERS, **options):
    return np.sort(d.array(d.shape(1), dtypes, **options).contents)


@case()
def sort(d):
    a = d.array()
    if d.chance(0.3) and a.ndim:
        return f"{a}.sort({d.axis(a.ndim)})"
    return f"np.sort({a}, {d.axis(a.ndim, none=True)}{d.keywords(kind=d.choice('stable', 'heapsort', 'x'))})"


@case()
def argsort(d):
    a = d.array()
    return d.call("argsort", a, f", {d.axis(a.ndim, none=True)}, kind='stable'")


@case()
def lexsort(d):
    shape = d.shape(min_rank=1)
    keys = tuple(d.array(shape, low=0, high=1) for _ in range(d.integer(1, 3)))
    return f"np.lexsort({keys}, {d.axis(len(shape))})"


@case(draws=20)
def searchsorted(d):
    wanted, side = d.operand(d.shape()), d.keywords(0.5, side="right")
    if d.chance(0.2):
        table = d.array(d.shape(1))
        return f"np.searchsorted({table}, {wanted}{side}, sorter=np.argsort({table}))"
    return d.call("searchsorted", d.given(ascending(d)), f", {wanted}{side}")


@case()
def digitize(d):
    edges = ascending(d, special=False)
    bins = d.given(d.choice(edges, edges, edges[::-1], np.roll(edges, 1)))
    return f"np.digitize({d.operand(d.shape())}, {bins}{d.keywords(0.5, right=True)})"


@case("take_along_axis", "put_along_axis")
def along_axis(d, name):
    a = d.array(min_rank=1)
    axis = d.integer(-a.ndim, a.ndim - 1)
    shape = list(a.shape)
    # Which of two writes to one place comes last depends on NumPy's memory order.
    shape[axis] = 1 if name == "put_along_axis" else d.size()
    indices = d.array(shape, INTEGERS, low=-a.shape[axis], high=a.shape[axis] - d.chance(0.9), special=False)
    values = f", {d.array(d.broadcastable(shape), a.dtype)}" if name == "put_along_axis" else ""
    return f"np.{name}({a}, {indices}{values}, {axis})"


@case("flatnonzero", "argwhere", "unique_all", "unique_counts", "unique_inverse", "isposinf", "isneginf")
def of_one_array(d, name):
    return f"np.{name}({d.array(special=name != 'unique_inverse', **FEW_VALUES)})"


@case()
def unique_values(d):
    return f"np.sort(np.unique_values({d.array(**FEW_VALUES)}))"  # NumPy promises no order.


@case(draws=30, refusals="slices that do not have a fixed size", since="2.0.1")
def unique(d):
    a = d.array(low=0, high=1, max_rank=3)
    options = d.keywords(return_index=True, return_inverse=True, return_counts=True, axis=d.axis(a.ndim))
    if "index" in options or "inverse" not in options:  # Else NumPy numbers the NaNs by an unstable sort.
        options += d.keywords(equal_nan=False)
    return f"np.unique({a}{options})"


@case(draws=20)
def isin(d):
    return f"np.isin({d.operand(d.shape())}, {d.array()}{d.keywords(invert=True)})"


@case("union1d", "intersect1d", "setdiff1d", draws=8)
def of_two_sets(d, name):
    return f"np.{name}({d.array(**FEW_VALUES)}, {d.array(**FEW_VALUES)})"


@case("isclose", "allclose", draws=20)
def closeness(d, name):
    a = d.array(**FEW_VALUES)
    other = d.choice(a, d.operand(a.shape, **FEW_VALUES))
    options = d.keywords(rtol=lambda: d.number(0.3), atol=lambda: d.number(0.5), equal_nan=True)
    return f"np.{name}({d.choice(a, a, d.number(1))}, {other}{options})"


@case(draws=20)
def array_equal(d):
    a = d.array(**FEW_VALUES)
    other = d.choice(d.given(a.contents), d.array(a.shape), d.array(rank=a.ndim), d.operand(a.shape))
    return f"np.array_equal({a}, {other}{d.keywords(equal_nan=True)})"


@case(draws=1)
def array_equal_to_a_ragged_list(d):
    a = d.array((3,))
    return f"np.array_equal([[{a}[0]], [1, 2]], {a})"


@case(draws=20)
def nan_to_num(d):
    a = d.array(dtypes=(*INEXACT, "int32"))
    return f"np.nan_to_num({a}{d.keywords(copy=False, nan=lambda: d.number(2), posinf=7.5, neginf=-1)})"
