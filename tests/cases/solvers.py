"""Numerical methods as a researcher first writes them."""

import math

import numpy as np


def _spd(n, seed=0):
    m = np.random.default_rng(seed).standard_normal((n, n))
    return m @ m.T + n * np.eye(n)


def case_bisection():
    def f(lo, hi, target):
        def g(x):
            return x**3 - x - target

        if g(lo) * g(hi) > 0:
            raise ValueError(f"no sign change on [{lo:.2f}, {hi:.2f}]")
        for step in range(200):
            mid = (lo + hi) / 2
            if hi - lo < 1e-12:
                return {"root": mid, "steps": step, "status": "converged"}
            if g(lo) * g(mid) <= 0:
                hi = mid
            else:
                lo = mid
        return {"root": mid, "steps": 200, "status": "failed"}

    return f, [tuple(map(np.float64, row)) for row in ((0, 3, 2), (2, 3, -1), (-4, 4, 9))]


def case_gaussian_elimination_with_pivoting():
    def f(a, b):
        a, b = a.copy(), b.copy()
        n = len(b)
        for k in range(n - 1):
            p = k + np.argmax(np.abs(a[k:, k]))
            if p != k:
                a[[k, p]] = a[[p, k]]
                b[k], b[p] = b[p], b[k]
            for i in range(k + 1, n):
                factor = a[i, k] / a[k, k]
                a[i, k:] -= factor * a[k, k:]
                b[i] -= factor * b[k]
        x = np.zeros(n)
        for i in reversed(range(n)):
            x[i] = (b[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
        return x

    rng = np.random.default_rng(1)
    return f, [(rng.standard_normal((n, n)), rng.standard_normal(n)) for n in (4, 4, 40)]


def case_gauss_seidel():
    def f(a, b, tolerance=1e-10):
        x = np.zeros_like(b)
        history = []
        while True:
            previous = x.copy()
            for i in range(len(b)):
                x[i] = (b[i] - np.dot(a[i, :i], x[:i]) - np.dot(a[i, i + 1 :], x[i + 1 :])) / a[i, i]
            history.append(np.linalg.norm(x - previous))
            if history[-1] < tolerance:
                break
        return x, np.array(history)

    return f, [(_spd(5), np.arange(5.0)), (_spd(5, 1), np.ones(5))]


def case_power_iteration():
    def f(a):
        v = np.ones(a.shape[0]) / math.sqrt(a.shape[0])
        estimate = None
        for _ in range(500):
            w = a @ v
            fresh = float(v @ w)
            v = w / np.linalg.norm(w)
            if estimate is not None and math.isclose(fresh, estimate, rel_tol=1e-9):
                break
            estimate = fresh
        return round(estimate), v

    return f, [(_spd(4),), (_spd(4, 3),)]


def case_gradient_descent_with_backtracking():
    def loss(p):
        return 10 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2

    def slope(p):
        return np.array([-40 * p[0] * (p[1] - p[0] ** 2) - 2 * (1 - p[0]), 20 * (p[1] - p[0] ** 2)])

    def f(p, steps):
        path = [p]
        for _ in range(steps):
            g, t = slope(p), 1.0
            while loss(p - t * g) > loss(p) - 0.3 * t * (g @ g):
                t *= 0.5
            p = p - t * g
            path.append(p)
        return np.vstack(path)

    return f, [(np.array([-1.0, 1.0]), np.int64(n)) for n in (12, 0)]


def case_runge_kutta():
    def rhs(state, sigma):
        x, y, z = state
        return np.array([sigma * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def f(state, sigma, dt=0.005, steps=100):
        out = np.empty((steps + 1, 3))
        out[0] = state
        for i in range(steps):
            k1 = rhs(out[i], sigma)
            k2 = rhs(out[i] + dt / 2 * k1, sigma)
            k3 = rhs(out[i] + dt / 2 * k2, sigma)
            k4 = rhs(out[i] + dt * k3, sigma)
            out[i + 1] = out[i] + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return out

    return f, [(np.ones(3), 10.0), (np.array([1.0, 0.0, 5.0]), 10.0)]


def case_heat_equation_with_swapped_buffers():
    def f(u, steps):
        v = u.copy()
        for _ in range(steps):
            v[1:-1] = u[1:-1] + 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
            u, v = v, u
        return u

    return f, [(np.arange(8.0) ** 2, np.int64(n)) for n in (0, 1, 2, 7)]


def case_tridiagonal_solver():
    def f(lower, diagonal, upper, rhs):
        n = len(rhs)
        c, d = [0.0] * n, [0.0] * n
        c[0], d[0] = upper[0] / diagonal[0], rhs[0] / diagonal[0]
        for i in range(1, n):
            pivot = diagonal[i] - lower[i] * c[i - 1]
            c[i], d[i] = upper[i] / pivot, (rhs[i] - lower[i] * d[i - 1]) / pivot
        for i in range(n - 2, -1, -1):
            d[i] -= c[i] * d[i + 1]
        return np.array(d)

    return f, [(np.ones(n), np.full(n, 4.0), np.ones(n), np.arange(float(n))) for n in (5, 60)]


def case_expectation_maximisation():
    def f(x, means):
        weights, variances = np.full(2, 0.5), np.ones(2)
        previous = -np.inf
        for iteration in range(100):
            density = weights * np.exp(-((x[:, None] - means) ** 2) / (2 * variances))
            density /= np.sqrt(2 * np.pi * variances)
            likelihood = np.log(density.sum(axis=1)).sum()
            if abs(likelihood - previous) < 1e-6:
                break
            previous = likelihood
            share = density / density.sum(axis=1, keepdims=True)
            counts = share.sum(axis=0)
            means = share.T @ x / counts
            variances = (share * (x[:, None] - means) ** 2).sum(axis=0) / counts
            weights = counts / len(x)
        return means, variances, iteration

    rng = np.random.default_rng(2)
    x = np.concatenate([rng.normal(-2, 1, 30), rng.normal(3, 0.5, 20)])
    return f, [(x, np.array([-1.0, 1.0])), (x * 2, np.array([0.0, 1.0]))]


def case_sinkhorn():
    def f(cost, epsilon):
        kernel = np.exp(-cost / epsilon)
        a, b = (np.full(n, 1 / n) for n in cost.shape)
        u, error = np.ones_like(a), float("inf")
        while error > 1e-8:
            v = b / (kernel.T @ u)
            u = a / (kernel @ v)
            error = np.max(np.abs(v * (kernel.T @ u) - b))
        return np.einsum("i,ij,j->ij", u, kernel, v)

    return f, [(np.random.default_rng(seed).random((3, 4)), 0.5) for seed in (0, 1)]


def case_orthogonal_matching_pursuit():
    def f(atoms, signal):
        chosen, residual = [], signal
        while np.linalg.norm(residual) > 1e-8 and len(chosen) < atoms.shape[1]:
            chosen.append(int(np.argmax(np.abs(atoms.T @ residual))))
            weights, *_ = np.linalg.lstsq(atoms[:, chosen], signal, rcond=None)
            residual = signal - atoms[:, chosen] @ weights
        return sorted(chosen)

    atoms = np.linalg.qr(np.random.default_rng(3).standard_normal((8, 5)))[0]
    return f, [(atoms, atoms @ np.array(w)) for w in ([0, 2.0, 0, 0, -1], [1.0, 0, 3, 2, 0])]


def case_kalman_filter_with_missing_readings():
    def f(readings):
        x, p = np.zeros(2), np.eye(2)
        move, see = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
        track = []
        for z in readings:
            x, p = move @ x, move @ p @ move.T + 0.01 * np.eye(2)
            if not np.isnan(z):
                gain = p @ see.T @ np.linalg.inv(see @ p @ see.T + 0.5)
                x = x + (gain @ (z - see @ x)).ravel()
                p = (np.eye(2) - gain @ see) @ p
            track.append((x[0], np.trace(p)))
        positions, spreads = np.array(track).T
        return positions, spreads

    return f, [(np.array([1.0, 2.1, np.nan, 3.9, 5.2]),), (np.array([np.nan, 0.0, 0.0, 1.0, np.nan]),)]
