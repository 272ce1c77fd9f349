"""What a function's caller gets for a result that may be absent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from branchwise.base.errors import SignatureError
from branchwise.core import context, flags, operands, scalar_schemas, structures
from branchwise.core.context import Flag, refuse
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Mode, Run
from branchwise.core.symbolic import ABSENT, Choice, Mismatch, may_be_absent
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn
from branchwise.trace.flow import branches, filtering, leaves
from branchwise.trace.state.tracer import Tracer

POLICIES = ("pad", "omit", "error")


def apply_policy(trace: Tracer, policy: str, result: object) -> Any:
    if policy == "omit" or trace.stands_for_folding():
        return result
    return _Padder(trace, policy).pad(result, True, "result", 0)


class _Padder:
    def __init__(self, trace: Tracer, policy: str) -> None:
        self.trace = trace
        self.policy = policy
        self.filters = filtering.Filters(trace)

    def pad(self, value: object, present: Flag, name: str, depth: int) -> object:
        """Return `value` with one structure for every run. Where `present` fails, its tensors are empty."""
        trace = self.trace
        value = flags.narrow(trace, value)
        if type(value) is Mismatch:
            raise value.error()
        if type(value) is Choice:
            return self._pad_choice(value, present, name, depth)
        if isinstance(value, np.ndarray):
            value = operands.lift(value)
        if type(value) is Tensor or scalar_schemas.scalar_schema(value):
            return value if present is True else self._or_else(present, value, self._empty(value))
        is_own = isinstance(value, tuple) or trace.life_of(value) is not None
        is_kept = present is True and id(value) in trace.outside.origins
        parts = structures.take_apart(value) if is_own and not is_kept and depth < 200 else None
        if parts is None or parts[0].kind in ("text", "slice") or isinstance(value, (BaseException, StandIn)):
            return value if present is True or type(value) is Run else self._or_else(present, value, None)

        blueprint, items = parts
        is_filtered = (blueprint.is_sequence or blueprint.kind == "dict") and self.filters.decide(items)
        if present is not True and (is_filtered or Run in map(type, items)):
            empty = structures.put_together(blueprint._replace(keys=()), ())
            return self._or_else(present, value, context.own(trace, empty) if blueprint.is_mutable else empty)
        names = (structures.child_name(name, blueprint, at) for at in range(len(items)))
        pad = self._pad_if_kept if is_filtered else self.pad
        padded = [pad(item, present, child, depth + 1) for item, child in zip(items, names, strict=True)]
        if all(new is old for new, old in zip(padded, items, strict=True)):
            return value
        if blueprint.is_sequence:
            padded = [item for item in padded if item is not ABSENT]
        result = structures.put_together(blueprint, padded)
        if not blueprint.is_mutable:
            return result
        trace.note_read(trace.lives[id(value)][1])
        if is_filtered and (ranks := trace.key_ranks.get(id(value))):
            trace.key_ranks[id(result)] = ranks
        return context.own(trace, result)

    def _pad_if_kept(self, slot: object, present: Flag, name: str, depth: int) -> object:
        """Pad what a slot of a filtered container holds, and leave the slot out where it holds nothing."""
        slot = flags.narrow(self.trace, slot)
        if not may_be_absent(slot):
            return self.pad(slot, present, name, depth)
        item = leaves.present_part(slot)
        padded = self.pad(item, present, name, depth)
        if padded is item:
            return slot
        return branches.cond(self.trace, slot.flag_of(ABSENT), lambda: ABSENT, lambda: padded, Mode.EXACT)

    def _pad_choice(self, choice: Choice, present: Flag, name: str, depth: int) -> object:
        trace = self.trace
        real = [(flag, value) for flag, value in choice.options if value is not None and value is not ABSENT]
        if len(real) < len(choice.options):
            if self.policy == "error":
                raise refuse(
                    f"`{name}` may be absent, depending on a run-time test, and absent='error'.",
                    "Give it a value on every path, or use absent='pad' or absent='omit'.",
                    kind=SignatureError,
                )
            trace.padded.append(name)
            if not real:
                return None
            is_real = flags.any_of(trace, (flag for flag, _ in real))
            present = flags.both(trace, present, is_real)
        if len(real) == 1:
            return self.pad(real[0][1], present, name, depth)
        merged = self._merged(real)
        if type(merged) is not Choice:
            return self.pad(merged, present, name, depth)
        options = [(flag, self.pad(value, present, name, depth)) for flag, value in merged.options]
        return branches.select(trace, options, lambda value: value, Mode.EXACT)

    def _merged(self, options: Sequence[tuple[Flag, object]]) -> object:
        """Give a number or an empty list the type of the array beside it, and align containers."""
        trace = self.trace
        array = next((value for _, value in options if type(value) is Tensor and value.is_array), None)

        def adopt(value: object) -> object:
            scalar = scalar_schemas.narrowest_schema(value)
            if array is not None and scalar and scalar_schemas.adopts(scalar, Scalar(array.dtype, False)):
                sizes = [trace.constant(size if size >= 0 else 1) for size in array.dims]
                filling = leaves.scalar_leaf(trace, Scalar(array.dtype, False), value)
                return Tensor.array(trace.emit("full", (filling, *sizes)))
            if array is not None and array.ndim and type(value) is list and not trace.outside.contents(value):
                return self._empty(array)
            return value

        return branches.select(trace, options, adopt, Mode.LOOSE)

    def _empty(self, like: Any) -> Tensor:
        dims = like.dims if type(like) is Tensor else ()
        scalar = scalar_schemas.scalar_schema(like)
        dtype = scalar.dtype if scalar else like.dtype
        return operands.constant(np.zeros((0, *(max(size, 0) for size in dims[1:])), dtype))

    def _or_else(self, present: Flag, value: object, otherwise: object) -> object:
        if value is otherwise:
            return value
        return flags.choice(self.trace, [(present, value), (flags.negate(self.trace, present), otherwise)])
