"""Sorting, searching and data-dependent indices, against NumPy."""

import numpy as np
import pytest
from graphs import DTYPES, run_op
from layouts import assert_same, check_op, infer, random_array, random_layout, random_shape

dtypes = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def awkward_array(rng, shape, dtype):
    """Values with many ties, among them the dtype's extremes."""
    x = random_array(rng, shape, dtype)
    if dtype.kind == "b":
        return x
    if dtype.kind == "c":
        extremes = [complex(re, im) for re in (np.nan, np.inf, -0.0, 1) for im in (np.nan, -np.inf, 0.0, 2)]
    elif dtype.kind == "f":
        extremes = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
    else:
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    np.copyto(x, rng.choice(np.array(extremes, dtype), shape), where=rng.random(shape) < 0.2)
    return x


def top_k(x, k):
    positions = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :k]
    return np.take_along_axis(x, positions, -1), positions


@dtypes
def test_small_sorts(dtype):
    rng = np.random.default_rng(0)
    for _ in range(15):
        x = awkward_array(rng, random_shape(rng, 1), dtype)
        k = int(rng.integers(x.shape[-1] + 1))
        check_op("sort", [x], [], lambda: np.sort(x, kind="stable"))
        check_op("argsort", [x], [], lambda: np.argsort(x, kind="stable"))
        if dtype.kind != "c":
            check_op("top_k", [x, k], [], lambda: top_k(x, k))


@dtypes
@pytest.mark.parametrize("shape", [(24,), (25,), (3, 200), (7, 3000), (20_000,)])
def test_long_sorts(dtype, shape):
    x = awkward_array(np.random.default_rng(1), shape, dtype)
    assert_same(run_op("sort", [x]), np.sort(x, kind="stable"))
    assert_same(run_op("argsort", [x]), np.argsort(x, kind="stable"))
    for k in [1, 5, shape[-1] // 3, shape[-1]] if dtype.kind != "c" else []:
        assert_same(run_op("top_k", [x, k]), top_k(x, k))


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.normal(size=50_000),
        lambda rng: np.exp(rng.normal(size=50_000) * 100),
        lambda rng: rng.integers(-(2**63), 2**63 - 1, 50_000),
        lambda rng: rng.permutation(np.repeat(2 ** np.arange(63), 3)),
        lambda rng: np.arange(5000),
        lambda rng: np.arange(5000)[::-1],
    ],
)
def test_distributions(make):
    x = make(np.random.default_rng(2))
    assert_same(run_op("argsort", [x]), np.argsort(x, kind="stable"))
    assert_same(run_op("top_k", [x, 10]), top_k(x, 10))


@pytest.mark.parametrize(
    ("k", "message"), [(-1, "must not be negative"), (4, "k is 4, but the last axis has size 3")]
)
def test_top_k_checks_k(k, message):
    with pytest.raises(ValueError, match=message):
        run_op("top_k", [np.zeros(3), k])
    with pytest.raises(ValueError, match=message):
        infer("top_k", [(3,)], lambda builder, x: [k])


@dtypes
def test_searchsorted(dtype):
    rng = np.random.default_rng(3)
    for length in [0, 1, 2, 3, 7, 8, 100]:
        ordered = random_layout(rng, np.sort(awkward_array(rng, (length,), dtype)))
        x = awkward_array(rng, random_shape(rng), dtype)
        for right, side in enumerate(["left", "right"]):
            check_op("searchsorted", [ordered, x], [right], lambda: np.searchsorted(ordered, x, side))


@dtypes
def test_nonzero(dtype):
    rng = np.random.default_rng(4)
    for _ in range(20):
        x = awkward_array(rng, random_shape(rng, 1), dtype)
        check_op("nonzero", [x], [], lambda: np.array(np.nonzero(x)))


@pytest.mark.parametrize("places", [[], [0], [7, 8, 299], [127, 128, 296], range(300)])
def test_nonzero_of_a_long_mask(places):
    mask = np.isin(np.arange(300), places)
    check_op("nonzero", [mask], [], lambda: np.array(np.nonzero(mask)))


@pytest.mark.parametrize("counts", [[], [0], [3], [2, 0, 1, 4], [1, -1]])
def test_repeat_indices(counts):
    counts = np.array(counts, np.int64)
    check_op("repeat_indices", [counts], [], lambda: np.repeat(np.arange(len(counts)), counts))


@pytest.mark.parametrize("counts", [[-1], [2**62, 2**62]])
def test_repeat_indices_of_an_impossible_length(counts):
    def expected():
        with pytest.raises(ValueError):  # In words that depend on the version.
            np.repeat(np.arange(len(counts)), counts)
        raise ValueError("negative dimensions are not allowed")

    check_op("repeat_indices", [np.array(counts, np.int64)], [], expected)
