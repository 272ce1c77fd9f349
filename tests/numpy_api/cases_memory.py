"""Strides, flags, views of another dtype, windows, and writing by flat position."""

from drawing import BOOLS, DTYPES, FLOATS, INTEGERS, Code
from harness import case

SMALL = {"max_rank": 3}
TRICKS = "np.lib.stride_tricks"


def viewed(d, a):
    """Return an array, a view of it, or a view of a copy."""
    base = d.choice(a, a, f"{a}.copy()", f"{a}.copy('F')")
    return Code(f"{base}{d.choice('', '', '.T', '[::-1]', '[..., ::2]', '[None]', '[1:]', '.reshape(-1)')}")


def sized(d, **options):
    """Return an array without the axes whose strides are arbitrary."""
    return d.array([d.integer(4, 6) for _ in range(d.integer(1, 3))], **options)


@case(draws=30)
def strides(d):
    return f"({viewed(d, sized(d))}).strides"


@case(draws=30)
def flags(d):
    names = "c_contiguous f_contiguous fnc forc writeable aligned carray writebackifcopy".split()
    x = viewed(d, d.array(min_rank=1, **SMALL))
    return f"({x}).flags.{d.choice(*names)}, ({x}).flags[{d.choice(*'CFW')!r}], np.isfortran({x})"


@case(refusals="owns")
def base(d):
    made = d.choice("{}.copy()", "({} * 2)", "np.zeros_like({})", "np.array({})", "np.diff({})").format(
        d.array(min_rank=1)
    )
    x = f"made{d.choice('', '[1:]', '.T', '.copy()')}"
    return f"made = {made}\n({x}).base is None, ({x}).base is made, ({x}).flags.owndata"


@case(draws=30, refusals="0 or 1|no gradient")
def view(d):
    a = d.array(special=False, **SMALL)
    x = viewed(d, a) if a.ndim else a
    return f"({x}).view({d.dtype(INTEGERS + BOOLS)}), {a}.view()"


@case()
def write_through_view(d):
    a = d.array(dtypes=INTEGERS, min_rank=1, **SMALL)
    return f"bits = {a}.view({d.dtype(INTEGERS)})\nbits[..., ::2] += 1\nbits.copy(), {a} + 0"


@case()
def bytes_of_elements(d):
    a = d.array(dtypes=("int16", "int32", "uint64"), **SMALL)
    return d.choice(
        f"{a}.byteswap({d.flag() and a.ndim > 0})",
        f"{a}.getfield(np.uint8, {d.integer(0, 2)}) + 0",
        f"{a}[...].setfield(7, np.int8, 1)",
    )


@case(draws=24)
def sliding_window_view(d):
    a = d.array(min_rank=1, **SMALL)
    if d.chance(0.3):
        return f"{TRICKS}.sliding_window_view({a}, {d.numbers(d.integer(1, 2) for _ in a.shape)}) * 1"
    axes = tuple(d.axis(a.ndim) for _ in range(d.integer(1, 2)))
    return f"{TRICKS}.sliding_window_view({a}, {d.numbers(d.integer(0, 3) for _ in axes)}, {axes}) * 1"


@case()
def as_strided(d):
    a = sized(d)
    x = d.choice(a, f"{a}.copy()", f"{a}[::-1]")
    shape = f"(2, {d.number(3)}, *x.shape[1:])"
    return f"x = {x}\nframes = {TRICKS}.as_strided(x, {shape}, (x.strides[0], *x.strides))\nx[1] = 1\nframes"


@case()
def sharing(d):
    a = sized(d)
    first, second = (d.choice("x", "x[:2]", "x[2:]", "x[::2]", "x[1::2]", "x.copy()") for _ in range(2))
    tests = f"np.may_share_memory({first}, {second}), np.shares_memory({first}, {second})"
    return f"x = {d.choice(a, f'{a}.copy()')}\n{tests}"


@case(draws=20)
def require(d):
    a = d.array(**SMALL)
    wanted = d.choice(None, "C", ["F"], ["C", "W"], ("A", "W"), ["E"], "CF")
    return f"np.require({a}, {d.choice(None, None, d.dtype(FLOATS))}, {wanted!r})"


def flat_key(d, size):
    return d.choice(
        lambda: d.number(d.integer(-size, size)),
        lambda: Code(f"{d.number(d.integer(0, 2))}::{d.number(d.choice(1, 2, 3, -1))}"),
        lambda: d.array(d.shape(max_rank=2, min_rank=1), ("int64",), low=0, high=size, special=False),
        lambda: d.array((size,), BOOLS),
        lambda: Code("..."),
    )()


@case(draws=24)
def flat_read(d):
    a = d.array(empty=False, **SMALL)
    return f"{a}.flat[{flat_key(d, a.size)}], len({a}.flat), np.array([x for x in {a}.flat]), {a}.flat == 1"


@case(draws=24)
def flat_write(d):
    a = d.array(min_rank=1, empty=False, **SMALL)
    key = flat_key(d, a.size)
    if "::" not in repr(key) and getattr(key, "shape", ()) == ():
        return f"{a}.flat[{key}] = {d.number(1)}\nNone"
    if getattr(key, "dtype", None) == "int64":  # NumPy writes until it meets a bad index.
        key.contents %= a.size
    return f"{a}.flat[{key}] = {d.array(d.shape(max_rank=2), a.dtype)}\nNone"


@case(refusals="setting the shape|another name")
def setting(d):
    a = d.array(min_rank=1, **SMALL)
    change = d.choice(
        f"x.shape = {d.choice(-1, (1, -1), a.shape[::-1], (7, 7))}",
        f"x.dtype = np.uint{8 * a.dtype.itemsize}",
        "x.flat = [1, 0, 1]",
        "x.real = 1",
        f"(x).resize({a.size + d.integer(0, 3)}, refcheck=False)",
        "(x).setflags(write=True)",
    )
    return f"x = {a}.copy()\n{change}\nx"


@case(draws=20)
def put(d):
    a = d.array(min_rank=1, **SMALL)
    mode = d.choice("raise", "wrap", "clip")
    reach = a.size if mode == "raise" else 2 * a.size
    where = d.array(d.shape(max_rank=2), ("int32", "int64"), low=-reach, high=reach - 1, special=False)
    return d.call("put", a, f", {where}, {d.array(d.shape(max_rank=2), DTYPES, special=False)}, {mode!r}")


@case("putmask", "place")
def put_by_mask(d, name):
    a = d.array(min_rank=1, **SMALL)
    values = d.choice(lambda: d.number(1), lambda: d.array(d.shape(1), a.dtype), lambda: d.array(a.shape))()
    return f"np.{name}({a}, {d.array(a.shape, BOOLS)}, {values})"
