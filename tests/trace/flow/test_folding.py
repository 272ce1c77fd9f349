"""Loops and recursions over Python values, which become ops once they have folded for too long."""

import collections
import copy
import dataclasses
import itertools
import math

import numpy as np
import pytest

import branchwise as bw
from branchwise.core import folding
from branchwise.trace.objects import polyfilled

rng = np.random.default_rng(0)
FLOATS = rng.random(400).tolist()
INTS = rng.integers(1, 50, 400).tolist()
EDGES = [(a, b, float(a * b % 7)) for a, b in rng.integers(40, size=(400, 2)).tolist()]
DNA = "".join(rng.choice(list("ACGT"), 400))
NAMES = ["".join(rng.choice(list("abé"), rng.integers(5))) for _ in range(400)]
GRAPH = {node: rng.integers(300, size=3).tolist() for node in range(300)}
NAMED_GRAPH = {f"n{node}": [f"n{other}" for other in others] for node, others in GRAPH.items()}
SLICES = list(itertools.product(range(-9, 9, 2), range(-9, 9, 3), (-2, -1, 1, 2)))
RECORDS = [{"name": name, "size": size} for name, size in zip(NAMES, INTS, strict=True)]


@dataclasses.dataclass
class Point:
    x: float
    weight: int


@pytest.fixture(autouse=True)
def _small_budget(monkeypatch):
    monkeypatch.setattr(folding, "BUDGET", 200)
    monkeypatch.setattr(polyfilled, "_VERY_LONG", 500)


def outcome(function, args):
    """Return a text that tells even `0` from `0.0`."""
    args = copy.deepcopy(args)
    try:
        return repr((function(*args), args))
    except (ArithmeticError, LookupError, ValueError, TypeError) as error:
        return repr((type(error), error.args, args))


def is_rolled(decorated):
    counts = decorated._entries[0].traced.program.op_counts()
    return "while" in counts or "function" in counts


def sieve(n):
    is_prime = [True] * n
    is_prime[:2] = False, False
    for i in range(2, n):
        if is_prime[i]:
            is_prime[i * i :: i] = [False] * len(range(i * i, n, i))
    return [i for i, flag in enumerate(is_prime) if flag]


def longest_common(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i, j in itertools.product(range(len(a)), range(len(b))):
        table[i + 1][j + 1] = table[i][j] + 1 if a[i] == b[j] else max(table[i][j + 1], table[i + 1][j])
    return table[-1][-1]


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


def relax(edges):
    distance = [math.inf] * 300
    distance[edges[0][0]] = 0
    for a, b, length in sorted(edges, key=lambda edge: -edge[2]):
        distance[b] = min(distance[b], distance[a] + length)
    return distance


def first_pair(xs, total):
    for i, x in enumerate(xs):
        for j in range(i):
            if x + xs[j] == total:
                return i, j
    return None


def excess(xs, floor):
    return sum(x - floor for x in xs if x > floor)


def search(graph, source):
    depth, order, seen = {source: 0}, [source], {source}
    for node in order:
        for other in graph[node]:
            if other not in seen:
                seen.add(other)
                order.append(other)
                depth[other] = depth[node] + 1
    return depth


def search_captured():
    return search(GRAPH, 0)


def spelling(names):
    counts, last, vowels = collections.defaultdict(int), "", 0
    for name in names:
        counts[name.upper()] += len(name)
        vowels += sum(letter in "aé" for letter in name)
        if name and name > last and not name.startswith("é") and name[-1] != name[0]:
            last = name
    return dict(counts), last, vowels


def windows(text):
    counts = {"ACG": 100}
    for i in range(-len(text) - 5, len(text) + 5):
        counts[text[i : i + 3]] = counts.get(text[i : i + 3], 0) + 1
    return counts


def translate(text, table):
    return "".join(table[letter] for letter in reversed(text))


def largest(records):
    best = records[0]
    for record in records:
        if record["size"] > best["size"] and record["name"] != "a":
            best = record
    return best


def moment(points):
    return sum(point.x * point.weight for point in points if point.weight % 2)


def smooth(xs, reach):
    for i in range(1, reach):
        xs[i] = xs[i - 1] / 2 + xs[i]


def sweeps(count):
    grid = np.arange(40.0)
    for step in range(count):
        for i in range(1, 40):
            grid[i] = (grid[i - 1] + grid[i] * step) / 4
    return grid.tolist()


def assign_slices(xs, size, is_wrong):
    xs = list(xs)
    for start, stop, step in SLICES:
        count = len(xs[start:stop:step]) if step != 1 else size
        xs[start:stop:step] = [start] * count
    if is_wrong:
        xs[:: len(xs)] = [1, 2]
    return xs


def queens(size, row=0, columns=0, rising=0, falling=0):
    count = row == size
    for at in range(size):
        bits = 1 << at, 1 << row + at, 1 << row - at + size
        if not (columns & bits[0] or rising & bits[1] or falling & bits[2]):
            count += queens(size, row + 1, columns | bits[0], rising | bits[1], falling | bits[2])
    return count


ROLLED = [
    (sieve, 900),
    (longest_common, DNA[:40], DNA[40:80]),
    (collatz, 27),
    (relax, EDGES),
    (first_pair, INTS, 1000),
    (first_pair, INTS, 98),
    (excess, FLOATS, 2),
    (search, GRAPH, 0),
    (search, NAMED_GRAPH, "n0"),
    (search_captured,),
    (spelling, NAMES),
    (windows, DNA),
    (translate, DNA, {"A": "T", "C": "G", "G": "C", "T": "A"}),
    (translate, "N" + DNA, {"A": "T", "C": "G", "G": "C", "T": "A"}),
    (largest, RECORDS),
    (moment, [Point(x, weight) for x, weight in zip(FLOATS, INTS, strict=True)]),
    (smooth, FLOATS, 401),
    (assign_slices, INTS[:8], 2, False),
    (assign_slices, INTS[:8], 0, True),
    (queens, 5),
]


@pytest.mark.parametrize("case", ROLLED, ids=lambda case: case[0].__name__)
def test_a_long_fold_becomes_an_op(case):
    function, *args = case
    decorated = bw.function(function)
    assert outcome(decorated, args) == outcome(function, args)
    assert is_rolled(decorated)


def test_a_passed_record_is_returned_as_itself():
    assert bw.function(largest)(RECORDS) is largest(RECORDS)


def test_a_short_loop_around_a_rolled_one_makes_two_copies():
    decorated = bw.function(sweeps)
    assert decorated(30) == pytest.approx(sweeps(30))
    assert decorated.trace(30).ops()["while"] == 3


def late_overflow(count):
    total = 1
    for i in range(count):
        total = total * (3 if i > 100 else 1)
    return total


def shape_from_a_loop(count):
    rank = 0
    for i in range(count):
        rank += i % 100 == 0
    return np.ones((2,) * rank).sum(axis=rank - 1)


def clear_largest(records):
    largest(records)["size"] = 0


def order_of_a_set(names):
    seen = set()
    for name in names:
        seen.add(name)
    return list(seen)


def members(xs):
    xs = [*xs, math.nan]
    return sum(x in xs[-2:] for x in xs)


def same_strings(names):
    return sum(name is names[0] for name in names)


def parse(texts):
    return sum(int(text) for text in texts if text != "none")


@pytest.mark.parametrize(
    "case",
    [
        (late_overflow, 300),
        (shape_from_a_loop, 300),
        (order_of_a_set, NAMES),
        (members, FLOATS),
        (same_strings, NAMES),
        (clear_largest, RECORDS[:260]),
        (parse, ["1", "none"] * 200),
    ],
    ids=lambda case: case[0].__name__,
)
def test_what_an_op_cannot_do_is_still_folded(case):
    function, *args = case
    assert outcome(bw.function(function), args) == outcome(function, args)


def test_a_loop_with_large_integers_is_not_rolled(capsys):
    def digest(xs):
        value = 2**60
        for x in xs:
            value = (value * 31 + x) % (2**61 - 1)
        print(value)  # So that the call cannot be repeated.

    bw.function(digest)(INTS)
    digest(INTS)
    mine, theirs = capsys.readouterr().out.split()
    assert mine == theirs


def test_a_fold_without_end_is_refused_early(monkeypatch):
    def arrangements(items):
        if not items:
            yield ()
        for at, item in enumerate(items):
            for rest in arrangements(items[:at] + items[at + 1 :]):
                yield item, *rest

    def powers(size):
        return sum(3**70 * i * j % 5 for i in range(size) for j in range(size))

    monkeypatch.setattr(folding, "PATIENCE", 2000)
    monkeypatch.setattr(folding, "LIMIT", 10_000)
    for function in (lambda: sum(1 for _ in arrangements(list(range(12)))), lambda: powers(5000)):
        with pytest.raises(bw.TraceError, match=r"test_folding\.py:\d+: .* too long to unroll"):
            bw.function(function)()


def statistics(xs):
    return len(xs), xs[-1], max(xs), np.array(xs).dtype, [x * 2 for x in xs[:3]]


@pytest.mark.parametrize(
    "make",
    [
        lambda size: rng.random(size).tolist(),
        lambda size: tuple(rng.integers(-(2**62), 2**62, size).tolist()),
        lambda size: [(at, rng.random(), at % 3 == 0) for at in range(size)],
        lambda size: list(rng.random(size, np.float32)),
    ],
)
def test_a_long_sequence_that_keeps_changing_is_fed_as_data(make):
    decorated = bw.function(statistics)
    for size in range(300, 308):
        args = [make(size)]
        assert outcome(decorated, args) == outcome(statistics, args)
    assert decorated.trace_count <= 4
    for odd in ([], [1] * 300 + [2**63], [1, 0.5] * 200, [True] * 300):
        assert outcome(decorated, [odd]) == outcome(statistics, [odd])


def test_a_captured_list_is_read_on_every_call():
    rates, rows = list(FLOATS), copy.deepcopy(list(GRAPH.values()))

    def total(x):
        if x > 0:
            for at, rate in enumerate(rates):
                x = x + rate * rows[at % 300][1]
        return x

    decorated = bw.function(total)
    for step in range(7):
        rates[step] = -0.0 if step else 3.0
        assert decorated(np.float64(1)) == total(np.float64(1))
    assert decorated.trace_count == 4
    rows[299][1] += 1
    assert decorated(np.float64(1)) == total(np.float64(1))


def test_a_write_to_a_row_of_a_large_captured_list_is_seen():
    def count(rows):
        def run():
            for step in range(2):
                total = sum(len(rows[at]) for at in range(300))
                rows[299 - step].append(1)
            return total

        return run

    mine, theirs = (copy.deepcopy(list(GRAPH.values())) for _ in range(2))
    assert bw.function(count(mine))() == count(theirs)()
    assert mine == theirs


def test_a_graph_of_a_long_list_can_be_saved(tmp_path):
    decorated = bw.function(lambda x, edges: x * sum(length for _, _, length in edges))
    for size in range(300, 305):
        decorated(np.ones(2), EDGES[:size])
    bw.save(decorated.trace(np.ones(2), EDGES), tmp_path / "graph")
    loaded = bw.load(tmp_path / "graph")
    assert loaded(np.ones(2), EDGES).tolist() == [sum(edge[2] for edge in EDGES)] * 2
    with pytest.raises(bw.FeedError):
        loaded(np.ones(2), EDGES[::-1])
