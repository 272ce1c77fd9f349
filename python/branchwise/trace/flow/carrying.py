"""Emits a `while` op: finds what a loop carries, and retraces its body until those schemas stop widening."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import cast

from branchwise._engine import Value
from branchwise.base.errors import TraceError
from branchwise.core import flags, places, scalar_schemas, schemas, sites, structures
from branchwise.core.context import Flag
from branchwise.core.hints import Retry
from branchwise.core.journal import Place
from branchwise.core.numbers import Number
from branchwise.core.places import CellPlace
from branchwise.core.schemas import Mode, Run, Schema
from branchwise.core.storage import Storage
from branchwise.core.symbolic import ABSENT, DEAD, Choice, may_be_absent
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import filtering, leaves, raising, sharing, sides
from branchwise.trace.flow.joiner import Joiner
from branchwise.trace.state import handles
from branchwise.trace.state.tracer import Nest, Seed, Tracer

_MAX_WIDENINGS = 10  # Of one place.
_ROUNDS_WITH_SKETCHES = 4  # After so many attempts at the outermost loop, each inner one settles by itself.

Carried = dict[Hashable, tuple[Place, Schema | None]]


class Loop:
    """One `while` op in the making. `step` traces a pass and returns whether another follows."""

    def __init__(self, trace: Tracer, step: Callable[[], Flag], variables: list[Place]) -> None:
        self.trace = trace
        self.step = step
        self.site = trace.site
        self.variables = variables
        self.joiner = Joiner(trace, trace.site, trace.tick(), Mode.STRICT, is_loop=True)

    def emit(self, first_test: Flag, counter: CellPlace | None = None, *, may_sketch: bool = False) -> None:
        """Emit the loop. A `counter` is sure to change, and knowing so saves a trace of the body."""
        trace = self.trace
        outer_seeds, outer_nest = trace.loop_seeds, trace.loop_nest
        seeds = trace.loop_seeds = {} if outer_seeds is None else outer_seeds
        # A recursion keeps seeds across its own attempts, and only outside places outlast those.
        nest = trace.loop_nest = outer_nest or Nest(self, self.joiner.start if outer_seeds is None else 1)
        nest.loop_count += 1
        trace.loop_starts.append(self.joiner.start)
        try:
            self._settle(nest, seeds, first_test, counter, may_sketch=may_sketch and nest is outer_nest)
        except TraceError:
            self._distrust_sketches(nest)
            raise
        finally:
            trace.loop_starts.pop()
            trace.loop_seeds, trace.loop_nest = outer_seeds, outer_nest

    def _settle(
        self,
        nest: Nest,
        seeds: dict[Hashable, Seed],
        test: Flag,
        counter: CellPlace | None,
        *,
        may_sketch: bool,
    ) -> None:
        trace, loop_count = self.trace, nest.loop_count
        key = situation(trace, self.site, self.variables)
        carried = self._from_seed(seeds.get(key, ()))
        is_seeded = bool(carried)
        if counter is not None:
            carried.setdefault(counter.key, (counter, scalar_schemas.scalar_schema(counter.get())))
        widenings: collections.Counter[Hashable] = collections.Counter()
        while (widened := self._attempt(test, carried, self.step)) is not None:
            is_broken = any(schemas.is_broken(schema) for _, schema in widened.values())
            if is_seeded and is_broken:
                widened, is_seeded = {}, False
            for name, (place, schema) in widened.items():
                widenings[name] += name not in carried or carried[name][1] is not schema
                if widenings[name] > _MAX_WIDENINGS:
                    trace.enlist(schemas.constants_in(schema))  # Each pass may have led to further objects.
                    widened[name] = (place, self._unsettled(place))
            carried = widened
            if nest.outermost is self:
                if trace.refusal is not None:
                    self._distrust_sketches(nest)
                nest.rounds, nest.has_sketches = nest.rounds + 1, False
            elif (
                may_sketch
                and nest.loop_count > loop_count
                and not is_broken
                and self._sketch(nest, test, carried)
            ):
                break
        seeds[key] = self._seed

    # If each loop of a nest settled within each attempt at the loop around it, the innermost body would be
    # traced once for each level. So a loop in between that has to widen only leaves a *sketch*: a `while` op
    # with the wider schemas and an empty body. The outermost loop then makes another attempt.

    def _sketch(self, nest: Nest, test: Flag, carried: Carried) -> bool:
        """Return whether a sketch has been emitted."""
        trace = self.trace
        is_plain = not (trace.activations.bodies or trace.step_limit or trace.landings)
        if not is_plain or not trace.hints.sketches_loops or nest.rounds >= _ROUNDS_WITH_SKETCHES:
            return False
        is_emitted = self._attempt(test, carried, lambda: test) is None
        nest.has_sketches |= is_emitted
        return is_emitted

    def _distrust_sketches(self, nest: Nest) -> None:
        """A refusal may come from schemas that are still too narrow, so trace again with none of those."""
        if nest.has_sketches:
            self.trace.hints.sketches_loops = False
            raise Retry

    def _unsettled(self, place: Place) -> Schema:
        """Give up on a place. For a variable, that matters only if it is read after its pass."""
        broken = self.joiner.broken(
            f"`{sides.name_of_place(self.trace, place)}` has a new structure after every pass of this loop.",
            "Keep its nesting fixed, and collect what grows in a list or an array.",
        )
        if type(place) is not CellPlace:
            raise broken.mismatch.error()
        return broken

    def _attempt(self, first_test: Flag, carried: Carried, step: Callable[[], Flag]) -> Carried | None:
        """Trace the body. Emit the loop if `carried` was wide enough; if not, return what is."""
        trace, builder, nest = self.trace, self.trace.builder, self.trace.loop_nest
        assert nest is not None
        trace.site = self.site
        self.joiner.start = start = trace.tick()
        entry = {key: place.get() for key, (place, _) in carried.items()}
        deferred = len(trace.deferred_errors)
        body = builder.new_region()
        with sides.inside(trace, body) as level:
            trace.memory_epoch += 1
            types = [leaf for _, schema in carried.values() for leaf in leaves.leaf_types(schema)]
            parameters = leaves.Assembler(trace, [builder.carried(*leaf) for leaf in types])
            for place, schema in carried.values():
                trace.journal.write(place, parameters.build(schema))
            handles.count_pass(trace)
            next_test: Flag | None = None
            with raising.deferring(trace):
                next_test = step()
            trace.site = self.site

            following = leaves.Flattener(trace)
            widened = None if next_test is None else self._widen(carried, level.old, sides.changes(level))
            if widened is not None or (nest.outermost is self and nest.has_sketches):
                del trace.deferred_errors[deferred:]
                trace.aliasing.forget_writes(start)
                return widened or carried
            last = {key: DEAD if next_test is None else place.get() for key, (place, _) in carried.items()}
            for key, (_, schema) in carried.items():
                following.add(schema, last[key])
            leaves.link(trace, parameters.lives, following.sources, loop_start=start)
            if next_test is not None:
                handles.forget_published(trace, start)

        self._seed = self._to_seed(nest, carried)
        initial = leaves.Flattener(trace)
        for key, (_, schema) in carried.items():
            initial.add(schema, entry[key])
        first, again = flags.as_value(trace, first_test), flags.as_value(trace, next_test or False)
        results: list[Value | None] = list(
            trace.stamp().loop(body, first, initial.values, again, following.values)
        )
        if first_test is True:
            results = [
                leaf if _is_flag(leaf) else result
                for result, leaf in zip(results, following.values, strict=True)
            ]
        leaves.link(trace, parameters.lives, initial.sources, start - 1)
        end = trace.tick()
        trace.aliasing.loops.append((start, end))
        trace.memory_epoch += 1

        final = leaves.Assembler(trace, results)
        for key, (place, schema) in carried.items():
            value = final.build(schema)
            filtering.note_carry(trace, schema, (entry[key], last[key]), value)
            trace.journal.write(place, value)
        leaves.link(trace, final.lives, initial.sources, start - 1)
        leaves.link(trace, final.lives, following.sources, end - 1)
        return None

    def _widen(
        self,
        carried: Carried,
        old: dict[Hashable, tuple[Place, object]],
        changed: dict[Hashable, tuple[Place, object]],
    ) -> Carried | None:
        joiner = self.joiner
        widened = dict(carried)
        for key, (place, _) in changed.items():
            if key not in carried:
                sides.require_joinable(self.trace, place)
                widened[key] = (place, joiner.schema_of(old[key][1]))
        is_stable = len(widened) == len(carried)
        for key, (place, schema) in widened.items():
            latest = joiner.schema_of(place.get())
            merged = joiner.merge(schema, latest, place.name)
            if merged is not schema:
                is_stable = False
                sharing.box_links(self.trace, schema, merged)
                if schemas.is_broken(merged):
                    merged = joiner.merge(schema, latest, sides.name_of_place(self.trace, place))
                widened[key] = (place, merged)
        return None if is_stable else widened

    # A nested loop is traced again with each attempt at the loop around it. Seeds let it start from where
    # it ended last time, or the attempts would multiply.

    def _reachable(self) -> dict[Hashable, Place]:
        """Name the places that the loop's variables lead to in a way that holds from attempt to attempt."""
        found: dict[Hashable, Place] = {}
        for position, variable in enumerate(self.variables):
            found[position] = variable
            value = variable.get()
            life = self.trace.life_of(value)
            if type(value) is Tensor and value.storage is not None:
                found[position, "contents"] = value.storage
            elif life is not None:
                contents = value if isinstance(value, (list, dict)) else structures.instance_dict(value)
                if contents is not None:
                    found[position, "contents"] = places.ContainerPlace(self.trace, contents, life.born)
        return found

    def _frame(self) -> Hashable:
        """Return a key that is equal within one call of the loop's function."""
        return tuple(variable.key for variable in self.variables if variable.key in self.trace.cells)

    def _to_seed(self, nest: Nest, carried: Carried) -> Seed:
        names: dict[Hashable, object] = {place.key: name for name, place in self._reachable().items()}
        seed, frame = [], self._frame()
        for key, (place, schema) in carried.items():
            if key in names or place.born < nest.start:  # One that is older than the nest names itself.
                seed.append((names.get(key, place), schema, frame))
        return seed

    def _from_seed(self, seed: Seed) -> Carried:
        reachable, joiner, frame = self._reachable() if seed else {}, self.joiner, self._frame()
        carried: Carried = {}
        for name, schema, seeded_in in seed:
            place = reachable.get(name) if isinstance(name, (int, tuple)) else cast(Place, name)
            schema = _portable_part(schema, is_same_call=seeded_in == frame)
            if place is not None and schema is not None:
                merged = joiner.merge(joiner.schema_of(place.get()), schema, place.name)
                is_other_array = type(place) is Storage and type(merged) is not schemas.Array
                if not is_other_array and not schemas.is_broken(merged):
                    carried[place.key] = (place, merged)
        return carried


def _portable_part(schema: Schema | None, *, is_same_call: bool) -> Schema | None:
    """Leave out what may belong to another attempt: its objects, and the returns of its calls."""
    if type(schema) is schemas.Record and schema.blueprint.kind == "return" and is_same_call:
        return schema if all(map(is_portable, schema.items)) else None
    if type(schema) is schemas.Record and schemas.is_keyed(schema.blueprint):
        return dataclasses.replace(
            schema, items=tuple(item if is_portable(item) else None for item in schema.items)
        )
    if type(schema) is schemas.Options:
        is_whole = all(_portable_part(each, is_same_call=is_same_call) is each for each in schema.schemas)
        return schema if is_whole or is_portable(schema) else None
    return schema if is_portable(schema) else None


def _is_flag(value: Value | None) -> bool:
    return value is not None and value.is_constant and value.dtype.kind == "b" and not value.shape


def is_portable(schema: Schema | None) -> bool:
    if type(schema) is schemas.Same:
        return type(schema.value) in structures.ATOMS
    if type(schema) is schemas.Record and schema.blueprint.kind == "return":
        return False
    return type(schema) is not schemas.Broken and all(map(is_portable, schemas.children(schema)))


def variables_of(trace: Tracer, *blocks: object) -> list[Place]:
    """Return the local variables that blocks of converted code mention."""
    cells = (cell for block in blocks for cell in getattr(block, "__closure__", None) or ())
    return list({id(cell): trace.cells[id(cell)] for cell in cells if id(cell) in trace.cells}.values())


def situation(trace: Tracer, site: sites.Site, variables: list[Place]) -> Hashable:
    """Return a key that is equal when the same loop is reached again with values of the same types."""
    return sites.path_of(site), tuple(summary(trace, variable.get(), 2) for variable in variables)


def summary(trace: Tracer, value: object, depth: int) -> object:
    kind = type(value)
    if value is ABSENT or may_be_absent(value):
        return ABSENT
    if type(value) is Tensor:
        return value.dtype, tuple(max(size, -1) for size in value.dims), value.is_array
    if type(value) is Number:
        return value.type
    if type(value) is Run:
        return schemas.describe(value.schema)
    if kind in (int, float, bool, complex):
        return kind
    if type(value) is Choice:
        return tuple(summary(trace, option, depth) for _, option in value.options)
    if type(value) is FunctionType:
        return id(value.__code__)
    if (scalar := scalar_schemas.scalar_schema(value)) is not None:
        return scalar.dtype, (), False
    if type(value) is not tuple and trace.life_of(value) is None:
        return value if type(value) is str else id(value)
    parts = structures.take_apart(value) if depth else None
    return kind, parts and tuple(summary(trace, item, depth - 1) for item in parts[1][:8])
