"""Reshaping, permuting, broadcasting and joining."""

import numpy as np
from drawing import DTYPES
from harness import case


def regrouped(d, shape):
    """Return another shape with as many elements, or now and then with more."""
    sizes = [1] * d.integer(0 if np.prod(shape) == 1 else 1, 4)
    for size in shape if sizes else ():
        sizes[d.integer(0, len(sizes) - 1)] *= size
    if sizes and d.chance(0.4):
        sizes[d.integer(0, len(sizes) - 1)] = -1 if d.chance(0.9) else 7
    return d.numbers(sizes)


@case(draws=100)
def reshape(d):
    a = d.array()
    sizes, order = regrouped(d, a.shape), d.keywords(0.15, order="F")
    if sizes and d.chance(0.3):
        return f"{a}.reshape({', '.join(sizes)}{order})"
    return d.call("reshape", a, f", {sizes}{order}")


@case("ravel", "flatten", draws=30)
def flat(d, name):
    a = d.array()
    source = f"{a}[{d.choice('::2', '1:', '..., :1')}]" if a.ndim and d.flag() else a
    order = d.keywords(0.2, order="F")
    return d.call(name, source, order) if name == "ravel" else f"{source}.flatten({order[2:]})"


@case(draws=30)
def transpose(d):
    a = d.array()
    axes = tuple(axis - a.ndim * d.flag() for axis in d.random.sample(range(a.ndim), a.ndim))
    if d.chance(0.3):
        return f"{a}.transpose({', '.join(map(str, axes))})"
    return d.call("transpose", a, d.choice("", f", {axes}", f", {axes}", f", {axes[1:]}"))


@case("swapaxes", "moveaxis", "rollaxis")
def two_axes(d, name):
    a = d.array(min_rank=1)
    axes = f", {d.axis(a.ndim)}, {d.axis(a.ndim)}"
    return d.call(name, a, axes) if name == "swapaxes" else f"np.{name}({a}{axes})"


@case()
def move_several_axes(d):
    a = d.array(min_rank=2)
    return f"np.moveaxis({a}, {d.random.sample(range(a.ndim), 2)}, {d.random.sample(range(-a.ndim, 0), 2)})"


@case(
    "matrix_transpose",
    "linalg.matrix_transpose",
    "flipud",
    "fliplr",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
)
def one_array(d, name):
    return f"np.{name}({d.array()})"


@case()
def expand_dims(d):
    a = d.array()
    return f"np.expand_dims({a}, {d.choice(d.axis(a.ndim + 1), (0, -1), (d.axis(a.ndim + 2), 1))})"


@case(draws=30, refusals="the rank that `squeeze` gives")
def squeeze(d):
    a = d.array([d.choice(1, 1, 3) for _ in d.shape()])
    return d.call("squeeze", a, f", {d.axes(a.ndim)}")


@case(draws=20)
def flip(d):
    a = d.array()
    return f"np.flip({a}, {d.axes(a.ndim)})"


@case(draws=30, refusals="read-only")
def broadcast_to(d):
    shape = d.shape()
    return f"np.broadcast_to({d.array(d.broadcastable(shape, wrong=0.1))}, {d.numbers(shape)})"


@case(draws=20)
def broadcast_together(d):
    shape = d.shape()
    arrays = [d.array(d.broadcastable(shape, wrong=0.05)) for _ in range(d.integer(1, 3))]
    if d.flag():
        return f"[item.copy() for item in np.broadcast_arrays(*{arrays})]"
    return f"np.broadcast_shapes({', '.join(f'{a}.shape' for a in arrays)})"


def joinable(d, shape, axis):
    """Return arrays whose shapes differ only along an axis, or now and then elsewhere."""
    dtypes = DTYPES if d.flag() else d.choice(*DTYPES)
    arrays = []
    for _ in range(d.integer(1, 3)):
        sizes = list(shape)
        if axis is not None and -len(shape) <= axis < len(shape):
            sizes[axis] = d.size()
        arrays.append(d.array(d.broadcastable(sizes) if d.chance(0.04) else sizes, dtypes))
    return arrays if d.flag() else tuple(arrays)


@case(draws=50, refusals="known only at run time")
def concatenate(d):
    shape = d.shape()
    axis = d.axis(len(shape), none=True)
    arrays = d.array() if d.chance(0.1) else joinable(d, shape, axis)
    return f"np.concatenate({arrays}, {axis}{d.keywords(0.1, dtype=d.dtype)})"


@case(draws=30)
def stack(d):
    shape = d.shape()
    return f"np.stack({joinable(d, shape, None)}, {d.axis(len(shape) + 1)}{d.keywords(0.1, dtype=d.dtype)})"


@case("hstack", "vstack", "dstack", "column_stack")
def stack_along(d, name):
    shape = d.shape()
    axis = {"vstack": 0, "dstack": 2}.get(name, 1) if len(shape) > 1 else None
    return f"np.{name}({joinable(d, shape, axis)})"


if hasattr(np, "unstack"):

    @case(refusals="known only at run time")
    def unstack(d):
        a = d.array(max_rank=3)
        return f"np.unstack({a}, axis={d.axis(a.ndim)})"
