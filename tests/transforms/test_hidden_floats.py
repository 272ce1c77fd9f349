"""A float that depends on an argument out of the engine's sight is refused, and never gets `None` or zero."""

import collections
import inspect
import json
import queue
import types

import numpy as np
import pytest
from differences import assert_close

import branchwise as bw

linalg = pytest.importorskip("scipy.linalg")
spatial = pytest.importorskip("scipy.spatial")

A = np.array([[2, 0.3], [0.3, 1]])
SPEC = bw.TensorSpec((2, 2), float)
INBOX = queue.Queue()
OUTSIDE = types.SimpleNamespace(value=0.0)


def along(f):
    return lambda a: bw.jvp(f, (a,), (a,))


def root(a):
    return linalg.sqrtm(a).sum()


def declared(a):
    return bw.callback(np.asarray, SPEC, linalg.sqrtm(a)).sum()


def in_a_namespace(a):
    return types.SimpleNamespace(value=2 * a)


def in_a_deque(a):
    return collections.deque([a.sum()])


def in_a_closure(a):
    return lambda: a


def in_an_outside_object(a):
    OUTSIDE.value = a.sum()
    return OUTSIDE


def through_json(a):
    return float(json.loads(json.dumps(a[0].tolist()))[0])


def through_a_tree(a):
    return spatial.KDTree(a).query(np.zeros(2))[0]


def through_a_branch(a):
    if a[0, 0] > 0:
        INBOX.put(a.sum())
    return float(INBOX.get())


def from_the_last_pass(a):
    for row in a[a[:, 0] > 0]:
        total = float(INBOX.get())
        INBOX.put(row.sum())
    return total


def into_a_rule(a):
    return bw.custom_gradient(lambda r: (bw.callback(np.sum, bw.TensorSpec((), float), r), lambda g: None))(
        linalg.sqrtm(a)
    )


def assert_refused(transform, f):
    with pytest.raises(bw.TraceError, match=r"gradient|derivative") as caught:
        transform(f)(A)
    lines, first = inspect.getsourcelines(f)
    assert any(f"{__file__}:{first + at}:" in str(caught.value) for at in range(len(lines)))


@pytest.mark.parametrize("transform", [bw.grad, bw.jacfwd, bw.jacrev, bw.jacobian, bw.hessian, along])
@pytest.mark.parametrize("f", [root, declared])
def test_a_host_object(transform, f):
    assert_refused(transform, f)


@pytest.mark.parametrize("f", [in_a_namespace, in_a_deque, in_a_closure, in_an_outside_object])
def test_a_result_that_is_no_nest(f):
    assert_refused(along, f)
    assert_refused(lambda f: lambda a: bw.vjp(f, a), f)


@pytest.mark.parametrize(
    "f", [through_json, through_a_tree, through_a_branch, from_the_last_pass, into_a_rule]
)
def test_floats_that_come_back_from_python(f):
    assert_refused(bw.grad, f)


def test_a_host_call_is_named_for_what_it_is():
    with pytest.raises(bw.TraceError, match=r"host call \(`float`"):
        bw.grad(through_json)(A)


def test_a_host_object_as_the_argument():
    with pytest.raises(bw.TraceError, match="a derivative by it"):
        bw.function(lambda a: bw.grad(lambda r: float(r.sum()))(linalg.sqrtm(a)))(A)


def test_what_holds_no_floats_gets_none():
    def f(a):
        return a, f"{a.sum()}", np.tanh, a.dtype, types.SimpleNamespace(count=(a > 1).sum())

    assert along(f)(A)[1][1:] == (None,) * 4


def test_a_host_object_off_the_path():
    def f(a, data):
        scale = declared(data)
        return scale * (a * a).sum() + bw.stop_gradient(declared(a)), linalg.sqrtm(a)

    gradient, aux = bw.grad(f, has_aux=True)(A, 2 * A)
    assert_close(gradient, 2 * A * root(2 * A))
    assert_close(aux, linalg.sqrtm(A))


def test_the_way_out():
    @bw.custom_gradient
    def square_root(a):
        r = bw.callback(np.asarray, SPEC, linalg.sqrtm(a.copy()))
        sylvester = np.kron(r.T, np.eye(2)) + np.kron(np.eye(2), r)
        return r, lambda upstream: np.linalg.solve(sylvester, upstream.ravel()).reshape(2, 2)

    gradient = bw.grad(lambda a: square_root(square_root(a)).sum())(A)
    assert_close((gradient * A).sum(), root(linalg.sqrtm(A)) / 4)
