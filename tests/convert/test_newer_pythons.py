"""What Python 3.14 and 3.15 added. The programs are text, since older versions cannot parse them."""

import runpy
import sys

import numpy as np
import pytest

import branchwise as bw

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")

PROGRAMS = {
    "method with a docstring": """
class Scaler:
    def scale(self, x):
        "Scale."
        return x if x.sum() > 0 else self.flip(x)
    @staticmethod
    def flip(x):
        return -x if x[0] < 0 else x
f = Scaler().scale
""",
    "undefined annotations": """
def f(x: Undefined) -> Undefined:
    def inner(y: Undefined) -> 1 / 0:
        return y if y.sum() > 0 else -y
    return inner(x)
""",
    "annotation of a local": """
def f(x):
    kind = int
    def inner(y: kind):
        return y if y.sum() > 0 else -y
    kind = float
    return inner(x), inner.__annotations__["y"] is float
""",
    "dataclass with undefined annotations": """
import dataclasses
@dataclasses.dataclass
class Pair:
    first: Undefined
    second: Undefined = 2
def f(x):
    pair = Pair(x)
    return pair.first * pair.second
""",
    "exceptions without brackets": """
def f(x):
    try:
        return {}["key"]
    except KeyError, ValueError:
        return x if x.sum() > 0 else -x
""",
    "template string that is not reached": """
def f(x, verbose=False):
    if verbose:
        print(t"{x.sum()!r:>{3}}")
    return x if x.sum() > 0 else -x
""",
    "template string": """
def f(x):
    template = t"a{len(x)!r:>{2}}b"
    field = template.interpolations[0]
    return x * field.value, template.strings, field.expression, field.conversion, field.format_spec
""",
}

PROGRAMS_OF_315 = {
    "unpacking in a list": "def f(x):\n    return sum([*(v, 2 * v) for v in x if v > 0])",
    "unpacking in a generator": "def f(x):\n    return sum(*[*(v, k) for k in range(2)] for v in x)",
    "unpacking in a set": "def f(x):\n    return x * len({*(k, k + 1) for k in range(3)})",
    "unpacking in a dict": "def f(x):\n    return {**{k: x[k], 0: x * k} for k in range(3)}",
    "lazy module": "lazy import colorsys\ndef f(x):\n    return x * colorsys.ONE_THIRD",
    "lazy function": "lazy from numpy.linalg import norm\ndef f(x):\n    return x / norm(x)",
    "lazy import that fails": """
lazy import no_such_module
def f(x):
    return x * no_such_module.scale if x.sum() > 9 else -x
""",
    "frozen dict": "T = frozendict(a=2.0, b=3.0)\ndef f(x):\n    return x * T['a'] + sum(T.values())",
}
if sys.version_info >= (3, 15):
    PROGRAMS |= PROGRAMS_OF_315


def define(tmp_path, source):
    path = tmp_path / "program.py"
    path.write_text(source)
    return runpy.run_path(str(path))["f"]


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_the_result_is_pythons(tmp_path, source):
    plain = define(tmp_path, source)
    graph = bw.function(plain).trace(np.ones(3))
    for x in (np.ones(3), -np.ones(3)):
        np.testing.assert_equal(graph(x), plain(x))


@pytest.mark.filterwarnings("error")
def test_conversion_repeats_no_warning_of_the_compilers(tmp_path):
    source = "def numbers():\n    try:\n        yield 1\n    finally:\n        return\n"
    with pytest.warns(SyntaxWarning):
        plain = define(tmp_path, source + "def f(x):\n    return x + next(numbers())")
    assert bw.function(plain)(np.float64(1)) == 2


def test_a_template_string_hides_no_tensor(tmp_path):
    plain = define(tmp_path, 'def f(x):\n    return t"{x.sum()}".interpolations[0]')
    with pytest.raises(bw.TraceError, match=r"program\.py:2"):
        bw.function(plain)(np.ones(3))
