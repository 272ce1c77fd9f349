"""The program and the model behind this folder's files of format version 1, which are never rewritten."""

import collections

import numpy as np

import branchwise as bw

Result = collections.namedtuple("Result", "value trail status")


class DivergedError(ArithmeticError):
    pass


def program():
    weights, calls = np.array([[0.5, 0.25], [-0.25, 0.5]], np.float32), bw.Variable(0)

    def settle(x, want_trail, *, floor=0.1):
        calls.assign(calls + 1)
        trail = [x]
        while np.abs(x).max() > floor:
            if np.abs(x).max() > 100:
                raise DivergedError(f"{x.max():.0f} after {len(trail)} steps")
            x = np.tanh(x @ weights) * 0.9
            trail.append(x)
        status = "moved" if len(trail) > 1 else "still"
        return Result(x, np.stack(trail) if want_trail else None, status), {"calls": int(calls)}

    return bw.function(settle, signature=[bw.TensorSpec((None, 2), "float32"), bw.TensorSpec((), bool)])


def model():
    bw.set_random_seed(0)
    layers = bw.layers
    made = bw.Sequential([layers.Input((3,)), layers.Dense(4, "tanh"), layers.Dropout(0.3), layers.Dense(1)])
    made.compile(bw.optimizers.Adam(0.01), "mse")
    return made


def train(model, epochs):
    x = np.random.default_rng(0).standard_normal((20, 3))
    return model.fit(x, x.sum(axis=1, keepdims=True), batch_size=8, epochs=epochs, verbose=0)
