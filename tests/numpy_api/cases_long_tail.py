"""The functions that are traced from NumPy's own Python or from a polyfill, and rarer arguments."""

import numpy as np
from drawing import BOOLS, DTYPES, FLOATS, INTEGERS, NUMBERS, Code
from harness import case

SMALL = {"max_rank": 3}
RUN_TIME = "known only at run time"


def vector(d, size=None, dtypes=("float64",), **options):
    return d.array((size or d.integer(1, 5),), dtypes, **{"special": False, **options})


def rising(d, size):
    return d.given(np.cumsum(d.generator.integers(1, 9, size)) / 8)


@case(draws=20)
def choose(d):
    shape, count = d.shape(**SMALL), d.integer(1, 3)
    picks = d.array(
        d.broadcastable(shape), ("int32", "int64"), low=-d.chance(0.2), high=count - 1, special=False
    )
    listed = d.flag()
    choices = [d.array(d.broadcastable(shape)) for _ in range(count)] if listed else d.array((count, *shape))
    return d.call("choose", picks, f", {choices}{d.keywords(mode=d.choice('wrap', 'clip'))}")


@case()
def resize(d):
    return f"np.resize({d.array(**SMALL)}, {d.numbers(d.shape(**SMALL))})"


@case(draws=4)
def small_methods(d):
    a = d.array(min_rank=1, **SMALL)
    return f"{a}.compress({d.array(a.shape[:1], BOOLS)}, axis=0), {a}.to_device('cpu'), {a}.__rsub__(2.0)"


@case("packbits", "unpackbits")
def bits(d, name):
    a = d.array(
        dtypes=("uint8",) if name == "unpackbits" else DTYPES, low=0, min_rank=1, empty=False, **SMALL
    )
    count = d.keywords(count=lambda: d.number(d.integer(-9, 20))) if name == "unpackbits" else ""
    return f"np.{name}({a}, {d.axis(a.ndim, none=True)}{count}{d.keywords(bitorder='little')})"


@case(refusals="not aligned")
def frombuffer(d):
    options = d.keywords(count=lambda: d.number(d.integer(0, 3)), offset=lambda: d.number(d.choice(0, 8, 3)))
    return f"np.frombuffer({d.array(dtypes=INTEGERS, empty=False, **SMALL)}, {d.dtype(INTEGERS)}{options})"


@case("partition", "argpartition")
def partition(d, name):
    a = d.array(min_rank=1, **SMALL)
    call = d.call(name, a, f", {d.choice(d.number(d.integer(-2, 2)), [0, -1])}, {d.axis(a.ndim)}")
    return f"{call}, np.{name}({a}, 0, None)"


@case(draws=20, refusals="order='K'")
def in_memory_order(d):
    a = d.array(min_rank=2, **SMALL)
    x, order = d.choice(a, f"{a}.T", f"{a}.copy().swapaxes(0, 1)"), d.choice(*"KA")
    return d.choice(f"np.ravel({x}, {order!r})", f"({x}).flatten({order!r})", f"({x}).reshape(-1, order='A')")


@case(since="2.1.0")
def without_a_copy(d):
    a = d.array(min_rank=2, empty=False, **SMALL)
    return d.choice(f"{a}.reshape(-1, copy=False)", f"np.asarray({a}, order={d.choice(*'CF')!r}, copy=False)")


@case(draws=20)
def min_scalar_type(d):
    value = d.choice(0, 255, 256, -1, -129, 70000, -(2**40), 2**40, 1.5, 1e5, 1e300, np.inf, True)
    return f"np.min_scalar_type({d.choice(d.given(value), d.number(value), d.array(rank=1))}).name"


@case("subtract", "hypot", "logaddexp", "bitwise_xor", "gcd", "fmax", draws=6)
def folding_in_a_loop(d, name):
    dtypes = ("int32", "uint8", "int64") if name in ("bitwise_xor", "gcd") else FLOATS
    a = d.array(dtypes=dtypes, special=False, **SMALL)
    if d.chance(0.3):
        return f"np.{name}.accumulate({a}, {d.axis(a.ndim)})"
    options = d.keywords(keepdims=True, initial=1, where=lambda: d.array(d.broadcastable(a.shape), BOOLS))
    return f"np.{name}.reduce({a}, {d.axes(a.ndim)}{options})"


@case("add", "maximum", "minimum", "subtract")
def reduceat(d, name):
    a = d.array(dtypes=NUMBERS, min_rank=1, empty=False, **SMALL)
    axis = d.integer(0, a.ndim - 1)
    starts = vector(d, dtypes=("int32", "int64"), low=0, high=a.shape[axis] - d.chance(0.9))
    return f"np.{name}.reduceat({a}, {starts}, {axis})"


@case("negative", "floor_divide", "bitwise_or", "add", draws=6)
def at_in_a_loop(d, name):
    a = d.array(dtypes=("int32", "int64"), min_rank=1, empty=False, special=False, **SMALL)
    places = vector(d, dtypes=("int64",), low=0, high=a.shape[0] - 1)
    operand = {"negative": "", "add": ", 1.5"}.get(name, f", {d.number(3)}")
    return f"np.{name}.at({a}, {places}{operand})"


@case(draws=8)
def vectorize(d):
    shape = d.shape(max_rank=2)
    a, b = (d.array(d.broadcastable(shape), ("int32", "float64"), special=False) for _ in range(2))
    options = d.keywords(otypes=[Code("np.float32")], cache=True)
    function = d.choice("x * y if x > 0 else 0", "x + y", "max(x, y)")
    return f"np.vectorize(lambda x, y: {function}{options})({a}, {d.choice(b, f'y={b}')})"


@case(draws=6, refusals="on no items")
def vectorize_with_a_signature(d):
    a = d.array(dtypes=FLOATS, min_rank=1, special=False, **SMALL)
    b = d.array(d.broadcastable(a.shape[:-1]), FLOATS, special=False)
    return f"np.vectorize(lambda x, y: (x * y, x.sum()), signature='(n),()->(n),()')({a}, {b})"


@case()
def piecewise(d):
    a = d.array(dtypes=NUMBERS, special=False, **SMALL)
    pieces = d.choice("[-1, lambda v: v * 2]", "[np.abs, 3, lambda v: v + 1]")
    return f"np.piecewise({a}, [{a} < 0, {a} > 2], {pieces})"


@case(draws=6)
def broadcast(d):
    shape = d.shape(max_rank=2)
    both = f"np.broadcast({d.array(d.broadcastable(shape), FLOATS)}, {d.array(shape, FLOATS)})"
    return f"both = {both}\nboth.shape, both.size, both.nd, [x + y for x, y in both], both.index"


@case(draws=12, refusals="neither C nor Fortran")
def nditer(d):
    a = d.array(dtypes=("int64", "float64"), special=False, **SMALL)
    options = d.keywords(order=d.choice(*"CF"))
    if d.flag():
        made = f"np.nditer({a}, ['multi_index', 'f_index']{options})"
        return f"it = {made}\n[(x + 0, it.multi_index, it.index) for x in it]"
    pairs = f"np.nditer([{a}[...], 2], [], [['readwrite'], ['readonly']]{options})"
    return f"for turn, (x, y) in enumerate({pairs}): x[...] = x * y + turn\nNone"


@case("i0", "fix", "isreal", "iscomplex", "asarray_chkfinite", "real_if_close", "ediff1d", draws=4)
def of_one_array(d, name):
    return f"np.{name}({d.array(dtypes=('int64', *FLOATS), **SMALL)})"


@case(draws=6)
def ediff1d(d):
    return f"np.ediff1d({vector(d)}, {d.choice(None, 1.5, vector(d))}, {d.choice(None, [1, 2])})"


@case(draws=6)
def unwrap(d):
    a = d.array(dtypes=("int64", *FLOATS), min_rank=1, special=False, **SMALL)
    return f"np.unwrap({a}, axis={d.axis(a.ndim)}{d.keywords(period=4)})"


@case(draws=8)
def trim_zeros(d):
    return f"np.trim_zeros({vector(d, dtypes=('int64',), low=0, high=1)}, {d.choice('f', 'b', 'fb')!r})"


@case("hanning", "hamming", "bartlett", "blackman", "kaiser", draws=4)
def window(d, name):
    return f"np.{name}({d.number(d.integer(0, 6))}{f', {d.number(2.5)}' if name == 'kaiser' else ''})"


@case(draws=6)
def spaced_by_factors(d):
    ends = f"{vector(d, 2, low=1)}, {d.number(9.0)}, {d.number(d.integer(0, 4))}"
    return d.choice(
        f"np.geomspace({ends})", f"np.logspace({ends}, axis=-1)", f"np.logspace({ends}, base=[2, 3])"
    )


@case(draws=4)
def of_indices(d):
    n, square = d.number(d.integer(1, 4)), d.array((3, 3))
    return (
        f"np.fromfunction(lambda i, j: i - j, ({n}, 2)), np.mask_indices({n}, np.triu), "
        f"np.eye({n}, order='F'), "
        f"np.tril_indices_from({square}), np.triu_indices_from({square}, 1), np.diag_indices_from({square})"
    )


@case(draws=4)
def over_axes(d):
    a = d.array((2, 3, 4), NUMBERS)
    return f"np.apply_over_axes(np.sum, {a}, [0, 2]), np.dsplit({a}, 2), np.array_equiv({a}, {a}[0])"


@case(draws=8)
def rarer_set_functions(d):
    a, b = (vector(d, dtypes=("int64",), low=0, high=4) for _ in range(2))
    return d.choice(
        f"np.setxor1d({a}, {b})",
        f"np.intersect1d({a}, {b}, return_indices=True)",
        f"np.setdiff1d(np.unique({a}), np.unique({b}), assume_unique=True)",
        f"np.isin({a}, {b}, kind={d.choice('sort', 'table')!r})",
    )


@case("polyadd", "polysub", "polymul", "polydiv", draws=4)
def of_two_polynomials(d, name):
    return f"np.{name}({vector(d)}, {vector(d, low=1)})"


@case("polyder", "polyint", "poly", draws=4)
def of_one_polynomial(d, name):
    return f"np.{name}({vector(d)}{'' if name == 'poly' else d.keywords(m=2)})"


@case(draws=6, tolerance=1e3)
def weighted_fit(d):
    options = d.choice(f"w={vector(d, 6, low=1)}", "cov=True", "full=True")
    return f"np.polyfit({rising(d, 6)}, {vector(d, 6)}, 2, {options})"


@case(draws=8, refusals=RUN_TIME)
def weighted_covariance(d):
    weights = d.keywords(0.7, fweights=vector(d, 5, ("int64",), low=1), aweights=vector(d, 5, low=1))
    return f"np.cov({d.array((2, 5), FLOATS, special=False)}{weights})"


@case(draws=6)
def on_uneven_samples(d):
    x, y = rising(d, 5), vector(d, 5)
    return f"np.gradient({y}, {x}, edge_order={d.integer(1, 2)}), np.interp({vector(d)}, {x}, {y}, period=7)"


@case("linear_ramp", "maximum", "mean", "median", "minimum", "reflect", draws=4)
def rarer_padding(d, mode):
    a = d.array(dtypes=("int64", "float64"), min_rank=1, max_rank=2, special=False, empty=False)
    options = {"linear_ramp": ", end_values=(1, 2)", "reflect": ", reflect_type='odd'"}
    return f"np.pad({a}, ({d.number(2)}, 1), {mode!r}{options.get(mode, d.keywords(stat_length=2))})"


@case(draws=8)
def estimated_bins(d):
    a, bins = vector(d, 17), d.choice("auto", "fd", "doane", "scott", "rice", "sturges", "sqrt")
    return f"np.{d.choice('histogram', 'histogram_bin_edges')}({a}, {bins!r}{d.keywords(range=(-3, 4))})"


@case(draws=6, refusals=RUN_TIME)
def histograms_of_several(d):
    options = d.keywords(density=True, weights=lambda: vector(d, 9, low=1))
    if d.flag():
        return f"np.histogram2d({vector(d, 9)}, {vector(d, 9)}, {d.choice(3, (2, 4))}{options})"
    return f"np.histogramdd({d.array((9, 3), ('float64',), special=False)}, 2{options})"


@case(draws=10, refusals=RUN_TIME)
def rarer_linear_algebra(d):
    a = d.given(np.diag([4.0, -3, 2, 6]) + 0.25)
    return d.choice(
        f"np.linalg.tensorinv({a}.reshape(4, 2, 2), 1)",
        f"np.linalg.tensorsolve({a}.reshape(4, 2, 2), {vector(d, 4)})",
        f"np.linalg.pinv({a}, hermitian=True), np.linalg.pinv({a}, rtol=0.5)",
        f"np.linalg.matrix_rank({a}, hermitian=True), np.linalg.matrix_rank({a}, rtol=0.5)",
        f"np.linalg.svd({a}, compute_uv=False, hermitian=True)",
        f"np.linalg.cond({a}, {d.choice(1, -2, 'fro')!r})",
    )


@case("nansum", "nanprod", "nanmax", "nanmean", "nanvar", draws=4)
def skipping_nan_and_masked(d, name):
    a = d.array(dtypes=FLOATS, min_rank=1, low=-1, high=1, **SMALL)
    initial = "" if name in ("nanmean", "nanvar") else ", initial=0.5"
    return f"np.{name}({a}, {d.axis(a.ndim, none=True)}, where={d.array(a.shape, BOOLS)}{initial})"


@case("quantile", "nanquantile", "nanpercentile", draws=13, since="2.1.0", refusals="of an empty array")
def median_of_any_method(d, name):
    a = d.array(dtypes=("int32", "float64", "float64"), min_rank=1, special=False, **SMALL)
    if a.dtype.kind == "f" and "nan" in name:
        a.contents[d.generator.random(a.shape) < 0.3] = np.nan
    fractions = [(100 if "percent" in name else 1) * d.choice(0, 1, 0.25, 0.5, 0.875, 0.3) for _ in range(3)]
    method = d.choice(
        *"inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen".split(),
        *"weibull median_unbiased normal_unbiased linear midpoint nearest".split(),
    )
    q, axis = d.choice(d.number(fractions[0]), fractions), d.axis(a.ndim, none=True)
    return f"np.{name}({a}, {q}, {axis}, method={method!r}{d.keywords(keepdims=True)})"


@case(draws=4)
def weighted_median(d):
    return f"np.quantile({vector(d, 5)}, [0.3, 0.5], method='inverted_cdf', weights={vector(d, 5, low=1)})"


@case(draws=10)
def rarer_arguments(d):
    a, places = d.array((5, 2), NUMBERS), vector(d, 3, ("int64",), low=0, high=9)
    return d.choice(
        f"np.fill_diagonal({a}, 1, wrap=True)",
        f"np.nancumprod({a}, 1), np.meshgrid({a}[0], {a}[:, 0], copy=False)[0] + 0",
        f"np.unravel_index({places}, (2, 5), 'F')",
        f"np.ravel_multi_index(({places},) * 2, (2, 5), 'wrap', 'F')",
        f"np.einsum({a}, [0, 1], {a}, [0, 2], [2, 1]), np.einsum('ij,ij', {a}, {a}, order='F')",
        f"np.r_['0,2', {a}[0], {a}[1]], np.r_['-1', {a}, {a}]",
    )


@case(draws=10)
def options_of_ufuncs(d):
    a, b = d.array((2, 3), FLOATS), d.array((3, 2), FLOATS, special=False)
    return d.choice(
        f"np.add({a}, {b}.T, order={d.choice(*'CF')!r}), np.add({a}, 1, signature='dd->d')",
        f"np.matmul({b}, {b}, axes=[(1, 0), (0, 1), (1, 0)]), np.vecdot({b}, {b}, axis=0, keepdims=True)",
        f"np.clip({a}, 0, 1, where={a} > 2, out=np.ones((2, 3)))",
    )


@case(draws=12, tolerance=1e6)
def out_of_another_dtype(d):
    a = d.array((2, 3), ("int64", "float64"), special=False)
    out = "out=np.zeros({}, np.float32)".format
    return d.choice(
        d.call(d.choice("sum", "mean", "max", "std"), a, f", 0, {out(3)}"),
        d.call(d.choice("cumsum", "cumprod"), a, f", 1, {out((2, 3))}"),
        f"np.take({a}, [0, 4], {out(2)}), np.concatenate([{a}, {a}], {out((4, 3))})",
        f"{a}.argmax(0, out=np.zeros(3, np.int32))",
    )


@case(draws=6)
def writing_to_a_diagonal(d):
    a = d.array(d.choice((3, 3), (2, 3, 3)), NUMBERS)
    return f"np.einsum('...ii->...i', {a})[..., 1:] += 1\nNone"


@case(draws=6)
def over_a_buffer(d):
    options = d.keywords(0.5, offset=8, strides=(8, 16))
    return f"np.ndarray((2, 2), np.int32, {vector(d, 6, ('int64',))}.copy(){options}) + 0"


@case(draws=4)
def many_keys(d):
    a = d.array((6, 12), ("int32",), low=0, high=1, special=False)
    return f"np.unique({a}, axis=0, return_index=True), np.lexsort({a}.T)"


@case(draws=2)
def long_convolution(d):
    return f"np.convolve({d.array((600,), FLOATS)}, {d.array((120,), FLOATS)}, {d.choice(0, 'same', 2)!r})"


@case("sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh", draws=2)
def emath(d, name):
    return f"np.emath.{name}({d.array(dtypes=('int32', *FLOATS), special=False, **SMALL)})"


@case("power", "logn", draws=3)
def emath_of_two(d, name):
    return f"np.emath.{name}({vector(d, 3)}, {vector(d, 3)})"


@case("sort", "argsort", draws=8, since="2.5.0")
def descending(d, name):
    a = d.array(min_rank=1, **SMALL)
    return f"np.{name}({a}, {d.axis(a.ndim, none=True)}, stable=True, descending={d.chance(0.8)})"


@case(draws=6, since="2.6.0")
def minmax(d):
    a = d.array(dtypes=FLOATS, **SMALL)
    return f"np.minmax({a}, {d.axis(a.ndim, none=True)}{d.keywords(keepdims=True, initial=(0, 1))})"


@case(draws=4, since="2.6.0")
def top_k(d):
    return f"np.top_k({rising(d, 5)}, {d.number(d.integer(1, 3))}{d.keywords(mode='smallest')})"


@case("roots", "polynomial.polynomial.polyroots", "polynomial.chebyshev.chebroots", draws=4, tolerance=1e4)
def roots(d, name):
    return f"np.{name}({vector(d)})"


@case(draws=3, tolerance=1e4)
def characteristic_polynomial(d):
    return f"np.poly({d.array((3, 3), ('float64',), special=False)})"
