"""Shapes and views, against NumPy."""

import math

import numpy as np
import pytest
from graphs import DTYPES, run_graph, run_op
from layouts import (
    INT64,
    assert_same,
    broadcastable_shape,
    check_op,
    emit_index,
    encode_key,
    infer,
    integers,
    pick,
    random_array,
    random_key,
    random_shape,
)

from branchwise import _engine

seeds = pytest.mark.parametrize("seed", range(4))


def random_factors(rng, count):
    sizes = []
    for _ in range(rng.integers(4)):
        sizes.append(pick(rng, [size for size in range(1, 13) if count % size == 0]))
        count //= sizes[-1]
    if count != 1:
        sizes.append(count)
    return [int(size) for size in rng.permutation(sizes)]


@seeds
def test_reshape(seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        x = random_array(rng, random_shape(rng))
        sizes = random_factors(rng, x.size)
        for chance, size in [(0.4, -1), (0.05, -2), (0.05, 7), (0.03, 0)]:
            if sizes and rng.random() < chance:
                sizes[rng.integers(len(sizes))] = size
        check_op("reshape", [x, *sizes], [], lambda: x.reshape(sizes))


@seeds
def test_reshape_is_a_view_exactly_when_numpys_is(seed):
    rng = np.random.default_rng(seed)
    for _ in range(300):
        x = random_array(rng, random_shape(rng, 1))
        if rng.random() < 0.2:
            x = np.broadcast_to(x, (2, *x.shape))
        sizes = random_factors(rng, x.size) or [1]
        assert np.shares_memory(run_op("reshape", [x, *sizes]), x) == np.shares_memory(x.reshape(sizes), x)


@pytest.mark.parametrize(
    ("shape", "sizes", "expected", "may_raise"),
    [
        ((-1, 768), ["n", 12, -1], ["n", 12, 64], True),
        ((-1, 768), ["n", 12, 64], ["n", 12, 64], False),
        ((-1, 12, 64), [-1, 768], ["n", 768], False),
        ((-1, 6), [-1, 3], [None, 3], False),
        ((-1, 6), [-1, 4], [None, 4], True),
        ((-1, 0), [5, -1], [5, 0], False),
        ((-1, -1), ["n", -1], ["n", "m"], True),
        ((4, 6), [-1, 8], [3, 8], False),
    ],
)
def test_reshape_inference(shape, sizes, expected, may_raise):
    def operands(builder, x):
        return [builder.emit("dim", [x], [0]) if size == "n" else size for size in sizes]

    x, result, errors = infer("reshape", [shape], operands)
    for size, wanted in zip(result.shape, expected, strict=True):
        if wanted is None:
            assert size < -1
            assert size not in x.shape
        else:
            assert size == {"n": x.shape[0], "m": x.shape[1]}.get(wanted, wanted)
    assert errors == ({ValueError} if may_raise else set())


def test_reshape_of_nothing_keeps_a_run_time_size():
    def build(builder, x, size):
        return builder.emit("reshape", [x, builder.emit("dim", [x], [0]), size])

    assert run_graph(build, [np.zeros((0, 6)), 5], dynamic=True).shape == (0, 5)


@pytest.mark.parametrize("sizes", [(2**62, 2**62, 0), (0, 2**62, 2**62), (0, 2**62), (-1, 0)])
def test_reshape_to_impossible_sizes(sizes):
    x = np.zeros((0, 3))
    check_op("reshape", [x, *sizes], [], lambda: x.reshape(sizes))


@seeds
def test_transpose_broadcast_and_diagonal(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        shape = random_shape(rng)
        x = random_array(rng, shape)
        order = rng.permutation(x.ndim).tolist()
        check_op("transpose", [x], order, lambda: x.transpose(order))
        if x.ndim >= 2:
            check_op("diagonal", [x], [], lambda: x.diagonal(0, -2, -1))
        small = random_array(rng, broadcastable_shape(rng, shape))
        check_op("broadcast", [small, *shape], [], lambda: np.broadcast_to(small, shape))


@seeds
def test_index(seed):
    rng = np.random.default_rng(seed)
    for _ in range(250):
        x = random_array(rng, random_shape(rng))
        key = random_key(rng, x.shape)
        operands, items = encode_key(key)
        check_op("index", [x, *operands], items, lambda: x[key])


@pytest.mark.parametrize(
    ("part", "is_whole"),
    [
        (np.s_[:], True),
        (np.s_[::-1], True),
        (np.s_[0:], True),
        (np.s_[-1::-1], True),
        (np.s_[1:], False),
        (np.s_[:9], False),
        (np.s_[-9:], False),
        (np.s_[::2], False),
        (np.s_[0::-1], False),
    ],
)
def test_a_slice_of_everything_keeps_the_symbol(part, is_whole):
    operands, items = encode_key([part])
    x, result, errors = infer("index", [(-1, -1)], lambda builder, x: operands, items)
    assert (result.shape[0] == x.shape[0], result.shape[1], errors) == (is_whole, x.shape[1], set())


def test_a_slice_up_to_the_size_keeps_the_symbol():
    _, items = encode_key([np.s_[:1]])
    x, result, _ = infer("index", [(-1,)], lambda builder, x: [builder.emit("dim", [x], [0])], items)
    assert result.shape == x.shape


@pytest.mark.parametrize(("size", "errors"), [(3, set()), (-1, {IndexError})])
def test_an_integer_index_may_raise_only_if_unproven(size, errors):
    assert infer("index", [(size,)], lambda builder, x: [2], [0])[-1] == errors


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_full(dtype):
    for shape in [(), (3,), (2, 0), (2, -1), (5, 13), (3, 7001), (2**62, 2**62)]:
        for value in [dtype.type(0), dtype.type(3)]:
            check_op("full", [value, *shape], [], lambda: np.full(shape, value))


def test_full_keeps_the_sign_of_zero():
    assert_same(run_op("full", [-0.0, 100]), np.full(100, -0.0))


@pytest.mark.parametrize("size", [-3, 0, 1, 1000, 2**62])
def test_iota(size):
    check_op("iota", [size], [], lambda: np.arange(size))


@seeds
def test_concatenate(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        shape, dtype = random_shape(rng, 1), pick(rng, DTYPES)
        axis = int(rng.integers(len(shape)))
        parts = []
        for _ in range(rng.integers(1, 5)):
            sizes = [size + (rng.random() < 0.02) for size in shape]
            sizes[axis] = rng.integers(4)
            parts.append(random_array(rng, sizes, dtype))
        check_op("concatenate", parts, [axis], lambda: np.concatenate(parts, axis))


@pytest.mark.parametrize("axis", [1, 2])
def test_concatenate_of_many_short_rows(axis):
    whole = np.arange(5003.0 * 9).reshape(5003, 3, 3)
    parts = [*np.split(whole[::-1], [1, 1], axis), whole]
    check_op("concatenate", parts, [axis], lambda: np.concatenate(parts, axis))


@pytest.mark.parametrize("parts", [[np.float64(1), np.float64(2)], [np.ones((2, 2)), np.ones(2)]])
def test_concatenate_of_wrong_ranks(parts):
    check_op("concatenate", parts, [0], lambda: np.concatenate(parts))


@seeds
def test_chains_of_concatenations_and_views(seed):
    """Growing in place must respect every layout that a view can leave, and every value still in use."""
    rng = np.random.default_rng(seed)

    def build(builder, x):
        array = start
        values = []
        for _ in range(25):
            axis = pick(rng, [main_axis] * 9 + [0])
            before = (slice(None),) * axis
            if rng.random() < 0.2 and array.shape[axis] > 1:
                key = (*before, pick(rng, [np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[::2], np.s_[:1]]))
                x, array = emit_index(builder, x, key), array[key]
                continue
            key = (*before, np.s_[-1:])
            if rng.random() < 0.3:
                value, part = emit_index(builder, x, key), array[key]
            else:
                part = random_array(rng, array[key].shape, array.dtype)
                value = builder.constant(part, part.dtype)
            x, array = builder.emit("concatenate", [x, value], [axis]), np.concatenate([array, part], axis)
            if rng.random() < 0.05:
                values.append(x)
                expected.append(array)
        expected.append(array)
        return [*values, x]

    for _ in range(40):
        start = random_array(rng, rng.integers(1, 4, rng.integers(1, 5)))
        main_axis = int(rng.integers(start.ndim))
        expected = []
        assert_same(run_graph(build, [start], dynamic=rng.random() < 0.5), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_one_concatenation_leaves_no_gaps(axis):
    def build(builder, x, y):
        return builder.emit("concatenate", [builder.emit("copy", [x]), y], [axis])

    assert run_graph(build, [np.ones((4, 4)), np.ones((4, 4))]).flags.c_contiguous


@pytest.mark.parametrize("shape", [(700, 500), (1, 3, 100_000), (100_000, 3), (300_001,)])
def test_large_copies(shape):
    x = np.arange(math.prod(shape)).reshape(shape)
    for view in [x, x.T, x[..., ::-1]]:
        assert_same(run_op("copy", [view]), view)


def test_too_many_axes_are_refused():
    builder = _engine.Builder()
    x = builder.parameter(INT64, (1,), "x")
    too_many = _engine.MAX_RANK + 1
    for name, inputs, attrs in [
        ("reshape", [1] * too_many, []),
        ("broadcast", [1] * too_many, []),
        ("index", [], [1] * too_many),
    ]:
        with pytest.raises(NotImplementedError, match="limit"):
            builder.emit(name, [x, *integers(builder, *inputs)], attrs)


@pytest.mark.parametrize(
    ("name", "operands", "attrs"),
    [
        ("index", [], [0]),
        ("index", [0], [3]),
        ("index", [0], [-7]),
        ("transpose", [], [0, 2]),
        ("concatenate", [], [2]),
        ("full", [1], []),
        ("gather", [0], [0, 1]),
        ("scatter", [0, 0], [5, 0]),
        ("list_length", [], []),
    ],
)
def test_misuse_is_reported(name, operands, attrs):
    with pytest.raises(RuntimeError, match=name):
        infer(name, [(2, 2)], lambda builder, x: operands, attrs)
