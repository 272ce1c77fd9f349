"""Programs whose containers are inside containers of run-time length."""

import copy
import dataclasses
import enum
import heapq
from collections import Counter, defaultdict, deque, namedtuple

import numpy as np

PROGRAMS = []
program = PROGRAMS.append
Point = namedtuple("Point", "x y")


def n_of(x):
    return int(x[0]) + 2


@dataclasses.dataclass(frozen=True)
class Cell:
    r: int
    c: int


class Color(enum.Enum):
    R = 1
    G = 2


@dataclasses.dataclass
class Stats:
    n: int = 0
    items: list = dataclasses.field(default_factory=list)


class Graph:
    def __init__(self):
        self.adj = defaultdict(list)

    def add(self, a, b):
        self.adj[a].append(b)

    def reach(self, u, seen):
        seen.add(u)
        for v in self.adj[u]:
            if v not in seen:
                self.reach(v, seen)
        return seen


class Node:
    def __init__(self, key):
        self.key, self.left, self.right = (key, None, None)


@dataclasses.dataclass
class Particle:
    x: float
    v: float
    hits: int = 0


@program
def aliased_rows(x):
    rows = [[]] * n_of(x)
    for v in x:
        rows[v % len(rows)].append(v)
    return (rows, rows[0] is rows[1])


@program
def alias_after_append(x):
    rows = []
    row = []
    for v in x:
        if v > 3:
            row = []
            rows.append(row)
        row.append(int(v))
    return (rows, row)


@program
def same_list_two_keys(x):
    d = {}
    shared = []
    for v in x:
        d[int(v)] = shared if v % 2 else []
        d[int(v)].append(v)
    return (d, shared)


@program
def swap_rows(x):
    m = [[int(v), i] for i, v in enumerate(x[x > 0])]
    for i in range(1, len(m)):
        if m[i][0] < m[i - 1][0]:
            m[i], m[i - 1] = (m[i - 1], m[i])
        m[i][1] += 10
    return (
        m,
        np.array(m),
        [sum(c) for c in zip(*m, strict=False)],
        sorted(m),
        max(m),
        m[0] + m[1],
        [0] + m[0],
        m[0] == [1, 2],
        m[0] in m,
    )


@program
def deep_copy(x):
    m = [[0] * 2 for _ in range(n_of(x))]
    m[0][1] = 3
    c = copy.deepcopy(m)
    s = [r[:] for r in m]
    t = m.copy()
    m[1][0] = 7
    return (m, c, s, t)


@program
def three_deep(x):
    m = [[[] for _ in range(n_of(x))] for _ in range(n_of(x))]
    for v in x:
        m[v % 2][v % len(m)].append(int(v))
    return m


@program
def row_methods(x):
    m = [[] for _ in range(n_of(x))]
    for v in x.tolist():
        r = m[v % 2]
        r.insert(0, v)
        r += [v + 1]
        r.extend(range(v))
        if v in r:
            r.remove(v)
        if len(r) > 3:
            del r[1]
            r.pop()
            r.reverse()
        if v == 5:
            r.sort(reverse=True)
    a, *rest = m[0] + [0]
    print(m, m[0], f"{m[1]}", len(m[0]), isinstance(m[0], list), bool(m[-1]))
    return (
        m,
        a,
        rest,
        m[0][::2],
        list(reversed(m[1])),
        np.sum(m[0]),
        np.arange(99)[m[0] + [1]],
        m[0].count(1),
        list(enumerate(m[1])),
    )


@program
def row_errors(x):
    m = [[1] for _ in range(n_of(x))]
    m[0].append(2)
    return m[1][x[1]]


@program
def caught_errors(x):
    m, d, s, h, out = ([[1] for _ in range(n_of(x))], {}, set(), [], 0)
    m[0].append(2)
    for v in x.tolist():
        try:
            out += m[0][v]
        except IndexError:
            out += 100
        try:
            s.remove(v)
        except KeyError:
            s.add(v)
        try:
            del d[v]
        except KeyError as e:
            d[v] = e.args[0]
        try:
            out += heapq.heappop(h)
        except IndexError:
            heapq.heappush(h, v)
    return (out, d, s)


@program
def resize_in_loop(x):
    d = {int(v): 1 for v in x}
    for k in d:
        if k == 4:
            d[k + 10] = 1
    return d


@program
def values_in_loop(x):
    d = {int(v): 1 for v in x}
    for k, v in d.items():
        d[k] = v + d[int(x[0])]
    ks = d.keys()
    d[99] = 0
    return (d, list(ks), len(ks), 99 in ks, 1 in d.values(), {**d, 5: 0}, d | {1: 9}, dict(d) == d, d != {})


@program
def string_keys(x):
    d = {"a": 0}
    for v in x:
        k = "odd" if v % 2 else "even"
        d[k, int(v)] = d.get((k, int(v)), 0) + 1
        d["a"] += 1
    return d


@program
def record_keys(x):
    s, t, u = (set(), {}, Counter())
    for v in x.tolist():
        s.add(Point(v, v % 2))
        t[Cell(v, 1)] = v
        u[Color.R if v > 2 else Color.G, v % 2] += 1
    return (list(s), (1, 1) in s, [c.r for c in t], Cell(1, 1) in t, (1, 1) in t, u)


@program
def tuple_states(x):
    start = tuple(x[:4].tolist())
    seen, q = ({start: 0}, deque([start]))
    while q:
        s = q.popleft()
        for i in range(3):
            items = list(s)
            items[i], items[i + 1] = (items[i + 1], items[i])
            t = tuple(items)
            if t not in seen:
                seen[t] = seen[s] + 1
                q.append(t)
    return seen


@program
def growing_tuples(x):
    h, done = ([(0, ())], [])
    while h and len(done) < x[0] + 3:
        c, path = heapq.heappop(h)
        done.append(path)
        for k in range(2):
            heapq.heappush(h, (c + int(x[k]) + 1, path + (k,)))
    return done


@program
def dict_of_deques(x):
    d = defaultdict(deque)
    for i, v in enumerate(x):
        d[int(v)].append(i)
        if len(d[int(v)]) > 2:
            d[int(v)].popleft()
    return {k: list(q) for k, q in d.items()}


@program
def dict_of_records(x):
    d = {}
    for v in x.tolist():
        if v not in d:
            d[v] = {"n": 0, "total": 0}
        d[v]["n"] += 1
        d[v]["total"] += v
    return d


@program
def dict_of_objects(x):
    d = defaultdict(Stats)
    for v in x.tolist():
        d[v % 2].n += v
    return dict(d)


@program
def dict_of_arrays(x):
    d = {}
    for v in x.tolist():
        if v not in d:
            d[v] = np.zeros(2)
        d[v][v % 2] += 1
    return d


@program
def trie(x):
    root = {}
    for i in range(n_of(x)):
        node = root
        for v in x[i : i + 3].tolist():
            node = node.setdefault(v, {})
    return (len(root), len(root[int(x[0])]))


@program
def recursive_dfs(x):
    g = Graph()
    for i in range(len(x) - 1):
        g.add(int(x[i]), int(x[i + 1]))
    return list(g.reach(int(x[0]), set()))


@program
def subsets(x):
    out, cur = ([], [])

    def go(i):
        if i == n_of(x):
            out.append(cur[:])
            return
        go(i + 1)
        cur.append(i)
        go(i + 1)
        cur.pop()

    go(0)
    return out


@program
def counters(x):
    a, b = (Counter(x[:6].tolist()), Counter(x[6:].tolist()))
    c = a.copy()
    c.subtract(b)
    c.update([1, 1])
    a2 = a.copy()
    a2 -= b
    return (
        a + b,
        a - b,
        a & b,
        a | b,
        c,
        +c,
        -c,
        a == b,
        a <= a + b,
        list(a.elements()),
        a.total(),
        a2,
        a[77],
    )


@program
def prev_next_sets(x):
    a = {int(x[0])}
    history = []
    for v in x.tolist():
        b = a
        if v > 2:
            a = set(a)
        a.add(v)
        history.append(len(b))
    return (history, a)


@program
def pascal(x):
    rows = [[1]]
    for _ in range(n_of(x)):
        prev = rows[-1]
        rows.append([1] + [prev[i] + prev[i + 1] for i in range(len(prev) - 1)] + [1])
    return rows


@program
def heap_of_lists(x):
    h, entries = ([], {})
    for i, v in enumerate(x[x > 0].tolist()):
        if v in entries:
            entries[v][2] = -1
        e = [v * 7 % 5, i, v]
        entries[v] = e
        heapq.heappush(h, e)
    return [e[2] for e in (heapq.heappop(h) for _ in range(len(h))) if e[2] >= 0]


@program
def unhashable(x):
    s = {int(x[0])}
    s.add([1])


@program
def grouped_arrays(x):
    g = {}
    for i, v in enumerate(x):
        g.setdefault(int(v), []).append(x[i : i + 1] * 1.5)
    return ({k: np.concatenate(a).mean() for k, a in g.items()}, [np.stack(a) for a in g.values()])


@program
def bst(x):
    root, deepest = (Node(4.5), 0)
    for i, v in enumerate(x):
        key, node, depth = (float(v + i / 1000), root, 0)
        while True:
            depth += 1
            nxt = node.left if key < node.key else node.right
            if nxt is None:
                break
            node = nxt
        if key < node.key:
            node.left = Node(key)
        else:
            node.right = Node(key)
        deepest = max(deepest, depth)
    return deepest


@program
def particles(x):
    ps = [Particle(float(v), 1.0) for v in x[x > 2]]
    for _ in range(x[0] + 3):
        for q in ps:
            q.x += q.v
            if q.x > 9:
                q.v, q.hits = (-q.v, q.hits + 1)
    c = copy.copy(ps[0])
    c.x = -1.0
    d = copy.deepcopy(ps[:2])
    d[0].hits = 99
    return (ps[:5], c, d, dataclasses.asdict(ps[1]), vars(ps[2])["x"], ps[0] == ps[1], repr(ps[3]))


@program
def key_types(x):
    d = {0: "z", True: 1}
    for v in x:
        d[v if v > 4 else float(v)] = 2
    return ([type(k).__name__ for k in d], [str(k) for k in d])


@program
def value_types(x):
    d = defaultdict(int)
    for v in x:
        d[int(v)] += v / 2 if v > 4 else 1
    return ([repr(v) for v in d.values()], [v // 2 for v in d.values()], d[77], 2 ** d[77])


@program
def arrays_in_list_written(x):
    rows = [np.zeros(i + 1) for i in range(12)]
    for v in x:
        rows[v][-1] += 1
        rows[0][0] += rows[v].sum()
    return rows


@program
def list_mutated_while_iterated(x):
    g = defaultdict(list)
    for v in x[:20]:
        g[v % 2].append(v)
    n = 0
    for v in g[0]:
        n += 1
        if v > 4:
            g[0].append(v - 3)
    return (n, g)


@program
def default_insert_in_loop(x):
    g = defaultdict(list)
    for v in x:
        g[v].append(v + 1)
    n = 0
    for k in g:
        for w in g[k]:
            n += len(g[w])
    return n


@program
def iter_resume(x):
    d = dict.fromkeys(x.tolist(), 0)
    it = iter(d.items())
    a = next(it)
    for k, _ in it:
        if k > 5:
            break
    return (a, list(it), next(iter(set(x.tolist()))), next(reversed(d)))


@program
def merge_sets(x):
    comp = {v: {v} for v in range(9)}
    for a, b in zip(x[:5], x[5:10], strict=False):
        if comp[a] is not comp[b]:
            merged = comp[a] | comp[b]
            for v in merged:
                comp[v] = merged
    return [sorted(comp[v]) for v in range(9)]


@program
def conditional_container(x):
    a, b = ({int(x[0])}, {int(x[1]), 77})
    t = a if x[2] > 4 else b
    t.add(50)
    e = {} if x[3] > 4 else {int(x[3]): 1}
    e[int(x[4])] = 2
    return (a, b, t, e, t is a)


@program
def star_sets(x):
    g = [set(x[i : i + 9].tolist()) for i in range(x[0] + 2)]
    return (list(set().union(*g)), list(set.intersection(*g)), list(set.union(*g)))
