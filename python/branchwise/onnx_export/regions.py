"""Walks a graph: converts its control flow, and hands every other op to the table."""

from __future__ import annotations

import os
from collections.abc import Sequence, Set

from branchwise import _engine
from branchwise.base import listing
from branchwise.base.errors import TraceError
from branchwise.core import sites
from branchwise.numpy_api.common import foreign_loops
from branchwise.onnx_export import arithmetic, functions, gathers, images, lists, reductions, shapes  # noqa: F401
from branchwise.onnx_export.basics import empty_list, zeros
from branchwise.onnx_export.table import CONVERTERS
from branchwise.onnx_export.writer import MAX_DEPTH, Term, TooDeepError, Writer

_MAX_NESTED_BRANCHES = 6
_WRITES = (
    "it writes to an argument, a captured array, a Variable, or an array that has several names",
    "Write to a copy, and return it.",
)
_FACTORISES = ("ONNX has no matrix factorisations", "Compute this outside the graph, and pass the result in.")
_ADDRESSES = ("ONNX has no addresses or strides", "Use indexing or `sliding_window_view`.")
_BORROWS = (
    "it runs compiled code of the library's own",
    "Write it with other functions, or pass its result in.",
)
_CATCHES = ("ONNX cannot catch an error", "Test for the condition with `if`.")
_OF_MATH = ("py_erfc", "py_gamma", "py_lgamma", "py_fma")
_POOL_OPS = ("pool_", "row_", "table_")
_USES_POOL = (
    "ONNX has no hash tables, and no lists of lists",
    "Use arrays: a mask for a set, or a table that the keys index.",
)
_IS_COMPLEX = (
    "ONNX has no arithmetic on complex numbers",
    "Keep the real and imaginary parts in two arrays.",
)
REFUSALS = {
    **dict.fromkeys(foreign_loops.OPS, _BORROWS),
    "callback": (
        "it runs Python, as `print`, `bw.callback` and writes to outside objects do",
        "Do that outside the function, and pass arrays in and out.",
    ),
    **dict.fromkeys(
        ("calls_left", "function", "call"),
        ("ONNX has no recursion", "Use a `while` loop, with a list as its stack."),
    ),
    **dict.fromkeys(
        ("draw", "draw_array", "draw_positions"),
        ("it draws from a generator of NumPy's or Python's", "Pass the random numbers in."),
    ),
    "uniform": ("ONNX has no such random stream", "Export for inference, or pass the random numbers in."),
    **dict.fromkeys(
        (*_OF_MATH, "polygamma"),
        ("ONNX lacks it", "Do that step outside."),
    ),
    "nextafter": ("ONNX cannot reach the bits of a float", "Add a small multiple of `np.finfo(dtype).eps`."),
    "is_c_ordered": ("the result depends on memory order, which ONNX lacks", "Pass `order='C'`."),
    **dict.fromkeys(
        ("to_bytes", "from_bytes"), ("ONNX has no structured arrays", "Use an array for each field.")
    ),
    **dict.fromkeys(("stride", "may_overlap", "as_strided", "address"), _ADDRESSES),
    "reinterpret": ("ONNX cannot reach the bytes of a number", "Convert with `astype` instead."),
    **dict.fromkeys((name for name in _engine.op_names() if name.startswith(_POOL_OPS)), _USES_POOL),
    **dict.fromkeys(("complex", "conjugate", "real", "imag", "part", "with_part", "fft"), _IS_COMPLEX),
    **dict.fromkeys(("store", "store_scatter", "require_apart"), _WRITES),
    **dict.fromkeys("solve cholesky slogdet det qr eigh svd singular_values lstsq".split(), _FACTORISES),
    **dict.fromkeys(
        "triangular_solve cholesky_factor lu_factor pivot_order lu_condition".split(), _FACTORISES
    ),
    **dict.fromkeys("banded_solve banded_cholesky banded_cholesky_solve".split(), _FACTORISES),
    **dict.fromkeys("eigenvalues eigh_range eigh_pair eig".split(), _FACTORISES),
}


def _has_complex(values: Sequence[listing.Value]) -> bool:
    return any(value.dtype.kind == "c" for value in values)


def refuse_what_cannot_export(graph: listing.Region, places: Sequence[sites.Site]) -> None:
    for node in graph.walk():
        refusal = _CATCHES if node.op.startswith("try_") else REFUSALS.get(node.op)
        if refusal or (not node.regions and _has_complex([*node.inputs, *node.results])):
            reason, fix = refusal or _IS_COMPLEX
            is_loop = node.op in foreign_loops.OPS
            name = foreign_loops.name_of(foreign_loops.loop_of(node.attrs[0]).ufunc) if is_loop else node.op
            name = name.replace("py_", "math.", 1) if node.op in _OF_MATH else name
            site = places[node.site]
            raise TraceError(
                f"{sites.label(site)}: `{name}` cannot be exported to ONNX: {reason}."
                f"{sites.quote(site)}\n{fix}"
            )
    passed_on = [value for node in graph.walk() for value in node.results]
    if _has_complex([*graph.parameters, *graph.yields, *passed_on]):
        reason, fix = _IS_COMPLEX
        raise TraceError(
            f"{sites.label(places[0])}: this function cannot be exported to ONNX: {reason}.\n{fix}"
        )


class RegionConverter:
    """Converts regions to subgraphs.

    A `cond` that would nest too deep is flattened: its sides join the enclosing graph, in pieces that each
    run only if a *guard* holds, which says that this side was taken. So a side that is not taken never runs.
    """

    def __init__(self, writer: Writer, places: Sequence[sites.Site]) -> None:
        self._writer = writer
        self._places = places
        self._labels = [sites.label(site).rpartition(os.sep)[2] for site in places]
        self._terms: dict[int, Term] = {}
        self._heights: dict[int, int] = {}

    def convert(self, region: listing.Region, arguments: Sequence[Term] = ()) -> list[Term]:
        """Add a region's nodes, and return what it yields."""
        self._bind(region.parameters, arguments)
        for node in region.nodes:
            self._add(node)
        return [self._term(value) for value in region.yields]

    def _add(self, node: listing.Node, guard: Term | None = None) -> None:
        self._writer.place = f"{node.op} at {self._labels[node.site]}"
        try:
            results = self._flattened(node, guard) if self._must_flatten(node) else self._node(node)
        except TooDeepError:
            site = self._places[node.site]
            raise TraceError(
                f"{sites.label(site)}: this cannot be exported to ONNX: the loops and branches around it "
                f"nest deeper than the {MAX_DEPTH} levels that a runtime can read.{sites.quote(site)}\n"
                "Merge some of the nested loops into one."
            ) from None
        self._bind(node.results, results)

    def _height(self, node: listing.Node) -> int:
        """Return how many levels of regions a node holds."""
        if not node.regions:
            return 0
        if id(node) not in self._heights:
            inner = [self._height(each) for region in node.regions for each in region.nodes]
            self._heights[id(node)] = 1 + max(inner, default=0)
        return self._heights[id(node)]

    def _must_flatten(self, node: listing.Node) -> bool:
        return node.op == "cond" and self._height(node) > _MAX_NESTED_BRANCHES

    def _flattened(self, node: listing.Node, guard: Term | None) -> list[Term]:
        test, place = self._term(node.inputs[0]), self._writer.place
        guards = (test, ~test) if guard is None else (guard & test, guard & ~test)
        if_true = self._convert_guarded(node.regions[0], guards[0])
        if_false = self._convert_guarded(node.regions[1], guards[1])
        self._writer.place = place
        return self._writer.branch(guards[0], lambda: if_true, lambda: if_false)

    def _convert_guarded(self, region: listing.Region, guard: Term) -> list[Term]:
        """Like `convert`, but nothing runs unless `guard` holds, and the results then mean nothing."""
        piece: list[listing.Node] = []
        for node in region.nodes:
            if self._must_flatten(node):
                self._add_piece(piece, guard, _ids_read(region, without=piece))
                self._add(node, guard)
                piece = []
            else:
                piece.append(node)
        self._add_piece(piece, guard, {value.id for value in region.yields})
        return [self._term(value).with_dims([-1] * len(value.shape)) for value in region.yields]

    def _add_piece(self, nodes: Sequence[listing.Node], guard: Term, needed: Set[int]) -> None:
        results = [value for node in nodes for value in node.results if value.id in needed]

        def run() -> list[Term]:
            for node in nodes:
                self._add(node)
            return [self._term(value) for value in results]

        def skip() -> list[Term]:
            return [self._filler(value, [0] * len(value.shape)) for value in results]

        if nodes:
            self._bind(results, self._writer.branch(guard, run, skip))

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
        return self._filler(value, [max(size, 0) for size in value.shape]).with_dims(value.shape)

    def _filler(self, value: listing.Value, dims: Sequence[int]) -> Term:
        """Return something of a value's type, for a place where it is never read."""
        if value.is_list:
            return empty_list(self._writer, value.dtype)
        return zeros(self._writer.vector(dims), value.dtype).with_dims(dims)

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
        if node.op == "decode":
            return [writer.decoded(inputs[0], node.attrs)]
        results = CONVERTERS[node.op](*inputs, **({"attrs": node.attrs} if node.attrs else {}))
        return [results] if isinstance(results, Term) else list(results)


def _ids_read(region: listing.Region, without: Sequence[listing.Node]) -> set[int]:
    """Return the ids of the values that a region reads or yields, leaving out some of its nodes."""
    skipped = set(map(id, without))
    ids = {value.id for value in region.yields}
    pending = [node for node in region.nodes if id(node) not in skipped]
    while pending:
        node = pending.pop()
        ids.update(value.id for value in node.inputs)
        for inner in node.regions:
            ids.update(value.id for value in inner.yields)
            pending += inner.nodes
    return ids
