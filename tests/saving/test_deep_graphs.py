"""Graphs whose regions nest deeper than Python recurses."""

import copy
import pickle
import runpy
import sys

import numpy as np

import branchwise as bw


def test_a_long_chain_of_elifs_is_saved_and_pickled(tmp_path):
    depth = 300 if sys.version_info[:2] == (3, 12) else 400  # Its own limit on C recursion comes first.
    source = "import logging\ndef chain(x, code):\n    logging.debug('start')\n"
    source += "    if code == 0:\n        x = -x\n"
    source += "".join(f"    elif code == {n}:\n        x = x + {n}\n" for n in range(1, depth))
    (tmp_path / "chain.py").write_text(source + "    return x\n")
    chain = runpy.run_path(str(tmp_path / "chain.py"))["chain"]
    x, limit = np.arange(3.0), sys.getrecursionlimit()
    graph = bw.function(chain).trace(x, bw.TensorSpec((), "int64"))
    bw.save(graph, tmp_path / "chain.bw")
    for copied in (bw.load(tmp_path / "chain.bw"), pickle.loads(pickle.dumps(graph)), copy.deepcopy(graph)):
        for code in (0, 200, depth - 1, depth):
            np.testing.assert_array_equal(copied(x, np.int64(code)), chain(x, code))
    assert graph.to_dot().count("subgraph") >= depth
    assert "chain" in graph._repr_html_()
    assert sys.getrecursionlimit() == limit
