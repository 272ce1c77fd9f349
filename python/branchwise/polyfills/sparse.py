"""The compiled kernels under `scipy.sparse`, whose classes are Python and are traced as they are.

A compressed matrix is three arrays: where each row `starts`, and the `columns` and `values` of its entries.
The last two may be longer than needed. A kernel writes its results into arrays that the caller has made.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.base.dtypes import RealArray as Array
from branchwise.polyfills.registry import instead_of

_Kernel = Callable[..., object]


def _kernel(name: str) -> Callable[[_Kernel], _Kernel]:
    return instead_of(f"scipy.sparse.{name}")


def _rows(starts: Array) -> Array:
    """Return the row of each entry."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _entries(starts: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
    return _rows(starts), columns[: starts[-1]], values[: starts[-1]]


def _ranges(firsts: Array, counts: Array) -> Array:
    """Return `range(first, first + count)` for each pair, joined."""
    before = np.cumsum(counts) - counts
    joined: Array = np.repeat(firsts - before, counts) + np.arange(counts.sum())
    return joined


def _store(rows: Array, columns: Array, values: Array, out: tuple[Array, Array, Array]) -> None:
    """Compress entries whose rows are in order."""
    starts, all_columns, all_values = out
    starts[:] = np.searchsorted(rows, np.arange(len(starts)))
    all_columns[: len(rows)] = columns
    all_values[: len(rows)] = values


def _sums(groups: Array, values: Array, count: int) -> Array:
    totals = np.zeros(count, values.dtype)
    np.add.at(totals, groups, values)
    return totals


def _steps_in_rows(starts: Array, columns: Array) -> Array:
    """Return how far each entry is to the right of the one before it in its row."""
    steps: Array = np.diff(columns[: starts[-1]])[np.diff(_rows(starts)) == 0]
    return steps


@_kernel("expandptr")
def expand_starts(height: int, starts: Array, rows: Array) -> None:
    rows[: starts[-1]] = _rows(starts)


@_kernel("coo_tocsr")
def compress(
    height: int, width: int, count: int, rows: Array, columns: Array, values: Array, *out: Any
) -> None:
    order = np.argsort(rows, kind="stable")
    _store(rows[order], columns[order], values[order], out)


@_kernel("csr_tocsc")
def transpose(height: int, width: int, starts: Array, columns: Array, values: Array, *out: Any) -> None:
    rows, columns, values = _entries(starts, columns, values)
    compress(width, height, len(rows), columns, rows, values, *out)


@_kernel("coo_todense")
def add_entries(
    height: int, width: int, count: int, rows: Array, columns: Array, values: Array, flat: Array, fortran: int
) -> None:
    rows, columns = rows.astype(np.int64), columns.astype(np.int64)
    np.add.at(flat, columns * height + rows if fortran else rows * width + columns, values)


@_kernel("csr_todense")
def add_rows(height: int, width: int, starts: Array, columns: Array, values: Array, dense: Array) -> None:
    rows, columns, values = _entries(starts, columns, values)
    sums = _sums(rows * width + columns, values.astype(dense.dtype), dense.size)
    dense += sums.reshape(dense.shape)


@_kernel("csr_has_sorted_indices")
def is_sorted(height: int, starts: Array, columns: Array) -> int:
    return int(np.all(_steps_in_rows(starts, columns) >= 0))


@_kernel("csr_has_canonical_format")
def is_canonical(height: int, starts: Array, columns: Array) -> int:
    if np.any(np.diff(starts) < 0):
        return 0
    return int(np.all(_steps_in_rows(starts, columns) > 0))


@_kernel("csr_sort_indices")
def sort_rows(height: int, starts: Array, columns: Array, values: Array) -> None:
    count = starts[-1]
    order = np.lexsort((columns[:count], _rows(starts)))
    columns[:count], values[:count] = columns[order], values[order]


@_kernel("csr_sum_duplicates")
def sum_neighbours(height: int, width: int, *matrix: Any) -> None:
    rows, columns, values = _entries(*matrix)
    is_first = np.diff(rows * width + columns, prepend=-1) != 0
    rows = rows[is_first]
    _store(rows, columns[is_first], _sums(np.cumsum(is_first) - 1, values, len(rows)), matrix)


@_kernel("csr_eliminate_zeros")
def drop_zeros(height: int, width: int, *matrix: Any) -> None:
    _store_nonzero(*_entries(*matrix), matrix)


def _store_nonzero(rows: Array, columns: Array, values: Array, out: tuple[Array, Array, Array]) -> None:
    kept = np.flatnonzero(values)
    _store(rows[kept], columns[kept], values[kept], out)


@_kernel("coo_matvec")
def add_product(count: int, rows: Array, columns: Array, values: Array, vector: Array, out: Array) -> None:
    np.add.at(out, rows, values.astype(out.dtype) * vector.astype(out.dtype)[columns])


@_kernel("csr_matvec")
def rows_times_vector(
    height: int, width: int, starts: Array, columns: Array, values: Array, *rest: Any
) -> None:
    rows, columns, values = _entries(starts, columns, values)
    add_product(len(rows), rows, columns, values, *rest)


@_kernel("csc_matvec")
def columns_times_vector(
    height: int, width: int, starts: Array, rows: Array, values: Array, *rest: Any
) -> None:
    columns, rows, values = _entries(starts, rows, values)
    add_product(len(rows), rows, columns, values, *rest)


def _add_products(shape: tuple[int, int, int], entries: tuple[Array, ...], dense: Array, out: Array) -> None:
    (height, width, depth), (rows, columns, values) = shape, entries
    factors = dense.astype(out.dtype).reshape(width, depth)
    sums = np.zeros((height, depth), out.dtype)
    for at in range(len(rows)):  # All the products at once would take `depth` times the matrix's memory.
        sums[rows[at]] += values[at].astype(out.dtype) * factors[columns[at]]
    out += sums.reshape(out.shape)


@_kernel("csr_matvecs")
def rows_times_dense(height: int, width: int, depth: int, *arrays: Array) -> None:
    _add_products((height, width, depth), _entries(*arrays[:3]), *arrays[3:])


@_kernel("csc_matvecs")
def columns_times_dense(height: int, width: int, depth: int, *arrays: Array) -> None:
    columns, rows, values = _entries(*arrays[:3])
    _add_products((height, width, depth), (rows, columns, values), *arrays[3:])


@_kernel("coo_matmat_dense")
def entries_times_dense(count: int, depth: int, *arrays: Array) -> None:
    dense, out = arrays[3:]
    _add_products((out.size // max(depth, 1), dense.size // max(depth, 1), depth), arrays[:3], dense, out)


def _latest_first(rows: Array, firsts: Array) -> Array:
    """Return the order in which SciPy lists the results of rows that it does not know to be sorted."""
    return np.lexsort((-firsts, rows))


def _combine(ufunc: np.ufunc, height: int, width: int, arrays: tuple[Array, ...]) -> None:
    left, right, out = _entries(*arrays[:3]), _entries(*arrays[3:6]), (arrays[6], arrays[7], arrays[8])
    dtype = np.result_type(left[2], right[2])
    positions = np.concatenate((left[0] * width + left[1], right[0] * width + right[1]))
    places, firsts, groups = np.unique(positions, return_index=True, return_inverse=True)
    split = len(left[0])
    mine = _sums(groups[:split], left[2].astype(dtype), len(places))
    theirs = _sums(groups[split:], right[2].astype(dtype), len(places))
    values = mine ^ theirs if ufunc is np.subtract and dtype.kind == "b" else ufunc(mine, theirs)
    rows, columns = np.divmod(places, max(width, 1))
    if not (is_canonical(height, *arrays[:2]) and is_canonical(height, *arrays[3:5])):
        order = _latest_first(rows, firsts)
        rows, columns, values = rows[order], columns[order], values[order]
    _store_nonzero(rows, columns, values, out)


def _define_combination(name: str, ufunc: np.ufunc) -> None:
    @_kernel(f"csr_{name}_csr")
    def combine(height: int, width: int, *arrays: Array) -> None:
        _combine(ufunc, height, width, arrays)


for _name, _ufunc in {
    "plus": np.add,
    "minus": np.subtract,
    "elmul": np.multiply,
    "ne": np.not_equal,
    "lt": np.less,
    "gt": np.greater,
    "le": np.less_equal,
    "ge": np.greater_equal,
}.items():
    _define_combination(_name, _ufunc)


def _pairs(starts: Array, columns: Array, other_starts: Array) -> tuple[Array, Array]:
    """Return the positions in each matrix of the two factors of every term of their product."""
    middles = columns[: starts[-1]]
    counts = np.diff(other_starts)[middles]
    return np.repeat(np.arange(len(middles)), counts), _ranges(other_starts[middles], counts)


@_kernel("csr_matmat_maxnnz")
def count_product(height: int, width: int, starts: Array, columns: Array, *other: Array) -> int:
    mine, theirs = _pairs(starts, columns, other[0])
    return len(np.unique(_rows(starts)[mine] * width + other[1][theirs]))


@_kernel("csr_matmat")
def multiply(height: int, width: int, starts: Array, columns: Array, values: Array, *rest: Array) -> None:
    other, out = rest[:3], (rest[3], rest[4], rest[5])
    mine, theirs = _pairs(starts, columns, other[0])
    positions = _rows(starts)[mine] * width + other[1][theirs]
    places, firsts, groups = np.unique(positions, return_index=True, return_inverse=True)
    dtype = out[2].dtype
    sums = _sums(groups, values[mine].astype(dtype) * other[2][theirs].astype(dtype), len(places))
    rows, columns = np.divmod(places, max(width, 1))
    order = _latest_first(rows, firsts)
    _store_nonzero(rows[order], columns[order], sums[order], out)


@_kernel("csr_diagonal")
def diagonal(offset: int, height: int, width: int, *arrays: Array) -> None:
    (rows, columns, values), out = _entries(*arrays[:3]), arrays[3]
    on_it = columns - rows == offset
    out[:] = _sums(rows[on_it] + min(offset, 0), values[on_it], len(out))


@_kernel("csr_row_index")
def take_rows(count: int, rows: Array, starts: Array, columns: Array, values: Array, *out: Array) -> None:
    taken = _ranges(starts[rows], np.diff(starts)[rows])
    out[0][:], out[1][:] = columns[taken], values[taken]


@_kernel("csr_row_slice")
def slice_rows(start: int, stop: int, step: int, *arrays: Array) -> None:
    rows = np.arange(start, stop, step)
    take_rows(len(rows), rows, *arrays)


@_kernel("csr_column_index1")
def count_columns(count: int, wanted: Array, height: int, width: int, *arrays: Array) -> None:
    starts, columns, ends, new_starts = arrays
    copies = np.bincount(wanted, minlength=width)
    ends[:] = np.cumsum(copies)
    new_starts[:] = np.concatenate(([0], np.cumsum(copies[columns[: starts[-1]]])))[starts]


@_kernel("csr_column_index2")
def take_columns(order: Array, ends: Array, count: int, columns: Array, values: Array, *out: Array) -> None:
    copies = np.diff(ends, prepend=0)[columns[:count]]
    out[0][:] = order[_ranges(ends[columns[:count]] - copies, copies)]
    out[1][:] = np.repeat(values[:count], copies)


@_kernel("get_csr_submatrix")
def block(height: int, width: int, starts: Array, columns: Array, values: Array, *bounds: int) -> object:
    top, bottom, left, right = bounds
    first, last = starts[top], starts[bottom]
    rows, columns, values = _rows(starts[top : bottom + 1]), columns[first:last], values[first:last]
    inside = (columns >= left) & (columns < right)
    new_starts = np.searchsorted(rows[inside], np.arange(bottom - top + 1)).astype(starts.dtype)
    return new_starts, (columns[inside] - left).astype(columns.dtype), values[inside]


@_kernel("csr_sample_values")
def look_up(height: int, width: int, starts: Array, columns: Array, values: Array, *rest: Any) -> None:
    count, wanted_rows, wanted_columns, out = rest
    rows = wanted_rows % max(height, 1)
    counts = np.diff(starts)[rows]
    askers, seen = np.repeat(np.arange(count), counts), _ranges(starts[rows], counts)
    matches = columns[seen] == wanted_columns[askers] % max(width, 1)
    out[:] = _sums(askers[matches], values[seen[matches]], count)


def _diagonals(height: int, width: int, offsets: Array, bands: Array) -> tuple[Array, Array, Array]:
    """Return the entries of a matrix that is stored by diagonals, one diagonal after another."""
    bands = bands[:, :width]
    rows = np.arange(bands.shape[1]) - offsets[:, None]
    diagonals, columns = np.nonzero((rows >= 0) & (rows < height))
    return rows[diagonals, columns], columns, bands[diagonals, columns]


@_kernel("dia_matvec")
def diagonals_times_vector(height: int, width: int, count: int, length: int, *arrays: Array) -> None:
    rows, columns, values = _diagonals(height, width, *arrays[:2])
    add_product(len(rows), rows, columns, values, *arrays[2:])


@_kernel("dia_tocsr")
def compress_diagonals(height: int, width: int, count: int, length: int, *arrays: Array) -> int:
    offsets, bands, order, all_values, all_columns, starts = arrays
    rows, columns, values = _diagonals(height, width, offsets[order], bands[order])
    by_row = np.argsort(rows, kind="stable")
    _store_nonzero(rows[by_row], columns[by_row], values[by_row], (starts, all_columns, all_values))
    return int(starts[-1])
