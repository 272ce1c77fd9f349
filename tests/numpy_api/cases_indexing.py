"""Indexing, for reading and for writing, and the functions that select elements."""

import numpy as np
from drawing import BOOLS, DTYPES, FLOATS, INTEGERS, NUMBERS, SIGNED, Code, c_order, every_other
from harness import case


def positions(d, size, shape, dtypes=INTEGERS):
    """Return an array of indices for an axis, which are now and then out of range."""
    return d.array(shape, dtypes, low=-size, high=max(size - 1 + d.chance(0.03), 0), special=False)


def bound(d, value):
    if d.chance(0.4):
        return "", None
    return (d.given(np.int32(value)) if d.chance(0.2) else d.number(value)), value


def key_item(d, sizes, index_shape):
    """Return an item's text, its value, and how many axes it takes. Arrays need an `index_shape`."""
    kinds = ["integer", "integer", "slice", "slice", "whole", "new"]
    if index_shape is not None:
        kinds += ["array", "array", "array", "list", "mask", "mask", "bool"]
    kind = d.choice(*kinds) if sizes else d.choice("new", "new" if index_shape is None else "bool")
    if kind == "new":
        return "None", None, 0
    if kind == "whole":
        return ":", slice(None), 1
    if kind == "bool":
        value = d.chance(0.8)
        return (d.number(value) if d.flag() else d.given(value)), value, 0
    size = sizes[0]
    if kind == "integer":
        value = d.integer(-size, max(size - 1 + d.chance(0.03), 0))
        return (d.given(value) if d.chance(0.3) else d.number(value)), value, 1
    if kind == "slice":
        values = d.integer(-size - 1, size), d.integer(-size - 1, size + 2), d.choice(1, 2, -1, -2, 3)
        texts, values = zip(*(bound(d, value) for value in values), strict=True)
        return ":".join(map(str, texts)), slice(*values), 1
    if kind == "mask":
        mask = d.array(sizes[: d.integer(1, len(sizes))] if d.chance(0.97) else (size + 1,), BOOLS)
        return mask, mask.contents, mask.ndim
    array = positions(d, size, d.broadcastable(index_shape))
    if array.ndim:  # In other layouts, NumPy does not say which of two writes to one element wins.
        array.arrange = d.choice(c_order, every_other)
    return (array.contents.tolist() if kind == "list" else array), array.contents, 1


def key(d, shape, *, arrays):
    """Return the text of a key, and the shape of what it selects."""
    index_shape = d.shape(min_rank=1, max_rank=2) if arrays else None
    texts, values, axis = [], [], 0
    for _ in range(d.integer(min(1, len(shape)), len(shape) + 1)):
        if "..." not in texts and d.chance(0.15):
            text, value, taken = "...", ..., len(shape) - axis
            texts.append(text)
            values.append(value)
            if taken and d.flag():  # One more item follows, for the last axis.
                text, value, _ = key_item(d, shape[-1:], index_shape)
                texts.append(str(text))
                values.append(value)
            break
        text, value, taken = key_item(d, shape[axis:], index_shape)
        texts.append(str(text))
        values.append(value)
        axis += taken
    try:
        selected = np.zeros(shape)[tuple(values)].shape
    except IndexError:
        selected = ()
    return ", ".join(texts) or "()", selected


def stored(d, a, shape):
    """Return a value to assign. Floats stay in range, since C does not define their conversion otherwise."""
    if d.chance(0.3):
        return d.number(d.choice(0, 1, 7, 2.5, True))
    shape = (1,) * d.chance(0.1) + d.broadcastable(shape, wrong=0.03)
    value = d.array(shape, a.dtype) if d.flag() else d.array(shape, low=0, special=False)
    is_listed = d.chance(0.1) and (value.dtype.kind != "c" or a.dtype.kind == "c")
    return value.contents.tolist() if is_listed and np.isfinite(value.contents).all() else value


@case("basic", "advanced", draws=200)
def read(d, kind):
    a = d.array()
    return f"{a}[{key(d, a.shape, arrays=kind == 'advanced')[0]}]"


@case("basic", "advanced", draws=200)
def write(d, kind):
    a = d.array(scalars=False)
    text, shape = key(d, a.shape, arrays=kind == "advanced")
    return f"{a}[{text}] = {stored(d, a, shape)}\n{a}"


@case(draws=100)
def write_through_views(d):
    a = d.array(dtypes=NUMBERS, min_rank=1, empty=False)
    first, shape = key(d, a.shape, arrays=False)
    turn, shape = d.choice(("", shape), (".T", shape[::-1]))
    second, _ = key(d, shape, arrays=d.flag())
    return f"view = {a}[{first}]{turn}\nview[{second}] {d.choice('=', '+=')} 2\n{a}, view"


@case(draws=20)
def overlapping_write(d):
    a = d.array(dtypes=NUMBERS, min_rank=1)
    target, source = d.choice(("1:", ":-1"), (":-1", "1:"), (":", "::-1"))
    return f"{a}[{target}] {d.choice('=', '+=')} {a}[{source}]\n{a}"


@case(draws=30)
def write_by_comparison(d):
    a = d.array(dtypes=NUMBERS, scalars=False)
    return f"{a}[{a} > 1] {d.choice('=', '*=')} {d.number(3)}\n{a}"


@case(draws=40)
def store_scalar_in_element(d):
    a = d.array((3,))
    value = d.choice(np.int64(300), np.int64(-1), np.uint8(200), np.float32(2.5), np.float64(0), np.True_)
    source = d.given(value if d.flag() else [value]) if d.flag() else d.number(d.choice(2.5, 300, -1, np.nan))
    return f"{a}[1] = {source}\n{a}"


@case(draws=20, refusals="dtype (object|<U)")
def keys_of_the_wrong_type(d):
    a = d.array((3, 2))
    bad = d.choice("1.0", "'x'", "..., ...", "0, 0, 0", "1.0:", "::0", d.array((2,), FLOATS), "[]", "[0.5]")
    return f"{a}[{bad}]"


@case(draws=60)
def where(d):
    shape = d.shape()
    condition = d.array(d.broadcastable(shape), BOOLS if d.flag() else DTYPES)
    return f"np.where({condition}, {d.operand(shape)}, {d.operand(shape)})"


@case(draws=20)
def nonzero(d):
    a = d.array()
    return f"np.where({a})" if d.chance(0.3) else d.call("nonzero", a)


@case(draws=80, since="2.1.0")
def clip(d):
    a = d.array(scalars=False)
    low, high = (Code("None") if d.chance(0.2) else d.operand(a.shape) for _ in range(2))
    out = d.keywords(0.15, out=lambda: d.array(a.shape, a.dtype, scalars=False))
    return d.call("clip", a, f", {low}, {high}{out}")


@case(draws=40)
def round_(d):
    a = d.array(low=-100, high=100, special=False)
    decimals = d.keywords(0.7, decimals=d.integer(-2, 2))
    return f"np.around({a}{decimals})" if d.chance(0.2) else d.call("round", a, decimals)


@case(draws=60)
def take(d):
    a = d.array(empty=False)
    axis = d.axis(a.ndim, none=True)
    size = a.shape[axis] if axis is not None and axis < a.ndim else a.size
    mode = d.choice("raise", "raise", "wrap", "clip")
    indices = positions(d, size * (1 if mode == "raise" else 3), d.shape(max_rank=2), (*SIGNED, "uint8"))
    return d.call("take", a, f", {indices}, {axis}, mode={mode!r}")


@case(draws=40, since="2.1.0")
def copyto(d):
    a = d.array(scalars=False)
    source = d.operand(a.shape, a.dtype if d.flag() else DTYPES)
    return f"np.copyto({a}, {source}{d.keywords(where=lambda: d.array(d.broadcastable(a.shape), BOOLS))})"
