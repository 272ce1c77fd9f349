"""Writes graphs as ONNX models. `docs/guide/onnx.md` says what exports."""

from __future__ import annotations

import importlib.util
import os
from typing import Any

from branchwise.base import files, nests
from branchwise.jit.graph import Graph

__all__ = ["export_onnx"]


def export_onnx(graph: Any, path: str | os.PathLike[str]) -> None:
    """Write a graph, with its branches, its loops and the current values of its captures, as an ONNX file.

    Of a model, write its inference, for any batch size.
    An op that cannot be exported is a `TraceError` that names it and its line. Needs the `onnx` extra.
    """
    is_model = not isinstance(graph, Graph) and hasattr(graph, "_inference_graph")
    if not is_model and not isinstance(graph, Graph):
        raise TypeError(
            f"bw.export_onnx takes a Graph or a Model, not a {type(graph).__name__}. "
            "For a decorated function, pass `f.trace(*args)`."
        )
    if importlib.util.find_spec("onnx") is None:
        raise ImportError("bw.export_onnx needs the onnx package: pip install 'branchwise[onnx]'")
    from branchwise.onnx_export import model

    declared = set()
    if is_model:
        specs = graph._exported_inputs()
        graph, declared = graph._inference_graph(specs), {spec.name for spec in nests.flatten(specs)}
    contents = model.build(graph, declared).SerializeToString()
    with files.replacing(path) as partial:
        partial.write_bytes(contents)
