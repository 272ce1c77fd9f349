"""Assembles the ONNX model of a graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterable

import numpy as np
import onnx
from onnx import helper

from branchwise.base import listing
from branchwise.base.errors import TraceError
from branchwise.base.version import VERSION
from branchwise.core import sites
from branchwise.jit import captures, pruning
from branchwise.jit.graph import Graph
from branchwise.onnx_export import boundary, regions
from branchwise.onnx_export.basics import unsqueezed
from branchwise.onnx_export.writer import Term, Writer
from branchwise.trace.boundary import nesting

_OPSET, _IR_VERSION = 18, 8
_MAX_BYTES = 2**31 - 2**24  # Protobuf's limit, less room for the nodes.


@nesting.room_to_recurse()
def build(graph: Graph, declared_names: Container[str | None] = ()) -> onnx.ModelProto:
    """An input is named after its argument, unless its spec has one of the `declared_names`."""
    traced = graph._traced
    root = pruning.body_of(traced)
    regions.refuse_what_cannot_export(root, traced.sites)
    writer = Writer()
    inputs, arguments = _inputs(writer, graph, root, declared_names)
    terms = regions.RegionConverter(writer, traced.sites).convert(root, arguments)
    outputs = _outputs(writer, graph, terms)
    names = [each.name for each in (*inputs, *outputs)]
    if clash := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two inputs or outputs of {graph._name} would be named '{clash}'. Rename one.")
    if sum(len(tensor.raw_data) for tensor in writer.initializers) > _MAX_BYTES:
        raise ValueError(
            f"{graph._name} captures more than the 2 GB of one ONNX file. Pass weights as arguments."
        )
    return assemble(writer, graph._name, inputs, outputs)


def assemble(
    writer: Writer, name: str, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    used = _names_read(writer.nodes)
    initializers = [tensor for tensor in writer.initializers if tensor.name in used]
    return helper.make_model(
        helper.make_graph(writer.nodes, name, inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="branchwise",
        producer_version=VERSION,
    )


def _names_read(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        names.update(node.input, *(_names_read(attribute.g.node) for attribute in node.attribute))
    return names


def _inputs(
    writer: Writer, graph: Graph, root: listing.Region, declared_names: Container[str | None]
) -> tuple[list[onnx.ValueInfoProto], list[Term]]:
    """Return the model's inputs, and a term for each of the graph's parameters."""
    terms = {}
    for position, (_, value) in captures.current_values(graph._traced, graph._name).items():
        parameter = root.parameters[position]
        array = np.asarray(value, parameter.dtype)
        terms[position] = writer.constant(np.atleast_1d(array) if parameter.shape else array)
    inputs = []
    for argument, pattern in graph._patterns.items():
        for position, name, is_boxed in boundary.inputs_of(pattern, argument):
            parameter = root.parameters[position]
            term = Term(
                writer,
                parameter.detail if parameter.detail in declared_names else name,
                parameter.dtype,
                () if is_boxed else parameter.shape,
            )
            inputs.append(_with_named_sizes(term))
            terms[position] = unsqueezed(term, [0] if is_boxed else [])
    return inputs, [terms[position] for position in range(len(root.parameters))]


def _with_named_sizes(term: Term) -> onnx.ValueInfoProto:
    """Give each run-time size a name of its own, by which tools can fix it."""
    declaration = term.declaration()
    for axis, size in enumerate(declaration.type.tensor_type.shape.dim):
        if not size.HasField("dim_value"):
            size.dim_param = f"{term.name}_{axis}"
    return declaration


def _outputs(writer: Writer, graph: Graph, terms: list[Term]) -> list[onnx.ValueInfoProto]:
    traced = graph._traced
    writer.place = "result"
    try:
        leaves = boundary.ResultReader(writer, terms).leaves(traced.result)
        if not leaves:
            raise boundary.UnexportableResultError("no array or number")
    except boundary.UnexportableResultError as error:
        raise TraceError(
            f"{sites.label(traced.sites[0])}: the result of {graph._name} cannot be exported to ONNX: "
            f"it holds {error}.\n"
            "Return arrays and numbers, or tuples, lists, dicts and records of them."
        ) from None
    names = [".".join(map(str, ("output", *path))) for path in leaves]
    return list(map(add_output, writer.checked(list(leaves.values())), names))


def add_output(term: Term, name: str) -> onnx.ValueInfoProto:
    output = dataclasses.replace(term, name=name)
    term.writer.emit("Identity", [term], [output])
    return output.declaration()
