"""What libraries ask about their arguments is answered as for the real ones."""

import functools
import inspect
import numbers
import typing

import numpy as np
import pytest
import scipy.sparse
from oracle import check

import branchwise as bw

X = np.array([1.0, -2.0])


def validated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        signature = inspect.signature(function)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named = [p.name for p in signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        for name in named:
            if not isinstance(bound.arguments[name], (np.ndarray, numbers.Real)):
                raise TypeError(f"{name} of {function.__qualname__} must be numeric")
            if np.min(bound.arguments[name]) < 0:
                bound.arguments[name] = abs(bound.arguments[name])
        return function(*bound.args, **bound.kwargs)

    return wrapper


@validated
def weighted(x, weight=2.0, *more, shift=0, **rest):
    return x * weight + shift + len(more) + sum(rest.values())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: weighted(x),
        lambda x: weighted(x, x[1], 1, 2, shift=x, extra=x[0]),
        lambda x: weighted(weight=float(x[1]), x=x),
        lambda x: weighted(x, "two"),
        lambda x: weighted(x, x=x),
        lambda x: inspect.signature(weighted).bind_partial(weight=x).kwargs,
        lambda x: inspect.getcallargs(weighted.__wrapped__, x, other=x + 1),
        lambda x: (inspect.getfullargspec(weighted.__wrapped__).args, x),
    ],
)
def test_signatures(function):
    check(function, (X,), (abs(X),))


def test_a_validating_decorator_leaves_no_host_call():
    np.testing.assert_array_equal(bw.function(weighted, host_calls=False)(X), weighted(X))


@pytest.mark.parametrize(
    "probe",
    [
        scipy.sparse.issparse,
        scipy.sparse.isspmatrix_csr,
        np.ma.isMaskedArray,
        np.ma.is_masked,
        np.ma.is_mask,
        np.ma.getmask,
        lambda value: inspect.getattr_static(value, "shape", None) is None,
        inspect.isclass,
        inspect.isgenerator,
        lambda value: typing.cast("int", value) is value,
    ],
)
def test_probes(probe):
    def f(x):
        chosen = x > 0 if x[1] > 0 else None
        return [probe(value) for value in (x, x[0], float(x[0]), chosen, [x], int, (each for each in x))]

    check(f, (X,), (abs(X),))
