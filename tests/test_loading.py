"""Most of the package loads on first need. Each check needs a process in which nothing is loaded yet."""

import subprocess
import sys
import textwrap

import pytest

START = """
import gc, importlib, math, pkgutil, sys
import numpy as np
import branchwise as bw
bw.function
from branchwise import numpy_api, trace
from branchwise.numpy_api import registry
from branchwise.trace import overrides, tensor
"""


@pytest.fixture
def run(tmp_path):
    def run(script):
        path = tmp_path / "script.py"
        path.write_text(START + textwrap.dedent(script))
        done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr

    return run


def test_a_simple_function_loads_nothing_late(run):
    run("""
        @bw.function
        def halve(x, limit):
            for _ in range(limit):
                while x[1:].sum() > 1:
                    x = x / 2 if x @ x > 0 else np.zeros_like(x)
            return x

        assert halve(np.ones(3), np.int64(2)).tolist() == [0.5] * 3
        late = [f"branchwise.trace.{name}" for name in trace.DEFERRED]
        late += [f"branchwise.numpy_api.{name}" for name in registry.LATE_FAMILIES]
        late += ["branchwise.graph", "branchwise.specs", "branchwise.pickling"]
        late += [f"branchwise.equivalents.{name}" for name in ("arithmetic", "containers", "iterables")]
        assert [name for name in late if name in sys.modules] == []
        assert gc.isenabled()
    """)


def test_whatever_a_late_module_registers_leads_to_it(run):
    run("""
        def tables():
            return {*registry.IMPLEMENTATIONS}, {*tensor.METHODS, *tensor.PROPERTIES}

        early_functions, early_members = tables()
        early = dict(registry.IMPLEMENTATIONS)
        numpy_api.supported()
        functions, members = tables()
        assert all(map(registry._may_be_implemented, functions - early_functions))
        assert all(hasattr(np.ndarray, name) and name[0] != "_" for name in members - early_members)
        assert all(registry.IMPLEMENTATIONS[function] is early[function] for function in early)
        for module in pkgutil.iter_modules(numpy_api.__path__):
            importlib.import_module(f"branchwise.numpy_api.{module.name}")
        assert tables() == (functions, members)

        for module in pkgutil.iter_modules(trace.__path__):
            before = set(overrides.HANDLERS)
            importlib.import_module(f"branchwise.trace.{module.name}")
            for key in overrides.HANDLERS.keys() - before:
                target = overrides.HANDLERS[key][0]
                assert overrides.LATE_HANDLERS.get(target.__module__) == module.name, target
    """)


def test_late_functions_methods_and_properties_load_in_a_trace(run):
    run("""
        def f(x):
            sizes = x.nbytes + math.floor(x[0, 0])
            return x.trace() + x.clip(1, 2) + np.add.reduce(x) + np.linalg.inv(x) + np.r_[x[0]] + sizes

        x = np.array([[2.5, 1], [0, 3]])
        np.testing.assert_allclose(bw.function(f)(x), f(x))
    """)


def test_a_mock_is_not_taken_for_the_function_that_it_replaces(run):
    run("""
        from unittest import mock

        def f(x):
            return np.where(x > 1, np.sort(x), math.exp(x[0]))

        def g(x):
            return np.median(x) + np.clip(x, 1, 2) + math.sqrt(x[0])

        x = np.array([3.0, 0.5])
        with mock.patch("numpy.clip") as clip, mock.patch("math.sqrt") as sqrt:
            np.testing.assert_allclose(bw.function(f)(x), f(x))
        assert numpy_api.lookup(clip) is None and overrides.handler_of(sqrt) is None
        np.testing.assert_allclose(bw.function(g)(x), g(x))
    """)
