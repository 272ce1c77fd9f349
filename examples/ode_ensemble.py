"""Aims a throw in a gusty wind: an ensemble of adaptive ODE solves with an event, under `vmap` and `grad`.

Each throw takes its own steps, and stops where it meets the hillside. All of it is plain NumPy.
"""

import time

import numpy as np

import branchwise as bw

GRAVITY, SPEED, HILL, TARGET = 9.81, 40.0, 0.1, 60.0


def rates(state, drag, wind):
    _, _, vx, vy = state
    airspeed = np.sqrt((vx - wind) ** 2 + vy**2)
    return np.array([vx, vy, -drag * airspeed * (vx - wind), -drag * airspeed * vy - GRAVITY])


def step(state, h, drag, wind):
    """One Bogacki-Shampine step, and an estimate of its error."""
    k1 = rates(state, drag, wind)
    k2 = rates(state + 0.5 * h * k1, drag, wind)
    k3 = rates(state + 0.75 * h * k2, drag, wind)
    following = state + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    k4 = rates(following, drag, wind)
    return following, h * np.sqrt(((-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8) ** 2).sum())


def height(state):
    return state[1] - HILL * state[0]


def throw(angle, drag, wind, tolerance):
    """Return where the ball lands, and how many steps that took."""
    state = np.array([0.0, 2.0, SPEED * np.cos(angle), SPEED * np.sin(angle)])
    h, steps = 0.01, 0
    while height(state) > 1e-9:
        following, error = step(state, h, drag, wind)
        steps += 1
        if error > tolerance:
            h = h / 2
        elif height(following) < -1e-9:  # The event lies within this step, so aim at it.
            h = h * height(state) / (height(state) - height(following))
        else:
            state, h = following, h * 1.2
    # What is left of the way is a straight line. It gives the event's time its derivative.
    return state[0] - state[2] * height(state) / (state[3] - HILL * state[2]), steps


throws = bw.vmap(throw, in_axes=(None, 0, 0, None))


def miss(angle, drags, winds, tolerance):
    return ((throws(angle, drags, winds, tolerance)[0] - TARGET) ** 2).mean()


def main(count=500, tolerance=1e-5):
    rng = np.random.default_rng(0)
    drags, winds = rng.uniform(0.004, 0.012, count), rng.normal(0, 3, count)
    angle = np.float64(0.7)

    start = time.perf_counter()
    first = [throw(angle, drag, wind, tolerance)[0] for drag, wind in zip(drags[:5], winds[:5], strict=True)]
    print(f"Plain NumPy takes {(time.perf_counter() - start) / 5 * 1e3:.1f} ms a throw.")
    places, steps = throws(angle, drags, winds, tolerance)
    np.testing.assert_allclose(places[:5], first, rtol=1e-7)
    print(f"{count} throws take from {steps.min()} to {steps.max()} steps each.")

    miss_and_slope = bw.value_and_grad(miss)
    angle = np.float64(0.3)
    start = time.perf_counter()
    for turn in range(12):
        loss, slope = miss_and_slope(angle, drags, winds, tolerance)
        if turn % 3 == 0:
            print(f"  at {np.degrees(angle):.2f} degrees they miss by {np.sqrt(loss):.2f} m")
        angle = angle - 2e-5 * slope
    print(f"Twelve gradients of the ensemble took {time.perf_counter() - start:.2f} s, tracing included.")

    difference = (
        miss(angle + 1e-4, drags, winds, tolerance) - miss(angle - 1e-4, drags, winds, tolerance)
    ) / 2e-4
    print(f"The best angle is {np.degrees(angle):.2f} degrees. There the slope is {difference:.2f}.")
    return angle, difference


if __name__ == "__main__":
    main()
