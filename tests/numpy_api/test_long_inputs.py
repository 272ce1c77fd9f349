"""Functions whose kernels change with the size of their inputs, which the drawn cases keep small."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import branchwise as bw

rng = np.random.default_rng(0)


def on_each_thread_count(function, *args):
    """Return the result, which must have the same bits on one thread and on three."""
    decorated, before = bw.function(function), bw.get_num_threads()
    try:
        bw.set_num_threads(1)
        alone = decorated(*args)
        bw.set_num_threads(3)
        assert decorated(*args).tobytes() == alone.tobytes()
    finally:
        bw.set_num_threads(before)
    return alone


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint64", "bool", "complex128"])
def test_convolutions_of_whole_numbers_are_exact(dtype):
    def all_modes(a, v):
        modes = ("full", "same", "valid")
        return np.concatenate([slide(a, v, mode) for slide in (np.convolve, np.correlate) for mode in modes])

    def drawn(size):
        real, imag = rng.integers(-3, 4, (2, 2 * size))
        return (real + 1j * imag if dtype == "complex128" else real.astype(dtype))[::-2]

    decorated = bw.function(all_modes)
    for sizes in [(1000, 3), (700, 16), (700, 17), (40, 900), (300, 300), (1400, 1100), (9000, 70), (1, 200)]:
        a, v = map(drawn, sizes)
        assert_array_equal(decorated(a, v), all_modes(a, v), strict=True)


def test_an_infinite_tap_spoils_only_the_outputs_that_meet_it():
    x, taps = np.ones(500), np.ones(200)
    taps[[3, 190]] = np.inf
    assert_array_equal(on_each_thread_count(lambda a, v: np.convolve(a, v), x, taps), np.convolve(x, taps))


@pytest.mark.parametrize("taps", [5, 150])
def test_a_flat_signal_stays_flat(taps):
    smoothed = on_each_thread_count(
        lambda a, v: np.convolve(a, v, "same"), np.full(60_001, 0.1), rng.random(taps)
    )
    assert np.ptp(smoothed[taps // 2 : -(taps // 2)]) == 0


def samples(size):
    zeros = rng.choice([0.0, -0.0, 1.0, -1.0, np.nan, np.inf], size, p=[0.4, 0.4, 0.05, 0.05, 0.05, 0.05])
    normal = rng.normal(size=size)
    return [
        normal,
        np.sort(normal),
        np.ones(size),
        normal.round(),
        zeros,
        np.where(normal > -1, np.nan, normal),
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_sorts_are_stable(dtype):
    for x in samples(70_001):
        x = x.astype(dtype)
        assert on_each_thread_count(lambda a: np.sort(a), x).tobytes() == np.sort(x, stable=True).tobytes()


@pytest.mark.parametrize("shape", [(20_000,), (3, 2501)])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_quantiles_sort_far_enough(shape):
    def ranked(x):
        return [
            np.median(x, -1),
            np.nanmedian(x, -1),
            np.quantile(x, [0, 0.3, 0.999], -1, method="lower"),
            np.nanquantile(x, [0.25, 0.5], -1),
            np.quantile(x, np.linspace(0, 0.9, 50), -1),
        ]

    decorated = bw.function(ranked)
    for x in [*samples(np.prod(shape)), rng.integers(9000, size=shape)]:
        x = x.reshape(shape)
        for ours, theirs in zip(decorated(x), ranked(x), strict=True):
            assert_allclose(ours, theirs, rtol=1e-14)


TABLES = {
    "even": np.linspace(-2, 2, 41),
    "crowded": np.sort(rng.normal(size=200) ** 5),
    "repeated": np.repeat([-1.0, 0.0, 0.5], 8),
    "all alike": np.zeros(9),
    "open": np.array([-np.inf, -1, 0, 1, np.inf]),
    "vast": np.array([-1e308, -1, 0, 1, 1e308]),
    "tiny": np.arange(5) * 5e-324,
    "with NaN": np.array([-1, 0, 1, 2, np.nan]),
}


@bw.function
def searches(table, x):
    return np.searchsorted(table, x), np.searchsorted(table, x, "right"), np.histogram(x, table)[0]


@pytest.mark.parametrize("name", TABLES)
def test_many_values_are_placed_in_a_table(name):
    table = TABLES[name]
    neighbours = [np.nextafter(table, side) for side in (-np.inf, np.inf)]
    x = np.concatenate([rng.normal(size=9000), table, *neighbours, [np.nan, np.inf, -np.inf, -0.0]])
    for ours, theirs in zip(searches(table, x), searches.__wrapped__(table, x), strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_edges_that_nan_puts_out_of_order_are_refused():
    with pytest.raises(bw.TraceError, match="edge of this histogram is NaN"):
        searches(np.array([0, 1, np.nan, 2, 3]), np.ones(3))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_long_histograms(dtype):
    def histograms(x, weights):
        return np.stack([np.histogram(x, 77)[0], np.histogram(x[::-1], 77, (-50, 60), weights=weights)[0]])

    x, weights = (50 * rng.normal(size=70_001)).astype(dtype), rng.random(70_001)
    assert_allclose(on_each_thread_count(histograms, x, weights), histograms(x, weights), rtol=1e-12)


@pytest.mark.parametrize("shape", [(70_000,), (300, 5)])
def test_long_segments(shape):
    def totals(x, starts):
        return np.stack([fold.reduceat(x, starts) for fold in (np.add, np.maximum, np.minimum)])

    x, starts = rng.integers(-99, 99, shape).astype(float), np.array([0, 20, 20, 150, 7])
    assert_array_equal(on_each_thread_count(totals, x, starts), totals(x, starts))


@pytest.mark.parametrize(("side", "dtype"), [(65, "float64"), (193, "float32"), (430, "float64")])
def test_a_product_with_its_own_transpose_has_the_bits_of_any_other(side, dtype):
    x = rng.normal(size=(260, side)).astype(dtype)
    for a in (x, x.T.copy().T):
        general = bw.function(lambda a, b: a.T @ b)(a, a.copy("K"))
        assert_array_equal(on_each_thread_count(lambda a: a.T @ a, a), general)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_large_factorisations(dtype):
    side, tolerance = 390, 1e-5 if dtype == "float32" else 1e-9
    real, imag = rng.normal(size=(2, side, side))
    a = (real + 1j * imag if dtype == "complex128" else real).astype(dtype)
    lower = np.tril(a @ a.conj().T + side * np.eye(side, dtype=dtype))
    for function, x in [
        (lambda a: np.linalg.cholesky(a), lower),
        (lambda a: np.linalg.solve(a, a[::-1, :41] + 1), a),
        (lambda a: np.linalg.inv(a[:120, :120]), a),
        (lambda a: np.stack(np.linalg.slogdet(a)), a),
    ]:
        assert_allclose(on_each_thread_count(function, x), function(x), rtol=tolerance, atol=tolerance)


def test_a_large_factorisation_fails_in_any_panel():
    for function in (bw.function(lambda a: np.linalg.cholesky(a)), bw.function(lambda a: np.linalg.inv(a))):
        for place in (0, 200, 399):
            a = np.eye(400)
            a[place, place] = 0
            with pytest.raises(np.linalg.LinAlgError):
                function(a)


@pytest.mark.parametrize("bitorder", ["big", "little"])
def test_long_rows_of_bits(bitorder):
    def both_ways(x):
        return np.unpackbits(np.packbits(x, -1, bitorder=bitorder), -1, bitorder="big")

    for shape in [(5000,), (7, 203)]:
        x = rng.choice(np.array([0, 0, 0, 1, 128, 255], np.uint8), shape)
        assert_array_equal(bw.function(both_ways)(x), both_ways(x), strict=True)


def test_bitwise_folds_of_many_rows():
    def folds(x):
        chosen = x[x[:, 0] != 0]
        return np.stack(
            [np.bitwise_xor.reduce(x), np.bitwise_xor.reduce(chosen), np.bitwise_or.reduce(x << 3)]
        )

    x = rng.integers(-9, 9, (301, 3), np.int16)
    assert_array_equal(bw.function(folds)(x), folds(x), strict=True)
    assert bw.function(lambda x: np.bitwise_xor.reduce(x[x > 0]))(x) == np.bitwise_xor.reduce(x[x > 0])


def test_a_large_transposed_operand_gives_the_same_bits():
    a, product = rng.normal(size=(257, 520)), bw.function(lambda a, b: a.T @ b)
    for b in (a, a[:, :390]):
        assert_array_equal(product(a, b), product(np.asfortranarray(a), b.copy()))


def test_short_rows_are_copied():
    def moved(x):
        y = np.zeros((3, 150, 7), x.dtype)
        y[:, :, 1:4] = x
        return np.concatenate([y, x[::-1, :, ::-2]], -1).transpose(1, 0, 2).reshape(-1)

    for dtype in ("uint8", "complex128"):
        x = rng.integers(200, size=(3, 150, 3)).astype(dtype)
        assert_array_equal(bw.function(moved)(x), moved(x))
