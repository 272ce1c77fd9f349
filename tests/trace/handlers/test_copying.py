"""`copy.copy` and `copy.deepcopy`, with the hooks that classes have for them."""

import copy

import numpy as np
import pytest
from oracle import check

import branchwise as bw

X = np.array([1.0, -2, 3])


class Holder:
    def __init__(self, *items):
        self.items = items

    def __deepcopy__(self, memo):
        made = memo[id(self)] = Holder()
        made.items = tuple(copy.deepcopy(item, memo) for item in self.items)
        return made


class Slotted:
    __slots__ = ("weights",)

    def __call__(self):
        return self.weights


def one_array_inside_and_outside_a_hook(x):
    y = x * 2
    holder, z = copy.deepcopy([Holder(y, y), y])
    z[0] = 50
    return holder.items, y


def a_memo_that_keeps_a_list(x):
    shared = [x]
    copy.deepcopy([shared, 1], {id(shared): shared})[0].append(1)
    return len(shared)


def a_callable_with_slots(x):
    first = Slotted()
    first.weights = x * 2
    copy.deepcopy(first).weights[0] = 99
    return first()


def records(x):
    table = np.zeros(3, [("a", "f8")])
    table["a"] = x
    shallow, deep = copy.copy(table[0]), copy.deepcopy(table[1])
    shallow["a"] = deep["a"] = 9
    return table, shallow["a"]


@pytest.mark.parametrize(
    "function",
    [one_array_inside_and_outside_a_hook, a_memo_that_keeps_a_list, a_callable_with_slots, records],
)
def test_a_copy_shares_what_pythons_does(function):
    check(function, (X,))


@pytest.mark.parametrize("hook", ["__setstate__", "__reduce_ex__"])
def test_a_pickling_hook_is_never_skipped(hook):
    kind = type("Hooked", (), {"__init__": Holder.__init__, hook: lambda self, _: (tuple, ())})
    with pytest.raises(bw.TraceError):
        bw.function(lambda x: copy.copy(kind(x)).items)(X)
