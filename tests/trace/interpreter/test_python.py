"""Python's own features keep their meaning on run-time values."""

import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import operator
import typing

import numpy as np
import pytest
from oracle import check

ARRAYS = [np.array(row) for row in ([1.0, -2.0, 3.5], [-1.0, 2.0, 0.0], [4.0, 4.0, -0.5])]


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


class Level(enum.IntEnum):
    LOW = 1


class Point(typing.NamedTuple):
    x: float
    y: float = 0.0

    def norm(self):
        return math.hypot(self.x, self.y)


@dataclasses.dataclass(frozen=True, slots=True)
class Interval:
    lo: float
    hi: float
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        if self.lo > self.hi:
            raise ValueError(f"{self.lo} > {self.hi}")


class Dual:
    def __init__(self, value, slope):
        self.value, self.slope = value, slope

    def __mul__(self, other):
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    def __radd__(self, other):
        return Dual(self.value + other, self.slope)

    def __neg__(self):
        return Dual(-self.value, -self.slope)

    def __gt__(self, other):
        return self.value > other

    def __getitem__(self, index):
        return (self.value, self.slope)[index]


def pairs(x):
    yield from ((x[i], x[i + 1]) for i in range(len(x) - 1))


EXPRESSIONS = [
    lambda x: (min(x), max(x), max(x[0], 0), min(x[0], x[1], key=abs), max([], default=x[0])),
    lambda x: (sum(x), sum(x * x, 1.5), sum(v for v in x if v > 0), math.prod(x)),
    lambda x: (any(x > 3), all(x), any(v < -1 for v in x), all([x[0] > 0, x[1] > 0])),
    lambda x: (int(x[2]), float(x[0]), bool(x[2]), round(x[2]), round(x[2], 1), abs(int(x[1]))),
    lambda x: (divmod(int(x[0]), 2), divmod(x[2], 2), pow(int(x[0]), 2), int(x[0]) ** -1, -int(x[0]) // 3),
    lambda x: 1 / float(x[2]),
    lambda x: 5 % int(x[2]),
    lambda x: (math.floor(x[2]), math.ceil(x[2]), math.exp(x[0]), math.atan2(x[0], 2), math.isnan(x[0])),
    lambda x: math.sqrt(x[0]),
    lambda x: math.log(x[2]),
    lambda x: math.exp(x[0] * 300),
    lambda x: int(x[0] / x[2] * 0 / x[2]),
    lambda x: (x.item(0), x.sum().item(), x.tolist(), x[0].item() // 2),
    lambda x: (
        isinstance(x, np.ndarray),
        isinstance(x[0], float),
        isinstance(int(x[0]), int),
        type(x[0]).__name__,
    ),
    lambda x: (np.isscalar(x[0]), hasattr(x, "shape"), hasattr(x, "value"), callable(x), np.ndim(x[0])),
    lambda x: (sorted(x), sorted(x, reverse=True), sorted(range(3), key=lambda i: x[i])),
    lambda x: (
        list(reversed(x)),
        list(map(abs, x)),
        list(filter(lambda v: v > 0, x)),
        tuple(enumerate(x, 1)),
    ),
    lambda x: next(i for i in range(3) if x[i] < 0),
    lambda x: next((v for v in x if v > 3), None),
    lambda x: (x[0] in x, 2.0 in x, int(x[0]) in (1, 2), int(x[0]) in {4}, int(x[0]) not in range(3)),
    lambda x: ((x[0], 1) < (x[1], 0), [int(x[0])] == [1], x.shape == (3,), x[x > 0].shape == (2,)),
    lambda x: [10, 20, 30][int(x[0])],
    lambda x: ("low", "mid", "high")[int(x[2] > 0) + int(x[2] > 3)],
    lambda x: {1: "one", 4: "four"}[int(x[0])],
    lambda x: {1: x, 4: -x}.get(int(x[0])),
    lambda x: [np.sin, np.cos][int(x[0] > 0)](x),
    lambda x: {"up": 1, "down": -1}["up" if x[0] > 0 else "down"] * x,
    lambda x: ("up" if x[0] > 0 else "down").upper() + "!" == "UP!",
    lambda x: (Mode.UP if x[0] > 0 else Mode.DOWN).value + Level.LOW * x,
    lambda x: (Mode.UP if x[0] > 0 else Mode.DOWN) is Mode.UP,
    lambda x: f"{x[0]:.1f} {int(x[1]):3d} {x} {x[0]!r} {x[0] > 0}",
    lambda x: ("%.2f of %d" % (x[0], len(x)), "{} {k}".format(x[0], k=x[1]), str(x[0]) + "m"),  # noqa: UP031, UP032
    lambda x: ", ".join(f"{v:.0f}" for v in x if v > 0),
    lambda x: print("x:", x, x[x > 0], {"a": x[0]}, int(x[0]), sep="|", end="$"),
    lambda x: (Point(x[0]).norm(), Point(*x[:2])._replace(y=1)._asdict()),
    lambda x: Interval(x[0], x[1]).hi,
    lambda x: dataclasses.astuple(Interval(min(x), max(x)))[:2],
    lambda x: tuple(1 + (-Dual(x[0], 1) if Dual(x[0], 1) > 0 else Dual(x[0], 1) * Dual(x[1], 0))),
    lambda x: [b - a for a, b in pairs(x)],
    lambda x: [a * b for a, b in itertools.product(x, repeat=2)],
    lambda x: [a + b for a, b in itertools.combinations(list(x), 2)],
    lambda x: (list(itertools.accumulate(x)), list(itertools.chain(x, [1])), list(itertools.pairwise(x))),
    lambda x: (functools.reduce(operator.add, x), functools.reduce(np.maximum, [x, -x]), operator.neg(x)),
    lambda x: operator.itemgetter(1)(x) + operator.attrgetter("x")(Point(x[0])),
    lambda x: {i: v for i, v in enumerate(x) if v > 0},
    lambda x: dict(zip("abc", x, strict=True)) | {"d": 1},
    lambda x: collections.OrderedDict(a=x[0], b=x[1]),
    lambda x: [0.0] * int(x[0]) + [x[1]],
    lambda x: [x[0]] * 2 + [*x[1:]],
    lambda x: list(range(int(x[0]) + 2))[::-1],
    lambda x: (len(range(int(x[0]))), np.array(range(int(x[0]) + 2))),
    lambda x: x * np.hanning(3) + np.finfo(x.dtype).eps * np.prod(x.shape),
    lambda x: x[slice(int(x[0]), None)],
    lambda x: x[x > 0].sum() or None,
    lambda x: (x[0] > 0) is np.True_,
    lambda x: x[x > 3] if x[x > 3] else -x,
    lambda x: x.no_such_attribute if x[0] > 0 else x,
    lambda x: undefined_name if x[0] > 0 else x,  # noqa: F821
    lambda x: x + np.ones(2) if x[0] > 0 else x,
    lambda x: len(x[0]) if x[0] > 0 else 0,
    lambda x: np.sum(x, axis=3) if x[0] > 0 else x[0],
    lambda x: int(x[0]) + None if x[0] > 0 else 0,
]


@pytest.mark.parametrize("function", EXPRESSIONS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_expression(function):
    assert check(function, *((x,) for x in ARRAYS)).trace_count == 1


class TooLargeError(Exception):
    def __init__(self, value, limit):
        super().__init__(f"{value} is over {limit}")
        self.limit = limit


def custom_exception(x):
    if x[0] > 2:
        raise TooLargeError(x[0], 2) from KeyError("cause")
    return x


def finally_runs_before_a_deferred_error(x):
    try:
        if x[0] > 0:
            raise ValueError("positive")
        x[1] = 7
    finally:
        x[2] += 1
        print("cleaned")


def handlers_that_cannot_catch_the_error(x):
    try:
        y = x[int(x[0])]
    except KeyError:
        y = 0.0
    else:
        y += 1
    return y


def an_error_known_while_tracing_is_caught(x):
    try:
        return x.reshape(2, 2)
    except ValueError as error:
        return str(error)


def an_error_caught_inside_its_branch(x):
    if x[0] > 0:
        with contextlib.suppress(KeyError):
            x = x * {}["missing"]
        x = x + 1
    return x


def writes_before_an_error_stay(x):
    x[0] = 5
    print("written")
    raise RuntimeError("always")


class Scope:
    def __init__(self, x):
        self.x = x

    def __enter__(self):
        self.x[0] += 10
        return self

    def __exit__(self, *details):
        self.x[0] -= 10


def a_class_manager_is_left_on_every_path(x):
    with Scope(x), np.errstate(all="ignore"):
        if x[1] > 3:
            raise ValueError("large")
        if x[1] > 0:
            return x * 1
    return x * 2


def structural_match(x):
    match (int(x[0]), Point(x[1]), {"k": x[2]}):
        case (1, Point(x=value), _):
            return value
        case (n, _, {"k": k}) if n > 2:
            return k * n
    return x.sum()


def starred_unpacking(x):
    first, *rest = [v for v in x if v != 0]
    return first, rest


def unpacking_the_wrong_length(x):
    a, b = x[x > 0]
    return a - b


def keys_in_run_time_order(x):
    seen = {}
    for v in x:
        key = "positive" if v > 0 else "other"
        seen[key] = seen.get(key, 0) + 1
    return seen


def a_default_dict_of_lists(x):
    groups = collections.defaultdict(list)
    for i, v in enumerate(x.tolist()):
        groups[i % 2].append(v)
    return dict(groups)


def a_window_of_recent_values(x):
    window = collections.deque(maxlen=2)
    for v in x.tolist():
        window.append(v)
    return sum(window), len(window)


def counting_until_the_data_says_stop(x):
    for n in itertools.count(1):
        x = x / 2
        if np.abs(x).max() < 0.1:
            return n


def an_iterator_used_twice(x):
    items = enumerate(x)
    return next(items), next(items), list(items)


def closures_made_in_a_loop(x):
    scalers = [lambda v, k=k: v * k for k in x]
    return [scale(2) for scale in scalers]


def a_closure_made_in_a_branch(x):
    if x[0] > 0:
        scale = x.sum()
        activation = lambda v: v * scale  # noqa: E731
    else:
        activation = np.tanh
    return activation(x)


def a_list_chosen_by_a_branch_is_still_that_list(x):
    high, low = [], [0.0]
    target = high if x[0] > 0 else low
    target.append(x[1])
    return high, low


def a_local_class(x):
    class Accumulator:
        total = 0

        def add(self, value):
            if value > 0:
                self.total += value

    sums = Accumulator()
    for v in x:
        sums.add(v)
    return sums.total


def deleting_names_and_keys(x):
    table = {"a": x, "b": 1}
    if x[0] > 0:
        del table["a"]
    return table, "a" in table, len(table), table.pop("a", None)


def big_integers_that_are_known(x):
    total = 1
    for i in range(1, 60):
        total *= i
    return x * float(total % 1009)


STATEMENTS = [
    item
    for name, item in list(vars().items())
    if isinstance(item, type(pairs))
    and item.__module__ == __name__
    and not name.startswith(("test", "pairs"))
]


@pytest.mark.parametrize("function", STATEMENTS)
def test_statements(function):
    check(function, *((x,) for x in ARRAYS))


@pytest.mark.parametrize("kind", [int, float, np.int64])
@pytest.mark.parametrize("name", "sqrt log log2 log10 log1p asin acos acosh atanh".split())
def test_a_domain_error_has_the_running_pythons_words(name, kind):
    function = getattr(math, name)
    check(lambda x: function(kind(x)), (np.float64(-2),))


@pytest.mark.parametrize("kind", [list, tuple, iter])
def test_unpacking_too_many_values_has_the_running_pythons_words(kind):
    def first_of_two(x):
        first, _ = kind([item for item in x if item > 0])
        return first

    check(first_of_two, (np.array([1.0, 2, -3, -4]),), (np.array([1.0, 2, 3, 4]),))


def test_functions_equal_themselves():
    def pick(x):
        chosen = {"a": check}["a"]
        return chosen == check, chosen != check, chosen == pick, [pick, check].index(chosen)

    check(pick, (np.ones(1),))


def test_the_initializer_is_that_of_the_class_that_new_chose():
    class Shape:
        def __new__(cls, *sizes):
            return super().__new__(Square if cls is Shape else cls)

        def __init__(self, *sizes):
            self.area = 0

    class Square(Shape):
        def __init__(self, side):
            self.area = side * side

    check(lambda x: Shape(x).area, (np.arange(3.0),))


def test_a_memory_error_that_the_program_raises():
    def allocate(x):
        if x[0] > 0:
            raise MemoryError(f"no room for {x[0]}")
        return x

    check(allocate, (np.zeros(1),), (np.ones(1),))
