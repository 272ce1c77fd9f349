"""What must be known before rewriting: which names are local, and how control leaves statements."""

import ast
from collections.abc import Iterable, Iterator

JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)

_Exits = frozenset[type[ast.stmt]]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CAPTURES = (ast.ExceptHandler, ast.MatchAs, ast.MatchStar)


def mangle(name: str, class_name: str | None) -> str:
    """The name that the compiler uses for `name` inside that class."""
    if class_name is None or not name.startswith("__") or name.endswith("__") or "." in name:
        return name
    owner = class_name.lstrip("_")
    return f"_{owner}{name}" if owner else name


def _children(node: ast.AST) -> list[ast.AST]:
    """The children of `node`, without the bodies of definitions or a comprehension's target."""
    if isinstance(node, ast.comprehension):
        return [node.iter, *node.ifs]
    skipped = "body" if isinstance(node, (*_DEFINITIONS, ast.Lambda)) else "ctx"
    children: list[ast.AST] = []
    for field in node._fields:
        if field != skipped:
            value = getattr(node, field, None)
            if isinstance(value, list):
                children += [each for each in value if isinstance(each, ast.AST)]
            elif isinstance(value, ast.AST):
                children.append(value)
    return children


def bound_names(roots: Iterable[ast.AST]) -> set[str]:
    """The names, not yet mangled, that some statements or targets make local to their scope."""
    bound: set[str] = set()
    declared: set[str] = set()
    pending = list(roots)
    while pending:
        match node := pending.pop():
            case ast.Name():
                if not isinstance(node.ctx, ast.Load):
                    bound.add(node.id)
            case ast.Constant():
                pass
            case ast.BinOp():  # this and the next four are only short cuts for the commonest nodes
                pending += node.left, node.right
            case ast.Attribute():
                pending.append(node.value)
            case ast.Assign():
                pending += *node.targets, node.value
            case ast.Call():
                pending += node.func, *node.args, *node.keywords
            case ast.Subscript():
                pending += node.value, node.slice
            case ast.AnnAssign(target=ast.Name(), value=None, simple=0):
                pass
            case ast.Global() | ast.Nonlocal():
                declared.update(node.names)
            case ast.alias():
                bound.add(node.asname or node.name.partition(".")[0])
            case _:
                if isinstance(node, _DEFINITIONS + _CAPTURES) and node.name:
                    bound.add(node.name)
                elif isinstance(node, ast.MatchMapping) and node.rest:
                    bound.add(node.rest)
                pending += _children(node)
    return bound - declared


def yielding_nodes(body: Iterable[ast.AST]) -> set[ast.AST]:
    """Every node that is or contains a yield of this function."""
    found: set[ast.AST] = set()

    def visit(node: ast.AST) -> None:
        children = _children(node)
        for child in children:
            visit(child)
        if isinstance(node, ast.Yield | ast.YieldFrom) or not found.isdisjoint(children):
            found.add(node)

    for statement in body:
        visit(statement)
    return found


def _inner_statements(node: ast.stmt) -> Iterator[ast.stmt]:
    for field in ("body", "orelse", "finalbody"):
        yield from getattr(node, field, ())
    for field in ("handlers", "cases"):
        for clause in getattr(node, field, ()):
            yield from clause.body


class Flow:
    """How control leaves statements; each answer is remembered, to stay linear in nesting."""

    def __init__(self) -> None:
        self._exits: dict[ast.stmt, _Exits] = {}
        self._never_falls_through: dict[ast.If, bool] = {}

    def exits(self, body: Iterable[ast.stmt]) -> _Exits:
        """Which of `ast.Return`, `ast.Break` and `ast.Continue` may leave these statements."""
        found: _Exits = frozenset()
        for node in body:
            if isinstance(node, ast.Return | ast.Break | ast.Continue):
                found |= {type(node)}
            elif isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try | ast.Match):
                if node not in self._exits:
                    if isinstance(node, ast.For | ast.While):
                        inner = self.exits(node.body) & {ast.Return} | self.exits(node.orelse)
                    else:
                        inner = self.exits(_inner_statements(node))
                    self._exits[node] = inner
                found |= self._exits[node]
        return found

    def always_exits(self, body: Iterable[ast.stmt]) -> bool:
        """Whether it is plain to see that control never falls off the end of these statements."""
        for node in body:
            if isinstance(node, JUMPS):
                return True
            if isinstance(node, ast.If):
                if node not in self._never_falls_through:
                    both = self.always_exits(node.body) and self.always_exits(node.orelse)
                    self._never_falls_through[node] = both
                if self._never_falls_through[node]:
                    return True
        return False
