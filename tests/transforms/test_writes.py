"""Gradients through writes to arrays that have several names, through containers and through recursion."""

import numpy as np
import pytest
from differences import assert_close, numeric_gradient, weighted_sum, with_any_sizes
from in_place import PROGRAMS

import branchwise as bw

X, SPARE = np.array([0.5, -0.8, 1.1, 0.3, -0.4, 0.9]), np.array([0.7, 0.2, -0.6, 1.0, 0.4, -0.3])
SEVEN = np.int64(7)


def check(gradient, function, n):
    written, expected = SPARE.copy(), SPARE.copy()
    assert_close(gradient(X, written, n), numeric_gradient(function, (X, SPARE, n)))
    function(X.copy(), expected, n)
    assert_close(written, expected, 1e-12)


@pytest.mark.parametrize("name", PROGRAMS)
def test_two_orders_match_differences(name):
    gradient = bw.grad(PROGRAMS[name])
    for n in (0, 1, 7):
        check(gradient, PROGRAMS[name], np.int64(n))

    def of_gradient(x, spare, n):
        return weighted_sum(gradient(x, spare, n))

    check(bw.grad(of_gradient), of_gradient, SEVEN)


@pytest.mark.parametrize("name", PROGRAMS)
def test_in_a_checkpoint_and_at_any_size(name):
    gradient = bw.grad(bw.checkpoint(PROGRAMS[name]))
    check(with_any_sizes(gradient, (X, SPARE, SEVEN)), PROGRAMS[name], SEVEN)


def test_a_variable_that_is_differentiated_and_written():
    weight = bw.Variable(X)

    def f(_):
        weight.assign(np.sin(weight) * weight[::-1])
        return (weight**2).sum()

    assert_close(bw.grad(f)(weight), numeric_gradient(lambda x: ((np.sin(x) * x[::-1]) ** 2).sum(), (X,)))
    assert_close(weight.numpy(), np.sin(X) * X[::-1])


def test_each_sweep_over_one_run_sees_the_writes():
    def f(x, spare):
        spare[1:] = x[:-1] * spare[:-1]
        return np.sin(spare), spare[2] * spare[3]

    whole, single = bw.jacobian(f)(X, SPARE.copy())
    assert_close(whole, np.diag(np.cos(X * SPARE)[:-1] * SPARE[:-1], -1))
    assert_close(single, numeric_gradient(lambda x, spare: f(x, spare)[1], (X, SPARE)))


@pytest.mark.parametrize("name", ["through_a_reshape_of_an_argument", "swapped_with_an_argument"])
def test_a_strided_argument(name):
    def strided(x, spare, n):
        return PROGRAMS[name](x, np.repeat(spare, 2)[::-2], n)

    gradient = bw.grad(PROGRAMS[name])(X, np.repeat(SPARE, 2)[::-2], SEVEN)
    assert_close(gradient, numeric_gradient(strided, (X, SPARE, SEVEN)))


@pytest.mark.parametrize(
    "name", ["through_slices_of_an_argument", "iterated_after_the_writes", "swapped_with_an_argument"]
)
def test_a_view_that_was_read_before_the_gradient_began(name):
    def on_a_row(x, table, n):
        return table.sum(), bw.grad(PROGRAMS[name])(x, table[1], n)

    gradient = bw.function(on_a_row)(X, np.stack([X, SPARE]), SEVEN)[1]
    assert_close(gradient, numeric_gradient(PROGRAMS[name], (X, SPARE, SEVEN)))


def test_a_kink_is_followed_through_memory_and_through_calls():
    def stored(x, spare):
        spare[:] = np.sqrt(x)
        return np.cos(spare).sum()

    def returned(x, n):
        def root(k):
            return np.sqrt(x) if k == 0 else root(k - 1)

        return np.cos(root(n)).sum()

    x = np.array([0.0, 4.0])
    for gradient in (bw.grad(stored)(x, np.ones(2)), bw.grad(returned)(x, SEVEN)):
        np.testing.assert_allclose(gradient, [np.nan, -np.sin(2) / 4])


def test_memory_that_a_callback_may_change_is_refused():
    scratch = np.zeros(6)

    def f(x):
        scratch[:] = x
        bw.callback(lambda: scratch.fill(0), None)
        return (scratch * x).sum()

    with pytest.raises(
        bw.TraceError, match=r"a callback or a host call may change too.*\n.*scratch\[:\] = x"
    ):
        bw.grad(f)(X)


def test_a_deep_recursion():
    def power(x, k):
        return x if k == 1 else x * power(x, k - 1)

    assert bw.grad(power)(1.0, np.int64(500)) == 500
    with pytest.raises(RecursionError):
        bw.grad(power)(1.0, np.int64(0))


SIZE = 1 << 21  # Copying or clearing so many elements on each trip would take minutes.


def in_an_argument(x, spare):
    inner = spare[1:]
    for t in range(20_000):
        inner[t + 1] = abs(inner[t] + x)
    return spare[20_001]


def in_nested_loops(x, spare):
    table = np.zeros((SIZE // 2, 2))
    for t in range(20_000):
        total = 0.0
        for k in range(t % 2 + 1):
            total += abs(table.T[k][t] + x) if k == 0 else 0.0
        table[t + 1, 0] = total
    return table[20_000, 0]


def in_one_of_two(x, spare):
    now, other = spare, np.zeros(SIZE - 1)
    for t in range(20_000):
        other[t + 1] = abs(now[t] + x)
        now, other = other, now
    return now[20_000]


@pytest.mark.parametrize("function", [in_an_argument, in_nested_loops, in_one_of_two])
def test_a_write_of_one_element_costs_one_element(function):
    assert bw.grad(function)(1.0, np.zeros(SIZE)) == 20_000
