"""`np.fft` is traced down to NumPy's own loops, which run in the engine."""

import warnings

import numpy as np
import pytest
from oracle import check

import branchwise as bw

_RNG = np.random.default_rng(0)
REAL = _RNG.normal(size=(3, 6, 5))
COMPLEX = REAL + 1j * _RNG.normal(size=REAL.shape)
NORMS = (None, "backward", "ortho", "forward")


def same_bits(function, *args):
    with warnings.catch_warnings(action="ignore"):
        got, want = bw.function(function, host_calls=False)(*args), function(*args)
    for mine, theirs in zip(got, want, strict=True):
        assert mine.dtype == theirs.dtype
        np.testing.assert_array_equal(mine, theirs)


def inputs_for(name):
    real = [REAL, REAL.astype(np.float32), (REAL * 9).astype(np.int16), REAL.astype(np.float16)]
    return real if name.startswith(("rfft", "ihfft")) else [COMPLEX, COMPLEX.astype(np.complex64), *real[:3]]


@pytest.mark.parametrize("name", "fft ifft rfft irfft hfft ihfft".split())
def test_along_one_axis(name):
    transform = getattr(np.fft, name)
    options = [(None, -1, None), (1, 0, "backward"), (4, 1, "ortho"), (9, -1, "forward"), (None, 1, "ortho")]
    for x in inputs_for(name):
        same_bits(lambda x: [transform(x[:, ::-1], *each) for each in options], x)


@pytest.mark.parametrize("name", "fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn".split())
def test_along_several_axes(name):
    transform = getattr(np.fft, name)
    for x in inputs_for(name)[:2]:
        same_bits(lambda x: [transform(x), transform(x, (4, -1), (2, 0), "ortho")], x)


@pytest.mark.parametrize("norm", NORMS)
def test_lengths_that_only_a_run_knows(norm):
    def round_trip(x, n):
        spectrum = np.fft.rfft(x[x > -1], n, norm=norm)
        kept = np.fft.fftshift(np.fft.fft(x[:n], norm=norm)) * np.fft.ifftshift(np.fft.fftfreq(n, 0.5))
        return np.fft.irfft(spectrum * np.fft.rfftfreq(n), n, norm=norm), np.fft.ifft(kept)

    calls = [(REAL.ravel(), np.int64(n)) for n in (8, 7, 1, 0, -2)]
    assert check(round_trip, *calls).trace_count == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda z: np.fft.fft(z, axis=0, out=z) is z,
        lambda z: np.fft.irfft(z[0], out=np.zeros((6, 8), np.float32)),
        lambda z: np.fft.fft(z, out=z[0]),
        lambda z: np.fft.fft(z, norm="other"),
        lambda z: np.fft.fft(z, axis=3),
        lambda z: np.fft.fft(z[:0]),
        lambda z: np.fft.fft(z[:0], axis=0),
        lambda z: np.fft.fft(z[:0], 3, axis=0),
        lambda z: np.fft.rfft(z),
        lambda z: np.fft.fft([z[0, 0, 0], 2]),
    ],
)
def test_outputs_and_errors(function):
    check(function, (COMPLEX,))


def test_saving(tmp_path):
    def smooth(x):
        return np.fft.irfft2(np.fft.rfft2(x)[..., :2], x.shape[1:])

    bw.save(bw.function(smooth).trace(REAL), tmp_path / "graph")
    np.testing.assert_array_equal(bw.load(tmp_path / "graph")(REAL), smooth(REAL))


def test_a_gradient_is_refused():
    with pytest.raises(bw.TraceError, match="gradient"):
        bw.grad(lambda x: np.fft.irfft(np.fft.rfft(x)).sum())(REAL)
