"""What `explain()` says: why each trace happened, and how the graphs of a function run."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence

from branchwise._engine import Entry
from branchwise.core.arguments import Args, Kwargs
from branchwise.display import loops
from branchwise.jit import retracing
from branchwise.jit.graph import slot_name
from branchwise.trace.boundary.attempts import Traced

_REASONS_KEPT = 200
_COMPARED = 8  # Earlier traces, to say what is new about a call.


def stale_names(entry: Entry) -> list[str]:
    """Return the names of what has changed since a trace read it."""
    return list(dict.fromkeys(entry.traced.guard_names[at] for at in entry.failed_guards()))


class TraceLog:
    """Why one function's traces happened. It holds only text, so it keeps no argument alive."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.count = 0
        self.reasons: list[str] = []  # Of the latest traces.
        self._names = names  # Of the positional parameters.
        # Of the traces that were evicted last: their arguments, and what had changed.
        self._dropped: list[tuple[dict[str, str], str | None]] = []

    def arguments_of(self, traced: Traced) -> dict[str, str]:
        """Describe each leaf of the arguments that a trace fits, by its name."""
        _, positional, keywords, named = traced.arguments
        pairs = [
            *((slot_name(self._names, at), pattern) for at, pattern in enumerate(positional)),
            *zip(keywords, named, strict=True),
        ]
        return {leaf: text for name, pattern in pairs for leaf, text in retracing.describe(pattern, name)}

    def add(self, reason: str) -> None:
        """Count a trace."""
        self.count += 1
        self.reasons = [*self.reasons[1 - _REASONS_KEPT :], reason]

    def note_dropped(self, traced: Traced, guard: int) -> None:
        """Remember a trace that was evicted for this guard, or for an argument if that is negative."""
        changed = traced.guard_names[guard] if guard >= 0 else None
        self._dropped = [(self.arguments_of(traced), changed), *self._dropped[: _COMPARED - 1]]

    def reason_for(self, traced: Traced, entries: Sequence[Entry], slots: Args, keywords: Kwargs) -> str:
        """Say why none of `entries` served the call that `traced` was made for."""
        now = self.arguments_of(traced)
        stale = next((entry for entry in entries if entry.accepts(slots, keywords)), None)
        if stale is not None:
            causes = [f"`{name}` changed" for name in stale_names(stale)]
        elif changed := next((name for then, name in self._dropped if name and then == now), None):
            causes = [f"`{changed}` changed"]
        elif entries or self._dropped:
            earlier = [self.arguments_of(entry.traced) for entry in entries[:_COMPARED]]
            earlier += [then for then, _ in self._dropped]
            causes = min((retracing.differences(then, now) for then in earlier), key=len)
        else:
            shown = ", ".join(f"`{name}` is {text}" for name, text in list(now.items())[:6])
            causes = [f"first call: {shown}" if shown else "first call"]
        return "; ".join(causes[:6]) or "the arguments changed"


def report(label: str, log: TraceLog, graphs: Sequence[Traced]) -> str:
    """Return the text of `explain()`."""
    lines = [*_trace_lines(label, log), *_loop_lines(log, graphs), *_tier_lines(graphs)]
    host_calls = dict.fromkeys(line for traced in graphs for line in traced.host_call_lines())
    if host_calls:
        lines += ["Host calls:", *(f"  {line}" for line in host_calls)]
    return "\n".join(lines)


def _trace_lines(label: str, log: TraceLog) -> Iterator[str]:
    count, reasons = log.count, log.reasons
    yield f"{label} has been traced {count} {'time' if count == 1 else 'times'}."
    for number, reason in enumerate(reasons, count - len(reasons) + 1):
        yield f"  {number}. {reason}"
    if not count:
        yield "A call from another decorated function is part of that one's graph: ask there."


def _loop_lines(log: TraceLog, graphs: Sequence[Traced]) -> Iterator[str]:
    """Describe the loops of the hot graphs. Graphs whose loops fare alike are told of together."""
    has_cold_loops = False
    alike: dict[tuple[bool, tuple[str, ...]], list[Traced]] = collections.defaultdict(list)
    for traced in graphs:
        state = traced.program.native_state()
        if state == "cold":
            has_cold_loops = has_cold_loops or "while" in traced.program.op_counts()
        elif lines := loops.describe(traced):
            alike[state == "pending", tuple(lines)].append(traced)
    for (is_pending, description), group in alike.items():
        where = f" of {_name_of_group(log, group)}" if len(group) < len(graphs) else ""
        when = ", once compiled" if is_pending else ""
        yield f"Loops{where}{when}:"
        yield from description
    if has_cold_loops and not alike:
        yield "Its loops are listed here once it is hot, or after `.trace(*args).compile()`."


def _name_of_group(log: TraceLog, group: Sequence[Traced]) -> str:
    arguments = (f"`{name}` is {text}" for name, text in log.arguments_of(group[0]).items())
    others = f" (and {len(group) - 1} more)" if len(group) > 1 else ""
    return f"the graph for which {', '.join(itertools.islice(arguments, 4))}{others}"


def _tier_lines(graphs: Sequence[Traced]) -> Iterator[str]:
    for tier, count in collections.Counter(traced.program.tier() for traced in graphs).items():
        if len(graphs) == 1:
            yield f"Its graph runs on {tier}."
        else:
            yield f"{count} of its {len(graphs)} graphs {'runs' if count == 1 else 'run'} on {tier}."
