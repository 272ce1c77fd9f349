"""Walks a graph: converts its control flow, and hands every other op to the table."""

from __future__ import annotations

import os
from collections.abc import Sequence

from branchwise import listing
from branchwise.errors import TraceError
from branchwise.onnx_export import arithmetic, functions, gathers, lists, reductions, shapes  # noqa: F401
from branchwise.onnx_export.basics import empty_list, zeros
from branchwise.onnx_export.table import CONVERTERS
from branchwise.onnx_export.writer import Term, Writer
from branchwise.trace import sites

_WRITES = (
    "it writes to an argument, a captured array, a Variable, or an array that has several names",
    "Write to a copy, and return it.",
)
_FACTORISES = ("ONNX has no matrix factorisations", "Compute this outside the graph, and pass the result in.")
REFUSALS = {
    "callback": (
        "it runs Python, as `print`, `np.random`, `bw.callback` and writes to outside objects do",
        "Do that outside the function, and pass arrays in and out.",
    ),
    "uniform": ("ONNX has no such random stream", "Export for inference, or pass the random numbers in."),
    "nextafter": ("ONNX cannot reach the bits of a float", "Add a small multiple of `np.finfo(dtype).eps`."),
    "is_c_ordered": ("the result depends on memory order, which ONNX lacks", "Pass `order='C'`."),
    **dict.fromkeys(("store", "store_scatter", "require_apart"), _WRITES),
    **dict.fromkeys("solve cholesky slogdet det qr eigh svd singular_values lstsq".split(), _FACTORISES),
}


def refuse_what_cannot_export(graph: listing.Region, places: Sequence[sites.Site]) -> None:
    for node in graph.walk():
        if node.op in REFUSALS:
            reason, fix = REFUSALS[node.op]
            site = places[node.site]
            raise TraceError(
                f"{sites.label(site)}: `{node.op}` cannot be exported to ONNX: {reason}."
                f"{sites.quote(site)}\n{fix}"
            )


class RegionConverter:
    def __init__(self, writer: Writer, places: Sequence[sites.Site]) -> None:
        self._writer = writer
        self._labels = [sites.label(site).rpartition(os.sep)[2] for site in places]
        self._terms: dict[int, Term] = {}

    def convert(self, region: listing.Region, arguments: Sequence[Term] = ()) -> list[Term]:
        """Add a region's nodes, and return what it yields."""
        self._bind(region.parameters, arguments)
        for node in region.nodes:
            self._writer.place = f"{node.op} at {self._labels[node.site]}"
            self._bind(node.results, self._node(node))
        return [self._term(value) for value in region.yields]

    def _bind(self, values: Sequence[listing.Value], terms: Sequence[Term]) -> None:
        for value, term in zip(values, terms, strict=True):
            assert (term.dtype, term.is_list) == (value.dtype, value.is_list), self._writer.place
            self._terms[value.id] = term.with_dims(value.shape)

    def _term(self, value: listing.Value) -> Term:
        writer = self._writer
        if value.op == "constant" and value.id not in self._terms:
            self._terms[value.id] = writer.constant(value.detail, value.dtype)
        if value.op not in ("placeholder", "empty_list"):
            return self._terms[value.id]
        if value.is_list:
            return empty_list(writer, value.dtype).with_dims(value.shape)
        return zeros(writer.vector([max(size, 0) for size in value.shape]), value.dtype).with_dims(
            value.shape
        )

    def _node(self, node: listing.Node) -> Sequence[Term]:
        writer, inputs = self._writer, [self._term(value) for value in node.inputs]
        if node.op == "cond":
            if_true, if_false = node.regions
            return writer.branch(inputs[0], lambda: self.convert(if_true), lambda: self.convert(if_false))
        if node.op == "while":
            (body,) = node.regions
            pairs = zip(inputs[1:], body.parameters, strict=True)
            initial = [term.with_dims(parameter.shape) for term, parameter in pairs]
            return writer.loop(inputs[0], initial, lambda _, *carried: self.convert(body, carried))
        if node.op in ("raise", "check"):
            writer.require(inputs[0] if node.op == "check" else writer.constant(False))
            return []
        results = CONVERTERS[node.op](*inputs, **({"attrs": node.attrs} if node.attrs else {}))
        return [results] if isinstance(results, Term) else list(results)
