"""Records which sides of run-time branches are taken. coverage.py cannot tell, since tracing visits both."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import NamedTuple

from branchwise._engine import Host, Program
from branchwise.base import listing
from branchwise.core import places, sites
from branchwise.core.symbolic import Thunk
from branchwise.trace.state.tracer import Tracer


class Side(NamedTuple):
    filename: str
    line: int
    position: Hashable  # Tells apart the tests on one line.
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

    def marked(self, trace: Tracer, if_true: Thunk, if_false: Thunk) -> tuple[Thunk, Thunk]:
        """Return the sides of the branch at the current site, each with a mark at its start."""
        site = trace.site
        if sites.users_site(site) is not site or sites.is_ours(site.code.co_filename):
            return if_true, if_false

        def run(block: Thunk, outcome: bool) -> object:
            position = sites.span_of(site), site.offset
            side = Side(
                site.code.co_filename, sites.line_of(site), position, outcome, sites.source_text(site)
            )
            trace.hosts.append((_Mark(self.taken, side), ("tuple", [])))
            trace.stamp().callback(len(trace.hosts) - 1, (), ())
            return places.run_block(trace, block)

        return functools.partial(run, if_true, True), functools.partial(run, if_false, False)

    def add(
        self, program: Program, hosts: list[Host], deferred: list[tuple[sites.Site, BaseException]]
    ) -> None:
        """Note the sides and the errors that are in a finished graph."""
        for node in listing.of(program).walk():
            if node.op == "callback" and type(host := hosts[node.attrs[0]][0]) is _Mark:
                self.traced.add(host.side)
        for site, error in deferred:
            place = sites.users_site(site)
            if not sites.is_ours(place.code.co_filename):
                summary = f"{type(error).__name__}: {error}"
                self.deferred_errors.add((place.code.co_filename, sites.line_of(place), summary))


recorder: Recorder | None = None
