"""Turn a generator function into an ordinary one, which hands each item to a receiver."""

import ast
import collections
import copy

from .analysis import yielding_nodes
from .source import Definition

RECEIVER = "$receiver"
FORWARDER = "$forwarder"


def as_pushing(definition: Definition, *, as_manager: bool) -> Definition | None:
    """Rewrite each `yield v` as `if receiver(v): return`, or return `None` if that would mean something else.

    A `yield from xs`, or a loop that does no more, becomes `if forwarder(xs): return`.

    It would where a `yield` is not a statement, or where a `try` or `with` would see the receiver's errors.
    They should if the function is a context manager, whose receiver is the body of the `with`.
    """
    if not isinstance(definition.node, ast.FunctionDef):
        return None
    node = copy.deepcopy(definition.node)
    uses = collections.Counter(name.id for name in ast.walk(node) if isinstance(name, ast.Name))
    _rewrite(node.body, as_manager, uses)
    if yielding_nodes(node.body):
        return None
    for name in (RECEIVER, FORWARDER):
        node.args.kwonlyargs.append(ast.copy_location(ast.arg(name), node))
        node.args.kw_defaults.append(None)
    return Definition(node, definition.class_name)


def _rewrite(body: list[ast.stmt], as_manager: bool, uses: collections.Counter[str]) -> None:
    for position, statement in enumerate(body):
        match statement:
            case ast.Expr(value=ast.Yield(value=item)):
                body[position] = _placed(_hand_over(RECEIVER, item or ast.Constant(None)), statement)
            case ast.Expr(value=ast.YieldFrom(value=items)):
                body[position] = _placed(_hand_over(FORWARDER, items), statement)
            case ast.For(
                target=ast.Name(id=name),
                body=[ast.Expr(value=ast.Yield(value=ast.Name(id=given)))],
                orelse=[],
            ) if name == given and uses[name] == 2:
                body[position] = _placed(_hand_over(FORWARDER, statement.iter), statement)
            case ast.If() | ast.For() | ast.While():
                _rewrite(statement.body, as_manager, uses)
                _rewrite(statement.orelse, as_manager, uses)
            case ast.Try() | ast.With() if as_manager:
                _rewrite(statement.body, as_manager, uses)


def _hand_over(taker: str, item: ast.expr) -> ast.stmt:
    return ast.If(ast.Call(ast.Name(taker, ast.Load()), [item], []), [ast.Return()], [])


def _placed(new: ast.stmt, old: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(new, old))
