"""`while` and counted `for` loops: run in Python while that is possible and cheap, else emit a `while` op."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from branchwise.base.errors import SignatureError, TraceError
from branchwise.core import context, flags, numbers, places, sites
from branchwise.core.context import Flag, refuse
from branchwise.core.folding import LIMIT, ROLLING
from branchwise.core.hints import Read, Retry
from branchwise.core.journal import Place
from branchwise.core.numbers import Integer
from branchwise.core.places import CellPlace
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import BREAK, CONTINUE, Block, Choice, Exit, Marker, flag_of
from branchwise.trace.flow import branches, carrying, landing, volatile
from branchwise.trace.state.tracer import Probe, Tracer

SHORT = 32  # Up to this many copies of a body, counting the loops around it, are unrolled without ado.
COSTLY = 4000  # Unless the passes that are left would take this many steps in libraries.
NESTED = 400  # Or this many, where each holds a loop that has been rolled.
_COSTLY_UNROLLING = 20_000  # Steps. Past them, a branch in each pass is the lesser evil.
LONG = 10_000  # Past this many trips, even a loop that emits nothing is rolled.
MAX_TRIPS = 100_000
_STEPS_PER_PASS = 8
_PASSES_PER_OBJECT = 3  # With fewer, a branch for each object is hardly smaller than the unrolled loop.
ENDLESS = 2**62  # The length of `itertools.count()`.


class Checkpoint:
    """A point to which the trace can return."""

    def __init__(self, trace: Tracer) -> None:
        self.trace = trace
        self.level = trace.journal.open(trace.tick())
        self.mark = trace.builder.mark()
        self.deferred = len(trace.deferred_errors)
        self.postponed = len(trace.postponed)
        self.refusal = trace.refusal
        self.open_sides = len(trace.open_sides)
        self.site = trace.site

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *_: object) -> None:
        levels = self.trace.journal.levels
        self._require_closed()
        if levels and levels[-1] is self.level:
            self.trace.journal.commit()

    def _require_closed(self) -> None:
        if len(self.trace.open_sides) > self.open_sides:
            landing.abandon(self.trace, self.open_sides)
            raise refuse("an exception cannot be caught from here at run time.", site=self.site)

    def restore(self) -> bool:
        self._require_closed()
        if self.level.irreversible:
            return False
        trace = self.trace
        trace.journal.roll_back()
        trace.builder.rewind(self.mark)
        trace.aliasing.forget_writes(self.level.start)
        del trace.deferred_errors[self.deferred :], trace.postponed[self.postponed :]
        trace.refusal, trace.site = self.refusal, self.site
        return True


class _ProbeEnded(Retry):
    """Leaves a probe whose answer is known."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe


def _surroundings(trace: Tracer) -> Hashable:
    """Return a key that stays equal while only plain loops, branches and calls are entered."""
    return (
        trace.cleanup,
        len(trace.catchers),
        len(trace.landings),
        len(trace.loop_starts),
        trace.derivative_order,
    )


def _end_probes(trace: Tracer) -> None:
    """A loop is about to be emitted, so the probes around it will be thrown away. Do not finish them."""
    if not trace.probes or trace.landings or trace.activations.bodies:
        return
    if any(level.irreversible for level in trace.journal.levels):
        return
    here, outermost = _surroundings(trace), None
    for probe in reversed(trace.probes):
        if probe.surroundings != here:
            break
        trace.loop_notes.add(probe.note)
        outermost = probe
    if outermost is not None:
        raise _ProbeEnded(outermost)


def replace_exits(trace: Tracer, outcome: Exit, old: Marker, new: Exit) -> Exit:
    """Return a block's exit with `new` in the place of `old`, without a branch."""
    if type(outcome) is not Choice:
        return new if outcome is old else outcome
    if outcome.flag_of(old) is False:
        return outcome
    merged = flags.either(trace, outcome.flag_of(old), outcome.flag_of(new))
    others = [(flag, value) for flag, value in outcome.options if value is not old and value is not new]
    replaced: Exit = flags.choice(trace, [(merged, new), *others]) if others else new
    return replaced


def run_body(trace: Tracer, body: Callable[..., Exit], *args: object) -> Exit:
    """Run one pass. Return `None` to go on, `BREAK`, a `Return`, or a choice of those."""
    outcome = places.run_block(trace, body, *args)
    return None if outcome is None else replace_exits(trace, outcome, CONTINUE, None)


def goes_on(outcome: Exit) -> bool:
    """Whether another pass may follow one that ended so."""
    return flag_of(outcome, None) is not False


def finish(trace: Tracer, outcome: Exit, orelse: Block | None) -> Exit:
    """Run a loop's `else`, and return the exit of the whole statement."""
    if orelse is None:
        return replace_exits(trace, outcome, BREAK, None)

    def after(taken: Exit) -> Exit:
        if taken is None:
            return places.run_block(trace, orelse)
        return None if taken is BREAK else taken

    return branches.split_exit(trace, outcome, after)


def roll(
    trace: Tracer,
    first_test: Flag,
    body: Block,
    test: Callable[[], Flag],
    variables: list[Place],
    counter: CellPlace | None = None,
) -> Exit:
    """Emit a `while` op that runs `body` and then `test`. Return how the loop ended."""
    _end_probes(trace)
    ending = places.scratch(trace, "the loop's exit", None)

    def step() -> Flag:
        outcome = body()
        trace.journal.write(ending, outcome)
        if outcome is None:
            return test()
        again = branches.split(
            trace, outcome, lambda taken: taken is None and numbers.boolean(test()), Mode.STRICT
        )
        return trace.truth(again)

    def step_unless_thrown() -> Flag:
        again = landing.scope(trace, lambda: numbers.boolean(step()), False, defers=True)
        return flags.both(trace, trace.truth(again), landing.is_clear(trace))

    carrying.Loop(trace, step_unless_thrown if trace.landings else step, [*variables, ending]).emit(
        first_test, counter, may_sketch=True
    )
    if trace.landings:
        landing.resume(trace)
    outcome: Exit = ending.get()
    return outcome


class Unrolling:
    """Counts the passes of a loop that runs in Python, and rolls the rest on speculation."""

    def __init__(self, trace: Tracer) -> None:
        self.trace = trace
        self.site = trace.site
        self.trips = 0
        self.failure: TraceError | None = None
        self.chances = 2
        self.picks = False  # Whether the op may branch on an index that unrolling might have made known.
        self._objects = 0  # Among how many it would have had to.
        self.postponed: set[Hashable] = set()  # Where the passes so far have had refusals postponed.
        self.start, self.start_steps = trace.folding.mark(trace.steps), trace.steps
        self.emitted, self.speculations, self.born = trace.emitted, trace.speculations, trace.clock
        hints = trace.hints
        self._rest = hints.long_loops.get(sites.path_of(self.site)) if hints.long_loops else None
        if hints.folded_loops and sites.path_of(self.site) in hints.folded_loops:
            self.chances = 0

    def _share(self, count: int | None) -> float | None:
        """Return how much of the loop has been traced, with its copies."""
        return self.trips / (count * self.trace.unrolled_trips) if count else None

    def folds_too_long(self, count: int | None = None) -> bool:
        """Whether the loop has spent its budget, here or in an earlier trace of it."""
        trace = self.trace
        is_over = self._rest is None and trace.folding.is_over_budget(self.start)
        if is_over and not trace.activations.have_recursed(self.start):  # A recursion has its own budget.
            share = self._share(count)
            rest = trace.folding.since(self.start) * (1 / share - 1) if share else math.inf
            if rest > trace.folding.since(self.start):  # Else it is nearly done.
                self._rest = trace.hints.long_loops[sites.path_of(self.site)] = rest
        return self._rest is not None

    def repeats_loops(self, left: int) -> bool:
        """Whether the passes that are left would make many copies of inner loops.

        One that fills a list is left alone, since only unrolled does it tell which outputs are absent.
        """
        trace = self.trace
        note = "repeats loops", sites.path_of(self.site) if trace.speculations else None
        if trace.speculations > self.speculations and self.trips == 1:
            work = trace.folding.mark(trace.steps).work - self.start.work
            if left * work > NESTED and not trace.aliasing.has_container_writes(self.born):
                trace.loop_notes.add(note)
        return note in trace.loop_notes

    def multiplies_loops(self) -> bool:
        """Likewise for a `while`, by its passes so far. One that fills a list may cost more."""
        trace = self.trace
        if not trace.speculations:
            return False
        note = "multiplies loops", sites.path_of(self.site)
        work = (trace.steps - self.start_steps) * trace.unrolled_trips
        is_nested = trace.speculations > self.speculations and work > NESTED
        if is_nested and (work > COSTLY or not trace.aliasing.has_container_writes(self.born)):
            trace.loop_notes.add(note)
        return note in trace.loop_notes

    def reconsider(self, left: int | None) -> None:
        """Try rolling again if a pick among a few objects was in the way, and unrolling proves too costly."""
        if not self._objects or not self.trips:
            return
        left = self.trips if left is None else left
        rest = (self.trace.steps - self.start_steps) * left * self.trace.unrolled_trips / self.trips
        if rest > _COSTLY_UNROLLING and left >= _PASSES_PER_OBJECT * self._objects:
            self.picks, self.chances, self._objects = True, 2, 0

    def run(self, copies: int, action: Block, count: int | None = None) -> Exit:
        """Trace one pass, of about `copies`. The `count` is that of all passes, if it is known."""
        trace, folding = self.trace, self.trace.folding
        if self.trips >= MAX_TRIPS or trace.emitted > context.MAX_OPS:
            raise self.too_long()
        if folding.is_over_limit(self.start, self._share(count) or 1.0):
            trace.hints.is_exhausted = not trace.hints.long_loops or trace.emitted == self.emitted
            raise self.too_long()
        if self._is_hopeless(count):
            trace.hints.is_exhausted = True
            raise self.too_long()
        self.trips += 1
        start, emitted = folding.mark(trace.steps), trace.emitted
        folding.overhead += _STEPS_PER_PASS
        outer_trips, postponed = trace.unrolled_trips, len(trace.postponed)
        trace.unrolled_trips *= copies
        try:
            return action()
        except Retry:
            trace.refusal = None  # It may be what the next attempt avoids.
            raise
        finally:
            trace.unrolled_trips = outer_trips
            if self.trips == 2 and trace.emitted > emitted and sites.is_users(self.site.code.co_filename):
                trace.unrolled_loops[sites.key_of(self.site)] = self.site
            # Long loops inside one that cannot be rolled may cost more as ops than folded.
            if trace.emitted == emitted or (not self.chances and trace.hints.long_loops):
                folding.settle(start, trace.steps)
            if len(trace.postponed) > postponed:
                self.postponed.update(sites.key_of(site) for _, site in trace.postponed[postponed:])
            if trace.refusal is not None:
                raise trace.refusal

    def _is_hopeless(self, count: int | None) -> bool:
        """Whether the loop is unrolled only for want of an op, at a pace that would take minutes."""
        trace, share = self.trace, self._share(count)
        if not share or not (self.failure or trace.hints.unroll_up_to) or trace.emitted == self.emitted:
            return False
        spent = trace.steps - self.start_steps
        return spent > ROLLING and spent > LIMIT * share

    def too_long(self) -> TraceError:
        cause = f"\nIt cannot be one `while` op: {self.failure}" if self.failure else ""
        return refuse(
            "this loop is too long to unroll "
            f"(the limits are {MAX_TRIPS:,} passes and {context.MAX_OPS:,} ops, and a few seconds' work).",
            f"Loop over a `range` or an array, and keep the body free of Python-only steps.{cause}",
            site=self.site,
        )

    def _postpones_more(self, start: int) -> bool:
        """Whether rolling may be the cause of a postponed refusal, which no unrolled pass has had."""
        return any(sites.key_of(site) not in self.postponed for _, site in self.trace.postponed[start:])

    def _fold_without_stores(self) -> None:
        """Start again if stores were made for an op that has failed: what they hold cannot fold."""
        trace, hints = self.trace, self.trace.hints
        is_alone = not (trace.speculations or trace.loop_starts)
        if self._rest is not None and is_alone and not self.chances and hints.stored_on_speculation:
            hints.folded_loops.add(sites.path_of(self.site))
            hints.forget_stores()
            raise Retry

    def speculate(self, action: Block, trips: int) -> tuple[bool, Exit]:
        """Try `action`, which rolls the loop. If it is refused, undo it and return `False` first."""
        trace = self.trace
        trace.site = self.site
        trips = trips if self._rest is None else max(trips, LONG)
        with Checkpoint(trace) as checkpoint:
            trace.speculating += 1
            outer_stake = trace.folding.at_stake, trace.folding.deadline
            if self._rest is not None and not trace.loop_starts:
                trace.folding.begin_rolling(trace.steps, self._rest)
            outer_trips, trace.speculated_trips = trace.speculated_trips, trace.speculated_trips * trips
            outer_picks, trace.picks = trace.picks, self.picks
            try:
                outcome = landing.closed(trace, action)
            except TraceError as error:
                if trace.activations.has_run_away:  # Each level's loop would try again, for ever.
                    trace.rolled = True
                    raise
                if trace.hints.is_exhausted or not checkpoint.restore():
                    raise
                self.failure = error
                if trace.refused_pick and trace.refused_pick[0] is error and not self.picks:
                    self._objects = trace.refused_pick[1]
                # A signature may settle after the first pass, as when integers become floats.
                self.chances = self.chances - 1 if isinstance(error, SignatureError) else 0
                self._fold_without_stores()
                return False, None
            finally:
                trace.speculating -= 1
                trace.folding.at_stake, trace.folding.deadline = outer_stake
                trace.speculated_trips, trace.picks = outer_trips, outer_picks
            if trips < LONG and self._postpones_more(checkpoint.postponed) and checkpoint.restore():
                self.chances = 0 if self.trips else self.chances
                return False, None
        trace.rolled = True
        trace.speculations += 1
        landing.resume(trace)
        return True, outcome


def while_loop(trace: Tracer, test_block: Any, body_block: Block) -> Exit:
    """Trace a `while` statement, without its `else`."""
    variables = carrying.variables_of(trace, test_block, body_block)
    unrolling = Unrolling(trace)
    note = ("exits at run time", carrying.situation(trace, trace.site, variables))

    outside_flags: list[Read] = []

    def test() -> Flag:
        outside_flags.clear()
        outer, trace.reads.flags = trace.reads.flags, outside_flags  # To collect the outside bools it reads.
        try:
            return trace.truth(places.run_block(trace, test_block))
        finally:
            trace.reads.flags = outer

    def test_afresh() -> Flag:
        trace.site = unrolling.site
        volatile.before_test(trace, unrolling.site, outside_flags)
        return test()

    def body() -> Exit:
        return run_body(trace, body_block)

    def rolled(first_test: Flag) -> Exit:
        trace.site = unrolling.site
        volatile.before_rolling(trace, unrolling.site, outside_flags)
        return roll(trace, first_test, body, test_afresh, variables)

    emitting = 0
    while (go := test()) is True:
        unrolling.reconsider(None)
        is_long = emitting * trace.unrolled_trips >= SHORT or unrolling.folds_too_long()
        is_long = is_long or unrolling.multiplies_loops()
        may_speculate = unrolling.chances and unrolling.trips >= trace.hints.unroll_up_to
        if note in trace.loop_notes or (is_long and may_speculate):
            was_rolled = trace.rolled
            worked, outcome = unrolling.speculate(
                lambda: rolled(True), LONG if note in trace.loop_notes else unrolling.trips
            )
            if worked:
                trace.rolled = was_rolled or note not in trace.loop_notes
                return outcome
            trace.loop_notes.discard(note)
        emitted = trace.emitted
        with Checkpoint(trace) as checkpoint:
            outcome = unrolling.run(4, partial(landing.closed, trace, body, None))
            may_exit = (outcome is not None and goes_on(outcome)) or not isinstance(
                landing.is_clear(trace), bool
            )
            if may_exit and checkpoint.restore():
                trace.loop_notes.add(note)
                break
        landing.resume(trace)
        if outcome is not None:
            return branches.proceed(
                trace, outcome, lambda: rolled(again) if (again := test()) is not False else None
            )
        emitting += trace.emitted > emitted
    return None if go is False else rolled(go)


def _library_steps(trace: Tracer) -> int:
    """Count the work in libraries, as a loop of the user's or of a polyfill sees it."""
    is_on_behalf = trace.step_limit is not None and sites.is_ours(trace.site.code.co_filename)
    return trace.steps if is_on_behalf else trace.library_steps


def counted_loop(
    trace: Tracer,
    length: Callable[[], Integer],
    body: Callable[[Integer], Exit],
    variables: list[Place],
    *,
    prefers_rolling: bool = False,
    can_roll: bool = True,
) -> Exit:
    """Call `body(i)` while `i < length()`, which is asked anew after each pass."""
    unrolling = Unrolling(trace)
    note = sites.key_of(trace.site)

    def rolled(start: int) -> Exit:
        trace.site = unrolling.site
        counter = places.scratch(trace, "the loop's position", start)

        def test() -> Flag:
            trace.site = unrolling.site
            return trace.truth(trace.compare("lt", counter.get(), length()))

        def go_on() -> Flag:
            trace.site = unrolling.site
            volatile.before_test(trace, unrolling.site, [])
            return True

        def one_pass() -> Exit:
            position = counter.get()
            following = trace.emit("add", (numbers.value_of(trace, position), trace.constant(1)))
            trace.journal.write(counter, numbers.integer(following))
            return body(position)

        if length() is ENDLESS:  # As in `while True`, perhaps only another thread can end it.
            volatile.before_rolling(trace, unrolling.site, [])
            return roll(trace, True, one_pass, go_on, [*variables, counter])
        first_test = test()
        if first_test is False:
            return None
        return roll(trace, first_test, one_pass, test, [*variables, counter], counter)

    def probe(position: int, copies: int) -> tuple[bool, Exit]:
        """Trace a pass, and keep it only if it computes nothing but Python values."""
        emitted = trace.emitted
        with Checkpoint(trace) as checkpoint:
            trial = Probe(note, _surroundings(trace))
            trace.probes.append(trial)
            try:
                ending = unrolling.run(
                    copies, partial(landing.closed, trace, partial(body, position)), position + copies
                )
            except _ProbeEnded as ended:
                if ended.probe is not trial:
                    raise
                checkpoint.restore()
                return False, None
            finally:
                trace.probes.pop()
            if trace.emitted > emitted:
                trace.loop_notes.add(note)
                if checkpoint.restore():
                    return False, ending
        landing.resume(trace)
        return True, ending

    outcome = None
    position = 0
    library_steps = _library_steps(trace)
    longest_probed = MAX_TRIPS if trace.hints.unroll_up_to else LONG
    while goes_on(outcome):
        trace.site = unrolling.site
        count = length()
        if type(count) is numbers.Number:
            return branches.proceed(trace, outcome, partial(rolled, position))
        left = count - position
        if left <= 0:
            break
        is_costly = position and left * (_library_steps(trace) - library_steps) > COSTLY * position
        known_count = None if count is ENDLESS else count
        unrolling.reconsider(left)
        is_long = unrolling.folds_too_long(known_count)
        is_costly = is_costly or is_long or unrolling.picks or (left > 1 and unrolling.repeats_loops(left))
        wants_rolling = left > 1 and (prefers_rolling or is_costly or left * trace.unrolled_trips > SHORT)
        may_roll = (
            (can_roll or is_long) and wants_rolling and unrolling.chances and count > trace.hints.unroll_up_to
        )
        if may_roll and is_costly and outcome is not None:
            worked, ending = unrolling.speculate(
                partial(branches.proceed, trace, outcome, partial(rolled, position)), left
            )
            if worked:
                return ending
        elif may_roll and outcome is None:
            if not (prefers_rolling or is_costly) and left <= longest_probed and note not in trace.loop_notes:
                is_kept, ending = probe(position, left)
                outcome, position = (ending, position + 1) if is_kept else (None, position)
                continue
            worked, ending = unrolling.speculate(partial(rolled, position), left)
            if worked:
                return ending
        if MAX_TRIPS < left < 2**61 and not unrolling.chances:
            raise unrolling.too_long()
        outcome = unrolling.run(
            min(count, SHORT),
            partial(branches.proceed, trace, outcome, partial(body, position)),
            known_count,
        )
        position += 1
    return outcome
