"""Dynamic programming, searches and graph algorithms."""

import numpy as np


def case_edit_distance():
    def f(a, b):
        table = np.zeros((len(a) + 1, len(b) + 1), dtype=int)
        table[:, 0], table[0, :] = np.arange(len(a) + 1), np.arange(len(b) + 1)
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                cost = 0 if a[i - 1] == b[j - 1] else 1
                table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
        return table[-1, -1]

    rng = np.random.default_rng(0)
    return f, [(rng.integers(0, 4, m), rng.integers(0, 4, n)) for m, n in ((3, 4), (60, 50), (0, 2))]


def case_longest_common_subsequence_in_nested_lists():
    def f(a, b):
        table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
        for i, x in enumerate(a):
            for j, y in enumerate(b):
                table[i + 1][j + 1] = table[i][j] + 1 if x == y else max(table[i][j + 1], table[i + 1][j])
        return table[-1][-1]

    rng = np.random.default_rng(1)
    return f, [(rng.integers(0, 3, 6), rng.integers(0, 3, 7)) for _ in range(2)]


def case_knapsack_with_backtracking():
    def f(weights, values, capacity):
        best = np.zeros((len(weights) + 1, capacity + 1))
        for i, (w, v) in enumerate(zip(weights, values, strict=True), start=1):
            for c in range(capacity + 1):
                best[i, c] = best[i - 1, c]
                if w <= c and best[i - 1, c - w] + v > best[i, c]:
                    best[i, c] = best[i - 1, c - w] + v
        taken, room = [], capacity
        for i in range(len(weights), 0, -1):
            if best[i, room] != best[i - 1, room]:
                taken.append(i - 1)
                room -= weights[i - 1]
        return best[-1, -1], taken[::-1]

    weights, values = np.array([3, 4, 5, 2]), np.array([4.0, 5.0, 8.0, 1.5])
    return f, [(weights, values, np.int64(c)) for c in (9, 1, 14)]


def case_viterbi():
    def f(observed, start, moves, emits):
        score = np.log(start) + np.log(emits[:, observed[0]])
        pointers = []
        for symbol in observed[1:]:
            candidates = score[:, None] + np.log(moves)
            pointers.append(candidates.argmax(axis=0))
            score = candidates.max(axis=0) + np.log(emits[:, symbol])
        path = [int(score.argmax())]
        for row in reversed(pointers):
            path.insert(0, int(row[path[0]]))
        return path, score.max()

    moves, emits = np.array([[0.7, 0.3], [0.4, 0.6]]), np.array([[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]])
    return f, [(np.array(o), np.array([0.6, 0.4]), moves, emits) for o in ([0, 1, 2, 2], [2, 0, 0, 2])]


def case_dijkstra():
    def f(lengths, source):
        n = len(lengths)
        distance, done = np.full(n, np.inf), np.zeros(n, bool)
        distance[source] = 0
        while not done.all():
            node = np.where(done, np.inf, distance).argmin()
            if done[node] or np.isinf(distance[node]):
                break
            done[node] = True
            for other in np.flatnonzero(lengths[node]):
                distance[other] = min(distance[other], distance[node] + lengths[node, other])
        return distance

    lengths = np.array([[0, 4, 1, 0], [0, 0, 0, 0], [0, 2, 0, 0], [1, 0, 0, 0]], float)
    return f, [(lengths, np.int64(s)) for s in range(4)]


def case_breadth_first_search_over_a_growing_queue():
    def f(grid, start):
        steps = np.full(grid.shape, -1)
        row, column = int(start[0]), int(start[1])
        steps[row, column] = 0
        queue = [(row, column)]
        while queue:
            r, c = queue.pop(0)
            for dr, dc in [(0, 1), (1, 0), (0, -1), (-1, 0)]:
                nr, nc = r + dr, c + dc
                inside = 0 <= nr < grid.shape[0] and 0 <= nc < grid.shape[1]
                if inside and not grid[nr, nc] and steps[nr, nc] < 0:
                    steps[nr, nc] = steps[r, c] + 1
                    queue.append((nr, nc))
        return steps

    grid = np.array([[0, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]], bool)
    return f, [(grid, np.array(start)) for start in ([0, 0], [2, 3])]


def case_union_find():
    class Forest:
        def __init__(self, n):
            self.parent = np.arange(n)
            self.count = n

        def find(self, i):
            while self.parent[i] != i:
                self.parent[i] = self.parent[self.parent[i]]
                i = self.parent[i]
            return i

        def join(self, a, b):
            a, b = self.find(a), self.find(b)
            if a != b:
                self.parent[a] = b
                self.count -= 1

    def f(edges):
        forest = Forest(6)
        for a, b in edges:
            forest.join(a, b)
        return forest.count, [forest.find(np.int64(i)) for i in range(6)]

    return f, [(np.array(edges),) for edges in ([[0, 1], [1, 2], [4, 5]], [[0, 1], [1, 0], [3, 3]])]


def case_insertion_sort_in_place():
    def f(x):
        moves = 0
        for i in range(1, len(x)):
            key, j = x[i], i - 1
            while j >= 0 and x[j] > key:
                x[j + 1] = x[j]
                j -= 1
                moves += 1
            x[j + 1] = key
        return moves

    return f, [(np.random.default_rng(n).standard_normal(n),) for n in (5, 50, 1)]


def case_sieve_of_primes():
    def f(limit):
        is_prime = np.ones(limit + 1, dtype=bool)
        is_prime[:2] = False
        for p in range(2, int(limit**0.5) + 1):
            if is_prime[p]:
                is_prime[p * p :: p] = False
        return [n for n in range(limit + 1) if is_prime[n]]

    return f, [(np.int64(30),), (np.int64(1),), (100,)]


def case_binary_search():
    def f(values, wanted):
        lo, hi = 0, len(values) - 1
        while lo <= hi:
            mid = (lo + hi) // 2
            if values[mid] == wanted:
                return mid
            if values[mid] < wanted:
                lo = mid + 1
            else:
                hi = mid - 1
        return None

    return f, [(np.arange(0, 40, 3), np.int64(k)) for k in (9, 10, 39, -1)]


def case_run_length_encoding():
    def f(x):
        runs = []
        for value in x:
            if runs and runs[-1][0] == value:
                runs[-1] = (value, runs[-1][1] + 1)
            else:
                runs.append((value, 1))
        return runs, max(runs, key=lambda run: run[1])

    return f, [(np.array(x),) for x in ([1, 1, 2, 2, 2, 3], [4, 5, 4, 4, 6, 6])]


def case_value_iteration():
    def f(moves, rewards, discount):
        values = np.zeros(moves.shape[1])
        delta = 1
        while delta > 1e-6:
            delta = 0
            for s in range(len(values)):
                old = values[s]
                values[s] = max(rewards[a, s] + discount * moves[a, s] @ values for a in range(len(moves)))
                delta = max(delta, abs(old - values[s]))
        return values, np.argmax(rewards + discount * moves @ values, axis=0)

    rng = np.random.default_rng(4)
    return f, [(rng.dirichlet(np.ones(3), (2, 3)), rng.random((2, 3)), 0.8) for _ in range(2)]
