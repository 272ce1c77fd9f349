"""SciPy's signal and image processing, traced down to its compiled leaves."""

import numpy as np
import pytest
from oracle import check

import branchwise as bw

pytest.importorskip("scipy")
from scipy import fft, linalg, ndimage, signal, spatial, special
from scipy.spatial import distance

_RNG = np.random.default_rng(0)
WAVES = [(_RNG.normal(size=48),) for _ in range(2)]
IMAGES = [(_RNG.normal(size=(8, 9)),) for _ in range(2)]
B, A = signal.butter(2, 0.3)
SECTIONS = signal.butter(4, 0.3, output="sos")


def filtered_in_blocks(x):
    state, blocks = np.zeros(2), []
    for start in range(0, len(x), 8 if x[0] > 0 else 12):
        block, state = signal.lfilter(B, A, x[start : start + 8], zi=state)
        blocks.append(block.sum())
    return np.array(blocks)


def peaks(x):
    found, details = signal.find_peaks(x, height=0, distance=3, prominence=0.2)
    return x[found], details["prominences"].sum()


@pytest.mark.parametrize(
    "function",
    [
        filtered_in_blocks,
        peaks,
        lambda x: signal.filtfilt(B, A, x) - signal.sosfilt(SECTIONS, x),
        lambda x: signal.resample_poly(x, 2, 3)[::2],
        lambda x: fft.idct(fft.dct(x[x > 0], norm="ortho") * 2, 3),
        lambda x: special.zeta(x**2 + 2) + special.polygamma(1, x**2),
        lambda x: signal.fftconvolve(x[x > 0], x[:5]),
        lambda x: sum(np.tile(x, 10)),
    ],
)
def test_signals(function):
    check(function, *WAVES)


def blobs(image):
    labels, count = ndimage.label(ndimage.binary_opening(ndimage.gaussian_filter(image, 1) > 0, iterations=2))
    return labels, count, ndimage.distance_transform_edt(labels).max()


def smoothed_in_place(image):
    while image.std() > 0.3:
        ndimage.uniform_filter(image, 3, output=image)


def factored(image):
    (factor,) = linalg.get_lapack_funcs(("getrf",), (image.T,))
    lu, _, info = factor(image)
    return lu.trace() + info, factor.typecode


@pytest.mark.parametrize(
    "function",
    [
        blobs,
        smoothed_in_place,
        factored,
        lambda image: linalg.det(image.reshape(8, 3, 3)),
        lambda image: [image[box].sum() for box in ndimage.find_objects(ndimage.label(image > 0)[0])],
        lambda image: str(ndimage.find_objects((image * 3).astype(int), 9)),
        lambda image: linalg.qr(image, pivoting=True)[1] * linalg.schur(image @ image.T)[0].trace(),
        lambda image: ndimage.zoom(ndimage.median_filter(image.T, 3), 1.5) @ np.ones(12),
        lambda image: ndimage.center_of_mass(image**2),
        lambda image: signal.convolve2d(image, image[:2, :3], "same").T,
        lambda image: distance.cdist(image, image[:3]).argmin(1),
    ],
)
def test_images(function):
    check(function, *IMAGES)


@pytest.mark.parametrize("kind", [spatial.KDTree, spatial.cKDTree])
def test_nearest_neighbours(kind):
    captured = kind(IMAGES[0][0][:, :2])

    def nearest(image):
        points = image[image[:, 0] > -1, :2] * 2
        tree, total = kind(points), 0.0
        for row in points:
            gap, index = captured.query(row)
            total += gap * points[tree.query(row + 1)[1], 0] + index
        gaps, indices = tree.query(image[:, 2:4], k=2)
        fixed = kind(np.eye(2)).query(points)[1]
        return total, gaps.sum(1), points[indices], fixed + 1, type(captured.query(points[0])[1]).__name__

    check(nearest, *IMAGES)


@pytest.mark.parametrize("kind", [spatial.KDTree, spatial.cKDTree])
def test_neighbours_within_a_distance(kind):
    def near(image):
        points = image.reshape(-1, 3)
        tree = kind(points)
        around = [at for at in tree.query_ball_point(points[0], 1.5) if at % 2]
        pairs = list(tree.query_pairs(1.2))
        return points[around], pairs, tree.query_pairs(1e-9, output_type="ndarray").T

    check(near, *IMAGES)


def test_a_leaf_does_not_call_the_users_function():
    with pytest.raises(bw.TraceError):
        bw.function(lambda image: ndimage.generic_filter(image, lambda v: v[0], 3) + 1)(*IMAGES[0])


@pytest.mark.parametrize("name", "fft ifft rfft irfft hfft ihfft".split())
def test_fourier_transforms_stay_in_the_engine(name):
    def transforms(x):
        one, several = getattr(fft, name), getattr(fft, f"{name}n")
        return (
            one(x * 1, overwrite_x=True),
            one(x, 5, 0, "ortho"),
            one(x[x[:, 0].real > 0].T, norm="forward"),
            several(x),
            several(x, (6, 3), (1, 0), "ortho"),
        )

    images = [image for (image,) in IMAGES]
    if name not in ("rfft", "ihfft"):
        images += [images[0] + 1j * images[1], (images[1] - 1j * images[0]).astype(np.complex64)]
    for image in images[1:]:
        for got, want in zip(
            bw.function(transforms, host_calls=False)(image), transforms(image), strict=True
        ):
            assert got.dtype == want.dtype
            np.testing.assert_allclose(got, want, atol=1e3 * np.finfo(want.dtype).eps)


def test_several_workers_are_a_host_call():
    decorated = check(lambda x: fft.irfft(fft.rfft(x, workers=2) * 2), *WAVES)
    assert decorated.trace(*WAVES[0]).ops()["callback"] == 1


def test_another_fft_backend_is_noticed():
    class Backend:
        __ua_domain__ = "numpy.scipy.fft"
        __ua_function__ = staticmethod(lambda method, args, kwargs: args[0])

    decorated = check(lambda x: fft.dct(x), *WAVES)
    with fft.set_backend(Backend), pytest.raises(bw.TraceError, match="backend"):
        decorated(*WAVES[0])
