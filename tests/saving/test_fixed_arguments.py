"""A loaded graph takes the objects that it was traced with, and no others."""

import collections
import dataclasses
import enum
import functools
import pickle
import threading
import types

import numpy as np
import pytest

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])


class Settings:
    def __init__(self, scale):
        self.scale = scale
        self.itself = self


class Slotted:
    __slots__ = ("scale",)

    def __init__(self, scale):
        self.scale = scale


class Mode(enum.Enum):
    DOUBLE = 2
    TRIPLE = 3


def scaler(scale):
    return lambda x: x * scale


def scaled(x, settings):
    return x * settings.scale


def applied(x, function):
    return function(x)


# A function, and what makes its argument from a number.
CASES = {
    "instance": (scaled, Settings),
    "slots": (scaled, Slotted),
    "array attribute": (scaled, lambda n: Settings(np.full(3, n))),
    "variable attribute": (scaled, lambda n: Settings(bw.Variable(np.full(3, n)))),
    "namespace": (scaled, lambda n: types.SimpleNamespace(scale=n)),
    "class": (scaled, lambda n: type("Config", (), {"scale": n})),
    "class attribute": (scaled, lambda n: type("Config", (), {"scale": n})()),
    "method": (applied, lambda n: type("Step", (), {"__call__": lambda self, x: x * n})()),
    "property": (scaled, lambda n: type("Config", (), {"scale": property(lambda self: n)})()),
    "enum": (lambda x, mode: x * mode.value, Mode),
    "closure": (applied, scaler),
    "lambda": (applied, {2: lambda x: x * 2, 3: lambda x: x * 3}.get),
    "ufunc": (applied, {2: np.tanh, 3: np.exp}.get),
    "numpy function": (applied, {2: np.sum, 3: np.mean}.get),
    "partial": (applied, lambda n: functools.partial(np.multiply, n)),
    "decorated": (applied, lambda n: bw.function(scaler(n))),
    "set": (lambda x, names: x * ("2" in names), lambda n: frozenset({"a", str(n)})),
    "in a list": (lambda x, items: x * items[0].scale, lambda n: [Settings(n)]),
    "in a dict": (lambda x, items: x * items["a"].scale, lambda n: {"a": Settings(n)}),
}


def reloaded(function, *args):
    return pickle.loads(pickle.dumps(bw.function(function).trace(*args)))


@pytest.mark.parametrize("function, make", CASES.values(), ids=CASES)
def test_an_equal_object_is_taken_and_another_is_refused(function, make):
    loaded = reloaded(function, X, make(2))
    for graph in (loaded, pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_allclose(graph(X, make(2)), function(X, make(2)))
        for other in (make(3), None):
            with pytest.raises(bw.FeedError):
                graph(X, other)


def test_an_object_that_changed_after_the_save_is_refused():
    settings = Settings(2)
    loaded = reloaded(scaled, X, settings)
    settings.scale = 3
    with pytest.raises(bw.FeedError, match="'settings' differs from the Settings"):
        loaded(X, settings)


def test_an_object_that_cannot_be_compared_can_be_left_out():
    settings = Settings(2)
    settings.lock = threading.Lock()
    loaded = reloaded(scaled, X, settings)
    assert loaded(X).tolist() == loaded(X, ...).tolist() == (X * 2).tolist()
    with pytest.raises(bw.FeedError, match="cannot be compared"):
        loaded(X, settings)


def test_a_record_of_another_class_is_refused():
    forward, backward = collections.namedtuple("Pair", "a b"), collections.namedtuple("Pair", "b a")
    loaded = reloaded(lambda pair: pair.a - pair.b, forward(X, X))
    assert loaded(forward(2 * X, X)).tolist() == loaded((2 * X, X)).tolist() == X.tolist()
    with pytest.raises(bw.FeedError, match=r"Pair\(b, a\)"):
        loaded(backward(2 * X, X))
    loaded = reloaded(lambda length: length.value, dataclasses.make_dataclass("Metres", ["value"])(X))
    with pytest.raises(bw.FeedError, match="Feet"):
        loaded(dataclasses.make_dataclass("Feet", ["value"])(X))


def test_a_key_that_cannot_be_saved_is_refused():
    with pytest.raises(bw.TraceError, match="Mode object as a key of `table`"):
        reloaded(lambda table: table[Mode.DOUBLE], {Mode.DOUBLE: X})
