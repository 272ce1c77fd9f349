"""Compiled leaves of numerical libraries are host calls whose results have types."""

import os
import sys
import time
import types

import numpy as np
import pytest
from oracle import check

import branchwise as bw
from branchwise.trace.compiled import isolation, table

pytest.importorskip("scipy")
from scipy.linalg import _fblas as blas
from scipy.linalg import _flapack as lapack
from scipy.ndimage import _nd_image, _ni_label
from scipy.signal import _peak_finding_utils, _sigtools
from scipy.spatial import _distance_pybind

A = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.2], [0.5, 0.2, 5.0]])
V = np.array([0.5, 2.0, 1.0, 3.0, 0.0, 4.0, 1.0])


def test_a_nest_of_arrays_and_numbers():
    def solve(a):
        lu, pivots, info = lapack.dgetrf(a)
        if info > 0:
            return a[0] * 0
        return lapack.dgetrs(lu, pivots, a[0] + 1)[0] * blas.dnrm2(a[1])

    decorated = check(solve, (A,), (A[::-1] * 2,), (np.ones((3, 3)),))
    assert decorated.trace(A).ops()["callback"] == 3
    assert "dgetrf`: it is compiled code" in decorated.explain()
    with pytest.raises(bw.TraceError, match="host_calls=False"):
        bw.function(solve, host_calls=False)(A)


def test_known_arguments_are_evaluated():
    decorated = check(lambda x: x * blas.dnrm2(np.array([3.0, 4.0])), (V,))
    assert "callback" not in decorated.trace(V).ops()


def test_writes_reach_every_name_of_an_array():
    def smooth(x, n):
        out = np.zeros((2, len(x)))
        flat = out.reshape(-1)
        for i in range(n):
            if x[i] > 0.7:
                _nd_image.uniform_filter1d(x + flat[7:], 3, 0, out[i % 2, ::-1], 2, 0.0, 0)
        _nd_image.uniform_filter1d(flat[:7], 2, 0, x, 2, 0.0, 0)
        return flat

    check(smooth, *((V, np.int64(n)) for n in (0, 2, 6)))


def test_a_result_that_may_be_an_argument():
    def add(x, y):
        total = blas.daxpy(x, y)
        total[0] = -1
        own = x * 2
        blas.daxpy(x, own)[1] = 7
        return total + y, own

    def strided(x, y):
        return add(x[::2], y[::2])

    check(add, (V, V + 1))
    check(strided, (V, V + 1))


def test_overwriting_depends_on_the_order_of_a_matrix():
    def update(a, x):
        return blas.dger(1.0, x, x, a=a, overwrite_a=True) + a

    check(update, (A, V[:3]), (np.asfortranarray(A), V[:3]))
    check(lambda a, x: blas.dger(1.0, x, x, a=np.asfortranarray(a * 2), overwrite_a=True), (A, V[:3]))
    check(lambda x: update(np.zeros((3, 3), order="F"), x), (V[:3],))
    with pytest.raises(bw.TraceError, match="Fortran order"):
        bw.function(lambda a, x: update(a.T * 2, x))(A, V[:3])


def test_sizes_that_only_a_run_knows():
    def peaks(x):
        found = x[_peak_finding_utils._local_maxima_1d(x)[0]]
        filtered = _sigtools._linear_filter(x[:2], np.array([1.0, 0.5]), x[x > 0.7], -1)
        points = x[x > 0.7, None]
        return found, filtered[::-1], _distance_pybind.cdist_euclidean(points, points).sum(0)

    assert check(peaks, (V,), (V[::-1] + 1,), (np.sort(V),)).trace_count == 1


def test_a_host_object_among_the_results():
    def label(x):
        labels = np.empty(x.shape, np.int32)
        count = _ni_label._label(x > 0.7, np.ones(3, bool), labels)
        return labels * count, str(_nd_image.value_indices(labels, False, np.zeros(1, np.int32)))

    check(label, (V,), (V + 1,))


def test_exceptions_are_the_functions_own():
    def filtered(a, x):
        try:
            return _sigtools._linear_filter(x[:2], a, x, -1)
        except ValueError:
            return -x

    check(filtered, (V[:2], V), (V[4:6], V))
    check(lambda x: _sigtools._linear_filter(x, x, x, 3) + 1 if x[0] > 1 else x, (V,), (V + 1,))


def test_gradients_and_files_refuse(tmp_path):
    def smoothed(x):
        out = np.empty_like(x)
        _nd_image.uniform_filter1d(x, 3, 0, out, 2, 0.0, 0)
        return out.sum()

    for function in (smoothed, lambda x: _sigtools._linear_filter(x, x, x, 0).sum()):
        with pytest.raises(bw.TraceError, match="gradient"):
            bw.grad(function)(V)
        with pytest.raises(bw.TraceError, match="cannot hold a host call"):
            bw.save(bw.function(function).trace(V), tmp_path / "graph")


@pytest.fixture
def listed(monkeypatch):
    """Put a function in the table, behind a class that the tracer takes for compiled code."""

    def add(function, leaf=table.ANY):
        module = types.ModuleType(f"extension{id(function)}")
        module.leaf = staticmethod(function)
        monkeypatch.setitem(sys.modules, module.__name__, module)
        monkeypatch.setitem(table.LEAVES, module.__name__, {"leaf": leaf})
        return module.leaf

    return add


def test_a_trial_has_no_effects(listed, capfd):
    calls = []

    def noisy(x):
        calls.append(os.write(1, b"called\n"))
        return x * 2

    leaf = listed(noisy)
    check(lambda x: leaf(x) + 1 if x[0] > 1 else x, (V,))
    assert (calls, capfd.readouterr().out) == ([], "")


@pytest.mark.parametrize("fail", [lambda: os._exit(1), lambda: time.sleep(60)])
def test_a_trial_that_does_not_end_leaves_no_type(listed, monkeypatch, fail):
    monkeypatch.setattr(isolation, "_SECONDS", 1)
    leaf = listed(lambda x: x * 2 if x[0] == V[0] else fail())
    with pytest.raises(bw.TraceError, match="has no type"):
        bw.function(lambda x: np.sum(leaf(x)))(V)


def test_writes_inside_a_container(listed):
    def double(arrays):
        arrays[0] *= 2

    leaf, append = listed(lambda pair: double(list(pair))), listed(lambda items: items.append(1))

    def doubled(x):
        own = x + 1
        leaf((own, x))
        return own

    def appended(x):
        items = [x[0]]
        append(items)
        return len(items)

    check(doubled, (V,))
    with pytest.raises(bw.TraceError, match="has changed"):
        bw.function(appended)(V)


def test_each_run_checks_the_type(listed):
    leaf = listed(lambda x: x[x > 0] * 1, table.SHAPED)
    decorated = bw.function(lambda x: leaf(x) + 1)
    assert decorated(V + 1).shape == V.shape
    with pytest.raises(bw.TraceError, match=r"gave float64\[6\], where the graph expects float64\[7\]"):
        decorated(V)
