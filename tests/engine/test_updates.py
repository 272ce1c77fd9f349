"""Gathers, updates and scatters, against NumPy."""

import contextlib

import numpy as np
import pytest
from graphs import DTYPES, run_graph, run_op
from layouts import (
    assert_same,
    broadcastable_shape,
    check_op,
    emit_index,
    encode_key,
    infer,
    integers,
    outcome,
    pick,
    random_array,
    random_key,
    random_layout,
    random_shape,
)

seeds = pytest.mark.parametrize("seed", range(4))
IGNORES_INDICES_INTO_EMPTY_ARRAYS = np.lib.NumpyVersion(np.__version__) < "2.3.0"
COMBINERS = {1: np.add, 2: np.multiply, 3: np.maximum, 4: np.minimum}


def random_indices(rng, shape, may_fail):
    """Arrays for some leading axes. The first is never a scalar, which NumPy would take as a basic index."""
    common = random_shape(rng, 1, 3)
    indices = []
    for size in shape[: rng.integers(1, len(shape) + 1)]:
        own = broadcastable_shape(rng, common) if indices else common
        index = np.asarray(rng.integers(pick(rng, [0, -size]), max(size, 1), own))
        if may_fail and index.size and rng.random() < 0.15:
            index.flat[rng.integers(index.size)] = pick(rng, [size, -size - 1, 2**63 - 1, -(2**63)])
            may_fail = False
        indices.append(random_layout(rng, index))
    return tuple(indices)


def random_value(rng, x, key):
    selected = outcome(lambda: x[key])
    shape = () if isinstance(selected, Exception) else broadcastable_shape(rng, selected.shape)
    return random_array(rng, shape, x.dtype)


def written(x, key, value, combiner=0):
    x = np.array(x)
    if combiner:
        # NumPy's fast path misreads a vector that needs stretching, so stretch it first where that works.
        with contextlib.suppress(ValueError, IndexError):
            value = np.broadcast_to(value, x[key].shape).copy()
        with np.errstate(over="ignore"):
            COMBINERS[combiner].at(x, key, value)
    else:
        x[key] = value
    return x


def check_write(name, x, others, attrs, expected):
    """Check the op on a value, in place on a private copy, and as a store to the caller's array."""
    check_op(name, [x, *others], attrs, expected)
    after = outcome(expected)

    def in_place(builder, x, *rest):
        return builder.emit(name, [builder.emit("copy", [x]), *rest], attrs)

    if not isinstance(after, Exception):
        assert_same(run_graph(in_place, [x, *others]), after)
    if x.ndim:
        before = x.copy()
        store = {"update": "store", "scatter": "store_scatter"}[name]
        result = outcome(lambda: run_op(store, [x, *others], attrs, dynamic=True))
        assert isinstance(result, Exception) == isinstance(after, Exception)
        assert_same(x, before if isinstance(after, Exception) else after)


@seeds
def test_gather(seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        x = random_array(rng, random_shape(rng, 1))
        if x.size == 0 and IGNORES_INDICES_INTO_EMPTY_ARRAYS:
            continue
        indices = random_indices(rng, x.shape, may_fail=True)
        check_op("gather", [x, *indices], range(len(indices)), lambda: x[indices])


def test_gather_by_scalars():
    x = np.arange(6).reshape(2, 3)
    for key in [(1,), (1, -1), (0, 3)]:
        check_op("gather", [x, *key], range(len(key)), lambda: x[key])


def test_gather_names_the_given_axis():
    with pytest.raises(IndexError, match="index 5 is out of bounds for axis 2 with size 3"):
        run_op("gather", [np.zeros(3), np.array([0, 5])], [2])


@pytest.mark.parametrize("shape", [(1000,), (1000, 40), (50, 3, 30)])
def test_large_gathers(shape):
    rng = np.random.default_rng(0)
    for lowest in [0, -shape[0]]:
        x = random_array(rng, shape)
        indices = rng.integers(lowest, shape[0], 100_000 // x[0].size)
        assert_same(run_op("gather", [x, indices], [0]), x[indices])


@pytest.mark.parametrize(("size", "errors"), [(3, set()), (-1, {IndexError})])
def test_gather_may_raise_only_if_unproven(size, errors):
    def operands(builder, x):
        return [builder.constant(np.array([2, -3]), np.dtype("int64"))]

    x, result, raised = infer("gather", [(size, -1)], operands, [0])
    assert (result.shape, raised) == ((2, x.shape[1]), errors)


@seeds
def test_update(seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        x = random_array(rng, random_shape(rng))
        key = random_key(rng, x.shape)
        value = random_value(rng, x, key)
        if value.ndim and np.ndim(outcome(lambda: x[key])) == 0:
            continue
        operands, items = encode_key(key)
        check_write("update", x, [value, *operands], items, lambda: written(x, key, value))


def test_update_of_one_element_by_an_array():
    x = np.arange(3.0)
    check_op("update", [x, np.ones(2), 1], [0], lambda: written(x, 1, np.ones(2)))
    check_op("update", [x, np.ones(1), 2], [0], lambda: written(x, np.s_[2, ...], np.ones(1)))


@seeds
def test_scatter(seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        x = random_array(rng, random_shape(rng, 1))
        if x.size == 0 and IGNORES_INDICES_INTO_EMPTY_ARRAYS:
            continue
        indices = random_indices(rng, x.shape, may_fail=True)
        value = random_value(rng, x, indices)
        combiner = pick(rng, [0, 0, 0, 1, 2, 3, 4])

        def expected():
            # NumPy applies repeated indices in C order only if it is also their order in memory.
            return written(x, tuple(index.copy() for index in indices), value.copy(), combiner)

        with np.errstate(over="ignore", invalid="ignore"):
            check_write("scatter", x, [value, *indices], [combiner, *range(len(indices))], expected)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_combiners(dtype, combiner):
    rng = np.random.default_rng(combiner)
    x, value = random_array(rng, (4, 19), dtype), random_array(rng, (6, 19), dtype)
    if dtype.kind == "f":
        x[0, 0] = value[1, 1] = np.nan
    indices = np.array([0, 1, 1, 3, 0, 1])
    with np.errstate(invalid="ignore"):
        expected = written(x, indices, value, combiner)
    assert_same(run_op("scatter", [x, value, indices], [combiner, 0]), expected)


@pytest.mark.parametrize(
    ("to", "source"),
    [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:], np.s_[:]),
        (np.s_[:], np.s_[2]),
        (np.s_[0], np.s_[3]),
    ],
)
@pytest.mark.parametrize("name", ["update", "store"])
@pytest.mark.parametrize("is_private", [False, True])
def test_a_value_that_overlaps_is_read_first(to, source, name, is_private):
    x = np.arange(20).reshape(5, 4)
    expected = written(x, to, x[source].copy())
    operands, items = encode_key([to])

    def build(builder, x):
        x = builder.emit("copy", [x]) if is_private else x
        return builder.emit(name, [x, emit_index(builder, x, [source]), *integers(builder, *operands)], items)

    assert_same(run_graph(build, [x]), expected)


@pytest.mark.parametrize("is_private", [False, True])
def test_a_scatter_reads_overlapping_indices_and_values_first(is_private):
    x = np.random.default_rng(0).permutation(100)
    expected = written(x, x.copy(), x[::-1].copy())

    def build(builder, x):
        x = builder.emit("copy", [x]) if is_private else x
        return builder.emit("store_scatter", [x, emit_index(builder, x, [np.s_[::-1]]), x], [0, 0])

    assert_same(run_graph(build, [x]), expected)


def test_an_update_leaves_other_readers_alone():
    def build(builder, x, value, position):
        private = builder.emit("copy", [x])
        return emit_index(builder, private, [np.s_[1:]]), builder.emit(
            "update", [private, value, position], [0]
        )

    assert_same(run_graph(build, [np.arange(3), 9, 2]), ([1, 2], [0, 1, 9]))


def test_an_update_of_a_broadcast_changes_one_element():
    def build(builder, x, value):
        stretched = builder.emit("broadcast", [builder.emit("copy", [x]), *integers(builder, 2, 2)])
        return builder.emit("update", [stretched, value, *integers(builder, 0, 1)], [0, 0])

    assert_same(run_graph(build, [np.arange(2), 9]), np.array([[0, 9], [0, 1]]))
