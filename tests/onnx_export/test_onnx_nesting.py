"""Control flow that nests deeper than a runtime can read: flattened, or refused."""

import runpy

import numpy as np
import pytest
from onnx_support import RUN_FAILURES, assert_agrees, export

import branchwise as bw

VECTOR = bw.TensorSpec((None,), "float64")
COUNT = bw.TensorSpec((), "int64")
X = np.arange(3.0)


@pytest.mark.parametrize("arms", [7, 32, 400])
def test_a_chain_of_elifs(tmp_path, arms):
    source = "def chain(x, code):\n    if code == 0:\n        x = -x\n"
    source += "".join(f"    elif code == {n}:\n        x = x + {n}\n" for n in range(1, arms))
    (tmp_path / "chain.py").write_text(source + "    return x\n")
    chain = runpy.run_path(str(tmp_path / "chain.py"))["chain"]
    session = export(bw.function(chain).trace(X, COUNT), tmp_path)
    for code in range(-1, arms + 1, 1 + arms // 50):
        np.testing.assert_array_equal(session.run(None, {"x": X, "code": np.array(code)})[0], chain(X, code))


def nested(folder, template, levels):
    """Return the outermost of some functions, each of which calls the next. The last returns its `x`."""
    source = "import numpy as np\ndef f0(x, *rest):\n    return x\n"
    source += "".join(template.format(n=n, inner=f"f{n - 1}") for n in range(1, levels + 1))
    (folder / f"nested{levels}.py").write_text(source)
    return runpy.run_path(str(folder / f"nested{levels}.py"))[f"f{levels}"]


DESCEND = """
def f{n}(x, n):
    before = x * 0.5 + {n}
    if n > 0:
        assert n != 1000 + {n}
        return {inner}(before[::-1], n - 1) + before
    while before.max() > 2:
        before = before / 2
    return before + x[n]
"""


def test_only_the_sides_that_are_taken_run_and_fail(tmp_path):
    graph = bw.function(nested(tmp_path, DESCEND, 40)).trace(VECTOR, COUNT)
    session = export(graph, tmp_path)
    for n in (-4, -1, 0, 1, 20, 39, 40, 50, 1040):
        assert_agrees(session, graph, X, np.int64(n))
    assert_agrees(session, graph, X[:0], np.int64(45))
    with pytest.raises(RUN_FAILURES, match=r"nested40\.py"):
        session.run(None, {"x": X, "n": np.array(1040)})


COLLECT = """
def f{n}(x, n, items):
    if n > 0:
        items.append(x * {n})
        {inner}(x, n - 1, items)
"""


def test_lists_pass_through_deep_branches_in_a_loop(tmp_path):
    collect = nested(tmp_path, COLLECT, 34)

    def f(x, n):
        items = [x]
        for trip in range(n):
            collect(x, 12 * trip, items)
        return np.stack(items)

    graph = bw.function(f).trace(X, COUNT)
    session = export(graph, tmp_path)
    for n in (0, 2, 4):
        assert_agrees(session, graph, X, np.int64(n))


POWER = """
def f{n}(x, n):
    return np.sin({inner}(x, n - 1)) * x if n > 0 else x
"""


def test_the_gradient_of_deep_branches(tmp_path):
    power = nested(tmp_path, POWER, 34)
    graph = bw.function(bw.grad(lambda x, n: power(x, n).sum())).trace(X, COUNT)
    session = export(graph, tmp_path)
    for n in (0, 3, 40):
        assert_agrees(session, graph, X, np.int64(n))


LOOP = """
def f{n}(x, n):
    for _ in range(n):
        x = {inner}(x, n) + 1
    return x
"""
LOOP_IN_BRANCH = """
def f{n}(x, n):
    if x[0] < n:
        for _ in range(n):
            x = {inner}(x, n) + 1
    return x
"""


@pytest.mark.parametrize(("template", "levels"), [(LOOP, 31), (LOOP_IN_BRANCH, 15)], ids=["bare", "branches"])
def test_loops_export_as_deep_as_a_runtime_reads(tmp_path, template, levels):
    graph = bw.function(nested(tmp_path, template, levels)).trace(X, COUNT)
    session = export(graph, tmp_path)
    for n in (0, 1):
        assert_agrees(session, graph, X, np.int64(n))
    with pytest.raises(bw.TraceError, match=r"nested\d+\.py:\d+: .* deeper than the 31 levels"):
        export(bw.function(nested(tmp_path, template, levels + 1)).trace(X, COUNT), tmp_path)
