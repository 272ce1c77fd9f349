"""Gradients through branches, loops, lists and writes, against differences of the undecorated function."""

import math

import numpy as np
import pytest
from differences import assert_close, check_gradients

import branchwise as bw

rng = np.random.default_rng(1)
TABLE = rng.normal(size=(6, 4))


def nested_branches(x, w):
    h = np.tanh(x @ w)
    if h.sum() > 0:
        h = h * x if h[0] > h[1] else np.exp(h)
    elif x[0] > 0:
        return (x**3).sum()
    return (h * h).sum()


def nested_loops(x, w):
    total = 0.0
    for i in range(int(abs(x[0]) * 2) + 2):
        y = x * (i + 1)
        while (y * y).sum() > 0.5:
            y = np.tanh(y @ w) * 0.6 if y[0] > 0 else y * 0.5
            total += y[1]
        x = x + 0.1 * y
    return total + x.sum()


def loop_in_a_branch_in_a_loop(x, w):
    for t in range(40):
        if x[t % 4] > 0:
            while abs(x).max() > 0.7:
                x = x * 0.8
        x = np.sin(w @ x + x @ w.T)
    return x.sum()


def zero_trips(x, w):
    while x.sum() > 100:
        x = x @ w
    return (x * x).sum()


def early_exits(x, w):
    for row in w:
        if row[0] > 0.4:
            continue
        x = np.sin(x * row + 1)
        if x[0] > 0.9:
            return (x**2).sum()
        if x[1] < 0.2:
            break
    return x.prod()


def growing_sequence(x, w):
    sequence = x[:1]
    while sequence.size < 6 + int(x[0] > 0):
        sequence = np.concatenate([sequence, np.sin(sequence[-2:] * w[0, 0] + sequence.mean())])
    return (sequence**2).sum()


def shrinking_by_masks(x, w):
    values, total = (x * w).ravel(), 0.0
    while values.size > 2:
        values = np.sin(values[values > values.mean()] * 2)
        total = total + (values[:, None] * x).sum()
    return total


def run_time_broadcast(x, w):
    return (np.sin(x[x == x.max()] * w[w[:, 0] > -9][:, 0]) ** 2).sum()


def list_as_a_stack(x, w):
    stack, total = [x], 0.0
    while stack:
        top = stack.pop()
        if (top * top).sum() > 0.4:
            stack.append(np.sin(top) * 0.5)
            stack.insert(0, np.tanh(top @ w) * 0.2)
        total = total + top[0] * top[1]
    return total


def list_read_by_index(x, w):
    items = [x, x * x]
    for i in range(int(abs(x[0])) + 4):
        items.append(np.sin(items[-1] * items[i] @ w))
        items[0] = items[0] * 0.9
    return np.concatenate(items[1::2]).sum() + (np.stack(items) ** 2).sum()


def ragged_list(x, w):
    parts = []
    for i in range(int(x[0] > 0) + 3):
        parts.append(np.sin(x[: i + 1] * w[i, 0]))
    return (np.concatenate(parts) ** 2).sum() + parts[1].sum()


def table_filled_in_place(x, w):
    table = np.zeros((40, 4))
    table[0] = x
    for t in range(1, 40):
        table[t] = np.sin(table[t - 1] @ w + x)
        table[t, t % 4] *= table[t - 1, 0]
    return (table**2).mean()


def writes_through_views(x, w):
    y = w * 2
    y.T[1] += x
    y[y > 0.5] = x[0]
    y[[0, 0, 2], 1:3] = np.sin(w[:3, :2])
    np.add.at(y, [1, 1], x * x)
    return (y**2).sum()


def writes_to_its_arguments(x, w):
    for t in range(35):
        x[t % 4] = np.sin(x @ w[t % 3])
    w *= x
    return (w**2).sum()


def absent_values(x, w):
    previous, extras = None, {}
    for t in range(int(x[0] > 0) + 3):
        x = np.sin(x @ w if previous is None else x * previous.sum())
        previous = x[x > -0.1]
        if x[t % 4] > 0:
            extras["best"] = previous * 2
    return x.sum() + ((extras["best"] ** 2).sum() if "best" in extras else 0.0)


def python_floats(x, w):
    a = float(x[0])
    while abs(a) < 3:
        a = a * 1.5 + math.sin(a) / float(w[0, 0] ** 2 + 1) + (a % 0.3) ** 2
    return a


def invariants_in_the_body(x, w):
    for t in range(40):
        x = np.tanh(
            x @ np.exp(w * 0.1) * 0.2 + (TABLE * w[0])[t % 6] + w.reshape(-1)[t % 16] + w.T[[t % 4, 0]].sum()
        )
    return x.sum()


def batched_recurrence(x, w):
    h = np.stack([x, x * x])
    for t in range(34):
        h = np.tanh(h @ w + TABLE[t % 6] @ w.T)
    return h.sum()


def composed_functions(x, w):
    a = w @ w.T + np.eye(4)
    parts = [
        np.linalg.inv(a)[0],
        np.linalg.cholesky(a)[2],
        np.linalg.solve(a, x),
        np.einsum("ij,j->i", w, x),
        np.cumprod(x) + np.sort(x) + np.var(w, axis=0) + np.median(w, axis=1),
        bw.nn.softmax(x) + bw.nn.layer_norm(x, x, x) + np.clip(x, -0.3, 0.4),
    ]
    return np.sin(np.stack(parts)).sum() + np.linalg.norm(w) + np.linalg.norm(x, 1) + np.linalg.slogdet(a)[1]


PROGRAMS = [
    nested_branches,
    nested_loops,
    loop_in_a_branch_in_a_loop,
    zero_trips,
    early_exits,
    growing_sequence,
    shrinking_by_masks,
    run_time_broadcast,
    list_as_a_stack,
    list_read_by_index,
    ragged_list,
    table_filled_in_place,
    writes_through_views,
    writes_to_its_arguments,
    absent_values,
    python_floats,
    invariants_in_the_body,
    batched_recurrence,
    composed_functions,
]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("seed", "dynamic"), [(0, False), (3, True)])
def test_two_orders_match_differences(program, seed, dynamic):
    draw = np.random.default_rng(seed)
    check_gradients(program, draw.normal(size=4), 0.3 * draw.normal(size=(4, 4)), dynamic=dynamic)


def test_fourth_derivative_through_a_loop():
    def cube_root(a):
        x = a
        for _ in range(60):
            x = (2 * x + a / (x * x)) / 3
        return x

    derivative, factor = cube_root, 1.0
    for order in range(4):
        derivative, factor = bw.grad(derivative), factor * (1 / 3 - order)
        assert derivative(2.0) == pytest.approx(factor * 2.0 ** (1 / 3 - order - 1))


def test_gradient_inside_branches_and_loops():
    def descend(x, w):
        while (x * x).sum() > 0.05:
            if x[0] > 0:
                x = x - 0.2 * bw.grad(lambda y: (y * y).sum() + 0.1 * nested_branches(y, w) ** 2)(x)
            x = x * 0.7
        return x.sum()

    check_gradients(descend, np.array([1.0, -0.5, 0.3, 0.8]), 0.3 * TABLE[:4], orders=1)


def test_a_value_that_only_the_other_branch_uses_gives_no_nan():
    def f(x):
        root, inverse = np.sqrt(x), 1 / x
        return root * inverse if x > 0 else 3 * x

    assert [bw.grad(f)(np.float64(x)) for x in (-1, 0)] == [3, 3]
    assert bw.grad(lambda x: np.where(x > 0, np.log(x), x).sum())(np.array([0.0, -1, 2])).tolist() == [
        1,
        1,
        0.5,
    ]


def test_products_that_only_the_other_branch_uses_give_no_nan():
    def f(x, w):
        product, determinant = np.sqrt(x) @ np.log(w), np.linalg.det(w)
        logarithm = np.linalg.slogdet(w)[1]
        return product.sum() + logarithm / determinant if x[0] > 0 else x.sum() + w.sum()

    by_x, by_w = bw.grad(f, (0, 1))(np.array([-1.0, 4]), np.zeros((2, 2)))
    assert (by_x.tolist(), by_w.tolist()) == ([1, 1], [[1, 1], [1, 1]])


def test_the_determinant_of_a_singular_matrix():
    matrices = np.array([[[1.0, 2, 0], [2, 4, 0], [1, 0, 3]], TABLE[:3, :3]])
    by_rule = bw.grad(lambda a: np.sin(np.linalg.det(a)).sum())
    by_formula = bw.grad(lambda a: np.sin((a[:, 0] * np.cross(a[:, 1], a[:, 2])).sum(axis=1)).sum())
    assert_close(by_rule(matrices), by_formula(matrices))
    assert_close(bw.jacobian(by_rule)(matrices), bw.jacobian(by_formula)(matrices))


def test_second_derivative_where_the_adjoint_is_zero():
    def f(x):
        residual = TABLE @ x
        return (residual**2).sum() if x[0] == 0 else x.sum()

    np.testing.assert_allclose(bw.jacobian(bw.grad(f))(np.zeros(4)), 2 * TABLE.T @ TABLE)


def test_what_the_last_trip_leaves_unused_gives_no_nan():
    def f(x):
        scale, y = 1.0, x
        for _ in range(int(x)):
            y = y * scale
            scale = np.sqrt(y - y)
        return y

    assert bw.grad(f)(np.float64(1.5)) == 1


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (np.abs, [0, 0], [0, 0]),
        (bw.nn.relu, [0, 1], [0, 1]),
        (lambda x: np.maximum(x, 0), [0, 1], [0.5, 1]),
        (lambda x: np.clip(x, 0, 1), [0, 1], [1, 1]),
        (np.max, [2, 2], [0.5, 0.5]),
        (np.linalg.norm, [0, 0], [0, 0]),
        (np.std, [1, 1], [0, 0]),
        (np.prod, [0, 3], [3, 0]),
        (lambda x: x ** np.array([0.0, 2.0]), [0, 0], [0, 0]),
        (lambda x: 0.0**x, [0, 2], [0, 0]),
        (np.sqrt, [0, 4], [np.inf, 0.25]),
        (np.maximum.accumulate, [1, 1], [1, 1]),
    ],
)
def test_kinks_follow_pytorch(function, x, expected):
    assert bw.grad(lambda x: np.sum(function(x)))(np.array(x, np.float32)).tolist() == expected
