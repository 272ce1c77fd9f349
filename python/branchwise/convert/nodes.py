"""Constructors for generated syntax.

Generated names start with `$`, so they cannot clash with the user's. Nodes that cannot raise
carry no location, which lets the common ones be shared: building nodes is most of the work.
"""

import ast
import functools
import sys
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple, TypeVar

RUNTIME = "$rt"
BUILTINS = "$builtins"
FRAME = "$frame"

LOAD = ast.Load()
STORE = ast.Store()

_Node = TypeVar("_Node", bound=ast.AST)
_NO_TYPE_PARAMETERS: dict[str, Any] = {"type_params": []} if sys.version_info >= (3, 12) else {}


class Span(NamedTuple):
    """A stretch of the user's source."""

    lineno: int
    col_offset: int
    end_lineno: int | None
    end_col_offset: int | None


Located = Span | ast.expr | ast.stmt | ast.pattern | ast.excepthandler | ast.keyword | ast.alias

NOWHERE = Span(-1, -1, -1, -1)


def line(number: int) -> Span:
    """The start of a line."""
    return Span(number, 0, number, 0)


def between(first: Located, last: Located) -> Span:
    """From the start of one node to the end of another."""
    return Span(first.lineno, first.col_offset, last.end_lineno, last.end_col_offset)


def locate(node: _Node, at: Located) -> _Node:
    """Give `node` the position of `at`."""
    fields = node.__dict__
    fields["lineno"] = at.lineno
    fields["col_offset"] = at.col_offset
    fields["end_lineno"] = at.end_lineno
    fields["end_col_offset"] = at.end_col_offset
    return node


def constant(value: Any) -> ast.expr:
    """A literal."""
    return locate(ast.Constant(value), NOWHERE)


NONE = constant(None)


@functools.lru_cache(maxsize=1024)
def text(value: str) -> ast.expr:
    """A string literal that recurs, such as a name."""
    return constant(value)


@functools.lru_cache(maxsize=1024)
def load(name: str) -> ast.expr:
    """A plain read of a variable."""
    return locate(ast.Name(name, LOAD), NOWHERE)


@functools.lru_cache(maxsize=1024)
def store(name: str) -> ast.Name:
    """A variable as a plain target."""
    return locate(ast.Name(name, STORE), NOWHERE)


@functools.cache
def runtime(name: str) -> ast.expr:
    """`rt.name`."""
    return locate(ast.Attribute(load(RUNTIME), name, LOAD), NOWHERE)


def builtin(name: str) -> ast.expr:
    """A builtin, whatever the user's module calls by that name."""
    return locate(ast.Attribute(load(BUILTINS), name, LOAD), NOWHERE)


def imported(module: str, name: str, at: Located) -> ast.expr:
    """What `from module import name` gives."""
    arguments = [text(module), NONE, NONE, constant((name,))]
    return locate(ast.Attribute(locate(ast.Call(builtin("__import__"), arguments, []), at), name, LOAD), at)


def call(name: str, at: Located, *arguments: ast.expr) -> ast.expr:
    """`rt.name(*arguments)`."""
    return locate(ast.Call(runtime(name), list(arguments), []), at)


def tuple_of(items: Iterable[ast.expr], at: Located) -> ast.expr:
    """A plain tuple."""
    return locate(ast.Tuple(list(items), LOAD), at)


def list_of(items: Iterable[ast.expr], at: Located) -> ast.expr:
    """A plain list."""
    return locate(ast.List(list(items), LOAD), at)


def item(sequence: ast.expr, index: int, at: Located) -> ast.expr:
    """A plain `sequence[index]`."""
    return locate(ast.Subscript(sequence, constant(index), LOAD), at)


def starred(value: ast.expr) -> ast.expr:
    """`*value`."""
    return locate(ast.Starred(value, LOAD), value)


def walrus(name: str, value: ast.expr, at: Located) -> ast.expr:
    """`name := value`."""
    return locate(ast.NamedExpr(store(name), value), at)


def assign(name: str, value: ast.expr, at: Located) -> ast.stmt:
    """`name = value`."""
    return locate(ast.Assign([store(name)], value), at)


def assign_each(names: Iterable[str], values: ast.expr, at: Located) -> ast.stmt:
    """`a, b, c = values`."""
    target = locate(ast.Tuple([store(name) for name in names], STORE), at)
    return locate(ast.Assign([target], values), at)


def evaluate(value: ast.expr) -> ast.stmt:
    """An expression statement."""
    return locate(ast.Expr(value), value)


def give(value: ast.expr, at: Located) -> ast.stmt:
    """`return value`."""
    return locate(ast.Return(value), at)


def parameter(name: str) -> ast.arg:
    """A parameter without an annotation."""
    return locate(ast.arg(name), NOWHERE)


def signature(names: Iterable[str]) -> ast.arguments:
    """Positional parameters."""
    return ast.arguments([], [parameter(name) for name in names], None, [], [], None, [])


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    """All the parameters of a signature."""
    variadic = [each for each in (arguments.vararg, arguments.kwarg) if each is not None]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *variadic]


def bare_signature(arguments: ast.arguments) -> ast.arguments:
    """A copy of a signature without defaults or annotations."""
    return ast.arguments(
        [parameter(each.arg) for each in arguments.posonlyargs],
        [parameter(each.arg) for each in arguments.args],
        parameter(arguments.vararg.arg) if arguments.vararg else None,
        [parameter(each.arg) for each in arguments.kwonlyargs],
        [None] * len(arguments.kwonlyargs),
        parameter(arguments.kwarg.arg) if arguments.kwarg else None,
        [],
    )


def define(name: str, arguments: ast.arguments, body: list[ast.stmt], at: Located) -> ast.FunctionDef:
    """A def without decorators."""
    return locate(ast.FunctionDef(name, arguments, body, [], **_NO_TYPE_PARAMETERS), at)


def define_class(name: str, body: list[ast.stmt], at: Located) -> ast.stmt:
    """A class without bases."""
    return locate(ast.ClassDef(name, [], [], body, [], **_NO_TYPE_PARAMETERS), at)


def import_as(module: str, name: str, at: Located) -> ast.stmt:
    """`import module as name`."""
    return locate(ast.Import([locate(ast.alias(module, name), at)]), at)


def mark_imported(name: str) -> ast.stmt:
    """A statement, never run, after which `name.f()` compiles as a plain call, not a method's."""
    return import_as("builtins", name, line(1))


def only_child(code: CodeType) -> CodeType:
    """The code of the one definition in `code`."""
    return next(each for each in code.co_consts if isinstance(each, CodeType))
