"""Effects inside a differentiated function, shared memory, and how much a tape holds."""

import types

import numpy as np
import pytest
from differences import assert_close, numeric_gradient

import branchwise as bw
from branchwise import _engine

X = np.array([0.5, -1.0, 2.0])


def test_effects_off_the_path_happen_once(capsys):
    calls, mean, history = bw.Variable(0), bw.Variable(np.zeros(3)), np.zeros(40)
    state, log = types.SimpleNamespace(last=None), []
    generator, reference = np.random.default_rng(0), np.random.default_rng(0)

    def f(x):
        print("start")
        for t in range(40):
            calls.assign(calls + 1)
            mean.assign(0.5 * mean + x)
            x = x * generator.random() * X
            history[t] = x[0]
        log.append(x.sum())
        state.last = x
        return x.sum()

    second = bw.grad(lambda x: (bw.grad(f)(x) * x).sum())
    for function in (bw.grad(f), bw.grad(f), second):
        expected = np.prod(reference.random(40)) * X**40
        np.testing.assert_allclose(function(X), expected)
        np.testing.assert_allclose([history[-1], log[-1]], [(X * expected)[0], state.last.sum()])
    assert (capsys.readouterr().out, int(calls), len(log)) == ("start\n" * 3, 120, 3)


def test_an_exception_is_raised_as_by_the_function():
    def f(x):
        while x.sum() < 9:
            if x[0] < 0:
                raise ValueError(f"negative: {x[0]}")
            x = x * 2
        return x.sum()

    assert bw.grad(f)(X).tolist() == [8] * 3
    with pytest.raises(ValueError, match=r"negative: -0\.5"):
        bw.grad(f)(-X)


def test_the_function_works_on_its_own_copy_of_a_differentiated_array():
    def f(x):
        x *= x
        return x.sum()

    x = X.copy()
    assert (bw.grad(f)(x).tolist(), x.tolist()) == ((2 * X).tolist(), X.tolist())


INDICES, SCRATCH = np.array([0, 0, 2]), np.zeros(3)


def overwrites_after_use(x, buffer):
    total = (x * buffer).sum()
    buffer[:] = 7
    return total + (x * buffer).prod()


def overwrites_in_a_loop(x, buffer):
    for t in range(40):
        x = np.sin(x * buffer[::-1])
        buffer[t % 3] = 1 + t / 40
    return x.sum()


def overwrites_indices(x, buffer):
    x = x[INDICES] * buffer
    INDICES[:] = INDICES[::-1].copy()
    x = x[INDICES] ** 2
    INDICES[:] = INDICES[::-1].copy()
    return x.sum()


def overwrites_through_a_callback(x, buffer):
    SCRATCH[:] = buffer
    total = (x * SCRATCH).sum()
    bw.callback(lambda: SCRATCH.fill(0), None)
    return total


def overwrites_what_a_branch_chose(x, buffer):
    chosen = buffer if x[0] > 0 else X
    total = (np.sin(x) * chosen).sum()
    buffer += 1
    return total


def stores_a_result_that_it_never_reads(x, buffer):
    total = (x * buffer).sum()
    buffer[:] = x
    return total * total


@pytest.mark.parametrize(
    "function",
    [
        overwrites_after_use,
        overwrites_in_a_loop,
        overwrites_indices,
        overwrites_through_a_callback,
        overwrites_what_a_branch_chose,
        stores_a_result_that_it_never_reads,
    ],
)
def test_a_later_store_does_not_corrupt_a_residual(function):
    buffer, reference = X + 2, X + 2
    assert_close(bw.grad(function)(X, buffer), numeric_gradient(function, (X, reference)))
    function(X, reference)
    assert buffer.tolist() == reference.tolist()


def test_a_store_to_the_differentiated_memory_by_another_road():
    x, variable = X.copy(), bw.Variable(X)

    def f(y, z):
        total = (y * y * z * z).sum()
        x[:] = 0
        variable.assign(x)
        return total

    by_y, by_z = bw.grad(f, (0, 1))(x, variable)
    assert by_y.tolist() == by_z.tolist() == (2 * X**3).tolist()


def test_a_step_between_vjp_and_its_pullback():
    variable = bw.Variable(X)

    @bw.function
    def f(x):
        _, pullback = bw.vjp(lambda y: y * variable, x)
        variable.assign(variable * 2)
        total = pullback(np.ones(3))[0]
        for _ in range(40):
            total = total + pullback(np.ones(3))[0]
            variable.assign(variable * 0)
        return total

    assert f(X).tolist() == (41 * X).tolist()


def reads_back_what_it_stored(x, buffer):
    buffer[0] = x[1]
    return (buffer * x).sum()


def reads_it_back_on_the_next_trip(x, buffer):
    total = 0.0
    for _ in range(40):
        total += buffer[0]
        buffer[0] = x[1]
    return total


def writes_through_an_alias(x, buffer):
    y, z = x * 2, x * 3
    (y if x[0] > 0 else z)[0] = 1
    return (y * z).sum()


@pytest.mark.parametrize(
    "function", [reads_back_what_it_stored, reads_it_back_on_the_next_trip, writes_through_an_alias]
)
def test_a_gradient_passes_through_shared_memory(function):
    assert_close(bw.grad(function)(X, X + 2), numeric_gradient(function, (X, X + 2)))


def test_arguments_that_overlap_are_refused_when_one_is_written():
    def f(x, written, read):
        written[0] = x[0]
        return (x * read).sum()

    memory = np.ones(6)
    assert bw.grad(f)(X, memory[:3], memory[3:]).tolist() == [1] * 3
    with pytest.raises(bw.TraceError, match="shares memory"):
        bw.grad(f)(X, memory[:3], memory[:3])


def test_only_needed_residuals_are_taped_and_no_invariant():
    def f(x, w, xs):
        for t in range(50):
            x = np.tanh(x * np.exp(w) + w.sum() + xs[t] + 1)
        return x.sum()

    large = np.ones(300)  # Smaller residuals go to arrays.
    assert bw.grad(f).trace(large, large, np.ones((50, 300))).ops()["list_record"] == 1


def test_a_tape_grows_linearly_with_the_trips():
    counts = []

    @bw.custom_gradient
    def counted_on_the_way_back(x):
        def gradient(upstream):
            bw.callback(lambda: counts.append(_engine.live_allocations()), None)
            return upstream

        return x, gradient

    def f(x, trips, inner_trips):
        for _ in range(trips):
            for _ in range(inner_trips):
                x = np.sin(x)
        return counted_on_the_way_back(x.sum())

    for trips in (1, 101, 1001):
        bw.grad(f)(np.ones(300), np.int64(trips), np.int64(3))
    assert 300 <= counts[1] - counts[0] <= 700
    assert counts[2] - counts[0] == pytest.approx(10 * (counts[1] - counts[0]), rel=0.05)


ROWS = 1 << 21  # A dense table for each of the lookups below would take minutes.


@pytest.mark.parametrize(
    "lookup",
    [
        lambda table, ids, t: table[ids[t]],
        lambda table, ids, t: table[ids[t : t + 1]],
        lambda table, ids, t: table.T[:, ids[t : t + 1]],
        lambda table, ids, t: table.reshape(-1)[2 * ids[t] : 2 * ids[t] + 2],
        lambda table, ids, t: table[ids[t]] if ids[t] >= 0 else table[0] * 0,
    ],
)
@pytest.mark.parametrize("make", [np.asarray, bw.Variable])
def test_lookups_in_a_loop_add_into_one_table(lookup, make):
    def f(table, ids):
        total = np.float32(0)
        for t in range(ids.size):
            total += lookup(table, ids, t).sum()
        return total

    ids = np.random.default_rng(0).integers(0, ROWS, 50_000)
    gradient = bw.grad(f)(make(np.zeros((ROWS, 2), np.float32)), ids)
    assert np.array_equal(gradient[:, 1], np.bincount(ids, minlength=ROWS))


def test_a_table_that_a_loop_fills_is_not_copied_on_each_trip():
    def f(x, trips):
        table = np.zeros((ROWS, 2), np.float32)
        table[0] = x
        for t in range(trips):
            table[t + 1] = abs(table[t])
        return table[trips].sum()

    assert bw.grad(f)(np.array([-2, 3], np.float32), np.int64(50_000)).tolist() == [-1, 1]
