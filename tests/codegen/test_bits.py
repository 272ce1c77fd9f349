"""Native code gives the VM's bits, errors and lines. Each compile takes a while, so functions are wide."""

import gc
import itertools
import os

import numpy as np
import pytest
from oracle import load_cases
from tiers import assert_tiers_agree, needs_compiler, run_on

import branchwise as bw
from branchwise import _engine

pytestmark = needs_compiler

CASES = {name: build for name, build in load_cases().items() if ".case_" in name}
EVERY = 1 if os.environ.get("BRANCHWISE_NATIVE") == "always" else 30

INTEGERS = [0, 1, -1, 2, -7, 63, 64, 255, 2**31, 2**53 + 1, 2**61 + 3, -(2**62) - 3, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, -2.5, 7.0, 1e-40, 1e30, np.inf, -np.inf, np.nan]


def values(dtype, *shape, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 3).astype(dtype)


def layouts(x):
    return [x, np.asfortranarray(x), np.flip(np.flip(x).copy()), np.repeat(x, 2, axis=-1)[..., ::2]]


@pytest.mark.parametrize("name", list(CASES)[::EVERY])
def test_whole_programs(name):
    assert run_on("always", *CASES[name]()) == run_on("0", *CASES[name]())


def test_python_integers_with_their_errors():
    operations = [
        *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a // b),
        *(lambda a, b: a % b, lambda a, b: a << b, lambda a, b: a >> b, lambda a, b: -a),
        *(lambda a, b: abs(a), lambda a, b: 3 * a + 1, lambda a, b: a + -5, lambda a, b: a // 8 + a % 7),
        *(lambda a, b: int(a / b), lambda a, b: int(np.uint8(1) + a), lambda a, b: int(np.uint64(a))),
        lambda a, b: a // 2 if b % 2 == 0 else 3 * a + 1,  # Both sides are computed, but only one may raise.
    ]

    def apply(which, a, b):
        result = 0
        for number, operation in enumerate(operations):
            if which == number:
                result = operation(int(a), int(b))
        return result

    triples = itertools.product(range(len(operations)), INTEGERS, INTEGERS)
    outcomes = assert_tiers_agree(apply, [tuple(map(np.int64, triple)) for triple in triples])
    assert {"IntegerLimitError", "ZeroDivisionError", "ValueError"} <= {outcome[0] for outcome in outcomes}


def test_only_true_counters_go_unchecked():
    def f(start, restarts, n):
        total, near = 0, 2**63 - 3
        for i in range(n):
            total = int(start) if restarts and i == 1 else total + 1
            near += 1 - restarts.item()
        return total, near, 7

    calls = [(np.int64(2**63 - 2), np.bool_(restarts), np.int64(n)) for restarts in (0, 1) for n in (2, 5)]
    outcomes = assert_tiers_agree(f, calls)
    assert [outcome[0] for outcome in outcomes[1::2]] == ["IntegerLimitError"] * 2


FLOAT_OPS = """add subtract multiply divide maximum minimum fmax copysign less equal isnan isinf negative
absolute sign sqrt floor exp log tanh sin power float_power remainder arctan2 log1p""".split()
INTEGER_OPS = """add multiply floor_divide remainder maximum left_shift right_shift bitwise_xor less negative
absolute invert""".split()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint32])
def test_ops_on_scalars_and_on_arrays(dtype):
    is_float = np.dtype(dtype).kind == "f"
    ufuncs = [getattr(np, name) for name in (FLOAT_OPS if is_float else INTEGER_OPS)]

    def apply(a, b):
        results = [ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs]
        return results, a.astype(np.int16), a.astype(np.float32), a.astype(bool)

    edges = np.array(FLOATS if is_float else INTEGERS).astype(dtype)
    pairs = list(itertools.product(edges, edges))
    assert_tiers_agree(lambda i, a, b: (apply(a[i], b[i]), apply(a[1:], b[1:])), [
        (np.int64(i), *np.array(pairs).T.copy()) for i in range(len(pairs))
    ])  # fmt: skip


ELEMENTARY = """exp2 expm1 log2 log10 log1p cbrt cos tan arcsin arccos arctan sinh cosh arcsinh arccosh
arctanh power arctan2 logaddexp""".split()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_in_fused_loops(dtype):
    ufuncs = [getattr(np, name) for name in ELEMENTARY]

    def apply(a, b):
        return [ufunc(*(a * (i + 1), b)[: ufunc.nin]) - b for i, ufunc in enumerate(ufuncs)]

    edges = np.array(list(itertools.product(FLOATS, FLOATS)), dtype).T
    assert_tiers_agree(apply, [tuple(np.hstack([edges, values(dtype, 2, 157) / 20]))])


def rows_and_masks(x, y, row, mask):
    shifted = np.exp(x - x.max(axis=-1, keepdims=True))
    centred = y - y.mean(axis=-1, keepdims=True)
    positive = (x > 0) & ~mask
    return (
        shifted / shifted.sum(axis=-1, keepdims=True),
        centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-3) * row,
        (np.where(positive, x * row, np.tanh(y)) + positive, positive),
        ((x * y).sum(), np.abs(x - y).max(), (x + 1).prod(axis=-1), (x < y).any(axis=-1), y.min(axis=-1)),
        (x.astype(np.int32) * 3 + mask).sum(axis=-1),
    )


@pytest.mark.parametrize(
    ("dtype", "shape"), [(np.float32, (5, 3)), (np.float64, (2, 3, 21)), (np.float32, (70, 1100))]
)
def test_fused_groups_in_any_layout(dtype, shape):
    x, y, row = values(dtype, *shape), values(dtype, *shape, seed=1), values(dtype, shape[-1], seed=2)
    mask = values(np.uint8, *shape, seed=3).view(bool)  # Any byte but zero is true.
    spoilt = x.copy()
    spoilt.flat[[1, -1]] = np.nan, np.inf
    calls = [(laid_out, y, row, mask) for laid_out in [*layouts(x), spoilt, np.broadcast_to(row, shape)]]
    assert_tiers_agree(rows_and_masks, calls, copies=False)


@pytest.mark.parametrize("shape", [(3, 900, 3), (70, 3, 1100), (2000, 5, 2)])
def test_groups_that_reduce_outer_axes(shape):
    def columns(x, row):
        e = np.exp(x - row)
        return e, e.sum(axis=0), (x * row).sum(axis=1), np.abs(x).max(axis=(0, 1)), (x > row).sum(axis=0)

    x, row = values(np.float32, *shape), values(np.float32, shape[-1], seed=1)
    assert_tiers_agree(columns, [(laid_out, row) for laid_out in layouts(x)], copies=False)


def test_a_loop_of_products_views_and_updates_leaks_nothing():
    def f(xs, w, steps):
        state, seen = np.zeros(xs.shape[1], xs.dtype), xs.copy()
        for t in range(steps):
            before = seen
            state = np.tanh(xs[t] @ w + w.T @ state + (xs.T @ xs)[t % 2]) / (1 + state @ state)
            seen[t] = state[::-1] + before[t - 1]
            seen[1:-1, 1:-1] = 0.25 * (seen[:-2, 1:-1] + seen[2:, 1:-1])
            seen[t, -t] += xs[-1 - t, 0]
        return state, seen

    xs, w = values(np.float32, 9, 19), values(np.float32, 19, 19, seed=1)
    calls = [(x, m, np.int64(n)) for x in layouts(xs) for m in layouts(w) for n in (0, 9, 10)]
    live = _engine.live_allocations()
    outcomes = assert_tiers_agree(f, calls, copies=False)
    assert outcomes[2][0] == "IndexError"
    gc.collect()
    assert _engine.live_allocations() <= live


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 3), (np.float32, 45), (np.float64, 101)])
def test_long_loops_of_products_see_each_matrix_as_it_is(dtype, size):
    def f(w, x):
        for _ in range(x.argmax() + 3):
            m = w * x[0]
            for _ in range(x.argmax() + 10):
                x = np.tanh(x @ m + m @ x + w.T @ x + x @ x)
        for i in range(x.argmax() + 20):
            x = np.tanh(w @ x)
            w[i % size, 0] += 1
        return x

    w, x = values(dtype, size, size) / size, values(dtype, size, seed=1)
    assert_tiers_agree(f, [(w, x), (np.asfortranarray(w), x)])


def test_a_long_chain_of_large_ops_gets_kernels_alone():
    def f(x):
        for _ in tuple(range(60)):
            x = np.sort(np.tanh(x * 3) + x[::-1], axis=0)
        return x

    assert_tiers_agree(f, [(values(np.float32, 40, 300),)])


def test_gradients():
    def loss(w, x):
        hidden = np.maximum(x @ w, 0)
        while hidden.max() > 1:
            hidden = np.sqrt(hidden) * 0.5
        return np.log(np.exp(hidden).sum(axis=-1)).mean()

    calls = [(values(np.float32, 7, 11), values(np.float32, 5, 7, seed=1))]
    assert_tiers_agree(lambda w, x: bw.value_and_grad(loss)(w, x), calls)


def test_element_writes_respect_other_holders():
    def f(x, n):
        mine, snapshots = x.copy(), []
        for i in range(n):
            mine[i] = x[i - 1] + 1
            if mine[i] > 2:
                snapshots.append(mine.copy())
                x[i] = -mine[i]
            mine[0] += 1
        return mine, snapshots

    x = np.arange(6.0)
    frozen = x.copy()
    frozen.flags.writeable = False
    assert_tiers_agree(f, [(x, np.int64(n)) for n in (0, 6, 7)])
    assert assert_tiers_agree(f, [(frozen, np.int64(n)) for n in (6, 0)], copies=False)[0][0] == "ValueError"


def test_each_failed_allocation_is_a_memory_error():
    @bw.function
    def f(x, w):
        while x.sum() < 100:
            x = np.abs(x @ w) + x * 2
        return x

    x, w = np.ones(12), values(np.float64, 12, 12)
    assert f.trace(x, w).compile()
    expected, live = f(x, w), _engine.live_allocations()
    for nth in itertools.count(1):
        _engine.fail_nth_allocation(nth)
        try:
            np.testing.assert_array_equal(f(x, w), expected)
            break
        except MemoryError:
            pass
        finally:
            left = _engine.fail_nth_allocation(0)
    assert left > 0
    assert _engine.live_allocations() <= live


def test_groups_within_attention():
    def f(q, k, v):
        scores = np.tanh(q @ k.mT * 0.1)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True) @ v

    calls = [[values(np.float32, 3, n, 8, seed=seed) for seed in range(3)] for n in (75, 301)]
    assert "attention {" in str(bw.function(f).trace(*calls[0]))
    assert_tiers_agree(f, calls)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_groups_that_bypass_the_caches(dtype):
    def f(x, row):
        shifted = x * 2 + row
        overwritten = np.tanh(np.roll(x, 1) - 1)
        return shifted, shifted > 0, np.exp(shifted), overwritten

    columns = 2051  # Only some rows are aligned.
    rows = (17 << 20) // (columns * np.dtype(dtype).itemsize)
    assert_tiers_agree(f, [(values(dtype, rows, columns), values(dtype, columns))], copies=False)


def test_slices_between_run_time_bounds():
    def f(x, start, stop):
        y = x.copy()
        if len(y[1, start:stop]) == 2:
            y[1, start:stop] = x[0, :2]
        return x[start:stop], x[1:, start:], x[:stop:3, start::2], y

    bounds = [np.int64(bound) for bound in (0, 1, 3, 7, 8, -1, -7, -8, 2**63 - 1, -(2**63))]
    assert_tiers_agree(f, [(values(np.float64, 7, 7), start, stop) for start in bounds for stop in bounds])
