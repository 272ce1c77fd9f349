"""Reductions, argmax, argmin, accumulate and the row normalisations against NumPy."""

import itertools
import math

import numpy as np
import pytest
from graphs import Graph, run_op
from kernel_inputs import ALL_DTYPES, COMPLEX, FLOATS, assert_identical, layouts, random_values, threads

UFUNCS = {
    "reduce_sum": np.add,
    "reduce_prod": np.multiply,
    "reduce_max": np.maximum,
    "reduce_min": np.minimum,
}
LENGTHS = [1, 2, 7, 8, 9, 15, 16, 17, 33, 64, 65, 127, 511, 512, 513, 1537, 2600]


def exact_values(name, dtype, shape):
    """Values whose reduction does not depend on the order, and in which each element counts."""
    rng = np.random.default_rng(0)
    if dtype is np.bool_:
        is_rare = rng.random(shape) < 1.5 / max(shape, default=1)
        return np.asarray(is_rare if name in {"reduce_sum", "reduce_max"} else ~is_rare)
    kind = np.dtype(dtype).kind
    if name == "reduce_prod" and kind in "iu":
        return random_values(dtype, shape) | 1
    if name == "reduce_prod":
        return rng.choice([1, -1, 1j, -1j] if kind == "c" else [-1, 1], shape).astype(dtype)
    if name == "reduce_sum" and dtype in FLOATS:
        return rng.integers(-50, 50, shape).astype(dtype)
    if name == "reduce_sum" and kind in "fc":
        return np.round(3 * random_values(dtype, shape)) + 0
    return random_values(dtype, shape)


def check_reduction(name, x, axes, keepdims=False):
    expected = UFUNCS[name].reduce(x, axis=axes, dtype=x.dtype, keepdims=keepdims)
    for array in layouts(x):
        assert_identical(run_op(name, [array], [int(keepdims), *axes]), expected)


def subsets(rank):
    return [axes for count in range(rank + 1) for axes in itertools.combinations(range(rank), count)]


@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_each_dtype(name, dtype):
    x = exact_values(name, dtype, (37, 3, 70))
    for axes in [(0,), (2,), (0, 1, 2)]:
        check_reduction(name, x, axes)


@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize("shape", [(), (1, 1), (19, 1, 3), (3, 20, 2, 9), (2, 1100), (1100, 2)], ids=str)
def test_every_set_of_axes(name, shape):
    x = exact_values(name, np.float32, shape)
    for axes in subsets(len(shape)):
        check_reduction(name, x, axes, keepdims=len(axes) == 2)


@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_row_lengths(name, dtype):
    for length in LENGTHS:
        check_reduction(name, exact_values(name, dtype, (3, length)), (1,))


@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize("shape", [(150_001,), (50_001, 3), (3, 70_001), (130, 1100), (5, 300, 101)], ids=str)
def test_large_inputs(name, shape):
    x = exact_values(name, np.float64, shape)
    for axes in subsets(len(shape))[1:]:
        check_reduction(name, x, axes)


def test_broadcast_input():
    x = np.broadcast_to(np.arange(40.0)[:, None], (30, 40, 600))
    for axes in subsets(3):
        assert_identical(run_op("reduce_sum", [x], [0, *axes]), x.sum(axes))


@pytest.mark.parametrize("shape", [(300_007,), (100_003, 3), (2, 150_001), (300, 1100)], ids=str)
def test_sums_do_not_depend_on_the_thread_count(shape):
    x = random_values(np.float32, shape)
    for axes in subsets(len(shape))[1:]:
        with threads(1):
            expected = run_op("reduce_sum", [x], [0, *axes])
        with threads(5):
            assert_identical(run_op("reduce_sum", [x], [0, *axes]), expected)


def test_a_rows_sum_does_not_depend_on_the_other_rows():
    x = random_values(np.float32, (9, 140_001))
    together = run_op("reduce_sum", [x], [0, 1])
    for row in layouts(x[4]):
        assert_identical(run_op("reduce_sum", [row], [0, 0]), together[4])


@pytest.mark.parametrize("shape", [(1_000_000,), (500_000, 2), (2, 500_000), (100, 100, 100)], ids=str)
def test_float_sums_are_accurate(shape):
    tenth = np.float32(0.1)
    for axes in subsets(len(shape))[1:]:
        exact = float(tenth) * math.prod(shape[axis] for axis in axes)
        for x in layouts(np.full(shape, tenth)):
            np.testing.assert_allclose(run_op("reduce_sum", [x], [0, *axes]), exact, rtol=5e-7)


def test_a_float_product_goes_from_left_to_right():
    x = np.concatenate([np.full(100_000, 0.5), np.full(100_000, 4.0)])
    assert run_op("reduce_prod", [x], [0, 0]) == x.prod() == 0


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 3, 8, 17, 70, 300])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_special_value_in_each_position(dtype, length, special):
    x = random_values(dtype, (length, length))
    np.fill_diagonal(x, special)
    x[0, -1] = special
    for axis in (0, 1):
        assert_identical(run_op("reduce_max", [x], [0, axis]), x.max(axis))
        assert_identical(run_op("reduce_min", [x], [0, axis]), x.min(axis))
        assert_identical(run_op("reduce_sum", [x], [0, axis]), x.sum(axis))
        assert_identical(run_op("argmax", [x], [axis]), x.argmax(axis))
        assert_identical(run_op("argmin", [x], [axis]), x.argmin(axis))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (0, 0), (2, 0, 3)], ids=str)
def test_empty_inputs(shape):
    x = np.zeros(shape, np.float32)
    for name, axes in itertools.product(UFUNCS, subsets(len(shape))):
        if UFUNCS[name].identity is None and any(shape[axis] == 0 for axis in axes):
            message = f"zero-size array to reduction operation {UFUNCS[name].__name__} which has no identity"
            with pytest.raises(ValueError, match=message):
                run_op(name, [x], [0, *axes])
        else:
            check_reduction(name, x, axes)
    with pytest.raises(ValueError, match="attempt to get argmin of an empty sequence"):
        run_op("argmin", [x], [shape.index(0)])
    assert run_op("accumulate", [x], [0, 1]).shape == shape
    assert run_op("softmax", [x]).shape == shape


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_the_first_extreme_wins(name, dtype):
    x = random_values(dtype, (3, 4, 700))
    x = np.concatenate([x, x], axis=2)
    for axis, array in itertools.product(range(3), layouts(x)):
        assert_identical(run_op(name, [array], [axis]), getattr(np, name)(x, axis))


@pytest.mark.parametrize(("combiner", "ufunc"), list(enumerate(UFUNCS.values(), start=1)))
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_accumulate(combiner, ufunc, dtype):
    x = random_values(dtype, (4, 5, 37))
    if dtype in COMPLEX and ufunc is np.multiply:  # Exact, since only some of NumPy's products are fused.
        x = np.where(x.real > 0, 1 + 1j, 0.5 - 0.5j).astype(dtype)
    if dtype in FLOATS:
        x[1, 2, 20] = np.nan
    for axis, array in itertools.product(range(3), layouts(x)):
        assert_identical(run_op("accumulate", [array], [axis, combiner]), ufunc.accumulate(x, axis, dtype))


def log_softmax(x):
    with np.errstate(invalid="ignore"):
        shifted = x.astype(np.longdouble) - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def check_softmaxes(x):
    tolerance = 12 * np.finfo(x.dtype).eps
    expected = log_softmax(x)
    for array in layouts(x):
        logs, shares = run_op("log_softmax", [array]), run_op("softmax", [array])
        np.testing.assert_allclose(logs, expected.astype(x.dtype), tolerance, tolerance, strict=True)
        np.testing.assert_allclose(shares, np.exp(expected).astype(x.dtype), tolerance, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", LENGTHS)
def test_softmax(dtype, length):
    check_softmaxes(random_values(dtype, (2, 5, length)) - 1000)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [3, 41])
def test_softmax_of_masked_and_special_rows(dtype, length):
    x = random_values(dtype, (5, length))
    x[:4, 1] = [-np.inf, np.finfo(dtype).min, np.inf, np.nan]
    x[4] = -np.inf
    check_softmaxes(x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", LENGTHS)
def test_layer_norm(dtype, length):
    x = random_values(dtype, (2, 5, length)) + 100
    scale, shift = random_values(dtype, (length, 2), seed=1).T
    wide = x.astype(np.longdouble)
    expected = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(
        wide.var(-1, keepdims=True) + 0.5
    ) * scale + shift
    for array in layouts(x):
        actual = run_op("layer_norm", [array, scale, shift], [0.5])
        np.testing.assert_allclose(actual, expected.astype(dtype), 0, 600 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize(("name", "attrs"), [("softmax", []), ("log_softmax", []), ("accumulate", [0, 1])])
def test_working_in_place_changes_nothing(name, attrs):
    def build(builder, x):
        kept = builder.emit("negative", [x])
        spent = builder.emit("absolute", [x])
        return builder.emit(name, [kept], attrs), builder.emit(name, [spent], attrs), kept

    x = -np.abs(random_values(np.float32, (5, 43)))
    from_kept, from_spent, kept = Graph(build, [x])(x)
    assert_identical(from_spent, from_kept)
    assert_identical(kept, -x)


@pytest.mark.parametrize(("name", "attrs"), [("reduce_max", [0, 0]), ("argmax", [0])])
def test_an_unused_extreme_of_nothing_still_raises(name, attrs):
    def build(builder, x):
        builder.emit(name, [x], attrs)
        return x

    graph = Graph(build, [np.ones(2)], dynamic=True)
    with pytest.raises(ValueError, match=r"zero-size array|empty sequence"):
        graph(np.ones(0))


@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_inputs_to_the_normalisations(dynamic):
    with pytest.raises(ValueError, match=r"the shift has shape \(4,\), but the last axis needs \(3,\)"):
        run_op("layer_norm", [np.ones((2, 3)), np.ones(3), np.ones(4)], [1e-5], dynamic)
    with pytest.raises(ValueError, match="softmax needs at least one axis"):
        run_op("softmax", [np.float32(1)])
    with pytest.raises(TypeError, match="softmax does not take int32"):
        run_op("softmax", [np.ones(3, np.int32)])
