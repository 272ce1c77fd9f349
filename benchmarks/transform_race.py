"""Time derivatives, batches and spectral code beside JAX.

    python benchmarks/transform_race.py [--only hmc] [--scale 1.3] [--needs 2] [--skewed]

A workload takes an array module, a module of transforms and a scale, and returns a function and its
arguments. Loops are plain Python for branchwise and `lax` forms for JAX. The exit status is 1 if one fails or
differs, if one is below 0.8 of JAX's speed, or if the geometric mean is below `--needs`.
"""

import argparse
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

import branchwise as bw

jax.config.update("jax_enable_x64", True)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def repeat(transforms, steps, body, state):
    if transforms is jax:
        return jax.lax.fori_loop(0, steps, lambda _, s: body(s), state)
    for _ in range(steps):
        state = body(state)
    return state


def mixture(xp, transforms, scale):
    """The gradient of a Gaussian mixture's likelihood, with full covariances."""
    special = jax.scipy.special if transforms is jax else scipy.special

    def loss(weights, means, factors, x):
        diagonals = xp.diagonal(factors, axis1=1, axis2=2)
        roots = xp.tril(factors, -1) + xp.exp(diagonals)[:, :, None] * xp.eye(x.shape[1])
        whitened = xp.einsum("kij,nkj->nki", roots, x[:, None] - means)
        scores = weights + diagonals.sum(1) - 0.5 * (whitened**2).sum(2)
        return special.logsumexp(scores, axis=1).sum() - len(x) * special.logsumexp(weights)

    return transforms.grad(loss, (0, 1, 2)), (
        normal(25),
        normal(25, 20),
        0.1 * normal(25, 20, 20),
        normal(int(1000 * scale), 20),
    )


def counts(xp, transforms, scale):
    """The Hessian of a negative-binomial regression."""
    gammaln = (jax.scipy.special if transforms is jax else scipy.special).gammaln

    def loss(p, x, y):
        r, mean = xp.exp(p[0]), xp.exp(x @ p[1:])
        return -(
            gammaln(y + r) - gammaln(r) + r * xp.log(r / (r + mean)) + y * xp.log(mean / (r + mean))
        ).sum()

    n = int(4000 * scale)
    return transforms.hessian(loss), (0.1 * normal(13), normal(n, 12), np.floor(3 * np.abs(normal(n))))


def hmc(xp, transforms, scale):
    """Leapfrog steps of 16 chains on a logistic regression."""

    def energy(w, x, y):
        return xp.logaddexp(0, -y * (x @ w)).sum() + 0.5 * (w * w).sum()

    def chain(w, p, x, y):
        def leap(state):
            p = state[1] - 0.01 * transforms.grad(energy)(state[0], x, y)
            return state[0] + 0.01 * p, p

        return repeat(transforms, 200, leap, (w, p))[0]

    n = int(200 * scale)
    return transforms.vmap(chain, (0, 0, None, None)), (
        normal(16, 10),
        normal(16, 10)[::-1].copy(),
        normal(n, 10),
        np.sign(normal(n)),
    )


def pinn(xp, transforms, scale):
    """The gradient of a residual that holds a network's second derivative at each point."""

    def u(params, t):
        return xp.tanh(xp.tanh(t * params[0]) @ params[1]) @ params[2]

    def loss(params, ts):
        curvature = transforms.vmap(transforms.grad(transforms.grad(u, 1), 1), (None, 0))(params, ts)
        return ((curvature + xp.sin(ts)) ** 2).mean()

    return transforms.grad(loss), (
        (normal(32), normal(32, 32) / 6, normal(32) / 6),
        np.linspace(0, 3, int(256 * scale)),
    )


def clipped(xp, transforms, scale):
    """Per-example gradients, each clipped, then summed."""

    def loss(params, x, y):
        return (xp.tanh(x @ params[0]) @ params[1] - y) ** 2

    def step(params, xs, ys):
        first, second = transforms.vmap(transforms.grad(loss), (None, 0, 0))(params, xs, ys)
        factor = 1 / xp.maximum(1, xp.sqrt((first**2).sum((1, 2)) + (second**2).sum(1)))
        return xp.tensordot(factor, first, 1), factor @ second

    n = int(128 * scale)
    return step, ((normal(64, 64) / 8, normal(64) / 8), normal(n, 64), normal(n))


def ensemble(xp, transforms, scale):
    """Van der Pol oscillators, each with its own adaptive steps."""

    def attempt(mu, h, x, v):
        a = mu * (1 - x * x) * v - x
        x1, v1 = x + h * v, v + h * a
        a1 = mu * (1 - x1 * x1) * v1 - x1
        return 0.5 * h * (abs(v1 - v) + abs(a1 - a)), x + 0.5 * h * (v + v1), v + 0.5 * h * (a + a1)

    def plain(mu):
        t, h, x, v = 0.0, 0.01, 2.0, 0.0
        while t < 10:
            h = min(h, 10 - t)
            error, x1, v1 = attempt(mu, h, x, v)
            if error < 1e-3:
                t, h, x, v = t + h, h * 1.1, x1, v1
            else:
                h *= 0.5
        return x

    def rewritten(mu):
        def step(state):
            t, h, x, v = state
            h = jnp.minimum(h, 10 - t)
            error, x1, v1 = attempt(mu, h, x, v)
            return jax.lax.cond(error < 1e-3, lambda: (t + h, h * 1.1, x1, v1), lambda: (t, h * 0.5, x, v))

        return jax.lax.while_loop(lambda state: state[0] < 10, step, (0.0, 0.01, 2.0, 0.0))[2]

    return transforms.vmap(rewritten if transforms is jax else plain), (
        np.random.default_rng(0).uniform(0.1, 5, int(2000 * scale)),
    )


def tall(xp, transforms, scale):
    """The Jacobian of many residuals in few parameters."""

    def residuals(p, t):
        return p[0] * xp.exp(-p[1] * t) * xp.cos(p[2] * t + p[3])

    return (jax.jacfwd if transforms is jax else transforms.jacobian)(residuals), (
        np.array([1, 0.3, 2, 0.1]),
        np.linspace(0, 9, int(30_000 * scale)),
    )


def inverse(xp, transforms, scale):
    """The gradient through 200 steps of a stencil with two buffers."""

    def plain(start):
        u, w = start.copy(), start.copy()
        for _ in range(200):
            w[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.1 * np.tanh(
                u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
            )
            u, w = w, u
        return (u**2).sum()

    def rewritten(start):
        def step(u):
            return u.at[1:-1, 1:-1].add(
                0.1 * jnp.tanh(u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2])
            )

        return (repeat(jax, 200, step, start) ** 2).sum()

    return transforms.grad(rewritten if transforms is jax else plain), (0.1 * normal(int(100 * scale), 100),)


def burgers(xp, transforms, scale):
    """500 steps of a spectral solver."""
    n = 2 * int(256 * scale)

    def solve(u, k):
        def step(spectrum):
            flux = xp.fft.rfft(xp.fft.irfft(spectrum, n) ** 2)
            return (spectrum - 0.5e-3j * k * flux) * xp.exp(-5e-5 * k * k)

        return xp.fft.irfft(repeat(transforms, 500, step, xp.fft.rfft(u)), n)

    return solve, (np.sin(np.linspace(0, 2 * np.pi, n, endpoint=False)), np.arange(n // 2 + 1.0))


def circuit(xp, transforms, scale):
    """The gradient of a quantum circuit's energy in its angles."""
    qubits = 10

    def energy(angles, state):
        for layer in angles:
            for q in range(qubits):
                c, s = xp.cos(layer[q]), -1j * xp.sin(layer[q])
                zero, one = xp.moveaxis(state.reshape(2**q, 2, -1), 1, 0)
                state = xp.stack([c * zero + s * one, s * zero + c * one], 1).ravel()
            state = state * xp.exp(0.01j * xp.arange(2**qubits))
        return (xp.abs(state) ** 2 * xp.arange(2**qubits)).sum()

    return transforms.grad(energy), (normal(int(4 * scale), qubits), np.exp(1j * normal(2**qubits)) / 32)


def skewed_lengths(count, usual):
    """One item in a hundred takes 100 times the steps of the others."""
    return np.random.default_rng(0).permutation(np.where(np.arange(count) % 100 == 0, 100 * usual, usual))


def run_for(transforms, body):
    """Return a function that applies `body` to a state as often as it is told."""

    def plain(state, steps):
        while steps > 0:
            state, steps = body(state), steps - 1
        return state

    def rewritten(state, steps):
        return jax.lax.while_loop(lambda s: s[1] > 0, lambda s: (body(s[0]), s[1] - 1), (state, steps))[0]

    return rewritten if transforms is jax else plain


def skewed_light(xp, transforms, scale):
    """Damped oscillators, a few of which run far longer."""

    def step(state):
        x, v = state
        v = v - 0.01 * (x + 0.1 * v + x * x * x)
        return x + 0.01 * v, v

    n = int(10_000 * scale)
    return transforms.vmap(run_for(transforms, step)), (
        (normal(n), normal(n)[::-1].copy()),
        skewed_lengths(n, 50),
    )


def skewed_heavy(xp, transforms, scale):
    """A recurrent layer, likewise."""

    def run(w, h, steps):
        return run_for(transforms, lambda h: xp.tanh(h @ w + 0.1))(h, steps)

    n = int(200 * scale)
    return transforms.vmap(run, (None, 0, 0)), (normal(128, 128) / 16, normal(n, 128), skewed_lengths(n, 3))


WORKLOADS = [mixture, counts, hmc, pinn, clipped, ensemble, tall, inverse, burgers, circuit]
SKEWED = [skewed_light, skewed_heavy]


def steady(run):
    deadline = time.perf_counter() + 0.7
    while time.perf_counter() < deadline:
        run()
    laps = []
    for _ in range(9):
        start = time.perf_counter()
        run()
        laps.append(time.perf_counter() - start)
    return statistics.median(laps)


def race(workload, scale):
    """Return JAX's time and ours."""
    f, args = workload(np, bw, scale)
    ours = bw.function(f)
    ours.trace(*args).compile()
    theirs, on_device = jax.jit(workload(jnp, jax, scale)[0]), jax.device_put(args)
    for got, want in zip(jax.tree.leaves(ours(*args)), jax.tree.leaves(theirs(*on_device)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7)
    return steady(lambda: jax.block_until_ready(theirs(*on_device))), steady(lambda: ours(*args))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--needs", type=float, default=0)
    parser.add_argument("--skewed", action="store_true", help="time the skewed batches instead")
    opts = parser.parse_args()
    listed = SKEWED if opts.skewed else WORKLOADS
    chosen = [w for w in listed if not opts.only or w.__name__ in opts.only.split(",")]
    ratios = {}
    for workload in chosen:
        name = workload.__name__
        try:
            theirs, ours = race(workload, opts.scale)
        except (bw.TraceError, AssertionError, AttributeError) as error:
            print(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:160]}", flush=True)
            continue
        ratios[name] = theirs / ours
        print(f"{name}: {ours * 1e3:.2f} ms, JAX {theirs * 1e3:.2f} ms, {ratios[name]:.2f}x", flush=True)
    if not ratios:
        return f"0 of {len(chosen)} run"
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
    print(
        f"{len(ratios)} of {len(chosen)} run; {mean:.2f}x JAX (needs {opts.needs}); "
        f"worst {worst} {ratios[worst]:.2f}x"
    )
    return len(ratios) < len(chosen) or mean < opts.needs or ratios[worst] < 0.8


if __name__ == "__main__":
    sys.exit(main())
