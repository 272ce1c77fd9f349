"""Class bodies and special methods, which Python runs itself, have no effect while tracing and stay fresh."""

import dataclasses
import enum
import functools
import io
import os
import shlex
import string
import urllib.parse

import numpy as np
import pytest
import scipy.signal
import scipy.stats

import branchwise as bw

CALLS = [np.array(row, float) for row in ([1, 2], [-1, 5], [4, 4], [-3, -2])]
PROGRAMS = []
program = PROGRAMS.append
trail = io.StringIO()
state = [0]


class Loud:
    def __hash__(self):
        trail.write("hash ")
        return 1

    def __eq__(self, other):
        trail.write("eq ")
        return True

    def __lt__(self, other):
        trail.write("lt ")
        return True

    def __repr__(self):
        trail.write("repr ")
        return "Loud"

    def __fspath__(self):
        trail.write("path ")
        return "loud"


class Changing:
    def __repr__(self):
        return "a" * state[0]

    def __fspath__(self):
        return "a" * state[0]

    def __eq__(self, other):
        return state[0] % 2 == 0


class CachesItsHash:
    known = None

    def __hash__(self):
        if self.known is None:
            self.known = 3
        return self.known


class Parity(type):
    def __instancecheck__(cls, value):
        return state[0] % 2 == 0

    def __subclasscheck__(cls, kind):
        trail.write("check ")
        return True


class Even(metaclass=Parity):
    pass


def renamed():
    pass


loud, other_loud, changing, other_changing, cached = Loud(), Loud(), Changing(), Changing(), CachesItsHash()
TABLE = {cached: 2.0}


@program
def compares_in_a_branch(x):
    return x * (loud in [other_loud]) * ((loud,) == (other_loud,)) if x[0] < 0 else x


@program
def formats_in_a_branch(x):
    return (repr([loud]), "%s" % loud, os.path.normpath(loud)) if x[0] < 0 else ("", "", "")  # noqa: UP031


@program
def reads_state_through_special_methods(x):
    return x * len(repr([changing])) * len(os.fspath(changing)) + [changing].count(other_changing)


@program
def uses_a_key_that_caches_its_hash(x):
    return x * TABLE[cached]


@program
def asks_a_metaclass(x):
    return x * isinstance(x, (str, Even))


@program
def reads_names(x):
    @functools.wraps(renamed)
    def wrapper():
        pass

    return x * len(renamed.__name__) * len(Changing.__qualname__) * len(wrapper.__name__)


@program
def has_a_class_body_that_reads_and_prints(x):
    alias = changing
    if x[0] < 0:

        class Local:
            print("defined", file=trail)
            scale = state[0] * np.arange(2.0)
            is_same = alias is changing
            activation = staticmethod(np.abs)

        x = Local.activation(x) * Local.scale * Local.is_same
    return x


@program
def declares_classes(x):
    class Mode(enum.Enum):
        FAST = enum.auto()
        SLOW = len(CALLS)

    @dataclasses.dataclass
    class Point:
        at: np.ndarray | None
        seen: list[Loud] = dataclasses.field(default_factory=list)

        @property
        def double(self):
            return self.at * 2

    return Point(x).double * Mode.SLOW.value


def history(function):
    seen = []
    for state[0], x in enumerate(CALLS, 1):
        renamed.__name__ = Changing.__qualname__ = "n" * state[0]
        start = len(trail.getvalue())
        seen.append((repr(function(x)), trail.getvalue()[start:]))
    return seen


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_program_matches(function):
    assert history(bw.function(function)) == history(function)


@pytest.mark.parametrize(
    "use",
    [
        lambda: {loud: 1},
        lambda: {loud},
        lambda: TABLE.get((loud, 1)),
        lambda: issubclass(int, Even),
    ],
)
def test_a_method_with_effects_is_refused_before_it_runs(use):
    @bw.function
    def f(x):
        if x[0] < 0:
            use()
        return x

    before = trail.getvalue()
    with pytest.raises(bw.TraceError, match="has effects"):
        f(CALLS[0])
    assert trail.getvalue() == before


@pytest.mark.parametrize("host_calls", [True, False])
def test_a_method_that_fails_after_an_effect_does_not_run(host_calls):
    class Unhashable:
        def __hash__(self):
            trail.write("hash ")
            raise TypeError

    key, before = Unhashable(), trail.getvalue()
    with pytest.raises(bw.TraceError):
        bw.function(lambda x: x * len({key}) if x[0] < 0 else x, host_calls=host_calls)(CALLS[0])
    assert trail.getvalue() == before


def test_a_class_body_does_not_format_a_stand_in():
    @bw.function
    def f(x):
        class Local:
            label = f"{x[0]}"

        return Local.label

    with pytest.raises(bw.TraceError, match="f-string"):
        f(CALLS[0])


@pytest.mark.parametrize(
    "constant",
    [
        lambda: len(shlex.split("a 'b c'")),
        lambda: len(string.Formatter().format("{}", 30)),
        lambda: len(urllib.parse.quote("a b")),
        lambda: scipy.stats.norm.ppf(0.9),
        lambda: scipy.stats.pearsonr([1, 2, 3], [1, 3, 2])[0],
        lambda: scipy.stats.multivariate_normal.logpdf([0, 1], [0, 0]),
        lambda: scipy.signal.lti([1], [1, 2]).poles[0].real,
    ],
)
def test_a_pure_helper_needs_no_host_call(constant):
    f = bw.function(lambda x: x * constant(), host_calls=False)
    np.testing.assert_allclose(f(CALLS[0]), CALLS[0] * constant())
