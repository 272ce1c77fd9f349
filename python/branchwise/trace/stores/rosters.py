"""Objects from outside among which a run picks, as among a model's agents or a tree's nodes.

A branch for each would multiply with every further pick. So the trace starts again with a *roster* of their
class, and a `Member` stands for the one at a run-time position. An attribute is then a column with an item
for each member. If the function assigns it, the column is a list of the trace's own, which all reads use.
"""

from __future__ import annotations

import abc
import collections
import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from branchwise.core import numbers, sites, structures
from branchwise.core.context import refuse
from branchwise.core.hints import Retry
from branchwise.core.symbolic import ABSENT, Choice, Member, Roster
from branchwise.trace.state import bulk, purity
from branchwise.trace.state.tracer import Purpose, Tracer

_MOST_ENLISTINGS = 32
_UNSET = object()  # In a column, for a member that lacks the attribute.

# A class with any other special method may be used in ways that do not ask whether a value is a member.
_SPECIAL_METHODS = frozenset(
    f"__{name}__"
    for name in "init post_init init_subclass class_getitem annotate_func repr str eq ne lt le gt ge hash "
    "call setattr delattr replace".split()
)


@structures.cached_by_class
def _is_plain(kind: type) -> bool:
    if type(kind) not in (type, abc.ABCMeta) or not structures.is_record_type(kind):
        return False
    if not purity.is_converted_class(kind) or not sites.is_users_class(kind):
        return False
    methods = {name for base in kind.__mro__[:-1] for name, found in vars(base).items() if callable(found)}
    special = {name for name in methods if name.startswith("__")}
    return special <= _SPECIAL_METHODS and not kind.__module__.startswith("branchwise.")


def enlist(trace: Tracer, objects: Iterable[object]) -> None:
    """Start again with these in rosters, if some can be and are not yet."""
    hints, outside = trace.hints, trace.outside
    candidates = [each for each in objects if _is_plain(type(each))] if hints.may_enlist else []
    # A passed dataclass is a copy. Once its class has a roster, it is the object itself.
    kinds = {type(each) for each in candidates if id(each) in outside.argument_locations}
    kinds -= hints.rosters.keys()
    kinds.update(type(each) for each in candidates if outside.is_outside(each) and not is_listed(trace, each))
    if kinds:
        _retry_with_classes(trace, kinds, [each for each in candidates if outside.is_outside(each)])


def enlist_class(trace: Tracer, kind: type) -> None:
    """Likewise for a dataclass, of whose passed instances the trace has only copies."""
    if trace.hints.may_enlist and _is_plain(kind) and kind not in trace.hints.rosters:
        _retry_with_classes(trace, {kind}, [])


def is_listed(trace: Tracer, instance: object) -> bool:
    roster = trace.hints.rosters.get(type(instance))
    return roster is not None and id(instance) in roster.positions


def _retry_with_classes(trace: Tracer, kinds: set[type], objects: list[object]) -> NoReturn:
    """Take in all the instances that are within reach, or each would cost another attempt."""
    rosters = trace.hints.rosters
    trace.hints.enlistings += 1
    if trace.hints.enlistings > _MOST_ENLISTINGS:  # Each attempt meets new ones.
        trace.hints.forget_rosters(may_enlist=False)
        raise Retry
    rosters.update({kind: Roster(kind) for kind in kinds - rosters.keys()})
    for instance in _reachable([*objects, *trace.outside.instances]):
        if type(instance) in kinds:
            rosters[type(instance)].add(instance)
    trace.hints.stored_on_speculation |= bool(trace.speculating)
    raise Retry


def _reachable(objects: list[object]) -> Iterator[object]:
    seen: set[int] = set()
    pending = collections.deque(objects)
    while pending:
        value = pending.popleft()
        kind = type(value)
        if kind in structures.ATOMS or id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is list or type(value) is tuple:
            pending += value
        elif type(value) is dict:
            pending += value.values()
        elif _is_plain(kind):
            yield value
            pending += structures.attributes_of(value).values()


def begin(trace: Tracer) -> None:
    """Make the columns that are assigned. Their items must be older than any branch."""
    hints = trace.hints
    if hints.rosters and any(is_listed(trace, each.read.holder) for each in hints.volatile.values()):
        raise refuse(
            "another thread may change the objects among which this function picks.",
            "Keep what changes in arrays.",
        )
    for kind, name in hints.assigned_columns:
        roster = hints.rosters[kind]
        hints.rewritten.update((key, name) for key in roster.positions)
        column = trace.columns[kind, name] = _fed(trace, roster, name) or _read_each(trace, roster, name)
        trace.register(column, born=0)
        trace.outside.names[id(column)] = f"{kind.__name__}.{name}"
        trace.replayed.update(roster.positions)


def _fed(trace: Tracer, roster: Roster, name: str) -> list[object] | None:
    """Return a column that each call feeds as one input, if it holds numbers of one type."""
    values = _stored_values(name, roster)
    survey = bulk.Survey(values, tuple(values))
    if not survey.can_pack:
        return None
    label = f"the type of `.{name}` in each {roster.kind.__name__}"
    (tag, index, _, dtype, dims, pack), run = survey.packed(trace, label)
    gather = functools.partial(_gather, pack, name)
    trace.outside.guard("value", roster, None, (tag, index, Roster, dtype, dims, gather), label)
    trace.outside.python_inputs += survey.are_pythons
    return [run]


def _stored_values(name: str, roster: Roster) -> list[object]:
    return [structures.read("attribute", each, name) for each in roster.members]


def _gather(pack: Any, name: str, roster: Roster) -> object:
    try:
        return pack(list(map(operator.attrgetter(name), roster.members)))
    except AttributeError:
        return None


def _read_each(trace: Tracer, roster: Roster, name: str) -> list[object]:
    outside, label = trace.outside, f"{roster.kind.__name__}.{name}"
    with trace.reads.paused():
        pairs = zip(roster.members, _stored_values(name, roster), strict=True)
        values = [outside.read("attribute", each, name, found, label) for each, found in pairs]
    return [_UNSET if value is ABSENT else value for value in values]


def _note_reads(trace: Tracer, roster: Roster, name: str) -> None:
    if trace.hints.calls_back:
        for each in roster.members:
            trace.reads.note_read("attribute", each, name, f"{roster.kind.__name__}.{name}")


def as_member(trace: Tracer, instance: object) -> Member:
    """Return an object that is listed as a member at a known position."""
    roster = trace.hints.rosters[type(instance)]
    return Member(roster, roster.positions[id(instance)])


def read(trace: Tracer, member: Member, name: str) -> object:
    """Return a member's own attribute, which may be absent."""
    roster = member.roster
    _note_reads(trace, roster, name)
    if (roster.kind, name) not in trace.columns:
        trace.columns[roster.kind, name] = tuple(_read_each(trace, roster, name))
    column = trace.columns[roster.kind, name]
    if all(value is _UNSET for value in column):
        return ABSENT
    outer, trace.picks = trace.picks, True  # No loop would know the position by being unrolled.
    try:
        value = trace.get_item(column, member.position)
    finally:
        trace.picks = outer
    if type(value) is Choice:
        return Choice([(flag, ABSENT if option is _UNSET else option) for flag, option in value.options])
    return ABSENT if value is _UNSET else value


def assign(trace: Tracer, member: Member, name: str, value: object) -> None:
    """Set a member's own attribute, or delete it if `value` is `ABSENT`."""
    roster = member.roster
    if (roster.kind, name) not in trace.hints.assigned_columns:
        trace.hints.assigned_columns[roster.kind, name] = None
        raise Retry
    value = _UNSET if value is ABSENT else value
    trace.set_item(trace.columns[roster.kind, name], member.position, value)
    trace.call_later(
        functools.partial(_assign, roster.members, name),
        (member.position, value),
        purpose=Purpose.STORE,
        why="a write to a Python object",
    )


def _assign(members: list[object], name: str, position: int, value: object) -> None:
    if value is _UNSET:
        object.__delattr__(members[position], name)
    else:
        object.__setattr__(members[position], name, value)


def are_one(trace: Tracer, member: Member, other: object) -> object:
    """Return `member is other`, where that is no `Choice`."""
    if is_listed(trace, other):
        other = as_member(trace, other)
    if type(other) is not Member or other.roster is not member.roster:
        return False
    return numbers.binary("eq", member.position, other.position)
