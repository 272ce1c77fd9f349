"""What an array that leaves the graph has besides its elements: a lock, metadata and a byte order."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from oracle import assert_same

import branchwise as bw


def frozen(x):
    x = x + 1
    x.setflags(write=False)
    return x[::2]


VIEWS = {
    "diagonal": lambda x: x.diagonal(),
    "own diagonal": lambda x: (x + 1).diagonal(),
    "windows": lambda x: sliding_window_view(x.ravel(), 2),
    "broadcast": lambda x: np.broadcast_to(x[0] + 1, (4, 4)),
    "broadcast to itself": lambda x: np.broadcast_to(x, x.shape),
    "frozen": frozen,
}
CALLS = [(np.arange(16.0).reshape(4, 4), np.int64(count)) for count in (0, 1, 2)]


def assert_same_locks(got, want):
    assert_same(got, want)
    assert [each.flags.writeable for each in got] == [each.flags.writeable for each in want]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_lock_outlasts_joins_reshapes_and_lists(view):
    def locks(x, count):
        both = view(x) if count else view(-x)
        one = view(x) if count else view(x).copy()
        carried, listed = view(x), []
        for turn in range(count):
            listed.append(carried)
            carried = view(x).copy() if turn else view(-x) * 2
        shaped = view(x).reshape(-1), view(x).reshape(2, 1, -1), view(x).ravel(), one.reshape(-1, 2)
        return [view(x), both, one, one[1:], carried, *shaped, *listed]

    decorated = bw.function(locks)
    for call in CALLS:
        assert_same_locks(decorated(*call), locks(*call))


def test_a_saved_graph_keeps_a_lock_that_depends_on_the_run(tmp_path):
    def locks(x, count):
        return [x.diagonal() if count else x[0], *(x.diagonal() if i else x[i] for i in range(count))]

    bw.save(bw.function(locks).trace(*CALLS[0]), tmp_path / "graph")
    loaded = bw.load(tmp_path / "graph")
    for call in CALLS:
        assert_same_locks(loaded(*call), locks(*call))


METRES = np.dtype(float, metadata={"unit": "m"})


def test_an_array_that_is_given_a_dtype_keeps_its_metadata():
    def given(x):
        made = x.view(METRES), x.astype(METRES), np.zeros(2, dtype=METRES), np.array(x, METRES), x + 1
        return made, [each.dtype.metadata and each.dtype.metadata["unit"] for each in made]

    arrays, units = bw.function(given)(np.ones(2))
    assert units == ["m", "m", "m", "m", None]
    assert [each.dtype.metadata for each in arrays] == [METRES.metadata] * 4 + [None]


def test_metadata_that_would_be_lost_is_refused():
    unit = bw.function(lambda x: x.dtype.metadata)
    assert unit(np.ones(2)) is None
    with pytest.raises(bw.TraceError, match=r"test_array_flags\.py:\d+: .*an input's dtype"):
        unit(np.ones(2, METRES))
    with pytest.raises(bw.TraceError, match=r"test_array_flags\.py:\d+: .*cannot leave"):
        bw.function(lambda x: x.view(np.dtype(float, metadata={"sum": x.sum()})))(np.ones(2))


@pytest.mark.parametrize(
    "swap",
    [lambda x: x.astype(">f8").tobytes(), lambda x: np.frombuffer(x, ">i4"), lambda x: np.ones(2, ">i4")],
)
def test_another_byte_order_is_refused(swap):
    with pytest.raises(bw.TraceError, match=r"test_array_flags\.py:\d+: .*byte order"):
        bw.function(swap)(np.ones(2))
