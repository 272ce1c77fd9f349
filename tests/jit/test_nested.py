"""Functions that are decorated inside a traced one."""

import time

import numpy as np
import pytest
from oracle import check

import branchwise as bw

X = np.array([0.5, -1.0, 2.0])


def test_a_closure_in_a_loop_and_under_transforms():
    def f(x):
        total = 0.0
        for scale in x:

            @bw.function
            def inner(y, power=2):
                return (y * scale if scale > 0 else y) ** power

            total = total + inner(x).sum() + bw.function(bw.grad(inner))(scale, power=3)
        return total

    check(f, (X,), (-X,))
    assert np.isclose(bw.grad(f)(X) @ X, (f(X * (1 + 1e-6)) - f(X * (1 - 1e-6))) / 2e-6)


def test_a_recursion_a_method_and_a_chosen_function():
    def f(x):
        @bw.function
        def halvings(y):
            return 0 if y < 1 else 1 + halvings(y / 2)

        class Scaler:
            @bw.function
            def twice(self, y):
                return 2 * y

        return halvings(100 * x[0]), Scaler().twice(x), bw.function(np.sin if x[0] > 0 else np.cos)(x)

    check(f, (X,), (-X,))


def test_the_options_hold():
    def f(x, absent):
        @bw.function(signature=[bw.TensorSpec(x.shape, "int32")], absent=absent)
        def inner(y):
            return [y, y] if y[0] > 0 else [y]

        result = inner(x)
        return result[0], len(result)

    staged = check(f, *((x, absent) for x in (2 * X, -2 * X, X) for absent in ("pad", "omit")))
    with pytest.raises(bw.SignatureError):
        staged(2 * X, "error")
    with pytest.raises(bw.TraceError, match="host_calls=False"):
        bw.function(lambda x: bw.function(lambda: time.time(), host_calls=False)())(X)
    with pytest.raises(bw.TraceError, match="`host_calls` is known only at run time"):
        bw.function(lambda x: bw.function(np.sin, host_calls=x[0] > 0)(x))(X)


def test_only_one_without_traced_values_can_leave():
    assert bw.function(lambda x: bw.function(np.square))(X)(3.0) == 9
    with pytest.raises(bw.TraceError, match="cannot leave the graph"):
        bw.function(lambda x: bw.function(lambda y: x * y))(X)


def test_jit_points_to_function():
    with pytest.raises(TypeError, match=r"use `bw\.function`"):
        bw.jit(np.sum)
