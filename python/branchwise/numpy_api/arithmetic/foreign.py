"""Calls of the ufuncs and gufuncs that have no rule: other libraries', and a few of NumPy's."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import DType
from branchwise.core.context import current
from branchwise.core.storage import Sharing
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic import fourier, ufuncs
from branchwise.numpy_api.arrays import creation, shapes
from branchwise.numpy_api.common import as_tensor, cast, convert, foreign_loops, unsupported
from branchwise.numpy_api.common.parameters import Size
from branchwise.numpy_api.common.registry import Rule

Core = tuple[str, ...]  # The names of an operand's core dimensions.


def has_numeric_loops(function: object) -> bool:
    """Whether this is a ufunc, and not one for objects alone, as `np.frompyfunc` makes."""
    return isinstance(function, np.ufunc) and any("O" not in types for types in function.types)


def rule_for(function: Any) -> Rule | None:
    """Return the rule for any ufunc with numeric loops, or for its `outer`."""
    if has_numeric_loops(function):
        return functools.partial(call, function)
    owner: Any = getattr(function, "__self__", None)
    if has_numeric_loops(owner) and function.__name__ == "outer" and owner.nin == 2 and not owner.signature:
        return functools.partial(ufuncs.outer, owner)
    return None


def call(ufunc: np.ufunc, /, *args: object, **kwargs: object) -> Tensor | tuple[Tensor, ...]:
    """Return `ufunc(*args, **kwargs)`."""
    if ufunc.signature:
        return _call_gufunc(ufunc, *args, **kwargs)
    if kwargs.get("where", True) is not True and not foreign_loops.home_of(ufunc):
        # The loop would also run on the elements that are left out, and might raise there.
        raise unsupported(f"the argument `where` of `{ufunc.__name__}`", "Index the arguments with the mask.")
    return ufuncs.rule(ufunc, *args, **kwargs)


def _call_gufunc(ufunc: np.ufunc, /, *args: object, **kwargs: object) -> Tensor | tuple[Tensor, ...]:
    cores = _cores_of(ufunc)
    outputs = ufuncs.take_outputs(ufunc, args, kwargs)
    axes = _take_axes(ufunc, cores, kwargs)
    dtype, casting = ufuncs.take_loop_options(ufunc, kwargs)
    items = [convert.as_operand(item) for item in args[: ufunc.nin]]
    wanted = tuple(None if out is None else out.dtype for out in outputs)
    loop = ufuncs.resolve(ufunc, tuple(map(ufuncs.kind_of, items)), wanted, dtype, casting)
    whole = outputs[0]
    if (spectrum := fourier.transform(ufunc, items, whole, axes, loop)) is not None and whole is not None:
        return _replace_contents(whole, cast(Tensor.of(spectrum), whole.dtype).value)

    given = [*map(as_tensor, items, loop), *outputs]
    operands = [
        None if tensor is None else _with_core_last(ufunc, tensor, core, own)
        for tensor, core, own in zip(given, cores, axes, strict=True)
    ]
    complete = _with_initial_outputs(ufunc, operands, cores, loop)
    values = foreign_loops.emit(
        ufunc, [cast(x, to).value for x, to in zip(complete, loop, strict=False)], loop
    )

    results = []
    for position, value in enumerate(values, ufunc.nin):
        out, target, own = given[position], operands[position], axes[position]
        if out is None:
            out = _with_core_at(value, own)
        elif target is not None and out.storage is not None and _can_take_over(out, value, target):
            out.storage.rebind(current(), _with_core_at(value, own).value)
        else:
            ufuncs.deliver(value, target)
        results.append(out)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _replace_contents(out: Tensor, value: Value) -> Tensor:
    if out.storage is None or not _can_take_over(out, value, out):
        return ufuncs.deliver(value, out)
    out.storage.rebind(current(), value)
    return out


def _with_core_at(value: Value, axes: tuple[int, ...]) -> Tensor:
    result = Tensor.of(value)
    return convert.copied(shapes.moveaxis(result, tuple(range(-len(axes), 0)), axes)) if axes else result


def _can_take_over(out: Tensor, value: Value, target: Tensor) -> bool:
    """Whether a result can become the contents of `out` without a copy, since it replaces them all."""
    is_own = out.storage is not None and out.storage.contents.sharing is Sharing.NEVER
    is_whole = not out.views and not out.read_only
    return is_own and is_whole and (value.dtype, value.shape) == (target.dtype, target.dims)


def _cores_of(ufunc: np.ufunc) -> list[Core]:
    return [tuple(re.findall(r"\w+", core)) for core in re.findall(r"\(.*?\)", str(ufunc.signature))]


def _take_axes(ufunc: np.ufunc, cores: Sequence[Core], kwargs: dict[str, Any]) -> list[tuple[int, ...]]:
    """Return each operand's core axes, or none if they are the last. Remove them from `kwargs`."""
    if "axis" in kwargs and "axes" not in kwargs and len({name for core in cores for name in core}) == 1:
        axis = convert.fixed_index(kwargs.pop("axis"))
        return [(axis,) * len(core) for core in cores]
    if "axes" not in kwargs:
        return [()] * len(cores)
    given = kwargs.pop("axes")
    if type(given) is not list:
        raise TypeError("axes should be a list.")
    axes = [tuple(map(convert.fixed_index, own if type(own) is tuple else (own,))) for own in given]
    axes += [()] * ufunc.nout * (len(axes) == ufunc.nin)
    if list(map(len, axes)) != list(map(len, cores)):
        raise ValueError("axes should be a list with an entry for all inputs and outputs")
    return axes


def _with_core_last(ufunc: np.ufunc, tensor: Tensor, core: Core, axes: tuple[int, ...]) -> Tensor:
    if tensor.ndim < len(core):
        if "?" in str(ufunc.signature):
            raise unsupported(f"leaving out an optional dimension of `{ufunc.__name__}`")
        raise ValueError(
            f"{ufunc.__name__}: an operand does not have enough dimensions (has {tensor.ndim}, gufunc core "
            f"with signature {ufunc.signature} requires {len(core)})"
        )
    return shapes.moveaxis(tensor, axes, tuple(range(-len(axes), 0))) if axes else tensor


def _with_initial_outputs(
    ufunc: np.ufunc, operands: Sequence[Tensor | None], cores: Sequence[Core], loop: Sequence[DType]
) -> list[Tensor]:
    """Return the inputs, and also all outputs if the loop may read one or needs its sizes."""
    present = [(tensor, core) for tensor, core in zip(operands, cores, strict=True) if tensor is not None]
    sizes: dict[str, Size] = {name: int(name) for core in cores for name in core if name.isdigit()}
    for tensor, core in present:
        sizes = dict(zip(core, tensor.shape[tensor.ndim - len(core) :], strict=True)) | sizes
    is_determined = all(name in sizes for core in cores for name in core)
    if all(type(size) is int for size in sizes.values()):
        sizes = _ask_for_sizes(ufunc, operands, cores, loop) | sizes
    elif not is_determined:
        raise unsupported(f"`{ufunc.__name__}` on sizes that are known only at run time")
    if is_determined and len(present) == ufunc.nin:
        return [tensor for tensor, _ in present]
    outer = shapes.broadcast_shapes(*(tensor.shape[: tensor.ndim - len(core)] for tensor, core in present))
    return [
        creation.zeros((*outer, *map(sizes.__getitem__, core)), dtype) if tensor is None else tensor
        for tensor, core, dtype in zip(operands, cores, loop, strict=True)
    ]


def _ask_for_sizes(
    ufunc: np.ufunc, operands: Sequence[Tensor | None], cores: Sequence[Core], loop: Sequence[DType]
) -> dict[str, Size]:
    """Call a gufunc on a batch of no items. It checks and completes its core sizes, and runs no loop."""
    examples = [
        None if tensor is None else np.empty((0, *tensor.dims[tensor.ndim - len(core) :]), dtype)
        for tensor, core, dtype in zip(operands, cores, loop, strict=True)
        if tensor is None or min(tensor.dims[tensor.ndim - len(core) :], default=0) >= 0
    ]
    if len(examples) < len(operands):
        return {}
    results = convert.ask_numpy(ufunc, *examples[: ufunc.nin], out=tuple(examples[ufunc.nin :]))
    pairs = zip(cores[ufunc.nin :], results if ufunc.nout > 1 else [results], strict=True)
    return {name: size for core, result in pairs for name, size in zip(core, result.shape[1:], strict=True)}
