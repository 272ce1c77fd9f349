"""Generator functions and iterators, under run-time tests and loops."""

import itertools

import numpy as np
import pytest
from oracle import check

import branchwise as bw

ARRAYS = [np.array(row, float) for row in ([1, -2, 3, 0.5], [-1, 2, 0.25, -4], [2, 2, 7, 1], [0, 0, 0, 0])]
PROGRAMS = []
program = PROGRAMS.append


@program
def a_filter(x):

    def pos(a):
        for v in a:
            if v > 0:
                yield v

    return sum(pos(x))


@program
def an_endless_one_left_by_break(x):

    def halves(a):
        while True:
            yield a
            a = a / 2

    for h in halves(x):
        if np.abs(h).max() < 0.3:
            break
    return h


@program
def nested_with_return_and_else(x):

    def inner(a):
        for v in a:
            if v < 0:
                return
            yield v

    def outer():
        yield from inner(x)
        yield (x[0] * 10)
        yield from inner(-x)

    for i, v in enumerate(outer()):
        if v > 5:
            return i
    else:
        return -1


@program
def advanced_by_hand(x):

    def g():
        yield x
        yield (x * 2)
        yield (x * 3)

    it = g()
    a = next(it)
    b = next(it)
    return (a, b, list(it))


@program
def zipped(x):

    def g(a):
        for v in a:
            yield (v * 2)

    return [a + b for a, b in zip(g(x), g(x[::-1]), strict=False)]


@program
def sent_to(x):

    def g():
        t = 0
        while True:
            t += yield t

    it = g()
    next(it)
    it.send(x)
    return it.send(x)


@program
def closed(x):

    def g():
        yield x
        yield x

    it = g()
    a = next(it)
    it.close()
    return (a, list(it))


@program
def unpacked(x):

    def g():
        yield x
        yield x[0]

    a, b = g()
    return (a, b)


@program
def sliced(x):

    def g(a):
        while True:
            yield a
            a = a * 2

    return list(itertools.islice(g(x), 3))


@program
def resumed_by_a_second_loop(x):

    def g():
        yield from x

    it = g()
    for _v in it:
        break
    return sum(it)


@program
def recursive(x):

    def walk(t):
        if isinstance(t, list):
            for c in t:
                yield from walk(c)
        else:
            yield t

    return sum(walk([x, [x, [x]]]))


@program
def errors_on_both_sides(x):

    def g():
        for v in x:
            if v < -3:
                raise KeyError("low")
            yield v

    t = 0
    for v in g():
        if v > 5:
            raise ValueError(v)
        t += v
    return t


@program
def effects_interleave(x):

    def g():
        for v in x:
            print("a", v)
            yield v
            print("b")

    it = g()
    print("start")
    for v in it:
        if v < 0:
            break
        if v > 1:
            continue
        print("c")


@program
def starts_when_first_asked(x):

    def g(a):
        yield from a

    y = x.copy()
    it = g(y)
    y[1] = 9
    return list(it)


@program
def an_iter_method(x):

    class D:
        def __iter__(self):
            for v in x:
                if v > 0:
                    yield v

    return (sum(D()), [v for v in D()])


@program
def a_trajectory_of_unknown_length(x):

    def traj(a):
        while np.abs(a).max() > 0.5:
            a = a / 2
            yield a

    return np.array([x, *traj(x)])


@program
def itertools_on_data(x):
    return (
        list(itertools.accumulate([1, 2, 3])),
        list(itertools.chain([1], [2])),
        list(itertools.chain.from_iterable([x, x])),
        list(itertools.dropwhile(lambda v: v > 0, x)),
        list(itertools.compress(x, x > 0)),
    )


@program
def takewhile(x):
    return sum(itertools.takewhile(lambda v: v > 0, x))


@program
def pairwise(x):
    return [b - a for a, b in itertools.pairwise(x)]


@program
def a_running_maximum(x):
    return list(itertools.accumulate(x, max))


@program
def a_chain_of_unknown_length(x):
    return sum(itertools.chain(x, x[x > 0]))


@program
def ndindex(x):
    n = int(abs(x[0]))
    return [i + j for i, j in np.ndindex(n, 2)]


@program
def ndenumerate(x):
    t = 0.0
    for (i, _j), v in np.ndenumerate(x.reshape(2, 2)):
        t += v * i
    return t


@program
def fromiter(x):
    return np.fromiter((v * 2 for v in x), float)


@program
def apply_along_axis(x):
    return np.apply_along_axis(lambda r: r.sum(), 0, x.reshape(2, 2))


@program
def a_long_product(x):
    t = 0
    for i, j in itertools.product(range(150), range(150)):
        t += x[i % 4] * x[j % 4]
    return t


@program
def many_combinations(x):
    t = 0
    for i, j in itertools.combinations(range(200), 2):
        if x[i % 4] > x[j % 4]:
            t += 1
    return t


@program
def run_time_ranges_combined(x):
    n = int(abs(x[2]))
    return (
        sum((i * j for i, j in itertools.product(range(n), range(2)))),
        [x[i % 4] - j for i, j in itertools.combinations(range(n), 2)],
    )


@program
def an_endless_cycle(x):
    for k in itertools.cycle([0, 1, 2, 3]):
        x[k] /= 2
        if np.abs(x).max() < 0.1:
            return k


@program
def an_endless_repeat(x):
    for k in itertools.repeat(2):
        x = x / k
        if np.abs(x).max() < 0.1:
            return x


@program
def an_endless_iterator_class(x):

    class It:
        n = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.n += 1
            return self.n

    for k in It():
        x = x / 2
        if np.abs(x).max() < 0.1:
            return k


@pytest.mark.parametrize("function", PROGRAMS)
def test_program_matches_from_one_graph(function):
    assert check(function, *((x,) for x in ARRAYS)).trace_count == 1


def test_unpacking_an_endless_generator_ends():
    def function(x):
        def forever():
            while True:
                yield x

        first, second = forever()
        return first + second

    with pytest.raises(ValueError, match="too many values"):
        bw.function(function)(ARRAYS[0])
