"""branchwise in a real Jupyter kernel."""

import os
import pathlib
import re
import time

import jupyter_client.manager
import nbclient
import nbformat
import pytest

import branchwise as bw

TOUR = pathlib.Path(__file__).parents[2] / "examples" / "tour.ipynb"


@pytest.fixture(autouse=True)
def this_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", f"{pathlib.Path(bw.__file__).parents[1]}{os.pathsep}{tmp_path}")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def run(notebook):
    """Run a notebook, and return each cell's outputs as text."""
    nbclient.NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    outputs = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    return ["".join(out.get("text") or "".join(out["data"].values()) for out in cell) for cell in outputs]


def test_the_tour_runs():
    shapes, graph, timings, redefined, refusal, gradient, data, model, history = run(nbformat.read(TOUR, 4))
    assert shapes == "((8, 4), (0, 4))"
    assert 'class="box while"' in graph
    assert timings.count("per loop") == 2
    assert redefined.startswith("(3, 4)") and "`squash` changed" in redefined
    assert "x / 2 if x[0] > 0" in refusal
    assert float(gradient.removeprefix("np.float64(").removesuffix(")")) == pytest.approx(0.125)
    assert "16 elements" in data
    assert "82 parameters" in model
    assert history.count("<svg") == 2


def test_autoreload(tmp_path):
    module = tmp_path / "edited.py"
    source = "import branchwise as bw\ndef helper(x):\n    return {}\n"
    source += "@bw.function\ndef decorated(x):\n    return {}\n"
    module.write_text(source.format("x + 1 if x > 0 else x", "x * 2 if x > 0 else x"))
    edited = source.format("x + 10 if x > 0 else x", "x * 20 if x > 0 else x")
    cells = [
        "%load_ext autoreload\n%autoreload 2",
        "import os, numpy as np, branchwise as bw\nfrom edited import decorated, helper",
        "f, one = bw.function(lambda x: helper(x)), np.int64(1)",
        "outer = bw.function(lambda x: decorated(x))\nprint(f(one), decorated(one), outer(one))",
        f"open({str(module)!r}, 'w').write({edited!r})\nos.utime({str(module)!r}, (2e9, 2e9))",
        "print(f(one), decorated(one), outer(one))",
    ]
    outputs = run(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))))
    assert (outputs[3], outputs[5]) == ("2 2 2\n", "11 20 20\n")


def test_the_interrupt_button_stops_a_graph_and_the_kernel_goes_on():
    source = """
import numpy as np, branchwise as bw
@bw.function
def spin(x):
    print("running", flush=True)
    while x > 0:
        x = x * 0.5 + 1
    return x
spin(np.float64(1))
"""
    manager, client = jupyter_client.manager.start_new_kernel(kernel_name="python3")
    try:
        request = client.execute(source)
        while client.get_iopub_msg(timeout=60)["msg_type"] != "stream":
            pass
        time.sleep(0.2)
        manager.interrupt_kernel()
        while (reply := client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != request:
            pass
        assert reply["content"]["ename"] == "KeyboardInterrupt"
        time.sleep(0.2)  # The kernel drops the requests that arrive just after an error.
        assert (
            client.execute_interactive("assert spin(np.float64(-1)) == -1", timeout=60)["content"]["status"]
            == "ok"
        )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


class Kernel:
    """Runs cells, each with a time limit."""

    def __init__(self, client):
        self.client = client

    def run(self, cell):
        return self.client.execute(cell, reply=True, timeout=120, stop_on_error=False)["content"]

    def define(self, cell):
        """Run a cell, and return its name."""
        reply = self.run(cell)
        assert reply["status"] == "ok", reply
        return f"Cell In[{reply['execution_count']}]"

    def text_of(self, expression):
        return self.run(f"raise Exception(str({expression}))")["evalue"]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    settings = {"PYTHONPATH": str(pathlib.Path(bw.__file__).parents[1]), "IPYTHONDIR": str(folder)}
    manager, client = jupyter_client.manager.start_new_kernel(env=os.environ | settings, cwd=folder)
    try:
        kernel = Kernel(client)
        kernel.define("import branchwise as bw, numpy as np\nx = np.arange(3.0)\ndef fail(x):\n    1 / 0")
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def shown(reply):
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(reply["traceback"]))


FAILING_LINES = {
    "raise": ("raise ValueError('always')", "ValueError"),
    "deferred raise": ("if y.sum() > 0: raise KeyError(y.sum())", "KeyError"),
    "assert": ("assert y.sum() < 0", "AssertionError"),
    "op": ("y = y[x.argmax() + 5]", "IndexError"),
    "shape": ("y = y @ np.ones(5)", "ValueError"),
    "name": ("y = undefined", "NameError"),
    "helper": ("fail(y)", "ZeroDivisionError"),
    "callback": ("bw.callback(fail, None, y)", "ZeroDivisionError"),
    "linear algebra": ("y = np.linalg.inv(np.outer(x, x))", "LinAlgError"),
    "refusal": ("y = y.astype(np.longdouble)", "TraceError"),
}


@pytest.mark.parametrize("line, error", FAILING_LINES.values(), ids=FAILING_LINES)
def test_an_error_shows_its_cell_and_line(kernel, line, error):
    cell = kernel.define(f"@bw.function\ndef f(x):\n    y = x + 1\n    {line}\n    return y")
    for _ in ("first", "warm"):
        reply = kernel.run("f(x)")
        assert reply["ename"] == error
        assert f"{cell}, line 4" in shown(reply)
        assert re.search(rf"-> 4 +{re.escape(line)}", shown(reply))
        assert "ipykernel_" not in shown(reply)


@pytest.mark.parametrize("mode", ["Plain", "Verbose", "Minimal", "Context"])
def test_each_of_ipythons_modes_shows_an_error(kernel, mode):
    kernel.define(f"%xmode {mode}\nf = bw.function(lambda x: x[x.argmax() + 5])")
    reply = kernel.run("f(x)")
    assert "IndexError" in shown(reply)
    assert ("x.argmax() + 5" in shown(reply)) == (mode != "Minimal")


def test_errors_of_feeds_gradients_and_loaded_graphs_are_shown(kernel):
    cell = kernel.define("@bw.function\ndef f(x):\n    return x[x.argmax() + 1]")
    assert kernel.run("f.trace(x)(np.ones((2, 2)))")["ename"] == "FeedError"
    assert f"{cell}, line 3" in shown(kernel.run("bw.grad(f)(x)"))
    reply = kernel.run("bw.save(f.trace(x), 'f.safetensors')\nbw.load('f.safetensors')(x)")
    assert reply["ename"] == "IndexError"
    assert cell in shown(reply)


@pytest.mark.parametrize(
    "view",
    [
        "graph",
        "graph.to_dot()",
        "graph._repr_html_()",
        "graph.profile(x)",
        "graph.deferred_errors[0]",
        "bw.save(graph, 'f.safetensors') or bw.load('f.safetensors')",
    ],
)
def test_views_of_a_graph_name_cells(kernel, view):
    cell = kernel.define(
        "def f(x):\n    if x.sum() < 0: raise ValueError\n    return x + 1\ngraph = bw.function(f).trace(x)"
    )
    text = kernel.text_of(view)
    assert f"{cell}, line 2" in text
    assert not re.search(r"\d\.py", text)
