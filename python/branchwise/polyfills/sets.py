"""Sets with run-time items.

A set's order follows from the steps that built it. So each method takes the steps that CPython's takes, on a
table that grows as CPython's does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

from branchwise.polyfills.stores import BY_CELL, FILL, ORDER, UNKNOWN, Stored, View, as_table

_SETS = (set, frozenset)


class FrozenSet(Stored):
    real_type: type = frozenset
    complaint = "Set changed size during iteration"

    def __init__(self, iterable: Iterable[object] = (), /) -> None:
        self._open_table(BY_CELL)
        self._update(iterable)

    def _new(self, iterable: Iterable[object] = ()) -> Self:
        return self.__class__(iterable)  # `type` would answer with the real type.

    def _unordered(self) -> View:
        return View(self, "keys", in_order=False)

    def _inherit_doubt(self, source: FrozenSet) -> None:
        """Note that the order is not known if that of `source` is not."""
        if source._field(ORDER) == UNKNOWN:
            self._change("table_set_order", UNKNOWN)

    def _update(self, other: Any) -> None:
        if isinstance(other, _SETS):
            self._merge(as_table(other))
            return
        if type(other) is dict:
            self._change("table_reserve", len(other))
        for item in other:
            self._add(item)

    def _merge(self, other: FrozenSet) -> None:
        if self._is(other):
            return
        self._change("table_reserve", len(other))
        is_fresh = self._field(FILL) == 0
        for item in other._unordered():
            self._add(item)
        if is_fresh:
            self._change("table_arrange", other._ask("table_layout"), 0)
        self._inherit_doubt(other)

    def _select(self, source: FrozenSet, other: Any, is_wanted: bool) -> None:
        """Add the items of `source` that are in `other`, or those that are not."""
        for item in source._unordered():
            if (item in other) == is_wanted:
                self._insert(item)
        self._inherit_doubt(source)

    def _subtract(self, other: Any) -> None:
        if isinstance(other, _SETS):
            other = as_table(other)
            if self._is(other):
                self._change("table_clear")
                return
            other = other._unordered()
        for item in other:
            self._remove(item)
        self._change("table_tidy")

    def _toggle(self, other: Any) -> None:
        items = other
        if type(other) is not dict:
            other = as_table(other) if isinstance(other, _SETS) else Set(other)
            if self._is(other):
                self._change("table_clear")
                return
            self._inherit_doubt(other)
            items = other._unordered()
        for item in items:
            if self._remove(item) < 0:
                self._insert(item)

    def _common(self, other: Any) -> Self:
        common = self._new()
        if not isinstance(other, _SETS):
            for item in other:
                if item in self:
                    common._add(item)
            return common
        other = as_table(other)
        if self._is(other):
            common._merge(self)
        elif len(other) > len(self):
            common._select(self, other, True)
        else:
            common._select(other, self, True)
        return common

    def _without(self, other: Any) -> Self:
        rest = self._new()
        other = as_table(other) if isinstance(other, _SETS) else other
        if (isinstance(other, _SETS) or type(other) is dict) and len(self) >> 2 <= len(other):
            rest._select(self, other, False)
        else:
            rest._merge(self)
            rest._subtract(other)
        return rest

    def __contains__(self, item: object) -> bool:
        return not self._find(item) < 0

    def copy(self) -> Self:
        return self

    def __copy__(self) -> Self:
        return self.copy()

    def _deep_copy(self, copied: Callable[[Any], Any]) -> Self:
        return self._new(list(self))

    def union(self, *others: Iterable[object]) -> Self:
        united = self._new(self)
        for other in others:
            if not (isinstance(other, _SETS) and self._is(as_table(other))):
                united._update(other)
        return united

    def intersection(self, *others: Iterable[object]) -> Self:
        common = self if others else self._new(self)
        for other in others:
            common = common._common(other)
        return common

    def difference(self, *others: Iterable[object]) -> Self:
        if not others:
            return self._new(self)
        rest = self._without(others[0])
        for other in others[1:]:
            rest._subtract(other)
        return rest

    def symmetric_difference(self, other: Iterable[object], /) -> Self:
        result = self._new(other)
        result._toggle(self)
        return result

    def issubset(self, other: Any, /) -> bool:
        other = as_table(other) if isinstance(other, _SETS) else Set(other)
        return len(self) <= len(other) and all(item in other for item in self._unordered())

    def issuperset(self, other: Any, /) -> bool:
        if isinstance(other, _SETS):
            return bool(as_table(other).issubset(self))
        return all(item in self for item in other)

    def isdisjoint(self, other: Any, /) -> bool:
        if not isinstance(other, _SETS):
            return not any(item in self for item in other)
        other = as_table(other)
        if len(other) > len(self):
            return not any(item in other for item in self._unordered())
        return not any(item in self for item in other._unordered())

    def __or__(self, other: Any) -> Any:
        return self.union(other) if isinstance(other, _SETS) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return self._common(other) if isinstance(other, _SETS) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self._without(other) if isinstance(other, _SETS) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return self.symmetric_difference(other) if isinstance(other, _SETS) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return as_table(other).union(self) if isinstance(other, _SETS) else NotImplemented

    def __rand__(self, other: Any) -> Any:
        return as_table(other)._common(self) if isinstance(other, _SETS) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return as_table(other)._without(self) if isinstance(other, _SETS) else NotImplemented

    def __rxor__(self, other: Any) -> Any:
        return as_table(other).symmetric_difference(self) if isinstance(other, _SETS) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        return len(self) == len(other) and self.issubset(other)

    def __ne__(self, other: Any) -> Any:
        return not self == other if isinstance(other, _SETS) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return self.issubset(other) if isinstance(other, _SETS) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        return len(self) < len(other) and self.issubset(other)

    def __ge__(self, other: Any) -> Any:
        return self.issuperset(other) if isinstance(other, _SETS) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        return len(self) > len(other) and self.issuperset(other)


class Set(FrozenSet):
    real_type = set

    def copy(self) -> Self:
        return self._new(self)

    def add(self, item: object, /) -> None:
        self._add(item)

    def discard(self, item: object, /) -> None:
        self._remove(item)

    def remove(self, item: object, /) -> None:
        if self._find(item) < 0:
            raise KeyError(item)
        self._remove(item)

    def pop(self) -> object:
        if not len(self):
            raise KeyError("pop from an empty set")
        iter(self)  # Refuses an order that is not known.
        return self._key_at(self._change("table_pop", 0))

    def clear(self) -> None:
        self._change("table_clear")

    def update(self, *others: Iterable[object]) -> None:
        for other in others:
            self._update(other)

    def difference_update(self, *others: Iterable[object]) -> None:
        for other in others:
            self._subtract(other)

    def intersection_update(self, *others: Iterable[object]) -> None:
        common = self.intersection(*others)
        self._change("table_clear")
        for item in common._unordered():
            self._insert(item)
        self._change("table_arrange", common._ask("table_layout"), 1)
        self._inherit_doubt(common)

    def symmetric_difference_update(self, other: Iterable[object], /) -> None:
        self._toggle(other)

    def __ior__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        self._update(other)
        return self

    def __iand__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        self.intersection_update(other)
        return self

    def __isub__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        self._subtract(other)
        return self

    def __ixor__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        self._toggle(other)
        return self


def in_unknown_order(items: Iterable[object]) -> Set:
    made = Set(items)
    made._change("table_set_order", UNKNOWN)
    return made
