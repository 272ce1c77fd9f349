"""The layout of the package: its folders stand in an order, and no import goes up or round."""

import ast
import collections
import graphlib
import pathlib
from typing import NamedTuple

import pytest

PACKAGE = pathlib.Path(__file__).parents[2] / "python" / "branchwise"

# Each imports only from those before it. A folder's `__init__` comes after the folders inside it.
ORDER = """
    base tree convert polyfills core
    numpy_api.common numpy_api.arrays numpy_api.arithmetic numpy_api.reducing numpy_api.algebra
    numpy_api.structured numpy_api scipy_api
    trace.state trace.flow trace.stores trace.objects trace.compiled
    trace.interpreter trace.draws trace.handlers trace.array_handlers trace.boundary trace
    display jit transforms saving onnx_export testing
    nn configs regularizers layers initializers losses metrics optimizers callbacks data utils training
    decoding models.generation models
    pickled __init__
""".split()
MOST_MODULES = 21
# These wait for a package that is optional, and that the imported module needs at once.
LATE_IMPORTS = {("onnx_export.__init__", "onnx_export.model")}
# These load the libraries by name, on first use.
IMPORTS_BY_NAME = {"__init__", "pickled"}


class Import(NamedTuple):
    importer: str
    imported: str
    is_in_function: bool

    def __str__(self):
        return f"{self.importer} imports {self.imported}"


def sources(package):
    """Return each module's text by its name within the package, such as `jit.graph` or `jit.__init__`."""
    paths = sorted(package.rglob("*.py"))
    return {".".join(path.relative_to(package).with_suffix("").parts): path.read_text() for path in paths}


def named_by(node, importer):
    """Yield the dotted names that a node imports. The last part of one may be a module's attribute."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        start = ["branchwise", *importer.split(".")][: -node.level] if node.level else []
        yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)
    elif isinstance(node, ast.Call) and importer not in IMPORTS_BY_NAME:
        if ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (text.value for text in ast.walk(node.args[0]) if isinstance(text, ast.Constant))


def module_of(name, modules):
    """Return the module of ours that a dotted name leads into. The engine is below them all."""
    top, *parts = name.split(".")
    if top != "branchwise" or parts[:1] == ["_engine"]:
        return None
    starts = (parts[:count] for count in range(len(parts), -1, -1))
    candidates = (".".join(each) for start in starts for each in (start, [*start, "__init__"]))
    return next(candidate for candidate in candidates if candidate in modules)


def imports_of(modules):
    """Return all imports among the modules, those inside functions and for types too."""
    found = []
    for importer, text in modules.items():
        nodes = list(ast.walk(ast.parse(text)))
        functions = (node for node in nodes if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)))
        late = {inner for function in functions for inner in ast.walk(function)}
        for node in nodes:
            targets = (module_of(name, modules) for name in named_by(node, importer))
            found += [Import(importer, target, node in late) for target in targets if target]
    return found


def folder_of(module):
    return module.rpartition(".")[0] or module


def upward(imports):
    return [
        str(each)
        for each in imports
        if ORDER.index(folder_of(each.imported)) > ORDER.index(folder_of(each.importer))
    ]


def cycle(imports):
    graph = graphlib.TopologicalSorter()
    for each in imports:
        graph.add(each.importer, each.imported)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def late(imports):
    return [str(each) for each in imports if each.is_in_function and each[:2] not in LATE_IMPORTS]


def crowded(modules):
    counts = collections.Counter(name.rpartition(".")[0] for name in modules if not name.endswith("__init__"))
    return {folder: count for folder, count in counts.items() if count > MOST_MODULES}


MODULES = sources(PACKAGE)


@pytest.fixture(scope="module")
def imports():
    return imports_of(MODULES)


def test_every_folder_has_a_place_in_the_order():
    assert set(map(folder_of, MODULES)) == set(ORDER)


@pytest.mark.parametrize("faults", [upward, cycle, late])
def test_the_imports_have_no_fault(faults, imports):
    assert faults(imports) == []


def test_no_folder_is_crowded():
    assert crowded(MODULES) == {}


@pytest.mark.parametrize(
    ("faults", "text"),
    [
        (upward, "from branchwise.saving import reading"),
        (upward, "import branchwise.saving.reading"),
        (upward, "import branchwise as bw"),
        (upward, "from branchwise import Graph"),
        (upward, "from .. import saving"),
        (upward, "if TYPE_CHECKING:\n    from branchwise.saving.reading import LoadedGraph"),
        (upward, "importlib.import_module('branchwise.saving')"),
        (cycle, "from branchwise.jit import decorator"),
        (cycle, "def f():\n    from .decorator import Function"),
        (late, "class C:\n    def f(self):\n        from branchwise.jit import feeds"),
    ],
)
def test_a_fault_is_found(faults, text):
    modules = dict.fromkeys(MODULES, "") | {"jit.decorator": "from branchwise.jit.graph import Graph"}
    assert not faults(imports_of(modules))
    assert faults(imports_of(modules | {"jit.graph": text}))


def test_a_crowd_is_found():
    assert crowded([f"jit.module{number}" for number in range(25)]) == {"jit": 25}
