"""Large containers from outside, which are described as a whole and not item by item.

Their numbers are constants that C compares. A sequence that keeps changing is *packed*: each call copies its
numbers into one array, and the trace sees a run.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from branchwise import _engine
from branchwise._engine import Pattern
from branchwise.base.dtypes import FLOAT64, INT64
from branchwise.core import samples
from branchwise.core.aliasing import Life
from branchwise.core.context import Trace
from branchwise.core.operands import input_array
from branchwise.core.scalar_schemas import scalar_schema
from branchwise.core.schemas import Record, Run
from branchwise.core.structures import ATOMS, Blueprint
from branchwise.core.tensor import METHODS

_MANY = 4096  # Items, those of inner containers included. No more can be inputs of their own.
_HUGE = 500_000  # To make constants of more would take longer than a trace should.
_FEW_ROWS = 16
_ROWS = frozenset({list, tuple, dict})


def is_large(items: Sequence[Any]) -> bool:
    return len(items) > samples.LONG or (len(items) > _FEW_ROWS and _has_many(items))


def _has_many(items: Sequence[Any]) -> bool:
    return len(items) > _MANY or sum(len(item) if type(item) in _ROWS else 1 for item in items) > _MANY


def _are_constants(items: Sequence[Any]) -> bool:
    """Whether these are all atoms, or all tuples of atoms."""
    kinds = set(map(type, items))
    return ATOMS.issuperset(map(type, itertools.chain.from_iterable(items)) if kinds == {tuple} else kinds)


def pattern_of(value: Any) -> Pattern | None:
    """Return the pattern of an atom, or of a container of constants. Any other object has none."""
    kind = type(value)
    if kind in ATOMS:
        return ("static", value)
    if kind is dict:
        items = tuple(value.values())
        return ("dict", dict, tuple(value), tuple(map(pattern_of, items))) if _are_constants(items) else None
    return ("constants", kind, tuple(value)) if kind in _ROWS and _are_constants(value) else None


class Survey:
    """What the items of one such container are. It serves all the attempts at a trace."""

    def __init__(self, container: object, items: tuple[Any, ...]) -> None:
        self.container = container
        self.items = items
        first = items[0]
        self.item_type = tuple(map(type, first)) if type(first) is tuple else type(first)
        may_pack = type(container) in (list, tuple) and self.item_type != ()
        self.can_pack = may_pack and _engine.pack_numbers(self.item_type, items) is not None
        self.are_pythons = pattern_of(first) is not None  # If they can be packed.

    @staticmethod
    def of(trace: Trace, container: object, items: tuple[Any, ...]) -> Survey:
        surveys: dict[int, Survey] = trace.hints.surveys
        if id(container) not in surveys:
            surveys[id(container)] = Survey(container, items)
        return surveys[id(container)]

    @functools.cached_property
    def whole(self) -> Pattern | None:
        """The pattern of the container, if it holds only constants."""
        return pattern_of(self.container)

    @functools.cached_property
    def patterns(self) -> tuple[Pattern | None, ...]:
        return tuple(map(pattern_of, self.items))

    @functools.cached_property
    def _fingerprint(self) -> int:
        return hash(self.whole or self.patterns)

    def wants_packing(self, trace: Trace, location: Hashable, *, is_argument: bool) -> bool:
        hints = trace.hints
        if not self.can_pack or hints.is_for_graph:
            return False
        if len(self.items) > _HUGE or (is_argument and not self.are_pythons):  # From the first call on.
            hints.rewritten.add((location, "items"))
            return hints.varies((location, "items"), None)
        return hints.varies((location, "items"), self._fingerprint)

    def wants_inputs(self, trace: Trace, location: Hashable) -> bool:
        """Whether the items keep changing, and are few enough to be followed one by one."""
        return not _has_many(self.items) and trace.hints.varies((location, "items"), self._fingerprint)

    def packed(self, trace: Trace, name: str) -> tuple[Pattern, Run]:
        """Return the pattern that feeds the items of any such sequence, and those items."""
        first = self.items[0]
        fields = tuple(map(scalar_schema, first if type(first) is tuple else (first,)))
        dims = (len(fields), -1)
        index, words = input_array(trace, INT64, dims, name, read_only=True)
        lists = []
        for position, field in enumerate(fields):
            assert field is not None
            column = METHODS["view"](words[position], FLOAT64 if field.dtype.kind == "f" else INT64)
            lists.append(trace.emit("list_split", (trace.cast(column.value, field.dtype),)))
        schema = Record(Blueprint("tuple", tuple), fields) if type(first) is tuple else fields[0]
        pack = functools.partial(_engine.pack_numbers, self.item_type)
        run = Run(schema, tuple(lists), Life(trace.tick(), trace.site, is_run=True))
        return ("foreign", index, type(self.container), INT64, dims, pack), run
