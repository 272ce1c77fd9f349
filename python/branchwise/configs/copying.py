"""Copies the layers in a config, so that an object which is made from it has weights of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from branchwise.base import nests
from branchwise.configs.configurable import Configurable, construct
from branchwise.jit import inference
from branchwise.jit.inference import Node, SymbolicTensor


def replay(function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> list[Any]:
    """Record one step of a functional model again, and return the leaves of its result."""
    record = getattr(type(function), "_record", inference.record)
    return nests.flatten(record(function, args, kwargs))


class Copier:
    """Copies the objects of one class, and the symbolic tensors. What was shared stays shared."""

    def __init__(self, kind: type[Configurable]) -> None:
        self._kind = kind
        self._copies: dict[int, tuple[object, object]] = {}  # With each original, which keeps its id taken.
        self._results: dict[Node, list[SymbolicTensor]] = {}

    def copy(self, nest: object) -> Any:
        """Return a nest like this one."""
        for node in inference.nodes_behind(nest):
            if node not in self._results:
                call = nests.map_leaves(self._copy_leaf, (node.function, node.args, node.kwargs))
                self._results[node] = replay(*call)
        return nests.map_leaves(self._copy_leaf, nest)

    def _copy_leaf(self, leaf: object) -> object:
        if isinstance(leaf, SymbolicTensor):
            if leaf.node is not None:
                return self._results[leaf.node][leaf.position]
            return self._copies.setdefault(id(leaf), (leaf, SymbolicTensor(leaf.spec)))[1]
        if not isinstance(leaf, self._kind):
            return leaf
        if id(leaf) not in self._copies:
            self._copies[id(leaf)] = (leaf, construct(type(leaf), self.copy(leaf.get_config())))
        return self._copies[id(leaf)][1]
