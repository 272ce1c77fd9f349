"""`bw.tree`, by itself and inside a decorated function."""

import collections
import dataclasses
import operator

import numpy as np
import pytest

import branchwise as bw
from branchwise import tree

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: object
    bias: object = None


def nest(x):
    ordered = collections.OrderedDict(z=x + 3, a=x + 4)
    return {
        "z": [Pair(x + 5, None), collections.defaultdict(list, b=x + 6)],
        "a": (Layer(x + 1, x + 2), ordered),
    }


@pytest.fixture(params=[lambda function: function, bw.function], ids=["plain", "decorated"])
def run(request):
    return lambda function, *args: request.param(function)(*args)


def test_leaves_come_in_the_order_of_sorted_keys(run):
    x = np.float64(0)
    assert run(lambda x: tree.leaves(nest(x)), x) == [1, 2, 3, 4, 5, 6]
    assert run(lambda x: tree.leaves([x, None], is_leaf=lambda item: item is None), x) == [0, None]
    assert run(lambda x: (tree.reduce(operator.mul, nest(x)), tree.reduce(max, [], 7)), x) == (720, 7)
    assert run(lambda x: (tree.all(nest(x)), tree.all(nest(x - 3))), x) == (True, False)


def test_map_keeps_kinds_and_order_and_matches_by_key(run):
    found = run(lambda x: tree.map(lambda leaf: leaf + 1, nest(x)), np.float64(0))
    assert repr(found) == repr(nest(np.float64(1)))
    paired = run(
        lambda x: tree.map(lambda *both: both, {"b": x, "a": 1}, {"a": [2], "b": None}), np.float64(0)
    )
    assert list(paired.items()) == [("b", (0, None)), ("a", (1, [2]))]


def test_unflatten_undoes_flatten(run):
    def doubled(x):
        leaves, structure = tree.flatten(nest(x))
        return tree.unflatten(structure, [leaf + 1 for leaf in leaves]), structure.num_leaves

    assert run(doubled, np.float64(0)) == (nest(1), 6)


def test_structures_are_equal_if_the_same_leaves_fit():
    first, second = tree.structure({"a": 1, "b": [2, None]}), tree.structure({"b": ["x", None], "a": "y"})
    assert first == second != tree.structure({"a": 1, "b": (2, None)})
    assert len({first, second}) == 1
    assert repr(first) == "dict('a': *, 'b': list(*, None))"
    with pytest.raises(ValueError, match="2 leaves, but 1"):
        tree.unflatten(first, [1])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1], (1,), "a list, another a tuple"),
        ([1], [1, 2], "1 items"),
        ({"a": 1}, {"b": 1}, "keys"),
        (None, 1, "int"),
    ],
)
def test_nests_that_differ(run, first, second, message):
    with pytest.raises(ValueError, match=message):
        run(lambda: tree.map(operator.add, first, second))
