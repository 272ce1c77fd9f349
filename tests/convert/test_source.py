"""Definitions are found by their code, and stale text is never converted."""

import gc
import linecache
import os.path
import site
import subprocess
import sys
import warnings
import weakref

import pytest
import reference_runtime as rt

from branchwise.convert import NoSource, Unsupported, convert


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "module.py"
        path.write_text(text)
        namespace = {}
        exec(compile(text, str(path), "exec"), namespace)
        return namespace["f"]

    return load


@pytest.mark.parametrize(
    "text",
    [
        "g, f, h = lambda: 0, lambda: 1, lambda: 1.0",
        "f = (lambda: lambda: 1)()",
        "f = {\n  'a': lambda: 0,\n  'b': lambda: (\n1),\n}['b']",
        "def g(h=lambda: 1): return h\nf = g()",
        "keep = lambda g: g\n@keep\n@(\n  keep)\ndef f(\n):\n\treturn 1",
        "if True:\n  def f(): return 1\nelse:\n  def f(): return 2",
        "from fractions import Fraction\ndef f():\n  return int(Fraction.from_float(1.0))",
        "math = __import__('math')\ndef f():\n  return math.floor(1.5)",
        "class A:\n  __v = 1\n  global f\n  def f(): return A.__v",
        "class A:\n  __v = 1\n  g = [lambda: A.__v for _ in 'a']\nf = A.g[0]",
        "from __future__ import annotations\ndef f():\n  def g(x: N): pass\n  return len(g.__annotations__)",
        "s = super\nclass A(int):\n  def g(self): return super().__abs__()\nf = A.g\nf.__defaults__ = A(1),",
        "def f():\n  'é'; return len('é') \\\n+ 0",
    ],
)
def test_finds_the_definition(load, text):
    assert repr(convert(load(text), rt)()) == "1"


@pytest.mark.parametrize(
    "edited",
    [
        "def f(x):\n    return [x + 1.0 for _ in 'a']\n",
        "def f(x):\n    return [x - 1 for _ in 'a']\n",
        "def f(y):\n    return [y + 1 for _ in 'a']\n",
        "def f(x):\n    return [x + 1 for _ in 'a']\n    yield\n",
        "\ndef f(x):\n    return [x + 1 for _ in 'a']\n",
        "def f(x:\n",
        "",
    ],
)
def test_refuses_edited_text(load, tmp_path, edited):
    function = load("def f(x):\n    return [x + 1 for _ in 'a']\n")
    (tmp_path / "module.py").write_text(edited)
    with pytest.raises(NoSource, match=r"module\.py"):
        convert(function, rt)


def test_sees_a_reloaded_file(load):
    assert convert(load("def f(): return 1"), rt)() == 1
    assert convert(load("def f(): return 22"), rt)() == 22


def test_refuses_a_function_without_text():
    with pytest.raises(NoSource, match="<string>"):
        convert(eval("lambda: 1"), rt)


def test_frozen_module():
    assert convert(os.path.splitext, rt)("a.b") == ("a", ".b")
    assert convert(site._getuserbase, rt)() == site._getuserbase()  # holds a constant set


def test_function_rewritten_by_pytest(monkeypatch):
    def positive(x):
        assert x > 0, "negative"
        return x

    def small(x):
        assert x < 10

    assert convert(positive, rt)(1) == 1
    with pytest.raises(AssertionError, match="negative"):
        convert(positive, rt)(-1)
    edited = [line.replace("x < 10", "x < 11") for line in linecache.getlines(__file__)]
    monkeypatch.setattr(linecache, "getlines", lambda *_: edited)
    with pytest.raises(NoSource):
        convert(small, rt)


def run_python(*arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def test_ipython_cells(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    script = r"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell()
shell.run_cell("import reference_runtime as rt\nfrom branchwise.convert import convert")
for step in (1, 2):
    shell.run_cell(f"import math\n%xmode Plain\ndef f(x):\n    return math.floor(x) + {step}")
    shell.run_cell("print('result', convert(f, rt)(1.5))")
"""
    lines = run_python("-c", script).splitlines()
    assert [line for line in lines if line.startswith("result")] == ["result 2", "result 3"]


def test_assert_is_dropped_when_optimizing(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import reference_runtime as rt\nfrom branchwise.convert import convert\n"
        "def f():\n    'Documented.'\n    assert False\n    return 1 if f else 2\nprint(convert(f, rt)())"
    )
    assert run_python("-OO", script) == "1\n"


def test_does_not_repeat_syntax_warnings(load):
    with pytest.warns(SyntaxWarning):
        function = load("def f(x): return x is 1")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert convert(function, rt)(None) is False


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("\nasync def f(): pass", 2),
        ("async def f(): yield", 1),
        ("def f(x):\n  return (i async for i in x)", 2),
        ("def f():\n  try: pass\n  except* KeyError: pass", 3),
        ("def f(x):\n  return " + "+".join("x" * 1200), 1),
    ],
    ids=["coroutine", "async generator", "async for", "except*", "too deep"],
)
def test_unsupported(load, text, line):
    with pytest.raises(Unsupported) as caught:
        convert(load(text), rt)
    assert caught.value.line == line
    assert caught.value.filename.endswith("module.py")


def test_cache_lives_as_long_as_the_code(load):
    function = load("def f(): return 1")
    converted = weakref.ref(convert(function, rt).__code__)
    assert convert(function, rt).__code__ is converted()
    del function
    gc.collect()
    gc.collect()  # On a free-threaded Python, only a collection frees code.
    assert converted() is None


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
def test_type_parameters(load):
    function = load(
        "def f[T](x: T):\n  def g[U](y: U = x) -> U: return y, T, U\n"
        "  type A = list[x]\n  return g(), g.__type_params__, g.__annotations__, g.__qualname__, A.__value__"
    )
    assert repr(convert(function, rt)(1)) == repr(function(1))


def test_long_run_of_early_returns(load):
    body = "".join(f"  x += 1\n  if x == {2 * i}: return {i}\n" for i in range(1, 1500))
    function = load(f"def f(x):\n{body}")
    for x in (1, 31, 32, 33, 1400, -1):
        assert convert(function, rt)(x) == function(x)


def test_deep_nesting(load):
    body = "".join(f"{' ' * i}if x > {i}:\n{' ' * i} x -= 1\n" for i in range(1, 80))
    function = load(f"def f(x):\n{body} return x")
    assert convert(function, rt)(150) == function(150)
