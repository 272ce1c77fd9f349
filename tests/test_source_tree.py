"""The rules of docs/internals/architecture.md that the compiler does not enforce."""

import collections
import graphlib
import pathlib
import re

from branchwise import _engine

ROOT = pathlib.Path(__file__).parent.parent
ENGINE = ROOT / "csrc"
FOLDERS = [
    "core",
    "kernels/math",
    "kernels/loops",
    "kernels/sort",
    "kernels/filters",
    "kernels/fourier",
    "kernels/blas",
    "kernels/linalg",
    "kernels/compact",
    "kernels/factors",
    "kernels/convolution",
    "ir",
    "ops",
    "ops/indexing",
    "ops/elementwise",
    "ops/shapes",
    "ops/reductions",
    "ops/linalg",
    "ops/images",
    "ops/lists",
    "ops/containers",
    "ops/foreign",
    "ops/random",
    "transforms",
    "transforms/autodiff",
    "transforms/forward",
    "transforms/batching",
    "passes",
    "passes/arrays",
    "fuse",
    "loops",
    "loops/lowering",
    "loops/passes",
    "vm",
    "codegen",
    "codegen/nests",
    "toolchain",
    "binding/base",
    "binding/arrays",
    "binding/graphs",
    "binding/patterns",
    "binding/calls",
    "binding",
]
MOST_MODULES = 20
SOURCES = {
    path.relative_to(ENGINE): path.read_text()
    for path in sorted(ENGINE.rglob("*"))
    if path.suffix in (".c", ".h", ".inc")
}


def included_by(path):
    # A header may be named in a macro, for a later `#include`.
    pattern = r'^\s*#\s*(?:include|define \w+) "([^"]+\.(?:h|inc))"'
    return [pathlib.Path(name) for name in re.findall(pattern, SOURCES[path], re.MULTILINE)]


def test_a_folder_includes_only_from_those_before_it():
    assert {str(path.parent) for path in SOURCES} == set(FOLDERS)
    wrong = []
    for path in SOURCES:
        allowed = FOLDERS[: FOLDERS.index(str(path.parent)) + 1]
        wrong += [f"{path} includes {name}" for name in included_by(path) if str(name.parent) not in allowed]
    assert wrong == [], f"write `folder/file.h`, and keep to the order {FOLDERS}"


def test_headers_form_no_cycle():
    order = graphlib.TopologicalSorter({path: included_by(path) for path in SOURCES}).static_order()
    assert set(order) == set(SOURCES)


def test_no_folder_is_crowded():
    modules = {path.with_suffix("") for path in SOURCES}
    counts = collections.Counter(str(module.parent) for module in modules)
    assert [folder for folder, count in counts.items() if count > MOST_MODULES] == []


def test_only_the_binding_knows_python():
    pattern = re.compile(r'^\s*#\s*include [<"](Python\.h|numpy/)', re.MULTILINE)
    assert {path.parts[0] for path, text in SOURCES.items() if pattern.search(text)} == {"binding"}


def test_every_op_is_registered():
    text = "\n".join(text for path, text in SOURCES.items() if path.parts[0] == "ops")
    defined = set(re.findall(r"^BW_OP\((\w+),", text, re.MULTILINE))
    assert defined
    assert defined - set(_engine.op_names()) == set(), "list each op in BW_OPS of csrc/ops/registry.h"


def test_no_op_is_recognised_by_its_name():
    pattern = re.compile(r"strn?cmp\([^;]*op->name|[=!]= *bw_op_find\(")
    assert [str(path) for path, text in SOURCES.items() if pattern.search(text)] == []


def test_every_op_has_its_own_name():
    names = _engine.op_names()
    assert [name for name in names if names.count(name) > 1] == []


def test_every_op_is_in_the_manual():
    first_cells = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs" / "internals" / "ops.md").read_text(), re.MULTILINE
    )
    without_operands = re.sub(r"\(.*?\)|\[.*?\]", " ", " ".join(first_cells))
    documented = set(re.findall(r"\w+", without_operands))
    assert documented == set(_engine.op_names()), "give each op a row in docs/internals/ops.md"
