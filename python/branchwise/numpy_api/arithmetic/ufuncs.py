"""Calls of element-wise ufuncs: NumPy's choice of loop, weak Python numbers, `out=` and `where=`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType
from branchwise.core.context import Trace, checked_dtype, current
from branchwise.core.numbers import Number, type_of
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import shapes
from branchwise.numpy_api.common import as_tensor, convert, special, unsupported
from branchwise.numpy_api.common.elementwise import COMPOSED, PRIMITIVES, op, power_or_root, small_power
from branchwise.numpy_api.common.parameters import Operand
from branchwise.numpy_api.common.registry import IMPLEMENTATIONS, as_output, check_casting

COMPARISONS = frozenset({np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal})
_LOGICAL = frozenset({np.logical_and, np.logical_or, np.logical_xor})
POWERS_BY_SQUARING = (2, 3, 4)
with np.errstate(all="ignore"):  # Older versions of NumPy give NaN for both parts.
    _COMPLEX_RECIPROCAL_HAS_POLE = bool(np.isinf(np.reciprocal(0j)))
# Newer versions of NumPy take this shortcut, which shows at minus zero and minus infinity.
_HALF_POWER_IS_SQRT = bool(np.signbit(np.power(-0.0, 0.5)))
Kind: TypeAlias = DType | type  # `int`, `float` or `complex`.
_WEAK_KINDS: dict[type, Kind] = {bool: BOOL, int: int, float: float, complex: complex}


def kind_of(operand: Operand) -> Kind:
    """Return what decides an operand's promotion: its dtype, or its type if it is weak."""
    if isinstance(operand, Tensor):
        return operand.dtype
    return _WEAK_KINDS[type_of(operand)]


@functools.cache
def resolve(
    ufunc: np.ufunc,
    kinds: tuple[Kind, ...],
    outputs: tuple[DType | None, ...] = (),
    dtype: DType | None = None,
    casting: str = "same_kind",
) -> tuple[DType, ...]:
    """Return the dtypes of the loop that NumPy picks: those of the inputs, then those of the outputs."""
    if ufunc in COMPARISONS and all(kind is int for kind in kinds):
        kinds = (INT64, INT64)  # NumPy would compare them as objects.
    options: dict[str, object] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    loop = convert.ask_numpy(ufunc.resolve_dtypes, kinds + (outputs or (None,) * ufunc.nout), **options)
    return tuple(map(checked_dtype, loop))


def apply(ufunc: np.ufunc, *inputs: object) -> Tensor:
    """Return `ufunc(*inputs)`, for a ufunc with one output."""
    items = tuple(map(convert.as_operand, inputs))
    return Tensor.of(compute(ufunc, items, resolve(ufunc, tuple(map(kind_of, items))))[0])


def compute(ufunc: np.ufunc, items: Sequence[Operand], loop: Sequence[DType]) -> tuple[Value, ...]:
    """Emit one loop of a ufunc on tensors and Python numbers, and return a value for each output."""
    trace = current()
    if ufunc not in PRIMITIVES and ufunc not in COMPOSED:
        return special.emit(
            ufunc, [convert.value_as(trace, *pair) for pair in zip(items, loop, strict=False)], loop
        )
    if ufunc in COMPARISONS and loop[0].kind in "iu":
        return (_compare_integers(trace, ufunc, items, loop),)
    is_power = ufunc is np.power and loop[0].kind != "c" and loop[0] != FLOAT16  # These have no shortcuts.
    if is_power and type(items[1]) in (int, float) and items[1] in POWERS_BY_SQUARING:
        return (small_power(convert.value_as(trace, items[0], loop[0]), int(items[1])),)
    if is_power and type(items[1]) is float and items[1] == 0.5 and _HALF_POWER_IS_SQRT:
        return (op("sqrt", convert.value_as(trace, items[0], loop[0])),)
    if ufunc in _LOGICAL:
        loop = (BOOL, BOOL)
    values = [convert.value_as(trace, items[0], loop[0])]
    if len(items) == 2:
        values.append(convert.value_as(trace, items[1], loop[1]))
    if is_power and _HALF_POWER_IS_SQRT and _may_be_one_half(values[1]):
        return (power_or_root(*values),)
    if ufunc is np.reciprocal and loop[0].kind == "c" and _COMPLEX_RECIPROCAL_HAS_POLE:
        return (op("where", op("equal", *values, 0), op("divide", 1, *values), op("reciprocal", *values)),)
    name = PRIMITIVES.get(ufunc)
    if name:
        return (trace.emit(name, values),)
    is_half = loop[0] == FLOAT16  # It is rounded once, and not at each step.
    result = COMPOSED[ufunc](*(trace.cast(x, FLOAT32) if x.dtype == FLOAT16 else x for x in values))
    results = result if isinstance(result, tuple) else (result,)
    return tuple(trace.cast(x, FLOAT16) if is_half and x.dtype == FLOAT32 else x for x in results)


def _may_be_one_half(exponent: Value) -> bool:
    if exponent.dtype.kind != "f" or any(size != 1 for size in exponent.shape):
        return False
    return not exponent.is_constant or exponent.constant().item() == 0.5


def _compare_integers(
    trace: Trace, ufunc: np.ufunc, items: Sequence[Operand], loop: Sequence[DType]
) -> Value:
    """Compare exactly, even where no dtype holds both sides."""
    name = PRIMITIVES[ufunc]
    dtypes = list(loop[:2])
    for side, item in enumerate(items):
        if type(item) is Number and item.type is int:
            dtypes[side] = INT64
            if dtypes[1 - side] != convert.UINT64:
                dtypes[1 - side] = INT64
        elif type(item) is int and item not in integer_range(dtypes[side]):
            other = convert.value_as(trace, items[1 - side], dtypes[1 - side])
            sign = 1 if item > 0 else -1
            always = ufunc(0, sign) if side else ufunc(sign, 0)
            return op("equal" if always else "not_equal", other, other)
    values = [convert.value_as(trace, item, dtype) for item, dtype in zip(items, dtypes, strict=True)]
    if dtypes[0] == dtypes[1]:
        return op(name, *values)
    signed = 0 if dtypes[0].kind == "i" else 1
    if_negative = bool(ufunc(0, -1) if signed else ufunc(-1, 0))
    unsigned = op(name, *(trace.cast(value, convert.UINT64) for value in values))
    return op("where", op("less", values[signed], 0), if_negative, unsigned)


@functools.cache
def integer_range(dtype: DType) -> range:
    """Return the values that an integer dtype can hold."""
    limits = np.iinfo(dtype)
    return range(limits.min, limits.max + 1)


def rule(ufunc: np.ufunc, /, *args: object, **kwargs: object) -> Tensor | tuple[Tensor, ...]:
    """Return `ufunc(*args, **kwargs)`."""
    results = call(ufunc, *args, **kwargs)
    return results if ufunc.nout > 1 else results[0]


def call(ufunc: np.ufunc, /, *args: object, **kwargs: object) -> tuple[Tensor, ...]:
    """Return each output of `ufunc(*args, **kwargs)`."""
    if len(args) == ufunc.nin and ufunc.nout == 1 and not kwargs:
        return (apply(ufunc, *args),)
    outputs = take_outputs(ufunc, args, kwargs)
    mask = as_mask(kwargs.pop("where", True))
    dtype, casting = take_loop_options(ufunc, kwargs)
    items = [convert.as_operand(item) for item in args[: ufunc.nin]]
    wanted = tuple(None if out is None else out.dtype for out in outputs)
    values = compute(ufunc, items, resolve(ufunc, tuple(map(kind_of, items)), wanted, dtype, casting))
    return tuple(deliver(value, out, mask) for value, out in zip(values, outputs, strict=True))


def outer(ufunc: np.ufunc, /, *args: object, **kwargs: object) -> Tensor | tuple[Tensor, ...]:
    """Return `ufunc.outer(*args, **kwargs)`."""
    if len(args) != 2:
        raise TypeError("exactly two arguments expected")
    a, b = map(as_tensor, args)
    return rule(ufunc, shapes.with_new_axes(a, range(a.ndim, a.ndim + b.ndim)), b, **kwargs)


def take_outputs(ufunc: np.ufunc, args: Sequence[object], kwargs: dict[str, object]) -> list[Tensor | None]:
    """Return one array or `None` for each output of a ufunc, and remove `out` from `kwargs`."""
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        counts = f"from {ufunc.nin} to {ufunc.nargs} positional arguments but {len(args)} were given"
        raise TypeError(f"{ufunc.__name__}() takes {counts}")
    outputs = [*args[ufunc.nin :], *[None] * (ufunc.nargs - len(args))]
    if "out" in kwargs:
        if len(args) > ufunc.nin:
            raise TypeError("cannot specify 'out' as both a positional and keyword argument")
        out = kwargs.pop("out")
        if out is Ellipsis:
            raise unsupported("`out=...`", "Pass the result to `np.asarray`.")
        if not isinstance(out, tuple) and ufunc.nout > 1:
            raise TypeError("'out' must be a tuple of arrays")
        outputs = list(out) if isinstance(out, tuple) else [out]
        if len(outputs) != ufunc.nout:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
    return [None if out is None else as_output(out) for out in outputs]


def take_loop_options(ufunc: np.ufunc, kwargs: dict[str, Any]) -> tuple[DType | None, str]:
    """Return `dtype` and `casting`, and reject any keyword that is left."""
    dtype, casting = kwargs.pop("dtype", None), kwargs.pop("casting", "same_kind")
    for name, value in kwargs.items():
        if name == "subok" or (name == "order" and value in ("K", None)):
            continue
        if name in ("order", "signature") or (ufunc.signature and name in ("axes", "axis", "keepdims")):
            raise unsupported(f"the argument `{name}` of `numpy.{ufunc.__name__}`")
        raise TypeError(f"{ufunc.__name__}() got an unexpected keyword argument '{name}'")
    if isinstance(dtype, type) and issubclass(dtype, np.dtype):  # Such as `np.dtypes.Float64DType`.
        dtype = dtype.type
    return None if dtype is None else convert.as_dtype(dtype), casting


def as_mask(where: object) -> Tensor | None:
    """Read a `where=` argument. `None` stands for everywhere."""
    if where is True:
        return None
    mask = as_tensor(where)
    if mask.is_array and not isinstance(where, (list, tuple)):
        check_casting(mask.dtype, BOOL, "safe")
    return as_tensor(mask, BOOL)


def deliver(value: Value, out: Tensor | None, mask: Tensor | None = None) -> Tensor:
    """Return a ufunc's result: written to `out` where `mask` holds, or as a new array."""
    if out is None:
        return Tensor.of(value if mask is None else op("where", mask.value, value, 0))
    value = current().cast(value, out.dtype)
    if mask is not None:
        value = op("where", mask.value, value, out.value)
    if value.shape != out.dims:
        _check_output_shape(value.shape, out.dims)
    out.write("update", (value,))
    return out


def _check_output_shape(result: tuple[int, ...], out: tuple[int, ...]) -> None:
    """Raise what is sure to fail. `update` checks the sizes that are known only at run time."""
    pairs = zip(reversed(result), reversed(out), strict=False)
    clashes = [size for given, size in pairs if min(given, size) >= 0 and given not in (1, size)]
    if any(size != 1 for size in clashes):
        shapes = f"{convert.shape_text(out)} {convert.shape_text(result)}"
        raise ValueError(f"operands could not be broadcast together with shapes {shapes}")
    if clashes or len(result) > len(out):
        raise ValueError(
            f"non-broadcastable output operand with shape {convert.shape_text(out)} "
            f"doesn't match the broadcast shape {convert.shape_text(result)}"
        )


ELEMENTWISE = (*PRIMITIVES, *COMPOSED)
IMPLEMENTATIONS.update({ufunc: functools.partial(rule, ufunc) for ufunc in ELEMENTWISE})
