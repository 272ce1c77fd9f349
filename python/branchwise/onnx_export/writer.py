"""Builds ONNX nodes, subgraphs and checks."""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from branchwise.base.compact import Compact
from branchwise.base.dtypes import FACTS, DType
from branchwise.base.errors import TraceError

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
Operand: TypeAlias = "Term | float"
# Protobuf reads messages that nest 100 deep. A subgraph takes three levels, and its declarations six more.
MAX_DEPTH = 31


class TooDeepError(Exception):
    """Subgraphs nest deeper than a runtime could read."""


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """An ONNX value: a tensor, or a sequence of them.

    `dims` is set for constants and for the graph's own values, and is negative for a run-time size.
    """

    writer: Writer
    name: str
    dtype: DType
    dims: tuple[int, ...] | None = None
    is_list: bool = False
    known: Any = None  # The value of a constant scalar.

    @property
    def shape(self) -> tuple[int, ...]:
        assert self.dims is not None
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def with_dims(self, dims: Sequence[int]) -> Term:
        return dataclasses.replace(self, dims=tuple(dims))

    def like(self, other: Operand) -> Term:
        """Make a number a constant of this dtype."""
        return other if isinstance(other, Term) else self.writer.constant(other, self.dtype)

    def apply(self, op: str, *others: Term, dtype: DTypeLike | None = None, **attrs: object) -> Term:
        """Add a node with this as its first input, and by default with this dtype."""
        return self.writer.node(op, [self, *others], self.dtype if dtype is None else dtype, **attrs)

    def cast(self, dtype: DTypeLike) -> Term:
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=element_type(dtype))

    def _binary(
        self, op: str, fold: Callable[[Any, Any], Any], other: Operand, dtype: DTypeLike | None = None
    ) -> Term:
        other = self.like(other)
        if self.known is None or other.known is None:
            return self.apply(op, other, dtype=dtype)
        with np.errstate(all="ignore"):
            return self.writer.constant(fold(self.known, other.known))

    def __add__(self, other: Operand) -> Term:
        return self._binary("Add", operator.add, other)

    def __sub__(self, other: Operand) -> Term:
        return self._binary("Sub", operator.sub, other)

    def __mul__(self, other: Operand) -> Term:
        return self._binary("Mul", operator.mul, other)

    def __truediv__(self, other: Operand) -> Term:
        """Integers are truncated."""
        return self.apply("Div", self.like(other))

    def __lt__(self, other: Operand) -> Term:
        return self._binary("Less", operator.lt, other, BOOL)

    def __le__(self, other: Operand) -> Term:
        return self._binary("LessOrEqual", operator.le, other, BOOL)

    def __gt__(self, other: Operand) -> Term:
        return self._binary("Greater", operator.gt, other, BOOL)

    def __ge__(self, other: Operand) -> Term:
        return self._binary("GreaterOrEqual", operator.ge, other, BOOL)

    def equals(self, other: Operand) -> Term:
        return self._binary("Equal", operator.eq, other, BOOL)

    def __and__(self, other: Term) -> Term:
        return self._binary("And" if self.dtype == BOOL else "BitwiseAnd", operator.and_, other)

    def __or__(self, other: Term) -> Term:
        return self._binary("Or" if self.dtype == BOOL else "BitwiseOr", operator.or_, other)

    def __xor__(self, other: Term) -> Term:
        return self._binary("Xor" if self.dtype == BOOL else "BitwiseXor", operator.xor, other)

    def __invert__(self) -> Term:
        if self.known is not None:
            return self.writer.constant(~self.known)
        return self.apply("Not" if self.dtype == BOOL else "BitwiseNot")

    def __neg__(self) -> Term:
        return self.like(0) - self if self.dtype.kind == "u" else self.apply("Neg")

    def __abs__(self) -> Term:
        return self if self.dtype.kind in "bu" else self.apply("Abs")

    def declaration(self) -> onnx.ValueInfoProto:
        """Run-time sizes get no names, since onnxruntime would reuse buffers on the strength of them."""
        if self.is_list:
            return helper.make_tensor_sequence_value_info(self.name, element_type(self.dtype), None)
        shape = None if self.dims is None else [size if size >= 0 else None for size in self.dims]
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), shape)


def element_type(dtype: DTypeLike) -> int:
    return int(getattr(onnx.TensorProto, FACTS[np.dtype(dtype)].onnx))


class _Block(NamedTuple):
    nodes: list[onnx.NodeProto]
    results: list[Term]
    token: Term | None


class Writer:
    """Collects the nodes of one model.

    ONNX has no exceptions. A check is a `Gather` whose index is out of range when it fails. Its result, zero,
    is the *token*, which the next check, every loop and the outputs depend on, so none can be pruned. The
    first token is a random number rounded down to zero, so that no check is folded when the model is loaded.
    """

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.place = ""  # The op and line being converted. Nodes are named after it.
        self.token: Term | None = None
        self.depth = 0  # How many subgraphs enclose the next node.
        self._numbers = itertools.count()
        self._decoded: dict[str, Term] = {}
        self._small_constants: dict[tuple[object, ...], Term] = {}

    def fresh(self, dtype: DTypeLike, dims: tuple[int, ...] | None = None, is_list: bool = False) -> Term:
        return Term(self, f"/{next(self._numbers)}", np.dtype(dtype), dims, is_list)

    def fresh_like(self, term: Term) -> Term:
        return self.fresh(term.dtype, term.dims, term.is_list)

    def constant(self, value: object, dtype: DTypeLike | None = None) -> Term:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 16 else None
        if key in self._small_constants:
            return self._small_constants[key]
        term = self.fresh(array.dtype, array.shape)
        self.initializers.append(numpy_helper.from_array(array, term.name))
        if array.ndim == 0:
            term = dataclasses.replace(term, known=array[()])
        if key is not None:
            self._small_constants[key] = term
        return term

    def decoded(self, codes: Term, form: Sequence[int]) -> Term:
        """Return the float32 constant that a captured Variable's codes stand for."""
        if codes.name not in self._decoded:
            stored = next((tensor for tensor in self.initializers if tensor.name == codes.name), None)
            if stored is None:
                raise TraceError(
                    f"{self.place}: a Variable that is stored as bfloat16 or int8 cannot be an input of an "
                    "ONNX model.\nCapture it, or pass its `.numpy()`."
                )
            values = Compact(tuple(form), numpy_helper.to_array(stored).copy()).decoded()
            self._decoded[codes.name] = self.constant(values)
        return self._decoded[codes.name]

    def integer(self, value: Term | int) -> Term:
        return value if isinstance(value, Term) else self.constant(value, INT64)

    def vector(self, items: Sequence[Term | int]) -> Term:
        """Join int64 scalars."""
        terms = [self.integer(item) for item in items]
        if all(term.known is not None for term in terms):
            return self.constant([term.known for term in terms], INT64)
        parts = [
            term.apply("Unsqueeze", self.vector([0])) if term.known is None else self.vector([term])
            for term in terms
        ]
        return self.node("Concat", parts, INT64, axis=0)

    def emit(self, op: str, inputs: Sequence[Term | None], outputs: Sequence[Term], **attrs: Any) -> None:
        names = [term.name if term else "" for term in inputs]
        label = f"{self.place} {outputs[0].name}"
        self.nodes.append(helper.make_node(op, names, [term.name for term in outputs], label, **attrs))

    def node(self, op: str, inputs: Sequence[Term], dtype: DTypeLike, **attrs: object) -> Term:
        makes_list = op in ("SequenceEmpty", "SequenceConstruct", "SequenceInsert", "SequenceErase")
        result = self.fresh(dtype, is_list=makes_list)
        self.emit(op, inputs, [result], **attrs)
        return result

    def require(self, ok: Term) -> None:
        """Make the run fail unless the bool scalar `ok` holds."""
        if ok.known:
            return
        if self.token is None:
            self.token = self.node("RandomUniform", [], np.float32, shape=[1], high=0.5)
            self.token = self.token.cast(INT64).apply("Squeeze")
        self.token = self.vector([0]).apply("Gather", self.token + (~ok).cast(INT64))

    def _after_checks(self, test: Term) -> Term:
        return test if self.token is None else test & self.token.equals(0)

    def checked(self, terms: Sequence[Term]) -> list[Term]:
        """Return values that cannot be computed without the checks made so far."""
        if self.token is None:
            return list(terms)
        results = self.branch(self.token.equals(0), lambda: terms, lambda: terms)
        return [result.with_dims(term.shape) for result, term in zip(results, terms, strict=True)]

    def _record(self, build: Callable[[], Sequence[Term]]) -> _Block:
        if self.depth == MAX_DEPTH:
            raise TooDeepError
        outer = self.nodes, self.token, self.place, self.depth
        self.nodes, self.depth = [], self.depth + 1
        results = list(build())
        block = _Block(self.nodes, results, self.token)
        self.nodes, self.token, self.place, self.depth = outer
        return block

    def _subgraph(
        self, inputs: Sequence[Term], nodes: list[onnx.NodeProto], results: Sequence[Term]
    ) -> onnx.GraphProto:
        # A subgraph may not return an outer value, or one value twice.
        outputs = [self.fresh_like(result) for result in results]
        copies = [
            helper.make_node("Identity", [result.name], [output.name])
            for result, output in zip(results, outputs, strict=True)
        ]
        return helper.make_graph(
            [*nodes, *copies],
            outputs[0].name,
            [term.declaration() for term in inputs],
            [term.declaration() for term in outputs],
        )

    def branch(
        self, test: Term, if_true: Callable[[], Sequence[Term]], if_false: Callable[[], Sequence[Term]]
    ) -> list[Term]:
        """Add an `If`."""
        if test.known is not None:
            return list(if_true() if test.known else if_false())
        sides = [self._record(if_true), self._record(if_false)]
        results = [self.fresh(term.dtype, is_list=term.is_list) for term in sides[0].results]
        outputs = list(results)
        if not results or any(side.token is not self.token for side in sides):
            self.token = self.fresh(INT64)
            outputs.append(self.token)
            for side in sides:
                side.results.append(side.token or self.integer(0))
        first, second = (self._subgraph([], side.nodes, side.results) for side in sides)
        self.emit("If", [test], outputs, then_branch=first, else_branch=second)
        return results

    def choose(self, test: Term, if_true: Callable[[], Term], if_false: Callable[[], Term]) -> Term:
        """Add an `If` with one result."""
        return self.branch(test, lambda: [if_true()], lambda: [if_false()])[0]

    def loop(
        self,
        test: Term,
        initial: Sequence[Term],
        body: Callable[..., Sequence[Term]],
        trips: Term | None = None,
    ) -> list[Term]:
        """Add a `Loop`, whose carried values have the `dims` of `initial` on every trip.

        `body(trip, *carried)` returns the next test, the next values, and then any values to stack.
        """
        trip, running, token = self.fresh(INT64, ()), self.fresh(BOOL, ()), self.fresh(INT64, ())
        carried = [self.fresh_like(term) for term in initial]

        def build() -> list[Term]:
            self.token = token
            again, *following = body(trip, *carried)
            return [again if self.token is token else self._after_checks(again), self.token, *following]

        block = self._record(build)
        graph = self._subgraph([trip, running, token, *carried], block.nodes, block.results)
        inputs = [trips, self._after_checks(test), self.token or self.integer(0), *initial]
        last_token, *results = (self.fresh(term.dtype, is_list=term.is_list) for term in block.results[1:])
        self.emit("Loop", inputs, [last_token, *results], body=graph)
        if block.token is not token:
            self.token = last_token
        return results

    def repeat(self, trips: Term, initial: Sequence[Term], body: Callable[..., Sequence[Term]]) -> list[Term]:
        """Like `loop`, for a number of trips. `body` returns no test."""
        always = self.constant(True)
        return self.loop(always, initial, lambda *terms: [always, *body(*terms)], trips)
