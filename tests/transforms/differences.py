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
