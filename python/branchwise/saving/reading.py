"""A graph from its document. It is built op by op, so it is inferred and verified as a trace is."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise._engine import Guard, Pattern, Template, Value
from branchwise.base.dtypes import INT64, DType, RealArray
from branchwise.base.listing import is_draw
from branchwise.core import sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.jit.graph import Graph
from branchwise.jit.variable import Variable
from branchwise.numpy_api.common import foreign_loops
from branchwise.saving import arguments, constants, ufunc_names
from branchwise.saving.constants import DTYPES_BY_NAME
from branchwise.saving.container import Tensors
from branchwise.trace.boundary import nesting
from branchwise.trace.boundary.attempts import Traced

_NUMBER_TYPES = {"b": bool, "i": int, "f": float, "c": complex}
_DAMAGE = (ValueError, TypeError, LookupError, RuntimeError, ArithmeticError, AttributeError)


class LoadedGraph(Graph):
    """A graph from a file. Its records are tuples and dicts, since their classes stayed behind."""

    _records: arguments.Records

    def _run(self, given: dict[str, object], call: Callable[[Args, Kwargs], object]) -> Any:
        plain: dict[str, Any] = {
            name: ... for name, pattern in self._patterns.items() if pattern[0] == "test"
        }
        for name, value in given.items():
            plain[name] = arguments.as_plain(value, self._patterns.get(name, ("any",)), name, self._records)
        return super()._run(plain, call)

    def predict(self, x: object) -> Any:
        """Run a saved model on one batch."""
        return self(x)


def decode(document: object, tensors: Tensors, origin: str = "the pickle") -> Graph:
    """Undo `writing.encode` or `writing.encode_as_text`."""
    try:
        with nesting.room_to_recurse():
            return _Reader(json.loads(document) if isinstance(document, str) else document, tensors).whole()
    except _DAMAGE as error:
        raise ValueError(
            f"{origin} is damaged: its graph is not valid ({type(error).__name__}: {error})"
        ) from error


class _Reader:
    def __init__(self, document: Any, tensors: Tensors) -> None:
        self.document = document
        self.tensors = tensors
        self.builder = _engine.Builder()
        self.values: dict[int, Value] = {}
        self.symbols: dict[int, int] = {}  # The builder's, by the file's.
        self.leaves = {leaf[0]: leaf[1:] for leaf in document["leaves"]}

    def build_body(self) -> list[Value]:
        body = self.document["body"]
        for key, dtype, shape, _, name in body["parameters"]:
            self.define(
                key,
                shape,
                self.builder.parameter(DTYPES_BY_NAME[dtype], tuple(max(n, -1) for n in shape), name),
            )
        self.nodes(body)
        return list(map(self.value, body["yields"]))

    def whole(self) -> Graph:
        document = self.document
        program = self.builder.finish(self.build_body())
        positional, keywords = (
            {str(name): _pattern(pattern, str(name)) for name, pattern in document[kind]}
            for kind in ("positional", "keywords")
        )
        guards = self.captures()
        lines = [sites.at_line(*line) for line in document["lines"]]
        traced = Traced(
            program=program,
            arguments=("call", list(positional.values()), tuple(keywords), list(keywords.values())),
            guards=guards,
            guard_names=["a saved array"] * len(guards),
            result=_template(document["result"]),
            hosts=[
                (constants.decode_function(function), _template(made)) for function, made in document["hosts"]
            ],
            host_notes={},
            sites=lines,
            deferred_errors=[],
            always_raises=None,
            padded=list(map(str, document["padded"])),
            risks=0,
            can_unroll=False,
        )
        names = tuple(positional)
        graph = LoadedGraph(str(document["name"]), traced, names, _engine.Dispatcher(names)._normalize)
        graph._records = dict(document.get("records", {}))
        return graph

    def captures(self) -> list[Guard]:
        made: dict[str, Variable | RealArray] = {}
        guards: list[Guard] = []
        for position, kind, name in self.document["captures"]:
            if name not in made:
                array = np.require(self.tensors.pop(name), requirements=["C", "W", "O"])
                made[name] = Variable._taking(array) if kind == "variable" else array
            held = made[name]
            if kind == "number":
                guards.append(("value", held.item(), None, (kind, position, _NUMBER_TYPES[held.dtype.kind])))
            elif kind == "scalar":
                guards.append(("value", held[()], None, (kind, position, held.dtype)))
            else:
                guards.append(("value", held, None, (kind, position, held.dtype, held.shape)))
        return guards

    def define(self, key: int, saved_shape: list[int], value: Value) -> None:
        self.values[key] = value
        for saved, size in zip(saved_shape, value.shape, strict=True):
            if saved < -1:
                self.symbols.setdefault(saved, size)

    def shape(self, saved: list[int]) -> tuple[int, ...]:
        return tuple(size if size >= 0 else self.symbols.get(size, -1) for size in saved)

    def value(self, key: int) -> Value:
        if key in self.values:
            return self.values[key]
        name, shape, is_list, op, contents = self.leaves[key]
        builder, dtype = self.builder, DTYPES_BY_NAME[name]
        if is_list:
            return builder.empty_list(dtype, tuple(max(size, -1) for size in shape))
        if op == "placeholder":
            sizes = [builder.constant(max(size, 0), INT64) for size in shape]
            zeros: Value = builder.emit("broadcast", (builder.constant(0, dtype), *sizes))
            return zeros
        array = self.tensors[contents] if shape else np.frombuffer(bytes.fromhex(contents), dtype).reshape(())
        self.values[key] = builder.constant(array, dtype)
        return self.values[key]

    def is_placeholder(self, key: int) -> bool:
        return key in self.leaves and self.leaves[key][3] == "placeholder"

    def passed(self, keys: list[int]) -> list[Value | None]:
        return [None if self.is_placeholder(key) else self.value(key) for key in keys]

    def nodes(self, region: Any) -> None:
        builder = self.builder
        for op, line, keys, declared, attrs, regions in region["nodes"]:
            builder.site = range(len(self.document["lines"])).index(line)
            results: Value | Sequence[Value] | None = ()
            if op == "cond":
                results = self.cond(line, keys, *regions)
            elif op == "while":
                results = self.loop(line, keys, *regions)
            elif op == "function":
                results = self.function(line, keys, declared, *regions)
            elif op == "call":
                results = builder.call(attrs[0], self.passed(keys), self.types(declared))
            elif op == "check":
                builder.check(self.value(keys[0]), attrs[0], list(map(self.value, keys[1:])))
            elif op == "raise":
                builder.fail(attrs[0], list(map(self.value, keys)))
            elif op == "callback":
                builder.callback(attrs[0], list(map(self.value, keys)), ())
            elif is_draw(op):  # No graph that has one is saved.
                raise KeyError(op)
            elif op in foreign_loops.OPS:
                results = builder.emit(op, list(map(self.value, keys)), [ufunc_names.decode(*attrs)])
            else:
                results = builder.emit(op, list(map(self.value, keys)), list(map(constants.decode, attrs)))
            results = (results,) if isinstance(results, Value) else results or ()
            for (key, _, shape, _), result in zip(declared, results, strict=True):
                self.define(key, shape, result)

    def cond(self, line: int, keys: list[int], if_true: Any, if_false: Any) -> Sequence[Value]:
        builder, sides = self.builder, []
        for saved, other in ((if_true, if_false), (if_false, if_true)):
            region = builder.new_region()
            builder.enter(region)
            self.nodes(saved)
            # A placeholder takes its type from the other side, unless that is one too.
            pairs = zip(saved["yields"], other["yields"], strict=True)
            yields = [
                None if self.is_placeholder(a) and not self.is_placeholder(b) else self.value(a)
                for a, b in pairs
            ]
            builder.leave()
            sides.append((region, yields))
        builder.site = line
        return builder.cond(self.value(keys[0]), *sides[0], *sides[1])

    def loop(self, line: int, keys: list[int], saved: Any) -> Sequence[Value]:
        builder = self.builder
        first_test, initial = self.value(keys[0]), self.passed(keys[1:])
        region = self.enter_body(saved)
        next_test, following = self.value(saved["yields"][0]), self.passed(saved["yields"][1:])
        builder.leave()
        builder.site = line
        return builder.loop(region, first_test, initial, next_test, following)

    def function(self, line: int, keys: list[int], declared: list[Any], saved: Any) -> Sequence[Value]:
        builder = self.builder
        arguments, types = self.passed(keys), self.types(declared)
        region = self.enter_body(saved)
        returned = self.passed(saved["yields"])
        builder.leave()
        builder.site = line
        return builder.function(region, arguments, types, returned)

    def types(self, declared: list[Any]) -> list[tuple[DType, tuple[int, ...], bool]]:
        return [
            (DTYPES_BY_NAME[dtype], self.shape(shape), is_list) for _, dtype, shape, is_list, *_ in declared
        ]

    def enter_body(self, saved: Any) -> _engine.Region:
        """Build a region that has parameters, and stay in it."""
        region = self.builder.new_region()
        self.builder.enter(region)
        for parameter, leaf in zip(saved["parameters"], self.types(saved["parameters"]), strict=True):
            self.define(parameter[0], parameter[2], self.builder.carried(*leaf))
        self.nodes(saved)
        return region


def _pattern(data: list[Any], name: str) -> Pattern:
    kind, *fields = data
    if kind == "keep":
        return kind, fields[0], _pattern(fields[1], name)
    if kind in ("sequence", "dict"):
        head = list(map(constants.decode, fields[:-1]))
        keys = head[1] if kind == "dict" else range(len(fields[-1]))
        children = [_pattern(child, f"{name}[{key!r}]") for key, child in zip(keys, fields[-1], strict=True)]
        return (kind, *head, children)
    if kind == "any":
        return "test", arguments.FixedObject(name, *fields)
    if kind not in ("array", "scalar", "number", "variable", "feed", "static", "missing"):
        raise KeyError(kind)
    return (kind, *map(constants.decode, fields))


def _template(data: list[Any]) -> Template:
    kind, *fields = data
    if kind in ("tuple", "list"):
        return kind, list(map(_template, fields[0]))
    if kind in ("dict", "call"):
        head = constants.decode(fields[0]) if kind == "dict" else constants.decode_function(fields[0])
        return kind, head, list(map(_template, fields[1]))
    if kind == "choice":
        return kind, [(flag, _template(option)) for flag, option in fields[0]]
    if kind in ("items", "once", "handled"):
        return kind, fields[0], _template(fields[1])
    return (kind, *map(constants.decode, fields))
