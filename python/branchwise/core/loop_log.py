"""Records what loops compute and test, to tell later which tests vary from pass to pass."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

from branchwise._engine import Value
from branchwise.base.listing import is_draw, is_store
from branchwise.core.sites import Site

T = TypeVar("T")


class Operation(NamedTuple):
    result: Value
    op: str
    inputs: tuple[Value, ...]
    attrs: tuple[float, ...]


class Pass(NamedTuple):
    """One pass of a `for` loop, a comprehension or a `filter`, or one level of an unrolled recursion."""

    item: object
    start: int  # How many operations came before it.
    is_level: bool


class Test(NamedTuple):
    flag: Value
    site: Site
    passes: tuple[Pass, ...]
    copies: int  # About how many the unrolled loops around it make.


class LoopLog:
    def __init__(self) -> None:
        self.passes: tuple[Pass, ...] = ()  # Those around the current line.
        self.tests: list[Test] = []
        self.collected: dict[int, Value] = {}  # The flags of the absent slots that joins in loops made.
        self.carried: dict[int, list[Value]] = {}  # For one that a run-time loop gives, those that it took.
        self.operations: list[Operation] = []
        self.positions: dict[int, int] = {}  # In `operations`, by the result's id.
        self._formulas: dict[Hashable, int] = {}
        self._formula_of: list[int] = []
        self._buffer_of: dict[int, int] = {}
        self._stores: dict[int, int] = {}

    def note_operation(
        self, result: object, op: str, inputs: Sequence[Value], attrs: Sequence[float]
    ) -> None:
        is_formula = not is_draw(op)  # Two draws alike are still two values.
        if is_formula and type(result) is Value and id(result) not in self.positions:
            self.positions[id(result)] = len(self.operations)
            self.operations.append(Operation(result, op, tuple(inputs), tuple(attrs)))

    def note_test(self, flag: Value, site: Site, copies: int) -> None:
        self.tests.append(Test(flag, site, self.passes, copies))

    def run_pass(self, body: Callable[[object], T], item: object, *, is_level: bool = False) -> T:
        outer = self.passes
        self.passes = (*outer, Pass(item, len(self.operations), is_level))
        try:
            return body(item)
        finally:
            self.passes = outer

    def formula(self, value: Value) -> Hashable:
        """Return a key that is equal for values which are computed alike from the same things."""
        position = self.positions.get(id(value), -1)
        while len(self._formula_of) <= position:
            self._add_formula(self.operations[len(self._formula_of)])
        return self._known_formula(value)

    def _known_formula(self, value: Value) -> Hashable:
        position = self.positions.get(id(value), len(self._formula_of))
        return self._formula_of[position] if position < len(self._formula_of) else (id(value),)

    def _add_formula(self, operation: Operation) -> None:
        first = id(operation.inputs[0]) if operation.inputs else 0
        buffer = self._buffer_of[id(operation.result)] = self._buffer_of.get(first, first)
        if is_store(operation.op):
            self._stores[buffer] = self._stores.get(buffer, 0) + 1
        version = self._stores.get(buffer, 0) if operation.op == "load" else 0
        key = operation.op, operation.attrs, version, *map(self._known_formula, operation.inputs)
        self._formula_of.append(self._formulas.setdefault(key, len(self._formulas)))
