"""Packing replaces a Variable's plain data, and nothing can tell."""

import ctypes
import sys
import threading

import numpy as np
import pytest
from graphs import make_entry

import branchwise as bw
from branchwise import _engine


def sample(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def product(builder, x, w):
    return builder.emit("matmul", [x, w])


def transposed_product(builder, x, w):
    return product(builder, x, builder.emit("transpose", [w], [1, 0]))


def function_of(build, x, w):
    """Compile `build` for an array like `x` and a Variable like `w`."""
    builder = _engine.Builder()
    inputs = [builder.parameter(value.dtype, value.shape, "") for value in (x, w)]
    program = builder.finish([build(builder, *inputs)])
    slots = [("array", 0, x.dtype, x.shape), ("variable", 1, w.dtype, w.shape)]
    entry = make_entry(program, slots, ("array", 0))
    return lambda *arguments: entry.call(arguments, {})


def is_packed(weights):
    """A packed Variable's pages have gone back to the system, so they read as zeros."""
    return not weights.probe.any()


class Weights(_engine.VariableBase):
    """A Variable with a window on some of its plain data, which holds no reference to the array."""

    def __init__(self, values):
        array = values.copy()
        super().__init__(array)
        middle = array.ctypes.data + array.nbytes // 2
        self.__array_interface__ = {"data": (middle, True), "shape": (64,), "typestr": "u1", "version": 3}

    @property
    def probe(self):
        return np.array(self)


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems release pages lazily")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("build", [product, transposed_product])
@pytest.mark.parametrize("x_shape", [(), (1,), (16,), (205,), (2, 3)])
def test_second_use_packs_and_keeps_the_bits(x_shape, build, dtype):
    w = sample((531, 301), dtype)
    right = w if build is product else w.T
    x = sample((*x_shape, len(right)), dtype, 1)
    run, weights = function_of(build, x, w), Weights(w)
    first = run(x, weights)
    assert not is_packed(weights)
    np.testing.assert_allclose(first, x @ right, atol=2e3 * np.finfo(dtype).eps)
    for _ in range(2):
        np.testing.assert_array_equal(run(x, weights), first)
        assert is_packed(weights)
    np.testing.assert_array_equal(weights._array, w)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        *[(rows, 263, 301) for rows in (2, 4, 5, 7, 13, 49, 193)],
        (9, 7, 9500),  # Shallower than one turn of a tile.
        (190, 4501, 130),  # So deep that a block has fewer rows.
        (40, 25_001, 130),  # Too deep to copy the left operand.
        (2000, 520, 129),  # Many blocks for each thread.
    ],
)
def test_packed_products_of_any_shape(rows, depth, columns, order, set_threads):
    x, w = np.asarray(sample((rows, depth), seed=1), order=order), sample((depth, columns))
    run = function_of(lambda builder, *inputs: builder.emit("tanh", [product(builder, *inputs)]), x, w)
    weights = Weights(w)
    first = run(x, weights)
    np.testing.assert_allclose(first, np.tanh(x @ w), atol=2e-3)
    for threads in (1, 2, 5):
        set_threads(threads)
        np.testing.assert_array_equal(run(x, weights), first)
        assert is_packed(weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("use", "packs"),
    [
        (lambda w, ids: (w[ids], w[ids] @ w.T), True),
        (lambda w, ids: (w.T[ids], w.T[ids] @ w), True),
        (lambda w, ids: (w[ids], w.T[ids] @ w), False),
        (lambda w, ids: (w[ids, ids], w[ids] @ w.T), False),
        (lambda w, ids: (w[ids], w[ids]), False),
    ],
)
def test_rows_are_looked_up_in_a_packed_table(use, packs, dtype):
    w = sample((531, 301), dtype)
    variable = bw.Variable(w)
    address = variable._array.ctypes.data + w.nbytes // 2
    run = bw.function(lambda ids: use(variable, ids))
    for ids in (np.arange(300).reshape(2, 150), np.arange(-300, 0)[::-1].reshape(2, 150)) * 2:
        rows, scores = run(ids)
        np.testing.assert_array_equal(rows, use(w, ids)[0])
        np.testing.assert_allclose(scores, use(w, ids)[1], atol=1e-2)
    assert (ctypes.string_at(address, 64) == bytes(64)) == packs
    with pytest.raises(IndexError):
        run(ids + 1000)


W, X = sample((300, 300)), sample((300, 300), seed=1)


def packed_weights():
    run, weights = function_of(product, X, W), Weights(W)
    for _ in range(2):
        run(X, weights)
    assert is_packed(weights)
    return run, weights


def through_a_branch(builder, x, w):
    test = builder.emit("isnan", [builder.emit("reduce_sum", [x], [0, 0, 1])])
    (chosen,) = builder.cond(test, builder.new_region(), [x], builder.new_region(), [w])
    return product(builder, x, chosen)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (transposed_product, X @ W.T),
        (lambda builder, x, w: product(builder, w, x), W @ X),
        (lambda builder, x, w: product(builder, w, w), W @ W),
        (lambda builder, x, w: builder.emit("add", [product(builder, x, w), w]), X @ W + W),
        (lambda builder, x, w: transposed_product(builder, product(builder, x, w), w), X @ W @ W.T),
        (lambda builder, x, w: builder.emit("transpose", [w], [1, 0]), W.T),
        (through_a_branch, X @ W),
    ],
)
def test_other_uses_see_the_data(build, expected):
    _, weights = packed_weights()
    run = function_of(build, X, W)
    for _ in range(8):
        np.testing.assert_allclose(run(X, weights), expected, atol=1e-2)


def test_writes_are_seen():
    run, weights = packed_weights()
    weights._array[0] += 1
    weights._changed()
    expected = W.copy()
    expected[0] += 1
    for _ in range(8):
        np.testing.assert_allclose(run(X, weights), X @ expected, atol=1e-3)
    assert is_packed(weights)


def test_a_view_held_elsewhere_prevents_packing():
    run, weights = function_of(product, X, W), Weights(W)
    view = weights._array[1:]
    for _ in range(3):
        run(X, weights)
    np.testing.assert_array_equal(view, W[1:])


def test_frequent_reads_stop_the_packing():
    run, weights = packed_weights()
    for _ in range(3):
        np.testing.assert_array_equal(weights._array, W)
        for _ in range(3):
            run(X, weights)
            assert not is_packed(weights)


@pytest.mark.parametrize("earlier_calls", [1, 2])
@pytest.mark.parametrize("nth", range(1, 5))
def test_a_failed_allocation_loses_nothing(nth, earlier_calls):
    run, weights = function_of(product, X, W), Weights(W)
    for _ in range(earlier_calls):
        expected = run(X, weights)
    _engine.fail_nth_allocation(nth)
    try:
        np.testing.assert_array_equal(run(X, weights), expected)
    except MemoryError:
        pass
    finally:
        _engine.fail_nth_allocation(0)
    np.testing.assert_array_equal(run(X, weights), expected)
    np.testing.assert_array_equal(weights._array, W)


def test_reading_while_another_thread_multiplies():
    for _ in range(10):
        run, weights = packed_weights()
        expected, results = run(X, weights), []
        thread = threading.Thread(
            target=lambda r=run, w=weights, out=results: out.extend(r(X, w) for _ in range(8))
        )
        thread.start()
        np.testing.assert_array_equal(weights._array, W)
        thread.join()
        assert len(results) == 8
        assert all(np.array_equal(result, expected) for result in results)
