"""Random nests of statements behave the same when converted."""

import contextlib
import random

import pytest
import reference_runtime as rt

from branchwise.convert import control, convert

TESTS = ["see(a) % 2", "b > 1 and see(a) < 3", "not (a := a + 1) % 3", "0 < see(b) < 3 or a == 2"]
SIMPLE = ["a += 1", "b, a = a, see(b)", "c = see(a)", "see(c)", "return a", "raise KeyError(b)"]
COMPOUND = [
    ["if {test}:"],
    ["if {test}:", "elif b:", "else:"],
    ["for b in range(a % 3):", "else:"],
    ["while (fuel := fuel - 1) > 0 and ({test}):"],
    ["try:", "except KeyError as error:", "else:"],
    ["try:", "finally:"],
    ["with suppress(KeyError), failing(a):"],
    ["match a % 3, b:\n{indent} case (0, c) | (c, 1) if {test}:", " case [1, *_]:"],
]


@contextlib.contextmanager
def failing(value):
    yield
    if value % 2:
        raise KeyError(value)


def write_body(rng, depth, simple):
    indent = "  " * depth
    for _ in range(rng.randint(1, 3)):
        if depth > 3 or rng.random() < 0.45:
            yield indent + rng.choice(simple)
            continue
        for header in rng.choice(COMPOUND):
            yield indent + header.format(test=rng.choice(TESTS), indent=indent)
            jumps = ["break", "continue"] if header.startswith(("for", "while")) else []
            yield from write_body(rng, depth + 1, simple + jumps)


def observe(function, a):
    log = []
    try:
        result = function(lambda value: log.append(value) or value, a, 1, 9)
        return log, list(result) if hasattr(result, "send") else result
    except (KeyError, UnboundLocalError) as error:
        return log, repr(error)


@pytest.mark.parametrize("max_depth", [0, 2, 32])
@pytest.mark.parametrize("extra", [[], ["yield a"]], ids=["function", "generator"])
@pytest.mark.filterwarnings("ignore:.*in a 'finally' block:SyntaxWarning")
def test_random_programs(tmp_path, monkeypatch, max_depth, extra):
    monkeypatch.setattr(control, "_MAX_DEPTH", max_depth)
    rng = random.Random(max_depth)
    for index in range(40):
        lines = ["def f(see, a, b, fuel):", "  if a % 4: c = 0", *write_body(rng, 1, SIMPLE + extra)]
        path = tmp_path / f"program{index}.py"
        path.write_text("\n".join(lines))
        namespace = {"suppress": contextlib.suppress, "failing": failing}
        exec(compile(path.read_text(), str(path), "exec"), namespace)
        converted = convert(namespace["f"], rt)
        for a in range(6):
            assert observe(converted, a) == observe(namespace["f"], a), path.read_text()
