"""Finds the variables whose values end with a loop, so that the loops around it need not carry them."""

import ast
import collections
import math
from collections.abc import Iterable, Sequence

_Loop = ast.For | ast.While
# What these mention may be read at any later time.
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
_INSPECTORS = frozenset("currentframe dir eval exec f_locals locals vars".split())


def ending_with_loops(body: Iterable[ast.stmt]) -> dict[ast.stmt, list[str]]:
    """For each loop, the names that are assigned in one of its blocks, and used only in the rest of that."""
    survey = _Survey()
    survey.block(list(body), None)
    ending: dict[ast.stmt, list[str]] = collections.defaultdict(list)
    if _INSPECTORS.isdisjoint(survey.last_mention):
        for name, loop, end in survey.candidates:
            if survey.last_mention[name] <= end:
                ending[loop].append(name)
    return ending


def _plain_names(target: ast.expr) -> list[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for item in target.elts for name in _plain_names(item)]
    return [target.id] if isinstance(target, ast.Name) else []


class _Survey:
    def __init__(self) -> None:
        self.time = 0
        self.last_mention: dict[str, float] = {}
        self.candidates: list[tuple[str, _Loop, int]] = []  # With the time at which their block ends.

    def block(self, body: Sequence[ast.stmt], loop: _Loop | None, assigned: Iterable[str] = ()) -> None:
        new = list(assigned)
        for node in body:
            if isinstance(node, ast.Assign):
                self.mention(node.value)
                new += self.assign(node.targets)
            elif isinstance(node, ast.For):
                self.mention(node.iter)
                self.block(node.body, node, self.assign([node.target]))
                self.block(node.orelse, loop)
            elif isinstance(node, ast.While | ast.If):
                self.mention(node.test)
                self.block(node.body, node if isinstance(node, ast.While) else loop)
                self.block(node.orelse, loop)
            else:
                self.mention(node)
        self.candidates += [(name, loop, self.time) for name in new if loop]
        self.time += 1

    def assign(self, targets: Sequence[ast.expr]) -> list[str]:
        """Return the names that are first mentioned here, and only to be assigned."""
        names = [name for target in targets for name in _plain_names(target)]
        new = [name for name in names if name not in self.last_mention]
        mentions = collections.Counter(name for target in targets for name in self.mention(target))
        return [name for name in new if mentions[name] == 1]

    def mention(self, root: ast.AST) -> list[str]:
        """Note the names in a node. Any string of the tree counts, which errs on the safe side."""
        found = []
        pending: list[tuple[object, float]] = [(root, self.time)]
        while pending:
            node, time = pending.pop()
            if isinstance(node, str):
                self.last_mention[node] = max(self.last_mention.get(node, 0), time)
                found.append(node)
            elif isinstance(node, ast.AST) and not isinstance(node, ast.Constant):
                time = math.inf if isinstance(node, _SCOPES) else time
                pending += [(getattr(node, field, None), time) for field in node._fields]
            elif isinstance(node, list):
                pending += [(item, time) for item in node]
        return found
