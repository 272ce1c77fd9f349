"""The three transforms under `scipy.fft`, over the loops of `np.fft`, which run without a host call.

`scaling` is 0, 1 or 2, for a factor of one, of one over the root of the length, or of one over the length.
"""

from collections.abc import Sequence

import numpy as np

from branchwise.base.dtypes import RealArray


def _factor(x: RealArray, length: int, scaling: int) -> np.generic:
    real: type[np.generic] = x.real.dtype.type
    return real(1 if scaling == 0 else 1 / np.sqrt(length) if scaling == 1 else 1 / length)


def _along(name: str, x: RealArray, axis: int, factor: np.generic, size: int, is_real: bool) -> RealArray:
    loop = getattr(np.fft._pocketfft_umath, name)  # type: ignore[attr-defined]
    shape = list(x.shape)
    shape[axis] = size
    result = np.empty(shape, factor.dtype if is_real else np.result_type(factor, 1j))
    with np.errstate(all="ignore"):
        loop(x, factor, axes=[(axis,), (), (axis,)], out=result)
    return result


def _of_complex(x: RealArray, axes: Sequence[int], forward: bool, scaling: int) -> RealArray:
    for axis in axes:
        length = x.shape[axis]
        x = _along("fft" if forward else "ifft", x, axis, _factor(x, length, scaling), length, False)
    return x


def _mirrored(half: RealArray, axes: Sequence[int], length: int) -> RealArray:
    """Complete the transform of real data, by its symmetry."""
    rest = np.moveaxis(np.moveaxis(half, axes[-1], 0)[1 : (length + 1) // 2][::-1], 0, axes[-1]).conj()
    for axis in axes[:-1]:
        rest = np.roll(np.flip(rest, axis), 1, axis)
    return np.concatenate([half, rest], axes[-1])


def _delivered(result: RealArray, out: RealArray | None) -> RealArray:
    if out is None:
        return result
    out[...] = result
    return out


def real_to_complex(
    x: RealArray, axes: Sequence[int], forward: bool, scaling: int, out: RealArray | None
) -> RealArray:
    length = x.shape[axes[-1]]
    factor = _factor(x, length, scaling)
    if length % 2:
        half = _along("rfft_n_odd", x, axes[-1], factor, length // 2 + 1, False)
    else:
        half = _along("rfft_n_even", x, axes[-1], factor, length // 2 + 1, False)
    result = _of_complex(half, axes[:-1], True, scaling)
    return _delivered(result if forward else result.conj(), out)


def complex_to_complex(
    x: RealArray, axes: Sequence[int], forward: bool, scaling: int, out: RealArray | None
) -> RealArray:
    if x.dtype.kind == "c":
        return _delivered(_of_complex(x, axes, forward, scaling), out)
    half = real_to_complex(x, axes, forward, scaling, None)
    return _delivered(_mirrored(half, axes, x.shape[axes[-1]]), out)


def complex_to_real(
    x: RealArray, axes: Sequence[int], length: int, forward: bool, scaling: int, out: RealArray | None
) -> RealArray:
    if length == 0:
        length = 2 * x.shape[axes[-1]] - 1
    if length // 2 + 1 != x.shape[axes[-1]]:
        raise ValueError("bad lastsize")
    x = _of_complex(x.conj() if forward else x, axes[:-1], False, scaling)
    return _delivered(_along("irfft", x, axes[-1], _factor(x, length, scaling), length, True), out)
