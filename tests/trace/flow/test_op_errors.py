"""An `except` catches the error of an op, wherever that is."""

import contextlib

import numpy as np
import pytest
from oracle import check

import branchwise as bw

GOOD, BAD = np.array([[2.0, 1.0], [1.0, 2.0]]), np.array([[1.0, 1.5], [1.5, 1.0]])
SINGULAR = np.ones((2, 2))
X = np.array([3.0, -1.0, 4.0])


def jittered(cov, most):
    jitter = 1e-3
    while True:
        try:
            return np.linalg.cholesky(cov + jitter * np.eye(len(cov))), jitter
        except np.linalg.LinAlgError:
            if jitter > most:
                raise
            jitter *= 10


def test_a_loop_tries_again_and_the_last_failure_gets_out():
    f = check(jittered, (GOOD, np.float64(5)), (BAD, np.float64(5)), (BAD, np.float64(0.05)))
    assert f.trace_count == 1
    assert "callback" not in f.trace(BAD, np.float64(5)).ops()


FAILING = {
    "inverse": lambda x, n: np.linalg.inv(np.outer(x, x) + np.eye(3) * (n < 2)),
    "gather": lambda x, n: x[np.array([0, 2]) + n],
    "empty minimum": lambda x, n: x[x > 2 * n].min(),
    "empty argmax": lambda x, n: x[n:].argmax(),
    "negative size": lambda x, n: np.ones(1 - n).sum(),
    "reshape": lambda x, n: x[: 3 - n].reshape(3, 1),
    "broadcast": lambda x, n: x[: 3 - n] + x,
    "product": lambda x, n: x[: 3 - n] @ x,
    "integer power": lambda x, n: np.arange(3) ** (1 - n),
    "int of NaN": lambda x, n: int(np.sqrt(1.0 - n)),
    "int of infinity": lambda x, n: int(np.exp(800.0 * n)),
    "narrowing": lambda x, n: np.int8(1) + 100 * int(n),
    "list item": lambda x, n: [v for v in x if v > 0][int(n)],
    "svd": lambda x, n: np.linalg.svd(np.diag(np.sqrt(x + 1 - n)))[1],
}


@pytest.mark.parametrize("name", FAILING)
@pytest.mark.parametrize("kind", [Exception, ValueError, LookupError])
def test_each_kind_of_error_is_caught_or_passes(name, kind):
    def f(x, n):
        try:
            return FAILING[name](x, n), ""
        except kind as error:
            return None, f"{type(error).__name__}: {error}"

    check(f, *((X, np.int64(n)) for n in (0, 1, 3)))


def test_writes_before_the_error_stay_and_the_failed_one_does_nothing():
    def f(x, rows):
        own, misses = np.zeros(3), 0
        for row in rows:
            try:
                x[0] += 1
                own[row] = x[:2]
                x[row] = -1
            except IndexError:
                misses += 1
            else:
                own *= 2
            finally:
                print(misses)
        return own, misses

    check(f, (X, np.array([[0, 1], [2, 3], [-1, 0], [-4, 0]])))


def test_the_nearest_clause_that_fits_takes_it():
    def f(a, at):
        try:
            try:
                return np.linalg.inv(a)[at].sum()
            except IndexError:
                return np.float64(-1)
        except np.linalg.LinAlgError:
            return np.float64(-2)

    check(f, *((a, np.array([at])) for a in (GOOD, SINGULAR) for at in (1, 2)))


def test_a_context_manager_swallows_it():
    def f(a):
        with contextlib.suppress(np.linalg.LinAlgError):
            a = np.linalg.inv(a)
        return a

    check(f, (GOOD,), (SINGULAR,))


def test_an_integer_beyond_64_bits_is_not_caught():
    @bw.function
    def f(x):
        try:
            return int(x) * 4
        except OverflowError:
            return 0

    assert f(np.float64(np.inf)) == 0
    for large in (2.0**62, 1e30):
        with pytest.raises(bw.TraceError, match="64 bits"):
            f(np.float64(large))


def test_the_gradient_is_that_of_the_way_taken():
    def loss(a):
        try:
            return np.linalg.inv(a).sum()
        except np.linalg.LinAlgError:
            return (a**2).sum()

    slope = bw.grad(loss)
    np.testing.assert_allclose(slope(GOOD), np.full((2, 2), -1 / 9))
    np.testing.assert_allclose(slope(SINGULAR), 2 * SINGULAR)


def test_it_is_saved(tmp_path):
    bw.save(bw.function(jittered).trace(BAD, np.float64(5)), tmp_path / "graph")
    loaded = bw.load(tmp_path / "graph")
    np.testing.assert_allclose(loaded(BAD, np.float64(5))[0], jittered(BAD, 5)[0])
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        loaded(BAD, np.float64(0.05))


def test_a_block_with_too_many_failing_ops_refuses_only_the_run_that_needs_a_late_one():
    @bw.function
    def f(x, picks):
        try:
            return sum(
                [x[picks + shift].sum() for shift in list(map(str, range(170))) for shift in [int(shift)]]
            )
        except IndexError:
            return np.float64(-1)

    x = np.ones(200)
    assert f(x, np.array([0])) == 170
    assert f(x, np.array([190])) == -1
    with pytest.raises(bw.TraceError, match="raised IndexError inside this block"):
        f(x, np.array([35]))


def test_the_text_of_a_tested_index_is_the_runs():
    def f(x, at):
        try:
            return str(x[at])
        except IndexError as error:
            return f"{error} {error!r} {error.args[0]}"

    check(f, (X, np.int64(1)), (X, np.int64(5)))


def test_a_clause_sees_what_was_assigned_where_the_block_would_have_returned():
    def fails_before_its_return(x, j):
        seen = 0.0
        try:
            if j > 0:
                seen = 3 * x[2]
                x[np.array([j])]
                return -1.0
        except IndexError:
            return seen
        return 7.0

    def returns_or_raises(x, j):
        seen = 0.0
        try:
            x[np.array([j])]
            seen = x[1]
            if j == 1:
                return 2.0
            raise IndexError
        except IndexError:
            return seen

    for function in (fails_before_its_return, returns_or_raises):
        staged = bw.function(function)
        for j in np.array([0, 1, 5]):
            assert staged(X, j) == function(X, j)


def test_an_error_that_a_clause_cannot_get_is_a_refusal_also_before_a_moved_test():
    def f(j):
        m, v = np.eye(3), np.zeros(3)
        try:
            m[np.array([j])]
            v = m[0].imag  # It is read-only, so the clause cannot take either array.
            m[j] = 0
        except IndexError:
            v[1] = 1

    with pytest.raises(bw.TraceError, match="cannot run the block's cleanup"):
        bw.function(f)(np.int64(4))
