"""Arrays of strings are constants of the trace."""

import copy

import numpy as np
import pytest
from oracle import check

import branchwise as bw

X = np.array([1.0, 5.0, 2.0])
NAMES = np.array(["cat", "dog", "cat"])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, names: x[names == "cat"].sum(),
        lambda x, names: np.bincount(np.unique(names, return_inverse=True)[1], x),
        lambda x, names: (np.unique(names), names, names[::-1].copy(), names.tolist(), names[0] + "s"),
        lambda x, names: {str(name): value for name, value in zip(names, x, strict=True)},
        lambda x, names: (len(names), names.shape, names.dtype.kind, "dog" in names, f"{names} {x}"),
        lambda x, names: (isinstance(names, np.ndarray), hasattr(names, "fit"), type(names).__name__),
        lambda x, names: np.searchsorted(np.array(sorted(set(names))), np.concatenate([names, names])) * x[0],
        lambda x, names: (names[np.argsort(x)], names.take([x.argmax()]), np.where(x > 1, names, "none")),
        lambda x, names: (names if x[0] > 0 else np.array(["other"]))[0].upper(),
        lambda x, names: (copy.copy(names), copy.deepcopy([names]), np.char.upper(names), names != names[:1]),
        lambda x, names: names[5],
        lambda x, names: bool(names),
    ],
)
def test_like_numpy(function):
    check(function, (X, NAMES), (-X, NAMES), (X, np.array(["dog", "a", "b"])))


def test_a_captured_array_is_guarded():
    names = NAMES.copy()
    f = bw.function(lambda x: x[names == "cat"].sum())
    assert f(X) == 3
    names[1] = "cat"
    assert f(X) == 8


def write(x, names):
    names[0] = "cow"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (write, "cannot write"),
        (lambda x, names: names.sort(), "cannot write"),
        (lambda x, names: names[1:], "a view of an array of strings"),
        (lambda x, names: np.repeat(names, x.argmax()), "cannot mix"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(bw.TraceError, match=message):
        bw.function(function)(X, NAMES)
