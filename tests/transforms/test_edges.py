"""Functions that are smooth at zeros, ties and singular matrices, although a step of theirs is not.

Their derivatives are right or NaN. Each row says up to which order they must be right.
"""

import math

import numpy as np
import pytest
from differences import with_any_sizes
from numpy import linalg

import branchwise as bw
from branchwise import nn

ROTATION = linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
ZERO, ZEROS, ONES, EYE = np.zeros(1), np.zeros(3), np.ones(3), np.eye(3)
SOME_ZEROS = np.array([0, 1.5, 0, -2])
TIED = ROTATION @ np.diag([2.0, 2, 5]) @ ROTATION.T
RANK_ONE = np.outer([1, 2, 3], [0.3, 0.7, -1.1])
RANK_TWO = np.arange(1.0, 10).reshape(3, 3) / 7
NOTHING = np.zeros((3, 3))
TIES = [EYE, TIED, np.diag([2.0, 2, 5])]
SINGULAR = [NOTHING, np.ones((3, 3)), RANK_ONE, RANK_TWO]
KNOTS = np.array([-1.0, 0, 2])


def of_spectrum(function):
    def apply(a):
        values, vectors = linalg.eigh((a + a.T) / 2)
        return (vectors * function(values)) @ vectors.T

    return apply


def rebuilt(a):
    u, values, vt = linalg.svd(a, full_matrices=False)
    return (u * values[..., None, :]) @ vt


def polar(a):
    u, _, vt = linalg.svd(a, full_matrices=False)
    return u @ vt


def projector(a):
    plane = linalg.eigh(a + a.T).eigenvectors[:, :2]
    return plane @ plane.T


def whitening(a):
    vectors = linalg.eigh(a + a.T).eigenvectors
    return (vectors / np.sqrt(np.diagonal(vectors.T @ a @ vectors))) @ vectors.T


def rebuilt_with_values_apart(a):
    u, _, vt = linalg.svd(a, full_matrices=False)
    return (u * linalg.svdvals(a)) @ vt


def leading_component(a):
    values, vectors = linalg.eigh(a + a.T)
    return np.outer(vectors[:, -1], vectors[:, -1]) * values[-1] / values.sum()


def product_of_qr(a):
    q, r = linalg.qr(a)
    return q @ r


def squared_in_a_branch(x):
    length = linalg.norm(x)
    return length**2 if length < 1 else 2 * length - 1


def bent_in_a_loop(x):
    length, total = linalg.norm(x), 0.0
    while total < 2.5:
        total = total + np.cos(length)
    return total


def bent_after_a_branch(x):
    return np.cos(linalg.norm(x) if x[0] < 1 else x[0])


def written_in_a_loop(x):
    lengths, count = np.zeros(3), 0
    while count < x[0] + 2.5:
        lengths[count] = linalg.norm(x * count)
        count += 1
    return lengths**2


def listed_in_a_loop(x):
    lengths = []
    while len(lengths) < x[0] + 2.5:
        lengths.append(linalg.norm(x * len(lengths)))
    return np.cos(np.array(lengths))


def carried_by_a_loop(x):
    previous, total = abs(x), x * 0
    while total[0] < 2.5:
        total, previous = total + np.cos(previous), abs(2 * x)
    return total


def guarded_by_a_branch(x):
    length = linalg.norm(x)
    return x * np.sin(length) / length if length > 0.1 else x + x * x


def cubed_in_a_branch(x):
    return np.cbrt(x**3 if x[0] < 1 else x)


def cubed_in_a_loop(x):
    power, count = x, 1
    while count < x[0] + 2.5:
        power, count = power * x, count + 1
    return np.cbrt(power)


def cancelled_in_a_loop(x):
    total, count = x, 0
    while count < x[0] + 1.5:
        total, count = nn.relu(total + x) - nn.relu(-(total + x)), count + 1
    return total


def squares_added_in_a_loop(x):
    total, count = 0.0, 0
    while count < x[0] + 1.5:
        total, count = total + x[count] ** 2, count + 1
    return abs(total)


def stable_sigmoid(x):
    small = np.exp(-abs(x))
    return np.where(x >= 0, 1 / (1 + small), small / (1 + small))


def distances(points):
    return linalg.norm(points[:, None] - points, axis=-1)


def masked_potential(points):
    return np.where(np.eye(3, dtype=bool), 0, 1 / distances(points))


# name: (function, points, the order up to which NaN will not do)
def matern(distance):
    """Its slope at 0 is zero only because those of its factors cancel."""
    return (1 + distance + distance * distance / 3) * np.exp(-distance)


CASES = {
    "squared abs": (lambda x: abs(x) ** 2, [SOME_ZEROS], 2),
    "cubed abs": (lambda x: abs(x) ** 3 + abs(x) ** 4.5, [SOME_ZEROS], 2),
    "squared Python abs": (lambda x: abs(float(x[0])) ** 2, [ZERO], 2),
    "squared math.sqrt": (lambda x: math.sqrt((x * x).sum()) ** 2, [ZEROS], 2),
    "scaled abs": (lambda x: (2 * abs(x)) ** 2, [SOME_ZEROS], 1),
    "dot of abs": (lambda x: abs(x) @ abs(x), [SOME_ZEROS], 1),
    "huber": (lambda x: np.minimum(abs(x), 1) ** 2, [SOME_ZEROS], 1),
    "huber by where": (lambda x: np.where(abs(x) < 1, x * x, 2 * abs(x) - 1), [SOME_ZEROS], 2),
    "softplus": (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), [SOME_ZEROS], 1),
    "softplus by relu": (lambda x: nn.relu(x) + np.log1p(np.exp(-abs(x))), [SOME_ZEROS], 1),
    "softplus by clip": (lambda x: x.clip(0) + np.log1p(np.exp(-abs(x))), [SOME_ZEROS], 1),
    "two relus": (lambda x: nn.relu(x) - nn.relu(-x), [SOME_ZEROS], 1),
    "two masks": (lambda x: x * (x > 0) + (x < 0) * np.sin(x), [SOME_ZEROS], 1),
    "two fmaxes": (lambda x: np.fmax(x, 0) + np.fmin(x, 0), [SOME_ZEROS], 1),
    "two Python maxes": (lambda x: max(float(x[0]), 0.0) - max(-float(x[0]) / 1, 0), [ZERO], 1),
    "two squared halves": (lambda x: np.maximum(x, 0) ** 2 + nn.relu(-x) ** 2, [SOME_ZEROS], 1),
    "relus through a layer": (
        lambda x: np.tanh(np.r_[nn.relu(x), nn.relu(-x)] @ np.r_[EYE, -EYE]),
        [ZEROS],
        1,
    ),
    "relus of two values": (
        lambda x: nn.relu(x - x[::-1] ** 2) - nn.relu(x[::-1] ** 2 - x),
        [ZEROS, ONES],
        1,
    ),
    "choices of two numbers": (lambda x: max(x[0], x[1]) + min(x[0], x[1]) * 1, [ONES], 1),
    "relus of three values": (
        lambda x: nn.relu(2 * x[0] - x[1] - x[2]) - np.sin(nn.relu(x[2] + x[1] - 2 * x[0])) * x[1],
        [ONES],
        1,
    ),
    "relus of a product": (lambda x: nn.relu(x[0] * x[1]) - nn.relu(-(x[0] * x[1])), [ZEROS], 1),
    "corners in series": (lambda x: np.minimum(np.maximum(x, 0), 0) + x.clip(0, 0), [SOME_ZEROS], 1),
    "scaled corners in series": (lambda x: np.maximum(1 - 2 * np.maximum(x, 0), 1), [SOME_ZEROS], 1),
    "nested relus": (lambda x: nn.relu(nn.relu(x)) - np.minimum(nn.relu(-x), 6), [SOME_ZEROS], 1),
    "a corner behind a junction": (lambda x: np.minimum(np.maximum(x, 0) - x, 0), [SOME_ZEROS], 1),
    "maximum with abs": (lambda x: np.maximum(x, -abs(x)), [SOME_ZEROS], 1),
    "relus in a loop": (cancelled_in_a_loop, [ZEROS], 0),
    "stable sigmoid": (stable_sigmoid, [SOME_ZEROS], 1),
    "guarded elu": (lambda x: np.where(x > 0, x, np.sinh(np.minimum(x, 0))), [SOME_ZEROS], 1),
    "sign and abs": (
        lambda x: np.sign(x) * np.tanh(abs(x)) + np.copysign(np.sin(abs(x)), x),
        [SOME_ZEROS],
        1,
    ),
    "soft threshold": (lambda x: np.sign(x) * np.maximum(abs(x) - 1, 0), [SOME_ZEROS], 2),
    "touched corners": (lambda x: abs(x * x) + nn.relu(x[::-1] ** 2), [SOME_ZEROS], 1),
    "touched by a cosine": (lambda x: np.maximum(1 - np.cos(x), 0), [SOME_ZEROS], 1),
    "touched by a product": (lambda x: abs(x * np.sin(x)), [SOME_ZEROS], 1),
    "touched by a form": (lambda x: abs(x @ TIED @ x), [ZEROS], 1),
    "touched by a norm": (lambda x: abs(linalg.norm(x) ** 2), [ZEROS], 1),
    "touched after a loop": (squares_added_in_a_loop, [ZEROS], 1),
    "cbrt after a branch": (cubed_in_a_branch, [ZEROS], 0),
    "cbrt after a loop": (cubed_in_a_loop, [ZEROS], 0),
    "cbrt after a product": (lambda x: np.cbrt(EYE @ x**3), [ZEROS], 0),
    "matern of abs": (lambda x: matern(abs(x)), [SOME_ZEROS], 1),
    "matern of a norm": (lambda x: matern(linalg.norm(x)), [ZEROS], 1),
    "matern of a root": (lambda x: matern(np.sqrt((x * x).sum())), [ZEROS], 1),
    "matern of a hypot": (lambda x: matern(np.hypot(x[0], x[1])), [ZEROS], 1),
    "matern in a branch": (lambda x: matern(abs(x) if x[1] > 0 else x), [SOME_ZEROS], 1),
    "huber by minimum": (
        lambda x: np.minimum(abs(x), 1) ** 2 / 2 + abs(x) - np.minimum(abs(x), 1),
        [SOME_ZEROS],
        1,
    ),
    "logistic density": (lambda x: -abs(x) - 2 * np.log1p(np.exp(-abs(x))), [SOME_ZEROS], 1),
    "abs of a norm": (lambda x: np.cos(abs(linalg.norm(x))) + abs(linalg.norm(x)) ** 2, [ZEROS], 1),
    "floored norm": (lambda x: np.maximum(linalg.norm(x), 0) ** 2, [ZEROS], 1),
    "matern of a modulus": (lambda x: matern(abs(x[0] + 1j * x[1])), [ZEROS], 1),
    "matern of std": (lambda x: matern(x.std()), [ONES], 1),
    "hypot of abs": (lambda x: np.cos(np.hypot(abs(x[0]), abs(x[1]))), [ZEROS], 1),
    "norm of abs": (lambda x: np.cos(linalg.norm(abs(x))), [ZEROS], 1),
    "squared norm of abs": (lambda x: linalg.norm(abs(x)) ** 2, [ZEROS], 1),
    "abs of abs": (lambda x: np.cos(abs(abs(x))), [SOME_ZEROS], 1),
    "squared copysign": (lambda x: np.copysign(x, -1) ** 2, [SOME_ZEROS], 1),
    "cubed cbrt": (lambda x: np.cbrt(x) ** 3, [SOME_ZEROS], 0),
    "cbrt of a cube": (lambda x: np.cbrt(x**3) + np.cbrt(2 * x * x * x), [SOME_ZEROS], 0),
    "cbrt of a cubed sine": (lambda x: np.cbrt((np.sin(x) ** 3).sum()), [ZERO], 0),
    "cbrt of masked cubes": (lambda x: np.cbrt(x**3 * (x > 1)), [SOME_ZEROS], 1),
    "squared hypot": (lambda x: np.hypot(x[0], x[1]) ** 2, [ZEROS], 2),
    "cosine of hypot": (lambda x: np.cos(np.hypot(x[0], x[1])), [ZEROS], 1),
    "squared norm": (lambda x: linalg.norm(x) ** 2, [ZEROS, NOTHING], 2),
    "squared norms": (lambda x: linalg.norm(x, axis=1, keepdims=True) ** 2, [np.diag([0.0, 1, 0])], 2),
    "squared matrix_norm": (lambda x: np.square(linalg.matrix_norm(x)), [NOTHING], 2),
    "cosine of a norm": (lambda x: np.cos(linalg.vector_norm(x, axis=0)[None]), [NOTHING], 1),
    "sinc of a norm": (lambda x: np.sinc(linalg.norm(x)), [ZEROS], 1),
    "norm in a branch": (squared_in_a_branch, [ZEROS], 2),
    "norm in a loop": (bent_in_a_loop, [ZEROS], 1),
    "norm from a branch": (bent_after_a_branch, [ZEROS], 1),
    "norms written in a loop": (written_in_a_loop, [ZEROS], 1),
    "norms listed in a loop": (listed_in_a_loop, [ZEROS], 1),
    "abs carried by a loop": (carried_by_a_loop, [ZEROS], 1),
    "sorted abs": (lambda x: (np.sort(abs(x)) ** 2).sum(), [ZEROS], 1),
    "squared norm of a column": (lambda x: linalg.norm(x[:, None], "nuc") ** 2, [ZEROS], 1),
    "guarded norm": (guarded_by_a_branch, [ZEROS], 2),
    "distances": (lambda x: np.exp(-distances(x)), [TIED], 2),
    "masked distances": (masked_potential, [TIED], 2),
    "distances by hand": (lambda x: np.exp(-np.sqrt(((x[:, None] - x) ** 2).sum(-1))), [TIED], 1),
    "norm of order 3": (lambda x: linalg.norm(x, 3), [SOME_ZEROS], 2),
    "squared root": (lambda x: np.sqrt((x * x).sum()) ** 2, [ZEROS], 2),
    "cosine of a root": (lambda x: np.cos((x * x).sum() ** 0.5), [ZEROS], 1),
    "squared std": (lambda x: x.std() ** 2 + np.nanstd(x) ** 2, [ZEROS, ONES], 2),
    "cosine of std": (lambda x: np.cos(x.std()), [ONES], 1),
    "moments": (lambda x: x.var() + np.nanvar(x) + np.nanmean(x) + np.cov(x), [ZEROS, ONES], 2),
    "corrcoef": (np.corrcoef, [RANK_ONE, RANK_TWO], 2),
    "products": (lambda x: x.prod() + x.cumprod() + np.nanprod(x), [ZEROS, SOME_ZEROS], 2),
    "polynomials": (lambda x: np.vander(x) + np.polyval(x, x), [ZEROS, SOME_ZEROS], 2),
    "whole powers": (lambda x: x[:, None] ** np.arange(4.0), [SOME_ZEROS], 2),
    "sorted": (lambda x: np.exp(np.sort(x)).sum(), [ONES, SOME_ZEROS], 2),
    "logsumexp": (lambda x: x.max() + np.log(np.exp(x - x.max()).sum()), [ONES], 2),
    "logaddexp": (lambda x: np.logaddexp(x, x[0]) + np.logaddexp2(x, x[1]), [ZEROS, ONES], 2),
    "modf": (lambda x: np.modf(x)[0], [ZEROS], 2),
    "sinc": (np.sinc, [SOME_ZEROS], 2),
    "interp on a line": (lambda x: np.interp(x, KNOTS, 3 * KNOTS), [ZEROS], 2),
    "interp by levels": (lambda x: np.interp(KNOTS, KNOTS, x), [ZEROS], 2),
    "convolve": (lambda x: np.convolve(x, x) * np.trapezoid(x, x), [ZEROS, SOME_ZEROS], 2),
    "activations": (
        lambda x: nn.gelu(x) + nn.gelu(x, True) + nn.sigmoid(x) + nn.erf(x),
        [ZEROS],
        2,
    ),
    "softmax": (lambda x: nn.softmax(x) + nn.log_softmax(x), [ZEROS, ONES], 2),
    "layer_norm": (lambda x: nn.layer_norm(x, epsilon=0.5), [ZEROS, ONES], 2),
    "attention": (lambda x: nn.attention(x, x, x, causal=True), [NOTHING, EYE], 2),
    "det": (linalg.det, [*SINGULAR, EYE, np.zeros((2, 2)), np.zeros((1, 1))], 2),
    "stacked det": (linalg.det, [np.stack([RANK_TWO[:2, :2], np.ones((2, 2))])], 2),
    "solvers": (lambda a: linalg.inv(a) + linalg.cholesky(a) + linalg.slogdet(a)[1], TIES, 2),
    "matrix_power": (lambda a: linalg.matrix_power(a, 3), SINGULAR, 2),
    "pinv": (linalg.pinv, [*TIES, EYE[:2], EYE[:, :2]], 2),
    "pinv of low rank": (lambda x: linalg.pinv(np.outer(x, x + 1), 1e-10), [ONES], 1),
    "truncated pinv": (lambda a: linalg.pinv(a, 0.3), [np.diag([5.0, 4, 1]) @ ROTATION], 2),
    "truncated pinv at a tie": (lambda a: linalg.pinv(a, 0.3), [np.diag([5.0, 5, 1]) @ ROTATION], 0),
    "matrix root": (of_spectrum(np.sqrt), TIES, 0),
    "matrix logarithm": (of_spectrum(np.log), TIES, 0),
    "matrix exponential": (of_spectrum(np.expm1), [NOTHING, np.ones((3, 3))], 0),
    "rebuilt svd": (rebuilt, [*TIES, *SINGULAR, RANK_ONE[:2], RANK_ONE[:, :2]], 0),
    "rebuilt svd, one zero": (rebuilt, [RANK_TWO], 1),
    "polar factor": (polar, [*TIES, EYE[:2]], 1),
    "projector": (projector, [TIED], 0),
    "whitening": (whitening, TIES, 0),
    "values apart": (rebuilt_with_values_apart, [*TIES, RANK_ONE], 0),
    "leading component": (leading_component, [TIED, np.ones((3, 3))], 1),
    "squared eigenvalues": (lambda a: (linalg.eigvalsh(a + a.T) ** 2).sum(), [*TIES, NOTHING], 1),
    "product of eigenvalues": (lambda a: linalg.eigvalsh(a + a.T).prod(), [np.zeros((2, 2)), TIED], 1),
    "largest eigenvalue": (lambda a: linalg.eigvalsh(a + a.T)[-1], [TIED, np.ones((3, 3))], 1),
    "squared singular values": (lambda a: (linalg.svdvals(a) ** 2).sum(), [EYE, *SINGULAR, RANK_ONE[:2]], 1),
    "nuclear norm": (lambda a: linalg.norm(a, "nuc"), TIES, 1),
    "spectral norm": (lambda a: linalg.norm(a, 2), [TIED, RANK_ONE], 1),
    "rebuilt qr": (product_of_qr, SINGULAR, 0),
}


def losses(function):
    """Plain sums find the faults that symmetry hides, and weighted ones the rest."""

    def plain(x):
        return np.sum(function(x))

    def weighted(x):
        flat = np.ravel(function(x))
        return (flat * np.cos(np.arange(flat.size) ** 2 + 1.0)).sum()

    return plain, weighted


def differences(function, x, step):
    steps = step * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = np.array([(function(x + shift) - function(x - shift)) / (2 * step) for shift in steps])
    return slopes.reshape(x.shape + slopes.shape[1:])


def assert_right(found, expected, *, allows_nan, tolerance=2e-3):
    if allows_nan:
        found = np.where(np.isnan(found), expected, found)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_are_right_or_nan(name):
    function, points, order = CASES[name]
    for loss in losses(function):
        gradient = bw.grad(loss)
        hessian = bw.jacobian(gradient)
        for x in points:
            with np.errstate(all="ignore"):
                slopes = differences(loss, x, 1e-5)
                curvatures = differences(lambda x, loss=loss: differences(loss, x, 1e-4), x, 1e-4)
            assert_right(gradient(x), slopes, allows_nan=order < 1, tolerance=1e-5)
            assert_right(hessian(x), curvatures, allows_nan=order < 2)
    assert_right(gradient(x.astype(np.float32)), slopes, allows_nan=True)
    if name not in ("corrcoef", "polynomials", "squared norm of a column"):  # These need fixed sizes.
        assert_right(with_any_sizes(hessian, [x])(x), curvatures, allows_nan=order < 2)


@pytest.mark.parametrize("function", [rebuilt, polar, of_spectrum(np.sqrt), linalg.pinv])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gaps_of_every_size(function, dtype):
    loss = losses(function)[1]
    gradient, hessian = bw.grad(loss), bw.jacobian(bw.grad(loss))
    for gap in 10.0 ** np.arange(-16, 0):
        x = ROTATION @ np.diag([2, 2 + gap, 5]) @ ROTATION.T
        is_close = gap < 1e4 * np.finfo(dtype).eps + 1e-9
        assert_right(gradient(x.astype(dtype)), differences(loss, x, 1e-5), allows_nan=is_close)
        curvatures = differences(lambda x: differences(loss, x, 1e-4), x, 1e-4)
        assert_right(hessian(x.astype(dtype)), curvatures, allows_nan=gap < 0.1)


@pytest.mark.parametrize(
    "function", [rebuilt, of_spectrum(np.sqrt), of_spectrum(lambda values: values**-0.5)]
)
def test_values_that_are_close_only_beside_the_largest_are_not_tied(function):
    vectors = linalg.qr(np.random.default_rng(0).normal(size=(60, 60)))[0]
    x = ((vectors * np.geomspace(1e-6, 1, 60)) @ vectors.T).astype(np.float32)
    gradient = bw.grad(losses(function)[1])
    expected = gradient(x.astype(np.float64))
    assert abs(gradient(x) - expected).max() < 0.02 * abs(expected).max()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[2] < 2])
def test_a_direction_that_sums_to_zero_does_not_hide_nan(name):
    function, points, _ = CASES[name]
    loss = losses(function)[1]
    along = bw.grad(lambda x, direction: (bw.grad(loss)(x) * direction).sum())
    for x in points:
        direction = np.zeros(x.shape)
        direction.flat[:2] = 1, -1
        step = 1e-4 * direction
        with np.errstate(all="ignore"):
            expected = (differences(loss, x + step, 1e-4) - differences(loss, x - step, 1e-4)) / 2e-4
        assert_right(along(x, direction), expected, allows_nan=True)


# The first derivatives that only an adjoint can tell.
NAN_IN_FORWARD_MODE = {"cbrt of masked cubes", "polar factor", "pinv of low rank"}


@pytest.mark.parametrize("name", CASES)
def test_forward_mode_is_right_or_nan(name):
    function, points, order = CASES[name]
    loss = losses(function)[1]

    @bw.function
    def derivatives(x, first, second):
        def slope(x):
            return bw.jvp(loss, (x,), (first,))[1]

        over_reverse = (bw.jvp(bw.grad(loss), (x,), (second,))[1] * first).sum()
        return *bw.jvp(slope, (x,), (second,)), (bw.grad(slope)(x) * second).sum(), over_reverse

    for x in points:
        first, second = np.random.default_rng(0).normal(size=(2, *x.shape))
        second -= second.mean() if x.size > 1 else 0
        with np.errstate(all="ignore"):
            slope = (loss(x + 1e-6 * first) - loss(x - 1e-6 * first)) / 2e-6
            corners = [a * b * loss(x + 1e-4 * (a * first + b * second)) for a in (1, -1) for b in (1, -1)]
        found, *curvatures = derivatives(x, first, second)
        assert_right(found, slope, allows_nan=order < 1 or name in NAN_IN_FORWARD_MODE, tolerance=1e-4)
        assert_right(curvatures[:2], sum(corners) / 4e-8, allows_nan=True, tolerance=1e-2)
        assert_right(curvatures[2], sum(corners) / 4e-8, allows_nan=order < 2, tolerance=1e-2)


def test_a_kink_before_a_checkpoint_that_writes():
    def relax(start, steps):
        now, new = start.copy(), np.zeros(4)
        for _ in range(steps):
            new[1:] = 0.5 * now[:-1] + start[1:]
            now, new = new, now
        return np.sin(now[:])

    def loss(x, steps):
        return np.sin(x @ bw.checkpoint(relax)(abs(x) * x, steps))

    x, way, steps = np.array([0.1, 0.2, 0.3, 0.4]), np.arange(4.0), np.int64(1)
    along = bw.grad(lambda x, steps: bw.jvp(lambda x: loss(x, steps), (x,), (way,))[1])
    np.testing.assert_allclose(along(x, steps), bw.hessian(loss)(x, steps) @ way)


def test_the_third_derivative_of_det():
    third = bw.jacobian(bw.jacobian(bw.grad(linalg.det)))
    expected = differences(lambda a: differences(lambda b: differences(linalg.det, b, 1), a, 1), EYE, 1)
    assert_right(third(TIED), expected, allows_nan=False)
    for x in SINGULAR:
        assert_right(third(x), expected, allows_nan=True)


def test_kinks_keep_their_conventional_slopes():
    assert bw.grad(lambda x: linalg.norm(x) + abs(x).sum() + np.hypot(*x[:2]))(ZEROS).tolist() == [0, 0, 0]
    assert bw.grad(bw.grad(lambda x: 3 * abs(x) + x * abs(x) + x * x))(0.0) == 2


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (nn.relu, 0),
        (lambda x: nn.relu(nn.relu(x) * 2), 0),
        (lambda x: nn.relu(x) + abs(x - 1), -1),
        (lambda x: nn.relu(x) + nn.relu(-x), 0),
        (lambda x: nn.relu(x) - 0.5 * nn.relu(-x), 0.75),
        (lambda x: np.clip(x, 0, 6), 1),
        (lambda x: np.where(x < 0, 0, np.where(x > 6, 6, x)), 1),
        (lambda x: np.where(x > 0, np.sqrt(abs(x)), 0), 0),
        (lambda x: np.where(x > 0, np.log(np.where(x > 0, x, 1)), 0), 0),
    ],
)
def test_a_real_corner_has_a_subgradient(function, slope):
    assert bw.grad(function)(0.0) == slope


def test_a_relu_network_at_zero_has_no_nan_and_nothing_to_correct():
    def loss(weights):
        hidden = ONES
        for weight in weights:
            hidden = nn.relu(hidden + nn.layer_norm(np.maximum(hidden @ weight, 0)) - 1)
        return (hidden**2).sum()

    weights = np.zeros((2, 3, 3))
    assert np.isfinite(bw.jacobian(bw.grad(loss))(weights)).all()
    assert "isfinite" not in bw.function(bw.grad(loss)).trace(weights).ops()


def test_a_kernel_of_clipped_distances_has_a_second_derivative():
    def loss(scale):
        points = TIED / scale
        squares = (points * points).sum(axis=1)
        return np.exp(-np.maximum(squares[:, None] + squares - 2 * points @ points.T, 0)).sum()

    expected = (loss(4 + 1e-4) - 2 * loss(4) + loss(4 - 1e-4)) / 1e-8
    assert bw.grad(bw.grad(loss))(4.0) == pytest.approx(expected, rel=1e-4)


def test_interp_has_a_one_sided_slope_at_each_knot():
    assert bw.grad(lambda x: np.interp(x, KNOTS, KNOTS**2).sum())(KNOTS).tolist() == [-1, 2, 2]


def test_quantile_has_a_one_sided_slope_at_both_ends():
    assert bw.grad(lambda q: np.quantile(KNOTS, q).sum())(np.array([0.0, 1])).tolist() == [2, 4]


def test_what_has_no_derivative_gives_nan():
    assert np.isnan(bw.grad(np.max)(np.array([1, np.nan]))).all()
    assert np.isnan(bw.grad(lambda x: np.arctan2(*x))(np.zeros(2))).all()
    assert np.isnan(bw.jacobian(bw.grad(linalg.norm))(ZEROS).diagonal()).all()
    assert np.isnan(bw.jacobian(bw.grad(lambda a: linalg.slogdet(a)[1]))(np.ones((2, 2)))).any()


def test_a_masked_factorisation_adds_no_nan():
    def loss(a):
        parts = rebuilt(a) + of_spectrum(np.exp)(a) + product_of_qr(a) + linalg.pinv(a)
        return np.where(a[0, 0] > 9, parts, a).sum()

    for x in (EYE, RANK_ONE, NOTHING):
        assert (bw.grad(loss)(x) == 1).all()


def test_a_norm_may_be_read_after_its_vector_is_written():
    def loss(x, buffer):
        length = linalg.norm(buffer * x) + linalg.norm(buffer)
        buffer[:] = x
        return length

    assert bw.grad(loss)(np.array([3.0, 4]), np.ones(2)) == pytest.approx([0.6, 0.8])


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_matrices(shape):
    def loss(a):
        return rebuilt(a).sum() + linalg.eigh(a).eigenvectors.sum() + linalg.det(a).sum()

    assert bw.grad(loss)(np.zeros(shape)).shape == shape


@pytest.mark.parametrize("x", [3, True, np.int32(3), np.array([3]), [1, 2], {"steps": 2}])
@pytest.mark.parametrize("transform", [bw.grad, bw.jacobian, lambda f: lambda x: bw.vjp(f, x)])
def test_a_gradient_by_integers_alone_is_refused(transform, x):
    with pytest.raises(bw.TraceError, match="a gradient needs floats"):
        transform(lambda x: 1.0)(x)


@pytest.mark.parametrize(
    ("function", "point", "slope"),
    [
        (lambda x: np.cos(np.sqrt(x)), 0.0, -0.5),
        (lambda x: math.cos(math.sqrt(x)), 0.0, -0.5),
        (lambda x: np.cosh(x**0.5), 0.0, 0.5),
        (lambda x: np.sqrt(x) * np.sqrt(4 * x), 0.0, 2),
        (lambda x: (x**0.25) ** 4, 0.0, 1),
        (lambda x: (x**3) ** (1 / 3), 0.0, 1),
        (lambda x: np.cos(np.arccos(x)), 1.0, 1),
        (lambda x: np.arccosh(x) ** 2, 1.0, 2),
    ],
)
def test_a_zero_and_an_infinite_slope_that_cancel_at_the_edge_of_a_domain(function, point, slope):
    for found in (bw.grad(function)(point), bw.jacfwd(function)(point)):
        assert np.isnan(found) or found == pytest.approx(slope)


def expanded_distances(points):
    squares = (points * points).sum(axis=1)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * points @ points.T, 0))


@pytest.mark.parametrize(
    "measure",
    [
        distances,
        expanded_distances,
        lambda p: np.sqrt(((p[:, None] - p) ** 2).sum(axis=-1)),
        lambda p: (abs(p[:, None] - p) ** 3).sum(axis=-1) ** (1 / 3),
        lambda p: ((p[:, None] - p) ** 4).sum(axis=-1) ** 0.25,
    ],
)
def test_the_distance_of_a_point_from_itself_adds_nothing(measure):
    points = np.array([[0.0, 1], [2, 3], [-1, 5]])
    whole = bw.grad(lambda p: np.cos(measure(p)).sum())(points)
    masked = bw.grad(lambda p: np.where(EYE, 0, np.cos(measure(p))).sum())(points)
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(whole, masked)
    np.testing.assert_allclose(bw.jacfwd(lambda p: np.cos(measure(p)).sum())(points), masked)


def test_the_slope_of_a_hypot_that_overflows():
    assert bw.grad(lambda x: np.hypot(x, 1.5e308))(1.5e308) == pytest.approx(0.5**0.5)
