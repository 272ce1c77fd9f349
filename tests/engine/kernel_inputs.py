"""Inputs and comparisons that the tests of the kernels share."""

from contextlib import contextmanager

import numpy as np

from branchwise import _engine

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]
NATIVE_DTYPES = [np.bool_, *INTEGERS, *FLOATS]  # those whose arithmetic is the processor's
ALL_DTYPES = [*NATIVE_DTYPES, np.float16, *COMPLEX]  # in the order of a dtype attribute


def edge_values(dtype):
    """The values at which an op is most likely to go wrong."""
    if dtype is np.bool_:
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, 100, info.bits - 1, info.bits, info.bits + 1, info.max - 1, info.max]
        negative = [-1, -2, -3, -7, -100, info.min + 1, info.min] if info.min else []
        return np.array(near + negative, dtype)
    if dtype in COMPLEX:
        parts = [0.0, -0.0, 0.5, 1, -1, 2, 3, -4, 100, np.inf, -np.inf, np.nan]
        return np.array([complex(re, im) for re in parts for im in parts], dtype)
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        info.eps,
        0.1,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        7,
        80,
        min(1e10, float(info.max) / 7),
    ]
    positive = np.array([*sizes, info.max, np.inf], dtype)
    return np.concatenate([positive, -positive, np.array([np.nan], dtype)])


def random_values(dtype, shape, seed=0):
    rng = np.random.default_rng(seed)
    if dtype is np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype in COMPLEX:
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)
    return rng.standard_normal(shape).astype(dtype)


def layouts(x):
    """Arrays that equal `x`: contiguous, in Fortran order, reversed, with gaps, and with padded rows."""
    yield x
    if x.ndim == 0:
        return
    yield np.asfortranarray(x)
    yield np.flip(np.flip(x).copy())
    yield np.repeat(x, 2, axis=-1)[..., ::2]
    yield np.concatenate([x, x], axis=-1)[..., : x.shape[-1]]


def assert_identical(actual, expected):
    """Equal in dtype, shape and value, down to the sign of each zero."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if expected.dtype.kind == "c":
        assert_identical(actual.real, expected.real)
        assert_identical(actual.imag, expected.imag)
    if expected.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


@contextmanager
def threads(count):
    before = _engine.get_num_threads()
    _engine.set_num_threads(count)
    try:
        yield
    finally:
        _engine.set_num_threads(before)
