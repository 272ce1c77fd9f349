"""Deques, sets, dicts, lists and strings whose contents depend on the data."""

import bisect
import collections
import copy
import dataclasses
import functools
import random

import numpy as np
import pytest
from oracle import check

import branchwise as bw

ARRAYS = [np.array(row, float) for row in ([1, -2, 3, 0.5], [-1, 2, 0.25, -4], [2, 2, 7, 1], [0, 0, 0, 0])]
PROGRAMS = []
program = PROGRAMS.append


@program
def a_queue(x):
    adj = np.abs(x[:, None] - x[None, :]) < 2.6
    dist = np.full(4, -1)
    dist[0] = 0
    q = collections.deque([0])
    while q:
        u = q.popleft()
        for v in range(4):
            if adj[u, v] and dist[v] < 0:
                dist[v] = dist[u] + 1
                q.append(v)
    return dist


@program
def a_search_with_a_set_of_pairs(x):
    g = x[:, None] + x[None, :] > -1
    q = collections.deque([(0, 0, 0)])
    seen = {(0, 0)}
    while q:
        r, c, d = q.popleft()
        if (r, c) == (3, 3):
            return d
        for dr, dc in ((0, 1), (1, 0), (-1, 0), (0, -1)):
            a, b = (r + dr, c + dc)
            if 0 <= a < 4 and 0 <= b < 4 and g[a, b] and ((a, b) not in seen):
                seen.add((a, b))
                q.append((a, b, d + 1))
    return -1


@program
def a_bounded_window(x):
    w = collections.deque(maxlen=3)
    while np.abs(x).max() > 0.1:
        x = x / 2
        w.append(x.sum())
    return (len(w), sum(w))


@program
def two_queues_from_one_line(x):

    def mk():
        return collections.deque()

    a, b = (mk(), mk())
    for v in x:
        (a if v > 0 else b).append(v)
    return (len(a), len(b))


@program
def shown_and_returned(x):
    q = collections.deque(maxlen=2)
    s = set()
    for v in x:
        if v > 0:
            q.append(v)
            s.add(int(v))
    print(q)
    return (list(q), s, sorted(s), np.mean(q) if q else 0.0, len(set(x.tolist())))


@program
def fixed_items_under_a_test(x):
    seen = set()
    for i in range(4):
        if x[i] > 0:
            seen.add(i)
    return (len(seen), 2 in seen)


@program
def a_dict_that_finds_a_cycle(x):
    n = int(abs(x[2] * 7))
    seen = {}
    i = 0
    while n not in seen:
        seen[n] = i
        i += 1
        n = (n * n + 1) % 17
    return (i - seen[n], seen, list(seen), sorted(seen.items()), max(seen.values()))


@program
def a_defaultdict(x):
    c = collections.defaultdict(int)
    for v in x:
        c[int(v)] += 1
    return (c, isinstance(c, dict))


@program
def a_counter(x):
    c = collections.Counter()
    for v in x:
        c[int(v)] += 1
    return c[2]


@program
def a_dict_comprehension(x):
    d = {int(v): i for i, v in enumerate(x)}
    return (d, d.get(2), [k + v for k, v in d.items()])


@program
def selection_by_removal(x):
    left = list(range(4))
    order = []
    while left:
        b = min(left, key=lambda i: x[i])
        left.remove(b)
        order.append(b)
    return order


@program
def removal_under_a_test(x):
    items = [1, 2, 3]
    if x[0] > 0:
        items.remove(2)
    return (items, items.index(3))


@program
def removal_of_a_missing_item(x):
    items = [1, 2, 3]
    items.remove(int(x[0]))
    return (items, items.index(int(x[2])))


@program
def index_and_count(x):
    return (list(x).index(x.max()), list(x).count(0))


@program
def bisection(x):
    return bisect.bisect([0.0, 1.0, 2.0], x[0])


@program
def sorted_by_tuples(x):
    return (
        sorted([(v, -i) for i, v in enumerate(x)], reverse=True)[:2],
        sorted(range(4), key=lambda i: (abs(x[i]), -i)),
    )


@program
def beam_search(x):
    beams = [(0.0, ())]
    for t in range(2):
        c = [(s + x[k] * (t + 1), seq + (k,)) for s, seq in beams for k in range(3)]
        c.sort(key=lambda b: b[0], reverse=True)
        beams = c[:2]
    return beams


@program
def a_selection_as_a_list(x):
    return x[x > 0].tolist()


@program
def a_string_that_a_loop_lengthens(x):
    s = ""
    while np.abs(x).max() > 0.01:
        x = x / 2
        s += "a" if x.sum() > 0.1 else "b"
    return s


@program
def a_string_of_signs(x):
    s = ""
    for v in x:
        s += "+" if v > 0 else "-"
    return s


@program
def sample_and_choices(x):
    r = random.Random(int(x[2]) + 9)
    return (
        r.sample(range(40), 3),
        r.choices("abc", weights=[1, 2, abs(x[0])], k=2),
        r.sample([1.0, 2.0], k=1),
    )


@program
def a_local_cache_across_a_branch(x):

    @functools.cache
    def f(n):
        return x * n

    if x[0] > 0:
        y = f(2)
    else:
        y = f(2) + 1
    return y + f(2)


@program
def a_method_bound_in_a_loop(x):

    class A:
        def f(self, v):
            return v / 2

    a = A()
    while np.abs(x).max() > 0.3:
        f = a.f
        x = f(x)
    return x


@program
def unzipping_what_a_filter_kept(x):
    ps = [(i, v) for i, v in enumerate(x) if v > 0]
    if not ps:
        return None
    i, v = zip(*ps, strict=True)
    return (i, v)


@program
def unzipping_a_list_of_run_time_length(x):
    ps = [(i, v) for i, v in enumerate(x[x > 0])]
    if not ps:
        return None
    i, v = zip(*ps, strict=True)
    return (np.array(i), np.array(v))


@program
def a_keyword_that_may_be_absent(x):
    o = {"a": 1}
    if x[0] > 0:
        o["b"] = x[0]

    def g(a, b=0.0):
        return a + b

    return g(**o)


@program
def an_argument_that_may_be_absent(x):
    a = [x[0]]
    if x[0] > 0:
        a.append(x[1])

    def g(a, b=0.0):
        return a + b

    return g(*a)


@program
def copies_of_a_deque(x):
    q = collections.deque()
    if x[0] > 0:
        q.append(x)
    r = q.copy()
    d = copy.deepcopy(q)
    q.append(x)
    return (len(r), len(d), len(q))


def positives(x):
    return collections.deque(int(v) for v in x[x > 0])


@program
def deques_compared(x):
    return positives(x) == positives(x), positives(x) != positives(-x)


@program
def a_deque_changed_in_the_middle(x):
    q = positives(x)
    q += [7, 8, 9]
    q.insert(1, 5)
    del q[2]
    q.rotate(-1)
    q.remove(2)
    return q, q.index(9)


@program
def a_deque_that_shrinks_under_reversed(x):
    q = positives(x)
    total = sum(reversed(q))
    for _ in reversed(q):
        q.pop()
    return total


@program
def run_time_containers_show_only_the_real_attributes(x):
    made = positives(x), set(positives(x)), dict.fromkeys(positives(x))
    names = ("real", "members", "store", "handle", "clear")
    return [(each.__class__.__name__, *(hasattr(each, name) for name in names)) for each in made]


@program
def the_most_common(x):
    return (collections.Counter(int(v) for v in x).most_common(2), collections.Counter(x.tolist()))


@program
def memoized_recursion(x):

    @functools.cache
    def best(i, prev):
        if i == len(x):
            return 0.0
        r = best(i + 1, False)
        if not prev and x[i] > 0:
            r = max(r, x[i] + best(i + 1, True))
        return r

    return best(0, False)


@program
def cache_keys_of_two_types(x):

    @functools.lru_cache
    def f(n):
        return n

    return (type(f(1.0)).__name__, type(f(1)).__name__)


@program
def a_local_dataclass(x):

    @dataclasses.dataclass
    class C:
        v: float

    return [c.v for c in sorted([C(v) for v in x], key=lambda c: c.v)]


@pytest.mark.parametrize("function", PROGRAMS)
def test_program_matches_from_one_graph(function):
    assert check(function, *((x,) for x in ARRAYS)).trace_count == 1


def test_helpers_defined_in_a_loop():
    def function(x):
        while np.abs(x).max() > 0.3:

            def halve(v):
                return v / 2

            pairs, total = zip(x, x, strict=True), x.sum
            x = halve(x) + 0 * total() + 0 * sum(a * b for a, b in pairs)
        return x

    check(function, *((x,) for x in ARRAYS))


def test_a_progress_bar_passes_its_items_on():
    tqdm = pytest.importorskip("tqdm")

    def function(x):
        bar = tqdm.trange(int(abs(x[0])), disable=True)
        for step in bar:
            x = x + step
            bar.set_postfix(first=x[0])
        with tqdm.tqdm(total=3, disable=True) as manual:
            while x.max() > 0.5:
                x = x / 2
                manual.update(1)
        return x

    check(function, *((x,) for x in ARRAYS))


def test_a_filtered_comprehension_over_a_tensor_is_not_padded():
    positives = bw.function(lambda x: [v for v in x if v > 0])
    assert [positives(x) for x in ARRAYS] == [[v for v in x if v > 0] for x in ARRAYS]
