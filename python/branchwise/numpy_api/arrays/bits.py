"""Packing bits into bytes, and reading a buffer."""

from __future__ import annotations

import numpy as np

from branchwise.base.dtypes import BOOL
from branchwise.core.operands import check, constant, lift
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import memory, shapes
from branchwise.numpy_api.common import cast, composing, convert, implements, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, Axis, DTypeLike, IntLike

_BYTE = np.dtype(np.uint8)


def _is_little(bitorder: str) -> bool:
    convert.ask_numpy(np.packbits, [0], bitorder=bitorder)
    return bitorder.startswith("l")


def _widened(x: Tensor, length: IntLike) -> Tensor:
    """Cut the last axis to a length, or fill it up with zeros."""
    result = composing.filled((*x.shape[:-1], convert.as_index(length)), 0, x.dtype)
    kept = composing.smaller(x.shape[-1], result.shape[-1])
    result[..., :kept] = x[..., :kept]
    return result


@implements(np.packbits)
def _packbits(a: ArrayLike, /, axis: Axis = None, bitorder: str = "big") -> Tensor:
    x, axis = shapes.along_one_axis(a, axis)
    if x.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    bits = composing.moved_last(x if x.dtype == _BYTE else cast(x, BOOL), axis)
    packed = composing.run_op("pack_bits", bits, attrs=(_is_little(bitorder),))
    return convert.copied(composing.last_moved_to(packed, axis))


@implements(np.unpackbits)
def _unpackbits(
    a: ArrayLike, /, axis: Axis = None, count: IntLike | None = None, bitorder: str = "big"
) -> Tensor:
    x, axis = shapes.along_one_axis(a, axis)
    if x.dtype != _BYTE:
        raise TypeError("Expected an input array of unsigned byte data type")
    octets = composing.moved_last(x, axis)
    total = 8 * octets.shape[-1]
    bits = composing.run_op("unpack_bits", octets, attrs=(_is_little(bitorder),))
    if count is not None:
        count = convert.as_index(count)
        check(count >= -total, ValueError, "-count larger than number of elements")
        bits = _widened(bits, count + total * (count < 0))
    return convert.copied(composing.last_moved_to(bits, axis))


@implements(np.frombuffer, views=True)
def _frombuffer(buffer: object, dtype: DTypeLike = float, count: IntLike = -1, offset: IntLike = 0) -> Tensor:
    source, target = lift(buffer), convert.as_dtype(dtype)
    count, offset = convert.as_index(count), convert.as_index(offset)
    if isinstance(source, bytes):
        source = constant(np.frombuffer(source, _BYTE))
        source.read_only = memory.storage_of(source).lock = True
    if not isinstance(source, Tensor):
        raise unsupported("`np.frombuffer` of anything but an array or fixed bytes")
    memory.check_layout(memory.is_contiguous(source, "C"), "ndarray is not C-contiguous")
    octets = memory.view(source.reshape(-1), _BYTE)
    rest = octets.size - offset
    message = "offset must be non-negative and no greater than buffer length ({})"
    check((offset >= 0) & (rest >= 0), ValueError, message, octets.size)
    message = "buffer size must be a multiple of element size"
    check((count >= 0) | (rest % target.itemsize == 0), ValueError, message)
    check(count * target.itemsize <= rest, ValueError, "buffer is smaller than requested size")
    length = count * target.itemsize * (count >= 0) + rest * (count < 0)
    return memory.view(octets[offset : offset + length], target)
