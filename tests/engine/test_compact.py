"""The encodings of bfloat16 and int8 Variables, and the kernels that read them."""

import hashlib

import numpy as np
import pytest

import branchwise as bw

STORAGES = pytest.mark.parametrize("storage", ["bfloat16", "int8"])
MATRIX = bw.TensorSpec((None, None), np.float32)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def to_bfloat16(x):
    fraction, exponent = np.frexp(np.asarray(x, np.float64))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(np.float32)


def rounded(values, storage):
    """What the manual says that a storage keeps."""
    if storage == "bfloat16":
        return to_bfloat16(values)
    if values.ndim == 2 and values.shape[0] >= 16 * values.shape[1] >= 16 * 32:
        return rounded(values.T, storage).T
    matrix = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    blocks = [matrix[start : start + 32] for start in range(0, len(matrix), 32)]
    scales = [to_bfloat16(np.maximum(abs(block).max(0) / 127, 2.0**-126)) for block in blocks]
    kept = [np.rint(block / scale) * scale for block, scale in zip(blocks, scales, strict=True)]
    return np.concatenate(kept).reshape(values.shape)


def assert_product(got, a, b):
    want = np.asarray(a, np.float64) @ np.asarray(b, np.float64)
    assert (got.shape, got.dtype) == (want.shape, np.float32)
    np.testing.assert_allclose(got, want, rtol=0, atol=4e-6 * np.sqrt(a.shape[-1]) * abs(b).max(initial=1))


@STORAGES
def test_values_are_rounded_as_documented_and_only_once(storage):
    edges = (1, 2, 3, 4, 5, 31, 32, 33, 66)
    for shape in [
        (),
        (1,),
        (70,),
        (3, 20, 40),
        (530, 33),
        *((rows, columns) for rows in edges for columns in edges),
    ]:
        values = np.asarray(normal(*shape) * np.float32(10) ** (8 * normal(*shape[-1:])))
        kept = bw.Variable(values, storage=storage).numpy()
        np.testing.assert_array_equal(kept, rounded(values, storage), strict=True)
        np.testing.assert_array_equal(bw.Variable(kept, storage=storage).numpy(), kept)


@STORAGES
def test_the_bytes_that_files_hold_stay_the_same(storage):
    values = (np.arange(37 * 45, dtype=np.float32).reshape(37, 45) % 61 - 30) / 7
    digest = hashlib.sha256(bw.Variable(values, storage=storage)._compact.codes).hexdigest()
    assert digest[:16] == {"bfloat16": "5ccf5be22606cd6d", "int8": "c8e314e8116a2b4c"}[storage]


def test_special_values():
    special = np.float32([np.nan, np.inf, -np.inf, -0.0, 2.0**-130, 3e38])
    special.view(np.uint32)[0] = 0x7F800001  # Cutting its fraction would leave an infinity.
    kept = bw.Variable(special, storage="bfloat16").numpy()
    np.testing.assert_array_equal(kept, [np.nan, *to_bfloat16(special[1:])])
    assert np.signbit(kept[3])
    largest = np.finfo(np.float32).max
    with pytest.raises(ValueError, match="bfloat16 cannot hold"):
        bw.Variable([largest], storage="bfloat16")
    for bad in (np.nan, np.inf, -np.inf):
        with pytest.raises(ValueError, match="int8 cannot hold"):
            bw.Variable([1, bad], storage="int8")
    extreme = np.float32([[0, 1e-44, 1e-37, largest], [0, 0, -3e-38, -1e37]])
    np.testing.assert_array_equal(bw.Variable(extreme, storage="int8").numpy(), rounded(extreme, "int8"))


@STORAGES
@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 35), (31, 64), (67, 33), (96, 17), (293, 70), (70, 600), (530, 33)], ids=str
)
def test_products_on_either_side(storage, shape):
    w = bw.Variable(normal(*shape), storage=storage)
    kept = w.numpy()
    products = bw.function(lambda x, y: (x @ w, y @ w.T, w.T @ x.T, w @ y.T), signature=(MATRIX, MATRIX))
    for rows in (0, 1, 2, 3, 4, 7, 13, 200):
        x, y = normal(rows, shape[0]), normal(rows, 2 * shape[1])[:, ::-2]
        operands = [(x, kept), (y, kept.T), (kept.T, x.T), (kept, y.T)]
        for got, (a, b) in zip(products(x, y), operands, strict=True):
            assert_product(got, a, b)


@STORAGES
def test_products_that_are_not_finite_or_nearly_so(storage):
    values = normal(70, 40) / 100
    values[:32, 3] = values[:, 5] = 0
    if storage == "bfloat16":
        values[40, 7], values[69, 39] = np.inf, np.nan
    w = bw.Variable(values, storage=storage)
    flipped = bw.Variable(values.T, storage=storage)
    products = bw.function(lambda x: (x @ w, x @ flipped.T, x[:, :37] @ w[:37]), signature=(MATRIX,))
    for rows in (1, 5):
        for special in (1, np.inf, np.nan, 1e9, 1e37):
            x = normal(rows, 70)
            x[0, 2] = special
            with np.errstate(invalid="ignore"):
                wanted = x @ w.numpy(), x @ flipped.numpy().T, x[:, :37] @ w.numpy()[:37]
            for got, want in zip(products(x), wanted, strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
    assert products(normal(1, 70))[0][0, 5] == 0


@STORAGES
def test_threads_and_tiers_give_the_same_bits(storage, set_threads):
    w = bw.Variable(normal(330, 330), storage=storage)
    graph = bw.function(lambda x: (x @ w, np.tanh(x @ w.T)), signature=(MATRIX,)).trace()

    def results(threads):
        set_threads(threads)
        return [part.tobytes() for rows in (1, 3, 40) for part in graph(normal(rows, 330))]

    first = results(1)
    assert results(2) == first
    graph.compile()
    assert results(5) == first
