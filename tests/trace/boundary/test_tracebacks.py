"""Each tool that reads a traceback finds the user's line in that of a graph."""

import io
import pdb
import traceback

import numpy as np
import pytest
import rich.console
import rich.traceback

import branchwise as bw


def pick(x):
    y = x + 1
    return y[x.argmax() + 5] * 2


def misshape(x):
    y = x + 1
    return y @ np.ones(5) * 2


def complain(x):
    if x.sum() > 0:
        raise ValueError(
            "too large",
        )


@pytest.fixture(params=[pick, misshape, complain])
def failures(request):
    """What pytest catches from the plain function, and from the decorated one."""
    caught = []
    for function in (request.param, bw.function(request.param)):
        with pytest.raises((IndexError, ValueError)) as failure:
            function(np.arange(3.0))
        caught.append(failure)
    return caught


def test_the_traceback_module_finds_the_same_expression(failures):
    def position(failure):
        last = traceback.extract_tb(failure.tb)[-1]
        return last.filename, last.name, last.lineno, last.end_lineno, last.colno, last.end_colno

    plain, staged = failures
    assert position(staged) == position(plain)
    assert traceback.format_tb(staged.tb)[-1] == traceback.format_tb(plain.tb)[-1]


def test_pytest_shows_the_same_source(failures):
    plain, staged = (failure.traceback[-1] for failure in failures)
    assert (staged.lineno, str(staged.getsource())) == (plain.lineno, str(plain.getsource()))
    assert staged.frame.lineno == plain.lineno


def test_pdb_lists_the_same_line(failures):
    def marked_lines(failure):
        output = io.StringIO()
        debugger = pdb.Pdb(stdin=io.StringIO("longlist\nquit\n"), stdout=output, nosigint=True, readrc=False)
        debugger.reset()
        debugger.interaction(None, failure.tb)
        return [line for line in output.getvalue().splitlines() if "->" in line]

    plain, staged = map(marked_lines, failures)
    assert plain and staged == plain


def test_rich_marks_the_same_line(failures):
    def marked_line(failure):
        console = rich.console.Console(file=io.StringIO(), width=120)
        console.print(rich.traceback.Traceback.from_exception(failure.type, failure.value, failure.tb))
        return [line for line in console.file.getvalue().splitlines() if "❱" in line][-1]

    assert marked_line(failures[1]) == marked_line(failures[0])


def test_an_error_of_a_loaded_graph_can_be_formatted(tmp_path):
    bw.save(bw.function(pick).trace(np.ones(3)), tmp_path / "pick.safetensors")
    with pytest.raises(IndexError) as failure:
        bw.load(tmp_path / "pick.safetensors")(np.ones(3))
    assert f"line {pick.__code__.co_firstlineno + 2}, in pick" in traceback.format_tb(failure.tb)[-1]
