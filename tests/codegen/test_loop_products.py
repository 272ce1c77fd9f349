"""Products in loops: an invariant matrix is copied, and products of an array's items are made in one go."""

import numpy as np
import pytest
from tiers import assert_tiers_agree, bits, needs_compiler, tier

import branchwise as bw

TOLERANCES = {np.float32: 2e-4, np.float64: 1e-11}


def normal(dtype, *shape, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) / shape[-1] ** 0.5).astype(dtype)


def symmetric(dtype, side):
    half = normal(dtype, side, side)
    return half + half.T


def products(a, xs, ys, n):
    """Each result of a loop whose length hides from the compiler that it visits every item."""
    lefts, rights = [], []
    for t in range(n):
        lefts.append(xs[t] @ a)
        rights.append(a @ ys[t])
    return np.stack(lefts), np.stack(rights)


def call_with(a):
    rows, columns = a.shape
    return a, normal(a.dtype, 8, rows, seed=1), normal(a.dtype, 8, 2 * columns, seed=2)[:, ::2], np.int64(8)


def assert_as_numpy(function, *args):
    tolerance = TOLERANCES[args[0].dtype.type]
    with np.errstate(invalid="ignore"):
        wanted = function(*args)
    for got, want in zip(bw.function(function)(*args), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(33, 33), (7, 205), (300, 45), (96, 97), (515, 259), (1, 1500)])
def test_strips_in_any_layout(dtype, shape):
    a = normal(dtype, *shape)
    for layout in (a, np.asfortranarray(a), a[::-1], np.broadcast_to(a[0], shape), a[:, ::-1]):
        assert_as_numpy(products, *call_with(layout))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("side", [91, 96, 97, 102, 263, 750])
def test_symmetric_matrices(dtype, side):
    a = symmetric(dtype, side)
    for layout in (a, a.T, np.pad(a, 1)[1:-1, 1:-1]):
        assert_as_numpy(products, *call_with(layout))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("place", [(0, 1), (98, 0), (0, 98), (97, 98), (98, 96), (50, 13)])
def test_one_element_spoils_symmetry(dtype, place):
    a = symmetric(dtype, 99)
    a[place] += 5
    assert_as_numpy(products, *call_with(a))


@pytest.mark.parametrize("a", [symmetric(np.float32, 99), normal(np.float32, 99, 99)])
def test_padding_makes_no_nans(a):
    a, xs, ys, n = call_with(a)
    xs[5, 0], xs[6, 98], ys[7, 97] = np.inf, -np.inf, np.inf
    assert_as_numpy(products, a, xs, ys, n)


@pytest.mark.parametrize("a", [symmetric(np.float64, 600), normal(np.float32, 400, 900)])
def test_bits_ignore_the_thread_count(a):
    decorated, results, before = bw.function(products), [], bw._engine.get_num_threads()
    try:
        for count in (1, 2, 3):
            bw.set_num_threads(count)
            results.append(bits(decorated(*call_with(a))))
    finally:
        bw.set_num_threads(before)
    assert results[0] == results[1] == results[2]


@needs_compiler
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_tiers_agree(dtype):
    matrices = [normal(dtype, 45, 83), normal(dtype, 300, 205), symmetric(dtype, 99)]
    calls = [call_with(layout) for a in matrices for layout in (a, np.asfortranarray(a), a[:, ::-1])]
    assert_tiers_agree(products, calls, copies=False)


def replaced_between_loops(a, x, n):
    for _ in range(n):
        for _ in range(n):
            x = np.tanh(a @ x)
        a = a + x
    return (x,)


def written_in_the_loop(a, x, n):
    kept = a[0].copy()
    for i in range(n):
        x = np.tanh(x @ a)
        a[0] = kept * i
    a[0] = kept
    return (x,)


def written_by_a_callback(a, x, n):
    def negate():
        np.negative(matrix, out=matrix)

    for _ in range(2 * n):
        x = np.tanh(x @ matrix) + a[0]
        bw.callback(negate, None)
    return (x,)


matrix = normal(np.float64, 40, 40, seed=3)


@pytest.mark.parametrize("setting", ["0", pytest.param("always", marks=needs_compiler)])
@pytest.mark.parametrize("function", [replaced_between_loops, written_in_the_loop, written_by_a_callback])
def test_a_changed_matrix_is_read_again(function, setting):
    with tier(setting):
        assert_as_numpy(function, normal(np.float64, 40, 40), np.ones(40), np.int64(7))


def cell(xs, w):
    state = np.zeros_like(xs[0] @ w)
    for x in xs:
        state = np.tanh(state + x @ w)
    return (state,)


def column_cell(xs, w):
    states = []
    for t in range(len(xs)):
        states.append(w.T @ xs[-1 - t])
    states[0][0] = 7
    return np.stack(states), states[-1]


def stops_early(xs, w):
    total = np.zeros(w.shape[1])
    for x in xs:
        total = total + x @ w
        if total.sum() > 1:
            break
    return (total,)


def products_in_loop(graph):
    return str(graph).partition("while(")[2].count("matmul(")


@pytest.mark.parametrize(
    ("function", "shape", "left_in_loop"),
    [
        (cell, (300, 5), 0),
        (cell, (300, 3, 5), 0),
        (column_cell, (300, 5), 0),
        (cell, (300, 20, 5), 1),
        (stops_early, (300, 5), 1),
    ],
)
def test_items_are_multiplied_before_the_loop(function, shape, left_in_loop):
    xs, w = normal(np.float64, *shape), normal(np.float64, 5, 9, seed=1)
    assert_as_numpy(function, xs, w)
    assert products_in_loop(bw.function(function).trace(xs, w)) == left_in_loop
    graph = bw.function(function).trace(bw.TensorSpec((None, *shape[1:]), np.float64), w)
    assert products_in_loop(graph) == left_in_loop
    np.testing.assert_allclose(graph(xs[:2], w)[0], function(xs[:2], w)[0])


def test_the_result_of_all_items_is_at_most_four_times_their_size():
    items = bw.TensorSpec((None, 2), np.float64)
    assert products_in_loop(bw.function(cell).trace(items, np.ones((2, 8)))) == 0
    assert products_in_loop(bw.function(cell).trace(items, np.ones((2, 9)))) == 1


def test_a_repeated_item_gives_separate_arrays():
    def f(xs, w):
        before = last = None
        for t in range(len(xs)):
            before, last = last, xs[t // 2] @ w
        return before, last

    xs, w = normal(np.float64, 300, 5), normal(np.float64, 5, 9)
    assert products_in_loop(bw.function(f).trace(xs, w)) == 0
    assert_as_numpy(f, xs, w)
    assert not np.shares_memory(*bw.function(f)(xs, w))


@pytest.mark.parametrize("setting", ["0", pytest.param("always", marks=needs_compiler)])
def test_one_item_does_not_keep_the_memory_of_all(setting):
    def f(xs, w):
        last = np.zeros(w.shape[1])
        for x in xs:
            last = x @ w
        return last

    xs, w = normal(np.float64, 300, 5), normal(np.float64, 5, 9)
    with tier(setting):
        result = bw.function(f)(xs, w)
    np.testing.assert_allclose(result, f(xs, w))
    # A buffer starts on a cache line, and the last of 300 items of 72 bytes does not.
    assert result.ctypes.data % 64 == 0


def test_a_bad_index_is_still_reported_at_its_line():
    def f(xs, w, order):
        total = np.zeros(3)
        for t in range(len(xs)):
            item = xs[order[t]]
            total = total + item @ w
        return total

    xs, w, order = np.ones((300, 2)), np.ones((2, 3)), np.arange(300) + 5
    assert products_in_loop(bw.function(f).trace(xs, w, order)) == 0
    with pytest.raises(IndexError, match="index 300 is out of bounds for axis 0 with size 300") as caught:
        bw.function(f)(xs, w, order)
    assert "xs[order[t]]" in str(caught.traceback[-1].statement)
