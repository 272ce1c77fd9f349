"""Nests of arrays, with the names of `jax.tree`. These work the same inside a decorated function.

A nest is made of tuples, lists, dicts, namedtuples and dataclasses. `None` is a nest with no leaves, and
anything else is a leaf. A dict's leaves come in the order of its sorted keys, unless it is an `OrderedDict`.
"""

from __future__ import annotations

import builtins
import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

__all__ = ["Structure", "all", "flatten", "leaves", "map", "reduce", "structure", "unflatten"]

IsLeaf: TypeAlias = Callable[[Any], bool] | None

_DICTS = (dict, collections.OrderedDict, collections.defaultdict)


@dataclasses.dataclass(frozen=True)
class _Node:
    """One container, without its items. Two are equal if the same items fit both."""

    kind: type
    keys: tuple[Hashable, ...] | None = None  # In the order of the leaves.
    order: tuple[Hashable, ...] = dataclasses.field(default=(), compare=False)  # Of a dict's own keys.
    factory: Callable[[], object] | None = None  # Of a `defaultdict`.

    def build(self, items: list[Any]) -> Any:
        if self.kind is type(None):
            return None
        if self.keys is None:
            return self.kind(items) if self.kind in (tuple, list) else self.kind(*items)
        by_key = dict(zip(self.keys, items, strict=True))
        if self.kind in _DICTS:
            arguments: list[Any] = [] if self.factory is None else [self.factory]
            made: Any = self.kind(*arguments)
            for key in self.order:
                made[key] = by_key[key]
            return made
        # Its `__init__` may check or convert what it gets, and the new leaves may be anything.
        made = object.__new__(self.kind)
        for name, item in by_key.items():
            object.__setattr__(made, str(name), item)
        return made


def _take_apart(tree: Any, is_leaf: IsLeaf) -> tuple[_Node | None, list[Any]]:
    """Return a container and its items, or `None` for a leaf."""
    kind = type(tree)
    if is_leaf is not None and is_leaf(tree):
        return None, []
    if tree is None:
        return _Node(kind), []
    if kind in (tuple, list) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return _Node(kind), list(tree)
    if kind in _DICTS:
        keys = tuple(tree) if kind is collections.OrderedDict else tuple(sorted(tree))
        factory = tree.default_factory if kind is collections.defaultdict else None
        return _Node(kind, keys, tuple(tree), factory), [tree[key] for key in keys]
    if hasattr(kind, "__dataclass_fields__"):
        names = tuple(field.name for field in dataclasses.fields(kind))
        return _Node(kind, names), [getattr(tree, name) for name in names]
    return None, []


@dataclasses.dataclass(frozen=True)
class Structure:
    """A nest without its leaves, from `structure` or `flatten`. It can be compared and hashed."""

    _node: _Node | None
    _children: tuple[Structure, ...]

    @property
    def num_leaves(self) -> int:
        """How many leaves the nest has."""
        return 1 if self._node is None else sum(child.num_leaves for child in self._children)

    def unflatten(self, leaves: Iterable[object]) -> Any:
        """Return the nest with these leaves."""
        given = list(leaves)
        if len(given) != self.num_leaves:
            raise ValueError(f"the structure has {self.num_leaves} leaves, but {len(given)} were given")
        return self._fill(iter(given))

    def _fill(self, leaves: Iterator[object]) -> Any:
        if self._node is None:
            return next(leaves)
        return self._node.build([child._fill(leaves) for child in self._children])

    def __repr__(self) -> str:
        if self._node is None:
            return "*"
        items = [repr(child) for child in self._children]
        if self._node.keys is not None:
            items = [f"{key!r}: {item}" for key, item in zip(self._node.keys, items, strict=True)]
        return "None" if self._node.kind is type(None) else f"{self._node.kind.__name__}({', '.join(items)})"


def structure(tree: object, is_leaf: IsLeaf = None) -> Structure:
    """Return all of a nest but its leaves."""
    node, items = _take_apart(tree, is_leaf)
    return Structure(node, tuple(structure(item, is_leaf) for item in items))


def leaves(tree: object, is_leaf: IsLeaf = None) -> list[Any]:
    """Return the leaves of a nest. Whatever `is_leaf` accepts is one too."""
    node, items = _take_apart(tree, is_leaf)
    return [tree] if node is None else [leaf for item in items for leaf in leaves(item, is_leaf)]


def flatten(tree: object, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """Return the leaves of a nest, and its structure."""
    return leaves(tree, is_leaf), structure(tree, is_leaf)


def unflatten(treedef: Structure, leaves: Iterable[object]) -> Any:
    """Undo `flatten`."""
    return treedef.unflatten(leaves)


def map(f: Callable[..., object], tree: object, *rest: object, is_leaf: IsLeaf = None) -> Any:
    """Return a nest like `tree`, with `f(leaf, *others)` for each leaf.

    The others are what each nest of `rest` has in that place. Dicts keep the order that `tree` has.
    """
    node, items = _take_apart(tree, is_leaf)
    if node is None:
        return f(tree, *rest)
    columns = [_items_like(other, node, len(items)) for other in rest]
    return node.build(
        [map(f, item, *[column[at] for column in columns], is_leaf=is_leaf) for at, item in enumerate(items)]
    )


def _items_like(tree: object, node: _Node, count: int) -> list[Any]:
    own, items = _take_apart(tree, None)
    if own is None or own.kind is not node.kind:
        raise ValueError(f"the nests differ: one has a {node.kind.__name__}, another a {type(tree).__name__}")
    if own.keys != node.keys:
        raise ValueError(f"the nests differ: one has the keys {node.keys}, another {own.keys}")
    if len(items) != count:
        raise ValueError(f"the nests differ: one has {count} items, another {len(items)}")
    return items


def reduce(
    function: Callable[[Any, Any], object],
    tree: object,
    initializer: object = ...,
    is_leaf: IsLeaf = None,
) -> Any:
    """Return `functools.reduce` of the leaves."""
    if initializer is ...:
        return functools.reduce(function, leaves(tree, is_leaf))
    return functools.reduce(function, leaves(tree, is_leaf), initializer)


def all(tree: object, *, is_leaf: IsLeaf = None) -> bool:
    """Return whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))
