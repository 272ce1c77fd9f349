"""branchwise in a real Jupyter kernel."""

import os
import pathlib
import time

import jupyter_client.manager
import nbclient
import nbformat
import pytest

import branchwise as bw

TOUR = pathlib.Path(__file__).parent.parent / "examples" / "tour.ipynb"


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
