"""Elements are tuples and dicts whose leaves are arrays and strings. A list is an array, as in tf.data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, TypeVar

import numpy as np

from branchwise.base import nests
from branchwise.nn.types import Array

Result = TypeVar("Result")

_TEXT = (str, bytes)


class Stream:
    """The base of `Dataset`. A window is one, and passes through steps as a leaf."""


def as_element(value: object, origin: str) -> object:
    """Return an element that shares no memory with the value, so that no step can change another's data."""
    if isinstance(value, (np.generic, Stream, *_TEXT)):
        return value
    if isinstance(value, Mapping):
        return {key: as_element(item, origin) for key, item in value.items()}
    if isinstance(value, tuple):
        return _like(value, [as_element(item, origin) for item in value])
    array = as_array(value, origin)
    if isinstance(value, (int, float)):
        return array[()]
    return array if isinstance(value, list) else array.copy()


def as_array(value: object, origin: str) -> Array:
    """Return an array of numbers, or of `str` or `bytes` objects."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(
            f"{origin} gave a list whose items differ in shape. A list is one array: use a tuple for several "
            "arrays, and Dataset.from_sequence for rows of several lengths."
        ) from None
    if array.dtype.kind not in "OSUT":
        return array
    array = np.asarray(value, object)  # NumPy's own strings drop trailing zero bytes.
    for item in array.flat:
        if not isinstance(item, _TEXT):
            raise TypeError(
                f"{origin} gave {item!r:.60}, where an element may have only arrays of numbers or of "
                "strings, in tuples and dicts"
            )
    return array


def _like(model: tuple[object, ...], items: list[Any]) -> tuple[object, ...]:
    return type(model)(*items) if hasattr(model, "_fields") else tuple(items)


def as_columns(value: object) -> object:
    """Return the argument of `from_tensor_slices` as arrays that later writes do not reach."""
    if isinstance(value, Mapping):
        return {key: as_columns(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return _like(value, [as_columns(item) for item in value])
    array = as_array(value, "from_tensor_slices")
    if isinstance(value, np.ndarray):
        may_change = value.flags.writeable and not isinstance(value, np.memmap)
    else:
        may_change = not isinstance(value, list)
    return array.copy() if may_change else array


def by_position(sequence: Any) -> Callable[[int], object]:
    """Return the function that reads a sequence's items. In pandas, a subscript is a label."""
    if not hasattr(type(sequence), "iloc"):
        return lambda index: sequence[index]
    if not hasattr(type(sequence), "columns"):
        return lambda index: sequence.iloc[index]
    # Column by column, since a row has one dtype for all.
    columns = {name: column.iloc for name, column in sequence.items()}
    if len(columns) < len(sequence.columns):
        raise ValueError(
            f"the columns of a DataFrame need names of their own, unlike {list(sequence.columns)}"
        )
    return lambda index: {name: column[index] for name, column in columns.items()}


def call(function: Callable[..., Result], element: object) -> Result:
    """Call a step's function. A plain tuple is its arguments."""
    return function(*element) if type(element) is tuple else function(element)


def leading_shape(element: object, step: str) -> tuple[int, ...]:
    """Return the leading sizes that all leaves share. There must be at least one."""
    shapes = [getattr(leaf, "shape", ()) for leaf in nests.flatten(element)]
    shared = []
    for sizes in zip(*shapes, strict=False):
        if len(set(sizes)) > 1:
            break
        shared.append(sizes[0])
    if not shared:
        raise ValueError(f"{step} needs arrays with the same number of rows, but their shapes are {shapes}")
    return tuple(shared)


def rows(element: object, step: str) -> Iterator[object]:
    """Yield copies of the slices along the first axis."""
    for index in range(leading_shape(element, step)[0]):
        yield _row(element, index)


def _row(element: object, index: int) -> object:
    return nests.map_leaves(lambda array: array[index].copy() if array.ndim > 1 else array[index], element)


def _outline(element: object) -> str:
    if isinstance(element, dict):
        return f"a dict with the keys {sorted(element, key=repr)}"
    return f"a tuple of {len(element)}" if isinstance(element, tuple) else "an array"


def _keys(element: object) -> Any:
    if isinstance(element, dict):
        return element.keys()
    return range(len(element)) if isinstance(element, tuple) else None


def _option_for(option: Any, key: Any, element: object) -> object:
    """Return the part of an option that belongs to `element[key]`. A single value serves every leaf."""
    if not isinstance(option, (dict, tuple, list)):
        return option
    if _keys(tuple(option) if isinstance(option, list) else option) != _keys(element):
        raise ValueError(f"padded_batch was given {option!r} for {_outline(element)}")
    return option[key]


def combine(
    join: Callable[..., object], elements: Sequence[Any], *options: object, path: str = "element"
) -> object:
    """Return one element, with `join(leaves, path, *options)` of the leaves at each place."""
    first = elements[0]
    keys = _keys(first)
    for other in elements:
        if _keys(other) != keys:
            raise ValueError(f"cannot batch {path}: it is {_outline(first)}, and then {_outline(other)}")
    if keys is None:
        return join(elements, path, *options)
    parts = {
        key: combine(
            join,
            [element[key] for element in elements],
            *(_option_for(option, key, first) for option in options),
            path=f"{path}[{key!r}]",
        )
        for key in keys
    }
    return parts if isinstance(first, dict) else _like(first, list(parts.values()))


def _as_arrays(leaves: Sequence[object], path: str) -> list[Array]:
    if isinstance(leaves[0], Stream):
        raise ValueError(
            f"cannot batch {path}: it is a window. Add `.flat_map(lambda w: w.batch(size))` first."
        )
    arrays = [np.asarray(leaf, object if isinstance(leaf, _TEXT) else None) for leaf in leaves]
    if len({array.dtype.kind == "O" for array in arrays if array.size}) > 1:
        raise ValueError(f"cannot batch {path}: it has both strings and numbers")
    return arrays


def stack(leaves: Sequence[object], path: str) -> Array:
    """Join leaves of one shape."""
    arrays = _as_arrays(leaves, path)
    for array in arrays:
        if array.shape != arrays[0].shape:
            raise ValueError(
                f"cannot batch {path}: it has the shapes {arrays[0].shape} and {array.shape}. "
                "Use padded_batch."
            )
    return np.stack(arrays)


def pad(leaves: Sequence[object], path: str, wanted: Any, value: object) -> Array:
    """Join leaves of one rank, filling each axis at its end."""
    arrays = _as_arrays(leaves, path)
    shapes = {array.shape for array in arrays}
    if len({len(shape) for shape in shapes}) > 1:
        raise ValueError(f"cannot pad {path}: its shapes {sorted(shapes)} differ in rank")
    shape = _padded_shape(tuple(map(max, zip(*shapes, strict=True))), wanted, path)
    filled = [array for array in arrays if array.size] or arrays  # An empty list says nothing of its dtype.
    batch = np.full((len(arrays), *shape), _filler(filled, value, path))
    for row, array in enumerate(arrays):
        if array.size:
            place: tuple[int | slice | EllipsisType, ...] = (row, *map(slice, array.shape), ...)
            batch[place] = array
    return batch


def _padded_shape(largest: tuple[int, ...], wanted: Any, path: str) -> tuple[int, ...]:
    if wanted is None:
        return largest
    sizes = list(wanted) if isinstance(wanted, (tuple, list)) else [wanted]
    if len(sizes) == len(largest):
        pairs = list(zip(largest, sizes, strict=True))
        if all(size in (None, -1) or size >= needed for needed, size in pairs):
            return tuple(needed if size in (None, -1) else size for needed, size in pairs)
    raise ValueError(f"cannot pad {path} to {wanted}: it needs the shape {largest}")


def _filler(arrays: list[Array], value: object, path: str) -> Array:
    dtype = np.result_type(*{array.dtype for array in arrays})
    if dtype.kind == "O":
        empty = b"" if isinstance(next(arrays[0].flat, ""), bytes) else ""
        if value is None or isinstance(value, _TEXT):
            return np.array(empty if value is None else value, object)
    elif value is None:
        return np.zeros((), dtype)
    elif not isinstance(value, _TEXT):
        with np.errstate(invalid="ignore"):
            filler = np.asarray(value).astype(dtype)
        if dtype.kind == "f" or filler == value:
            return filler
    raise ValueError(f"cannot pad {path}, of dtype {dtype}, with {value!r}")
