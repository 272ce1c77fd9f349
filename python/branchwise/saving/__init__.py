"""Graphs and weights in files. `docs/reference/file-format.md` defines the format."""

from __future__ import annotations

import copyreg
import os
from collections.abc import Callable
from typing import Any

from branchwise.base import public
from branchwise.jit.graph import Graph
from branchwise.saving import container, reading, writing


def save(graph_or_model: Any, path: str | os.PathLike[str]) -> None:
    """Write a `Graph`, or a model's inference, to one safetensors file with no code in it.

    Captured arrays and Variables are saved as they are now. A failure leaves an earlier file whole.
    """
    is_model = not isinstance(graph_or_model, Graph) and hasattr(graph_or_model, "_inference_graph")
    graph = graph_or_model._inference_graph() if is_model else graph_or_model
    if not isinstance(graph, Graph):
        raise TypeError(
            f"bw.save takes a Graph or a Model, not a {type(graph).__name__}. "
            "For a decorated function, pass `f.trace(*args)`."
        )
    container.write(path, "graph", *writing.encode(graph))


def load(path: str | os.PathLike[str]) -> Graph:
    """Read what `save` wrote. The graph needs no source, and `predict(x)` is another way to call it.

    A file that is truncated, altered, from a newer release or not branchwise's is a `ValueError`.
    """
    return reading.decode(*container.read(path, "graph"), os.fspath(path))


def reduce(graph: Graph) -> tuple[Callable[..., Graph], tuple[str, container.Tensors]]:
    """Tell `pickle` how to rebuild a graph: as a saved one is loaded."""
    return reading.decode, writing.encode_as_text(graph)


copyreg.dispatch_table[reading.LoadedGraph] = reduce
public.name_helpers(decode_graph=reading.decode)
