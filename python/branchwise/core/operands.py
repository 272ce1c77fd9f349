"""Turns what user code passes to NumPy into tensors, and adds run-time checks on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from branchwise import _engine
from branchwise._engine import Template, Value
from branchwise.base.dtypes import DTYPE_CODES, DType, RealArray
from branchwise.base.errors import TraceError
from branchwise.core import flags, numbers, sites
from branchwise.core.context import Trace, Unreachable, checked_dtype, current, refuse
from branchwise.core.numbers import Number
from branchwise.core.storage import Contents, Layout, Sharing, Storage
from branchwise.core.tensor import Tensor

ARRAYS = (Tensor, np.ndarray, _engine.VariableBase)


def constant(value: object, dtype: DTypeLike | None = None) -> Tensor:
    """Return a new tensor with these fixed contents: an array for an `ndarray`, else as `Tensor.of` does."""
    contents = np.asarray(value, dtype)
    if contents.ndim > _engine.MAX_RANK:
        raise too_many_axes(contents.ndim)
    trace = current()
    result = trace.constant(contents, checked_dtype(contents.dtype))
    if not isinstance(value, np.ndarray):
        return Tensor.of(result)
    if not contents.flags.c_contiguous:
        trace.layout = Layout.UNKNOWN
    return Tensor.array(result)


def too_many_axes(rank: int) -> Exception:
    return refuse(
        f"an array has {rank} axes, and the limit is {_engine.MAX_RANK}.", "Merge some with `reshape`."
    )


def input_array(
    trace: Trace, dtype: DType, dims: tuple[int, ...], name: str, *, read_only: bool = False
) -> tuple[int, Tensor]:
    """Add a graph input that is the caller's memory. Return its number, and the array."""
    if len(dims) > _engine.MAX_RANK:
        raise too_many_axes(len(dims))
    index, value = trace.parameter(dtype, dims or (1,), name)
    layout = Layout.C_IF_INPUTS_ARE if len(dims) > 1 else Layout.C
    storage = Storage(trace, Contents(value, Sharing.ALWAYS), layout, born=0)
    tensor = Tensor.over(trace, storage, zero_rank=not dims, read_only=read_only)
    tensor.born = 0
    return index, tensor


def lift(value: object) -> Any:
    """Return a real array or a `Variable` as a tensor that is read on every call, and all else unchanged."""
    if isinstance(value, (np.ndarray, _engine.VariableBase)):
        return current().lift(value)
    return value


def check(ok: object, kind: type[Exception], message: str | Callable[..., str], *values: object) -> None:
    """Raise `kind(message.format(*values))` unless `ok`: at once if that is known, else when it runs.

    `ok` is a bool: real, run-time, or a tensor of rank 0. `values` are tensors, numbers, tuples of them, or
    fixed objects. `message` may also be a function of them.
    """
    trace = current()
    if isinstance(ok, (Number, Tensor)):
        ok = ok.value
    outcome = flags.simplify(trace, ok) if isinstance(ok, Value) else bool(ok)
    if outcome is True:
        return
    complaint = Complaint(kind, message.format if isinstance(message, str) else message)
    inputs: list[Value] = []
    template = _template(values, inputs)
    if outcome is False and not inputs:
        error = complaint(*values)
        if isinstance(ok, Value):  # The enclosing branches decide it, which no example could show.
            trace.error_sites[id(error)] = (error, trace.site)
        raise error
    if kind is not TraceError and trace.check_as_branch(outcome, kind, complaint.message, values):
        return
    trace.hosts.append((complaint, template))
    trace.raised_types.append(kind)
    trace.stamp().check(flags.as_value(trace, outcome), len(trace.hosts) - 1, inputs)


def require(ok: object, problem: str) -> None:
    """Refuse, at the current line, the runs in which `ok` fails."""
    check(ok, TraceError, "{}: " + problem, sites.label(current().site))


def refuse_if_reached(message: str) -> NoReturn:
    """End the current path with a `TraceError` that waits until a call takes that path."""
    trace = current()
    trace.risks += 1  # A trace that knows more sizes may not need it.
    emit_refusal(trace, message, TraceError)
    raise Unreachable


def emit_refusal(trace: Trace, message: str, kind: type[TraceError]) -> None:
    trace.hosts.append((Complaint(kind, str), _template((message,), [])))
    trace.stamp().fail(len(trace.hosts) - 1, [])


def failure_message(failure: RealArray) -> str:
    """Return the text of the error that an attempt of an op caught."""
    return failure[1:].tobytes().decode(errors="replace")


class Complaint:
    def __init__(self, kind: type[Exception], message: Callable[..., str]) -> None:
        self.kind = kind
        self.message = message

    def __call__(self, *values: object) -> Exception:
        return self.kind(self.message(*values))


def _template(value: object, inputs: list[Value]) -> Template:
    if isinstance(value, tuple):
        return ("tuple", [_template(item, inputs) for item in value])
    if not isinstance(value, (Number, Tensor)):
        return ("static", value)
    inputs.append(value.value)
    if isinstance(value, Number):
        return ("number", len(inputs) - 1)
    return ("array" if value.ndim else "scalar", len(inputs) - 1)


def is_numeric(value: object) -> bool:
    """Whether this is a Python number or a NumPy scalar, real or not."""
    if type(value) is Tensor:
        return not value.ndim and not value.is_structured
    return numbers.is_number(value) or (isinstance(value, np.generic) and value.dtype in DTYPE_CODES)
