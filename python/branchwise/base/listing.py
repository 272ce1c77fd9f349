"""An optimised graph as Python objects, in the ops of `docs/internals/ops.md`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from branchwise import _engine
from branchwise.base.dtypes import DType

_Rows: TypeAlias = list[tuple[Any, ...]]  # The fields of values or of nodes, as the engine lists them.


_written_by = functools.lru_cache(maxsize=2048)(_engine.op_writes)


def has_effect(op: str) -> bool:
    """Whether an op writes to anything besides its results. Control ops and `callback` are not known here."""
    return _written_by(op) is not None


def is_draw(op: str) -> bool:
    """Whether an op draws from one of the host's random generators."""
    return _written_by(op) == "generator"


def is_store(op: str) -> bool:
    """Whether an op writes to the elements of its first input."""
    return _written_by(op) == "elements"


class Value(NamedTuple):
    """An SSA value. `op` made it, and is `None` for a loop's parameter.

    A `parameter`, `constant`, `placeholder` or `empty_list` has no node. `detail` is a parameter's name or
    a constant's contents.
    """

    id: int
    dtype: DType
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
        pending = self.nodes[::-1]
        while pending:
            node = pending.pop()
            yield node
            for region in reversed(node.regions):
                pending.extend(reversed(region.nodes))


def of(program: _engine.Program) -> Region:
    """Return a program's graph. Regions may nest deeper than Python recurses."""
    unfilled: list[tuple[Region, _Rows]] = []

    def opened(parameters: _Rows, rows: _Rows, yields: _Rows) -> Region:
        region = Region(_values(parameters), [], _values(yields))
        unfilled.append((region, rows))
        return region

    root = opened(*program.listing())
    while unfilled:
        region, rows = unfilled.pop()
        for op, site, inputs, results, attrs, inner in rows:
            regions = [opened(*each) for each in inner]
            region.nodes.append(Node(op, site, _values(inputs), _values(results), attrs, regions))
    return root


def _values(rows: _Rows) -> list[Value]:
    return [Value(*row) for row in rows]
