"""Fits the damping of a Van der Pol oscillator by differentiating through an adaptive ODE solver.

The solver is plain NumPy. How many steps it takes, and which it rejects, depends on the parameter.
With matplotlib, the fit is also plotted to a file.
"""

import argparse

import numpy as np

import branchwise as bw

START = np.array([2.0, 0.0])
TIMES = np.linspace(0.25, 10, 40)
TRUE_DAMPING = 1.5


def slope(state, damping):
    position, velocity = state
    return np.array([velocity, damping * (1 - position**2) * velocity - position])


def try_step(state, size, damping):
    """Return a third-order step (Bogacki-Shampine), and an estimate of its error."""
    k1 = slope(state, damping)
    k2 = slope(state + size / 2 * k1, damping)
    k3 = slope(state + size * 3 / 4 * k2, damping)
    following = state + size * (2 * k1 + 3 * k2 + 4 * k3) / 9
    k4 = slope(following, damping)
    return following, size * np.linalg.norm(-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72


@bw.function
def solve(damping, times, tolerance=1e-6):
    """Return the position at each time, and the number of steps that were tried."""
    state, now, size, steps = START, np.float64(0), np.float64(0.1), 0
    positions = []
    for end in times:
        while now < end:
            step = min(size, end - now)
            following, error = try_step(state, step, damping)
            if error <= tolerance:
                state, now = following, now + step
            size = step * np.clip(0.9 * (tolerance / (error + 1e-30)) ** (1 / 3), 0.2, 5)
            steps += 1
        positions.append(state[0])
    return np.array(positions), steps


def misfit(damping, observed):
    positions, steps = solve(damping, TIMES)
    return np.mean((positions - observed) ** 2), steps


def fit(damping, observed):
    for iteration in range(10):
        (loss, steps), gradient = bw.value_and_grad(misfit, has_aux=True)(damping, observed)
        print(f"iteration {iteration}: damping {damping:.4f}, loss {loss:.5f}, {steps} solver steps")
        damping = damping - 0.2 * gradient
    return damping


def plot(path, observed, guess, fitted):
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("matplotlib is not installed, so there is no plot.")
        return
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    times = np.linspace(0.02, TIMES[-1], 500)
    axes.plot(TIMES, observed, "k.", label="observed")
    axes.plot(times, solve(guess, times)[0], "--", label=f"first guess: {guess:.2f}")
    axes.plot(times, solve(fitted, times)[0], label=f"fitted: {fitted:.2f}")
    axes.set(xlabel="time", ylabel="position", title=f"Van der Pol oscillator, damping {TRUE_DAMPING}")
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(path)
    print(f"The plot is in {path}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="solver_fit.png", help="where to write the plot")
    options = parser.parse_args()

    noise = np.random.default_rng(0).normal(0, 0.1, TIMES.size)
    observed = solve(np.float64(TRUE_DAMPING), TIMES)[0] + noise
    guess = np.float64(0.3)
    fitted = fit(guess, observed)
    print(f"Fitted damping: {fitted:.3f} (true: {TRUE_DAMPING})")
    plot(options.plot, observed, guess, fitted)


if __name__ == "__main__":
    main()
