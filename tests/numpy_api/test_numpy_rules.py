"""What the generator does not compare: messages, refusals, special values and the ops that are emitted."""

import numpy as np
import pytest
from harness import assert_same

import branchwise as bw

MATRIX = np.arange(6.0).reshape(2, 3)


def assign(x, key, value):
    x[key] = value


def add_in_place(x, y):
    x += y


ERRORS = {
    "index": lambda x: x[2],
    "run-time index": lambda x: x[0, x.argmax()],
    "index array": lambda x: x[:, np.array([0, 3])],
    "too many indices": lambda x: x[0, 0, 0],
    "float index": lambda x: x[x[0, 0]],
    "float index array": lambda x: x[x],
    "mask": lambda x: x[x[0] > 0],
    "slice bound": lambda x: x[1.5:],
    "axis": lambda x: x.sum(axis=2),
    "repeated axis": lambda x: x.sum(axis=(0, 0)),
    "empty maximum": lambda x: x[:0].max(),
    "reshape": lambda x: x.reshape(4, -1),
    "squeeze": lambda x: x.squeeze(0),
    "broadcast": lambda x: x + x.T,
    "matmul": lambda x: x @ x,
    "dot": lambda x: np.dot(x, x),
    "concatenate": lambda x: np.concatenate([x, x[0]]),
    "stack": lambda x: np.stack([x, x.T]),
    "negative size": lambda x: np.zeros(-1),
    "overflow": lambda x: x.astype(np.int8) + 300,
    "run-time overflow": lambda x: x.astype(np.int8) + int(x.sum()) * 20,
    "negative power": lambda x: x.astype(int) ** -1,
    "casting": lambda x: add_in_place(x.astype(int), 0.5),
    "output shape": lambda x: add_in_place(x[:1], x),
    "no loop": lambda x: x & x,
    "scalar assignment": lambda x: assign(x[0, 0], 0, 1),
    "item": lambda x: x.item(),
}


@pytest.mark.parametrize("name", ERRORS)
def test_errors_have_numpys_type_and_message(name):
    with pytest.raises(Exception) as expected:
        ERRORS[name](MATRIX.copy())
    with pytest.raises(expected.type) as got:
        bw.function(ERRORS[name])(MATRIX.copy())
    assert str(got.value).strip() == str(expected.value).strip()


REFUSALS = {
    "`numpy.bmat`.*bw.callback": lambda x: np.bmat([[x, x]]),
    "`strides` of `numpy.ndarray`": lambda x: np.ndarray(2, strides=(8,)) + x[:, :2],
    "dtype timedelta64": lambda x: x.astype("m8[s]"),
    "rank that `squeeze` gives": lambda x: x[x > 0].squeeze(),
    "an `out` whose dtype": lambda x: x.dot(x[0], out=np.zeros(2, np.float32)),
    "order='K'": lambda x: np.broadcast_to(x, (2, 2, 3)).ravel("K"),
    "known only at run time": lambda x: x.sum(axis=x.argmin()),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_line_and_the_cause(message):
    with pytest.raises(bw.TraceError, match=rf"(?s)test_numpy_rules.py:\d+.*{message}"):
        bw.function(REFUSALS[message])(MATRIX)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(x, axes=0),
        lambda x: np.sum(x, 0, axis=0),
        lambda x: np.add(x),
        lambda x: np.exp(x, keepdims=True),
        lambda x: np.clip(x, 1, 2, 3),
    ],
)
def test_calls_that_numpy_rejects_are_type_errors(function):
    for candidate in (function, bw.function(function)):
        with pytest.raises(TypeError):
            candidate(MATRIX)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x**0.5, np.power(x, 0.5), x[0] ** 0.5, x[1] ** 0.5),
        lambda x: ([1, 2] * x.argmin(), x.argmax() * "ab"),
        lambda x: (np.max([x[1], 2]), np.sum([x.size, x[1]]), np.mean((x, x), axis=0), np.array([[], []])),
        lambda x: (np.zeros(2, like=None), np.ones(2, device="cpu"), np.sum(x, None, None, None)),
        lambda x: (np.var(x[1:], correction=1), np.std(x[1:], mean=x[2])),
    ],
)
def test_unusual_calls(function):
    x = np.array([-np.inf, -0.0, 2.0])
    with np.errstate(all="ignore"):
        assert_same(bw.function(function)(x), function(x), 1)


@pytest.mark.parametrize(
    ("function", "absent"),
    [
        (lambda x: x**2 + x**3 + x**0.5 + x**-1, {"power"}),
        (lambda x: assign(x, x > 1, 0), {"nonzero", "store_scatter"}),
        (lambda x: x[1, x.argmin()], {"gather", "copy"}),
        (lambda x: np.asarray(x).astype(float, copy=False) * 2, {"copy", "cast"}),
    ],
)
def test_common_forms_avoid_costly_ops(function, absent):
    assert not absent & bw.function(function).trace(MATRIX.copy()).ops().keys()
