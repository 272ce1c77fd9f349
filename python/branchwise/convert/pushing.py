"""Turn a generator function into an ordinary one, which hands each item to a receiver."""

import ast
import copy

from .analysis import yielding_nodes
from .source import Definition

RECEIVER = "$receiver"
_ITEM = "$item"


def as_pushing(definition: Definition, *, as_manager: bool) -> Definition | None:
    """Rewrite each `yield v` as `if receiver(v): return`, or return `None` if that would mean something else.

    It would where a `yield` is not a statement, or where a `try` or `with` would see the receiver's errors.
    They should if the function is a context manager, whose receiver is the body of the `with`.
    """
    if not isinstance(definition.node, ast.FunctionDef):
        return None
    node = copy.deepcopy(definition.node)
    _rewrite(node.body, as_manager)
    if yielding_nodes(node.body):
        return None
    node.args.kwonlyargs.append(ast.copy_location(ast.arg(RECEIVER), node))
    node.args.kw_defaults.append(None)
    return Definition(node, definition.class_name)


def _rewrite(body: list[ast.stmt], as_manager: bool) -> None:
    for position, statement in enumerate(body):
        match statement:
            case ast.Expr(value=ast.Yield(value=item)):
                body[position] = _placed(_hand_over(item or ast.Constant(None)), statement)
            case ast.Expr(value=ast.YieldFrom(value=items)):
                each = _hand_over(ast.Name(_ITEM, ast.Load()))
                body[position] = _placed(ast.For(ast.Name(_ITEM, ast.Store()), items, [each], []), statement)
            case ast.If() | ast.For() | ast.While():
                _rewrite(statement.body, as_manager)
                _rewrite(statement.orelse, as_manager)
            case ast.Try() | ast.With() if as_manager:
                _rewrite(statement.body, as_manager)


def _hand_over(item: ast.expr) -> ast.stmt:
    return ast.If(ast.Call(ast.Name(RECEIVER, ast.Load()), [item], []), [ast.Return()], [])


def _placed(new: ast.stmt, old: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(new, old))
