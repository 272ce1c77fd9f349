"""A list of run-time length that is spread into a function's `*args`."""

import numpy as np
import pytest
from oracle import check

import branchwise as bw

X = np.array([0.5, -1.0, 2.0, 3.0])


def scan(ys):
    state, outputs = np.zeros(2), []
    for y in ys:
        state = np.tanh(state + y)
        outputs.append({"state": state, "more": (state.sum(), [y > 0], None)})
    return bw.tree.map(lambda *leaves: np.stack(leaves), *outputs)


def test_tree_map_leaves_a_loop_rolled():
    staged = check(scan, (np.linspace(-1, 1, 500),))
    assert sum(staged.trace(np.ones(500)).ops().values()) < 200
    check(lambda x: scan(x[x > 0]), (X,), (-X,), (-abs(X),))


def test_the_gradient_of_such_a_scan():
    def loss(ys):
        return scan(ys[ys > 0])["state"].sum()

    assert np.isclose(bw.grad(loss)(X) @ X, (loss(X * (1 + 1e-6)) - loss(X * (1 - 1e-6))) / 2e-6)


def weighted(first, second=10.0, *others, scale=1):
    return scale * (first + 2 * second + 3 * sum(others)), len(others)


def forwarded(*args, **kwargs):
    return weighted(*args, **kwargs)


class Summer:
    def add(self, first, *others):
        return first - sum(others)


@pytest.mark.parametrize(
    "call",
    [
        lambda items: forwarded(*items, scale=2),
        lambda items: weighted(*items, np.float64(7), *items),
        lambda items: Summer().add(*items),
    ],
)
def test_named_parameters_take_the_first_items(call):
    check(lambda x: call([item for item in x[x > 0]]), *((X - shift,) for shift in (0, 1, 2, 3)))
