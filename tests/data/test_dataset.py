"""Each source and step, against plain Python."""

import collections
import gc
import threading

import numpy as np
import pytest

import branchwise as bw
from branchwise.data import INFINITE, UNKNOWN, Dataset

TEN = Dataset.range(10)


def listed(dataset):
    return [np.asarray(element).tolist() for element in dataset]


@pytest.mark.parametrize(
    "dataset, expected",
    [
        (Dataset.range(7, 0, -3), [7, 4, 1]),
        (Dataset.from_tensor_slices([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (Dataset.from_generator(lambda: iter("ab"), 2), ["a", "b"]),
        (Dataset.from_sequence([[1], [2, 3]]), [[1], [2, 3]]),
        (Dataset.zip(TEN, Dataset.range(5, 7)), [[0, 5], [1, 6]]),
        (Dataset.zip((TEN, TEN.repeat())).map(lambda a, b: a * b).take(3), [0, 1, 4]),
        (Dataset.zip({"a": TEN, "b": TEN.skip(8)}).map(lambda x: x["b"] - x["a"]), [8, 8]),
        (TEN.batch(4), [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]),
        (TEN.batch(4, drop_remainder=True).unbatch(), list(range(8))),
        (TEN.batch(4).skip(1).repeat(2).unbatch(), [4, 5, 6, 7, 8, 9] * 2),
        (Dataset.from_tensor_slices(np.arange(8).reshape(2, 2, 2)).unbatch().unbatch(), list(range(8))),
        (TEN.take(3).map(lambda n: np.full(n, 7)).padded_batch(3), [[[0, 0], [7, 0], [7, 7]]]),
        (TEN.take(2).map(np.arange).padded_batch(2, [3], -1), [[[-1, -1, -1], [0, -1, -1]]]),
        (Dataset.from_sequence([["a"], ["b", "c"]]).padded_batch(2), [[["a", ""], ["b", "c"]]]),
        (Dataset.from_tensor_slices([b"a\0", b"b"]).batch(2), [[b"a\0", b"b"]]),
        (TEN.take(2).repeat().take(5), [0, 1, 0, 1, 0]),
        (TEN.take(0).repeat(), []),
        (TEN.take(-1).shard(4, 1), [1, 5, 9]),
        (TEN.repeat().skip(-1), []),
        (TEN.take(1).concatenate(TEN.skip(9)).cache().prefetch(1), [0, 9]),
        (TEN.filter(lambda n: n > 7).assert_cardinality(2), [8, 9]),
        (TEN.take(3).flat_map(Dataset.range).assert_cardinality(3), [0, 0, 1]),
    ],
)
def test_elements_and_count_on_every_pass(dataset, expected):
    assert len(dataset) == len(expected)
    assert listed(dataset) == listed(dataset) == expected


def test_nothing_runs_before_it_is_read():
    calls = []
    dataset = TEN.map(lambda n: calls.append(n) or n).shuffle(3).batch(2).unbatch().cache().prefetch(2)
    assert (len(dataset), calls) == (10, [])
    assert listed(TEN.map(lambda n: calls.append(n) or n).take(2)) == calls == [0, 1]


def test_nests_keep_their_structure_and_dicts_are_matched_by_key():
    Point = collections.namedtuple("Point", "x y")
    items = [({"a": 1, "b": 2.5}, Point(True, "p")), ({"b": 3.5, "a": 4}, Point(False, "q"))]
    ((features, point),) = Dataset.from_sequence(items).batch(2)
    assert (features["a"].tolist(), features["b"].tolist()) == ([1, 4], [2.5, 3.5])
    assert (point.x.dtype, point.y.tolist()) == (bool, ["p", "q"])


def test_a_list_from_map_is_a_tuple_and_any_other_an_array():
    ((first, second),) = TEN.take(2).map(lambda n: [n, 10 * n]).batch(2)
    assert (first.tolist(), second.tolist()) == ([0, 1], [0, 10])
    ((pairs, _),) = TEN.take(2).map(lambda n: ([n, 10 * n], n)).batch(2)
    assert pairs.tolist() == [[0, 0], [1, 10]]


def test_slices_are_those_of_the_array_as_it_was(tmp_path):
    table, mapped = np.arange(2), np.memmap(tmp_path / "rows", np.int64, "w+", shape=2)
    copied, streamed = Dataset.from_tensor_slices(table), Dataset.from_tensor_slices(mapped)
    table[:] = mapped[:] = 7
    assert (listed(copied), listed(streamed)) == ([0, 1], [7, 7])


@pytest.mark.peer
@pytest.mark.parametrize(
    "steps",
    [
        lambda dataset: dataset.map(lambda n: [n, 10 * n]).batch(2),
        lambda dataset: dataset.map(lambda n: ([n, 10 * n], {"a": [n]})).batch(4, True).unbatch(),
        lambda dataset: dataset.map(lambda n: [n]).map(lambda n: n + 1).skip(3).shard(2, 1).repeat(2),
        lambda dataset: dataset.flat_map(type(dataset).range).filter(lambda n: n > 5).padded_batch(4),
    ],
)
def test_steps_give_what_tf_data_gives(steps):
    tf = pytest.importorskip("tensorflow")
    ours, theirs = list(steps(TEN)), list(steps(tf.data.Dataset.range(10)).as_numpy_iterator())
    tf.nest.assert_same_structure(ours, theirs)
    np.testing.assert_equal(ours, theirs)


def test_padding_follows_the_structure():
    rows = Dataset.from_sequence([({"ids": np.int32([5] * n)}, n) for n in (1, 2)])
    ((inputs, labels),) = rows.padded_batch(2, ({"ids": [None]}, []), ({"ids": 9}, 0))
    assert (inputs["ids"].tolist(), inputs["ids"].dtype, labels.tolist()) == (
        [[5, 9], [5, 5]],
        np.int32,
        [1, 2],
    )


def test_a_function_that_writes_to_its_argument_spoils_no_later_pass():
    def spoil(x):
        x += 1
        return x

    def reuse_buffer():
        buffer = np.zeros(1)
        for buffer[0] in (0, 1):
            yield buffer

    table = np.array([[0], [1]])
    sources = (
        Dataset.from_tensor_slices(table),
        Dataset.from_sequence(table),
        Dataset.from_generator(reuse_buffer),
    )
    for source in (*sources, sources[0].cache()):
        dataset = source.map(spoil).batch(2)
        assert listed(dataset) == listed(dataset) == listed(dataset) == [[[1], [2]]]


def test_shuffling_is_a_seeded_permutation_that_changes_each_pass():
    numbers = Dataset.range(50)
    dataset = numbers.shuffle(8, seed=1)
    first, second = listed(dataset), listed(dataset)
    assert sorted(first) == sorted(second) == list(range(50)) != first != second
    assert all(number < place + 8 for place, number in enumerate(first))
    assert listed(numbers.shuffle(8, seed=1)) == first
    fixed = numbers.shuffle(50, reshuffle_each_iteration=False)
    assert listed(fixed) == listed(fixed) != list(range(50))


def test_only_a_complete_pass_is_cached():
    calls = []
    dataset = TEN.filter(lambda n: calls.append(n) or True).cache()
    assert (listed(dataset.take(2)), dataset.cardinality()) == ([0, 1], UNKNOWN)
    assert listed(dataset) == listed(dataset) == list(range(10))
    assert (len(calls), len(dataset)) == (12, 10)


@pytest.mark.parametrize(
    "dataset, cause",
    [
        (TEN.filter(lambda n: n), r"`filter` with <lambda> \(.*test_dataset.py, line \d+\)"),
        (TEN.flat_map(Dataset.range), "`flat_map`"),
        (Dataset.from_generator(list), "`from_generator`.*`length=`"),
        (TEN.batch(2).map(np.unique).unbatch(), "`unbatch`"),
    ],
)
def test_an_unknown_length_names_its_cause_and_the_fix(dataset, cause):
    later = Dataset.zip(TEN, TEN.concatenate(dataset).batch(2).unbatch().repeat().skip(1).take(3))
    assert later and later.cardinality() == UNKNOWN
    with pytest.raises(TypeError, match=f"{cause}.*assert_cardinality"):
        len(later)


@pytest.mark.parametrize(
    "action, kind, message",
    [
        (lambda: len(TEN.repeat()), TypeError, "infinite"),
        (lambda: len(TEN.assert_cardinality(3)), ValueError, "promised 3 elements.* has 10"),
        (lambda: listed(TEN.filter(bool).assert_cardinality(12)), ValueError, "promised 12 .* has 9"),
        (lambda: listed(TEN.filter(bool).assert_cardinality(3)), ValueError, "promised 3 .* at least 4"),
        (lambda: listed(TEN.filter(bool).assert_cardinality(INFINITE)), ValueError, "infinitely many .* 9"),
        (lambda: listed(Dataset.from_generator(lambda: "ab", 3)), ValueError, "promised 3 .* has 2"),
        (lambda: Dataset.from_generator(iter("ab")), TypeError, "takes a function"),
        (lambda: Dataset.from_sequence(iter("ab")), TypeError, "__len__"),
        (lambda: Dataset.from_tensor_slices(([1, 2], [3])), ValueError, r"\(2,\), \(1,\)"),
        (lambda: Dataset.from_tensor_slices([[1, 2], [3]]), ValueError, "from_sequence"),
        (lambda: Dataset.zip(TEN, [1]), TypeError, "must be a Dataset"),
        (lambda: TEN.batch(0), ValueError, "batch_size must be at least 1"),
        (lambda: TEN.take(2.0), TypeError, "must be an integer"),
        (lambda: TEN.shard(2, 2), ValueError, "below num_shards"),
        (lambda: listed(TEN.map(lambda n: None)), TypeError, "`map` with <lambda>.* gave None"),
        (lambda: listed(TEN.map(lambda n: next(iter(())))), RuntimeError, "StopIteration"),
        (lambda: listed(TEN.flat_map(lambda n: [n])), TypeError, "must be a Dataset"),
        (lambda: listed(TEN.map(np.ones).batch(2)), ValueError, "padded_batch"),
        (lambda: listed(TEN.map(lambda n: {n: n}).batch(2)), ValueError, "keys"),
        (lambda: listed(Dataset.from_sequence([1, "a"]).batch(2)), ValueError, "strings and numbers"),
        (lambda: listed(TEN.map(np.ones).padded_batch(5, 3)), ValueError, r"needs the shape \(4,\)"),
        (lambda: listed(TEN.map(np.arange).padded_batch(5, None, 0.5)), ValueError, "int64, with 0.5"),
        (lambda: listed(TEN.unbatch()), ValueError, "number of rows"),
    ],
)
def test_mistakes_are_explained(action, kind, message):
    with pytest.raises(kind, match=message):
        action()


def test_an_error_inside_prefetch_reaches_the_consumer_in_its_turn():
    iterator = iter(TEN.map(lambda n: 6 // (2 - int(n))).prefetch(5))
    assert [next(iterator), next(iterator)] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(iterator)


@pytest.mark.parametrize(
    "step",
    [
        lambda dataset: dataset,
        lambda dataset: dataset.batch(2).prefetch(1),
        lambda dataset: dataset.shuffle(2).take(3).cache(),
        lambda dataset: Dataset.zip(dataset, TEN.concatenate(dataset)),
    ],
)
def test_an_abandoned_or_failed_iterator_leaves_no_thread(step):
    gc.collect()
    before = threading.active_count()
    dataset = step(TEN.repeat().prefetch(2))
    iterator = iter(dataset)
    next(iterator)
    assert threading.active_count() > before
    del iterator
    assert threading.active_count() == before
    with pytest.raises(ZeroDivisionError) as kept_traceback:
        listed(dataset.map(lambda *_: 1 // 0))
    assert kept_traceback.tb and threading.active_count() == before


def test_the_package_loads_on_first_use():
    assert bw.data.Dataset is Dataset


def test_pandas_is_read_by_position():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"text": ["a", "b"], "label": [0, 1], "score": [0.5, 1.5]}, index=[1, 0])
    assert list(Dataset.from_sequence(frame.text)) == ["a", "b"]
    rows = list(Dataset.from_sequence(frame))
    assert rows == frame.to_dict("records") and rows[0]["label"].dtype == np.int64
    with pytest.raises(ValueError, match="names of their own"):
        list(Dataset.from_sequence(frame[["text", "text"]]))
