"""`bw.checkpoint` changes the memory that a gradient takes, and nothing else."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
from differences import assert_close, check_gradients

import branchwise as bw

X = np.array([0.5, -0.8, 1.1])


def shrink(x, w):
    while np.abs(x).max() > 0.2:
        x = 0.6 * np.sin(x @ w) if x[0] > 0 else x * 0.5
    return x


def test_nested_and_in_loops_to_second_order():
    inner = bw.checkpoint(shrink)

    @bw.checkpoint
    def outer(x, w, n):
        for _ in range(n):
            x = x + 3 * inner(x, w)
        return x

    def loss(x, w, n):
        for _ in range(n):
            x = np.cos(outer(x, w, n))
        return (inner(x, w) ** 2).sum()

    check_gradients(loss, X, np.outer(X, X[::-1]) / 2 + 0.3, np.int64(3))


@pytest.mark.parametrize(("prevent_cse", "sines"), [(True, 4), (False, 2)])
def test_it_is_computed_again(prevent_cse, sines):
    block = bw.checkpoint(lambda x: np.sin(np.sin(x)) ** 2, prevent_cse=prevent_cse)
    assert bw.value_and_grad(lambda x: block(x).sum()).trace(X).ops()["sin"] == sines


def test_a_custom_gradient_keeps_its_rule():
    @bw.custom_gradient
    def steep(x):
        return x * x, lambda upstream: upstream * np.sin(x)

    def f(x):
        return bw.checkpoint(lambda y: steep(y) ** 2)(x)

    assert_close(bw.grad(f)(0.5), 2 * 0.25 * np.sin(0.5))
    assert_close(bw.grad(bw.grad(f))(0.5), 2 * np.sin(0.5) ** 2 + 2 * 0.25 * np.cos(0.5))


def test_inner_loops_over_large_arrays_to_second_order():
    def f(x, n):
        u, v = np.resize(x, 70), np.ones(70)
        for step in range(n):
            for _ in range(n + step):
                v[1:] = np.sin(u[:-1] * x[0]) + 0.1 * u[1:]
                u, v = v, u
        return u @ v / 70

    check_gradients(bw.checkpoint(f), X, np.int64(5))


def test_a_replay_sees_the_strides_of_a_view_that_a_branch_chose():
    def chosen(x, spare, n):
        u, v = x * 1.5, spare[::-1]
        if n > 1:
            u[0] = x[1]
        else:
            u, v = (v, u) if n else (u, v)
            v[:] = bw.checkpoint(np.sin)(v)
        return np.sin(u @ v)

    def overwritten(x, n):
        u, v, w = x * 1.5, x * 2, np.full(3, 0.4)
        u = w[::-1] if n > 0 else u
        for _ in range(n + 1):
            w[:] = np.sin(w * x[0])
            v[:] = u * x[0]
        return np.sin(u @ v)

    xs, ns = np.stack([X, np.cos(X)]), np.arange(2)
    check_gradients(lambda xs, ns: bw.vmap(chosen)(xs, np.sin(xs), ns).sum(), xs, ns, orders=1)
    check_gradients(
        lambda xs, ns: bw.vmap(bw.grad(bw.checkpoint(overwritten)))(xs, ns).sum(), xs, ns, orders=1
    )


def test_a_kink_is_seen_across_its_edge():
    assert np.isnan(bw.grad(lambda x: np.cos(bw.checkpoint(np.sqrt)(x)))(0.0))


@pytest.mark.parametrize("prints", [False, True])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_effects_happen_once(make, prints, capsys):
    def run(wrap):
        generator, history, calls = make(0), np.zeros(50), bw.Variable(0)

        def walk(x):
            x = x * generator.random()
            for t in range(50):
                if generator.random() < 0.7:
                    x = np.sin(x * generator.uniform(1, 2))
                history[t] = x[0]
                calls.assign(calls + 1)
                if prints:
                    print(t)
            return x

        def loss(x, n):
            for _ in range(n):
                x = wrap(walk)(x) * generator.random() + x
            return x.sum()

        gradient = bw.grad(loss)(X, np.int64(2))
        return gradient, history, int(calls), generator.random(), capsys.readouterr().out

    got, expected = run(bw.checkpoint), run(lambda f: f)
    assert_close(got[0], expected[0], 1e-12)
    np.testing.assert_equal(got[1:], expected[1:])


def test_a_callback_that_changes_what_it_reads():
    scale = np.ones(3)

    def f(x):
        y = np.sin(x * scale)
        bw.callback(lambda: scale.fill(2), None)
        return (y * scale).sum()

    assert_close(bw.grad(bw.checkpoint(f))(X), 2 * np.cos(X))


def test_its_arguments_are_honoured_or_raise():
    def f(x, mode):
        return x * x if mode == "square" else x

    assert bw.grad(bw.checkpoint(f, static_argnums=1))(3.0, "square") == 6
    assert bw.checkpoint(f, static_argnames="mode")(3.0, mode="same") == 3
    with pytest.raises(ValueError, match="static_argnums"):
        bw.checkpoint(f, static_argnums=(2,))(3.0, "square")
    with pytest.raises(TypeError, match="kind"):
        bw.checkpoint(f, static_argnames=["kind"])
    with pytest.raises(NotImplementedError, match="policy"):
        bw.checkpoint(f, policy=lambda *_: True)
    with pytest.raises(TypeError, match="callable"):
        bw.checkpoint(3)


PEAKS = """
import numpy as np
import branchwise as bw

rng = np.random.default_rng(0)


def peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024


def swapped(x, spare, n):
    u, v = spare, x.copy()
    for _ in range(n):
        v[1:] = 0.5 * u[1:] * u[:-1] + 0.1
        u, v = v, u
    return u.sum()


def noisy(x, spare, n):
    while n > 0:
        x = x * rng.random(len(x)) + 1
        n -= 1
    return x.sum()


def filled(x, spare, n):
    table = np.ones(10 * n)
    for t in range(1, len(table)):
        table[t] = 0.5 * table[t - 1] ** 2 * x[0]
    return table.sum()


def nested(x, spare, n):
    for _ in range(n // 5000 + 1):
        for _ in range(n // 2):
            x = np.sin(x)
    return x.sum()


def batched(x, spare, n):
    return bw.vmap(nested, (0, None, 0))(x.reshape(2, -1), spare, np.array([n, n // 2])).sum()


for function in (*map(bw.checkpoint, (swapped, noisy, filled, nested, batched)), swapped):
    gradient = bw.grad(function)
    gradient(np.ones(1000), np.ones(1000), np.int64(2))
    before = peak()
    gradient(np.ones(1000), np.ones(1000), np.int64(5000))
    print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.skipif("san" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer holds freed memory")
def test_a_loop_needs_the_root_of_its_tape(tmp_path):
    script = tmp_path / "peaks.py"
    script.write_text(PEAKS)
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    *checkpointed, plain = map(int, output.split())
    state = 8 * 1000
    assert max(checkpointed) < 12 * 5000**0.5 * state
    assert plain > 4000 * state
