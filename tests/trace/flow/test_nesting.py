"""Deep nests of loops: what they compute, and how often their bodies are traced."""

import ast
import importlib.util
import os
import random

import numpy as np
import pytest
from oracle import check

import branchwise as bw
from branchwise.convert.lifetimes import ending_with_loops
from branchwise.trace.flow import carrying

SCALE = float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1"))
PROLOGUE = """import numpy as np
class Box:
    pass
def f(x, n):
    total, last, older, kept, table, box = 0, None, None, [], {"a": np.zeros(2), "g": np.sin}, Box()
    box.same, box.count, row = x + 1, 0, x * 2
"""
EPILOGUE = "    return total, older, kept, table['a'], box.count, row\n"
HEADERS = {
    "range": ["for i# in range(n):"],
    "long range": ["for i# in range(40):"],
    "while": ["i# = 0", "while i# < n:", "    i# += 1"],
}
STATEMENTS = [
    "total += x[0]",
    "total += i# + 1",
    "older, last = last, x[1] * i#",
    "if last is not None: total += last",
    "kept.append(x[0] + i#)",
    "if kept: total += kept[-1]",
    "table['a'][0] += table['g'](x[1])",
    "box.count += box.same[0]",
    "row = row * 0.5 + 1",
    "t# = x[0] * i#; total -= t#",
    "if total > 30: break",
    "if i# == 1: continue",
    "if total > 60: return total, older, kept, x, box.count, row",
    "if total < -50: raise ValueError('low')",
]


def load(folder, name, lines):
    path = folder / f"{name}.py"
    path.write_text(PROLOGUE + "".join(f"    {line}\n" for line in lines) + EPILOGUE)
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def wrapped(header, level, body):
    return [line.replace("#", str(level)) for line in (*header, *(f"    {line}" for line in body))]


def cost_of(function, monkeypatch):
    """Return how many bodies are traced, and how many places they carry in all."""
    sizes, attempt = [], carrying.Loop._attempt

    def counted(loop, first_test, carried, step):
        sizes.append(len(carried))
        return attempt(loop, first_test, carried, step)

    with monkeypatch.context() as patch:
        patch.setattr(carrying.Loop, "_attempt", counted)
        bw.function(function).trace(np.ones(2), np.int64(2))
    return np.array([len(sizes), sum(sizes)])


@pytest.mark.parametrize(
    ("header", "statement"),
    [("long range", 0), ("while", 9), ("range", 4), ("range", 6), ("range", 7), ("range", 12)],
)
def test_each_level_costs_the_same(header, statement, tmp_path, monkeypatch):
    costs = []
    for depth in (3, 5, 7):
        lines = [STATEMENTS[statement]]
        for level in range(depth):
            lines = wrapped(HEADERS[header], level, lines)
        costs.append(cost_of(load(tmp_path, f"depth{depth}", lines), monkeypatch))
    assert (costs[2] - costs[1]).tolist() == (costs[1] - costs[0]).tolist()


@pytest.mark.parametrize("seed", range(round(5 * SCALE)))
def test_random_nests(seed, tmp_path):
    rng, lines = random.Random(seed), []
    headers = [rng.choice([HEADERS["range"], HEADERS["while"]]) for _ in range(rng.randint(3, 5))]
    if rng.random() < 0.5:
        headers[rng.randrange(len(headers))] = HEADERS["long range"]
    for level, header in enumerate(headers):
        before, after = (rng.sample(STATEMENTS, rng.randint(0, 2)) for _ in range(2))
        lines = wrapped(header, level, [*before, *lines, *after] or ["pass"])
    calls = [(np.array([first, 0.5]), np.int64(n)) for first, n in ((1.0, 2), (-1.0, 2), (0.01, 1), (1.0, 0))]
    check(load(tmp_path, "nest", lines), *calls)


def test_a_variable_that_outlives_its_loop_is_kept():
    def outlive(x, n):
        readers, found = [], 0.0
        for _ in range(2):
            for i in range(3):
                captured = x[0] * i
                readers.append(lambda: captured)
            for j in range(n):
                after = x[0] + j
            for k in range(n):
                if k:
                    found += earlier  # noqa: F821
                earlier = x[1] + k  # noqa: F841
            found += after + readers[0]()
        return found

    check(outlive, (np.array([1.0, 2.0]), np.int64(3)), (np.array([1.0, 2.0]), np.int64(0)))


@pytest.mark.parametrize(
    ("after", "ending"), [("pass", ["a", "i"]), ("a += 1", ["i"]), ("del i", ["a"]), ("locals()", [])]
)
def test_which_variables_end_with_a_loop(after, ending):
    body = ast.parse(f"for i in xs:\n    a = i\n    b = b + a\n    c[0] = 1\n{after}").body
    assert sorted(ending_with_loops(body)[body[0]]) == ending


def test_a_long_loop_around_a_pick_among_arrays_is_rolled():
    def alternate(first, second, turns):
        for step in range(len(turns)):
            (first, second)[int(turns[step])][step % 2] += step
            (first, second)[step % 2][0] *= 0.5

    turns = np.arange(2000) % 3 % 2
    mine, theirs = np.zeros((2, 2)), np.zeros((2, 2))
    decorated = bw.function(alternate)
    decorated(*mine, turns)
    alternate(*theirs, turns)
    assert mine.tolist() == theirs.tolist()
    assert sum(decorated.trace(*mine, turns).ops().values()) < 200


def test_whiles_with_known_tests_do_not_multiply_the_loops_within():
    def sweep(x):
        for scale in tuple(range(12)):
            row = 0
            while row < 5:
                for i in range(len(x)):
                    for j in range(len(x)):
                        if x[i] > x[j]:
                            x[i] -= (x[j] + row) / (scale + 50)
                row += 1
        return x

    decorated, x = bw.function(sweep), np.linspace(0, 1, 8)
    assert decorated(x.copy()).tolist() == sweep(x.copy()).tolist()
    assert decorated.trace(x).ops()["while"] < 48
