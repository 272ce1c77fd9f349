"""The methods of any ufunc, as loops. Each takes the ufunc first. And `np.vectorize`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from branchwise.base.dtypes import AT_TAKES_WEAK_NUMBERS, RealArray
from branchwise.polyfills.registry import instead_of, unsupported

_NO_VALUE: Any = np._NoValue
_REORDERABLE = (np.maximum, np.minimum, np.fmax, np.fmin)  # Although they have no identity.
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_FEW_ROWS = 32


_PRODUCTS = ("matmul", "matvec", "vecdot", "vecmat")
# What the rules for a call leave to `call`.
RARE_OPTIONS = frozenset({"axes", "axis", "keepdims", "order", "signature"})


def call(ufunc: np.ufunc, /, *args: Any, order: Any = "K", signature: Any = None, **options: Any) -> Any:
    """Call a ufunc, with the options that only move its operands about."""
    inputs, outputs = args[: ufunc.nin], args[ufunc.nin :]
    wants_arrays = options.get("out") is ...
    if wants_arrays:
        del options["out"]
    if signature is not None:
        kinds = [type(x) if type(x) in (int, float, complex) else np.asarray(x).dtype for x in inputs]
        casting = options.get("casting", "same_kind")
        loop = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), signature=signature, casting=casting)
        inputs = tuple(np.asarray(x, dtype) for x, dtype in zip(inputs, loop, strict=False))
    if ufunc.__name__ in _PRODUCTS and any(name in options for name in ("axes", "axis", "keepdims")):
        result = _product_along_axes(ufunc, *inputs, *outputs, **options)
    elif signature is None and order == "K" and not wants_arrays:
        unsupported(f"this way of calling `{ufunc.__name__}`")
    else:
        result = ufunc(*inputs, *outputs, **options)
    if outputs or options.get("out") is not None:
        return result
    results = tuple(
        np.asarray(each, order=order) if wants_arrays or each.ndim else each
        for each in (result if ufunc.nout > 1 else (result,))
    )
    return results if ufunc.nout > 1 else results[0]


def _product_along_axes(
    ufunc: np.ufunc,
    a: ArrayLike,
    b: ArrayLike,
    out: Any = None,
    *,
    axes: Any = None,
    axis: int | None = None,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    is_dot = ufunc.__name__ == "vecdot"
    if (axis is not None or keepdims) and not (is_dot and (axis is None or axes is None)):
        raise TypeError(f"{ufunc.__name__} does not support these `axis` and `keepdims`")
    if axes is None and not is_dot:
        return ufunc(a, b, out=out, **options)
    given = [-1 if axis is None else axis] * (2 + keepdims) if axes is None else axes
    cores = [own if isinstance(own, tuple) else (own,) for own in (*given, (-1,) * keepdims)]
    moved = [
        np.moveaxis(np.asarray(x), own, range(-len(own), 0)) for x, own in zip((a, b), cores, strict=False)
    ]
    result = ufunc(*moved, **options)
    result = result[..., None] if keepdims else result
    if cores[2]:
        result = np.moveaxis(result, range(-len(cores[2]), 0), cores[2]).copy()
    return _delivered(result, _only(out))


def _folded(ufunc: np.ufunc, method: str, array: ArrayLike, dtype: DTypeLike | None, out: Any) -> RealArray:
    """Return the array in the dtype in which NumPy folds it."""
    if ufunc.nin != 2:
        raise ValueError(f"{method} only supported for binary functions")
    if ufunc.nout != 1:
        raise ValueError(f"{method} only supported for functions returning a single value")
    if ufunc.signature:
        raise RuntimeError("Reduction not defined on ufunc with signature")
    x = np.asarray(array)
    kinds = (None if out is None else out.dtype, x.dtype, None)
    wanted = (None if dtype is None else np.dtype(dtype), None, None)
    total, item, _ = ufunc.resolve_dtypes(kinds, signature=wanted, casting="unsafe", reduction=True)
    if total != item:
        unsupported(f"`{ufunc.__name__}.{method}` of {x.dtype}")
    return x.astype(item, copy=False)


def _only(out: Any) -> Any:
    return out[0] if isinstance(out, tuple) else out


def _delivered(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if out is ...:
        return np.asarray(result)
    if out.shape != result.shape:
        raise ValueError("the output has the wrong shape")
    out[...] = result
    return out


@instead_of("ufunc.reduce")
def reduce(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: Any = 0,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _NO_VALUE,
    where: Any = True,
) -> Any:
    out = _only(out)
    x = _folded(ufunc, "reduce", array, dtype, None if out is ... else out)
    if out is not None:  # The rest may have a rule.
        result = ufunc.reduce(x, axis, x.dtype, keepdims=keepdims, initial=initial, where=where)
        return _delivered(result, out)
    is_all = axis is None or (not x.ndim and axis in (0, -1))
    axes = tuple(range(x.ndim)) if is_all else normalize_axis_tuple(axis, x.ndim)
    if len(axes) > 1 and ufunc.identity is None and ufunc not in _REORDERABLE:
        raise ValueError(
            f"reduction operation '{ufunc.__name__}' is not reorderable, so at most one axis may be specified"
        )
    rows = _as_rows(x, axes)
    start = ufunc.identity if initial is _NO_VALUE else initial
    if start is None:
        if where is not True:
            raise ValueError(
                f"reduction operation '{ufunc.__name__}' does not have an identity, so to use a where mask "
                "one has to specify 'initial'"
            )
        if not len(rows):
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
        total, rows = rows[0].copy(), rows[1:]
    else:
        start = np.array(start).astype(x.dtype) if initial is _NO_VALUE else np.array(start, x.dtype)
        total = np.full(rows.shape[1:], start)[()]
    if where is True:
        while (
            ufunc in _BITWISE and len(rows) > _FEW_ROWS
        ):  # Any order gives the same bits, so fold in halves.
            half = len(rows) // 2
            if len(rows) % 2:
                total = ufunc(total, rows[-1])
            rows = ufunc(rows[:half], rows[half : 2 * half])
        for row in rows:
            total = ufunc(total, row, dtype=x.dtype)
    else:
        for row, mask in zip(rows, _as_rows(np.broadcast_to(where, x.shape), axes), strict=True):
            total = np.where(mask, ufunc(total, row, dtype=x.dtype), total)[()]
    return np.expand_dims(total, axes)[()] if keepdims else total


def _as_rows(x: RealArray, axes: tuple[int, ...]) -> RealArray:
    """Merge some axes into one, at the front."""
    moved = np.moveaxis(x, sorted(axes), range(len(axes)))
    return moved.reshape((math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :]))


def _one_axis(method: str, axis: Any, rank: int) -> int:
    if not rank:
        raise TypeError(f"cannot {method} on a scalar")
    axes = range(rank) if axis is None else normalize_axis_tuple(axis, rank)
    if len(axes) != 1:
        raise ValueError(f"{method} does not allow multiple axes")
    return normalize_axis_index(axes[0], rank)


@instead_of("ufunc.accumulate")
def accumulate(
    ufunc: np.ufunc, array: ArrayLike, axis: Any = 0, dtype: DTypeLike | None = None, out: Any = None
) -> Any:
    x = _folded(ufunc, "accumulate", array, dtype, _only(out))
    if out is not None:
        return _delivered(ufunc.accumulate(x, axis, x.dtype), _only(out))
    x = x.copy()
    rows = np.moveaxis(x, _one_axis("accumulate", axis, x.ndim), 0)
    for position in range(1, len(rows)):
        rows[position] = ufunc(rows[position - 1], rows[position], dtype=x.dtype)
    return x


@instead_of("ufunc.reduceat")
def reduceat(
    ufunc: np.ufunc,
    array: ArrayLike,
    indices: ArrayLike,
    axis: Any = 0,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    x = _folded(ufunc, "reduceat", array, dtype, _only(out))
    axis = _one_axis("reduceat", axis, x.ndim)
    is_array = isinstance(indices, np.ndarray)
    starts = np.asarray(indices).astype(np.intp, casting="safe" if is_array else "unsafe")
    if starts.ndim != 1:
        raise ValueError(f"object {'too deep' if starts.ndim else 'of too small depth'} for desired array")
    rows, size = np.moveaxis(x, axis, 0), x.shape[axis]
    is_outside = (starts < 0) | (starts >= size)
    if is_outside.any():
        culprit = int(starts[is_outside.argmax()])
        raise IndexError(f"index {culprit} out-of-bounds in {ufunc.__name__}.reduceat [0, {size})")
    result = np.take(x, starts, axis)
    totals, stops = np.moveaxis(result, axis, 0), np.append(starts[1:], size)
    for position in range(len(starts)):
        if stops[position] - starts[position] > 1:
            totals[position] = ufunc.reduce(rows[starts[position] : stops[position]], dtype=x.dtype)
    return _delivered(result, _only(out))


@instead_of("ufunc.at")
def at(ufunc: np.ufunc, a: RealArray, indices: Any, b: Any = None, /) -> None:
    if ufunc.nin > 2 or ufunc.nout != 1:
        raise ValueError("Only unary and binary ufuncs with one output are supported at this time")
    if not isinstance(a, np.ndarray):
        raise TypeError("first operand must be array")
    if (b is None) != (ufunc.nin == 1):
        raise ValueError(f"second operand {'needed for' if b is None else 'provided when'} ufunc")
    if AT_TAKES_WEAK_NUMBERS and type(b) in (int, float, complex):
        b = np.asarray(b, np.result_type(a, b))
    places = np.asarray(np.arange(a.size).reshape(a.shape)[indices])
    others = [] if b is None else [np.broadcast_to(b, places.shape).flatten()]
    for turn, place in enumerate(places.ravel()):
        a.flat[place] = ufunc(a.flat[place], *[other[turn] for other in others]).astype(a.dtype)


@instead_of("numpy.lib.vectorize.__call__")
def vectorized(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if self.pyfunc is _NO_VALUE:  # It is a decorator that has had only its options.
        return np.vectorize(args[0], self.otypes, None, self.excluded, self.cache, self.signature)
    keys = [key for key in (*range(len(args)), *kwargs) if key not in self.excluded]
    if not keys:
        return self.pyfunc(*args, **kwargs)
    if self.signature is None:  # NumPy boxes an object and gives it back as it is, such as a method's own.
        keys = [
            key for key in keys if not _is_object(args[key] if isinstance(key, int) else kwargs[key])
        ] or keys

    def call(items: Sequence[Any]) -> tuple[Any, ...]:
        given = {**dict(enumerate(args)), **kwargs, **dict(zip(keys, items, strict=True))}
        result = self.pyfunc(
            *[given[at] for at in range(len(args))], **{name: given[name] for name in kwargs}
        )
        return result if isinstance(result, tuple) else (result,)

    arrays = [np.asarray(args[key] if isinstance(key, int) else kwargs[key]) for key in keys]
    if self.signature is None:
        outputs = _by_element(call, arrays, self.otypes, self.cache)
    else:
        outputs = _by_core(call, arrays, self.otypes, self.signature)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


_Call = Callable[[Sequence[Any]], tuple[Any, ...]]
_NEEDS_OTYPES = "cannot call `vectorize` on size 0 inputs unless `otypes` is set"


def _is_object(value: object) -> bool:
    protocols = ("__array__", "__array_interface__", "__array_struct__", "__getitem__", "__abs__")
    return not any(hasattr(value, name) for name in protocols)


def _by_element(call: _Call, arrays: list[RealArray], otypes: Any, caches: bool) -> list[RealArray]:
    """The function gets Python's numbers, but for a first call that finds the types."""
    first: tuple[Any, ...] = ()
    if otypes is None:
        if any(array.size == 0 for array in arrays):
            raise ValueError(_NEEDS_OTYPES)
        first = call([array.flat[0] for array in arrays])
        otypes = [np.asarray(item).dtype for item in first]
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    columns = [np.broadcast_to(array, shape).flatten() for array in arrays]
    outputs = [np.empty(math.prod(shape), otype) for otype in otypes]
    is_cached = bool(first) and caches
    if is_cached:
        _store(outputs, 0, first)
    for position in range(int(is_cached), math.prod(shape)):
        _store(outputs, position, call([column[position].item() for column in columns]))
    return [output.reshape(shape) for output in outputs]


def _store(outputs: list[RealArray], position: int, results: tuple[Any, ...]) -> None:
    if len(results) != len(outputs):
        raise ValueError(f"wrong number of outputs from pyfunc: expected {len(outputs)}, got {len(results)}")
    for output, result in zip(outputs, results, strict=True):
        output[position] = result


def _by_core(call: _Call, arrays: list[RealArray], otypes: Any, signature: str) -> list[RealArray]:
    inputs, results = (_core_axes(side) for side in "".join(signature.split()).split("->"))
    if len(arrays) != len(inputs):
        raise TypeError(f"wrong number of positional arguments: expected {len(inputs)}, got {len(arrays)}")
    sizes: dict[str, int] = {}
    cores = [_core_shape(array, names, sizes) for array, names in zip(arrays, inputs, strict=True)]
    pairs = list(zip(arrays, cores, strict=True))
    shape = np.broadcast_shapes(*[array.shape[: array.ndim - len(core)] for array, core in pairs])
    count = math.prod(shape)
    stacks = [np.broadcast_to(array, (*shape, *core)).reshape((count, *core)) for array, core in pairs]
    if not count:
        if otypes is None:
            raise ValueError(_NEEDS_OTYPES)
        unsupported("`vectorize` with a signature, on no items")
    first = call([stack[0] for stack in stacks])
    if len(first) != len(results):
        raise ValueError(f"wrong number of outputs from pyfunc: expected {len(results)}, got {len(first)}")
    outputs = [
        np.empty((count, *_core_shape(np.asarray(item), names, sizes)), np.asarray(item, otype).dtype)
        for item, names, otype in zip(first, results, otypes or [None] * len(first), strict=True)
    ]
    _store(outputs, 0, first)
    for position in range(1, count):
        _store(outputs, position, call([stack[position] for stack in stacks]))
    return [output.reshape((*shape, *output.shape[1:])) for output in outputs]


def _core_axes(side: str) -> list[list[str]]:
    return [[name for name in group.split(",") if name] for group in side[1:-1].split("),(")]


def _core_shape(array: RealArray, names: list[str], sizes: dict[str, int]) -> tuple[int, ...]:
    if array.ndim < len(names):
        raise ValueError(f"{array.ndim}-dimensional argument does not have enough dimensions for {names}")
    shape: tuple[int, ...] = array.shape[array.ndim - len(names) :]
    for name, size in zip(names, shape, strict=True):
        if sizes.setdefault(name, size) != size:
            raise ValueError(f"inconsistent size for core dimension {name!r}: {size} vs {sizes[name]}")
    return shape
