"""Pair the defs, lambdas and classes inside a function with their original code objects."""

import ast
import dis
from types import CodeType

from branchwise.base import locations

from .errors import NoSource

Nested = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda

_Position = tuple[int | None, int | None]


def first_line(node: Nested) -> int:
    """The `co_firstlineno` of a definition's code."""
    if isinstance(node, ast.Lambda) or not node.decorator_list:
        return node.lineno
    return node.decorator_list[0].lineno


def is_inner_scope(constant: object) -> bool:
    """Whether a constant is the code of a comprehension or of a list of type parameters."""
    return (
        isinstance(constant, CodeType) and constant.co_name.startswith("<") and constant.co_name != "<lambda>"
    )


class NestedCode:
    """The code objects of the definitions directly inside one function."""

    def __init__(self, code: CodeType) -> None:
        self._scopes = [code]
        self._by_line: dict[tuple[str, int], list[CodeType]] = {}
        self._by_position: dict[_Position, CodeType] = {}
        for scope in self._scopes:
            for constant in scope.co_consts:
                if is_inner_scope(constant):
                    self._scopes.append(constant)
                elif isinstance(constant, CodeType):
                    key = constant.co_name, constant.co_firstlineno
                    self._by_line.setdefault(key, []).append(constant)

    def find(self, node: Nested) -> CodeType | None:
        """The code of `node`, or None if the compiler dropped it as unreachable."""
        name = "<lambda>" if isinstance(node, ast.Lambda) else node.name
        candidates = self._by_line.get((name, first_line(node)), [])
        if len(candidates) <= 1:
            return candidates[0] if candidates else None
        if not self._by_position:
            self._index_positions()
        code = self._by_position.get((node.lineno, node.col_offset))
        if code is None:
            where = locations.label(candidates[0].co_filename, node.lineno)
            raise NoSource(f"the lambdas at {where} cannot be told apart by their columns")
        return code

    def _index_positions(self) -> None:
        for scope in self._scopes:
            for instruction in dis.get_instructions(scope):
                code, at = instruction.argval, instruction.positions
                if isinstance(code, CodeType) and not is_inner_scope(code) and at is not None:
                    self._by_position[at.lineno, at.col_offset] = code
