"""Writes graphs as ONNX models. `docs/guide/onnx.md` says what exports."""

from __future__ import annotations

import importlib.util
import os

from branchwise.base import files
from branchwise.jit.graph import Graph

__all__ = ["export_onnx"]


def export_onnx(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write a graph, with its branches, its loops and the current values of its captures, as an ONNX file.

    An op that cannot be exported is a `TraceError` that names it and its line. Needs the `onnx` extra.
    """
    if not isinstance(graph, Graph):
        raise TypeError(
            f"bw.export_onnx takes a Graph, not a {type(graph).__name__}. "
            "For a decorated function, pass `f.trace(*args)`."
        )
    if importlib.util.find_spec("onnx") is None:
        raise ImportError("bw.export_onnx needs the onnx package: pip install 'branchwise[onnx]'")
    from branchwise.onnx_export import model

    contents = model.build(graph).SerializeToString()
    with files.replacing(path) as partial:
        partial.write_bytes(contents)
