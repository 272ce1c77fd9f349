"""What the loop compiler has decided about each loop of a program. `csrc/loops/causes.h` has the reasons."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple, TypeAlias

from branchwise import _engine
from branchwise.base.listing import Node

Key: TypeAlias = tuple[int, int]  # A node's site, and the id of its first result or else -1.


class Cause(NamedTuple):
    """Why something was not done, and the op and the value (or -1) that are to blame."""

    reason: str
    node: Key | None
    value: int


class Finding(NamedTuple):
    """As `bw_finding`, and then what has happened in the runs so far."""

    node: Key
    no_nest: Cause | None
    lanes: int
    no_lanes: Cause | None
    no_threads: Cause | None
    saves_arrays: bool
    is_simple: bool
    is_kernel: bool
    was_shared: bool
    ran_checked: bool
    met_odd_arrays: bool


def key_of(node: Node) -> Key:
    """Return what the engine knows a node by."""
    return node.site, node.results[0].id if node.results else -1


def of(program: _engine.Program) -> dict[Key, Finding] | None:
    """Return one finding for each node that has any, or `None` if the stack is too small to find out."""
    rows = program.loop_findings()
    if rows is None:
        return None
    by_node: dict[Key, list[Finding]] = collections.defaultdict(list)
    for node, no_nest, lanes, no_lanes, no_threads, *flags in rows:
        found = Finding(node, _cause(no_nest), lanes, _cause(no_lanes), _cause(no_threads), *flags)
        if no_nest and node in by_node and by_node[node][0].no_nest is None:  # The whole graph is too long.
            by_node.clear()
        by_node[node].append(found)
    return {node: _merged(found) for node, found in by_node.items()}


def _cause(row: tuple[Any, ...] | None) -> Cause | None:
    return None if row is None else Cause(*row)


def _merged(findings: list[Finding]) -> Finding:
    """An op on a matrix is several loops, and so is a loop in tiles. The outermost comes first."""
    if findings[-1].no_nest:
        return findings[-1]
    for_lanes = next((found for found in findings if found.lanes), findings[-1])
    for_threads = next((found for found in findings if not found.no_threads), findings[0])
    return for_lanes._replace(no_threads=for_threads.no_threads, saves_arrays=for_threads.saves_arrays)
