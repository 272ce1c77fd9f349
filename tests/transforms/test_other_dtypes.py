"""A gradient by or through float16 or complex values is refused, and one beside them is not."""

import numpy as np
import pytest

import branchwise as bw

X = np.array([0.5, -1.5])


def through_a_loop(x):
    z = x.astype(complex)
    while abs(z).sum() < 9:
        z = z * 2
    return z.real.sum()


def through_a_part(x):
    z = np.zeros(2, complex)
    z.imag = x
    return abs(z).sum()


@pytest.mark.parametrize(
    ("loss", "x", "word"),
    [
        (lambda x: abs(x * 1j).sum(), X, "complex"),
        (lambda x: np.linalg.norm(x + 1j), X, "complex"),
        (lambda x: np.fft.rfft(x).real.sum(), X, "complex"),
        (through_a_loop, X, "complex"),
        (through_a_part, X, "complex"),
        (lambda z: z.real.sum(), X + 1j, "complex"),
        (lambda pair: pair[0].sum() + pair[1].real.sum(), (X, X + 1j), "complex"),
        (lambda x: x.astype(np.float16).astype(float).sum(), X, "float16"),
        (lambda x: (x * x).sum(), X.astype(np.float16), "float16"),
    ],
)
def test_is_refused(loss, x, word):
    with pytest.raises(bw.TraceError, match=rf"(?s)test_other_dtypes\.py.*{word}"):
        bw.grad(loss)(x)


def test_values_that_do_not_vary_may_have_any_dtype():
    def loss(x, z, half):
        is_large = abs(x * z) > 2
        return (x * abs(z) * half * is_large).sum() + abs(bw.stop_gradient(x * z)).sum()

    np.testing.assert_allclose(bw.grad(loss)(X, np.array([3j, 2]), np.float16([1, 4])), [0, 8])
