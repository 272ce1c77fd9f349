"""The work of tracing grows in proportion to the program. It is counted in lines of Python that run."""

import importlib.util
import sys

import numpy as np
import pytest

import branchwise as bw

# The lines that are repeated, with `#` for the number of the copy.
PROGRAMS = {
    "branches and writes": ["if x[0] < #:", "    x = x * 2", "x[1] = #"],
    "loops and writes": ["while x[0] < #:", "    x = x * 2", "x[1] = #"],
    "arrays that live on": ["v# = x * 2 if x[0] < # else x * 3", "v#[0] = 1", "kept.append(v#)"],
}


def lines_run(path, lines, copies):
    body = [line.replace("#", str(copy)) for copy in range(copies) for line in lines]
    path.write_text(
        "def f(x):\n    kept = []\n" + "".join(f"    {line}\n" for line in body) + "    return x, kept\n"
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    count, before = 0, sys.gettrace()

    def note(frame, event, argument):
        nonlocal count
        count += 1
        return note

    sys.settrace(note)
    try:
        bw.function(module.f).trace(np.ones(2))
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_copy_costs_the_same(name, tmp_path):
    _, short, middle, long = (lines_run(tmp_path / f"m{n}.py", PROGRAMS[name], n) for n in (1, 4, 12, 20))
    assert long - middle <= 1.012 * (middle - short)
