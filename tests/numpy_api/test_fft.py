"""`np.fft` is traced down to NumPy's gufuncs, which become the `fft` op."""

import warnings

import numpy as np
import pytest
from differences import check_along_a_line, numeric_gradient, with_any_sizes
from oracle import check

import branchwise as bw

_RNG = np.random.default_rng(0)
REAL = _RNG.normal(size=(3, 6, 5))
COMPLEX = REAL + 1j * _RNG.normal(size=REAL.shape)
NORMS = (None, "backward", "ortho", "forward")


def nearly_same(function, *args):
    with warnings.catch_warnings(action="ignore"):
        got, want = bw.function(function, host_calls=False)(*args), function(*args)
    for mine, theirs in zip(got, want, strict=True):
        margin = 8 * np.finfo(theirs.dtype).eps * abs(theirs).max()
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=margin, strict=True)


def inputs_for(name):
    real = [REAL, REAL.astype(np.float32), (REAL * 9).astype(np.int16), REAL.astype(np.float16)]
    return real if name.startswith(("rfft", "ihfft")) else [COMPLEX, COMPLEX.astype(np.complex64), *real[:3]]


@pytest.mark.parametrize("name", "fft ifft rfft irfft hfft ihfft".split())
def test_along_one_axis(name):
    transform = getattr(np.fft, name)
    options = [(None, -1, None), (1, 0, "backward"), (4, 1, "ortho"), (9, -1, "forward"), (None, 1, "ortho")]
    for x in inputs_for(name):
        nearly_same(lambda x: [transform(x[:, ::-1], *each) for each in options], x)


@pytest.mark.parametrize("name", "fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn".split())
def test_along_several_axes(name):
    transform = getattr(np.fft, name)
    for x in inputs_for(name)[:2]:
        nearly_same(lambda x: [transform(x), transform(x, (4, -1), (2, 0), "ortho")], x)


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
    np.testing.assert_array_equal(bw.load(tmp_path / "graph")(REAL), bw.function(smooth)(REAL))


def test_every_kind_of_length():
    def transforms(x, z):
        return np.fft.fft(z), np.fft.ifft(z), np.fft.rfft(x), np.fft.irfft(z, len(x)), np.fft.fft(x)

    staged = with_any_sizes(transforms, (REAL[0, 0], COMPLEX[0, 0]))
    for n in (*range(1, 37), 127, 131, 254, 262, 625, 664, 1001, 1024, 4 * 257, 2310):
        x, y = _RNG.normal(size=(2, n))
        found = staged(x, x + 1j * y)
        for mine, theirs in zip(found, transforms(x, x + 1j * y), strict=True):
            assert np.linalg.norm(mine - theirs) <= 2e-15 * np.linalg.norm(theirs), n
        ends = found[-1][[0, 0 if n % 2 else n // 2]].imag
        assert not ends.any() and not np.signbit(ends).any(), "an angle would change its sign"


def test_many_lines_across_rows():
    nearly_same(lambda x: [np.fft.rfft2(x), np.fft.ifft(x, 70, axis=0)], _RNG.normal(size=(50, 21, 33)))


@pytest.mark.parametrize("name", "fft ifft rfft irfft hfft ihfft".split())
def test_gradients_along_one_axis(name):
    options = [(None, -1, None), (1, 0, "backward"), (4, 1, "ortho"), (9, -1, "forward"), (8, 1, None)]
    check_along_a_line(lambda x: [getattr(np.fft, name)(x, *each) for each in options], inputs_for(name)[0])


def test_gradients_along_several_axes_and_of_run_time_lengths():
    check_along_a_line(lambda x: np.fft.irfftn(np.fft.rfft2(x, (4, 7)) * np.fft.fftn(x)[:, 2:, 1:]), REAL / 9)

    def loss(x, n):
        return (np.fft.irfft(np.fft.rfft(x, n) ** 2, n + 1) ** 2).sum()

    x = REAL[0, 0]
    gradient = with_any_sizes(bw.grad(loss), (x, np.int64(0)))
    for n in map(np.int64, (1, 4, 5, 8)):
        np.testing.assert_allclose(gradient(x, n), numeric_gradient(loss, (x, n)), rtol=1e-6, atol=1e-7)
