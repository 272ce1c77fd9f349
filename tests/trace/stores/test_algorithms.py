"""The programs that people write with sets, dicts, heaps and nested lists."""

import bisect
import dataclasses
import heapq
import math
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
from oracle import check
from tiers import assert_tiers_agree, needs_compiler

import branchwise as bw

PROGRAMS = {}
NODES = 12


def on(make):
    """Register a program, with what makes its arguments from a generator."""
    return lambda function: PROGRAMS.setdefault(function.__name__, (function, make))[0]


def edges(rng):
    return rng.integers(0, NODES, (300, 2)) * rng.integers(0, 2, (300, 1)), np.int64(NODES)


def keys(rng):
    return (rng.integers(0, 40, 300),)


def floats(rng):
    return (rng.random(50),)


def grid(rng):
    return (rng.random((7, 7)) < 0.35,)


ADJACENT = [np.random.default_rng(u).integers(0, 40, u % 4).tolist() + [(u + 1) % 40] for u in range(40)]


def from_a_node(graph):
    return lambda rng: (graph, rng.integers(40))


@on(keys)
def counts_by_membership(keys):
    counts = {}
    for key in keys:
        if key in counts:
            counts[key] += 1
        else:
            counts[key] = 1
    return (len(counts), counts[keys[0]])


@on(keys)
def counts_by_exception(keys):
    counts = {}
    for key in keys:
        try:
            counts[int(key)] += 1
        except KeyError:
            counts[int(key)] = 1
    return sorted(counts.items())


@on(keys)
def counts_by_counter(keys):
    c = Counter(keys.tolist())
    return (c.most_common(3), max(c, key=c.get), sum(c.values()))


@on(lambda rng: (*keys(rng), rng.random(300)))
def means_of_groups(keys, values):
    groups = defaultdict(list)
    for k, v in zip(keys, values, strict=False):
        groups[int(k)].append(v)
    return {k: sum(g) / len(g) for k, g in groups.items()}


@on(lambda rng: (*keys(rng), rng.random(300)))
def groups_by_another_name(keys, values):
    groups = {}
    for k, v in zip(keys, values, strict=False):
        if k not in groups:
            groups[k] = []
        g = groups[k]
        g.append(float(v))
    return groups


@on(edges)
def breadth_first(edges, n):
    graph = [[] for _ in range(n)]
    for a, b in edges:
        graph[a].append(b)
        graph[b].append(a)
    dist = [-1] * n
    dist[0] = 0
    q = deque([0])
    while q:
        u = q.popleft()
        for v in graph[u]:
            if dist[v] < 0:
                dist[v] = dist[u] + 1
                q.append(v)
    return np.array(dist)


@on(edges)
def depth_first_over_sets(edges, n):
    graph = defaultdict(set)
    for a, b in edges.tolist():
        graph[a].add(b)
        graph[b].add(a)
    seen, stack, order = (set(), [0], [])
    while stack:
        u = stack.pop()
        if u in seen:
            continue
        seen.add(u)
        order.append(u)
        stack.extend(graph[u] - seen)
    return order


@on(from_a_node(dict(enumerate(ADJACENT))))
def paths_in_a_queue(graph, start):
    q = deque([(int(start), [int(start)])])
    seen = {int(start)}
    best = []
    while q:
        u, path = q.popleft()
        if len(path) > len(best):
            best = path
        for v in graph.get(u, []):
            if v not in seen:
                seen.add(v)
                q.append((v, path + [v]))
    return best


@on(from_a_node({u: set(vs) for u, vs in enumerate(ADJACENT)}))
def depth_first_over_given_sets(graph, start):
    seen, stack = (set(), [int(start)])
    order = []
    while stack:
        u = stack.pop()
        if u not in seen:
            seen.add(u)
            order.append(u)
            for v in graph[u]:
                stack.append(v)
    return order


@on(from_a_node({u: {v: u * v % 7 + 0.5 for v in vs} for u, vs in enumerate(ADJACENT)}))
def dijkstra_over_dicts(graph, start):
    dist = {v: math.inf for v in graph}
    dist[int(start)] = 0
    heap = [(0, int(start))]
    while heap:
        d, u = heapq.heappop(heap)
        if d > dist[u]:
            continue
        for v, w in graph[u].items():
            if d + w < dist[v]:
                dist[v] = d + w
                heapq.heappush(heap, (d + w, v))
    return dist


@on(from_a_node([[(v, u * v % 7 + 0.5) for v in vs] for u, vs in enumerate(ADJACENT)]))
def dijkstra_over_pairs(graph, start):
    dist = [float("inf")] * len(graph)
    dist[start] = 0.0
    heap = [(0.0, int(start))]
    while heap:
        d, u = heapq.heappop(heap)
        if d > dist[u]:
            continue
        for v, w in graph[u]:
            nd = d + w
            if nd < dist[v]:
                dist[v] = nd
                heapq.heappush(heap, (nd, v))
    return dist


@on(grid)
def a_star(walls):
    h, w = walls.shape
    start, goal = ((0, 0), (h - 1, w - 1))
    open_ = [(0, start)]
    came, cost = ({start: None}, {start: 0})
    while open_:
        _, cur = heapq.heappop(open_)
        if cur == goal:
            break
        for dx, dy in [(0, 1), (1, 0), (0, -1), (-1, 0)]:
            nxt = (cur[0] + dx, cur[1] + dy)
            if not (0 <= nxt[0] < h and 0 <= nxt[1] < w):
                continue
            c = cost[cur] + (5 if walls[nxt] else 1)
            if nxt not in cost or c < cost[nxt]:
                cost[nxt] = c
                heapq.heappush(open_, (c + abs(goal[0] - nxt[0]) + abs(goal[1] - nxt[1]), nxt))
                came[nxt] = cur
    path, cur = ([], goal)
    while cur is not None:
        path.append(cur)
        cur = came[cur]
    return (path[::-1], cost[goal])


@on(edges)
def union_find(edges, n):
    parent = {}

    def find(x):
        parent.setdefault(x, x)
        while parent[x] != x:
            parent[x] = parent[parent[x]]
            x = parent[x]
        return x

    for a, b in edges[: n // 2].tolist():
        parent[find(a)] = find(b)
    parts = defaultdict(list)
    for x in parent:
        parts[find(x)].append(x)
    return list(parts.values())


@on(edges)
def topological_order(edges, n):
    out, indeg = (defaultdict(list), Counter())
    for a, b in edges:
        if a < b:
            out[int(a)].append(int(b))
            indeg[int(b)] += 1
    ready = [v for v in range(n) if indeg[v] == 0]
    heapq.heapify(ready)
    order = []
    while ready:
        u = heapq.heappop(ready)
        order.append(u)
        for v in out[u]:
            indeg[v] -= 1
            if not indeg[v]:
                heapq.heappush(ready, v)
    return order


@on(lambda rng: (rng.integers(20, 90),))
def collatz_memo(n):
    memo = {1: 0}
    for start in range(1, n):
        chain, x = ([], start)
        while x not in memo:
            chain.append(x)
            x = x // 2 if x % 2 == 0 else 3 * x + 1
        steps = memo[x]
        for y in reversed(chain):
            steps += 1
            memo[y] = steps
    return (max(memo.items(), key=lambda kv: kv[1]), len(memo))


@on(lambda rng: (rng.random((40, 2)) * 5,))
def spatial_hashing(points):
    total = 0
    for step in range(3):
        cells = defaultdict(list)
        for i, (x, y) in enumerate(points):
            cells[int(x + step * 0.3), int(y)].append(i)
        for (cx, cy), members in cells.items():
            for dx in (-1, 0, 1):
                for dy in (-1, 0, 1):
                    for j in cells.get((cx + dx, cy + dy), ()):
                        for i in members:
                            if (
                                i < j
                                and (points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2
                                < 1
                            ):
                                total += 1
    return total


@on(floats)
def an_event_queue(gaps):
    q, t, busy, waits, _n = ([], 0.0, False, [], 0)
    for i, g in enumerate(gaps):
        t += g
        heapq.heappush(q, (t, i, "arrive"))
    line = deque()
    while q:
        now, i, kind = heapq.heappop(q)
        if kind == "arrive":
            line.append((i, now))
        else:
            busy = False
        if line and (not busy):
            j, since = line.popleft()
            waits.append(now - since)
            busy = True
            heapq.heappush(q, (now + 0.45, j, "leave"))
    return np.array(waits)


@dataclasses.dataclass(order=True)
class Job:
    due: float
    name: int = dataclasses.field(compare=False)


@on(floats)
def a_heap_of_records(x):
    h = []
    for i, v in enumerate(x):
        heapq.heappush(h, Job(round(v * 10), i))
    return [heapq.heappop(h).name for _ in range(len(h))]


@on(keys)
def eviction_by_dict_order(keys):
    cache, hits = ({}, 0)
    for k in keys.tolist():
        if k in cache:
            hits += 1
            cache[k] = cache.pop(k)
        else:
            cache[k] = k * k
            if len(cache) > len(keys) // 20:
                del cache[next(iter(cache))]
    return (hits, cache)


@on(keys)
def eviction_by_ordered_dict(keys):
    cache, hits = (OrderedDict(), 0)
    for k in keys.tolist():
        if k in cache:
            hits += 1
            cache.move_to_end(k)
        else:
            cache[k] = k * k
            if len(cache) > len(keys) // 20:
                cache.popitem(last=False)
    return (hits, cache)


@on(lambda rng: ([np.sort(rng.random(1 + i % 5)) for i in range(12)],))
def merge_by_a_heap(rows):
    heap = [(row[0], i, 0) for i, row in enumerate(rows)]
    heapq.heapify(heap)
    out = []
    while heap:
        v, i, j = heapq.heappop(heap)
        out.append(v)
        if j + 1 < len(rows[i]):
            heapq.heappush(heap, (rows[i][j + 1], i, j + 1))
    return np.array(out)


@on(lambda rng: ([rng.integers(0, 5, i % 5) for i in range(7)],))
def merge_by_heapq(rows):
    return np.array(list(heapq.merge(*rows)))


@on(floats)
def the_largest(x):
    h = []
    for v in x:
        if len(h) < 10:
            heapq.heappush(h, v)
        elif v > h[0]:
            heapq.heapreplace(h, v)
    return (h, heapq.nlargest(3, h), heapq.nsmallest(2, range(len(x)), key=lambda i: x[i]))


@on(floats)
def sorted_insertion(x):
    tails, window = ([], [])
    for v in x:
        i = bisect.bisect_left(tails, v)
        if i == len(tails):
            tails.append(v)
        else:
            tails[i] = v
        bisect.insort(window, v)
    return (len(tails), window[len(window) // 2])


@on(grid)
def conway(board):
    cells = {(int(x), int(y)) for x, y in np.argwhere(board)}
    for _ in range(int(board.sum()) % 2 + 5):
        counts = Counter(
            ((x + dx, y + dy) for x, y in cells for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy)
        )
        cells = {c for c, n in counts.items() if n == 3 or (n == 2 and c in cells)}
    return list(cells)


@on(lambda rng: (rng.integers(0, 4, 40), rng.integers(0, 4, 35)))
def a_table_of_lists(a, b):
    dp = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            dp[i][j] = dp[i - 1][j - 1] + 1 if a[i - 1] == b[j - 1] else max(dp[i - 1][j], dp[i][j - 1])
    return (dp[-1][-1], np.array(dp).sum())


@on(lambda rng: (edges(rng)[0], rng.random(300), 0))
def dict_of_dicts(edges, w, n):
    g = {}
    for (a, b), x in zip(edges.tolist(), w, strict=False):
        g.setdefault(a, {})[b] = x
    return g


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_matches_from_one_graph(name):
    function, make = PROGRAMS[name]
    assert check(function, *(make(np.random.default_rng(seed)) for seed in range(3))).trace_count == 1


def test_a_heap_has_pythons_arrangement_after_every_step():
    def steps(x):
        heap, shown = [(int(v), -i) for i, v in enumerate(x[x > 2])], []
        heapq.heapify(heap)
        for i, v in enumerate(x):
            if v == 0 and heap:
                heapq.heappop(heap)
            elif v == 1:
                heapq.heappushpop(heap, (i % 5, i))
            elif v == 2 and heap:
                heapq.heapreplace(heap, (i % 5, i))
            else:
                heapq.heappush(heap, (int(v), 0))
            shown.extend(heap)
        return shown

    check(steps, *((np.random.default_rng(seed).integers(0, 5, 60),) for seed in range(3)))


def test_a_large_captured_table_is_one_lookup_and_is_guarded():
    weights, skipped = {i * 7: i / 3 for i in range(400)}, set(range(0, 900, 3))

    def total(keys):
        return sum(weights.get(int(key), 0.0) for key in keys if key not in skipped)

    decorated, x = bw.function(total), np.arange(1000)
    assert decorated(x) == pytest.approx(total(x))
    assert decorated.trace(x).ops()["table_find"] == 2
    weights[14], _ = 1e6, skipped.discard(21)
    assert decorated(x) == pytest.approx(total(x))


def test_a_ragged_list_is_made_once_for_a_loop():
    def total(rows, picks):
        return sum(rows[pick].sum() for pick in picks if pick % 3)

    args = [np.arange(n + 1.0) for n in range(20)], np.arange(400) ** 2 % 20
    ops = check(total, args).trace(*args).ops()
    assert (ops["while"], ops["list_of"], ops["reduce_sum"]) == (1, 1, 1)


def test_gradients_pass_through_tables_rows_and_heaps():
    keys = np.random.default_rng(0).integers(0, 5, 40)

    def loss(x):
        sums, groups, heap = {}, defaultdict(list), []
        for key, value in zip(keys, x, strict=True):
            sums[key] = np.sin(sums.get(key, 0.0) + value)
            groups[key].append(value * value)
            if len(groups[key]) > 3:
                heapq.heappush(heap, (groups[key].pop(0), key))
        del sums[keys[3]]
        return (
            sum(sums.values())
            + sum(math.prod(group) for group in groups.values())
            + heapq.heappop(heap)[0]
            + heap[0][0]
        )

    x = np.random.default_rng(1).random(40) + 0.5
    steps = np.eye(40) * 1e-6
    expected = [(loss(x + step) - loss(x - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(bw.grad(loss)(x), expected, rtol=1e-5, atol=1e-7)


def test_a_graph_with_tables_saves_and_is_not_exported(tmp_path):
    def distinct(x):
        return np.array(sorted({int(v) % 7 for v in x}))

    x = np.arange(0, 400, 14)
    graph = bw.function(distinct).trace(x)
    bw.save(graph, tmp_path / "graph.safetensors")
    np.testing.assert_array_equal(bw.load(tmp_path / "graph.safetensors")(x + 3), distinct(x + 3))
    with pytest.raises(bw.TraceError, match=r"test_algorithms\.py:\d+: .*hash tables"):
        bw.export_onnx(graph, tmp_path / "graph.onnx")


@needs_compiler
def test_both_tiers_agree():
    def mixed(keys, x):
        groups, seen, queue, heap = OrderedDict(), set(), deque(), []
        for key, value in zip(keys, x, strict=True):
            groups.setdefault(key, []).append(value)
            seen ^= {(key, value > 0.5)}
            queue.append(key > 20)
            heapq.heappush(heap, (value, np.int8(key)))
            if len(groups) > 9:
                del groups[next(iter(groups))]
                groups.popitem()[1].insert(0, heapq.heappop(heap)[0] * queue.popleft())
        return dict(groups), list(seen), list(queue), heap

    rng = np.random.default_rng(0)
    assert_tiers_agree(mixed, [(*keys(rng), rng.random(300, np.float32)) for _ in range(3)])


def test_a_heap_never_compares_what_follows_a_count():
    def earliest(x):
        heap = []
        for count, v in enumerate(x):
            heapq.heappush(heap, (v, count, x[:2] * v, {"at": count}))
        return [heapq.heappop(heap)[2:] for _ in range(3)]

    check(earliest, keys(np.random.default_rng(0)))
