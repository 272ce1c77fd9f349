"""Small programs that between them reach each part of the engine. A builder gives a function and a call."""

import gc
import os
import random

import numpy as np

import branchwise as bw
from branchwise import _engine

# Whether to add the programs that take longer than the default suite can spare.
IS_THOROUGH = float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1")) > 1


def sample(*shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def branches_and_loops():
    def f(x, n):
        total = 0
        while total < n:
            x = np.tanh(x * 2 + 1) if x.sum() > 0 else x - x.mean(axis=0)
            total += 1
        return x, total

    return f, (sample(3, 4), np.int64(3))


def lists():
    def f(x, n):
        rows, grown = [x], x
        for i in range(n):
            rows.append(rows[-1] + i)
            grown = np.concatenate([grown, x])
        rows[n - 1] = x
        return np.stack(rows[1:]), grown, rows

    return f, (sample(2), np.int64(9))


def recursion():
    def f(x, n):
        return [x] if n == 0 else [*f(x[::-1] * 2, n - 1), x + n]

    return f, (sample(2), np.int64(40))


def indexing():
    def f(x, picks):
        y = x.copy()
        y[picks] = x[::-1][:2]
        y[1:] = y[:-1]
        return y[y > 0], np.sort(y, axis=0), np.argsort(y), np.cumsum(y), y.T.reshape(-1)

    return f, (sample(40, 3), np.array([2, 0]))


def linear_algebra():
    def f(x):
        return np.linalg.solve(x, x), np.linalg.svd(x)[1], np.linalg.eigh(x.T @ x)[0], np.linalg.det(x)

    return f, (sample(3, 3),)


def attention():
    def f(x):
        x = bw.nn.layer_norm(x, x[0, 0], x[0, 1])
        return bw.nn.attention(x, x, x)

    return f, (sample(2, 20, 16, dtype=np.float32),)


def products_in_a_loop():
    def f(xs, w, symmetric):
        state = xs[0]
        for x in xs:
            state = np.tanh(x @ w + w @ state + symmetric @ state)
        return state

    w = sample(70, 70) / 70
    return f, (sample(8, 70), w, w + w.T)


def gradients():
    def loss(w, n):
        for _ in range(n):
            w = np.tanh(w @ w) if w[0, 0] > 0 else -w
        return w.sum()

    return lambda w, n: bw.grad(loss)(w, n), (sample(2, 2), np.int64(3))


def callbacks():
    def f(x):
        return bw.callback(np.cumsum, bw.TensorSpec((None,), "float64"), x * 2) + 1

    return f, (sample(3),)


def many_arguments():
    def f(items):
        return {f"item {at}": item * at for at, item in enumerate(items)}

    return f, ([*sample(17, 2), 0.5, sample(2).astype(">f8")],)


def feeds():
    def f(x, ids):
        return x[ids] * 2

    signature = [bw.TensorSpec((None, 2), "float32"), bw.TensorSpec((None,), "int64")]
    return bw.function(f, signature=signature), ([[1, 2], [3, 4]], np.array([1.0, 0.0]))


def packed_weights():
    weights = bw.Variable(sample(256, 256, dtype=np.float32) / 256)

    def f(x):
        return np.maximum(x @ weights + 1, 0)

    return f, (sample(5, 256, dtype=np.float32),)


def fourier_transforms():
    def f(x):
        return np.fft.irfft2(np.fft.rfft2(x)), np.linalg.eigvals(x[:, :4].reshape(-1, 2, 2)[:2] + 1j)

    return f, (sample(131, 6),)


def containers():
    def f(numbers):
        groups, seen = {}, set()
        for number in numbers.tolist():
            groups.setdefault((number % 3, 0.5), []).append(number)
            seen.add(number * 7)
        seen -= {7, 14}
        return groups, seen.copy(), sorted(groups.pop((0, 0.5)))

    return f, (np.arange(40),)


def draws():
    def f(x, seed):
        rng, legacy, python = (
            np.random.default_rng(seed),
            np.random.RandomState(seed),
            random.Random(int(seed)),
        )
        total = 0.0
        for rate in x:
            total += rng.gamma(abs(rate)) + legacy.normal() + python.random()
        return total, rng.normal(x), rng.choice(50, 4, replace=False), python.sample(range(9), 3)

    return f, (sample(3), np.int64(1))


def other_kernels():
    def f(x):
        filtered = np.convolve(x, x[:5]), np.histogram(x, 4)[0], np.add.reduceat(x, [0, 7]), np.median(x)
        return filtered, np.spacing(x[:, None] * x), x[x > 0].sum(), np.packbits(x > 0)

    return f, (sample(30),)


def caught_errors():
    def f(x, picks):
        total = x[0]
        for pick in picks:
            try:
                total = total + x[pick]
            except IndexError:
                total = -total
        return total

    return f, (sample(3, 2), np.array([1, 7, 2]))


def loop_nests():
    def f(x):
        out, counts = np.zeros_like(x), np.zeros(4, np.int64)
        for i in range(len(x)):
            row = x[i, : i + 1] * 2
            for j in range(i + 1):
                out[i, j] = row[j] - row[j // 2] + row @ row
            counts[i % 4] += 1
        return out, counts

    return f, (sample(150, 150),)


def batches():
    def settle(row, pick, w):
        while row @ row > 1:
            row = np.tanh(row @ w) / 2 if row[pick] > 0 else row / 2
        return row

    def f(x, picks, w):
        return bw.vmap(settle, (0, 0, None))(x, picks, w)

    return f, (sample(9, 24), np.arange(9), sample(24, 24))


def tangents():
    def swing(x, n):
        x, path = x.copy(), []
        for i in range(n):
            x[i % 2] = abs(x[0] * x[1]) if x[0] > 0 else np.sin(x[1])
            path.append(x * 2)
        return np.stack(path)

    return lambda x, n: bw.jacfwd(swing)(x, n), (sample(2), np.int64(3))


def recomputed_gradients():
    def power(x, n):
        return x if n == 0 else x * power(np.cos(x), n - 1)

    def loss(x, n):
        x = x.copy()
        for i in range(n):
            x[i % 2] *= bw.checkpoint(np.linalg.norm)(x)
        return power(x, n).sum()

    return lambda x, n: bw.grad(loss)(x, n), (sample(2), np.int64(3))


BUILDERS = [
    branches_and_loops,
    lists,
    recursion,
    indexing,
    linear_algebra,
    fourier_transforms,
    attention,
    products_in_a_loop,
    gradients,
    callbacks,
    many_arguments,
    feeds,
    packed_weights,
]
if IS_THOROUGH:
    BUILDERS += [containers, draws, other_kernels, caught_errors, loop_nests]
    BUILDERS += [batches, tangents, recomputed_gradients]


def decorated(builder):
    function, args = builder()
    return function if hasattr(function, "trace") else bw.function(function), args


def expected_from(builder):
    function, args = builder()
    with bw.eager():
        return function(*args)


def settled_allocations():
    """Count the engine's blocks once no garbage holds any."""
    gc.collect()
    return _engine.live_allocations()
