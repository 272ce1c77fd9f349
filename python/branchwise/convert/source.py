"""Find the definition of a code object, and prove that the text is what it was compiled from."""

import __future__

import ast
import copy
import functools
import inspect
import itertools
import linecache
import sys
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from branchwise.base import locations

from . import nodes
from .analysis import mangle
from .errors import NoSource
from .nested import first_line, is_inner_scope

_SCRATCH_FILE = "<branchwise source check>"
_IGNORE_SCRATCH = ("ignore", None, Warning, _SCRATCH_FILE, 0)
_CO_METHOD = 0x8000000  # Since Python 3.14.
# These say where a definition stands, which differs once it is compiled alone.
_PLACEMENT_FLAGS = inspect.CO_NESTED | _CO_METHOD
_COMPARED = (
    "co_code",
    "co_names",
    "co_varnames",
    "co_cellvars",
    "co_argcount",
    "co_posonlyargcount",
    "co_kwonlyargcount",
    "co_exceptiontable",
)

# The script or the cells of the process that sent us a function, whose code may have lost its file name.
pickled_texts: set[tuple[str, ...]] = set()


class Definition(NamedTuple):
    """A def or lambda, and the class whose name mangles its private names."""

    node: ast.FunctionDef | ast.Lambda
    class_name: str | None


class _Index(NamedTuple):
    """The definitions in some text by name and first line, and the names that it imports."""

    definitions: dict[tuple[str, int], list[Definition]]
    imports: set[str]


def future_flags(code: CodeType) -> int:
    """The `__future__` features that `code` was compiled with."""
    return code.co_flags & __future__.annotations.compiler_flag


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Definition:
    """Return the definition that compiles to `code`, whose globals are `namespace`."""
    filename = code.co_filename
    if filename.startswith("<frozen "):
        filename = namespace.get("__file__") or filename
    lines = linecache.getlines(filename, namespace)
    found = _search(code, namespace, lines)
    if found is None:
        linecache.checkcache(filename)  # the cached lines may predate a reload
        fresh = linecache.getlines(filename, namespace)
        if not lines and not fresh:
            for text in pickled_texts if namespace.get("__name__") == "__main__" else ():
                if found := _search(code, namespace, list(text)):
                    return found
            raise NoSource(f"it comes from {filename}")
        if fresh != lines:
            found = _search(code, namespace, fresh)
    if found is None:
        raise NoSource(
            f"the text at {locations.label(filename, code.co_firstlineno)} is not what `{code.co_name}` was "
            "compiled from; if the file was edited, reload it"
        )
    return found


def _search(code: CodeType, namespace: dict[str, Any], lines: list[str]) -> Definition | None:
    if not 0 < code.co_firstlineno <= len(lines):
        return None
    for candidates, imports in _guesses(code, namespace, lines):
        matches = []
        for candidate in candidates:
            compiled = _recompile(candidate, code, imports, namespace, lines)
            if compiled is not None and _same_code(compiled, code):
                if compiled.co_linetable == code.co_linetable:
                    return candidate
                matches.append(candidate)
        if matches:
            return matches[0]
    return None


def _guesses(
    code: CodeType, namespace: dict[str, Any], lines: list[str]
) -> Iterator[tuple[list[Definition], Iterable[str]]]:
    """Yield candidates and the module's imports, from the cheapest guess to the whole file.

    Imports matter because `name.method()` compiles differently if the module imports `name`.
    A notebook compiles each statement alone, so there the right guess is none.
    """
    nearby = _parse_excerpt(code, lines)
    modules = [name for name in _names(code) if issubclass(type(namespace.get(name)), ModuleType)]
    yield nearby, modules
    if modules:
        yield nearby, ()
    index = _index_file("".join(lines))
    candidates = index.definitions.get((code.co_name, code.co_firstlineno), [])
    yield candidates, index.imports
    yield candidates, ()


def _names(code: CodeType) -> set[str]:
    names = {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}
    for constant in code.co_consts:
        if is_inner_scope(constant):
            names |= _names(constant)
    return names


def _parse_excerpt(code: CodeType, lines: list[str]) -> list[Definition]:
    """Parse only the lines that `code` seems to span, which is far quicker than its file."""
    start = code.co_firstlineno - 1
    indent = len(lines[start]) - len(lines[start].lstrip())
    end = max(start + 1, *(line or 0 for _, _, line in code.co_lines()))
    while end < len(lines) and lines[end][: indent + 1].strip()[:1] in ("", "#", ")", "]", "}"):
        end += 1
    padding = "\n" * (start - 1) + "if 1:\n" if indent else "\n" * start
    tree = _compile(padding + "".join(lines[start:end]), ast.PyCF_ONLY_AST)
    if tree is None or not tree.body:
        return []
    first = tree.body[0].body[0] if indent else tree.body[0]
    class_name = _enclosing_class(code.co_qualname)
    if isinstance(first, ast.FunctionDef) and first.name == code.co_name:
        return [Definition(first, class_name)]
    return _index(tree, class_name).definitions.get((code.co_name, code.co_firstlineno), [])


def _enclosing_class(qualname: str) -> str | None:
    """The innermost class in a qualified name, where a function is followed by `<locals>`."""
    for scope, inner in reversed(list(itertools.pairwise(qualname.split(".")))):
        if scope.isidentifier() and inner != "<locals>":
            return scope
    return None


@functools.lru_cache(maxsize=16)
def _index_file(text: str) -> _Index:
    tree = _compile(text, ast.PyCF_ONLY_AST)
    return _Index({}, set()) if tree is None else _index(tree, None)


def _index(tree: ast.AST, outer_class: str | None) -> _Index:
    index = _Index({}, set())
    pending = [(tree, outer_class, True)]
    while pending:
        node, class_name, is_global = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            key = getattr(node, "name", "<lambda>"), first_line(node)
            index.definitions.setdefault(key, []).append(Definition(node, class_name))
        elif isinstance(node, ast.alias) and is_global and node.name != "*":
            index.imports.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and is_global and node.id == "super":
            index.imports.add("super")  # any global mention changes how `super().name` compiles
        for child in ast.iter_child_nodes(node):
            if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt):
                pending.append((child, node.name, False))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                pending.append((child, class_name, False))
            else:
                pending.append((child, class_name, is_global))
    return index


def _recompile(
    definition: Definition,
    code: CodeType,
    imports: Iterable[str],
    namespace: dict[str, Any],
    lines: list[str],
) -> CodeType | None:
    """Compile a definition alone, inside scopes that stand in for those around `code`."""
    node, class_name = definition
    signature = nodes.bare_signature(node.args)
    body: list[ast.stmt] = []
    if isinstance(node, ast.Lambda):
        body.append(nodes.evaluate(nodes.locate(ast.Lambda(signature, node.body), node)))
    else:
        if mangle(node.name, class_name) not in code.co_freevars:
            body.append(nodes.locate(ast.Global([node.name]), node))
        body.append(nodes.define(node.name, signature, node.body, nodes.line(first_line(node))))
    top = nodes.line(1)
    outer: ast.stmt = nodes.define("outer", nodes.signature(code.co_freevars), body, top)
    if class_name is not None:
        outer = nodes.define_class(class_name, [outer], top)
    module = ast.Module([*map(nodes.mark_imported, imports), outer], [])
    if "@pytest_ar" in code.co_names:
        module = _with_pytest_assertions(module, namespace, lines)
    compiled: CodeType | None = _compile(module, future_flags(code))
    if compiled is not None:
        for _ in range(2 if class_name is None else 3):
            compiled = nodes.only_child(compiled)
    return compiled


def _with_pytest_assertions(module: ast.Module, namespace: dict[str, Any], lines: list[str]) -> ast.Module:
    """Repeat what pytest's import hook did, so that the text of each `assert` is checked too."""
    rewriter = sys.modules.get("_pytest.assertion.rewrite")
    if rewriter is not None:
        module = copy.deepcopy(module)
        config = getattr(namespace.get("__loader__"), "config", None)
        rewriter.rewrite_asserts(module, "".join(lines).encode(), None, config)
    return module


def _compile(source: str | ast.Module, flags: int) -> Any:
    """Return what `compile_quietly` does, or None if `source` is not valid."""
    try:
        return compile_quietly(source, flags)
    except (SyntaxError, ValueError):
        return None


def compile_quietly(source: str | ast.Module, flags: int) -> Any:
    """Compile under a scratch file name, without repeating the warnings of the import."""
    # Unlike `catch_warnings`, adding and removing one narrow filter is safe among threads.
    # From Python 3.14 the list may belong to the context, as it does on free-threaded builds.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    filters.insert(0, _IGNORE_SCRATCH)
    try:
        if sys.version_info >= (3, 15):  # A filter's module is no longer matched against the file's name.
            return compile(source, _SCRATCH_FILE, "exec", flags, dont_inherit=True, module=_SCRATCH_FILE)
        return compile(source, _SCRATCH_FILE, "exec", flags, dont_inherit=True)
    finally:
        if _IGNORE_SCRATCH in filters:
            filters.remove(_IGNORE_SCRATCH)


def _same_code(left: CodeType, right: CodeType) -> bool:
    """Whether `left`, just compiled, does what the original `right` does."""
    constants = right.co_consts
    if right.co_filename.startswith("<frozen "):  # freezing may store a constant set as a tuple
        constants = tuple(
            frozenset(old) if isinstance(new, frozenset) and isinstance(old, tuple) else old
            for new, old in itertools.zip_longest(left.co_consts, constants)
        )
    return (
        left.co_freevars == right.co_freevars
        and not (left.co_flags ^ right.co_flags) & ~_PLACEMENT_FLAGS
        and all(getattr(left, field) == getattr(right, field) for field in _COMPARED)
        and _same_constant(left.co_consts, constants)
    )


def _same_constant(left: Any, right: Any) -> bool:
    """Equality that tells 1 from 1.0 and 0.0 from -0.0."""
    if type(left) is not type(right):
        return False
    if isinstance(left, tuple):
        return len(left) == len(right) and all(map(_same_constant, left, right))
    if isinstance(left, frozenset):
        return sorted(map(repr, left)) == sorted(map(repr, right))
    if isinstance(left, float | complex):
        return repr(left) == repr(right)
    if is_inner_scope(left):
        return _same_code(left, right)
    if isinstance(left, CodeType):
        # A nested definition keeps its original code, so its text is never used.
        return (left.co_name, left.co_firstlineno) == (right.co_name, right.co_firstlineno)
    return bool(left == right)
