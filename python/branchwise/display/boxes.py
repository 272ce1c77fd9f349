"""A graph as nested boxes in HTML."""

from __future__ import annotations

import itertools

from branchwise.base.listing import Node, Region, Value
from branchwise.display.labels import REGION_TITLES, Labels, arguments
from branchwise.display.page import framed, text
from branchwise.trace.boundary import nesting
from branchwise.trace.boundary.attempts import Traced

_OPEN_UP_TO = 60  # A longer stretch of ops, or a larger box, starts folded.
_SHOWN_UP_TO = 3000
_INPUTS_SHOWN = 8
_NESTED_UP_TO = 5  # Ops in one expression.


@nesting.room_to_recurse()
def graph_html(name: str, traced: Traced) -> str:
    """Return the view of a whole graph."""
    return _Drawing(Labels(traced)).whole(name)


def _size(nodes: list[Node]) -> int:
    return sum(1 for _ in Region([], nodes, []).walk())


def _folded(summary: str, body: str, *, is_open: bool, style: str = "") -> str:
    return f'<details class="box {style}"{" open" * is_open}><summary>{summary}</summary>{body}</details>'


class _Drawing:
    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.room = _SHOWN_UP_TO
        self.line_of_box: tuple[str, str] | None = None

    def whole(self, name: str) -> str:
        labels, graph = self.labels, self.labels.graph
        inputs = labels.used_inputs()
        head = f"<div>{text('inputs', 'note')} {self.typed(inputs[:_INPUTS_SHOWN])}</div>" if inputs else ""
        if rest := inputs[_INPUTS_SHOWN:]:
            head += _folded(f"{len(rest)} more inputs", self.typed(rest), is_open=False)
        body = self.nodes(graph.nodes)
        foot = f"<div>{text('outputs', 'note')} {self.typed(graph.yields)}</div>"
        if labels.padded:
            marks = " ".join(text(result, "padded") for result in labels.padded)
            foot += f"<div>{text('padded when absent', 'note')} {marks}</div>"
        return framed(f"Graph of {name}, {_size(graph.nodes):,} ops", head + body + foot)

    def typed(self, values: list[Value]) -> str:
        labels = self.labels
        pairs = ((value, text(labels.name(value)), text(labels.type(value), "type")) for value in values)
        return ", ".join(name if value.op == "constant" else f"{name}: {kind}" for value, name, kind in pairs)

    def source(self, node: Node) -> str:
        place, line = self.labels.line(node)
        if (place, line) == self.line_of_box:
            return ""
        said = text(f"{line}  ") + text(f"# {place}", "place") if line else text(place, "place")
        return f'<span class="source">{said}</span>'

    def nodes(self, nodes: list[Node]) -> str:
        if len(nodes) <= _OPEN_UP_TO:
            return self.rows(nodes)
        parts = []
        for start in range(0, len(nodes), _OPEN_UP_TO):
            if self.room <= 0:
                parts.append(self.left_out(nodes[start:]))
                break
            part = nodes[start : start + _OPEN_UP_TO]
            summary = text(f"{_size(part)} ops, from {part[0].op} to {part[-1].op}") + self.source(part[0])
            parts.append(_folded(summary, self.rows(part), is_open=False))
        return "".join(parts)

    def left_out(self, nodes: list[Node]) -> str:
        return f"<div>{text(f'{_size(nodes):,} more ops: print the graph to see them', 'note')}</div>"

    def rows(self, nodes: list[Node]) -> str:
        """Draw one row for each run of ops from one line, and a box for each branch or loop."""
        if self.room <= 0 and nodes:
            return self.left_out(nodes)
        self.room -= len(nodes)
        rows = []
        for line, group in itertools.groupby(nodes, lambda node: not node.regions and self.labels.line(node)):
            run = list(group)
            if line:
                rows.append(f'<div class="row"><div>{self.statements(run)}</div>{self.source(run[0])}</div>')
            else:
                rows += map(self.box, run)
        return "".join(rows)

    def statements(self, nodes: list[Node]) -> str:
        """Write the ops of one line, with its intermediate results nested as they are in the source."""
        read_here = {value.id for node in nodes for value in node.inputs}
        nested: dict[int, tuple[str, int]] = {}
        lines = []
        for node in nodes:
            size = 1 + sum(nested[value.id][1] for value in node.inputs if value.id in nested)
            call = self.call(
                node, {value.id: nested.pop(value.id)[0] for value in node.inputs if value.id in nested}
            )
            if size < _NESTED_UP_TO and self.labels.is_intermediate(node) and node.results[0].id in read_here:
                nested[node.results[0].id] = call, size
            else:
                lines.append(self.assignment(node, call))
        return "".join(f'<div class="step">{line}</div>' for line in lines)

    def call(self, node: Node, nested: dict[int, str]) -> str:
        name = text(node.op, "raise" if node.op in ("raise", "check") else "")
        inputs = (nested.get(value.id) or text(self.labels.name(value)) for value in node.inputs)
        return f"<b>{name}</b>({arguments(node, list(inputs))})"

    def assignment(self, node: Node, call: str) -> str:
        return f"{self.typed(node.results)} = {call}" if node.results else call

    def box(self, node: Node) -> str:
        call = self.call(node, {})
        outer_line, self.line_of_box = self.line_of_box, self.labels.line(node)
        sides = []
        for title, region in zip(REGION_TITLES[node.op], node.regions, strict=True):
            if not region.nodes and not region.yields:
                continue
            head = f"<div>{text(title, 'note')} {self.typed(region.parameters)}</div>"
            body = self.nodes(region.nodes)
            foot = f"<div>{text('gives', 'note')} {text(self.labels.names(region.yields))}</div>"
            sides.append(f'<div class="box side">{head}{body}{foot if region.yields else ""}</div>')
        self.line_of_box = outer_line
        summary = self.source(node) + self.assignment(node, call)  # Its results are numbered last.
        body = f'<div class="sides">{"".join(sides)}</div>'
        return _folded(summary, body, is_open=_size([node]) <= _OPEN_UP_TO, style=node.op)
