"""A graph as a JSON document and tensors."""

from __future__ import annotations

import json

import numpy as np

from branchwise._engine import Pattern, Template
from branchwise.base import locations, records
from branchwise.base.dtypes import RealArray
from branchwise.base.errors import TraceError
from branchwise.base.listing import Node, Region, Value, is_draw, is_store
from branchwise.core import sites
from branchwise.jit import captures, pruning
from branchwise.jit.graph import Graph
from branchwise.jit.variable import Variable
from branchwise.numpy_api.common import foreign_loops
from branchwise.saving import arguments, constants, fingerprints, ufunc_names
from branchwise.saving.constants import Json, UnsavableError
from branchwise.saving.container import Tensors
from branchwise.trace.boundary import nesting
from branchwise.trace.flow import raising

_HOST_OPS = ("raise", "check", "callback")
_FIX = "Return the value and do that step outside the function; keep state in a `bw.Variable`."


def encode(graph: Graph) -> tuple[dict[str, Json], Tensors]:
    """Return what `reading.decode` takes, or refuse a graph that needs Python code."""
    with nesting.room_to_recurse():
        return _Writer(graph).whole()


def encode_as_text(graph: Graph) -> tuple[str, Tensors]:
    """Return the document as JSON, since `pickle` and `deepcopy` would recurse into its regions."""
    document, tensors = encode(graph)
    with nesting.room_to_recurse():
        return json.dumps(document, separators=(",", ":")), tensors


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.traced = graph._traced
        self.tensors: Tensors = {}
        self.leaves: dict[int, Json] = {}
        self.hosts: list[Json] = []
        self.records: arguments.Records = dict(getattr(graph, "_records", {}))
        self.lines: dict[tuple[str, int, str], int] = {}

    def whole(self) -> tuple[dict[str, Json], Tensors]:
        graph, traced = self.graph, self.traced
        self.line(0)
        body = pruning.body_of(traced)
        if draw := next((node for node in body.walk() if is_draw(node.op)), None):
            raise self.refusal(draw.site, "a draw from a random generator", "Pass the random numbers in.")
        _, positional, keywords, named = traced.arguments
        skipped = len(graph._bound)
        if any(pattern[0] != "static" for pattern in positional[:skipped]):
            raise self.refusal(
                0, "a method of a dataclass, whose fields are inputs", "Trace a plain function."
            )
        try:
            result = self.template(traced.result)
        except UnsavableError as error:
            raise self.refusal(
                0, f"{error} in the result", "Return arrays, numbers, strings and nests."
            ) from None
        document: dict[str, Json] = {
            "name": graph._name,
            "positional": [
                [name, self.pattern(p, name)]
                for name, p in zip(graph._slot_names[skipped:], positional[skipped:], strict=True)
            ],
            "keywords": [[name, self.pattern(p, name)] for name, p in zip(keywords, named, strict=True)],
            "records": self.records,
            "captures": self.captures(body),
            "body": self.region(body),
            "leaves": list(self.leaves.values()),
            "hosts": self.hosts,
            "result": result,
            "padded": traced.padded,
            "lines": list(self.lines),
        }
        return document, self.tensors

    def refusal(self, site: int, what: str, fix: str) -> TraceError:
        place = self.traced.sites[site]
        return TraceError(
            f"{sites.label(place)}: a saved graph cannot hold {what}.{sites.quote(place)}\n{fix}"
        )

    def line(self, index: int) -> int:
        site = sites.users_site(self.traced.sites[index])
        place = locations.short_name(site[0].co_filename), sites.line_of(site), site[0].co_name
        return self.lines.setdefault(place, len(self.lines))

    def tensor(self, array: RealArray) -> str:
        name = str(len(self.tensors))
        self.tensors[name] = array
        return name

    def captures(self, body: Region) -> list[Json]:
        names: dict[int, str] = {}
        rows: list[Json] = []
        captured = captures.current_values(self.traced, self.graph._name)
        for position, (kind, value) in captured.items():
            if id(value) not in names:
                names[id(value)] = self.tensor(np.asarray(value))
            rows.append([position, "variable" if isinstance(value, Variable) else kind, names[id(value)]])
        store = next((node for node in body.walk() if is_store(node.op)), None)
        arrays = [self.tensors[name] for name in names.values()]
        if store and any(np.may_share_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at]):
            raise self.refusal(
                store.site, "a write beside captured arrays that overlap", "Capture their base."
            )
        return rows

    def region(self, region: Region) -> dict[str, Json]:
        return {
            "parameters": [[*self.declared(value), value.detail] for value in region.parameters],
            "nodes": [self.node(node) for node in region.nodes],  # `map` would recurse in C.
            "yields": list(map(self.used, region.yields)),
        }

    def declared(self, value: Value) -> list[Json]:
        return [value.id, value.dtype.name, list(value.shape), value.is_list]

    def used(self, value: Value) -> int:
        if value.id not in self.leaves and value.op in ("constant", "placeholder", "empty_list"):
            contents = value.detail
            if contents is not None:
                contents = self.tensor(contents) if value.shape else contents.tobytes().hex()
            self.leaves[value.id] = [*self.declared(value), value.op, contents]
        return value.id

    def node(self, node: Node) -> list[Json]:
        attrs = node.attrs
        if any(cleanup.misses_ops for cleanup in raising.cleanups_of(self.traced.sites[node.site].cleanup)):
            raise self.refusal(node.site, "an op whose error this block may miss", "Make the block shorter.")
        if node.op in _HOST_OPS:
            function, template = self.traced.hosts[attrs[0]]
            try:
                self.hosts.append([constants.encode_function(function), self.template(template)])
            except UnsavableError as error:
                note = self.traced.host_notes.get(attrs[0])
                what = error if node.op != "callback" else f"a host call ({note})" if note else "a callback"
                raise self.refusal(node.site, str(what), _FIX) from None
            attrs = [len(self.hosts) - 1]
        if node.op in foreign_loops.OPS:
            try:
                attrs = ufunc_names.encode(attrs[0])
            except UnsavableError as error:
                raise self.refusal(node.site, str(error), "Pass its result in as an argument.") from None
        inputs, results = list(map(self.used, node.inputs)), list(map(self.declared, node.results))
        return [
            node.op,
            self.line(node.site),
            inputs,
            results,
            list(map(constants.encode, attrs)),
            [self.region(region) for region in node.regions],
        ]

    def pattern(self, pattern: Pattern, name: str) -> list[Json]:
        """Encode an argument's pattern. A record becomes a tuple or a dict, other objects a fingerprint."""
        kind, *fields = pattern
        if kind == "keep":
            return [kind, fields[0], self.pattern(fields[1], name)]
        if kind == "constants":
            each = [
                ("constants", tuple, item) if type(item) is tuple else ("static", item) for item in fields[1]
            ]
            return self.pattern(("sequence", fields[0], each), name)
        if kind == "fields" and issubclass(fields[0], Variable):
            what = f"the argument `{name}`, a Variable that is stored as bfloat16 or int8"
            raise self.refusal(0, what, "Capture it, and it is saved with the graph.")
        if kind == "fields" or (kind == "sequence" and fields[0] not in (tuple, list)):
            self.records[name] = arguments.record_name(fields[0])
        if kind == "sequence":
            children = [self.pattern(child, f"{name}[{at}]") for at, child in enumerate(fields[1])]
            return [kind, constants.encode(list if fields[0] is list else tuple), children]
        if kind in ("dict", "fields"):
            items = dict(zip(fields[1], fields[2], strict=True))
            if kind == "fields":
                items.pop("__dict__", None)
            try:
                keys = constants.encode(tuple(items))
            except UnsavableError as error:
                raise self.refusal(0, f"{error} as a key of `{name}`", "Use strings or numbers.") from None
            children = [self.pattern(child, f"{name}[{key!r}]") for key, child in items.items()]
            return ["dict", constants.encode(dict), keys, children]
        if kind == "test":  # Of a loaded graph.
            return ["any", fields[0].description, fields[0].fingerprint]
        if kind == "instance":
            return ["any", fields[0].__name__, None]
        if kind == "foreign" and records.is_feed(fields[4]):
            raise self.refusal(0, f"the structured argument `{name}`", "Pass each field as an array.")
        if kind == "foreign":
            kind, fields = "array", [fields[0], fields[2], fields[3]]
        try:
            return [kind, *map(constants.encode, fields)]
        except UnsavableError:
            return ["any", type(fields[0]).__name__, fingerprints.of(fields[0])]

    def template(self, template: Template) -> list[Json]:
        kind, *fields = template
        if kind == "objects":
            raise UnsavableError("an object that is shared with Python")
        if kind in ("tuple", "list"):
            return [kind, list(map(self.template, fields[0]))]
        if kind in ("dict", "call"):
            head = (
                constants.encode(tuple(fields[0])) if kind == "dict" else constants.encode_function(fields[0])
            )
            return [kind, head, list(map(self.template, fields[1]))]
        if kind == "choice":
            return [kind, [[flag, self.template(option)] for flag, option in fields[0]]]
        if kind in ("items", "once", "handled"):
            return [kind, fields[0], self.template(fields[1])]
        return [kind, *map(constants.encode, fields)]
