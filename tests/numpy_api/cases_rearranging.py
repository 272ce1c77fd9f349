"""Repeating, cutting, padding, diagonals and grids."""

from drawing import BOOLS, DTYPES, FLOATS, SIGNED, Code
from harness import case

SMALL = {"max_rank": 3}


def places(d, shape, low, high):
    return d.array(shape, ("int32", "int64"), low=low, high=high, special=False)


def length(a, axis):
    return a.size if axis is None else a.shape[axis] if axis < a.ndim else 1


@case()
def tile(d):
    counts = d.numbers(d.shape(d.integer(0, 3)))
    return f"np.tile({d.operand(d.shape(**SMALL))}, {d.choice(counts, d.number(d.integer(-1, 3)))})"


@case(draws=20)
def repeat(d):
    a = d.array(**SMALL)
    axis = d.axis(a.ndim, none=True)
    counts = d.number(d.integer(0, 3)) if d.flag() else places(d, d.broadcastable((length(a, axis),)), 0, 3)
    return d.call("repeat", a, f", {counts}, {axis}")


@case()
def roll(d):
    a = d.array()
    if d.flag():
        return f"np.roll({a}, {d.number(d.integer(-7, 7))}, {d.axis(a.ndim, none=True)})"
    return f"np.roll({a}, {d.numbers([d.integer(-7, 7), 1])}, {d.axis(a.ndim), d.axis(a.ndim)})"


@case()
def rot90(d):
    return f"np.rot90({d.array(min_rank=1)}, {d.integer(-2, 5)}{d.keywords(axes=d.choice((1, 0), (-1, 0)))})"


@case()
def append(d):
    a = d.array()
    return f"np.append({a}, {d.operand(a.shape)}, {d.axis(a.ndim, none=True)})"


def selector(d, size):
    kind = d.choice("one", "several", "list", "slice")
    if kind == "one":
        return d.number(d.integer(-size, size))
    if kind == "several":
        return places(d, (d.size(),), -size, max(size - 1, 0))
    if kind == "list":
        return list(d.numbers(d.integer(0, max(size - 1, 0)) for _ in range(d.size())))
    return Code(f"slice({d.integer(-3, 3)}, None, {d.choice(1, 2, -1)})")


@case(draws=24)
def delete(d):
    a = d.array(**SMALL)
    axis = d.axis(a.ndim, none=True)
    size = length(a, axis)
    return f"np.delete({a}, {d.array((size,), BOOLS) if d.chance(0.2) else selector(d, size)}, {axis})"


@case(draws=24, refusals="run-time number of places")
def insert(d):
    a = d.array(**SMALL)
    axis = d.axis(a.ndim, none=True)
    values = d.number(2) if d.flag() else d.array(d.shape(max_rank=1), a.dtype)
    return f"np.insert({a}, {selector(d, length(a, axis))}, {values}, {axis})"


@case("split", "array_split", "hsplit", "vsplit")
def cut(d, name):
    a = d.array()
    cuts = d.choice(d.integer(0, 3), list(d.numbers(d.integer(-2, 5) for _ in range(d.integer(0, 3)))))
    return f"np.{name}({a}, {cuts}{'' if name[0] in 'hv' else d.keywords(0.7, axis=d.axis(a.ndim))})"


@case()
def select(d):
    shape, count = d.shape(), d.integer(1, 3)
    tests = [d.array(d.broadcastable(shape), BOOLS) for _ in range(count)]
    choices = [d.array(d.broadcastable(shape)) if d.flag() else d.number(2) for _ in range(count)]
    return f"np.select({tests}, {choices}{d.keywords(default=lambda: d.number(1.5))})"


@case("constant", "edge", "reflect", "symmetric", "wrap")
def pad(d, mode):
    a = d.array(min_rank=1, **SMALL)

    def nest(low, high):
        def pair():
            return d.numbers([d.integer(low, high), d.integer(0, high)])

        return d.choice(lambda: pair()[0], pair, lambda: [pair() for _ in a.shape])()

    values = d.keywords(0.6, constant_values=lambda: nest(-2, 5)) if mode == "constant" else ""
    return f"np.pad({a}, {nest(d.choice(0, 0, 0, 0, -1), d.choice(2, 9))}, {mode!r}{values})"


@case("diagonal", "trace")
def along_diagonal(d, name):
    a = d.array(min_rank=d.choice(1, 2, 2, 2), special=name == "diagonal")
    offset = d.number(d.integer(-3, 3))
    if d.chance(0.2):
        return f"np.linalg.{name}({a}, offset={offset})"
    return d.call(name, a, f", {offset}{d.keywords(axis1=d.axis(a.ndim), axis2=d.axis(a.ndim))}")


@case("diag", "diagflat", "tril", "triu")
def with_offset(d, name):
    return f"np.{name}({d.array(**SMALL)}{d.keywords(0.6, k=lambda: d.number(d.integer(-3, 3)))})"


@case()
def fill_diagonal(d):
    a = d.array(d.choice(d.shape(2), d.shape(2), (3, 3, 3), d.shape(min_rank=1)))
    values = d.python_scalar() if d.flag() else d.array(d.shape(max_rank=2), a.dtype)
    return f"np.fill_diagonal({a}, {values})"


@case("tril_indices", "triu_indices", "diag_indices", "tri", draws=6)
def triangle(d, name):
    options = "" if name == "diag_indices" else d.keywords(0.6, k=lambda: d.number(d.integer(-2, 2)))
    return f"np.{name}({d.number(d.size())}{options})"


@case()
def meshgrid(d):
    vectors = ", ".join(repr(d.array(d.shape(d.choice(0, 1, 1, 1, 2)))) for _ in range(d.integer(1, 3)))
    return f"np.meshgrid({vectors}{d.keywords(sparse=True, indexing='ij')})"


@case()
def indices(d):
    return f"np.indices({d.numbers(d.shape(**SMALL))}{d.keywords(dtype=d.dtype(SIGNED), sparse=True)})"


@case()
def cross_index(d):
    return f"np.ix_({d.array(d.shape(1), ('bool', 'int64'))}, {d.choice([0, 2], [], d.array(d.shape(1)))})"


@case()
def unravel_index(d):
    return f"np.unravel_index({places(d, d.shape(max_rank=2), 0, 5)}, {d.numbers(d.shape(min_rank=1))})"


@case()
def ravel_multi_index(d):
    sizes, shape = d.shape(min_rank=1, empty=False), d.shape(max_rank=2)
    coordinates = tuple(places(d, shape, 0, size - d.chance(0.9)) for size in sizes)
    return f"np.ravel_multi_index({coordinates}, {d.numbers(sizes)})"


@case()
def logspace(d):
    options = d.keywords(endpoint=False, base=2, dtype=d.dtype(FLOATS))
    return f"np.logspace({d.number(-2)}, {d.number(1.5)}, {d.number(d.size())}{options})"


def span(d):
    step = d.choice("", f":{d.number(2)}", f":{d.number(0.75)}", ":4j", ":1j")
    return f"{d.choice('', d.number(-1), d.number(0.5))}:{d.number(d.choice(3, 4, 2.5))}{step}"


@case("mgrid", "ogrid")
def grid(d, name):
    return f"np.{name}[{', '.join(span(d) for _ in range(d.integer(1, 3)))}]"


@case()
def joined_rows(d):
    return f"np.r_[{d.array(max_rank=1)}, {d.number(d.choice(1, 2.5))}, {d.choice(span(d), [1, 2])}]"


@case()
def joined_columns(d):
    rows = d.size()
    return f"np.c_[{d.array((rows,), DTYPES)}, {d.array(d.choice((rows,), (rows, 2)))}]"


@case()
def block(d):
    heights, widths = d.shape(2), d.shape(2)
    rows = [[d.array((height, width), ("int32", "float64")) for width in widths] for height in heights]
    return f"np.block({d.choice(rows, rows, rows[0], [rows], [rows[0], d.number(1)], [d.array(rank=1), 2])})"


@case()
def compress(d):
    a = d.array()
    axis = d.axis(a.ndim, none=True)
    return f"np.compress({d.array((length(a, axis) + d.chance(0.1),), BOOLS)}, {a}, {axis})"


@case()
def extract(d):
    a = d.array()
    return f"np.extract({d.array(a.shape, low=0, high=1)}, {a})"
