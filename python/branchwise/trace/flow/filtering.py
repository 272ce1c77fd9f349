"""Tells a container that a loop has filtered from one that holds absent outputs.

Both have slots that may be absent. In the first, a test that varies from pass to pass made them.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from branchwise._engine import Value
from branchwise.core import schemas, sites
from branchwise.core.context import Flag
from branchwise.core.loop_log import Pass, Test
from branchwise.core.numbers import Number
from branchwise.core.schemas import Mode, Schema
from branchwise.core.symbolic import ABSENT, alternatives, may_be_absent
from branchwise.core.tensor import Tensor
from branchwise.trace.state.tracer import Tracer


def note_join(
    trace: Tracer, schema: Schema | None, sides: Sequence[object], joined: object, mode: Mode
) -> None:
    """Record the slots that a join leaves absent, if it is in a loop or only passes such slots on."""
    if not _has_absent_slots(schema):
        return
    log = trace.loop_log
    is_users = mode is not Mode.EXACT and not log.passes and trace.unrolled_trips == 1
    if not is_users or any(id(flag) in log.collected for side in sides for flag in _absences(schema, side)):
        log.collected.update((id(flag), flag) for flag in _absences(schema, joined))


def note_carry(trace: Tracer, schema: Schema | None, ends: Sequence[object], final: object) -> None:
    """Record that a run-time loop passes on the slots that it starts with, or that a pass ends with."""
    if not _has_absent_slots(schema):
        return
    log = trace.loop_log
    sources = [flag for end in ends for flag in _absences(schema, end) if id(flag) in log.collected]
    for flag in _absences(schema, final) if sources else ():
        log.collected[id(flag)], log.carried[id(flag)] = flag, sources
        match trace.flag_definitions.get(id(flag)):
            case (_, Value() as opposite, False, True) if not any(flag is source for source in sources):
                log.carried[id(opposite)] = sources  # That is what the loop gives, and later joins pass on.


def _has_absent_slots(schema: Schema | None) -> bool:
    if type(schema) is schemas.Record and any(map(schemas.may_be_absent, schema.items)):
        return True
    return any(map(_has_absent_slots, schemas.children(schema)))


def _absences(schema: Schema | None, value: object) -> Iterator[Any]:
    """Yield the flags of a value's slots that may be absent, as deep as its schema goes."""
    records = _records(schema)
    inner = schemas.Options(
        tuple(each for record in records for item in record.items for each in _records(item))
    )
    for option in alternatives(value):
        parts = schemas.parts_of(option) if records else None
        for item in parts[1] if parts else ():
            if may_be_absent(item):
                yield item.flag_of(ABSENT)
            if inner.schemas:
                yield from _absences(inner, item)


def _records(schema: Schema | None) -> list[schemas.Record]:
    return [option for option in schemas.options_of(schema) if type(option) is schemas.Record]


class Filters:
    """The tests that vary in the loops of the call that has just returned."""

    def __init__(self, trace: Tracer) -> None:
        self.trace = trace
        self.log = trace.loop_log
        self.call = trace.site
        self._roots: dict[int, frozenset[int]] = {}
        self._values: dict[int, Value] = {}
        self._varying: set[int] | None = None

    def decide(self, slots: Iterable[object]) -> bool:
        """Whether such a test decides that one of these slots is absent."""
        absences = [slot.flag_of(ABSENT) for slot in slots if may_be_absent(slot)]
        absences = [flag for flag in absences if id(flag) in self.log.collected]
        if absences and self._varying is None:
            self._varying = self._find_varying()
        return any(not self._roots_of(flag).isdisjoint(self._varying or ()) for flag in absences)

    def _roots_of(self, flag: Flag) -> frozenset[int]:
        """Return the ids of the tests that `and`, `or`, `not` and joins have made a flag of."""
        if isinstance(flag, bool):
            return frozenset()
        if id(flag) not in self._roots:
            self._values[id(flag)] = flag
            self._roots[id(flag)] = frozenset({id(flag)})
            definition = self.trace.flag_definitions.get(id(flag), ())
            if parts := [*definition[1:], *self.log.carried.get(id(flag), ())]:
                self._roots[id(flag)] = frozenset().union(*[self._roots_of(part) for part in parts])
        return self._roots[id(flag)]

    def _find_varying(self) -> set[int]:
        """Judge each test where the call first branches on it."""
        tests = list(itertools.takewhile(self._is_of_this_call, reversed(self.log.tests)))[::-1]
        depth = len(self.log.passes)
        by_site: dict[Hashable, list[Test]] = collections.defaultdict(list)
        first: dict[int, Test] = {}
        for test in tests:
            is_in_recursion = any(each.is_level for each in test.passes)  # Each level has a path of its own.
            by_site[sites.key_of(test.site) if is_in_recursion else sites.path_of(test.site)].append(test)
            first.update(dict.fromkeys(self._roots_of(test.flag) - first.keys(), test))
        varying = set()
        for alike in by_site.values():
            formulas = [set(map(self._formula, self._roots_of(test.flag))) for test in alike]
            invariant = set.intersection(*formulas)
            for test in alike:
                passes = test.passes[depth:]
                if not passes and test.copies <= self.trace.unrolled_trips:
                    continue
                for root in self._roots_of(test.flag):
                    if first[root] is test and (
                        self._formula(root) not in invariant
                        or any(self._looks_at(each, self._values[root], len(alike) == 1) for each in passes)
                    ):
                        varying.add(root)
        return varying

    def _formula(self, root: int) -> Hashable:
        return self.log.formula(self._values[root])

    def _is_of_this_call(self, test: Test) -> bool:
        outer = self.log.passes
        if outer and (len(test.passes) < len(outer) or test.passes[len(outer) - 1] is not outer[-1]):
            return False
        is_outermost = self.call.offset < 0 and self.call.caller is None
        return is_outermost or any(site is self.call for site in test.site.chain())

    def _looks_at(self, one_pass: Pass, root: Value, is_only_pass: bool) -> bool:
        """Whether a pass computes a test from its item. With no other to compare, any array counts."""
        items = set(map(id, _values_in(one_pass.item)))
        pending, seen = [root], set()
        while pending:
            value = pending.pop()
            if id(value) in items or (is_only_pass and any(size != 1 for size in value.shape)):
                return True
            position = self.log.positions.get(id(value), -1)
            if position >= one_pass.start and position not in seen:
                seen.add(position)
                pending += self.log.operations[position].inputs
        return False


def _values_in(item: object) -> Iterator[Value]:
    if type(item) is tuple:
        for part in item:
            yield from _values_in(part)
    elif isinstance(item, (Tensor, Number)) and not item._value.is_constant:
        yield item._value
        if type(item) is Tensor and item.storage is not None and not item.views:
            yield item.storage.contents.value
