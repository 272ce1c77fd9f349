"""The ops on complex dtypes, against NumPy and Python."""

import operator
import sys

import numpy as np
import pytest
from control import cond, repeat
from graphs import DTYPES, Graph, make_entry, run_graph, run_op
from kernel_inputs import COMPLEX, assert_identical, edge_values, layouts, random_values, threads

import branchwise as bw
from branchwise import _engine
from branchwise.base import dtypes

each_complex = pytest.mark.parametrize("dtype", COMPLEX)

EXACT = """
    add subtract negative conjugate rint real imag maximum minimum fmax fmin isnan isinf isfinite
    equal not_equal less less_equal greater greater_equal
""".split()
ROUNDED = """
    multiply divide reciprocal absolute sign sqrt exp exp2 expm1 log log2 log10 log1p power
    sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh
""".split()
# Some builds of NumPy have their own versions of these, which make other choices where a part is NaN.
with np.errstate(invalid="ignore"):
    NOT_FROM_LIBM = (
        {"arcsin", "arcsinh", "arccosh"} if np.isnan(np.arccosh(complex(0, np.nan)).imag) else set()
    )


def operands(name, dtype):
    """Every combination of edge values, then random ones."""
    grids = np.meshgrid(*[edge_values(dtype)] * getattr(getattr(np, name), "nin", 1))
    return [np.append(grid, random_values(dtype, 301, seed)) for seed, grid in enumerate(grids)]


def assert_close(actual, expected, ulps=8):
    """Each part is the same NaN or infinity, or within rounding of the whole number's size."""
    assert actual.dtype == expected.dtype
    size = np.maximum(*(np.nan_to_num(abs(part), posinf=0) for part in (expected.real, expected.imag)))
    info = np.finfo(expected.dtype)
    for got, want in [(actual.real, expected.real), (actual.imag, expected.imag)]:
        is_finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
        error = abs(got[is_finite] - want[is_finite])
        assert (error <= ulps * (info.eps * size[is_finite] + info.smallest_subnormal)).all()


def test_the_table_is_numpys():
    for dtype, facts in dtypes.FACTS.items():
        assert (facts.kind, facts.size, facts.part) == (dtype.kind, dtype.itemsize, dtype.type().real.dtype)
        for other in dtypes.DTYPES:
            assert dtypes.promote(dtype, other) == np.promote_types(dtype, other)
    assert list(dtypes.DTYPES) == DTYPES, "saved graphs hold these positions"


@each_complex
@pytest.mark.parametrize("name", EXACT + ROUNDED)
def test_elementwise(name, dtype):
    inputs = operands(name, dtype)
    if name in NOT_FROM_LIBM:
        inputs = [z[~np.isnan(z)] for z in inputs]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*inputs)
    if name == "reciprocal":  # At zero, NumPy's versions differ, and the tracer follows the one that runs.
        with np.errstate(all="ignore"):
            assert_close(bw.function(lambda z: np.reciprocal(z))(*inputs), expected)
        expected[inputs[0] == 0] = complex(np.nan, np.nan)
    actual = run_op(name, inputs)
    (assert_identical if name in EXACT else assert_close)(actual, expected)
    for position in range(0, len(actual), len(actual) // 20):
        assert_identical(run_op(name, [x[position] for x in inputs]), actual[position])


@each_complex
def test_the_sign_of_a_zero_picks_the_side_of_a_cut(dtype):
    z = np.array([complex(-4, 0.0), complex(-4, -0.0)], dtype)
    assert run_op("sqrt", [z]).tolist() == [2j, -2j]
    assert np.sign(run_op("log", [z]).imag).tolist() == [1, -1]


@pytest.mark.parametrize(
    "name", ["floor_divide", "remainder", "floor", "arctan2", "signbit", "erf", "softmax"]
)
def test_ops_without_a_complex_meaning_refuse(name):
    with pytest.raises(TypeError, match=f"{name} does not take complex128"):
        run_op(name, [np.ones(2, complex)] * getattr(getattr(np, name, None), "nin", 1))


@each_complex
def test_parts(dtype):
    z = random_values(dtype, (5, 7))
    z[0, :2] = complex(np.inf, -0.0), complex(1, np.nan)
    for array in layouts(z):
        assert_identical(run_op("complex", [array.real, array.imag]), z)
        for which, name in enumerate(["real", "imag"]):
            part = run_op("part", [array], [which])
            assert_identical(part, getattr(z, name))
            assert np.shares_memory(part, array)
            expected = z.copy()
            setattr(expected, name, 3)
            assert_identical(run_op("with_part", [array, np.full_like(part, 3)], [which]), expected)
            assert_identical(array, z)


def test_a_store_to_a_part_writes_the_shared_array():
    def build(b, z, value):
        stored = b.emit("store", [b.emit("part", [z], [1]), value], [2])
        return b.emit("with_part", [z, stored], [1])

    z = np.array([1 + 2j, 3 + 4j])
    assert run_graph(build, [z, np.float64(9)]) is z
    assert z.tolist() == [1 + 9j, 3 + 9j]


def test_a_part_of_a_byte_swapped_argument_is_its_view():
    z = np.array([1 + 2j, 3 + 4j], ">c16")
    part = Graph(lambda b, z: b.emit("part", [z], [1]), [z.astype(complex)]).entry.call((z,), {})
    assert part.tolist() == [2, 4]
    assert np.shares_memory(part, z)


@each_complex
@pytest.mark.parametrize("shape", [(3,), (300,), (513,), (700, 3), (70, 90), (2, 3, 600)], ids=str)
def test_layouts_and_scalars_fit_the_blocks(shape, dtype):
    z, w = random_values(dtype, shape), random_values(dtype, shape, 1)
    for a, b in zip(layouts(z), list(layouts(w))[::-1], strict=True):
        assert_identical(run_op("subtract", [a, b]), z - w)
        assert_identical(run_op("subtract", [w.flat[0], a]), w.flat[0] - z)
        assert_identical(run_op("where", [z.real > 0, a, b[..., :1]]), np.where(z.real > 0, z, w[..., :1]))


@each_complex
def test_extremes_take_the_first_nan(dtype):
    for length in (5, 700):
        z = np.round(random_values(dtype, length))
        for odd in (z[3], complex(np.nan, 1), complex(-9, np.nan)):
            z[3] = odd
            for name, function in [("reduce_max", np.max), ("reduce_min", np.min)]:
                assert_identical(run_op(name, [z], [0, 0]), function(z))
            assert (run_op("argmax", [z], [0]), run_op("argmin", [z], [0])) == (z.argmax(), z.argmin())


def test_sums_are_pairwise():
    z = np.full(3_000_000, 0.1 - 0.7j, np.complex64)
    for array, axis in [(z, 0), (z.reshape(-1, 2), 0)]:
        total = run_op("reduce_sum", [array], [0, axis])
        np.testing.assert_allclose(total, array.sum(axis, complex), rtol=2e-6)


@each_complex
@pytest.mark.parametrize(
    "sizes", [(400, 30, 390), (1, 900, 800), (800, 900, 1), (1, 5000, 1), (3, 40, 2)], ids=str
)
def test_large_products(sizes, dtype):
    rows, depth, columns = sizes
    a, b = (
        np.round(3 * random_values(dtype, (rows, depth))),
        np.round(3 * random_values(dtype, (depth, columns))),
    )
    for left, right in zip(layouts(a), layouts(b), strict=True):
        np.testing.assert_array_equal(run_op("matmul", [left, right]), a @ b, strict=True)
        np.testing.assert_array_equal(run_op("matmul", [left, np.asfortranarray(b)]), a @ b)


def test_products_do_not_depend_on_the_threads():
    a = random_values(np.complex128, (400, 100))
    with threads(1):
        alone = run_op("matmul", [a, a.T])
    with threads(3):
        assert_identical(run_op("matmul", [a, a.T]), alone)


@each_complex
@pytest.mark.parametrize("side", [0, 1, 4, 40])
def test_factorisations(side, dtype):
    square, tall = random_values(dtype, (2, side, side)), random_values(dtype, (2, side + 3, side), 1)
    hermitian = square @ square.mT.conj() + np.eye(side, dtype=dtype)
    linalg, tolerance = np.linalg, 1000 * np.finfo(dtype).eps
    cases = [
        ("solve", [hermitian, square], [], linalg.solve(hermitian, square)),
        ("cholesky", [hermitian], [], linalg.cholesky(hermitian)),
        ("det", [square], [], linalg.det(square)),
        ("slogdet", [square], [], linalg.slogdet(square)),
        ("qr", [tall], [0], linalg.qr(tall)),
        ("qr", [tall], [1], linalg.qr(tall, "complete")),
        ("singular_values", [tall], [], linalg.svdvals(tall)),
    ]
    if side:
        solution, _, rank, values = linalg.lstsq(tall[0], tall[1], 1e-6)
        cases.append(("lstsq", [*tall, np.float64(1e-6)], [], (solution, np.int32(rank), values)))
    for name, inputs, attrs, expected in cases:
        actual = run_op(name, inputs, attrs)
        pairs = zip(actual, expected, strict=True) if isinstance(expected, tuple) else [(actual, expected)]
        for got, want in pairs:
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=name, strict=True)

    values, vectors = run_op("eigh", [hermitian])
    np.testing.assert_allclose(values, linalg.eigvalsh(hermitian), tolerance, strict=True)
    np.testing.assert_allclose(hermitian @ vectors, vectors * values[:, None], atol=10 * tolerance)
    for matrix, full in [(tall, 0), (tall, 1), (tall.mT, 0)]:
        u, s, vh = run_op("svd", [matrix], [full])
        assert (u.dtype, s.dtype) == (dtype, square.real.dtype)
        np.testing.assert_allclose((u[..., :side] * s[:, None]) @ vh, matrix, atol=tolerance)


def test_failures_of_factorisations():
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        run_op("solve", [np.ones((2, 2), complex), np.ones((2, 1), complex)])
    with pytest.raises(np.linalg.LinAlgError, match="SVD did not converge"):
        run_op("singular_values", [np.array([[1, complex(0, np.nan)]])])
    assert run_op("slogdet", [np.ones((2, 2), complex)]) == (0, -np.inf)


PYTHON_OPS = {
    "py_multiply": operator.mul,
    "py_divide": operator.truediv,
    "py_power": operator.pow,
    "py_absolute": abs,
}


def outcome(function, *arguments):
    try:
        return repr(complex(function(*arguments)))
    except ArithmeticError as error:
        return type(error)


@pytest.mark.parametrize("name", PYTHON_OPS)
def test_pythons_arithmetic(name):
    values = [0j, 1 + 0j, 2 + 0j, -3 + 0j, 0.5 + 0j, -1j, 101 + 0j, *random_values(np.complex128, 9).tolist()]
    if sys.version_info < (3, 14):  # Which rescues infinities.
        values += [complex(1.5e308, -1.5e308), complex(np.inf, 1), complex(np.nan, 0), 1e-200 + 1e-200j]
    count = 1 if name == "py_absolute" else 2
    graph = Graph(lambda b, *inputs: b.emit(name, inputs), [0j] * count)
    for a in values:
        for b in values:
            ours, pythons = (outcome(function, *(a, b)[:count]) for function in (graph, PYTHON_OPS[name]))
            if ours != pythons and name == "py_power" and b.imag and sys.version_info >= (3, 13):
                # Its later releases round otherwise.
                assert complex(ours) == pytest.approx(complex(pythons), rel=1e-15, abs=0)
            else:
                assert ours == pythons, (a, b)


def test_python_complex_is_fed_and_returned():
    builder = _engine.Builder()
    z = builder.parameter(dtypes.COMPLEX128, (), "z")
    # Constants that share their real part are still two values.
    one, other = (builder.constant(value, dtypes.COMPLEX128) for value in (1 + 2j, 1 + 3j))
    total = builder.emit("add", [builder.emit("py_multiply", [z, one]), other])
    entry = make_entry(builder.finish([total]), [("number", 0, complex)], ("number", 0))
    result = entry.call((2 - 1j,), {})
    assert (type(result), result) == (complex, (2 - 1j) * (1 + 2j) + (1 + 3j))
    assert entry.call((2.0,), {}) is entry.call((np.complex128(1),), {}) is _engine.NO_MATCH


def test_scalars_keep_both_parts_through_control_flow():
    def build(b, z, w, count):
        def step(i, z, w):
            is_early = b.emit("less", [i, b.constant(2, dtypes.INT64)])
            (z,) = cond(b, is_early, lambda: [b.emit("add", [z, w])], lambda: [b.emit("conjugate", [z])])
            return w, b.emit("where", [is_early, z, b.emit("subtract", [z, w])])

        return repeat(b, count, step, [z, w])

    z, w = 1 + 2j, 10 - 30j
    results = run_graph(build, [z, w, 5])
    for i in range(5):
        z, w = w, z + w if i < 2 else z.conjugate() - w
    assert results == (z, w)
