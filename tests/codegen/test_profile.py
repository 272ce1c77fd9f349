"""Graph.profile gives each line its runs, its ops and a share of the time."""

import numpy as np
import pytest

import branchwise as bw


def iterate(x, steps):
    total = 0
    for i in range(steps):
        x = np.tanh(x @ x) * 2
        if i % 3 == 0:
            total += i
    return x[total]


def test_lines_have_their_runs_and_ops():
    args = np.eye(20), np.int64(7)
    profile = bw.function(iterate).trace(*args).profile(*args)
    lines = {line.source: line for line in profile.lines}
    product = lines["x = np.tanh(x @ x) * 2"]
    assert (product.filename, product.line) == (__file__, iterate.__code__.co_firstlineno + 3)
    assert (product.runs, set(product.ops)) == (7, {"matmul", "tanh", "multiply"})
    assert lines["total += i"].runs == 3
    assert 0 < product.seconds <= profile.seconds
    assert [line.seconds for line in profile.lines] == sorted(line.seconds for line in profile.lines)[::-1]

    table = str(profile).splitlines()
    assert table[0].split() == ["time", "share", "runs", "line", "ops", "source"]
    assert len(table) == len(profile.lines) + 2
    assert any(f"test_profile.py:{product.line}" in row and row.endswith(product.source) for row in table)


def test_a_profile_is_a_run_like_any_other():
    def bump(x, i):
        x[i] += 1

    x = np.zeros(3)
    graph = bw.function(bump).trace(x, np.int64(0))
    graph.compile()
    assert [line.runs for line in graph.profile(x, i=np.int64(1)).lines if "+=" in line.source] == [1]
    assert x.tolist() == [0, 1, 0]
    with pytest.raises(IndexError):
        graph.profile(x, np.int64(3))
    with pytest.raises(bw.FeedError):
        graph.profile(np.zeros(4), np.int64(0))
