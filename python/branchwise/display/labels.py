"""The words that both pictures of a graph use for its values, ops and lines."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterator

from branchwise.base import listing
from branchwise.base.index_items import INTEGER, NEW_AXIS, WHOLE_AXIS, take_bounds
from branchwise.base.listing import Node, Region, Value
from branchwise.core import sites
from branchwise.core.tensor import type_name
from branchwise.display.names import Names
from branchwise.trace.boundary.attempts import Traced

REGION_TITLES = {"cond": ("then", "else"), "while": ("each pass",), "function": ("each call",)}


class Labels:
    """Names the parts of one graph."""

    def __init__(self, traced: Traced) -> None:
        self.graph = listing.of(traced.program)
        self.padded = traced.padded
        self._sites = traced.sites
        self._names = Names(self.graph, traced.value_names or {})
        self._uses = collections.Counter(value.id for value in _reads(self.graph))

    def name(self, value: Value) -> str:
        """Return how an op refers to a value."""
        if value.op == "parameter":
            return str(value.detail)
        if value.op == "constant":
            return str(value.detail) if not value.shape else f"constant {self.type(value)}"
        if value.op in ("placeholder", "empty_list"):
            return "absent" if value.op == "placeholder" else "[]"
        return self._names.of(value)

    def is_intermediate(self, node: Node) -> bool:
        """Whether an op's result has no variable and is read once, so that it can be shown in that place."""
        if len(node.results) != 1 or node.regions:
            return False
        return self._uses[node.results[0].id] == 1 and not self._names.has_variable(node.results[0])

    def names(self, values: list[Value]) -> str:
        """Return several names, with commas between."""
        return ", ".join(map(self.name, values))

    def type(self, value: Value) -> str:
        """Return a value's type."""
        tensor = type_name(value.dtype, value.shape) if value.shape else str(value.dtype)
        return f"list of {tensor}" if value.is_list else tensor

    def line(self, node: Node) -> tuple[str, str]:
        """Return the `file:line` that an op came from, and the text of that line."""
        site = self._sites[node.site]
        return sites.label(site).rpartition(os.sep)[2], sites.source_text(site)

    def used_inputs(self) -> list[Value]:
        """Return the graph's parameters, without those that nothing reads."""
        return [value for value in self.graph.parameters if value.id in self._uses]


def arguments(node: Node, inputs: list[str]) -> str:
    """Join the names of an op's inputs. An index reads as in the source, and a cast has its dtype."""
    if node.op == "cast":
        return f"{inputs[0]}, {node.results[0].dtype}"
    if node.op not in ("index", "update", "store") or not node.attrs:
        return ", ".join(inputs)
    first = 1 if node.op == "index" else 2
    operands = iter(inputs[first:])
    items = ", ".join(_index_item(item, operands) for item in node.attrs)
    return ", ".join([f"{inputs[0]}[{items}]", *inputs[1:first]])


def _index_item(item: int, operands: Iterator[str]) -> str:
    if item == INTEGER:
        return next(operands)
    if item in (NEW_AXIS, WHOLE_AXIS):
        return "None" if item == NEW_AXIS else ":"
    return ":".join(bound or "" for bound in take_bounds(item, operands)).removesuffix(":")


def _reads(graph: Region) -> Iterator[Value]:
    yield from graph.yields
    for node in graph.walk():
        yield from node.inputs
        for region in node.regions:
            yield from region.yields
