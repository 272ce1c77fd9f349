"""An optimised graph as Python objects, in the ops of `docs/ops.md`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from branchwise import _engine


class Value(NamedTuple):
    """An SSA value. `op` made it, and is `None` for a loop's parameter.

    A `parameter`, `constant`, `placeholder` or `empty_list` has no node. `detail` is a parameter's name or
    a constant's contents.
    """

    id: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_list: bool
    op: str | None
    detail: Any


class Node(NamedTuple):
    """One op. A `while` takes its first test before the initial values, and yields the next one first."""

    op: str
    site: int
    inputs: list[Value]
    results: list[Value]
    attrs: list[Any]
    regions: list[Region]


class Region(NamedTuple):
    """The whole graph, a loop's body, or one side of a `cond`."""

    parameters: list[Value]
    nodes: list[Node]
    yields: list[Value]

    def walk(self) -> Iterator[Node]:
        """Yield every node, those of nested regions too."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()


def of(program: _engine.Program) -> Region:
    """Return a program's graph."""
    return _region(*program.listing())


def _region(parameters: Any, nodes: Any, yields: Any) -> Region:
    return Region(_values(parameters), [_node(*node) for node in nodes], _values(yields))


def _node(op: str, site: int, inputs: Any, results: Any, attrs: Any, regions: Any) -> Node:
    return Node(op, site, _values(inputs), _values(results), attrs, [_region(*region) for region in regions])


def _values(rows: Any) -> list[Value]:
    return [Value(*row) for row in rows]
