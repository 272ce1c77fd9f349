"""Finite differences of plain NumPy functions, as the oracle for gradients."""

import numpy as np

import branchwise as bw


def numeric_gradient(function, args, position=0, step=1e-6):
    """Central differences of a scalar function. Each call gets its own copies of the arrays."""

    def moved(index, distance):
        copies = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        changed = np.array(args[position])
        changed[index] += distance
        copies[position] = changed if changed.ndim else changed[()]
        return function(*copies)

    shape = np.shape(args[position])
    slopes = [(moved(index, step) - moved(index, -step)) / (2 * step) for index in np.ndindex(shape)]
    return np.reshape(slopes, shape)


def assert_close(actual, expected, tolerance=1e-5):
    assert np.shape(actual) == np.shape(expected)
    scale = max(1.0, np.max(np.abs(expected), initial=0))
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=False)


def weighted_sum(values):
    """A scalar to which each element matters in its own way, and not linearly."""
    flat = np.ravel(values)
    return np.sum(np.sin(0.3 * flat + np.arange(flat.size)))


def with_any_sizes(function, args):
    """The function, traced with every size of every array known only at run time."""
    specs = [bw.TensorSpec((None,) * np.ndim(arg), np.asarray(arg).dtype) for arg in args]
    return bw.function(function, signature=specs)


def check_gradients(function, *args, orders=2, dynamic=False):
    """Compare each float argument's gradient with differences, and then the gradient's own."""
    positions = tuple(at for at, arg in enumerate(args) if np.asarray(arg).dtype.kind == "f")
    gradient = bw.grad(function, positions)
    staged = with_any_sizes(gradient, args) if dynamic else gradient
    for position, actual in zip(positions, staged(*args), strict=True):
        assert_close(actual, numeric_gradient(function, args, position))
    if orders > 1:

        def of_gradients(*args):
            return sum(weighted_sum(part) for part in gradient(*args))

        check_gradients(of_gradients, *args, orders=orders - 1, dynamic=dynamic)


def mixed(result):
    """A real scalar to which both parts of each element of some arrays matter, and not linearly."""
    if isinstance(result, (tuple, list)):
        return sum([mixed(item) for item in result])
    return weighted_sum(np.real(result)) + weighted_sum(1.7 * np.imag(result))


def along_a_line(function, *args):
    """`mixed` of the function, as its inexact arguments move from where they are in random directions."""
    rng = np.random.default_rng(0)

    def direction(x):
        real, imag = rng.uniform(-1, 1, (2, *np.shape(x)))
        return {"f": real, "c": real + 1j * imag}.get(np.asarray(x).dtype.kind)

    pairs = [(x, direction(x)) for x in args]
    return lambda distance: mixed(function(*[x if way is None else x + distance * way for x, way in pairs]))


def check_along_a_line(function, *args, step=1e-4):
    """Compare the first two derivatives along a random line with differences. It takes one trace."""
    moved = along_a_line(function, *args)
    before, here, after = moved(-step), moved(0.0), moved(step)
    slope, curvature = bw.value_and_grad(bw.grad(moved))(0.0)
    assert_close(slope, (after - before) / (2 * step), 1e-5)
    assert_close(curvature, (after - 2 * here + before) / step**2, 2e-4)
