"""Small programs that between them reach each part of the engine. A builder gives a function and a call."""

import gc

import numpy as np

import branchwise as bw
from branchwise import _engine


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
