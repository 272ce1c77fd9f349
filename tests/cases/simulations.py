"""Samplers, simulations and small networks."""

import dataclasses
import random

import numpy as np


def case_metropolis_hastings():
    def f(x, steps, seed):
        rng = np.random.default_rng(seed)
        samples, accepted = [], 0
        for _ in range(steps):
            proposal = x + rng.normal(0, 0.8, size=x.shape)
            if np.log(rng.random()) < 0.5 * (x @ x - proposal @ proposal):
                x = proposal
                accepted += 1
            samples.append(x)
        return np.mean(samples, axis=0), accepted / steps

    return f, [(np.zeros(2), 200, seed) for seed in (0, 0, 1)]


def case_gillespie():
    rng = np.random.default_rng(5)

    def f(counts, end):
        t, times = 0.0, []
        changes = np.array([[-1, 1, 0], [0, -1, 1]])
        while t < end and counts[1] > 0:
            rates = np.array([0.03 * counts[0] * counts[1], 0.5 * counts[1]])
            t += rng.exponential(1 / rates.sum())
            counts += changes[rng.choice(2, p=rates / rates.sum())]
            times.append(t)
        return len(times), times[-1] if times else None

    return f, [(np.array([30, n, 0]), np.float64(3)) for n in (2, 0, 5)]


def case_ising_with_the_global_generator():
    def f(spins, beta):
        np.random.seed(3)
        n = spins.shape[0]
        for _ in range(80):
            i, j = np.random.randint(n), np.random.randint(n)
            around = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
            change = 2 * spins[i, j] * around
            if change <= 0 or np.random.rand() < np.exp(-beta * change):
                spins[i, j] *= -1
        return spins.mean()

    return f, [(np.ones((4, 4), np.int8), np.float64(beta)) for beta in (0.1, 0.6)]


def case_rejection_sampling_with_pythons_generator():
    generator = random.Random(1)

    def f(radius, wanted):
        points, tries = [], 0
        while len(points) < wanted:
            x, y = generator.uniform(-1, 1), generator.uniform(-1, 1)
            tries += 1
            if x * x + y * y <= radius**2:
                points.append([x, y])
        return np.array(points), tries

    return f, [(np.float64(0.7), 4), (np.float64(0.3), 4)]


def case_particle_filter():
    def f(readings, rng):
        particles = rng.standard_normal(20)
        weights = np.ones(20) / 20
        for z in readings:
            particles += rng.normal(scale=0.3, size=len(particles))
            weights *= np.exp(-0.5 * (z - particles) ** 2)
            weights /= weights.sum()
            if 1 / np.sum(weights**2) < 10:
                particles = particles[np.searchsorted(np.cumsum(weights), rng.random(20))]
                weights.fill(1 / 20)
        return np.average(particles, weights=weights), rng.integers(10)

    return f, [(np.linspace(0, 3, 6), np.random.default_rng(seed)) for seed in (0, 1)]


def case_game_of_life_until_still():
    def f(board):
        for generation in range(50):
            shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
            around = sum(np.roll(board, shift, (0, 1)) for shift in shifts)
            following = ((around == 3) | (board == 1) & (around == 2)).astype(board.dtype)
            if (following == board).all():
                print(f"still after {generation} generations, {board.sum()} alive")
                break
            board = following
        else:
            print("still moving")
        return board

    return f, [(np.random.default_rng(seed).integers(0, 2, (6, 6)),) for seed in range(4)]


@dataclasses.dataclass
class Bodies:
    position: np.ndarray
    velocity: np.ndarray
    bounces: int = 0

    @property
    def energy(self):
        return 0.5 * (self.velocity**2).sum()


def case_bouncing_bodies():
    def f(bodies, steps):
        for _ in range(steps):
            bodies.velocity[:, 1] -= 0.1
            bodies.position += 0.1 * bodies.velocity
            below = bodies.position[:, 1] < 0
            if below.any():
                bodies.velocity[below, 1] *= -0.9
                bodies.position[below, 1] = 0
                bodies.bounces += int(below.sum())
        return bodies.energy

    return f, [(Bodies(np.array([[0.0, 1.0], [1.0, 0.2]]), np.zeros((2, 2))), n) for n in (60, np.int64(9))]


def case_mandelbrot():
    def f(xs, ys):
        out = np.zeros((len(ys), len(xs)), np.int32)
        for row, y in enumerate(ys):
            for column, x in enumerate(xs):
                a = b = 0.0
                n = 0
                while a * a + b * b <= 4 and n < 30:
                    a, b = a * a - b * b + x, 2 * a * b + y
                    n += 1
                out[row, column] = n
        return out

    return f, [(np.linspace(-2, 1, 7), np.linspace(-1, 1, 5))]


def case_attention_with_a_growing_cache():
    def attend(q, keys, values):
        scores = q @ keys.T / np.sqrt(q.shape[-1])
        weights = np.exp(scores - scores.max())
        return weights / weights.sum() @ values

    def f(x, params, limit):
        cache, outputs = None, []
        while len(outputs) < limit and np.abs(x).max() > 0.05:
            k, v = x @ params["k"], x @ params["v"]
            if cache is None:
                cache = {"k": k[None], "v": v[None]}
            else:
                cache = {"k": np.vstack([cache["k"], k]), "v": np.vstack([cache["v"], v])}
            x = np.tanh(attend(x @ params["q"], cache["k"], cache["v"]))
            outputs.append(x)
        return outputs, cache

    rng = np.random.default_rng(6)
    params = {name: rng.standard_normal((4, 4)) for name in "qkv"}
    return f, [(rng.standard_normal(4), params, np.int64(n)) for n in (5, 0, 1)]


def case_minibatch_training_with_early_stopping():
    class Model:
        def __init__(self):
            self.w = np.zeros(3)
            self.losses = []
            self.epochs = 0

        def fit(self, x, y, rng):
            best, waited = np.inf, 0
            while waited < 2 and self.epochs < 40:
                order = rng.permutation(len(x))
                for start in range(0, len(x), 8):
                    batch = order[start : start + 8]
                    self.w -= 0.2 * x[batch].T @ (x[batch] @ self.w - y[batch]) / len(batch)
                loss = np.mean((x @ self.w - y) ** 2)
                self.losses.append(loss)
                self.epochs += 1
                best, waited = (loss, 0) if loss < best - 1e-3 else (best, waited + 1)
            return self.w, self.epochs

    rng = np.random.default_rng(7)
    x = rng.standard_normal((20, 3))
    return Model().fit, [(x, x @ np.array(w), np.random.default_rng(0)) for w in ([1.0, 2, 3], [0.0, 1, 0])]


def case_bandit():
    def f(payoffs, rng):
        pulls, totals = np.zeros(len(payoffs), int), np.zeros(len(payoffs))
        for t in range(1, 60):
            if rng.random() < 0.1 or t <= len(payoffs):
                arm = rng.integers(len(payoffs))
            else:
                arm = np.argmax(totals / np.maximum(pulls, 1))
            pulls[arm] += 1
            totals[arm] += rng.binomial(1, payoffs[arm])
        return pulls, totals

    return f, [(np.array([0.2, 0.8, 0.5]), np.random.default_rng(seed)) for seed in (0, 1)]


def case_convolution_and_pooling_by_hand():
    def f(image, kernel):
        kh, kw = kernel.shape
        padded = np.pad(image, ((kh // 2,) * 2, (kw // 2,) * 2))
        out = np.empty_like(image)
        for i, j in np.ndindex(*image.shape):
            out[i, j] = max(np.sum(padded[i : i + kh, j : j + kw] * kernel), 0)
        return out.reshape(image.shape[0] // 2, 2, -1, 2).max(axis=(1, 3))

    rng = np.random.default_rng(8)
    return f, [
        (rng.standard_normal((6, 4)).astype(np.float32), rng.standard_normal((3, 3)).astype(np.float32))
    ]
