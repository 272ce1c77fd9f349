"""`vmap`: its arguments and results, its errors and effects, and which way it takes."""

import collections
import dataclasses
import importlib
import pathlib

import numpy as np
import pytest
from oracle import assert_same
from tiers import assert_tiers_agree, needs_compiler

import branchwise as bw

rng = np.random.default_rng(0)
W = rng.normal(size=(24, 24)) / 5
ROWS = rng.normal(size=(5, 24))
Pair = collections.namedtuple("Pair", "left right")


def stacked(function, *arrays):
    return np.stack([function(*items) for items in zip(*arrays, strict=True)])


def ops_of(function, *args):
    return bw.function(function).trace(*args).ops()


def settle(x):
    while np.abs(x).max() > 0.2:
        x = 0.6 * np.sin(x @ W)
    return x


# ---- Arguments and results ----


def test_axes_are_nests_like_the_arguments_and_the_result():
    @dataclasses.dataclass
    class Layer:
        w: object
        b: object

    def f(layer, pair, options, *, scale):
        y = (pair.left @ layer.w + layer.b) * scale
        return {"y": y if options["keep"] else -y, "rest": [pair.right, layer.w[0], None, 2]}

    mapped = bw.vmap(f, [Layer(None, -1), Pair(0, 0), None], {"rest": [0, None, 0, 0], "y": -1})
    got = mapped(Layer(W, ROWS.T), Pair(ROWS, np.arange(5)), {"keep": True}, scale=np.arange(5.0))
    y = (ROWS @ W + ROWS) * np.arange(5.0)[:, None]
    assert_same(got, {"y": y.T, "rest": [np.arange(5), W[0], None, np.full(5, 2)]})
    assert got["y"].flags.c_contiguous


def test_an_argument_may_be_absent():
    @bw.function
    def f(xs, has_bias):
        return bw.vmap(lambda x, bias: x if bias is None else x + bias)(xs, xs if has_bias else None)

    assert_same((f(ROWS, np.True_), f(ROWS, np.False_)), (2 * ROWS, ROWS))


def test_results_are_new_arrays():
    first, second, shared = bw.vmap(lambda x: (x, x, W))(ROWS)
    assert not any(np.shares_memory(first, other) for other in (ROWS, second))
    shared[0] = 0
    assert_same(shared[1], W)


def test_axis_size_counts_the_items():
    assert_same(bw.vmap(lambda x: x + 1, None, axis_size=3)(W), np.stack([W + 1] * 3))
    repeated = bw.function(lambda n: bw.vmap(lambda: 1.5, axis_size=int(n))())
    assert_same(repeated(np.int64(2)), np.full(2, 1.5))
    with pytest.raises(ValueError, match="negative"):
        repeated(np.int64(-2))


@pytest.mark.parametrize("function", [settle, lambda x: np.tanh(x @ W).reshape(-1, 4)[np.argmax(x) % 6]])
def test_one_graph_serves_any_number_of_items(function):
    mapped = bw.function(lambda xs: bw.vmap(function)(xs), signature=[bw.TensorSpec((None, 24), np.float64)])
    for count in (5, 1):
        assert_same(mapped(ROWS[:count]), stacked(function, ROWS[:count]))
    assert mapped(ROWS[:0]).shape == bw.vmap(function)(ROWS[:0]).shape == (0, *function(ROWS[0]).shape)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: bw.vmap(3), TypeError, "only a callable"),
        (lambda: bw.vmap(np.sin, 0.5), TypeError, "only ints and None"),
        (lambda: bw.vmap(np.sin, {"x": 0}), TypeError, "an entry for each argument"),
        (lambda: bw.vmap(np.sin, axis_name="batch"), NotImplementedError, "axis_name"),
        (lambda: bw.vmap(np.sin, None)(ROWS), ValueError, "an array to map"),
        (lambda: bw.vmap(np.sin, 2)(ROWS), ValueError, "has 2 axes"),
        (lambda: bw.vmap(np.sin)(1.0), ValueError, "has 0 axes"),
        (lambda: bw.vmap(np.sin)("text"), TypeError, "is no plain array"),
        (lambda: bw.vmap(np.sin, (0, 0))(ROWS), ValueError, "a tuple of 2, but it is a tuple of 1"),
        (lambda: bw.vmap(np.sin, ((0,),))(ROWS), ValueError, "it is no nest"),
        (lambda: bw.vmap(np.add)(ROWS, W), ValueError, r"5 for `args\[0\]`, and 24 for `args\[1\]`"),
        (lambda: bw.vmap(np.sin, axis_size=4)(ROWS), ValueError, "inconsistent sizes"),
        (lambda: bw.vmap(np.sin, 0, 2)(ROWS), ValueError, "along axis 2"),
        (lambda: bw.vmap(np.sin, 0, None)(ROWS), ValueError, "differs between the items"),
        (lambda: bw.vmap(lambda x: "text")(ROWS), bw.TraceError, "cannot stack `result`"),
        (lambda: bw.vmap(lambda x: x[x > 0])(ROWS), ValueError, "must have the same shape"),
        (lambda: bw.vmap(lambda x: x @ W[:3])(ROWS), ValueError, "size 3 is different from 24"),
    ],
)
def test_bad_calls_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_items_decide_what_is_absent_and_which_dtype_is_stacked():
    def f(x):
        return (np.float32(x) if x > 1 else 0.1), (x * W[0] if x > -5 else None)

    mapped = bw.function(lambda xs: bw.vmap(f)(xs), absent="omit")
    for xs in np.array([[2.0, 3], [0, 1], [0, 2]]):
        assert_same(mapped(xs), tuple(map(np.stack, zip(*map(f, xs), strict=True))))
    assert mapped(np.array([-7.0, -8]))[1] is None
    with pytest.raises(ValueError, match=r"`result\[1\]` is absent"):
        mapped(np.array([-7.0, 8]))


# ---- Errors and effects ----


def test_the_first_items_error_wins_whichever_op_meets_one_first():
    def f(x, k):
        y = np.tanh(x @ W) + W[k]
        if y[0] > 50:
            raise KeyError(float(y[0]))
        return np.linalg.cholesky(np.eye(2) * (x[0] + 9))[0, 0] * y[k - 3]

    mapped = bw.vmap(f)
    assert_same(mapped(ROWS, np.arange(5)), stacked(f, ROWS, np.arange(5)))
    with pytest.raises(IndexError, match="index -26 is out of bounds for axis 0 with size 24"):
        mapped(ROWS, np.array([0, -23, 99, 0, 0]))
    with pytest.raises(np.linalg.LinAlgError):
        mapped(ROWS - 20, np.array([0, 99, 0, 0, 0]))


def test_an_item_that_has_failed_goes_no_further():
    def f(x, n):
        if n == 0 or x[0] == 0:
            raise ValueError("nothing to grow")
        x = x * (1 / int(n))
        while np.abs(x).max() < 9:  # Endless for zeros.
            x = 3 * x + 0 * (x @ W)
        return x

    for xs, n in (ROWS * [[1], [0], [1], [1], [1]], 1), (ROWS, 0):
        with pytest.raises(ValueError, match="nothing to grow"):
            bw.vmap(f, (0, None))(xs, np.int64(n))


def test_an_index_that_all_items_share_fails_on_the_items_axis():
    with pytest.raises(IndexError, match="index 30 is out of bounds for axis 0 with size 24"):
        bw.vmap(lambda x, k: (x @ W)[k], (0, None))(ROWS, np.int64(30))


def test_an_except_around_the_call_sees_the_error():
    def checked(x):
        if x[0] > 5:
            raise ValueError
        return x[x > -99]

    @bw.function
    def f(xs):
        try:
            return bw.vmap(checked)(xs).sum()
        except ValueError:
            return xs[0, 0]

    assert_same(f(ROWS), ROWS.sum())
    assert_same(f(ROWS * 100), ROWS[0, 0] * 100)


def test_effects_come_in_the_loops_order(capsys):
    def run(xs, transform):
        calls, total, last = [], np.zeros(24), np.zeros(2)

        def f(x):
            nonlocal total
            x[0] += total[0]
            total = total + x
            last[:] = x[:2]
            calls.append(x[1])
            print(round(float(x[0]), 3))
            return last

        return transform(f)(xs), total, np.stack(calls)

    mine, theirs = ROWS.copy(), ROWS.copy()
    want = run(theirs, lambda f: lambda xs: stacked(f, xs)), capsys.readouterr().out
    assert_same((bw.function(run)(mine, bw.vmap), capsys.readouterr().out), want)
    assert_same(mine, theirs)


def test_draws_keep_their_order_and_what_follows_them_is_batched():
    generator = np.random.default_rng(1)

    def f(x):
        return np.tanh((x + generator.normal(size=24) * generator.random()) @ W)

    state, want = generator.bit_generator.state, stacked(f, ROWS)
    generator.bit_generator.state = state
    mapped = bw.vmap(f)
    assert_same(mapped(ROWS), want)
    assert "float64[5, 24] = matmul" in str(mapped.trace(ROWS))


# ---- Gradients ----


@pytest.mark.parametrize(
    "side", [np.log, np.sqrt, np.arcsin, lambda x: 1 / x, lambda x: x**-0.5, lambda x: np.exp(1 / x) * x]
)
def test_a_side_that_is_not_taken_leaves_no_nan_in_two_orders_of_gradients(side):
    def f(x, a):
        return side(x * a) if 0 < x < 1 else x * x * a

    def total(xs, a):
        return np.sin(bw.vmap(f, (0, None))(xs, a)).sum()

    def looped(xs, a):
        return sum(np.sin(f(x, a)) for x in xs)

    def of_gradient(function):
        return lambda xs, a: (bw.grad(function)(xs, a) ** 2).sum()

    args = np.array([0.0, 0.5, -1, 1, 2]), np.float64(1)
    for mine, theirs in (total, looped), (of_gradient(total), of_gradient(looped)):
        got = bw.grad(mine, (0, 1))(*args)
        assert np.isfinite(got[0]).all()
        assert_same(got, bw.grad(theirs, (0, 1))(*args))


def test_a_custom_gradient_holds_inside_and_outside():
    @bw.custom_gradient
    def layer(x, w):
        y = np.tanh(x @ w)
        return y, lambda g: (2 * w @ (g * y), np.outer(x, g))

    def loss(w, x):
        return (layer(np.sin(x), w) ** 2).sum()

    want = stacked(lambda x: bw.grad(loss)(W, x), ROWS)
    inside = bw.vmap(bw.grad(loss), (None, 0))
    assert_same(inside(W, ROWS), want)
    assert "while" not in inside.trace(W, ROWS).ops()
    outside = bw.grad(lambda w: bw.vmap(loss, (None, 0))(w, ROWS).sum())
    assert_same(outside(W), want.sum(0))
    assert "while" not in outside.trace(W).ops()


@pytest.mark.parametrize("position", [lambda y: 3, np.argmax], ids=["batched", "item by item"])
def test_a_custom_jvp_holds_around_a_batch_in_both_modes(position):
    @bw.custom_jvp
    def rounded(y, scale):
        return np.round(y) * scale

    rounded.defjvp(lambda args, ways: (rounded(*args), ways[0] * args[0][position(args[0])] + ways[1]))

    def total(transform):
        return lambda w, scale: np.sin(transform(lambda x: rounded(x @ w, scale))(ROWS)).sum()

    mine, theirs = total(bw.vmap), total(lambda f: lambda xs: stacked(f, xs))
    args, ways = (W, np.float64(2)), (W.T, np.float64(1))
    assert_same(bw.grad(mine, (0, 1))(*args), bw.grad(theirs, (0, 1))(*args))
    assert_same(bw.jvp(mine, args, ways), bw.jvp(theirs, args, ways))


@pytest.mark.parametrize(("xs", "w"), [(ROWS, W), (ROWS[:, 0], W[0, 0])], ids=["compacted", "item by item"])
def test_a_checkpoint_inside_a_batch_is_replayed(xs, w):
    def shrink(x, w):
        while np.abs(x).max() > 0.01:
            x = 0.5 * np.sin(np.dot(x, w))
        return np.sum(x)

    def gradient(function):
        return bw.grad(lambda w: bw.vmap(function, (0, None))(xs, w).sum())

    plain, marked = gradient(shrink), gradient(bw.checkpoint(shrink))
    assert_same(marked(w), plain(w))
    assert marked.trace(w).ops()["sin"] > plain.trace(w).ops()["sin"]
    assert_same(bw.vmap(bw.grad(bw.checkpoint(shrink), 1), (0, None))(xs, w).sum(0), plain(w))


# ---- The ways ----


def test_a_loop_that_all_items_share_stays_one_with_its_tapes():
    def loss(w, x, steps):
        for _ in range(steps):
            x = np.tanh(x @ w) if steps > 1 else -x
        return x.sum() if x[0] > 0 else x[1]

    each = bw.grad(loss)
    mapped = bw.vmap(each, (None, 0, None))
    assert mapped.trace(W, ROWS, np.int64(3)).ops()["while"] == 2
    for steps in map(np.int64, (0, 1, 3)):
        assert_same(mapped(W, ROWS, steps), stacked(lambda x, n=steps: each(W, x, n), ROWS))


def test_heavy_loops_compact_and_light_ones_stay_scalar():
    assert "nonzero" in ops_of(bw.vmap(settle), ROWS)
    light = ops_of(bw.vmap(collatz), np.arange(1, 9))
    assert (light["while"], "nonzero" in light) == (2, False)


def test_a_sum_over_each_items_matrix_is_fused():
    xs = rng.normal(size=(8, 64, 32))
    mapped = bw.vmap(lambda x: ((x * x).sum(), np.sin(x).max()))
    assert_same(mapped(xs), ((xs * xs).sum((1, 2)), np.sin(xs).max((1, 2))))
    assert mapped.trace(xs).ops()["reduce_sum"] == 2


def test_a_loop_that_touches_little_of_a_large_array_does_not_copy_it():
    def f(x, steps):
        log = np.zeros(10_000)
        for step in range(steps):
            x = np.tanh(x @ W)
            if x[0] > 0:
                log[step] = x[1]
        return log

    mapped = bw.vmap(f, (0, None))
    assert_same(mapped(ROWS, np.int64(4)), stacked(lambda x: f(x, 4), ROWS))
    assert not {"where", "scatter"} & set(mapped.trace(ROWS, np.int64(4)).ops())


def collatz(n):
    count = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        count += 1
    return count


def test_recursion_inside_and_around():
    def depth(n):
        return 0 if n < 2 else 1 + depth(n // 2)

    def halve(xs, n):
        return xs if n == 0 else bw.vmap(lambda x: halve(x[None] / 2, n - 1)[0])(xs)

    assert_same(bw.vmap(depth)(np.array([1, 9, 70])), np.array([0, 3, 6]))
    assert_same(bw.function(halve)(ROWS, np.int64(3)), ROWS / 8)


@needs_compiler
def test_both_tiers_agree():
    def f(xs, ns):
        return bw.vmap(settle)(xs), bw.vmap(collatz)(ns)

    assert_tiers_agree(f, [(ROWS, np.arange(1, 40))])


def test_a_graph_with_a_replay_is_saved(tmp_path):
    bw.save(bw.vmap(lambda x, k: settle(x) + W[k]).trace(ROWS, np.arange(5)), tmp_path / "graph")
    loaded = bw.load(tmp_path / "graph")
    assert_same(loaded(ROWS, np.arange(5)), stacked(settle, ROWS) + W[:5])
    with pytest.raises(IndexError, match="index 24 "):
        loaded(ROWS, np.arange(22, 27))


def test_the_example_finds_the_best_angle(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[2] / "examples")
    example = importlib.import_module("ode_ensemble")
    angle, slope = example.main(count=8, tolerance=1e-3)
    assert 15 < np.degrees(angle) < 25
    assert abs(slope) < 0.5


def test_a_kink_on_a_side_that_an_item_does_not_take_spoils_no_second_derivative():
    def f(x):
        return np.cos(np.sqrt(x)) if x > 0 else x * x

    def total(function):
        return lambda xs: bw.vmap(function)(xs).sum()

    xs = np.array([0.0, -2.0])
    assert bw.hessian(total(f))(xs).tolist() == [[2, 0], [0, 2]]
    assert bw.grad(total(bw.grad(f)))(xs).tolist() == [2, 2]
    assert bw.jvp(bw.vmap(bw.grad(f)), (xs,), (np.ones(2),))[1].tolist() == [2, 2]
