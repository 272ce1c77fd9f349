"""`einsum`, as a chain of matrix products."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from branchwise.core.context import checked_dtype
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.algebra.products import contract
from branchwise.numpy_api.arrays import creation
from branchwise.numpy_api.arrays.diagonals import diagonal
from branchwise.numpy_api.common import cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import DTypeLike, Order, Size

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_LARGEST_MODEL = 2**20
_ASSUMED_SIZE = 64  # For choosing an order, where a size is known only at run time.


class _Term(NamedTuple):
    """An operand, with one character for each axis. The axes under `...` get digits, from the right."""

    array: Tensor
    labels: str

    def ordered(self, labels: Sequence[str]) -> Tensor:
        return composing.permuted(self.array, [self.labels.index(label) for label in labels])


@implements(np.einsum, views=True)
def _einsum(
    *operands: Any,
    optimize: bool | str = False,
    dtype: DTypeLike = None,
    order: Order = "K",
    casting: str = "safe",
) -> Tensor:
    if len(operands) < 2:
        raise ValueError("must specify the einstein sum subscripts string and at least one operand")
    subscripts, *given = operands if isinstance(operands[0], str) else _with_subscripts(operands)
    arrays = [convert.as_array(x) for x in given]
    options = {"dtype": dtype, "optimize": optimize, "order": order, "casting": casting}
    stand_ins = [np.zeros((1,) * x.ndim, x.dtype) for x in arrays]  # On these, NumPy checks the call.
    model = convert.ask_numpy(np.einsum, subscripts, *stand_ins, **options)
    terms, output = _parsed(subscripts.replace(" ", ""), arrays)
    terms = [_without_repeats(term) for term in terms]
    if len(terms) == 1 and len(terms[0].labels) == len(output):
        return _as_view(terms[0].ordered(output), read_only=arrays[0].read_only)

    dtype = checked_dtype(model.dtype)
    # The order that NumPy picks would decide the precision of each step, or whether the result is a scalar.
    is_mixed = any(x.dtype != dtype and x.dtype.kind not in "fc" for x in arrays) and len(arrays) > 2
    is_sized = all(min(x.dims, default=0) >= 0 and x.size <= _LARGEST_MODEL for x in arrays)
    if optimize and (is_mixed or not (output or is_sized)):
        raise unsupported("`optimize` in this `numpy.einsum`", "Leave it out: a graph picks its own order.")
    if optimize and not output:
        model = convert.ask_numpy(
            np.einsum, subscripts, *(np.zeros(x.dims, x.dtype) for x in arrays), **options
        )
    sizes = _label_sizes(terms)
    terms = [
        _Term(_stretched(composing.widened(cast(x, dtype)), labels, sizes), labels) for x, labels in terms
    ]
    while len(terms) > 1:
        first, second = min(
            itertools.combinations(range(len(terms)), 2), key=lambda pair: _cost(terms, pair, sizes)
        )
        rest = [term for position, term in enumerate(terms) if position not in (first, second)]
        needed = output + "".join(term.labels for term in rest)
        left, right = terms[first], terms[second]
        if output and output[-1] in left.labels and output[-1] not in right.labels:
            left, right = right, left  # The rows of the product are then those of the result.
        terms = [*rest, _product(left, right, needed)]
    result = cast(_summed(terms[0], output).ordered(output), dtype)
    if not output and not isinstance(model, np.ndarray):
        return result[()]
    return creation.array(result, order=order)


def _with_subscripts(operands: Sequence[Any]) -> list[Any]:
    """Turn arrays that are each followed by a list of their axes into a string and the arrays."""

    def letters(axes: Sequence[Any]) -> str:
        numbers = [axis if axis is ... else convert.fixed_index(axis) for axis in axes]
        if any(number is not ... and not 0 <= number < len(_LETTERS) for number in numbers):
            raise ValueError("subscript is not within the valid range [0, 52)")
        return "".join("..." if number is ... else _LETTERS[number] for number in numbers)

    inputs = ",".join(map(letters, operands[1::2]))
    output = f"->{letters(operands[-1])}" if len(operands) % 2 else ""
    return [inputs + output, *operands[:-1:2]]


def _parsed(subscripts: str, arrays: Sequence[Tensor]) -> tuple[list[_Term], str]:
    inputs, arrow, output = subscripts.partition("->")
    terms, widest = [], ""
    for array, labels in zip(arrays, inputs.split(","), strict=True):
        hidden = "".join(chr(ord("0") + axis) for axis in reversed(range(array.ndim - len(labels) + 3)))
        if "..." in labels:
            widest = max(widest, hidden, key=len)
        terms.append(_Term(array, labels.replace("...", hidden)))
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    return terms, output.replace("...", widest)


def _without_repeats(term: _Term) -> _Term:
    array, labels = term
    for label in term.labels:
        while labels.count(label) > 1:
            first, second = labels.index(label), labels.rindex(label)
            sizes = (array.shape[first], array.shape[second])
            message = "dimensions in operand for collapsing index '{}' don't match ({} != {})"
            check(convert.same_size(*sizes), ValueError, message, label, *sizes)
            array = diagonal(array, 0, first, second)
            labels = labels[:first] + labels[first + 1 : second] + labels[second + 1 :] + label
    return _Term(array, labels)


def _as_view(array: Tensor, *, read_only: bool) -> Tensor:
    if not array.ndim:
        return array[()]
    view = array[...]
    view.read_only = read_only  # Unlike that of `diagonal`, a diagonal from here can be written.
    return view


def _label_sizes(terms: Sequence[_Term]) -> dict[str, Size]:
    """Return each label's size, to which the axes of size 1 are stretched."""
    sizes: dict[str, Size] = {}
    for array, labels in terms:
        for label, size in zip(labels, array.shape, strict=True):
            known = sizes.setdefault(label, size)
            if convert.same_size(known, size) is True:
                continue
            message = "operands could not be broadcast together: one subscript has the sizes {} and {}"
            check((known == size) | (known == 1) | (size == 1), ValueError, message, known, size)
            if type(size) is int and size != 1:
                sizes[label] = size
            elif type(known) is not int or known == 1:
                sizes[label] = known + (known == 1) * (size - 1)
    return sizes


def _stretched(array: Tensor, labels: str, sizes: dict[str, Size]) -> Tensor:
    shape = tuple(sizes[label] for label in labels)
    fits = all(convert.same_size(*pair) is True for pair in zip(array.shape, shape, strict=True))
    return array if fits else tnp.broadcast_to(array, shape)


def _cost(terms: Sequence[_Term], pair: tuple[int, ...], sizes: dict[str, Size]) -> int:
    labels = {label for position in pair for label in terms[position].labels}
    return math.prod(size if type(size := sizes[label]) is int else _ASSUMED_SIZE for label in labels)


def _summed(term: _Term, needed: str) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    if not axes:
        return term
    labels = "".join(label for label in term.labels if label in needed)
    return _Term(term.array.sum(axis=axes, dtype=term.array.dtype), labels)


def _product(left: _Term, right: _Term, needed: str) -> _Term:
    left, right = _summed(left, needed + right.labels), _summed(right, needed + left.labels)
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    a, b = left.ordered(batch + inner + rows), right.ordered(batch + inner + columns)
    axes = range(len(batch), len(batch) + len(inner))
    # A dot product for each item of the batch is too little work for `matmul`.
    if batch and not rows and not columns:
        return _summed(_Term(a * b, "".join(batch + inner)), needed)
    return _Term(contract(a, b, axes, axes, len(batch)), "".join(batch + rows + columns))
