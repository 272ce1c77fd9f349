"""The sides of a `cond`, and the join of what they wrote."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from branchwise._engine import Region, Value
from branchwise.core import flags, schemas, structures
from branchwise.core.context import refuse, require_stack
from branchwise.core.journal import Level, Place
from branchwise.core.places import Items
from branchwise.core.symbolic import DEAD, Return
from branchwise.trace.flow import filtering, leaves
from branchwise.trace.flow.joiner import Joiner
from branchwise.trace.state.tracer import Tracer

MAX_NESTING = 500


@contextlib.contextmanager
def inside(trace: Tracer, region: Region) -> Iterator[Level]:
    """Emit into a region, and undo every write on the way out."""
    if len(trace.region_starts) >= MAX_NESTING:
        raise refuse(
            f"run-time branches and loops are nested more than {MAX_NESTING} deep here.",
            "Use a loop, or index a table with the value that you test.",
        )
    require_stack(len(trace.region_starts))
    trace.builder.enter(region)
    level = trace.journal.open(trace.tick())
    trace.region_starts.append(level.start)
    try:
        yield level
    finally:
        trace.region_starts.pop()
        trace.journal.roll_back()
        trace.builder.leave()


def is_unchanged(old: object, new: Any) -> bool:
    if type(old) is not Items:
        return old is new
    keys_match = old.keys == new.keys and old.ranks is new.ranks
    return keys_match and len(old) == len(new) and all(map(operator.is_, old, new))


def changes(level: Level) -> dict[Hashable, tuple[Place, Any]]:
    """Return the places that now differ from when the level opened, with their new values."""
    now = ((key, place, old, place.get()) for key, (place, old) in level.old.items())
    return {key: (place, new) for key, place, old, new in now if not is_unchanged(old, new)}


class Side:
    """One side of a `cond`."""

    def __init__(self, trace: Tracer) -> None:
        self.trace = trace
        self.region = trace.builder.new_region()
        self.ended_frame: frozenset[int] = frozenset()  # The variables that nothing reads after this side.
        self.result: Any = DEAD
        self.raises = True
        self.writes: dict[Hashable, tuple[Place, Any]] = {}

    @contextlib.contextmanager
    def entered(self, trace: Tracer, test: Value, outcome: bool) -> Iterator[Level]:
        with inside(trace, self.region) as level:
            flags.assume(trace, test, outcome)
            yield level
            self.path = trace.journal.path

    def finish(self, result: object, level: Level) -> None:
        self.result, self.raises, self.writes = result, False, changes(level)
        # A `Return` also stands for the ways that have thrown, and their `except` may read the variables.
        if type(result) is Return and all(landing.place.get() is None for landing in self.trace.landings):
            self.ended_frame = result.frame

    def value_of(self, place: Place) -> Any:
        if self.raises or place.key in self.ended_frame:
            return DEAD
        return self.writes[place.key][1] if place.key in self.writes else place.get()

    def flatten(
        self, trace: Tracer, joined: Sequence[schemas.Schema | None], values: Sequence[object]
    ) -> leaves.Flattener:
        flattener = leaves.Flattener(trace)
        with inside(trace, self.region):
            for place, value in self.writes.values():
                if type(value) is not Items:
                    trace.journal.write(place, value)
            for schema, value in zip(joined, values, strict=True):
                flattener.add(schema, value)
        return flattener


def join_sides(joiner: Joiner, test: Value, sides: tuple[Side, Side], name: str) -> object:
    trace = joiner.trace
    written = [place for place, _ in (sides[0].writes | sides[1].writes).values()]
    pairs = [[side.value_of(place) for side in sides] for place in written]
    prefixes = [_strip_common_prefix(pair) for pair in pairs]
    pairs.append([side.result for side in sides])

    joined: list[schemas.Schema | None] = []
    for place, (a, b) in zip([*written, None], pairs, strict=True):
        if place is not None:
            require_joinable(trace, place)
        schema = joiner.merge(joiner.schema_of(a), joiner.schema_of(b), place.name if place else name)
        if type(a) is Items and place is not None and schemas.is_broken(schema):
            schema = joiner.merge(joiner.schema_of(a), joiner.schema_of(b), name_of_place(trace, place))
        joined.append(schema)

    flat = [side.flatten(trace, joined, [pair[at] for pair in pairs]) for at, side in enumerate(sides)]
    values = leaves.emit_cond(trace, test, [side.region for side in sides], flat[0].values, flat[1].values)
    sources = list(zip(flat[0].sources, flat[1].sources, strict=True))
    identities = [(tuple(map(id, a)), tuple(map(id, b))) for a, b in sources]
    assembler = leaves.Assembler(trace, values, identities)
    built = [assembler.build(schema) for schema in joined]
    for side, flattened in zip(sides, flat, strict=True):
        with trace.journal.revisiting(side.path):
            leaves.link(trace, assembler.lives, flattened.sources)

    for schema, pair, value in zip(joined, pairs, built, strict=True):
        filtering.note_join(trace, schema, pair, value, joiner.mode)
    for place, prefix, value in zip(written, prefixes, built, strict=False):
        if value is not DEAD:
            trace.journal.write(place, Items(prefix + value) if prefix else value)
    return built[-1]


def require_joinable(trace: Tracer, place: Place) -> None:
    container = getattr(place, "container", [])
    if not isinstance(container, (list, dict)):
        raise refuse(
            f"the {type(container).__name__} `{name_of_place(trace, place)}` is changed "
            "under a run-time test.",
            "Use a list, or a boolean array for membership.",
        )


def _strip_common_prefix(pair: list[object]) -> tuple[Any, ...]:
    """Leave out the items that two versions of a list start with, so that appends take linear time."""
    first, second = pair
    if type(first) is not Items or type(second) is not Items or first.keys is not None:
        return ()
    differing = itertools.compress(itertools.count(), map(operator.is_not, first, second))
    common = next(differing, min(len(first), len(second)))
    pair[:] = Items(first[common:]), Items(second[common:])
    return first[:common]


def name_of_place(trace: Tracer, place: Place) -> str:
    """Return a variable's name for the place, searching for one if it is a container or an array."""
    target = getattr(place, "container", None)
    if target is not None:
        for cell in trace.cells.values():
            value = cell.get()
            if value is target or structures.instance_dict(value) is target:
                return str(cell.name)
        return trace.outside.names.get(id(target), place.name)
    return place.name
