"""The rewrites that only large arrays get, and the nodes that stand for a few ops, give what NumPy gives."""

import copy
import pickle

import numpy as np
import pytest
from oracle import check

import branchwise as bw

RNG = np.random.default_rng(17)


def draw(*shape, dtype=np.float64):
    """Small whole numbers, whose sums are exact in any order."""
    return RNG.integers(-4, 5, shape, dtype=np.int8).astype(dtype)


def listing(function, *arguments):
    """Compare with NumPy, and return the text of the graph."""
    return str(check(function, arguments).trace(*arguments))


MATRIX = draw(1031, 523)
LAYOUTS = {
    "rows": MATRIX,
    "columns": np.asfortranarray(MATRIX),
    "narrow": draw(33001, 33, dtype=np.float32),
    "wide": draw(35, 15001),
}


def residual_gradient(a, x, y):
    errors = np.maximum(a @ x, 0) - 2 * y
    return a.T @ errors, errors.sum()


def both_in_place(a, x, y):
    y += a @ x
    x -= y @ a


def independent_in_place(a, x, y):
    weights = y * 2
    y += a @ x
    x -= weights @ a


PAIRS = [
    lambda a, x, y: (a @ x) @ a,
    lambda a, x, y: a @ (y @ a),
    lambda a, x, y: (y @ a, a @ x),
    residual_gradient,
    both_in_place,
    independent_in_place,
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("function", PAIRS)
def test_two_thin_products_share_a_pass(function, layout):
    a = LAYOUTS[layout]
    x, y = (draw(size, dtype=a.dtype) // 4 for size in a.shape[::-1])
    assert "paired_products" in listing(function, a, x, y)


def test_a_store_between_two_products_may_change_their_operands():
    def steps(a, x, y, out):
        out += a @ x
        return y @ a

    decorated = bw.function(steps)
    for choose in (lambda a, y: a[:, 3], lambda a, y: y, lambda a, y: y[::-1], lambda a, y: y.copy()):
        outcomes = []
        for run in (steps, decorated):
            a, y = MATRIX.copy(), MATRIX[:, 0].copy()
            outcomes.append((run(a, MATRIX[0], y, choose(a, y)), a, y))
        np.testing.assert_equal(*outcomes)


def test_paired_products_take_any_strides_and_threads(set_threads):
    decorated = bw.function(residual_gradient)
    a = RNG.normal(size=(1031, 1046))
    for part in (a[:, :523], a[::-1, 523:], a[:, ::2]):
        arguments = part, a[0, ::2], a[::-1, 0]
        set_threads(1)
        alone = decorated(*arguments)[0]
        set_threads(3)
        np.testing.assert_array_equal(decorated(*arguments)[0], alone)
        np.testing.assert_allclose(alone, residual_gradient(*arguments)[0], atol=1e-8)


@pytest.mark.parametrize(
    "function",
    [lambda s, a, x, y: s * a @ x, lambda s, a, x, y: y @ (a - s), lambda s, a, x, y: (s * a.T) @ y],
)
def test_a_computed_matrix_is_fused_with_its_thin_product(function):
    for scale in np.array([3, np.inf]):
        assert "matmul" not in listing(function, scale, MATRIX[:200], draw(523), draw(200))


def upper(x, y):
    out = np.zeros((40, 40))
    for i in range(40):
        out[i, i:] = x[:, i] @ y[:, i:40]
    return out


def lower(x, y):
    out = np.zeros((40, 40))
    for i in range(40):
        out[i, :i] = y[:i] @ x[i]
    return out


def past_the_end(x, y):
    out = np.zeros((41, 40))
    for i in range(41):
        out[i, i + 1 :] = x[:, i] @ y[:, i + 1 :]
    return out


def band(x, y):
    out = np.zeros((40, 40))
    for i in range(40):
        out[i, i : i + 2] = x[:, i] @ y[:, i : i + 2]
    return out


@pytest.mark.parametrize("function", [upper, lower, past_the_end, band])
def test_products_with_the_slices_of_a_triangle_leave_their_loop(function):
    text = listing(function, draw(40, 40), draw(40, 40))
    assert ("matmul" in text.partition("while")[2]) == (function is band)


CONTRACTIONS = [
    (lambda a, b: (a[:, :, None] * b).sum(1), (9, 11), (11, 13)),
    (lambda a, b: (b * a[:, None]).sum(-1, keepdims=True), (9, 11), (13, 11)),
    (lambda a, b: (a[:, 1:4, ::2, None] * b).sum((1, 2)), (9, 5, 6), (3, 3, 8)),
    (lambda a, b: (a[:, 1:4, :2, None] * b).sum((1, 2)), (15, 5, 6), (3, 2, 19)),
    (lambda a, b: (a[::2, 1:, :4, None] * b[:, 1:]).sum((1, 2)), (90, 31, 6), (30, 5, 40)),
    (lambda a, b: (a[..., None, None] * b[:, None]).sum((0, 3)), (12, 7), (12, 9, 1)),
]


@pytest.mark.parametrize(("function", "left", "right"), CONTRACTIONS)
def test_a_sum_of_broadcast_products_is_a_matrix_product(function, left, right):
    assert "contraction" in listing(function, draw(*left, dtype=np.float32), draw(*right, dtype=np.float32))


def test_a_contraction_still_broadcasts_and_raises():
    def window(a, b, start, stop):
        return (a[:, start:stop, None] * b).sum(1)

    def pointwise(a, b, start, stop):
        return (a[:, start:stop, :, None] * b).sum((1, 2))

    cube = draw(9, 5, 8)
    check(pointwise, *((cube, cube[:, 0].T, *np.array(ends)) for ends in [(2, 3), (1, 4), (3, 3)]))
    a, b = draw(9, 20), draw(8, 12)
    decorated = check(window, *((a, b, *np.array(ends)) for ends in [(2, 10), (4, 5), (15, 23), (3, 3)]))
    assert "contraction" in str(decorated.trace(a, b, *np.array([2, 10])))


def through_mask(x, mask):
    own = x.copy()
    own[mask] = x[mask][::-1] + 1
    x[mask] = own[mask] * 2
    return own, x[mask], len(x[mask])


@pytest.mark.parametrize(
    ("shape", "rank", "dtype"),
    [
        ((70001,), 1, np.int8),
        ((700,), 1, np.int16),
        ((13, 67), 2, np.float32),
        ((13, 67), 2, np.complex128),
        ((200, 3), 1, np.int64),
        ((333,), 1, np.int64),
        ((0, 3), 1, np.int64),
    ],
)
def test_masks_need_no_positions(shape, rank, dtype):
    x = draw(*shape, dtype=dtype)
    masks = [RNG.random(shape[:rank]) < share for share in (0, 0.01, 0.5, 0.995, 1)]
    odd_bytes = (masks[2].view(np.uint8) * 128).view(bool)
    calls = [(x, mask) for mask in [*masks, odd_bytes]] + [(np.asfortranarray(x), masks[2])]
    assert "masked" in str(check(through_mask, *calls).trace(x, masks[0]))


def test_masks_that_change_overlap_or_do_not_fit():
    def stale(x, mask):
        positions = np.nonzero(mask)
        mask[:] = False
        return x[positions]

    def shifted(x, mask):
        x[np.nonzero(mask)] = x[: mask.sum()]

    def own_mask(mask):
        mask[mask] = ~mask[mask]

    def assigned(x, mask, values):
        x[mask] = values

    x, mask = np.arange(300.0), RNG.random(300) < 0.5
    check(stale, (x, mask))
    if np.__version__ != "2.0.0":  # which reads values that it has already overwritten
        check(shifted, (x, mask))
    check(own_mask, (mask,))
    check(lambda x, mask: x[np.nonzero(mask)], (x[:100], mask), (x, mask[:100]))
    check(lambda x, mask: x[::-2][mask[::2]], (x, mask))
    check(assigned, (x, mask, x[:1]), (x, mask, x[: mask.sum()] + 1))
    with pytest.raises(ValueError, match="3"):
        bw.function(assigned)(x, mask, x[:3])


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.complex128])
def test_a_cheap_assignment_through_a_mask_is_a_select(dtype):
    def iterate(z, c):
        z, c = z.copy(), c.copy()
        for _ in range(3):
            live = abs(z) < 4
            z[live] = z[live] ** 2 + c[live]
            c[live] -= z[live]
        return z, c

    def overwritten(z, c):
        z, live = z.copy(), c != 0
        taken = c[live]
        c[:] = 1
        z[live] = taken * 2
        return z

    arguments = draw(2, 9, 31, dtype=dtype)
    assert "nonzero" not in listing(iterate, *arguments)
    check(overwritten, tuple(arguments))


def smoothed(x):
    y = np.empty_like(x)
    y[..., 0] = x[..., 0]
    for k in range(1, x.shape[-1]):
        y[..., k] = np.maximum(x[..., k] + x[..., k - 1], y[..., k - 1] - 1)
    y[0] = 7
    return y, y.ravel()[:50]


def swept_twice(x):
    y = x + 1
    for k in range(1, x.shape[-1]):
        y[1:, ..., k] += y[:-1, ..., k - 1]
    for k in range(x.shape[-1]):
        x[..., k] = y[..., k] - x[..., k - 1]


def one_too_far(x):
    total = np.zeros(x.shape[:-1])
    for k in range(x.shape[-1]):
        total += x[..., k] * x[..., k + 1]
    return total


@pytest.mark.parametrize("shape", [(4100, 64), (70, 60, 63)])
@pytest.mark.parametrize("function", [smoothed, swept_twice, one_too_far])
def test_loops_over_columns_get_them_contiguous(function, shape):
    assert "contiguous" in listing(function, draw(*shape))


def test_a_column_that_outlives_its_loop_is_still_a_view():
    def last_column(x):
        column, total = x[:, 0], x[:, 0] * 0
        for k in range(64):
            column = x[:, k]
            total = total + column + x[:, k - 1] + x[:, k - 2]
        return column, total

    x = draw(4100, 64)
    check(last_column, (x,))
    assert np.shares_memory(bw.function(last_column)(x)[0], x)


def swept_with_a_column(x):
    y = np.zeros(x.shape)
    for k in range(1, x.shape[1]):
        y[:, k] = y[:, k - 1] * 0.5 + x[:, k]
    return y, y.ravel(), y[:, 3]


def assigned_through_transpose(x):
    y = x * 2
    y.T[:] = x.T + 1
    return y, y.ravel()


def selected_through_transpose(x):
    y = x * 2
    turned, source = y.T, x.T
    mask = source > 0
    turned[mask] = source[mask] * 3
    return y, y.ravel()


@pytest.mark.parametrize(
    "function", [swept_with_a_column, assigned_through_transpose, selected_through_transpose]
)
def test_a_rewritten_array_keeps_its_order_and_its_views(function):
    x = draw(4200, 70)
    whole, *views = bw.function(function)(x)
    np.testing.assert_allclose(whole, function(x)[0], atol=1e-12)
    assert whole.flags.c_contiguous
    assert all(np.shares_memory(whole, view) for view in views)


def limited_diffusion(u):
    curvature = u[2:, 1:-1] + u[:-2, 1:-1] - 2 * u[1:-1, 1:-1]
    step = curvature[:, 1:] - curvature[:, :-1]
    flux = np.where(step > 0, 0, step)
    return flux[1:] - flux[:-1] + curvature[1:, -flux.shape[1] :]


def diffuse_in_place(u):
    flux = u[1:] - u[:-1]
    u[1:-1] += flux[1:] - flux[:-1]


def overwritten_between(u):
    flux = u[1:] - u[:-1]
    u[5] = 0
    return flux[1:] - flux[:-1]


@pytest.mark.parametrize("function", [limited_diffusion, diffuse_in_place, overwritten_between])
def test_a_chain_of_stencils_is_one_group(function):
    assert listing(function, MATRIX).count("fused") == (function is not overwritten_between)


def test_small_inputs_that_a_slice_overwrites_are_read_first():
    def eliminate(a):
        own = a.copy()
        for k in range(3):
            a[:] = np.minimum(a, a[:, k, None] + a[k])
            own[1:] -= own[1:, k, None] * own[k + 1]
        return own

    check(eliminate, (draw(70, 50),), (draw(70, 50, dtype=np.int32),))


def test_native_code_selects_by_length_exactly():
    def inside(z, limit):
        single = z.view(np.complex64)[: len(z)]
        return np.where(abs(z) < limit, -z, z), np.where(np.float32(limit) >= abs(single), single, 1j)

    far = RNG.normal(size=2048).view(complex)
    on_circle = 2 * np.exp(1j * RNG.random(1024))
    odd = np.resize([complex(np.inf, np.nan), 1e200, 1e-200j, 0, 1, 3], 1024)
    graph = bw.function(inside).trace(far, np.float64(2))
    graph.compile()
    single = np.tile(on_circle.astype(np.complex64), 2).view(complex)
    for z in (far, on_circle, single, odd, np.where(np.isnan(odd), np.inf, odd)):
        for limit in np.array([2, 0, -1, 1e-200, 1e30, np.nan]):
            with np.errstate(all="ignore"):
                np.testing.assert_equal(graph(z, limit), inside(z, limit))


def test_a_strided_row_that_is_repeated_is_read_once():
    def spread(points, table):
        table += (points[:, :1] - points[:, 0]) * table[:, 1]

    check(spread, (draw(50, 3), draw(50, 50)))


def test_native_code_joins_short_rows():
    def normalise(image, mean, scale, top):
        return np.clip((image - mean) / scale, -1, top)

    arguments = draw(150, 131, 3, dtype=np.float32), *RNG.random((2, 3), np.float32), np.float32(2)
    graph = bw.function(normalise).trace(*arguments)
    graph.compile()
    np.testing.assert_array_equal(graph(*arguments), normalise(*arguments))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (residual_gradient, (MATRIX, draw(523), draw(1031))),
        (through_mask, (draw(90), draw(90) > 0)),
        (smoothed, (draw(4100, 64),)),
        (limited_diffusion, (MATRIX,)),
    ],
)
def test_rewritten_graphs_are_saved(function, arguments):
    loaded = pickle.loads(pickle.dumps(bw.function(function).trace(*arguments)))
    np.testing.assert_equal(loaded(*copy.deepcopy(arguments)), function(*copy.deepcopy(arguments)))
