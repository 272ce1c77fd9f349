"""Dicts with run-time keys."""

from __future__ import annotations

import collections
import collections.abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from branchwise.polyfills.sets import Set, in_unknown_order
from branchwise.polyfills.stores import BY_ARRIVAL, Stored, View


class Dict(Stored):
    real_type: type = dict
    complaint = "dictionary changed size during iteration"

    def __init__(self, source: Any = (), /, **more: object) -> None:
        self._open_table(BY_ARRIVAL)
        self.update(source, **more)

    @classmethod
    def real(cls, keys: list[Any], values: list[Any], *settings: Any) -> object:
        made = dict(zip(keys, values))  # noqa: B905, since a keyword costs as much as a small dict
        return made if cls is Dict else cls.real_type(*settings, made)

    def _new(self) -> Self:
        return self.__class__()  # `type` would answer with the real type.

    def __contains__(self, key: object) -> bool:
        return not self._find(key) < 0

    def __getitem__(self, key: object) -> Any:
        slot = self._find(key)
        return self._missing(key) if slot < 0 else self._value_at(slot)

    def _missing(self, key: object) -> object:
        raise KeyError(key)

    def __setitem__(self, key: object, value: object) -> None:
        slot = self._find(key)
        self._put_value(self._insert(key) if slot < 0 else slot, value)

    def __delitem__(self, key: object) -> None:
        if self._find(key) < 0:
            raise KeyError(key)
        self._remove(key)

    def __reversed__(self) -> Iterator[object]:
        keys: Any = self.keys()
        backwards: Iterator[object] = reversed(keys)
        return backwards

    def get(self, key: object, default: object = None, /) -> Any:
        slot = self._find(key)
        return either(slot < 0, lambda: default, lambda: self._value_at(slot))

    def setdefault(self, key: object, default: object = None, /) -> object:
        slot = self._find(key)
        if slot < 0:
            slot = self._insert(key)
            self._put_value(slot, default)
        return self._value_at(slot)

    def pop(self, key: object, /, *default: object) -> object:
        if len(default) > 1:
            raise TypeError(f"pop expected at most 2 arguments, got {len(default) + 1}")
        is_missing = self._find(key) < 0
        if is_missing and not default:
            raise KeyError(key)
        return either(is_missing, lambda: default[0], lambda: self._value_at(self._remove(key)))

    def popitem(self) -> tuple[object, object]:
        if not len(self):
            raise KeyError("popitem(): dictionary is empty")
        slot = self._change("table_pop", 1)
        return self._key_at(slot), self._value_at(slot)

    def update(self, source: Any = (), /, **more: object) -> None:
        self._assign(source)
        for key, value in more.items():
            self[key] = value

    def _assign(self, source: Any) -> None:
        if isinstance(source, dict):
            source = source.items()
        elif hasattr(type(source), "keys"):
            source = [(key, source[key]) for key in source.keys()]  # noqa: SIM118
        for key, value in source:
            self[key] = value

    def clear(self) -> None:
        self._change("table_clear")

    def copy(self) -> Self:
        duplicate = self._new()
        duplicate._assign(self)
        return duplicate

    __copy__ = copy

    def _deep_copy(self, copied: Callable[[Any], Any]) -> Self:
        duplicate = self._new()
        for key, value in self.items():
            duplicate[key] = copied(value)
        return duplicate

    def keys(self) -> SetView:
        return SetView(self, "keys")

    def values(self) -> View:
        return View(self, "values")

    def items(self) -> SetView:
        return SetView(self, "items")

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return len(self) == len(other) and all(pair in self.items() for pair in other.items())

    def __ne__(self, other: Any) -> Any:
        return not self == other if isinstance(other, dict) else NotImplemented

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        merged = self.copy()
        merged._assign(other)
        return merged

    def __ror__(self, other: Any) -> Any:
        if type(other) is not dict:
            return NotImplemented
        merged = self._new()
        merged._assign(other)
        merged._assign(self)
        return merged

    def __ior__(self, other: Any) -> Self:
        self._assign(other)
        return self


def either(test: bool, if_true: Callable[[], object], if_false: Callable[[], object]) -> Any:
    """A conditional expression whose sides may differ in signature, which its handler allows."""
    return if_true() if test else if_false()


class SetView(View):
    """A dict's keys or items. The sets that its operators give have no order that a loop may rely on."""

    table: Dict

    def __contains__(self, item: Any) -> bool:
        if self.part == "keys":
            return item in self.table
        if not isinstance(item, tuple) or len(item) != 2:
            return False
        return item[0] in self.table and item[1] in (self.table[item[0]],)

    def _is_comparable(self, other: object) -> bool:
        return isinstance(other, collections.abc.Set)

    def isdisjoint(self, other: Iterable[object], /) -> bool:
        return not any(item in self for item in other)

    def __and__(self, other: Iterable[object]) -> Set:
        return in_unknown_order(Set(self).intersection(other))

    def __or__(self, other: Iterable[object]) -> Set:
        return in_unknown_order(Set(self).union(other))

    def __sub__(self, other: Iterable[object]) -> Set:
        return in_unknown_order(Set(self).difference(other))

    def __xor__(self, other: Iterable[object]) -> Set:
        return in_unknown_order(Set(self).symmetric_difference(other))

    __rand__, __rxor__ = __and__, __xor__

    def __ror__(self, other: Iterable[object]) -> Set:
        return in_unknown_order(Set(other).union(self))

    def __rsub__(self, other: Iterable[object]) -> Set:
        return in_unknown_order(Set(other).difference(self))

    def __le__(self, other: Any) -> Any:
        if not self._is_comparable(other):
            return NotImplemented
        return len(self) <= len(other) and all(item in other for item in self)

    def __ge__(self, other: Any) -> Any:
        if not self._is_comparable(other):
            return NotImplemented
        return len(self) >= len(other) and all(item in self for item in other)

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self <= other if self._is_comparable(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return len(self) > len(other) and self >= other if self._is_comparable(other) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if self._is_comparable(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return not self == other if self._is_comparable(other) else NotImplemented


class OrderedDict(Dict):
    real_type = collections.OrderedDict
    complaint = "OrderedDict mutated during iteration"

    def popitem(self, last: bool = True) -> tuple[object, object]:
        if not len(self):
            raise KeyError("dictionary is empty")
        slot = self._change("table_pop", 1 if last else 0)
        return self._key_at(slot), self._value_at(slot)

    def move_to_end(self, key: object, last: bool = True) -> None:
        if self._find(key) < 0:
            raise KeyError(key)
        self._insert(self._key_at(self._remove(key)))  # It gets its slot back, and with that its value.
        if not last:
            self._change("table_rotate")

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, collections.OrderedDict):
            return Dict.__eq__(self, other)
        return len(self) == len(other) and all(
            a == b for a, b in zip(self.items(), other.items(), strict=False)
        )


class DefaultDict(Dict):
    real_type = collections.defaultdict

    def __init__(
        self, default_factory: Callable[[], object] | None = None, source: Any = (), /, **more: object
    ) -> None:
        if default_factory is not None and not callable(default_factory):
            raise TypeError("first argument must be callable or None")
        self.default_factory = default_factory
        super().__init__(source, **more)

    def _new(self) -> Self:
        return self.__class__(self.default_factory)

    def __getitem__(self, key: object) -> Any:
        slot = self._find(key)
        if slot < 0:
            if self.default_factory is None:
                raise KeyError(key)
            self[key] = self.default_factory()
            slot = self._find(key)
        return self._value_at(slot)


class Counter(Dict):
    real_type = collections.Counter

    def __getitem__(self, key: object) -> Any:
        return self.get(key, 0)

    def __delitem__(self, key: object) -> None:
        self._remove(key)

    def update(self, source: Any = None, /, **more: object) -> None:
        if isinstance(source, Mapping):
            is_empty = not self
            for key, amount in source.items():
                self[key] = amount if is_empty else amount + self[key]
        elif source is not None:
            for key in source:
                self[key] += 1
        if more:
            self.update(more)

    def subtract(self, source: Any = None, /, **more: object) -> None:
        if isinstance(source, Mapping):
            for key, amount in source.items():
                self[key] -= amount
        elif source is not None:
            for key in source:
                self[key] -= 1
        if more:
            self.subtract(more)

    def total(self) -> object:
        return sum(self.values())

    def most_common(self, n: int | None = None) -> list[tuple[object, object]]:
        ranked = sorted(self.items(), key=lambda pair: pair[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def elements(self) -> Iterator[object]:
        return (key for key, count in self.items() for _ in range(count))

    def _combined(self, other: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Return the positive results of `combine` for the keys of both."""
        if not isinstance(other, collections.Counter):
            return NotImplemented
        result = Counter()
        for key, count in self.items():
            if (combined := combine(count, other[key])) > 0:
                result[key] = combined
        for key, count in other.items():
            if key not in self and (combined := combine(0, count)) > 0:
                result[key] = combined
        return result

    def _become(self, other: Any, combine: Callable[[Any, Any], Any]) -> Self:
        for key, count in list(other.items()):
            self[key] = combine(self[key], count)
        return self._keep_positive()

    def _keep_positive(self) -> Self:
        for key in [key for key, count in self.items() if not count > 0]:
            self._remove(key)
        return self

    def __add__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: a + b)

    def __sub__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: a - b)

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return Dict(self) | other
        return self._combined(other, max)

    def __and__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: min(b, a))

    def __radd__(self, other: Any) -> Any:
        return Counter(other) + self if isinstance(other, collections.Counter) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return Counter(other) - self if isinstance(other, collections.Counter) else NotImplemented

    def __rand__(self, other: Any) -> Any:
        return Counter(other) & self if isinstance(other, collections.Counter) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return Counter(other) | self if isinstance(other, collections.Counter) else other | Dict(self)

    def __iadd__(self, other: Any) -> Self:
        return self._become(other, lambda a, b: a + b)

    def __isub__(self, other: Any) -> Self:
        return self._become(other, lambda a, b: a - b)

    def __ior__(self, other: Any) -> Self:
        return self._become(other, max)

    def __iand__(self, other: Any) -> Self:
        for key, count in self.items():
            self[key] = min(count, other[key])
        return self._keep_positive()

    def __pos__(self) -> Any:
        return self + Counter()

    def __neg__(self) -> Any:
        return Counter() - self

    def _holds_for_all(self, other: Any, test: Callable[[Any, Any], Any]) -> Any:
        if not isinstance(other, collections.Counter):
            return NotImplemented
        return all(test(self[key], other[key]) for key in [*self, *other])

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return Dict.__eq__(self, other)
        return self._holds_for_all(other, lambda a, b: a == b)

    def __le__(self, other: Any) -> Any:
        return self._holds_for_all(other, lambda a, b: a <= b)

    def __ge__(self, other: Any) -> Any:
        return self._holds_for_all(other, lambda a, b: a >= b)

    def __lt__(self, other: Any) -> Any:
        return self <= other and self != other

    def __gt__(self, other: Any) -> Any:
        return self >= other and self != other


def from_keys(kind: type[Dict], iterable: Iterable[object], value: object = None, /) -> Dict:
    made = kind()
    for key in iterable:
        made[key] = value
    return made


BY_REAL_TYPE: dict[type, type[Dict]] = {
    kind.real_type: kind for kind in (Dict, OrderedDict, DefaultDict, Counter)
}
