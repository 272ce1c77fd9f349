"""Says of each loop of a graph whether it is vectorised and threaded, and if not, why."""

from __future__ import annotations

import itertools
import math
import os
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from branchwise import _engine
from branchwise.base import listing, locations
from branchwise.base.listing import Node, Region, Value
from branchwise.core import sites
from branchwise.core.sites import Site
from branchwise.display import causes, findings
from branchwise.display.findings import Cause, Finding, key_of
from branchwise.display.names import Names
from branchwise.trace.boundary import nesting
from branchwise.trace.boundary.attempts import Traced

_WIDTH = 110
_MANY_ELEMENTS = 256
_LINES_NAMED = 6
_WITHOUT_WORK = frozenset(
    "broadcast call callback detach dim function index load pin reshape transpose while".split()
)
_NEITHER = "Not vectorised or threaded"
_BY_THEMSELVES = "use vectors and threads by themselves, as their kinds and their sizes at run time allow."
_CONVERTS = "It converts the items of a list, set or dict to a wider type. Give them one type from the start."
_CHECKED = "Some calls have run it on scalars and one thread, whatever follows, since"


@dataclass(frozen=True)
class _Entry:
    """A loop, or an op on short arrays that has become one. Copies that fared alike are equal."""

    heading: str
    remarks: tuple[str, ...]
    inner: tuple[_Entry, ...] = ()
    caller: str = field(default="", compare=False)


@nesting.room_to_recurse()
def describe(traced: Traced) -> list[str]:
    """Return indented lines about a graph's loops, or none if it has no loops."""
    has_loops = "while" in traced.program.op_counts()
    if not has_loops and not traced.unrolled_loops and not traced.item_loops:
        return []
    found = {} if traced.program.native_state() == "unavailable" else findings.of(traced.program)
    if found is None:
        return ["  This thread's stack is too small to find out."]
    return list(_Report(traced, found).lines())


def _place(site: Site) -> str:
    return sites.label(site).rpartition(os.sep)[2]


def _heading(site: Site) -> str:
    return f"{_place(site)}  {sites.source_text(site)}".rstrip()


def _callee(site: Site, users: Site) -> str:
    """Name the function that the user's line calls, and not the private one that holds the loop."""
    inner = itertools.takewhile(lambda each: each is not users, site.chain())
    names = [each.code.co_name for each in inner if not sites.is_ours(each.code.co_filename)]
    public = [name for name in names if not name.startswith(("_", "<"))]
    return f"`{public[-1]}`" if public else "what it calls"


def _own_nodes(regions: Iterable[Region]) -> Iterator[Node]:
    """Yield the nodes of some regions and of their branches, but not what their loops hold."""
    for region in regions:
        for node in region.nodes:
            if node.op == "cond":  # A side that ends with an error is never hot.
                sides = [side for side in node.regions if not side.nodes or side.nodes[-1].op != "raise"]
                yield from _own_nodes(sides)
                continue
            yield node
            if node.op != "while":
                yield from _own_nodes(node.regions)


def _worked_on(node: Node) -> list[Value]:
    """Return the values all of whose elements an op reads or writes."""
    values = [*node.inputs, *node.results]
    if node.op in _WITHOUT_WORK or causes.is_for_containers(node) or any(each.is_list for each in values):
        return []
    if node.op in ("update", "store", "scatter", "store_scatter"):
        return node.inputs[1:]
    return node.results if node.op == "gather" else values


def _is_large(value: Value, *, if_unknown: bool) -> bool:
    return if_unknown if min(value.shape, default=0) < 0 else math.prod(value.shape) >= _MANY_ELEMENTS


def _steps_to_a_bound(loop: Node) -> bool:
    """Whether a `while` compares an integer that it adds to, and so might be written with `range`."""
    (body,) = loop.regions
    tests = (node for node in body.nodes if node.results and node.results[0].id == body.yields[0].id)
    carried = {value.id for value in body.yields[1:] if value.op in ("add", "py_add", "py_subtract")}
    return any(value.id in carried and value.dtype.kind == "i" for test in tests for value in test.inputs)


def _formatted(entries: Iterable[_Entry], indent: str, shown: set[_Entry]) -> Iterator[str]:
    first_copies: dict[str, _Entry] = {}
    for entry in entries:
        first = first_copies.setdefault(entry.heading, entry)
        note = f"as called from {entry.caller}" if entry.caller != first.caller else "another copy"
        yield indent + entry.heading + f"  ({note})" * (entry is not first)
        if entry in shown and entry.inner:
            yield f"{indent}  - As above."
            continue
        shown.add(entry)
        together = f"{indent}  - {' '.join(entry.remarks)}"
        if len(together) <= _WIDTH:
            yield together
        else:
            yield from (line for remark in entry.remarks for line in _wrapped(remark, f"{indent}  - "))
        yield from _formatted(entry.inner, indent + "  ", shown)


def _wrapped(text: str, start: str) -> list[str]:
    return textwrap.wrap(
        text,
        max(_WIDTH, len(start) + _WIDTH // 2),
        initial_indent=start,
        subsequent_indent=" " * len(start),
        break_long_words=False,
        break_on_hyphens=False,
    )


class _Report:
    def __init__(self, traced: Traced, found: dict[findings.Key, Finding]) -> None:
        self.traced = traced
        self.found = found
        self.graph = listing.of(traced.program)
        self.nodes = {key_of(node): node for node in self.graph.walk()}
        self.names = Names(self.graph, traced.value_names or {})
        self.has_tapes = any(node.op == "list_record" for node in self.nodes.values())
        self.has_containers = any(map(causes.is_for_containers, self.nodes.values()))
        self.item_loops = {sites.path_of(site): site for site in traced.item_loops}
        self.batched = dict(self.item_loops)  # Those of which no loop has been met.
        self.listed: set[str] = set()

    def lines(self) -> Iterator[str]:
        entries = self.entries([self.graph], None)
        together = (f"Its items run together, in whole-array ops. Those {_BY_THEMSELVES}",)
        batches = (_Entry(_heading(site), together) for site in self.batched.values())
        yield from _formatted(dict.fromkeys((*entries, *batches)), "  ", set())
        places = dict.fromkeys(map(_place, self.traced.unrolled_loops))
        if unrolled := [place for place in places if place not in self.listed]:
            yield from _wrapped(f"Unrolled while tracing, and so not loops: {'; '.join(unrolled)}.", "  ")

    def site_of(self, node: Node) -> Site:
        return self.traced.sites[node.site]

    def entries(self, regions: Iterable[Region], around: Finding | None) -> tuple[_Entry, ...]:
        """Describe what some regions hold. `around` is the loop of a nest that they are in, if any."""
        entries = []
        for node in _own_nodes(regions):
            found = self.found.get(key_of(node))
            if node.op == "while":
                if found or not around:  # Else nothing needs what it computes.
                    entries.append(self.loop(node, found, around))
            elif found and (remarks := self.of_array_op(node, found)):
                entries.append(_Entry(_heading(self.site_of(node)), remarks))
        return tuple(dict.fromkeys(entries))

    def loop(self, node: Node, found: Finding | None, around: Finding | None) -> _Entry:
        site = self.site_of(node)
        users, heading, path = sites.users_site(site), _heading(site), sites.path_of(site)
        if node.site in self.traced.conversions:
            return _Entry(f"{heading}  (a loop that branchwise adds)", (_CONVERTS,))
        if path in self.item_loops:
            self.batched.pop(path, None)
            heading += "  (the loop over its items)"
        elif users is not site:
            heading += f"  (a loop within {_callee(site, users)})"
        else:
            self.listed.add(_place(site))
        if found is None or found.no_nest:
            remarks, found = self.of_other_loop(node, found and found.no_nest), None
        else:
            remarks = self.of_nest_loop(node, found, around)
        caller = _place(users.caller) if users.caller else ""
        return _Entry(heading, tuple(remarks), self.entries(node.regions, found), caller)

    def of_other_loop(self, loop: Node, cause: Cause | None) -> Iterator[str]:
        nodes = _own_nodes(loop.regions)
        heavy = [node for node in nodes if any(_is_large(each, if_unknown=True) for each in _worked_on(node))]
        if cause is None:
            yield f"{_NEITHER}: that takes native code."
        elif heavy and self.blames_whole_arrays(cause, loop):
            lines = self.lines_of(heavy, loop)
            yield f"{_NEITHER} itself: it holds whole-array ops, at {lines}. Those {_BY_THEMSELVES}"
            return
        else:
            yield self.sentence(_NEITHER, cause, loop)
        if heavy:
            yield f"The whole-array ops of {self.lines_of(heavy, loop)} {_BY_THEMSELVES}"

    def blames_whole_arrays(self, cause: Cause, loop: Node) -> bool:
        culprit = self.nodes.get(cause.node) if cause.node and cause.reason == "op" else None
        is_large = culprit and any(_is_large(each, if_unknown=False) for each in _worked_on(culprit))
        is_ours = culprit and culprit.site == loop.site  # As when `vmap` drops the items that have ended.
        return bool(is_large or is_ours) or cause.reason in ("large_array", "changing_shape")

    def of_nest_loop(self, loop: Node, found: Finding, around: Finding | None) -> Iterator[str]:
        if found.met_odd_arrays:
            yield (
                f"{_CHECKED} an array was not contiguous along its last axis, or overlapped another. "
                "Pass `np.ascontiguousarray(a)`, or a copy."
            )
        elif found.ran_checked:
            yield f"{_CHECKED} it could not be shown beforehand that its indices and integers stay in range."
        within = [inner for node in loop.regions[0].walk() if (inner := self.found.get(key_of(node)))]
        lanes, threads = found.no_lanes, found.no_threads
        is_in_lanes = lanes is not None and lanes.reason in ("in_lanes", "in_tail")
        if lanes and lanes.reason == "in_lanes" and threads and threads.node == lanes.node:
            both = " and threaded" * (threads.reason == "in_threads")
            yield f"Vectorised{both} along with the loop of {self.line_of(lanes, loop)}."
        elif around and around.lanes and not is_in_lanes:
            yield "It has changed places with the loop around it, which is vectorised."
            yield self.about_threads(loop, found, within, advises=False)
        elif any(inner.lanes for inner in within) and not found.lanes and not is_in_lanes:
            yield "Vectorised only in the loops within it."
            yield self.about_threads(loop, found, within)
        elif lanes == threads and lanes and not found.lanes:
            yield self.about_lanes(loop, found, within, _NEITHER)
        else:
            yield self.about_lanes(loop, found, within)
            yield self.about_threads(loop, found, within)

    def of_array_op(self, node: Node, found: Finding) -> tuple[str, ...]:
        if found.no_lanes and found.no_lanes.reason == "in_lanes":
            return ()
        if found.is_kernel:
            return (f"Its `{node.op}` is the engine's own, which is vectorised along adjacent elements.",)
        return self.about_lanes(node, found, []), self.about_threads(node, found, [], advises=False)

    def about_lanes(
        self, node: Node, found: Finding, within: list[Finding], if_not: str = "Not vectorised"
    ) -> str:
        cause = found.no_lanes
        if found.lanes or cause is None:
            done = f"Vectorised, {found.lanes} {'passes' if node.op == 'while' else 'elements'} at a time"
            return self.sentence(f"{done}, but only in part", cause, node, False) if cause else f"{done}."
        if cause.reason == "in_lanes":
            return f"Vectorised along with the loop of {self.line_of(cause, node)}."
        is_served = any(inner.is_kernel or not inner.no_threads for inner in within)
        may_follow = found.is_simple and cause.reason not in ("ordered", "in_tail")
        said = self.sentence(if_not, cause, node, node.op == "while" and not is_served)
        return said + " (The C compiler may still vectorise it.)" * may_follow

    def about_threads(self, node: Node, found: Finding, within: list[Finding], advises: bool = True) -> str:
        cause = found.no_threads
        if cause and cause.reason == "in_threads":
            return f"Shares the threads of the loop of {self.line_of(cause, node)}."
        if cause:
            is_served = any(not inner.no_threads and not inner.is_kernel for inner in within)
            return self.sentence("Not threaded", cause, node, advises and not is_served)
        if _engine.get_num_threads() == 1:
            return "Ready for threads, but `bw.get_num_threads()` is 1."
        if found.was_shared:
            return "Threaded."
        copies = " and for a copy of the arguments that it writes" * found.saves_arrays
        return (
            f"Ready for threads, in a call with enough work to pay for them{copies}. None has used them yet."
        )

    def sentence(self, verdict: str, cause: Cause, loop: Node, advises: bool = True) -> str:
        culprit = self.nodes.get(cause.node) if cause.node else None
        if cause.reason == "list":
            culprit = causes.user_of_lists(loop) or culprit
        words = causes.words_for(
            cause.reason, culprit, has_tapes=self.has_tapes, has_containers=self.has_containers
        )
        site = self.site_of(loop)
        advises &= sites.users_site(site) is site or sites.path_of(site) in self.item_loops
        advises &= cause.reason != "uncounted" or _steps_to_a_bound(loop)
        variable = self.names.variable_of(cause.value)
        template = f"{verdict}: {words.problem}. {words.advice * advises}".rstrip()
        return template.format(
            line=self.lines_of([culprit or loop], loop),
            op=culprit.op if culprit else "op",
            scalar=f"`{variable}`" if variable else "a number",
            array=f"`{variable}`" if variable else "an array",
        )

    def line_of(self, cause: Cause, loop: Node) -> str:
        return self.lines_of([self.nodes.get(cause.node, loop) if cause.node else loop], loop)

    def lines_of(self, nodes: list[Node], loop: Node) -> str:
        """Name some nodes' lines. Those in the loop's own file need only their numbers."""
        home = sites.users_site(self.site_of(loop)).code.co_filename
        found = (sites.users_site(self.site_of(node)) for node in nodes)
        places = sorted({(site.code.co_filename, sites.line_of(site)) for site in found})
        if all(filename == home for filename, _ in places):
            start, names = "lines " if len(places) > 1 else "line ", [str(line) for _, line in places]
        else:
            start, names = "", [locations.label(locations.short_name(name), line) for name, line in places]
        return start + ", ".join(names[:_LINES_NAMED]) + " and more" * (len(names) > _LINES_NAMED)
