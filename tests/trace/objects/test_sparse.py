"""SciPy's sparse matrices, and `np.matrix`, made inside a function."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import check

import branchwise as bw

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")


def triplets(seed):
    rng = np.random.default_rng(seed)
    return rng.integers(-2, 3, 9).astype(float), rng.integers(0, 4, 9), rng.integers(0, 3, 9)


def parts(matrix):
    return matrix.indptr, matrix.indices, matrix.data, matrix.shape


USES = {
    "dense": lambda m: (m.toarray(), m.tocoo().toarray(), m.tocsc().toarray(), m.diagonal(-1)),
    "found": lambda m: (sp.find(m), parts(m), m.nnz),
    "sums": lambda m: (m.sum(), m.sum(axis=0), m.sum(axis=1)),
    "vectors": lambda m: (m @ np.arange(3), m.T @ np.ones((4, 2)), m.tocoo() @ np.ones(3)),
    "entrywise": lambda m: (parts(m - 2 * m[::-1]), parts(m.multiply(m))),
    "product": lambda m: parts((square := m @ m.T) + square),
    "indexed": lambda m: (parts(m[[2, 0, 2]]), parts(m[:, [1, 1, 0]]), parts(m[1:, :2]), m[[0, -1], [1, 2]]),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_sparse_arrays(use):
    def f(values, rows, columns):
        return use(sp.csr_array((values, (rows, columns)), shape=(4, 3)))

    decorated = check(f, *map(triplets, range(6)))
    assert "callback" not in decorated.trace(*triplets(0)).ops()


def test_a_table_of_run_time_shape():
    def f(_, first, second):
        rows, columns = (np.unique(labels, return_inverse=True)[1] for labels in (first, second))
        table = sp.coo_matrix((np.ones(len(rows), int), (rows, columns))).tocsr()
        return table.toarray(), np.ravel(table.sum(axis=0)), np.asarray(table.sum(axis=1))

    check(f, *map(triplets, range(6)))


def test_diagonals():
    def f(values, *_):
        bands = sp.diags_array([values[:3], values[3:7], values[7:]], offsets=[1, 0, -2], shape=(4, 4))
        return bands @ values[:4], parts(bands.tocsr())

    check(f, *map(triplets, range(3)))


def test_a_bad_index_raises_scipys_error():
    check(
        lambda *given: sp.coo_array((given[0], given[1:]), shape=(3, 3)).toarray(), *map(triplets, range(3))
    )


def test_a_sparse_matrix_can_be_returned():
    found = bw.function(lambda x: sp.csr_array(x))(np.eye(3))
    assert type(found) is sp.csr_array
    np.testing.assert_array_equal((found @ found).toarray(), np.eye(3))


@pytest.mark.parametrize(
    "use",
    [
        lambda m: (m * m.T + 1, np.dot(np.ones(2), m), np.dot(m, m.T)),
        lambda m: (np.ones((1, 2)) * m, np.ones(3) - m, 2 * m, -m / m.max()),
        lambda m: (m[0], m[:, 1], m[1, 2], m[m.A > 1]),
        lambda m: (m.sum(), m.mean(axis=0), np.sum(m, axis=1), m.argmax(1)),
        lambda m: (
            np.ravel(m),
            m.ravel(),
            m.A1,
            m.reshape(3, 1, 2),
            np.asarray(m),
            np.asanyarray(m),
            np.sqrt(m),
        ),
        lambda m: (isinstance(m, np.ndarray), m.shape, len(m), list(m), (m @ m.T) ** 2),
    ],
)
def test_matrices(use):
    def f(x):
        found = use(np.asmatrix(x))
        return found, [type(each) is np.matrix for each in found]

    x = np.arange(6.0).reshape(2, 3)
    results = check(f, (x,), (x + 1,))(x)
    assert list(map(type, results[0])) == list(map(type, f(x)[0]))


def test_an_array_is_changed_in_place_by_the_elements_of_a_matrix():
    def f(x):
        matrix = np.asmatrix(x + 1)
        x -= matrix.T
        x *= matrix
        x /= matrix[0]
        return x, type(x) is np.ndarray

    check(f, (np.arange(4.0).reshape(2, 2),))


def test_a_small_part_of_a_buffer_is_copied_and_a_large_one_shared():
    def f(values, count):
        buffer = values + 1
        matrix = sp.csr_array((buffer[:count], np.arange(count), np.array([0, count])), shape=(1, 8))
        buffer[:] = -1
        return matrix.toarray()

    check(f, *((np.arange(8.0), np.int64(count)) for count in (2, 4, 8)))
