"""Records which sides of run-time branches are taken. coverage.py cannot tell, since tracing visits both."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from branchwise.trace import places, sites
from branchwise.trace.context import Trace

if TYPE_CHECKING:
    from branchwise.trace.attempts import Traced


class Side(NamedTuple):
    filename: str
    line: int
    position: Any  # Tells apart the tests on one line.
    outcome: bool
    source: str


class _Mark:
    """The host of the callback at the start of one side."""

    def __init__(self, taken: set[Side], side: Side) -> None:
        self.taken = taken
        self.side = side

    def __call__(self) -> None:
        self.taken.add(self.side)


class Recorder:
    def __init__(self) -> None:
        self.traced: set[Side] = set()
        self.taken: set[Side] = set()
        self.deferred_errors: set[tuple[str, int, str]] = set()

    def marked(self, trace: Trace, if_true: Any, if_false: Any) -> tuple[Any, Any]:
        """Return the sides of the branch at the current site, each with a mark at its start."""
        site = trace.site
        if sites.users_site(site) is not site or site[0].co_filename.startswith(sites.PACKAGE):
            return if_true, if_false

        def run(block: Callable[[], Any], outcome: bool) -> Any:
            position = sites.span_of(site), site[1]
            side = Side(site[0].co_filename, sites.line_of(site), position, outcome, sites.source_text(site))
            trace.hosts.append((_Mark(self.taken, side), ("tuple", [])))
            trace.stamp().callback(len(trace.hosts) - 1, (), ())
            return places.run_block(trace, block)

        return functools.partial(run, if_true, True), functools.partial(run, if_false, False)

    def add(self, traced: Traced) -> None:
        """Note the sides and the errors that are in a finished graph."""
        from branchwise import listing  # Only the pytest plugin comes here.

        for node in listing.of(traced.program).walk():
            if node.op == "callback" and type(host := traced.hosts[node.attrs[0]][0]) is _Mark:
                self.traced.add(host.side)
        for site, error in () if traced.always_raises else traced.deferred_errors:
            place = sites.users_site(site)
            if not place[0].co_filename.startswith(sites.PACKAGE):
                summary = f"{type(error).__name__}: {error}"
                self.deferred_errors.add((place[0].co_filename, sites.line_of(place), summary))


recorder: Recorder | None = None
