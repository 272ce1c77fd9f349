"""The matmul op against np.matmul."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from graphs import DTYPES, run_op

FLOATS = [np.float32, np.float64]


def sample(shape, dtype, seed=0):
    """Small whole numbers, whose float products are exact in any order; or any bits at all, so as to wrap."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    if np.dtype(dtype).kind == "b":
        return rng.random(shape) < 0.2
    if np.dtype(dtype).kind == "c":
        return (rng.integers(-8, 9, shape) + 1j * rng.integers(-8, 9, shape)).astype(dtype)
    return rng.integers(-8, 9, shape).astype(dtype)


def layouts(x):
    """The same values: C-ordered, transposed, reversed, with padded rows, and with no contiguous axis."""
    yield x
    yield np.ascontiguousarray(x.T).T
    yield np.flip(np.flip(x).copy())
    yield np.concatenate([x, x], axis=-1)[..., : x.shape[-1]]
    yield np.stack([x, x], axis=-1)[..., 0]


def check(a, b, dynamic=False):
    np.testing.assert_array_equal(run_op("matmul", [a, b], dynamic=dynamic), a @ b, strict=True)


SHAPES = [
    ((5,), (5,)),
    ((5,), (5, 3)),
    ((3, 5), (5,)),
    ((1, 1), (1, 1)),
    ((4, 1), (1, 9)),
    ((7, 9), (9, 20)),
    ((5,), (2, 3, 5, 4)),
    ((2, 3, 4, 5), (5,)),
    ((2, 3, 4, 5), (5, 6)),
    ((3, 1, 5), (5, 6)),
    ((4, 5), (3, 5, 6)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((2, 3, 4, 5), (2, 1, 5, 6)),
    ((0,), (0,)),
    ((3, 0), (0, 4)),
    ((0, 3), (3, 4)),
    ((2, 3), (3, 0)),
    ((0, 2, 3), (1, 3, 4)),
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("dynamic", [False, True])
def test_every_dtype_and_rank(dtype, dynamic):
    for a_shape, b_shape in SHAPES:
        for a, b in zip(layouts(sample(a_shape, dtype)), layouts(sample(b_shape, dtype, 1)), strict=True):
            check(a, b, dynamic)


@pytest.mark.parametrize("dtype", FLOATS)
def test_sizes_around_each_tile(dtype):
    for rows in [*range(1, 15), 20]:
        for columns in [1, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 41, 50, 63, 64, 65, 130]:
            for depth in [1, 7, 8, 19]:
                a, b = sample((rows, depth), dtype), sample((depth, columns), dtype, 1)
                check(a, b)
                check(np.asfortranarray(a), np.asfortranarray(b))


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (17, 515, 290),
        (200, 70, 150),
        (401, 9, 5),
        (1, 2100, 131),
        (131, 2100, 1),
        (1, 70001, 1),
        (3, 9000, 2),
        (21, 1300, 37),
        (130, 700, 140),
    ],
)
def test_blocked_products_in_every_pair_of_layouts(rows, depth, columns, dtype):
    a, b = sample((rows, depth), dtype), sample((depth, columns), dtype, 1)
    expected = a @ b
    for left in layouts(a):
        for right in layouts(b):
            np.testing.assert_array_equal(run_op("matmul", [left, right]), expected, strict=True)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 9, 16_385), (7, 40, 49_153), (16_385, 9, 1)])
def test_products_wider_than_a_block(rows, depth, columns, threads, dtype, set_threads):
    set_threads(threads)
    check(sample((rows, depth), dtype), sample((depth, columns), dtype, 1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_products_larger_than_the_caches(dtype):
    a, b = sample((1030, 1024), dtype), sample((1024, 1027), dtype, 1)
    expected = a @ b
    for left, right in [(a, b), (np.asfortranarray(a), np.asfortranarray(b))]:
        np.testing.assert_array_equal(run_op("matmul", [left, right]), expected, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("depth", range(1, 6))
def test_many_tiny_products_have_the_bits_of_each_alone(depth, dtype):
    rng = np.random.default_rng(depth)
    for rows, columns in itertools.product([1, 3, 4], range(1, 6)):
        a, b = sample((3, 1, 47, rows, depth), dtype), sample((2, 47, depth, columns), dtype, 1)
        for left, right in zip(layouts(a), reversed(list(layouts(b))), strict=True):
            check(left, right)
        a, b = rng.random((5, rows, depth), dtype), rng.random((5, depth, columns), dtype)
        alone = [run_op("matmul", list(pair)) for pair in zip(a, b, strict=True)]
        np.testing.assert_array_equal(run_op("matmul", [a, b]), alone)


@pytest.mark.parametrize("dtype", FLOATS)
def test_broadcast_operands(dtype):
    a, b = np.broadcast_to(sample((1, 30), dtype), (9, 30)), np.broadcast_to(sample((30, 1), dtype), (30, 40))
    check(a, b)
    check(b.T, a.T)
    check(np.broadcast_to(a, (3, 9, 30)), b)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 21), (21, 1), (9, 21)])
def test_nan_and_infinity_reach_only_their_own_results(rows, columns, dtype):
    a, b = sample((rows, 11), dtype), sample((11, columns), dtype, 1)
    a[0, 3], b[10, -1], a[-1, 10] = np.inf, np.nan, 0
    with np.errstate(invalid="ignore"):
        for right in layouts(b):
            check(a, right)


def test_long_float32_sums_stay_accurate():
    x = np.full(3_000_000, 0.1, np.float32)
    exact = x.size * float(x[0]) ** 2
    np.testing.assert_allclose(run_op("matmul", [x, x]), exact, rtol=1e-6)
    np.testing.assert_allclose(run_op("matmul", [np.stack([x, x]), x]), exact, rtol=1e-4)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3,), (4,)),
        ((2, 3), (4, 5)),
        ((), (3,)),
        ((3,), ()),
        ((2, 2, 3), (4, 3, 5)),
        ((7, 2, 2, 3), (4, 3, 5)),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_errors_are_numpys(a_shape, b_shape, dynamic):
    a, b = np.ones(a_shape)[()], np.ones(b_shape)[()]
    with pytest.raises(ValueError) as expected:
        np.matmul(a, b)
    with pytest.raises(ValueError) as raised:
        run_op("matmul", [a, b], dynamic=dynamic)
    assert str(raised.value) == str(expected.value)


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_lower_instruction_sets(isa):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "float and (tile or blocked or nan)"]
    done = subprocess.run(command, env={**os.environ, "BRANCHWISE_ISA": isa}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
