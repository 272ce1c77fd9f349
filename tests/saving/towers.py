"""A model whose equal-shaped layers are not made in the order of their depth, so a swap would load silently.

Run with the release that wrote version 1 of the weights format, this file made `towers_v1.*`.
"""

import pathlib
import pickle

import numpy as np

import branchwise as bw
from branchwise import layers

HERE = pathlib.Path(__file__).parent
X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(6, 2)


def towers(*, shallow_first=True):
    x = layers.Input((2,))
    sides = {}
    for side in ("shallow", "deep") if shallow_first else ("deep", "shallow"):
        start = x if side == "shallow" else layers.Dropout(0.25)(layers.Dense(2, "tanh")(x))
        sides[side] = layers.Dense(2)(layers.Dropout(0.25)(start))
    return bw.Model(x, sides["shallow"] + sides["deep"])


def model(**options):
    made = bw.Sequential([layers.Input((2,)), towers(**options), layers.Dense(1, trainable=False)])
    made.compile(bw.optimizers.Adam(0.05), "mse", metrics=["mae", "accuracy"])
    return made


def train(made):
    made.fit(X, X.sum(axis=1), epochs=2, shuffle=False, verbose=0)
    return made.predict(X, verbose=0)


if __name__ == "__main__":
    first = model()
    before = train(first)
    first.save_weights(HERE / "towers_v1.safetensors")
    (HERE / "towers_v1.pickle").write_bytes(pickle.dumps(first))
    np.save(HERE / "towers_v1.npy", [before, train(first)])
