"""`Variable`, `TensorArray`, `callback`, `cond` and `while_loop`, in and out of a graph."""

import copy

import numpy as np
import pytest
from oracle import assert_matches, assert_same, check

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])


def test_a_variable_acts_as_an_array_that_only_its_methods_change():
    v = bw.Variable([1, 2], "float32", name="v")
    v += 1
    v[0] = 5
    assert_same((v * 2, np.sum(v), v.T.max(), len(v)), (np.float32([10, 6]), np.float32(8), np.float32(5), 2))
    v.numpy()[0] = 0
    assert copy.deepcopy(v).numpy().tolist() == [5, 3]
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(v)[0] = 1
    with pytest.raises(bw.FeedError, match="'v'"):
        v.assign([1, 2, 3])


def test_variables_are_read_and_written_in_order():
    def build():
        total, steps = bw.Variable(np.zeros(3)), bw.Variable(0)

        def f(x):
            nonlocal total
            before = total * 1
            while steps < x[0] * 2:
                total += x
                steps.assign(steps + 1)
            total[steps % 3] = -1
            return before, total.numpy(), int(steps), total.shape, f"{steps}"

        return f, [(X,), (X * 2,), lambda: steps.assign(0), (X,)]

    assert assert_matches(build).trace_count == 1


def test_variables_as_arguments_share_a_trace():
    first, second = bw.Variable(X), bw.Variable(X * 2)

    @bw.function
    def f(v):
        v -= first.sum()
        return v

    assert (f(second), f(first)) == (second, first)
    assert_same((first.numpy(), second.numpy(), f.trace_count), (X - 2, X * 2 - 2, 1))


def test_a_tensor_array_fills_gaps_and_grows_in_a_loop():
    def f(x, n):
        rows = bw.TensorArray(np.float32, size=2)
        for i in range(n):
            rows = rows.write(2 * i, x * i)
        return rows.stack()[: rows.size() * (n > 0)].sum(), rows.size(), rows.read(n)

    check(f, *((X, np.int64(n)) for n in (3, 1, 0)))


def test_a_tensor_array_of_fixed_size_checks_its_index():
    def f(i):
        return bw.TensorArray("int32", 3, dynamic_size=False).write(i, 7).stack()

    check(f, *((np.int64(i),) for i in (0, 2, 3, -1)))


def test_the_explicit_forms_make_one_op_each():
    def f(x):
        state = bw.while_loop(
            lambda s: s["x"].sum() < 20, lambda s: {"x": s["x"] * 2, "n": s["n"] + 1}, {"x": x, "n": 0}
        )
        return bw.cond(state["n"] > 3, np.add, lambda a, b: a - b, state["x"], bw.constant([1, 2, 3]))

    ops = check(f, (X,), (X * 3,), (X * 30,)).trace(X).ops()
    assert (ops["while"], ops["cond"]) == (1, 1)


def test_a_callback_runs_in_its_branch_on_every_call_and_may_call_back_in():
    def build():
        inner, seen = bw.function(lambda v: v * 2), []

        def positives(v, scale):
            seen.append(float(v[0]))
            return {"count": len(seen), "kept": inner(v[v > 0]) * scale}

        spec = {"kept": bw.TensorSpec((None,), "float32"), "count": bw.TensorSpec((), "int64")}

        def f(x):
            return bw.callback(positives, spec, x + 1, 3) if x[0] > 0 else None

        return f, [(X,), (-X,), (X * 2,)]

    assert assert_matches(build).trace(X).ops()["callback"] == 1


def test_a_callback_that_fails_or_returns_the_wrong_thing():
    def f(fn, x):
        return bw.callback(fn, bw.TensorSpec((3,), "int64"), x)

    g = bw.function(f)
    with pytest.raises(ZeroDivisionError):
        g(lambda v: 1 / 0, X)
    with pytest.raises(bw.FeedError, match="callback's result"):
        g(lambda v: v / 2, X)
    with pytest.raises(ValueError, match="read-only"):
        g(lambda v: v.fill(0), X)
    assert g(np.abs, X).tolist() == [1, 2, 3]
