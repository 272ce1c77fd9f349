"""Describes a key to the ops of hash tables, as `csrc/ops/containers/keys.h` defines."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import numbers as abstract_numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import FLOAT64, INT64, DType
from branchwise.core import operands, structures
from branchwise.core.context import plainly, refuse
from branchwise.core.hints import Retry
from branchwise.core.numbers import INT64_RANGE, Number
from branchwise.core.schemas import Run
from branchwise.core.symbolic import ABSENT, UNDECIDED, Symbolic, needs_value
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn
from branchwise.trace.flow import branches
from branchwise.trace.state import purity
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import words

_MOST_NUMBERS = 255
_MOST_DEPTH = 32
_UINT64 = np.dtype(np.uint64)
_CODES = {INT64: -1, _UINT64: -2, FLOAT64: -3}
_COMPLEX, _CONSTANT = -4, -5


class Key:
    """The inputs and the attributes of one key."""

    def __init__(self, trace: Tracer, key: object, hashing: Callable[[list[Any]], object]) -> None:
        self.trace = trace
        self.hashing = hashing  # Raises the container's own `TypeError` for what cannot be hashed.
        self.inputs: list[Value] = []
        self.has_pythons_hash = True
        self._codes: list[int] = []
        self._number_count = 0
        shape = self._add(key, 0)
        if len(self.inputs) > _MOST_NUMBERS:
            raise refuse(f"this key has more than {_MOST_NUMBERS} numbers.", "Pack them into fewer.")
        signature = trace.key_signatures.setdefault(shape, len(trace.key_signatures))
        self.attributes = [signature, self._number_count, *self._codes]

    def _add(self, part: Any, depth: int) -> Any:
        """Return all of a part but its numbers."""
        if depth >= _MOST_DEPTH:
            raise refuse(f"this key is nested more than {_MOST_DEPTH} deep.", "Use a flatter one.")
        if values := self._as_number(part):
            self._codes.append(_CODES[values[0].dtype] if len(values) == 1 else _COMPLEX)
            self.inputs += values
            self._number_count += 1
            return "number"
        fields = _fields_of(self.trace, part)
        if fields is not None:
            self._codes.append(len(fields))
            kind = tuple if isinstance(part, tuple) else type(part)
            return (kind, *(self._add(field, depth + 1) for field in fields))
        hints = self.trace.hints
        if not words.is_word(part):
            self._require_constant(part)
        elif self.hashing is set and not hints.numbers_strings:
            hints.numbers_strings = True
            raise Retry
        # A number can stand for a string, but has another hash. Only a set's order depends on that.
        if (isinstance(part, str) or words.is_word(part)) and (
            self.hashing is not set or hints.numbers_strings
        ):
            self.has_pythons_hash = False
            self._add(words.number_of(self.trace, part), depth)
            return "string"
        self._codes += [_CONSTANT, hash(part)]
        return "constant", part

    def _as_number(self, part: Any) -> list[Value]:
        """Return the input for a number, or the two for a complex one. Any other part has none."""
        trace = self.trace
        if type(part) is Number or (type(part) is Tensor and not part.is_array):
            if part.dtype.kind == "c":
                return [trace.cast(trace.emit(op, (part.value,)), FLOAT64) for op in ("real", "imag")]
            return [trace.cast(part.value, widest(part.dtype))]
        if not isinstance(part, (abstract_numbers.Number, np.bool_)):
            return []
        if isinstance(part, np.uint64):
            return [trace.constant(part, _UINT64)]
        part = part.item() if isinstance(part, np.generic) else part
        if isinstance(part, complex):
            return [trace.constant(part.real, FLOAT64), trace.constant(part.imag, FLOAT64)]
        with contextlib.suppress(ArithmeticError, ValueError):
            if not isinstance(part, float) and (whole := int(part)) == part and -(2**63) <= whole < 2**64:
                return [trace.constant(whole, INT64 if whole in INT64_RANGE else _UINT64)]
        with contextlib.suppress(ArithmeticError, ValueError):
            if isinstance(part, float) or float(part) == part:
                return [trace.constant(float(part), FLOAT64)]
        return []

    def _require_constant(self, part: object) -> None:
        trace, kind = self.trace, type(part)
        if kind is Tensor or isinstance(part, StandIn):
            plainly(self.hashing, [part.example() if isinstance(part, StandIn) else np.zeros(1)])
            raise refuse(
                "a frozenset whose items are known only at run time cannot be a key.",
                "Use a sorted tuple of a fixed length, or an integer with a bit for each item.",
            )
        if isinstance(part, Symbolic):
            raise needs_value(part.description, "a key")
        plainly(self.hashing, [part])
        if isinstance(part, enum.Enum):
            return
        if any(purity.is_converted(structures.read("class", kind, name)) for name in ("__eq__", "__hash__")):
            raise refuse(
                f"{structures.kind_of(part)} compares in its own way, so it cannot be a key of a dict or a "
                "set that changes at run time.",
                "Use a tuple of its fields.",
            )
        life = trace.life_of(part)
        is_own = life is not None and kind.__hash__ is object.__hash__
        if (
            life
            and is_own
            and (life in trace.aliasing.sources or life.born > min(trace.loop_starts or [life.born]))
        ):
            raise needs_value("which object this is", "a key")


def widest(dtype: DType) -> DType:
    """Return the dtype in which a table takes a number."""
    return FLOAT64 if dtype.kind == "f" else _UINT64 if dtype == _UINT64 else INT64


def _fields_of(trace: Tracer, part: Any) -> tuple[object, ...] | None:
    """Return the items of a tuple, or of a dataclass that compares and hashes as one."""
    kind: Any = type(part)
    if isinstance(part, tuple) and kind.__eq__ is tuple.__eq__ and kind.__hash__ is tuple.__hash__:
        return structures.stored_items(part)  # type: ignore[no-any-return]
    if not structures.is_dataclass_instance(part) or kind.__hash__ in (None, object.__hash__):
        return None
    fields = dataclasses.fields(part)
    is_generated = not purity.has_source(kind.__eq__) and not purity.has_source(kind.__hash__)
    if not is_generated or any(field.hash not in (None, field.compare) for field in fields):
        return None
    return tuple(trace.get_attribute(part, field.name) for field in fields if field.compare)


def decided(trace: Tracer, key: object, action: Callable[[object], object]) -> Any:
    """Return `action(key)`, traced for each shape that the key may have."""
    key = operands.lift(key)
    if type(key) in UNDECIDED:
        return branches.split(trace, key, lambda option: decided(trace, option, action))
    if type(key) is Run:
        raise needs_value("the length of this tuple", "a key")
    if not isinstance(key, tuple) or not _is_undecided(key):
        return action(key)

    def from_position(done: tuple[object, ...], position: int) -> object:
        if position == len(key):
            return action(done)
        return decided(
            trace,
            key[position],
            lambda part: from_position(done if part is ABSENT else (*done, part), position + 1),
        )

    return from_position((), 0)


def _is_undecided(key: tuple[object, ...]) -> bool:
    return any(
        type(part) in (*UNDECIDED, Run) or (isinstance(part, tuple) and _is_undecided(part)) for part in key
    )
