"""`window`, and the arguments for which tf.data has `AUTOTUNE`."""

import itertools

import numpy as np
import pytest

from branchwise.data import AUTOTUNE, INFINITE, Dataset

SETTINGS = list(itertools.product((0, 1, 7), (1, 3), (None, 1, 2, 6), (1, 2), (False, True)))


def listed(windows):
    return [[int(item) for item in window] for window in windows]


def test_windows_are_slices_and_their_count_is_known():
    for count, size, shift, stride, drop_remainder in SETTINGS:
        want = [list(range(start, count, stride)[:size]) for start in range(0, count, shift or size)]
        want = [window for window in want if len(window) == size or not drop_remainder]
        windows = Dataset.range(count).window(size, shift, stride, drop_remainder)
        assert (listed(windows), len(windows)) == (want, len(want))
    assert Dataset.range(2).repeat().window(3).cardinality() == INFINITE


@pytest.mark.peer
def test_windows_are_tensorflows():
    tf = pytest.importorskip("tensorflow")
    for count, *options in SETTINGS:
        assert listed(Dataset.range(count).window(*options)) == listed(
            tf.data.Dataset.range(count).window(*options)
        )


def test_a_window_has_the_structure_of_an_element():
    rows = Dataset.from_tensor_slices((np.arange(3), {"text": ["a", "b", "c"]}))
    windows = rows.window(2, 1, drop_remainder=True).cache()
    pairs = windows.flat_map(lambda numbers, named: Dataset.zip(numbers.batch(2), named["text"].batch(2)))
    assert [[part.tolist() for part in pair] for pair in pairs] == [
        [[0, 1], ["a", "b"]],
        [[1, 2], ["b", "c"]],
    ]
    with pytest.raises(ValueError, match="flat_map"):
        list(windows.batch(2))


@pytest.mark.parametrize("threads", [AUTOTUNE, 3])
def test_threads_keep_the_order_and_pass_errors_on(threads):
    assert list(Dataset.range(9).map(lambda x: x * 2, threads).prefetch(AUTOTUNE)) == list(range(0, 18, 2))
    with pytest.raises(ZeroDivisionError):
        list(Dataset.range(9).map(lambda x: 1 // (int(x) - 4), threads))
