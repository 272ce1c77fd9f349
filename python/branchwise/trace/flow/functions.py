"""Emits a `function` op: retraces its body until the schemas of what it takes and gives stop widening.

Besides its arguments and its result, it takes and gives its *state*: the older places that it writes.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from branchwise._engine import Value
from branchwise.base.dtypes import INT64
from branchwise.core import numbers, operands, schemas, sites
from branchwise.core.aliasing import Life
from branchwise.core.context import Unreachable, refuse
from branchwise.core.hints import Recursion, Retry
from branchwise.core.journal import Place
from branchwise.core.schemas import Mode, Schema
from branchwise.core.symbolic import DEAD
from branchwise.polyfills import outcomes
from branchwise.trace.flow import carrying, landing, leaves, raising, sharing, sides
from branchwise.trace.flow.call_links import CallLinks
from branchwise.trace.flow.joiner import Joiner
from branchwise.trace.state import call_state, handles
from branchwise.trace.state.tracer import Tracer

_MAX_WIDENINGS = 12  # Of one argument, place or result.
_MAX_DEEPENINGS = 4
_MAX_GROWTH = 256  # Of a schema in one widening, counted in its parts.
_COPIES = 8  # A body is traced often enough to count as this many copies of its loops.
_HOLDS_GENERATOR = "each level of this recursion makes a random generator"
_RESULT = "the result"


@dataclass
class _Signature:
    arguments: list[Schema | None]
    state: dict[Hashable, tuple[Place, Schema | None]] = field(default_factory=dict)
    result: Schema | None = None
    returns: bool = False  # If only with an exception in a landing, it has no result.
    has_effects: bool = False
    written: frozenset[Life] = frozenset()  # The older objects that it writes to.

    def copy(self) -> _Signature:
        return replace(self, arguments=list(self.arguments), state=dict(self.state))

    def inputs(self) -> list[Schema | None]:
        return [*self.arguments, *(schema for _, schema in self.state.values())]

    def outputs(self) -> list[Schema | None]:
        return [self.result, *(schema for _, schema in self.state.values())] if self.returns else []

    def state_now(self) -> list[object]:
        return [place.get() for place, _ in self.state.values()]


class _Joiner(Joiner):
    turn = "level of this recursion"

    def __init__(self, trace: Tracer) -> None:
        super().__init__(trace, trace.site, trace.tick(), Mode.LOOSE, is_loop=True)

    def must_keep(self, life: Life) -> bool:
        """A container that can go to a shared store does that, rather than be an option at every level."""
        return super().must_keep(life) and not life.origins


class Function:
    """One `function` op in the making. `run` traces the body on given arguments."""

    def __init__(
        self,
        trace: Tracer,
        name: str,
        argument_names: Sequence[str],
        run: Callable[[Sequence[object]], object],
        plan: Recursion,
    ) -> None:
        self.trace = trace
        self.name = name
        self.argument_names = argument_names
        self.run = run
        self.plan = plan
        self.site = trace.site
        self.cleanup = trace.cleanup
        self.level = trace.activations.bodies
        self.journal_depth = len(trace.journal.levels)
        self.joiner = _Joiner(trace)
        self.signature = self.wider = _Signature([])  # What this attempt assumes, and what it has found.
        self.is_stable = False
        self.links = CallLinks(trace, self.joiner.start)
        self._widened_in: dict[Hashable, set[int]] = collections.defaultdict(set)  # The attempts' starts.
        self._deepenings: collections.Counter[Hashable] = collections.Counter()

    def emit(self, arguments: Sequence[object]) -> object:
        """Emit the op, and return what to `go_on` with."""
        trace = self.trace
        self.wider = _Signature([self.joiner.schema_of(value) for value in arguments])
        types = tuple(carrying.summary(trace, value, 2) for value in arguments)
        situation = Function, sites.path_of(self.site), types
        outer_seeds, copies = trace.loop_seeds, trace.unrolled_trips
        seeds = trace.loop_seeds = {} if outer_seeds is None else outer_seeds
        self._start_from(seeds.get(situation))
        trace.loop_starts.append(self.joiner.start)
        trace.unrolled_trips = _COPIES
        try:
            while (results := self._attempt(arguments)) is None:
                pass
            seeds[situation] = self._as_seed()
        finally:
            trace.loop_starts.pop()
            trace.loop_seeds, trace.unrolled_trips = outer_seeds, copies
        lives, result = self._take(results)
        self.links.finish_entry(lives)
        return result

    def call(self, arguments: Sequence[object]) -> object:
        """Emit a call from inside the body, and return its result."""
        trace, signature = self.trace, self.signature
        if not self.plan.passes_errors and trace.cleanup is not self.cleanup:
            self.plan.passes_errors = True
            raise Retry
        for position, value in enumerate(arguments):
            name = self.argument_names[position]
            self.wider.arguments[position] = self._widened(name, name, self.wider.arguments[position], value)
        self._widen_state()
        given = leaves.Flattener(trace)
        if self.is_stable:  # If not, this attempt will be dropped, and goes on only to learn more.
            for schema, value in zip(signature.inputs(), [*arguments, *signature.state_now()], strict=True):
                given.add(schema, value)
        room = self._room()
        level = trace.activations.bodies - 1 - self.level
        generators = tuple(key for key, born in trace.made_generators.items() if born > self.joiner.start)
        if generators:
            trace.call_later(call_state.set_aside, (generators,), before=[("objects",)], why=_HOLDS_GENERATOR)
        results = trace.stamp().call(
            level, [room, *given.values], _types_of(signature.outputs()), signature.has_effects
        )
        if generators:
            trace.call_later(call_state.take_back, (), before=[("objects",)], why=_HOLDS_GENERATOR)
        call = self.links.begin_call(given.sources, signature.written)
        lives, result = self._take(results)
        self.links.end_call(call, lives)
        return self.go_on(result)

    # A function in a loop, or in another function, is traced again with each attempt at that. Seeds let it
    # start from where it ended last time, or the attempts would multiply.

    def _as_seed(self) -> _Signature:
        signature, outermost = self.signature, self.trace.loop_starts[0]

        def portable(schema: Schema | None) -> Schema | None:
            return schema if carrying.is_portable(schema) else None

        state = signature.state.items()
        return replace(
            signature,
            arguments=list(map(portable, signature.arguments)),
            state={
                key: (place, portable(schema)) for key, (place, schema) in state if place.born < outermost
            },
            result=portable(signature.result),
            written=frozenset(life for life in signature.written if life.born < outermost),
        )

    def _start_from(self, seed: _Signature | None) -> None:
        if seed is None:
            return
        merge, schema_of = self.joiner.merge, self.joiner.schema_of
        self.wider = replace(
            seed,
            arguments=list(map(merge, self.wider.arguments, seed.arguments, self.argument_names)),
            state={
                key: (place, merge(schema_of(place.get()), schema, place.name))
                for key, (place, schema) in seed.state.items()
            },
            result=merge(None, seed.result, _RESULT),
        )

    def _room(self) -> Value:
        """Return how many calls Python would still let nest at this point."""
        trace, activations = self.trace, self.trace.activations
        left, frames = activations.room or (numbers.integer(trace.emit("calls_left", ())), 0)
        used = trace.constant(activations.frames - frames)
        return trace.emit("subtract", (numbers.value_of(trace, left), used))

    def _attempt(self, arguments: Sequence[object]) -> Sequence[Value] | None:
        """Trace the body. Emit the op and return its results, unless the signature was too narrow."""
        trace, builder = self.trace, self.trace.builder
        trace.site = self.site
        self.signature = signature = self.wider.copy()
        self.is_stable = True
        self.joiner.start = start = trace.tick()
        self.links = CallLinks(trace, start)
        deferred, effects = len(trace.deferred_errors), builder.effect_count
        body = builder.new_region()
        with sides.inside(trace, body):
            returns, result = self._trace_body()
            trace.site = self.site
            if returns:
                self._widen_state()
                self.wider.result = self._widened(_RESULT, f"{self.name}(...)", self.wider.result, result)
            self._widen_facts(returns=returns, has_effects=builder.effect_count > effects)
            if not self.is_stable:
                del trace.deferred_errors[deferred:]
                trace.aliasing.forget_writes(start)
                return None
            returned = leaves.Flattener(trace)
            for schema, value in zip(signature.outputs(), [result, *signature.state_now()], strict=False):
                returned.add(schema, value if returns else DEAD)
            self.links.finish_body(returned.sources)
            handles.forget_published(trace, start)
        given = leaves.Flattener(trace)
        for schema, value in zip(signature.inputs(), [*arguments, *signature.state_now()], strict=True):
            given.add(schema, value)
        self.links.begin_entry(given.sources)
        types, inputs = _types_of(signature.outputs()), [self._room(), *given.values]
        return trace.stamp().function(body, inputs, types, returned.values)

    def _trace_body(self) -> tuple[bool, object]:
        """Return whether the body can end without raising, and its result."""
        trace, signature, activations = self.trace, self.signature, self.trace.activations
        trace.memory_epoch += 1
        room = numbers.integer(trace.builder.carried(INT64, (), False))
        types = _types_of(signature.inputs())
        parameters = leaves.Assembler(trace, [trace.builder.carried(*leaf) for leaf in types])
        arguments = [parameters.build(schema) for schema in signature.arguments]
        for place, schema in signature.state.values():
            trace.journal.write(place, parameters.build(schema))
        self.links.begin_body(parameters.lives)
        handles.count_pass(trace)

        def run() -> object:
            operands.check(room > 0, RecursionError, "maximum recursion depth exceeded")
            return self.run(arguments)

        def run_as_planned() -> object:
            if not self.plan.passes_errors:
                return run()
            landing.require(trace)
            if not trace.hints.lands:
                raise raising.cannot_catch(Exception, self.site)
            return trace.call(outcomes.outcome_of, (run,), {})

        outer_room, activations.room = activations.room, (room, activations.frames)
        activations.bodies += 1
        try:
            with raising.deferring(trace):
                return True, landing.scope(trace, run_as_planned, defers=True)
            return False, DEAD
        finally:
            activations.bodies -= 1
            activations.room = outer_room

    def _take(self, results: Sequence[Value]) -> tuple[list[Life], object]:
        """Give the state its new values. Return the lives of all that was built, and the result."""
        trace, signature = self.trace, self.signature
        trace.memory_epoch += 1
        if not signature.returns:
            return [], DEAD
        assembler = leaves.Assembler(trace, results)
        result = assembler.build(signature.result)
        for place, schema in signature.state.values():
            trace.journal.write(place, assembler.build(schema))
        return assembler.lives, result

    def go_on(self, result: object) -> object:
        """Return the result of a call, on the paths where it raised nothing."""
        trace = self.trace
        if self.signature.returns and trace.landings:
            landing.resume(trace)
        if result is DEAD:
            raise Unreachable
        return trace.call(outcomes.result_of, (result,), {}) if self.plan.passes_errors else result

    def _widen_state(self) -> None:
        """Let the state hold what the older places hold now."""
        trace, state = self.trace, self.wider.state
        seen: set[Hashable] = set(state)
        for level in trace.journal.levels[self.journal_depth :]:
            for key, (place, old) in level.old.items():
                if key not in seen and place.born < self.joiner.start:
                    seen.add(key)
                    if not sides.is_unchanged(old, place.get()):
                        sides.require_joinable(trace, place)
                        state[key] = place, self.joiner.schema_of(old)
                        self.is_stable = False
        for key, (place, schema) in state.items():
            state[key] = place, self._widened(key, place.name, schema, place.get())

    def _widen_facts(self, *, returns: bool, has_effects: bool) -> None:
        wider, signature = self.wider, self.signature
        wider.returns |= returns
        wider.has_effects |= has_effects
        wider.written |= self.links.older_written()
        self.is_stable &= wider.returns == signature.returns and wider.has_effects == signature.has_effects
        self.is_stable &= wider.written == signature.written

    def _widened(self, key: Hashable, name: str, schema: Schema | None, value: object) -> Schema | None:
        merged = self.joiner.merge(schema, self.joiner.schema_of(value), name)
        if merged is schema:
            return schema
        self.is_stable = False
        sharing.box_links(self.trace, schema, merged)
        self._widened_in[key].add(self.joiner.start)
        self._deepenings[key] += _depth(merged) > _depth(schema)
        attempts = len(self._widened_in[key])
        has_grown = schema is not None and _size(merged) > 2 * _size(schema) + _MAX_GROWTH
        is_wide = len(schemas.options_of(merged)) > _MAX_GROWTH // 4
        if attempts > _MAX_WIDENINGS or self._deepenings[key] > _MAX_DEEPENINGS or has_grown or is_wide:
            raise refuse(
                f"`{name}` has a new structure at every level of this recursion, "
                "whose depth is not known while tracing or is too great to unroll.",
                "Make the nodes of a tree objects of a class, or hold them in arrays. "
                "Collect what grows in a list.",
            )
        return merged


def _types_of(passed: Sequence[Schema | None]) -> list[leaves.LeafType]:
    return [leaf for schema in passed for leaf in leaves.leaf_types(schema)]


def _depth(schema: Schema | None) -> int:
    return (type(schema) is schemas.Record) + max(map(_depth, schemas.children(schema)), default=0)


def _size(schema: Schema | None) -> int:
    return 1 + sum(map(_size, schemas.children(schema)))
