"""Where the time of one run goes, by source line."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from branchwise.base import locations, public
from branchwise.core import sites

_OPS_SHOWN = 3
_NOT_NATIVE = "Timed on the VM. A call runs loops over scalars far faster: see `explain()`."


class LineTime(NamedTuple):
    """What one source line cost. `runs` is how often its busiest op ran; `ops` has the costliest first."""

    filename: str
    line: int
    seconds: float
    runs: int
    ops: tuple[str, ...]
    source: str


class Profile:
    """The result of `Graph.profile`. It prints as a table; `lines` has the rows, costliest first."""

    def __init__(self, lines: Iterable[LineTime], note: str = "") -> None:
        self._note = note
        self.lines = sorted(lines, key=lambda line: -line.seconds)

    @property
    def seconds(self) -> float:
        """The time of all lines together."""
        return sum(line.seconds for line in self.lines)

    def __repr__(self) -> str:
        total = self.seconds
        table = [("time", "share", "runs", "line", "ops", "source")]
        for line in self.lines:
            ops = ", ".join(line.ops[:_OPS_SHOWN]) + (", ..." if len(line.ops) > _OPS_SHOWN else "")
            place = locations.label(locations.short_name(line.filename), line.line)
            share = f"{line.seconds / total:.1%}" if total else ""
            table.append((_duration(line.seconds), share, f"{line.runs:,}", place, ops, line.source))
        table.append((_duration(total), "", "", "in all", "", self._note))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(
            "  ".join(
                f"{cell:{side}{width}}" for cell, side, width in zip(row, ">>><<<", widths, strict=True)
            ).rstrip()
            for row in table
        )


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def by_line(
    records: Iterable[tuple[int, str, int, float]],
    traced_sites: Sequence[sites.Site],
    *,
    has_native_loops: bool,
) -> Profile:
    """Add up the engine's `(site, op, runs, seconds)` records."""
    seconds: dict[tuple[str, int, str], dict[str, float]] = collections.defaultdict(dict)
    runs: dict[tuple[str, int, str], int] = collections.defaultdict(int)
    for number, op, op_runs, op_seconds in records:
        site = sites.users_site(traced_sites[number])
        place = site[0].co_filename, sites.line_of(site), sites.source_text(site)
        seconds[place][op] = seconds[place].get(op, 0.0) + op_seconds
        runs[place] = max(runs[place], op_runs)
    lines = (
        LineTime(
            filename,
            line,
            sum(by_op.values()),
            runs[filename, line, source],
            tuple(sorted(by_op, key=by_op.__getitem__, reverse=True)),
            source,
        )
        for (filename, line, source), by_op in seconds.items()
    )
    return Profile(lines, _NOT_NATIVE if has_native_loops else "")


public.name_helpers(LineTime=LineTime, Profile=Profile)
