"""Names a graph's values after the variables that held them."""

from __future__ import annotations

import collections

from branchwise.base.listing import Node, Region, Value
from branchwise.core import sites

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_UNNAMED = "tmp"
_PASSING_ON = frozenset("detach list_append list_set load pin scatter store store_scatter update".split())


def _passed_together(node: Node) -> list[tuple[Value, ...]]:
    """Return each value that an op only passes on, with those that it becomes."""
    if node.op == "while":
        (body,) = node.regions
        return list(zip(body.parameters, node.results, body.yields[1:], node.inputs[1:], strict=True))
    if node.op == "cond":
        return list(zip(node.results, *(side.yields for side in node.regions), strict=True))
    return [(node.inputs[0], node.results[0])] if node.op in _PASSING_ON else []


def _tests_of(node: Node) -> list[Value]:
    if node.op == "while":
        return [node.inputs[0], node.regions[0].yields[0]]
    return node.inputs[:1] if node.op == "cond" else []


class Names:
    """The successive values of `x` are `x`, `x₂`, `x₃`, in the order in which they are asked for."""

    def __init__(self, graph: Region, read_as: dict[tuple[int, str], str]) -> None:
        self._variables = {value.id: str(value.detail) for value in graph.parameters}
        self._counts = collections.Counter(self._variables.values())
        self._names: dict[int, str] = {}
        for (number, filename), variable in read_as.items():
            if sites.is_users(filename):
                self._variables.setdefault(number, variable)
        nodes = list(graph.walk())
        self._spread(nodes)
        for (number, _), variable in read_as.items():
            self._variables.setdefault(number, variable)
        self._spread(nodes)
        self._tests = {test.id for node in nodes for test in _tests_of(node)}

    def _spread(self, nodes: list[Node]) -> None:
        for values in (values for node in nodes for values in _passed_together(node)):
            known = next((self._variables[value.id] for value in values if value.id in self._variables), None)
            for value in values if known else ():
                if value.op not in ("constant", "placeholder", "empty_list"):
                    self._variables.setdefault(value.id, str(known))

    def has_variable(self, value: Value) -> bool:
        """Whether some variable held this value."""
        return value.id in self._variables

    def variable_of(self, number: int) -> str | None:
        """Return the variable that held the value of this id, if any did."""
        return self._variables.get(number)

    def of(self, value: Value) -> str:
        """Return a name that no other value has."""
        if value.id not in self._names:
            variable = self._variables.get(value.id, "test" if value.id in self._tests else _UNNAMED)
            self._counts[variable] += 1
            count = self._counts[variable]
            self._names[value.id] = variable + (str(count).translate(_SUBSCRIPTS) if count > 1 else "")
        return self._names[value.id]
