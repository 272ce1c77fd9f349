"""A graph without its logging, warnings and progress bars, as it is saved and exported."""

from __future__ import annotations

from branchwise.base import listing
from branchwise.base.listing import Node, Region, Value
from branchwise.trace.boundary.attempts import Traced
from branchwise.trace.objects.host_calls import HostCall


def body_of(traced: Traced) -> Region:
    """Return the graph less the host calls that only report, and all that is computed from their results.

    If the function's own results or effects depend on one, the graph is returned whole.
    """
    body = listing.of(traced.program)
    if not any(_only_reports(host) for host, _ in traced.hosts):
        return body
    pruner = _Pruner(traced)
    while pruner.spread(body):
        pass
    if pruner.any_lost(body.yields) or any(map(pruner.is_needed, body.walk())):
        return body
    return pruner.pruned(body)


def _only_reports(host: object) -> bool:
    return isinstance(host, HostCall) and host.traits.only_reports


class _Pruner:
    def __init__(self, traced: Traced) -> None:
        self.hosts = traced.hosts
        self.lost: set[int] = set()

    def any_lost(self, values: list[Value]) -> bool:
        return any(value.id in self.lost for value in values)

    def is_report(self, node: Node) -> bool:
        return node.op == "callback" and _only_reports(self.hosts[node.attrs[0]][0])

    def is_dropped(self, node: Node) -> bool:
        if node.op == "while":
            return self.any_lost([node.inputs[0], node.regions[0].yields[0]])
        return self.is_report(node) or self.any_lost(node.inputs)

    def is_needed(self, node: Node) -> bool:
        """Whether a node is dropped although it has an effect, or holds one that has."""
        if not self.is_dropped(node):
            return node.op == "function" and self.any_lost(node.regions[0].yields)
        inner = (each for region in node.regions for each in region.walk())
        return any(map(self._has_effect, (node, *inner)))

    def _has_effect(self, node: Node) -> bool:
        is_control = node.op in ("callback", "raise", "check", "function", "call")
        return (is_control or listing.has_effect(node.op)) and not self.is_report(node)

    def spread(self, region: Region) -> bool:
        """Mark what depends on a report, and return whether there was more."""
        before = len(self.lost)
        for node in region.walk():
            if self.is_dropped(node):
                self.lost.update(value.id for value in node.results)
            for group in self._joined(node):
                if self.any_lost(list(group[1:])):
                    self.lost.update(value.id for value in group[: 1 + (node.op == "while")])
        return len(self.lost) > before

    def _joined(self, node: Node) -> list[tuple[Value, ...]]:
        """Return each result of a `cond` or a `while`, followed by the values that it may be."""
        if node.op == "cond":
            return list(zip(node.results, *(region.yields for region in node.regions), strict=True))
        if node.op != "while":
            return []
        (body,) = node.regions
        return list(zip(node.results, body.parameters, node.inputs[1:], body.yields[1:], strict=True))

    def pruned(self, region: Region) -> Region:
        nodes = [self._pruned_node(node) for node in region.nodes if not self.is_dropped(node)]
        return region._replace(nodes=nodes)

    def _pruned_node(self, node: Node) -> Node:
        if node.op not in ("cond", "while"):
            return node._replace(regions=list(map(self.pruned, node.regions)))
        is_kept = [value.id not in self.lost for value in node.results]

        def kept(values: list[Value], skipped: int = 0) -> list[Value]:
            return values[:skipped] + [v for v, keeps in zip(values[skipped:], is_kept, strict=True) if keeps]

        regions = list(map(self.pruned, node.regions))
        if node.op == "cond":
            regions = [side._replace(yields=kept(side.yields)) for side in regions]
            return node._replace(results=kept(node.results), regions=regions)
        body = regions[0]._replace(parameters=kept(regions[0].parameters), yields=kept(regions[0].yields, 1))
        return node._replace(inputs=kept(node.inputs, 1), results=kept(node.results), regions=[body])
