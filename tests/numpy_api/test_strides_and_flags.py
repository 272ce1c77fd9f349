"""What an array is beyond its contents: views that see writes, flags, and attributes that are assigned."""

import numpy as np
import pytest
from differences import assert_close, check_gradients, weighted_sum
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from oracle import check

import branchwise as bw

X = np.array([0.0, 0.3, 9.0, 0.2, 1.1, 0.7, -6.0, 1.9])
MATRIX = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize("source", [lambda x: x, lambda x: x * 2, lambda x: (x * 2).reshape(2, 4).ravel()])
def test_windows_see_later_writes(source):
    def smoothed(x, limit):
        x = source(x)
        windows = sliding_window_view(x, 3)
        frames = as_strided(x, (3, 4), (2 * x.strides[0], x.strides[0]), writeable=False)
        while windows.std(axis=1).max() > limit:
            worst = (windows.std(axis=1) + 1e-6 * np.arange(6)).argmax()
            x[worst : worst + 3] = windows[worst].mean()
        return windows.sum(axis=-1), frames.max(axis=1)

    check(smoothed, (X, np.float64(1)), (X, np.float64(50)))


def test_windows_that_a_branch_chose_or_a_loop_took():
    def chosen(x, n):
        y = x + 1
        windows = sliding_window_view(y, 2) if n > 1 else sliding_window_view(y[::2], 3)
        y[2] = 100
        for _ in range(n):
            x = np.pad(np.exp(-sliding_window_view(x * x, 3)).sum(axis=1), 1)
        return windows + 0, x

    check(chosen, *((X, np.int64(n)) for n in range(3)))


def test_a_reshaped_copy_of_windows_can_be_written():
    def centered(x, shape):
        columns = sliding_window_view(x, (2, 2)).reshape(shape)
        is_writeable = columns.flags.writeable
        columns -= columns.mean()
        return columns, is_writeable

    decorated = check(centered, (X.reshape(2, 4), (-1, 4)))
    with pytest.raises(bw.TraceError, match="read-only"):
        decorated(X.reshape(2, 4), (3, 2, 2))


def test_read_only_views_leave_the_graph_read_only(tmp_path):
    def views(x):
        windows = sliding_window_view(x, 2, 1)
        unlocked = sliding_window_view(x, 2, 1, writeable=True), np.einsum("ii->i", x[:, :2])
        return windows, windows[1], (x * 2).diagonal(), np.broadcast_to(x, (2, 2, 3))[0], *unlocked

    bw.save(bw.function(views).trace(MATRIX), tmp_path / "views")
    for run in (views, bw.function(views), bw.load(tmp_path / "views")):
        assert [view.flags.writeable for view in run(MATRIX)] == [False] * 4 + [True] * 2


def test_a_write_through_windows():
    def f(x, writeable):
        y = x.copy()
        sliding_window_view(y, 3, writeable=writeable)[1::3, 0] = -1
        as_strided(y[1:], (2, 2), (16, 8))[1] += 5
        return y

    check(f, (X, True), (X, False))


@pytest.mark.parametrize("strides", [(16,), (-8,), (2**62,), (3,)])
@pytest.mark.parametrize("source", [lambda x: x, lambda x: x + 1])
def test_as_strided_stays_within_its_array(source, strides):
    with pytest.raises(bw.TraceError, match=r"test_strides_and_flags.py.*(reaches outside|not aligned)"):
        bw.function(lambda x: as_strided(source(x), (5,), strides).sum())(X)


def test_bits_of_a_float_in_a_loop():
    def f(a, ridge):
        work = np.require(a, np.float32, ["C", "W"])
        bits = work.view(np.int32)
        while work.flat[0] < ridge:
            work.flat[:: len(work) + 1] += ridge
            bits[0, 1] += 1 << 23
        return (np.int32(0x5F400000) - (bits >> 1)).view(np.float32), work.flat[1].view(np.uint32)

    a = np.array([[1.0, 2.0], [3.0, 4.0]])
    check(f, *((a.astype(kind), np.float32(ridge)) for kind in (np.float32, np.float64) for ridge in (2, 0)))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.view(np.int64).view(np.float64).sum(),
        lambda x: as_strided(sliding_window_view(x, 2), (2,), (16,)).sum(),
    ],
)
def test_views_without_a_gradient_are_refused(f):
    with pytest.raises(bw.TraceError, match="gradient"):
        bw.grad(f)(X)


def beyond_a_slice(x):
    return as_strided(x[len(x) - 1 :], (len(x) - 1, 2), (-8, -8))


def of_a_transpose(x):
    return as_strided(np.outer(x, x).T[1], (2, 2), (0, 16))


def before_and_after_a_write(x):
    y = x * x
    frames = as_strided(y, (2, 2), (8, 8))
    before = np.sin(frames)
    y[1] *= x[0]
    return before * frames


def in_a_loop(x):
    while x.sum() > 2:
        x = as_strided(np.concatenate([x, x]), (len(x), 2), (8, 8)).prod(axis=1) ** 0.25
        x = x - 0.3
    return x


@pytest.mark.parametrize("f", [beyond_a_slice, of_a_transpose, before_and_after_a_write, in_a_loop])
def test_as_strided_has_derivatives(f):
    x = np.array([1.1, 0.7, 1.9, 1.3])
    check_gradients(lambda x: weighted_sum(f(x)), x, dynamic=f is beyond_a_slice)
    assert_close(bw.jvp(f, (x,), (x,))[1], (f(x * (1 + 1e-6)) - f(x * (1 - 1e-6))) / 2e-6)


def test_flags_are_read_on_each_call():
    f = bw.function(lambda x: (x.flags.writeable, x.flags.c_contiguous, x.flags.owndata, x.base is None))
    locked = MATRIX.copy()
    locked.flags.writeable = False
    for x in (MATRIX, MATRIX.copy(), np.asfortranarray(MATRIX), locked):
        assert f(x) == f.__wrapped__(x)


def test_the_order_of_a_new_array_is_numpys_or_refused():
    f = check(lambda x: (x * 2).strides, (MATRIX,))
    with pytest.raises(bw.TraceError, match="memory order"):
        f(np.asfortranarray(MATRIX))
    with pytest.raises(bw.TraceError, match="memory order"):
        bw.function(lambda x: (x.T * 2).flags.c_contiguous)(MATRIX)


def test_locking_an_array():
    def f(x, writes):
        y = x * 2
        earlier = y[:]
        y.flags.writeable = False
        earlier[0] = 5
        if writes:
            y[1] = 5
        return y, y[1:].flags.writeable

    decorated = check(f, (X, False), (X, True))
    assert not decorated(X, False)[0].flags.writeable


def test_an_argument_gets_its_new_shape_and_flag():
    def f(x):
        x.shape = (2, -1)
        x[1] = 0
        x.setflags(write=False)
        return x

    x = X.copy()
    assert bw.function(f)(x) is x
    assert not x.flags.writeable
    np.testing.assert_array_equal(x, f(X.copy()))


def test_a_shape_that_depends_on_the_run_is_refused():
    def under_a_test(x):
        y = x * 2
        if x[0] > 0:
            y.shape = (2, 4)
        return y.size

    def under_two_names(x):
        y = x * 2
        z = y if x[0] > 0 else x
        y.shape = (2, 4)
        return z

    for f in (under_a_test, under_two_names):
        with pytest.raises(bw.TraceError, match="sets the shape"):
            bw.function(f)(X)


def test_flat_is_an_iterator():
    def f(a):
        items = a.flat
        first = next(items)
        rest = 0.0
        for position, (x, y) in enumerate(zip(items, a.T.flat, strict=False)):
            a.flat[-1] += position
            rest += x * y
        return first, rest, items.index, list(items), isinstance(items, np.flatiter), max(a.flat)

    check(f, (MATRIX,), (MATRIX.T,), (np.ones((4, 9)),))


def test_views_to_and_from_records():
    def f(a):
        records = a.view([("low", np.int32), ("high", np.int32), ("next", np.float64)])
        records["high"] += 1 << 20
        return records.view(np.float64) + 0, records["next"].view(np.int64) + 0

    check(f, (X.reshape(2, 4),))
