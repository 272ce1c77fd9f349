"""Products, and `numpy.linalg`."""

import itertools

import numpy as np
from drawing import INEXACT, NUMBERS
from harness import case

RUN_TIME = "known only at run time"
SUBSCRIPTS = """
    ij,jk->ik ij,jk bij,bjk->bik i,i i,j->ij ij->ji ij-> ij->j ii ii->i iij->ji ij,ij->i ij,j->i ,i->i ba
    ...ij,...jk->...ik ...i,...i->... i...,i ...ii->...i ij,jk,kl->il i,ij,j bhqd,bhkd->bhqk ij,kl->ik
    iji,j->i ijk,jil->kl Ab,bc ij,jk->im ij,jk->ikk
""".split()


def plain(d, shape=None, **options):
    return d.array(shape, special=False, **options)


def matrices(d, rows=None, columns=None, *, batch=None):
    """Return well-conditioned matrices, with distinct singular values."""
    rows = d.size() if rows is None else rows
    batch = d.choice((), (), (2,), (2, 1), (0,)) if batch is None else batch
    shape = (*batch, rows, rows if columns is None else columns)
    contents = d.generator.normal(size=shape) * 3 + np.eye(*shape[-2:]) * 10 * np.arange(2, shape[-1] + 2)
    dtype = np.dtype(d.choice(*INEXACT, "float64", "int64"))
    return (contents + 3j * d.generator.normal(size=shape) if dtype.kind == "c" else contents).astype(dtype)


@case(draws=80, refusals="`optimize` in this")
def einsum(d):
    subscripts = d.choice(*SUBSCRIPTS)
    sizes = {label: d.size() for label in subscripts}
    batch = d.shape(d.integer(0, 2))
    arrays, options = [], d.keywords(0.2, optimize=True)
    for labels in subscripts.partition("->")[0].split(","):
        shape = []
        for label in labels.replace("...", "."):
            shape += (
                d.broadcastable(batch)
                if label == "."
                else [sizes[label] and (1 if d.chance(0.05) else sizes[label])]
            )
        arrays.append(repr(plain(d, shape, **({"dtypes": "float64"} if options else {}))))
    call = f"np.einsum({subscripts!r}, {', '.join(arrays)}{options})"
    return f"{call}.copy()" if subscripts in ("ii->i", "iij->ji", "...ii->...i") else call


@case(draws=20)
def tensordot(d):
    shared, name = d.shape(d.integer(0, 2)), d.choice("np.tensordot", "np.linalg.tensordot")
    a, b = plain(d, d.shape(d.integer(0, 2)) + shared), plain(d, shared + d.shape(d.integer(0, 2)))
    pairs = ([-1 - i for i in range(len(shared))], list(reversed(range(len(shared)))))
    return f"{name}({a}, {b}, axes={d.choice(len(shared), pairs, 1, (0, -1))})"


@case("inner", "vdot", "outer", "kron", "linalg.outer")
def product(d, name):
    a = plain(d, max_rank=2 if name == "linalg.outer" else 3)
    return f"np.{name}({a}, {plain(d, d.choice(a.shape, a.shape[-1:], d.shape(max_rank=3)))})"


@case("vecdot", "linalg.vecdot")
def vecdot(d, name):
    a = plain(d)
    return f"np.{name}({a}, {plain(d, d.broadcastable(a.shape))}{d.keywords(axis=d.axis(a.ndim))})"


@case("linalg.matmul", *(name for name in ("matvec", "vecmat") if hasattr(np, name)), draws=8)
def with_matrix(d, name):
    size = d.size()
    a, b = (plain(d, d.choice((size,), (size, size), (2, size, size))) for _ in range(2))
    return f"np.{name}({a}, {b})"


@case("cross", "linalg.cross", refusals=RUN_TIME)
def cross(d, name):
    batch = d.shape(max_rank=2)
    a, b = (plain(d, (*d.broadcastable(batch), d.choice(3, 3, 3, 2))) for _ in range(2))
    return f"np.{name}({a}, {b}{d.keywords(0.2, axis=0)})"


@case(draws=50)
def norm(d):
    a = d.array(min_rank=1, max_rank=3, special=False)
    order = d.choice(None, None, 0, 1, 2, -1, -2, 3, 0.5, "np.inf", "-np.inf", "'fro'", "'nuc'")
    axis = d.choice(None, d.integer(-a.ndim, a.ndim - 1), (0, -1), (-1, 0))
    return f"np.linalg.norm({a}, {order}, {axis}{d.keywords(keepdims=True)})"


@case()
def vector_norm(d):
    a = d.array(dtypes=NUMBERS)
    return f"np.linalg.vector_norm({a}{d.keywords(axis=d.axes(a.ndim), keepdims=True, ord=d.choice(1, 3))})"


@case()
def matrix_norm(d):
    options = d.keywords(0.6, keepdims=True, ord=d.choice(1, 2, "nuc"))
    return f"np.linalg.matrix_norm({plain(d, min_rank=1)}{options})"


@case(draws=20)
def solve(d):
    a = d.given(matrices(d) * d.chance(0.9))
    size = a.shape[-1] + d.chance(0.05)
    return f"np.linalg.solve({a}, {plain(d, d.choice((size,), (size, 2), (2, size, 3)))})"


@case("inv", "det", "slogdet")
def of_square_matrices(d, name):
    a = d.given(matrices(d) * d.chance(0.9)) if d.chance(0.9) else plain(d, d.choice((3,), (2, 3)))
    return f"np.linalg.{name}({a})"


@case()
def cholesky(d):
    return f"np.linalg.cholesky({d.given(matrices(d) * d.choice(1, 1, 1, -1))}{d.keywords(upper=True)})"


@case(tolerance=10)
def eigh(d):
    return f"np.linalg.eigh({d.given(matrices(d))}{d.keywords(UPLO='U')})"


@case("eig", "eigvals", tolerance=10)
def general_spectrum(d, name):
    return f"np.linalg.{name}({d.given(matrices(d))})"


@case()
def eigvalsh(d):
    return f"np.linalg.eigvalsh({d.given(matrices(d))}{d.keywords(UPLO='U')})"


@case("qr", "svd", "svdvals", "pinv", "matrix_rank", "cond", tolerance=10)
def of_any_matrices(d, name):
    a = matrices(d, d.size(), d.size())
    if name == "pinv" and not a.size:  # NumPy keeps an integer dtype then.
        a = a.real.astype(np.float32)
    if name in ("pinv", "matrix_rank") and d.flag():
        a[..., :1, :] = 0
    options = {
        "qr": {"mode": d.choice("complete", "r")},
        "svd": {"full_matrices": False, "compute_uv": False},
        "pinv": {"rcond": 1e-5},
        "matrix_rank": {"tol": 25},
    }
    return f"np.linalg.{name}({d.given(a)}{d.keywords(0.4, **options.get(name, {}))})"


@case(draws=20, tolerance=1000)
def lstsq(d):
    a = matrices(d, d.size(), d.size(), batch=())
    if d.chance(0.3):
        a[:, :1] = 0
    b = plain(d, d.choice(a.shape[:1], (a.shape[0], 2)))
    return f"np.linalg.lstsq({d.given(a)}, {b}{d.keywords(rcond=1e-6)})"


@case(tolerance=10)
def matrix_power(d):
    return f"np.linalg.matrix_power({d.given(matrices(d))}, {d.integer(-2, 5)})"


@case()
def multi_dot(d):
    sizes = [d.size() for _ in range(d.integer(3, 5))]
    shapes = list(itertools.pairwise(sizes))
    if d.flag():
        shapes[-1] = shapes[-1][:1]
    return f"np.linalg.multi_dot({[plain(d, shape, dtypes='float64') for shape in shapes]})"
