"""Reductions along axes other than the last, alone and at the end of a fused group."""

import itertools

import numpy as np
import pytest

import branchwise as bw

SHAPES = [(2, 5), (17, 3), (33, 2), (40, 37), (1001, 3), (9, 1100), (300, 700), (70_001, 2)]
SHAPES += [(3, 900, 5), (60, 7, 41), (2, 2500, 2), (30, 1, 400, 1), (4, 33, 5, 20)]
DTYPES = [np.float32, np.float64, np.int8, np.int64, bool]


def whole_numbers(shape, dtype):
    """Their sums are exact, so no order of summation shows."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def layouts(x):
    return [x, np.asfortranarray(x), np.flip(np.flip(x).copy()), np.repeat(x, 2, axis=-1)[..., ::2]]


def outer_axes(rank):
    return [axes for count in range(1, rank) for axes in itertools.combinations(range(rank - 1), count)]


def any_sizes(*arrays):
    return [bw.TensorSpec([None] * a.ndim, a.dtype) for a in arrays]


def reductions(x, y):
    results = []
    for axes in outer_axes(x.ndim):
        terms = x + y
        results += [
            terms,
            terms.sum(axes, dtype=x.dtype),
            (x * y).max(axes),
            np.maximum(x, y).min(axes, keepdims=True),
        ]
        results += [x.sum(axes, dtype=x.dtype), x.max(axes), x.min(axes)]
    return results


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_outer_axes_in_any_layout(shape, dtype):
    x, decorated = whole_numbers(shape, dtype), bw.function(reductions)
    others = [whole_numbers(shape[-1:], dtype), whole_numbers((*shape[:-1], 1), dtype)]
    for laid_out, y in itertools.product(layouts(x), others):
        for actual, expected in zip(decorated(laid_out, y), reductions(laid_out, y), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "shapes",
    [
        [(50, 9, 30), (50, 9, 30)],
        [(1, 1, 600), (1, 1, 600)],
        [(600, 3, 1), (600, 3, 1)],
        [(50, 1, 30), (1, 9, 30)],
        [(5, 0, 30), (5, 0, 30)],
        [(5, 9, 0), (5, 9, 0)],
    ],
    ids=str,
)
def test_sizes_that_only_a_run_can_tell(shapes):
    def sums(x, y):
        return (x + y).sum(axis=0), (x - y).sum(axis=1), (x * y).sum(axis=(0, 1))

    x, y = (whole_numbers(shape, np.float64) for shape in shapes)
    for actual, expected in zip(bw.function(sums, signature=any_sizes(x, y))(x, y), sums(x, y), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("chosen", [0, 1])
def test_an_extreme_needs_a_row_even_if_it_is_not_used(chosen):
    def terms_or_extreme(x):
        terms = x * 2 + 1
        return (terms, terms.max(axis=0))[chosen]

    x = whole_numbers((40, 50), np.float64)
    decorated = bw.function(terms_or_extreme, signature=any_sizes(x))
    np.testing.assert_array_equal(decorated(x), terms_or_extreme(x), strict=True)
    with pytest.raises(ValueError, match="zero-size array to reduction operation maximum"):
        decorated(x[:0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 9), (7, 3), (35, 8), (35, 45), (41, 300), (5000, 6)], ids=str)
def test_a_nan_spoils_its_own_column_alone(shape, dtype):
    def extremes(x):
        return x.max(axis=0), x.min(axis=0), (x * 2).max(axis=0), (x * 2).min(axis=0)

    decorated, rng = bw.function(extremes), np.random.default_rng(0)
    for row in {0, shape[0] // 2, shape[0] - 1}:
        x = rng.standard_normal(shape).astype(dtype)
        x[row, ::3], x[row, 1::6], x[-1, 2::6] = np.nan, np.inf, -np.inf
        np.testing.assert_array_equal(decorated(x), extremes(x))


@pytest.mark.parametrize("shape", [(1000, 3), (2_000_000, 3), (50_000, 100), (5000, 1000)], ids=str)
def test_the_error_of_a_sum_does_not_grow_with_its_length(shape):
    x = np.full(shape, 0.1, np.float32)
    for total in bw.function(lambda x: (x.sum(axis=0), np.abs(x).sum(axis=0)))(x):
        np.testing.assert_allclose(total, shape[0] * float(x[0, 0]), rtol=1e-6)


@pytest.mark.parametrize("shape", [(40, 3), (5000, 3)], ids=str)
def test_a_float_product_keeps_its_order(shape):
    x = np.ones(shape, np.float32)
    x[0::2], x[1::2] = 2.0**100, 2.0**-100  # Taking every other row overflows.
    np.testing.assert_array_equal(bw.function(lambda x: (x.prod(axis=0), np.abs(x).prod(axis=0)))(x), 1)
