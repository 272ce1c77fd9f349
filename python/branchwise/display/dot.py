"""A graph in Graphviz's DOT language."""

from __future__ import annotations

from branchwise.base.listing import Node, Region, Value
from branchwise.display.labels import REGION_TITLES, Labels, arguments
from branchwise.trace.boundary import nesting
from branchwise.trace.boundary.attempts import Traced

_COLOURS = {"cond": "darkorange", "while": "dodgerblue", "function": "mediumseagreen"}


@nesting.room_to_recurse()
def graph_dot(name: str, traced: Traced) -> str:
    """Return a whole graph, with a cluster for each side of a branch and each loop body."""
    return _Writer(Labels(traced)).whole(name)


def _quoted(*lines: str) -> str:
    """Return a label that shows just this text. Graphviz reads HTML entities in plain labels too."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " ", "\r": " ", "\0": " "})
    return '"' + "\\n".join(line.translate(escapes) for line in lines if line) + '"'


class _Writer:
    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.lines: list[str] = []
        self.edges: list[str] = []  # An edge inside a cluster would pull its ends into that.
        self.makers: dict[int, str] = {}

    def whole(self, name: str) -> str:
        labels = self.labels
        self.parameters(labels.used_inputs())
        self.nodes(labels.graph)
        padded = [f"{result} is padded when absent" for result in labels.padded]
        style = "shape=oval, style=dashed" if padded else "shape=oval"
        self.vertex(["outputs", *padded], labels.graph.yields, style)
        body = "".join(f"  {line}\n" for line in (*self.lines, *self.edges))
        return (
            f"digraph {_quoted(name)} {{\n  node [shape=box, style=rounded, fontname=monospace];\n{body}}}\n"
        )

    def vertex(self, label: list[str], inputs: list[Value], style: str = "") -> str:
        vertex = f"n{len(self.lines)}"
        self.lines.append(f"{vertex} [label={_quoted(*label)}{', ' if style else ''}{style}];")
        makers = dict.fromkeys(self.makers[value.id] for value in inputs if value.id in self.makers)
        self.edges += [f"{maker} -> {vertex};" for maker in makers]
        return vertex

    def typed(self, value: Value) -> str:
        return f"{self.labels.name(value)}: {self.labels.type(value)}"

    def parameters(self, values: list[Value]) -> None:
        for value in values:
            self.makers[value.id] = self.vertex([self.typed(value)], [], "shape=oval")

    def nodes(self, region: Region) -> None:
        for node in region.nodes:
            call = f"{node.op}({arguments(node, [*map(self.labels.name, node.inputs)])})"
            ends = [
                self.cluster(node, *pair)
                for pair in zip(REGION_TITLES.get(node.op, ()), node.regions, strict=True)
            ]
            label = [call, *map(self.typed, node.results), self.labels.line(node)[0]]
            vertex = self.vertex(label, node.inputs, f"color={_COLOURS[node.op]}" if node.regions else "")
            self.edges += [f"{end} -> {vertex} [style=dashed];" for end in ends]
            self.makers.update((value.id, vertex) for value in node.results)

    def cluster(self, node: Node, title: str, region: Region) -> str:
        label = _quoted(f"{title}: {self.labels.line(node)[1]}")
        self.lines.append(f"subgraph cluster_{len(self.lines)} {{ label={label}; color={_COLOURS[node.op]};")
        self.parameters(region.parameters)
        self.nodes(region)
        end = self.vertex(
            [f"gives {self.labels.names(region.yields) or 'nothing'}"], region.yields, "shape=plain"
        )
        self.lines.append("}")
        return end
