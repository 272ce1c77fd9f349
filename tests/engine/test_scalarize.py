"""Arrays of one element are computed as scalars, and are still arrays wherever that can be seen."""

import numpy as np
import pytest
from oracle import check

import branchwise as bw

CALLS = [(np.float64(value),) for value in (0.5, -2.0, -0.0, np.nan)]


def boxed(s):
    x = np.atleast_1d(np.asarray(s))
    out = np.zeros(1)
    if np.all(x > 0):
        out[0] = (x.ravel() * np.ones((1, 1)))[0, 0]
    else:
        out[...] = x - 1
    return out[0]


def test_no_array_is_left():
    check(boxed, *CALLS)
    assert set(bw.function(boxed).trace(*CALLS[0]).ops()) <= {"greater", "cond", "multiply", "subtract"}


def empty_write(s):
    x = np.full(1, s)
    x[:0] = 7
    return x[0]


def written_by_python(s):
    x = np.full(1, s)
    before = (x + 1)[0]
    bw.callback(lambda array: array.fill(3), None, x)
    return before, x + 1, (x + 1)[0]


def two_names(s):
    x = np.full(1, s)
    y = x if s > 0 else x + 1
    y[0] = 5
    return x[0], y[0], x, y


def one_side_raises(s):
    if s >= 0:
        x = np.full(1, s)
    else:
        raise ValueError("negative")
    return (x * 2)[0]


@pytest.mark.parametrize("function", [empty_write, written_by_python, two_names, one_side_raises])
def test_arrays_keep_their_meaning(function):
    check(function, *CALLS)
