"""What the optimiser removes, and what it must keep."""

import numpy as np
import pytest
from control import FLOAT64, cond, loop, op, repeat
from graphs import Graph

import branchwise as bw
from branchwise.base import listing

X = np.array([1.0, 2.0, 3.0])


def graph_of(build):
    """A graph over a vector `x`, an integer `n` and a bool `flag`."""
    return Graph(build, [X, 0, True])


def ops_of(build):
    return graph_of(build).program.op_counts()


@pytest.mark.parametrize("size", [5, 5000])  # The first is folded.
def test_an_op_on_a_repeated_scalar_runs_once(size):
    def build(b, x, n, flag):
        repeated = op(b, "broadcast", b.constant(2, n.dtype), b.constant(size, n.dtype))
        scaled = op(b, "multiply", repeated, n)
        return scaled, op(b, "add", op(b, "add", scaled, op(b, "iota", b.constant(size, n.dtype))), repeated)

    graph = graph_of(build)
    scaled, total = graph(X, 3, True)
    assert (scaled.tolist(), total.tolist()) == ([6] * size, list(range(8, 8 + size)))
    assert "int64 = multiply" in graph.program.format([])
    assert "broadcast" not in graph.program.op_counts()


def test_unused_ops_go():
    def build(b, x, n, flag):
        op(b, "exp", op(b, "copy", x))
        op(b, "py_multiply", n, n)
        cond(b, flag, lambda: [op(b, "sin", x)], lambda: [x])
        return x

    assert ops_of(build) == {}


@pytest.mark.parametrize(
    ("name", "emit", "error"),
    [
        ("index", lambda b, x, n: op(b, "index", x, n, attrs=[0]), IndexError),
        (
            "py_remainder",
            lambda b, x, n: op(b, "py_remainder", 1, op(b, "subtract", n, 300)),
            ZeroDivisionError,
        ),
        ("narrow", lambda b, x, n: op(b, "narrow", n, attrs=[1]), OverflowError),
    ],
)
def test_an_unused_op_that_may_raise_stays_in_its_branch(name, emit, error):
    def build(b, x, n, flag):
        cond(b, flag, lambda: [emit(b, x, n)], lambda: [None])
        return n

    graph = graph_of(build)
    assert graph.program.op_counts()[name] == 1
    assert graph(X, 300, False) == 300
    with pytest.raises(error):
        graph(X, 300, True)


def test_an_unused_result_of_a_cond_goes():
    def build(b, x, n, flag):
        return cond(b, flag, lambda: [op(b, "sin", x), op(b, "cos", x)], lambda: [x, x])[1]

    assert ops_of(build) == {"cond": 1, "cos": 1}


def test_a_decided_cond_is_replaced_by_its_side_and_folded_further():
    def build(b, x, n, flag):
        (scale,) = cond(b, False, lambda: [op(b, "reduce_sum", x, attrs=[0, 0])], lambda: [4.0])
        return op(b, "multiply", x, op(b, "sqrt", scale))

    assert ops_of(build) == {"multiply": 1}
    np.testing.assert_array_equal(graph_of(build)(X, 0, True), X * 2)


def test_a_failing_fold_waits_for_the_run_that_reaches_it():
    def build(b, x, n, flag):
        (zero,) = cond(b, True, lambda: [0], lambda: [n])
        return cond(b, flag, lambda: [op(b, "py_floor_divide", 1, zero)], lambda: [n])[0]

    assert graph_of(build)(X, 5, False) == 5
    with pytest.raises(ZeroDivisionError):
        graph_of(build)(X, 5, True)


@pytest.mark.parametrize("truth", [True, False])
def test_results_that_only_repeat_the_test_need_no_cond(truth):
    def build(b, x, n, flag):
        return cond(b, flag, lambda: [n, True, False, flag], lambda: [n, False, True, flag])

    assert ops_of(build) == {"invert": 1}
    assert graph_of(build)(X, 7, truth) == (7, truth, not truth, truth)


def test_a_side_knows_its_own_test():
    def build(b, x, n, flag):
        def inner():
            return cond(b, flag, lambda: [op(b, "sin", x)], lambda: [op(b, "cos", x)])

        return cond(b, flag, inner, lambda: [x])

    assert ops_of(build) == {"cond": 1, "sin": 1}


def test_carried_values_that_only_feed_each_other_go():
    def build(b, x, n, flag):
        def body(i, total, p, q):
            return [op(b, "add", total, i), op(b, "sin", q), op(b, "cos", p)]

        return repeat(b, n, body, [0, x, x])[0]

    assert ops_of(build) == {"while": 1, "less": 2, "py_add": 1, "add": 1}
    assert graph_of(build)(X, 5, True) == 10


def test_an_unchanging_carried_value_is_folded_through_nested_loops():
    def build(b, x, n, flag):
        def inner(j, y, scale):
            return [op(b, "multiply", y, op(b, "sqrt", scale)), scale]

        return repeat(b, n, lambda i, y, scale: repeat(b, n, inner, [y, scale]), [x, 4.0])[0]

    assert "sqrt" not in ops_of(build)
    np.testing.assert_array_equal(graph_of(build)(X, 2, True), X * 16)


def test_a_loop_goes_only_if_it_never_starts():
    def build_with(test):
        def build(b, x, n, flag):
            loop(b, lambda y: test(flag), lambda y: [op(b, "sin", y)], [x])
            return x

        return build

    assert ops_of(build_with(lambda flag: False)) == {}
    assert ops_of(build_with(lambda flag: flag)) == {"while": 1}


def test_a_check_that_turns_out_to_hold_goes():
    def build(b, x, n, flag):
        b.check(cond(b, flag, lambda: [True], lambda: [True])[0], 0, [x])
        return x

    assert ops_of(build) == {}


def test_loads_go_and_their_readers_merge_without_effects():
    def build(b, x, n, flag):
        return op(b, "add", op(b, "exp", op(b, "load", x)), op(b, "exp", op(b, "load", x)))

    assert ops_of(build) == {"exp": 1, "add": 1}


def test_reads_stay_on_their_side_of_a_store():
    def build(b, x, n, flag):
        before = op(b, "reduce_sum", op(b, "load", x), attrs=[0, 0])
        op(b, "store", x, b.constant(10, FLOAT64), n, attrs=[0])
        return before, op(b, "reduce_sum", op(b, "load", x), attrs=[0, 0])

    assert graph_of(build)(X.copy(), 0, True) == (6, 15)


def ops_in_loop(graph):
    (loop_node,) = (node for node in listing.of(graph.program).walk() if node.op == "while")
    return {node.op for node in loop_node.regions[0].walk()}


def test_reads_merge_between_stores_but_not_around_a_loop_that_stores():
    def build(b, x, n, flag):
        def total():
            return op(b, "reduce_sum", op(b, "load", x), attrs=[0, 0])

        def body(i, seen):
            seen = op(b, "add", seen, op(b, "add", total(), total()))
            op(b, "store", x, seen, i, attrs=[0])
            return [seen]

        return repeat(b, n, body, [total()])[0]

    graph = graph_of(build)
    assert graph.program.op_counts()["reduce_sum"] == 2
    assert graph(X.copy(), 2, True) == 18 + 2 * (18 + 2 + 3)


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_loop_that_stores_hoists_only_what_no_store_can_change(is_pinned):
    def build(b, x, n, flag):
        own = op(b, "negative", op(b, "load", x))
        own = op(b, "pin", own) if is_pinned else own

        def body(i, seen):
            part = op(b, "reduce_sum", op(b, "load", own), attrs=[0, 0])
            op(b, "store", own if is_pinned else x, b.constant(10, FLOAT64), i, attrs=[0])
            return [op(b, "add", seen, part)]

        return repeat(b, n, body, [0.0])[0]

    graph = graph_of(build)
    assert ("reduce_sum" in ops_in_loop(graph)) == is_pinned
    assert graph(X.copy(), 2, True) == (-1 if is_pinned else -12)


def test_the_deepest_nesting_compiles():
    def build(b, x, n, flag):
        regions = []
        for level in range(1000):
            regions.append((op(b, "greater", n, level), x, b.new_region()))
            b.enter(regions[-1][-1])
            x = op(b, "add", x, 1.0)
        for test, before, region in reversed(regions):
            b.leave()
            (x,) = b.cond(test, region, [x], b.new_region(), [before])
        return x

    graph = graph_of(build)
    for depth in (0, 500, 1000):
        np.testing.assert_array_equal(graph(X, depth, True), X + depth)


def test_interleaved_matrices_are_computed_apart_and_einsum_needs_no_copy():
    def squares(x, means, w):
        return (np.einsum("kij,nkj->nki", w, np.tanh(x[:, None] - means) * 2) ** 2).sum(2)

    def also_returned(x, means, w):
        gaps = x[:, None] - means
        return gaps, gaps.transpose(1, 0, 2) @ w

    args = [np.random.default_rng(0).normal(size=shape) for shape in ((1000, 9), (8, 9), (8, 9, 9))]
    graph = bw.function(squares).trace(*args)
    assert "float64[8, 1000, 9] = tanh" in str(graph) and "copy" not in graph.ops()
    np.testing.assert_allclose(graph(*args), squares(*args))
    assert "float64[1000, 8, 9] = subtract" in str(bw.function(also_returned).trace(*args))
