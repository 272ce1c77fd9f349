"""Making arrays, converting them, and asking about them."""

import numpy as np
from drawing import DTYPES, FLOATS, INEXACT, INTEGERS, Code
from harness import case


def shape_argument(d):
    shape = d.shape() if d.chance(0.97) else (2, -1)
    if len(shape) == 1 and d.flag():
        return d.number(shape[0]) if d.flag() else d.given(shape[0])
    return d.numbers(shape) if d.flag() else list(d.numbers(shape))


def convertible(d, shape=None, **options):
    """Return an array that every dtype can hold."""
    return d.array(shape, low=0, special=False, **options)


def nest(d, shape):
    if not shape or d.chance(0.3):
        return d.number(d.choice(1, 2.5, True)) if not shape and d.flag() else convertible(d, shape)
    items = [nest(d, shape[1:] if d.chance(0.98) else (2, *shape[1:])) for _ in range(shape[0])]
    return items if d.flag() else tuple(items)


@case("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", draws=25)
def from_data(d, name):
    source = convertible(d) if d.flag() else nest(d, d.shape(d.integer(0, 2))[-2:] if d.flag() else (2,))
    return f"np.{name}({source}{d.keywords(dtype=d.dtype)})"


@case(draws=40, refusals="copy=False")
def array_options(d):
    options = d.keywords(
        0.4, copy=d.choice(True, False, None), ndmin=d.integer(0, 3), order=d.choice(*"CFKA")
    )
    return f"np.array({convertible(d)}{options}{d.keywords(dtype=d.dtype)})"


@case()
def from_dlpack(d):
    return f"np.from_dlpack({d.array(min_rank=1)}) + 1"


@case()
def copy(d):
    return d.call("copy", d.array(), d.keywords(order=d.choice(*"CFK")))


@case(draws=40, since="2.1.0")
def astype(d):
    a = convertible(d) if d.flag() else d.array(dtypes=INTEGERS)
    dtype = f"{a}.dtype" if d.chance(0.3) else d.choice(d.dtype(), d.dtype(), "int", "float", "bool", "'f4'")
    if d.chance(0.2):
        return f"{a}.astype({dtype}, casting={d.choice('safe', 'same_kind')!r})"
    return d.call("astype", a, f", {dtype}{d.keywords(copy=False)}")


@case(*dict.fromkeys(DTYPES), draws=8)
def scalar_type(d, name):
    source = d.choice(convertible(d), d.array((), INTEGERS), d.number(d.choice(3, -1, 300, 2.5, True)))
    return f"np.{name}({source})"


@case("zeros", "ones")
def filled(d, name):
    return f"np.{name}({shape_argument(d)}{d.keywords(dtype=d.dtype, order=d.choice(*'CF'))})"


@case("empty", "ndarray")
def unfilled(d, name):
    return f"made = np.{name}({shape_argument(d)}{d.keywords(0.6, dtype=d.dtype)})\nmade.fill(1)\nmade"


def fill_value(d, shape):
    if d.flag():
        return d.number(d.choice(0, 3, 2.5, True, 300, -1))
    return convertible(d, d.broadcastable(shape, wrong=0.05))


@case(draws=40, since="2.1.0")
def full(d):
    shape = d.shape()
    return f"np.full({d.numbers(shape)}, {fill_value(d, shape)}{d.keywords(0.5, dtype=d.dtype)})"


@case(since="2.1.0")
def full_like(d):
    a = d.array()
    return f"np.full_like({a}, {fill_value(d, a.shape)}{d.keywords(dtype=d.dtype)})"


@case("zeros_like", "ones_like", "empty_like")
def like(d, name):
    a = d.array()
    made = f"np.{name}({a}{d.keywords(dtype=d.dtype, shape=lambda: d.numbers(d.shape()))})"
    return f"made = {made}\nmade[...] = 0\nmade" if name == "empty_like" else made


@case(draws=100)
def arange(d):
    def scalar(*values):
        value = d.choice(*values)
        if d.chance(0.8):
            return d.number(value)
        return d.given(d.choice(np.int64, np.int32)(value) if type(value) is int else np.float32(value))

    start, stop = scalar(0, 1, -3, 7, 0.5), scalar(5, 0, -4, 300, 2.5, 1.0)
    step = scalar(1, 2, -1, -3, 0.25, 0.1, 0)
    bounds = d.choice(
        f"{stop}", f"{start}, {stop}", f"{start}, {stop}, {step}", f"{start}, {stop}, step={step}"
    )
    return f"np.arange({bounds}{d.keywords(dtype=d.dtype(('int32', 'int64', *INEXACT)))})"


@case(draws=60, refusals="known only at run time")
def linspace(d):
    shape = d.choice((), (), (), (2,), (2, 3))
    start, stop = (
        d.array(shape, special=False) if d.flag() else d.number(d.choice(0, 4, -1.5)) for _ in "ab"
    )
    count = d.choice(0, 1, 2, 5, 9, 50, -1)
    has_step = count > 1 or not d.dynamic  # The NaN that stands for none takes the step's type at a join.
    options = d.keywords(0.25, endpoint=False, retstep=has_step, dtype=d.dtype(FLOATS), axis=-1)
    return f"np.linspace({start}, {stop}, {d.number(count)}{options})"


@case(draws=20)
def eye(d):
    if d.chance(0.3):
        return f"np.identity({d.number(d.size())}{d.keywords(dtype=d.dtype)})"
    options = d.keywords(
        0.5, M=lambda: d.number(d.size()), k=lambda: d.number(d.integer(-3, 3)), dtype=d.dtype
    )
    return f"np.eye({d.number(d.integer(-1, 4))}{options})"


@case("shape", "ndim", "size", "isscalar", "real", "imag", "iscomplexobj", "isrealobj", draws=6)
def question(d, name):
    return f"np.{name}({d.python_scalar() if d.chance(0.2) else d.array()})"


@case(
    "T",
    "mT",
    "real",
    "imag",
    "itemsize",
    "nbytes",
    "shape",
    "size",
    "device",
    "conj()",
    "conjugate()",
    draws=6,
)
def attribute(d, name):
    return f"{d.array(min_rank=1 if name in ('mT', 'device') else 0)}.{name}"


@case(draws=20)
def promotion(d):
    a = d.array(max_rank=1)
    if d.flag():
        return f"np.can_cast({a}, {d.dtype()}{d.keywords(casting='same_kind')})"
    return f"np.zeros(1, np.result_type({a}, {d.choice(d.dtype(), d.python_scalar(), d.array(()))}))"


@case(draws=30)
def item(d):
    a = d.array(special=False)
    index = d.choice("", d.number(d.integer(-1, 3)), Code(d.numbers([0] * a.ndim)))
    return f"{a}.item({index})"


@case(refusals="known only at run time")
def tolist(d):
    return f"{d.array(d.choice((), (3,), (2, 2), (0,)), special=False)}.tolist()"


@case()
def fill(d):
    a = d.array(scalars=False)
    return f"{a}.fill({fill_value(d, ())})"
