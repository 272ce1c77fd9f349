"""The quick ways of sorting, searching, dividing and reading transposed operands, at their edges."""

import numpy as np
import pytest
from graphs import DTYPES, run_op
from layouts import assert_same

import branchwise as bw

FLOATS = [np.dtype("float32"), np.dtype("float64")]
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]
# Around each size of vector, of the set of vectors that registers hold, and of a deeper merge.
LENGTHS = [*range(1, 140), *(2**power + extra for power in range(8, 16) for extra in (-1, 0, 1, 37))]


def with_ties(rng, length, dtype):
    """Floats of which some are equal but can be told apart: zeros, and NaNs of every kind."""
    x = rng.normal(size=length).astype(dtype)
    info, bits = np.finfo(dtype), x.view(f"u{dtype.itemsize}")
    odd = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, info.smallest_subnormal, info.max], dtype)
    np.copyto(x, rng.choice(odd, length), where=rng.random(length) < rng.choice([0.01, 0.3, 1]))
    bits[np.isnan(x)] += rng.integers(0, 99, np.isnan(x).sum(), bits.dtype)
    return x


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_sort_at_every_length(dtype):
    rng = np.random.default_rng(0)
    for length in LENGTHS:
        x = np.stack([rng.normal(size=length).astype(dtype), with_ties(rng, length, dtype)])
        assert_same(run_op("sort", [x]), np.sort(x, kind="stable"), length)


PATTERNS = {
    "rising": lambda i: i,
    "falling": lambda i: -i,
    "constant": lambda i: i * 0 + 3,
    "two values": lambda i: i % 2,
    "mostly the least": lambda i: np.where(i % 50 == 7, i, -1),
    "mostly the greatest": lambda i: np.where(i % 50 == 7, -i, np.inf),
    "saw": lambda i: i % 64,
    "peak": lambda i: np.minimum(i, i[::-1]),
    "only NaN": lambda i: i * np.nan,
    "only zeros": lambda i: np.where(i % 3, 0.0, -0.0),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterned_floats_sort(pattern, dtype):
    x = PATTERNS[pattern](np.arange(70_001)).astype(dtype)
    assert_same(run_op("sort", [x]), np.sort(x, kind="stable"))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_temporary_is_sorted_in_place_with_its_ties(threads, set_threads):
    set_threads(threads)
    x = with_ties(np.random.default_rng(1), 30_300, FLOATS[1]).reshape(300, 101)
    for axis in (0, 1):
        assert_same(bw.function(lambda x: np.sort(-x, axis))(x), np.sort(-x, axis, kind="stable"))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_sort_where_floats_stop_being_exact(dtype):
    rng, info = np.random.default_rng(2), np.iinfo(dtype)
    limits = [sign * (2**power + extra) for sign in (1, -1) for power in (24, 53) for extra in (-1, 0, 1, 3)]
    for limit in [info.min, info.max, *limits]:
        if info.min <= limit <= info.max:
            near = [limit - step if limit > 0 else limit + step for step in range(6)]
            x = rng.choice(np.array([0, 1, *near], dtype), 100)
            assert_same(run_op("sort", [x]), np.sort(x), limit)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_searches_in_whole_batches_and_after_them(dtype):
    rng = np.random.default_rng(3)

    def draw(length):
        return (
            with_ties(rng, length, dtype) if dtype.kind == "f" else rng.integers(-9, 9, length).astype(dtype)
        )

    for length in [0, 1, 2, 31, 32, 33, 500]:
        for count in [7, 8, 9, 203]:
            table, x = np.sort(draw(length)), draw(count)
            for right, side in enumerate(["left", "right"]):
                assert_same(run_op("searchsorted", [table, x], [right]), np.searchsorted(table, x, side))


def edge_integers(dtype):
    info = np.iinfo(dtype)
    if dtype.itemsize == 1:
        return np.arange(info.min, info.max + 1).astype(dtype)
    near_powers = {sign * 2**power + extra for sign in (1, -1) for power in range(65) for extra in (-1, 0, 1)}
    edges = [
        value for value in sorted(near_powers | {6, 10, 641, 10**9 + 7}) if info.min <= value <= info.max
    ]
    drawn = np.random.default_rng(4).integers(info.min, info.max, 40, dtype)
    return np.concatenate([np.array(edges, dtype), drawn])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("op", ["floor_divide", "remainder"])
def test_division_by_one_number(op, dtype):
    values = edge_integers(dtype)
    divisors = values[:, None]
    with np.errstate(all="ignore"):
        multiples = values // divisors * divisors
        for x in (values, multiples, multiples - 1):
            assert_same(run_op(op, [x, divisors]), getattr(np, op)(x, divisors))


@pytest.mark.parametrize("length", [15, 16, 17, 70])
def test_one_other_divisor_is_noticed(length):
    x = np.arange(1000, 1000 + length)
    for position in range(length):
        divisors = np.where(np.arange(length) == position, 3, 7)
        assert_same(run_op("floor_divide", [x, divisors]), x // divisors)


VIEWS = {
    "transposed": lambda x: x[0].T,
    "transposed backwards": lambda x: x[0, ::-1].T,
    "transposed with gaps": lambda x: x[0, ::2, 1:].T,
    "each transposed": lambda x: x.transpose(0, 2, 1),
    "last axis first": lambda x: x.transpose(2, 0, 1),
    "all axes reversed": lambda x: x.T,
    "backwards": lambda x: x[..., ::-1],
    "every second": lambda x: x[..., 1::2],
    "every third": lambda x: x[..., ::3],
    "short rows": lambda x: x[..., :2],
}


def read_in_every_way(view, dense):
    """Alone and fused, beside dense, broadcast and scalar operands, and reduced."""
    return (
        view.copy(),
        view * 2,
        dense > view,
        np.where(dense > 5, view, view[..., :1]),
        (view + dense) * view[..., :1, :] + 1,
        (view * dense).max(axis=-1),
        view.astype(np.float64),
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "float64"])
@pytest.mark.parametrize("name", VIEWS)
def test_views_are_read_in_tiles(name, dtype, set_threads):
    set_threads(3)
    rng = np.random.default_rng(5)
    f = bw.function(read_in_every_way).trace(
        *[bw.TensorSpec([None] * VIEWS[name](np.ones((1, 1, 1))).ndim, dtype)] * 2
    )
    for shape in [
        (2, 3, 9),
        (2, 31, 17),
        (3, 32, 16),
        (2, 33, 67),
        (2, 131, 130),
        (1, 2100, 65),
        (1, 40, 2100),
    ]:
        view = VIEWS[name](rng.integers(0, 11, shape).astype(dtype))
        dense = rng.integers(0, 11, view.shape).astype(dtype)
        results = f(view, dense)
        assert_same(results, read_in_every_way(view, dense), shape)
        assert all(result.flags.c_contiguous for result in results)


def test_a_copy_keeps_every_bit():
    noise = np.random.default_rng(6).integers(0, 256, (80, 640), np.uint8)
    for dtype in DTYPES:
        view = noise.view(dtype).T
        assert_same(run_op("copy", [view]), view.copy())


@pytest.mark.parametrize("length", [6, 7, 8, 100, 511, 512, 513, 5000])
def test_positions_of_keys_that_differ_in_their_last_bits(length):
    rng = np.random.default_rng(7)
    close = rng.integers(-40, 40, length)
    for far in [0, 2**52, 2**53, 2**54, 2**63 - 41]:
        x = close + far * rng.integers(-1, 2, length)
        assert_same(run_op("argsort", [x]), np.argsort(x, kind="stable"), far)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(63, 64), (65, 70, 3), (2, 64, 130), (64, 0, 65)])
def test_extremes_along_a_long_leading_axis(shape, dtype):
    rng = np.random.default_rng(8)
    x = rng.integers(0, 30, shape).astype(dtype)
    x[rng.random(shape) < 0.005] = np.nan
    for view in (x, x.T):
        for axis in np.flatnonzero(view.shape).tolist():
            assert_same(run_op("argmax", [view], [axis]), view.argmax(axis))
            assert_same(run_op("argmin", [view], [axis]), view.argmin(axis))


@pytest.mark.parametrize("count", [0, 1, 17, 200])
def test_membership_beyond_the_last_member(count):
    members = -1.0 - np.arange(count)
    x = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, -1, -1.5, -count])
    graph = bw.function(lambda x, members: np.isin(x, members)).trace(x, bw.TensorSpec([None], "float64"))
    for table in (members, np.append(members, [np.nan, -0.0])):
        assert_same(graph(x, table), np.isin(x, table))


@pytest.mark.parametrize("length", [5, 130, 1024, 1025])
def test_whole_rows_of_a_transposed_operand(length):
    def centered(x):
        doubled = x.T * 2
        return doubled - doubled.max(axis=-1, keepdims=True)

    for rows in (7, 8, 21):
        x = np.random.default_rng(9).normal(size=(length, rows))
        assert_same(bw.function(centered)(x), centered(x))
