"""An iterator that is used again has what Python's would have left, or is refused."""

import contextlib
import copy
import heapq
import itertools
import operator

import numpy as np
import pytest
from oracle import check

import branchwise as bw

ROWS = [
    np.array(row, float) for row in ([1, -2, 3, -4, 5], [1, 2, 3, 4, 5], [-1, 2, 3, 4, 5], [1, 2, 3, 4, -5])
]


class Walker:
    def __init__(self, items):
        self.items, self.taken = items, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.taken == len(self.items):
            raise StopIteration
        self.taken += 1
        return self.items[self.taken - 1]


def walk(items):
    yield from items


def walk_carefully(items):
    with contextlib.nullcontext():
        yield from items


INDEXED = {
    "array": iter,
    "list": lambda x: iter(list(x)),
    "filtered array": lambda x: iter(x[x != 3]),
    "filtered list": lambda x: iter([item for item in x if item != 3]),
    "reversed": reversed,
    "chosen": lambda x: iter(x) if x[1] > 0 else iter((7.0, -8.0, 9.0)),
    "of a choice": lambda x: iter(x if x[1] > 0 else x[::-1].copy()),
}
OTHERS = {
    "generator": walk,
    "careful generator": walk_carefully,
    "expression": lambda x: (item * 2 for item in x),
    "map": lambda x: map(abs, x),
    "chain": lambda x: itertools.chain(x[:2], x[2:]),
    "islice": lambda x: itertools.islice(x, 4),
    "dict": lambda x: iter(dict(enumerate(x)).values()),
    "class": Walker,
    "chosen generator": lambda x: walk(x) if x[1] > 0 else walk_carefully(x),
}


def until_negative(items):
    for item in items:
        if item < 0:
            break


def skipping(items):
    for item in items:
        if item < 0:
            next(items, None)
        if item > 3:
            break


def through(wrapper):
    def consume(items):
        for item, *_ in wrapper(items):
            if item < 0:
                break

    return consume


PUSHING = {
    "break": until_negative,
    "skipping": skipping,
    "any": lambda items: any(item < 0 for item in items),
    "all": lambda items: all(item > 0 for item in items),
    "in": lambda items: 2 in items,
    "next": lambda items: next(items),
    "next under a test": lambda items: next(items) > 0 and next(items),
    "next of a filter": lambda items: next(filter(lambda item: item < 0, items), None),
    "takewhile": lambda items: list(itertools.takewhile(lambda item: item > 0, items)),
    "enumerate": through(lambda items: ((item, at) for at, item in enumerate(items))),
}
PULLING = {
    "islice": lambda items: list(itertools.islice(items, 2)),
    "zip first": lambda items: list(zip(items, range(2), strict=False)),
    "zip last": lambda items: list(zip(range(2), items, strict=False)),
    "zip and break": through(lambda items: zip(items, "abcd", strict=False)),
    "pairs and break": through(lambda items: zip(items, items, strict=False)),
    "zip_longest and break": through(lambda items: itertools.zip_longest(items, "a")),
    "islice and break": lambda items: until_negative(itertools.islice(items, 4)),
    "a generator and break": lambda items: until_negative(walk_carefully(items)),
}
RESTS = [list, lambda items: next(items, 0.5), lambda items: list(itertools.islice(items, 9))]


def check_resuming(make, consume, rest):
    def function(x):
        items = make(x)
        consume(items)
        return rest(items)

    check(function, *((row,) for row in ROWS))


@pytest.mark.parametrize("consumer", PUSHING)
@pytest.mark.parametrize("source", INDEXED)
def test_an_iterator_over_a_sequence_resumes(source, consumer):
    for rest in RESTS[:2]:
        check_resuming(INDEXED[source], PUSHING[consumer], rest)


@pytest.mark.parametrize("consumer", PULLING)
def test_an_iterator_over_an_array_resumes_after_being_pulled(consumer):
    check_resuming(iter, PULLING[consumer], list)


@pytest.mark.parametrize("source", INDEXED | OTHERS)
def test_any_iterator_resumes_or_is_refused(source):
    for consume, rest in itertools.product((PUSHING | PULLING).values(), RESTS):
        try:
            check_resuming((INDEXED | OTHERS)[source], consume, rest)
        except bw.TraceError as refusal:
            assert "test_resumed_iterators.py:" in str(refusal)
            assert "bug in branchwise" not in str(refusal)


def test_an_iterators_own_state_stops_with_the_loop():
    def function(x):
        walker = Walker(x)
        until_negative(walker)
        return walker.taken

    check(function, *((row,) for row in ROWS))


def test_a_generator_does_nothing_after_the_loop_ends():
    def function(x):
        seen, count = [], 0

        def watched():
            nonlocal count
            with contextlib.nullcontext():
                for item in x[:3]:
                    seen.append(item)
                    count += 1
                    yield item
                raise ValueError("no negative item")

        until_negative(watched())
        return seen, count

    check(function, *((row,) for row in ROWS))


def test_next_in_a_run_time_loop():
    def function(x):
        items, total = iter(x), 0.0
        while total < 4:
            total += next(items, 10.0)
        return total, sum(items)

    check(function, *((row,) for row in ROWS))


@pytest.mark.parametrize("make", [iter, reversed, lambda items: map(abs, items)])
def test_an_iterator_has_no_length(make):
    check(lambda x: heapq.nsmallest(2, make([3, 1, 2])), (ROWS[0],))


def test_compiled_code_takes_no_more_than_it_needs():
    def function(x):
        items = iter([1, 2, 3])
        return operator.indexOf(items, 2), list(items)

    check(function, (ROWS[0],))


def test_compiled_code_gets_no_iterator_that_tracing_used_up():
    def function(x):
        items = iter({1, 2, 3, 4})
        until_negative(x[at] for at in items)
        return frozenset(items)

    with pytest.raises(bw.TraceError, match="how far an earlier loop"):
        bw.function(function)(ROWS[0])


def test_an_iterator_is_not_its_own_copy():
    with pytest.raises(bw.TraceError, match="cannot be copied"):
        bw.function(lambda x: next(copy.copy(iter(x))))(ROWS[0])


def test_a_finished_iterator_stays_finished():
    def function(x):
        values = [x[0]]
        items = iter(values)
        first = list(items)
        values.append(x[1])
        return first, list(items)

    check(function, (ROWS[0],))


def test_an_early_exit_leaves_a_loop_over_functions_unrolled():
    def function(x):
        for step in iter([np.abs, np.negative, np.sort]):
            x = step(x)
            if x[0] < -1:
                break
        return x

    assert "while" not in check(function, *((row,) for row in ROWS)).trace(ROWS[0]).ops()
