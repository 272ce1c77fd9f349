"""Turns one call into a graph, starting again whenever an attempt learns that it assumed too much."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from branchwise import _engine
from branchwise._engine import Guard, Host, Pattern, Template
from branchwise.base import listing
from branchwise.base.errors import TraceError
from branchwise.core import numbers, operands, sites
from branchwise.core.aliasing import Life
from branchwise.core.context import refuse
from branchwise.core.hints import Hints, Retry
from branchwise.core.sites import Site
from branchwise.core.storage import Layout
from branchwise.core.symbolic import Thunk
from branchwise.trace.boundary import failures, templates
from branchwise.trace.boundary.assembly import Interpreter
from branchwise.trace.flow import loops, raising, sharing, volatile
from branchwise.trace.handlers import caches
from branchwise.trace.objects import host_calls
from branchwise.trace.state import float_modes, frames, settings, tracer
from branchwise.trace.state.tracer import Tracer, running
from branchwise.trace.stores import access, boxes, fixed, rosters

# Returns the pattern of the arguments, and a function that traces the call.
Program = Callable[[Tracer], tuple[Pattern, Thunk]]

_MAX_ATTEMPTS = 200
_FRAMES_PER_LEVEL = 24  # Of the interpreter's, for each of the user's calls or nested branches.
_HOST_ERRORS = 1 << _engine.ERROR_TYPES.index(Exception)
_UNROLLING_STEPS = (0.0, 256.0, float(loops.MAX_TRIPS))

# Tracing is serial: it raises the recursion limit, and pauses the collector, which would find nothing.
LOCK = threading.RLock()


@functools.cache
def _make_forks_wait(*, has_logging: bool) -> None:
    """Keep a child from inheriting all that from a thread that it lacks.

    A fork also takes the lock of `logging`, which a trace may need. Hooks run from last to first, so ours
    is added again once that module has added its own.
    """
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


_make_forks_wait(has_logging="logging" in sys.modules)


class Traced(NamedTuple):
    """A finished trace."""

    program: _engine.Program
    arguments: Pattern
    guards: list[Guard]
    guard_names: list[str]
    result: Template
    hosts: list[Host]
    host_notes: dict[int, str]  # What each host call does, and why in Python.
    sites: list[Site]
    deferred_errors: list[tuple[Site, BaseException]]
    always_raises: BaseException | None
    padded: list[str]  # The results that may be absent.
    risks: int
    can_unroll: bool  # Whether a failed run may be repeated, with fewer loops rolled on speculation.
    can_fix: bool = False  # Whether it may be repeated with the numbers and sizes that vary fixed.
    can_branch_powers: bool = False  # Whether it may be repeated with a test of each power's type.
    pairs: tuple[tuple[int, int, bool], ...] = ()  # Parameters that must be one object, or two.
    host_scopes: dict[int, list[settings.Applier]] | None = None
    raising: tuple[str, ...] = ()  # The floating-point errors on which NumPy was set to raise.
    is_for_calls: bool = False  # Whether it has packed lists or hands out words, which no file can hold.
    value_names: dict[tuple[int, str], str] | None = None  # See `Tracer`, also for the next three.
    unrolled_loops: tuple[Site, ...] = ()
    item_loops: tuple[Site, ...] = ()
    conversions: frozenset[int] = frozenset()

    def host_call_lines(self) -> list[str]:
        """Describe each host call that is in the finished graph."""
        nodes = listing.of(self.program).walk() if self.host_notes else ()
        found = ((node.site, node.attrs[0]) for node in nodes if node.op == "callback")
        notes = self.host_notes
        return [f"{sites.label(self.sites[site])}: {notes[host]}" for site, host in found if host in notes]

    def entry(self, arguments: Pattern | None = None) -> _engine.Entry:
        reporter = failures.ErrorReporter(self.sites)
        hosts = settings.scoped_hosts(self.hosts, self.host_scopes or {})
        if arguments is None and self.pairs:
            arguments = ("paired call", *self.arguments[1:], self.pairs)
        return _engine.Entry(
            self.program, arguments or self.arguments, self.guards, self.result, hosts, reporter, self
        )


class SourceNeededError(Exception):
    """Code without source text did something that only converted code can."""

    def __init__(self, cause: str, refusal: TraceError) -> None:
        self.cause = cause
        self.refusal = refusal

    def as_refusal(self) -> TraceError:
        """Return the error for where plain NumPy is no way out."""
        return TraceError(f"{self.refusal}\n{self.cause}: define it in a file or a notebook cell.")


@contextlib.contextmanager
def _tracing(trace: Tracer) -> Iterator[None]:
    _make_forks_wait(has_logging="logging" in sys.modules)
    with LOCK:
        was_collecting = gc.isenabled()
        gc.disable()
        outer, running.trace = running.trace, trace
        bypassed = _engine.set_bypass(True)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + frames.MAX_DEPTH * _FRAMES_PER_LEVEL)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            _engine.set_bypass(bypassed)
            running.trace = outer
            if was_collecting:
                gc.enable()


def trace_program(program: Program, site: Site, hints: Hints) -> Traced:
    """Trace until an attempt stands, unrolling the loops rolled on speculation if they get in the way."""
    first_refusal: TraceError | None = None
    was_long = False  # Whether it may come from rolling what would have folded.
    rolled: Traced | None = None
    for step in _UNROLLING_STEPS:
        limit = hints.unroll_up_to = max(step, hints.unroll_up_to)
        hints.forget_what_unrolling_may_spare()
        hints.has_a_graph = rolled is not None
        trace, outcome = _until_settled(program, site, hints)
        if isinstance(outcome, TraceError):
            if first_refusal is None or (was_long and not hints.is_exhausted):
                first_refusal, was_long = outcome, bool(hints.long_loops)
        elif limit or not _may_gain_by_unrolling(trace):
            return outcome
        else:
            rolled = outcome
        has_guessed = trace.rolled or hints.stored_on_speculation or trace.activations.has_guessed
        if (rolled and limit) or not has_guessed or hints.is_exhausted:
            break
    if rolled:
        return rolled
    assert first_refusal is not None
    if trace.missing_source:
        raise SourceNeededError(trace.missing_source, first_refusal)
    raise first_refusal


def _may_gain_by_unrolling(trace: Tracer) -> bool:
    """Whether a rolled loop may be all that makes a result uncertain, or an integer too large."""
    is_at_risk = trace.rolled_a_risk and not (trace.hints.long_loops and not trace.builder.effect_count)
    return trace.rolled and bool(trace.padded or is_at_risk)


def _until_settled(program: Program, site: Site, hints: Hints) -> tuple[Tracer, Traced | TraceError]:
    with_landings: tuple[Tracer, TraceError] | None = None
    for _ in range(_MAX_ATTEMPTS):
        hints.varying.clear()
        trace = Interpreter(site, hints)
        try:
            with _tracing(trace):
                return trace, _attempt(trace, program)
        except Retry:
            continue
        except TraceError as error:
            is_bug = error.__cause__ is not None
            refusal = error if is_bug else error.with_traceback(sites.traceback_of(trace.site))
            if hints.lands:  # Do without. A run refuses if it then needs one.
                hints.lands = hints.may_land = False
                with_landings = trace, refusal
                continue
            sizes = [len(roster.members) for roster in hints.rosters.values()]
            # A flag for each may do what a roster cannot, but never more cheaply.
            if sizes and max(sizes) <= sharing.MOST_OPTIONS and not hints.is_exhausted:
                hints.forget_rosters(may_enlist=False)
                continue
            # It would not help to hear that a library's `try` is in the way.
            return with_landings if with_landings and sites.in_library(trace.site) else (trace, refusal)
    return trace, refuse(
        "this function's use of outside state could not be settled.",
        "Pass that state as arguments.",
        site=site,
    )


def _attempt(trace: Tracer, program: Program) -> Traced:
    writer = templates.TemplateWriter(trace, tracer.Purpose.RESULT)
    result: Template | None = None
    entry_site = trace.site
    arguments, run = program(trace)
    with raising.deferring(trace):
        volatile.begin(trace)
        trace.float_modes.at_start = float_modes.raising_now()
        if trace.float_modes.at_start:  # The warm call asks only whether NumPy raises at all.
            trace.outside.guard_by_repeating(float_modes.setting, "NumPy's error setting")
        trace.outside.pack_captured()
        rosters.begin(trace)
        caches.begin(trace)
        value = run()
        settings.require_restored(trace)
        result = writer.write(value)
    if trace.refusal is not None:  # User code caught it.
        raise trace.refusal
    if result is None and trace.postponed:  # No run could end well.
        refusal, trace.site = trace.postponed[-1]
        raise refusal
    if trace.has_pullback_from_outside and trace.builder.effect_count:
        trace.hints.checks_pullbacks = True  # A guard sees only the state in which the call begins.
        raise Retry
    trace.site = entry_site
    fixed.require_unchanged(trace)
    access.require_kept_unchanged(trace)
    _settle_aliases(trace)

    can_fix = bool(trace.hints.varying) and not trace.builder.effect_count
    can_branch_powers = not trace.hints.branches_powers and not trace.builder.effect_count
    can_unroll = trace.rolled and not trace.builder.effect_count
    raising.release_frames(trace)
    always_raises = None
    deferred = trace.deferred_errors
    may_fail_otherwise = trace.builder.raised & ~_HOST_ERRORS or trace.raised_types
    if result is None and len(deferred) == 1 and not may_fail_otherwise:
        always_raises = deferred[-1][1].with_traceback(sites.traceback_of(deferred[-1][0]))
    finished = trace.builder.finish(writer.values if result else ())
    volatile.settle(trace, finished)
    host_calls.settle_lifetimes(trace, finished)
    return Traced(
        program=finished,
        arguments=arguments,
        guards=trace.guards,
        guard_names=trace.outside.guard_names,
        result=result or ("static", None),
        hosts=trace.hosts,
        host_notes=trace.host_notes,
        sites=trace.sites,
        deferred_errors=deferred,
        always_raises=always_raises,
        padded=trace.padded,
        risks=trace.risks + len({sites.path_of(site) for _, site in trace.postponed}),
        can_unroll=can_unroll,
        can_fix=can_fix,
        can_branch_powers=can_branch_powers,
        pairs=tuple(trace.outside.pairs),
        host_scopes=trace.host_scopes,
        value_names=trace.value_names,
        unrolled_loops=tuple(trace.unrolled_loops.values()),
        item_loops=tuple(trace.item_loops),
        conversions=frozenset(trace.conversions),
        raising=trace.float_modes.at_start,
        is_for_calls=trace.outside.packs or trace.hands_out_words or trace.hints.flags_locks,
    )


def _settle_aliases(trace: Tracer) -> None:
    """Start again if a write went to one of two objects that may be the same."""
    hints = trace.hints
    before = len(hints.pinned), len(hints.distinct)
    stuck: Site | None = None
    is_item = False
    for life in trace.exposed:
        hints.pinned.update(sites.key_of(root.site) for root, _ in trace.aliasing.roots(life))
    confused: list[list[Life]] = []

    @functools.cache
    def keep_apart(container: Life) -> bool:
        """Have the joins behind a container make no copy. Return whether it is an item of a run."""
        joins = [life for life, _ in trace.aliasing.ancestry(container)]
        hints.distinct.update(sites.key_of(life.site) for life in joins if life in trace.aliasing.sources)
        return any(life.is_run for life in joins)

    for writer, reader, site, roots in trace.aliasing.conflicts():
        if writer.is_array:
            hints.pinned.update(sites.key_of(root.site) for root in roots)
        else:
            is_item = any([keep_apart(writer), keep_apart(reader)])
            confused.append([writer, reader, *roots])
        stuck = site
    if (len(hints.pinned), len(hints.distinct)) != before:
        raise Retry
    sharing.share_each(trace, [[origin for life in lives for origin in life.origins] for lives in confused])
    boxes.retry_for(
        trace, [each for writer, *_ in confused for each in trace.attribute_writes.get(writer, ())]
    )
    if stuck is not None and is_item:
        if trace.laid_out and hints.lays_out_nests:  # It may be a copy of one of those.
            fixed.give_up(trace)
        raise refuse(
            "this changes an object that may be an item of a list of run-time length.",
            "Make a changed copy of the item, and assign that to its position in the list.",
            site=stuck,
        )
    if stuck is not None:
        raise refuse(
            "this changes an object that, after a run-time branch or loop, may have another name too.",
            "Make the other name a copy, or make the object before the branch or loop.",
            site=stuck,
        )
    _check_layouts(trace)


def _check_layouts(trace: Tracer) -> None:
    """Whether `reshape` gives a view depends on the layout, which matters once either array is written."""
    aliasing = trace.aliasing
    uncertain = {life: layout for life, layout in trace.reshapes.items() if layout != Layout.C}
    if not uncertain or not aliasing.writes:
        return
    written: dict[Life, Site] = {}
    for life, writes in aliasing.writes.items():
        written.update((source, writes[0].site) for source, _ in aliasing.ancestry(life))
    for life, layout in uncertain.items():
        pinned = [
            root for root, _ in aliasing.ancestry(life) if root.is_shared and root.born and root in written
        ]
        if not pinned:
            continue
        problem = "whether this write shows through a `reshape` or `ravel` depends on the memory order."
        fix = "Call `.copy()` on the array before reshaping it, or `np.ascontiguousarray` on the arguments."
        site = trace.site = written[pinned[0]]
        if layout == Layout.UNKNOWN:
            raise refuse(problem, fix, site=site)
        for matrix in trace.matrix_inputs:
            is_ordered = numbers.number(trace.emit("is_c_ordered", (matrix,)))
            operands.check(is_ordered, TraceError, "{}: {}\n{}", sites.label(site), problem, fix)
        return
