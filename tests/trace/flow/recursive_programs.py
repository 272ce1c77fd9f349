"""Recursive programs as people write them."""

import functools
import math

import numpy as np

VALUES = np.sin(np.arange(24.0) ** 2)
VECTORS = [(VALUES,), (np.arange(24.0),), (np.arange(24.0) % 3,)]


def integers(*rows):
    return [tuple(map(np.int64, row)) for row in rows]


# Numbers


def case_gcd():
    def gcd(a, b):
        return a if b == 0 else gcd(b, a % b)

    return gcd, integers((12, 18), (7, 0), (832040, 514229))


def case_extended_gcd():
    def euclid(a, b):
        if a == 0:
            return b, 0, 1
        divisor, x, y = euclid(b % a, a)
        return divisor, y - (b // a) * x, x

    return lambda a, b: euclid(int(a), int(b)), integers((12, 18), (0, 5), (240, 46))


def case_fast_power():
    def power(base, exponent):
        if exponent == 0:
            return 1
        half = power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half

    return power, [(np.float64(1.5), np.int64(n)) for n in (1, 13, 40)]


def case_matrix_power():
    def power(m, n):
        if n == 0:
            return np.eye(len(m))
        if n % 2:
            return m @ power(m, n - 1)
        return power(m @ m, n // 2)

    return power, [(VALUES[:9].reshape(3, 3), np.int64(n)) for n in (0, 1, 11)]


def case_fibonacci_of_a_python_int():
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    return lambda x: x * fib(20), VECTORS[:1]


def case_ackermann():
    def ackermann(m, n):
        if m == 0:
            return n + 1
        if n == 0:
            return ackermann(m - 1, 1)
        return ackermann(m - 1, ackermann(m, n - 1))

    return ackermann, integers((0, 3), (2, 3), (3, 3))


def case_mutual_recursion():
    def female(n):
        return 1 if n == 0 else n - male(female(n - 1))

    def male(n):
        return 0 if n == 0 else n - female(male(n - 1))

    return lambda n: (female(n), male(int(n))), integers((1,), (7,), (12,))


def case_adaptive_simpson():
    def simpson(f, a, b, tolerance=1e-7, *, depth=0, whole=None):
        middle = (a + b) / 2
        if whole is None:
            whole = (b - a) / 6 * (f(a) + 4 * f(middle) + f(b))
        left = (middle - a) / 6 * (f(a) + 4 * f((a + middle) / 2) + f(middle))
        right = (b - middle) / 6 * (f(middle) + 4 * f((middle + b) / 2) + f(b))
        if depth >= 40 or abs(left + right - whole) <= 15 * tolerance:
            return left + right
        return simpson(f, a, middle, tolerance / 2, depth=depth + 1, whole=left) + simpson(
            f, middle, b, whole=right, tolerance=tolerance / 2, depth=depth + 1
        )

    def integral(k):
        return simpson(lambda t: math.sin(k * t) * np.exp(-t), 0, 3.0)

    return integral, [(np.float64(k),) for k in (0.1, 7.0)]


def case_hanoi_with_named_pegs():
    def f(n):
        moves = []

        def move(count, source, target, spare):
            if count > 0:
                move(count - 1, source, spare, target)
                moves.append((source, target))
                print(f"disk {count}: {source} -> {target}")
                move(count - 1, spare, target, source)

        move(n, "A", "C", "B")
        return moves

    return f, integers((0,), (1,), (4,))


# Arrays


def case_binary_search():
    def search(xs, wanted, low=0, high=None):
        if high is None:
            high = len(xs) - 1
        if low > high:
            return None
        middle = (low + high) // 2
        if xs[middle] == wanted:
            return middle
        if xs[middle] < wanted:
            return search(xs, wanted, middle + 1, high)
        return search(xs, wanted, low, middle - 1)

    return search, [(np.arange(0, 3000, 3), np.int64(wanted)) for wanted in (0, 1, 2997, 999)]


def case_quicksort_through_views():
    def sort(a):
        if len(a) > 1:
            edge = 0
            for i in range(len(a)):
                if a[i] <= a[-1]:
                    a[i], a[edge] = a[edge], a[i]
                    edge += 1
            sort(a[: edge - 1])
            sort(a[edge:])

    def f(x):
        y = -x
        sort(x)
        sort(y)
        return y

    return f, VECTORS


def case_quicksort_of_lists():
    def sort(items):
        if not items:
            return []
        pivot, *rest = items
        return [*sort([x for x in rest if x < pivot]), pivot, *sort([x for x in rest if x >= pivot])]

    return lambda x: sort(list(x)), VECTORS


def case_merge_sort_of_a_known_length():
    def sort(a):
        if len(a) <= 1:
            return a
        left, right = sort(a[: len(a) // 2]), sort(a[len(a) // 2 :])
        merged = np.empty_like(a)
        i = j = 0
        for k in range(len(a)):
            if j == len(right) or (i < len(left) and left[i] <= right[j]):
                merged[k] = left[i]
                i += 1
            else:
                merged[k] = right[j]
                j += 1
        return merged

    return sort, [(np.sin(np.arange(500.0)),)]


def case_merge_sort_that_pops():
    def sort(items):
        if len(items) < 2:
            return items
        middle = len(items) // 2
        left, right = sort(items[:middle]), sort(items[middle:])
        merged = []
        while left and right:
            merged.append(left.pop(0) if left[0] <= right[0] else right.pop(0))
        return merged + left + right

    return lambda x: sort([value for value in x if value > -0.9]), VECTORS


def case_merge_sort_of_lists_in_place():
    def sort(items):
        if len(items) > 1:
            left, right = items[: len(items) // 2], items[len(items) // 2 :]
            sort(left)
            sort(right)
            i = j = 0
            while i + j < len(items):
                if j == len(right) or (i < len(left) and left[i] <= right[j]):
                    items[i + j] = left[i]
                    i += 1
                else:
                    items[i + j] = right[j]
                    j += 1

    def f(x):
        items = x[x > -0.9].tolist()
        sort(items)
        return items

    return f, VECTORS


def case_determinant_by_minors():
    def determinant(m):
        if m.shape[0] == 1:
            return m[0, 0]
        total = 0
        for column in range(m.shape[1]):
            minor = np.delete(m[1:], column, axis=1)
            total += (-1) ** column * m[0, column] * determinant(minor)
        return total

    return determinant, [(np.sin(np.arange(36.0) ** 2).reshape(6, 6),)]


def case_fft():
    def fft(x):
        n = len(x)
        if n == 1:
            return x
        even, odd = fft(x[::2]), np.exp(-2j * np.pi * np.arange(n // 2) / n) * fft(x[1::2])
        return np.concatenate((even + odd, even - odd))

    return lambda x: np.abs(fft(x)), [(np.sin(np.arange(1024.0)),)]


def case_segment_tree():
    def f(x, low, high):
        tree = np.zeros(4 * len(x))

        def build(node, left, right):
            middle = (left + right) // 2
            if left < right:
                build(2 * node, left, middle)
                build(2 * node + 1, middle + 1, right)
            tree[node] = x[left] if left == right else max(tree[2 * node], tree[2 * node + 1])

        def largest(node, left, right):
            if high < left or right < low:
                return -math.inf
            if low <= left and right <= high:
                return tree[node]
            middle = (left + right) // 2
            return max(largest(2 * node, left, middle), largest(2 * node + 1, middle + 1, right))

        build(1, 0, len(x) - 1)
        return largest(1, 0, len(x) - 1)

    return f, [(VALUES, *bounds) for bounds in integers((0, 3), (7, 7), (9, 20))]


# Trees and graphs


def case_minimax_with_a_known_depth():
    def minimax(scores, node, depth, is_max, alpha, beta):
        if depth == 0:
            return scores[node % len(scores)]
        best = -math.inf if is_max else math.inf
        for move in range(3):
            value = minimax(scores, node * 3 + move, depth - 1, not is_max, alpha, beta)
            if is_max:
                best, alpha = max(best, value), max(alpha, value)
            else:
                best, beta = min(best, value), min(beta, value)
            if beta <= alpha:
                break
        return best

    return lambda scores: minimax(scores, 0, 7, True, -math.inf, math.inf), VECTORS


def case_union_find():
    class Forest:
        def __init__(self, size):
            self.parent = np.arange(size)
            self.steps = 0

        def find(self, item):
            self.steps += 1
            if self.parent[item] != item:
                self.parent[item] = self.find(self.parent[item])
            return self.parent[item]

    def f(edges):
        forest = Forest(10)
        for a, b in edges:
            forest.parent[forest.find(a)] = forest.find(b)
        return forest.parent, forest.steps

    return f, [(np.random.default_rng(seed).integers(0, 10, (9, 2)),) for seed in range(3)]


def case_flood_fill():
    def fill(image, row, column, old, new):
        if not (0 <= row < image.shape[0] and 0 <= column < image.shape[1]) or image[row, column] != old:
            return 0
        image[row, column] = new
        steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
        return 1 + sum(fill(image, row + down, column + right, old, new) for down, right in steps)

    def f(image):
        return fill(image, 2, 2, image[2, 2], 7)

    return f, [((np.random.default_rng(seed).random((6, 7)) < 0.7).astype(int),) for seed in range(3)]


def case_depth_first_search():
    def visit(adjacent, node, seen=None, order=None):
        if seen is None:
            seen, order = np.zeros(len(adjacent), bool), []
        seen[node] = True
        for other in np.flatnonzero(adjacent[node]):
            if not seen[other]:
                visit(adjacent, other, seen, order)
        order.append(node)
        return order

    return visit, [(np.random.default_rng(seed).random((8, 8)) < 0.3, np.int64(0)) for seed in range(3)]


def case_decision_tree_in_arrays():
    class Tree:
        left, right = np.array([1, 3, -1, -1, -1]), np.array([2, 4, -1, -1, -1])
        feature, threshold = np.array([0, 1, 0, 0, 0]), np.array([0.0, 0.3, 0, 0, 0])

        def leaf_of(self, x, node=0):
            if self.left[node] < 0:
                return node
            goes_left = x[self.feature[node]] <= self.threshold[node]
            return self.leaf_of(x, self.left[node] if goes_left else self.right[node])

    tree = Tree()
    return lambda rows: np.array([tree.leaf_of(row) for row in rows]), [(VALUES.reshape(12, 2),)]


def case_decision_tree_of_dicts():
    def grow(depth, offset=0.0):
        if not depth:
            return {"value": offset}
        shift = 0.5**depth
        return {
            "split": offset,
            "left": grow(depth - 1, offset - shift),
            "right": grow(depth - 1, offset + shift),
        }

    def predict(node, x):
        if "value" in node:
            return node["value"]
        return predict(node["left"], x) if x < node["split"] else predict(node["right"], x)

    tree = grow(4)
    return lambda xs: np.array([predict(tree, x) for x in xs]), [(np.sin(np.arange(50.0)),)]


def case_kd_tree():
    def build(points, order, axis):
        if len(order) > 1:
            order[:] = order[np.argsort(points[order, axis])]
            middle = len(order) // 2
            build(points, order[:middle], 1 - axis)
            build(points, order[middle + 1 :], 1 - axis)

    def nearest(points, order, query, axis, best):
        if len(order) == 0:
            return best
        middle = len(order) // 2
        distance = ((points[order[middle]] - query) ** 2).sum()
        if distance < best[0]:
            best = distance, order[middle]
        gap = query[axis] - points[order[middle], axis]
        near, far = (order[:middle], order[middle + 1 :])[:: 1 if axis < 9 else -1]
        if gap > 0:
            near, far = far, near
        best = nearest(points, near, query, 1 - axis, best)
        return nearest(points, far, query, 1 - axis, best) if gap * gap < best[0] else best

    def f(points, query):
        order = np.arange(len(points))
        build(points, order, 0)
        return nearest(points, order, query, 0, (np.inf, -1))

    points = np.random.default_rng(0).random((300, 2))
    return f, [(points, np.array(query)) for query in ((0.5, 0.5), (0.0, 2.0))]


def case_barnes_hut():
    def pull(position, bodies, corner, size):
        if len(bodies) == 0:
            return np.zeros(2)
        offset = bodies.mean(axis=0) - position
        distance = np.linalg.norm(offset)
        if len(bodies) == 1 or size < 0.5 * distance:
            return len(bodies) * offset / (distance + 0.01) ** 3
        total = np.zeros(2)
        for step in ((0, 0), (0, 1), (1, 0), (1, 1)):
            low = corner + np.array(step) * size / 2
            inside = ((bodies >= low) & (bodies < low + size / 2)).all(axis=1)
            total += pull(position, bodies[inside], low, size / 2)
        return total

    return lambda bodies: pull(bodies[0], bodies, np.zeros(2), 1.0), [
        (np.random.default_rng(0).random((40, 2)),)
    ]


# Backtracking


def case_n_queens():
    def f(n):
        columns = []

        def place(row):
            if row == n:
                return 1
            found = 0
            for column in range(n):
                if all(
                    other != column and abs(other - column) != row - at for at, other in enumerate(columns)
                ):
                    columns.append(column)
                    found += place(row + 1)
                    columns.pop()
            return found

        return place(0)

    return f, integers((1,), (3,), (6,))


def case_permutations():
    def f(items):
        found = []

        def permute(start):
            if start == len(items):
                found.append(items.copy())
            for i in range(start, len(items)):
                items[[start, i]] = items[[i, start]]
                permute(start + 1)
                items[[start, i]] = items[[i, start]]

        permute(0)
        return np.array(found)

    return f, [(np.arange(6),)]


def case_sudoku():
    def solve(board):
        for row in range(4):
            for column in range(4):
                if board[row, column] == 0:
                    top, left = row // 2 * 2, column // 2 * 2
                    for digit in range(1, 5):
                        used = digit in board[row] or digit in board[:, column]
                        if not used and digit not in board[top : top + 2, left : left + 2]:
                            board[row, column] = digit
                            if solve(board):
                                return True
                            board[row, column] = 0
                    return False
        return True

    return solve, [(np.diag([1, 2, 3, 4]),), (np.diag([1, 2, 1, 2]),), (np.zeros((4, 4), int),)]


def case_subset_sum_returns_a_list_or_none():
    def pick(weights, start, wanted):
        if wanted == 0:
            return []
        for i in range(start, len(weights)):
            if weights[i] <= wanted and (rest := pick(weights, i + 1, wanted - weights[i])) is not None:
                rest.append(i)
                return rest
        return None

    return lambda weights, wanted: pick(weights, 0, wanted), [
        (np.array([8, 6, 7, 5, 3, 10, 9]), np.int64(wanted)) for wanted in (15, 2, 0, 47, 48)
    ]


def case_paths_passed_as_new_lists():
    def longest(weights, node, path):
        best = path
        for other in range(len(weights)):
            if weights[node, other] > 0.6 and other not in path:
                candidate = longest(weights, other, [*path, other])
                if len(candidate) > len(best):
                    best = candidate
        return best

    return lambda weights: longest(weights, 0, [0]), [
        (np.random.default_rng(seed).random((7, 7)),) for seed in range(2)
    ]


# Memories


def case_memo_in_an_array():
    def f(a, b):
        memo = np.full((len(a) + 1, len(b) + 1), -1)

        def distance(i, j):
            if i == 0 or j == 0:
                return i + j
            if memo[i, j] < 0:
                swap = distance(i - 1, j - 1) + (a[i - 1] != b[j - 1])
                memo[i, j] = min(distance(i - 1, j) + 1, distance(i, j - 1) + 1, swap)
            return memo[i, j]

        return distance(len(a), len(b))

    return f, [(np.arange(20) % 5, np.arange(17) % 4)]


def case_memo_in_a_dict():
    def steps(n, memo):
        if n not in memo:
            memo[n] = 1 + steps(3 * n + 1 if n % 2 else n // 2, memo)
        return memo[n]

    def f(limit):
        memo = {1: 0}
        return max(steps(n, memo) for n in range(1, limit)), len(memo)

    return f, integers((2,), (30,))


def case_functools_cache():
    def f(weights, values, capacity):
        @functools.cache
        def best(i, room):
            if i == len(weights):
                return 0.0
            skipped = best(i + 1, room)
            return skipped if weights[i] > room else max(skipped, values[i] + best(i + 1, room - weights[i]))

        return best(0, capacity)

    return f, [(np.arange(40) % 7 + 1, np.abs(np.sin(np.arange(40.0))), np.int64(20))]


# Exceptions


def case_an_error_from_the_depth():
    def walk(x, i):
        if x[i] < 0:
            raise ValueError(f"negative at {i}")
        x[i] += 1
        return x[i] if x[i] > 9 else x[i] + walk(x, i + 1)

    return walk, [(np.array(x), np.int64(0)) for x in ([1.0, 9.0, -1.0], [1.0, 2.0, -1.0], [1.0, 2.0, 3.0])]


def case_each_level_may_catch():
    def descend(n, catcher):
        if n == 0:
            raise KeyError("bottom")
        try:
            return descend(n - 1, catcher) + 1
        except KeyError:
            if n != catcher:
                raise
            return n * 100

    return descend, integers((5, 2), (5, 5), (3, 9), (0, 0))


def case_finally_at_each_level():
    def descend(n, fails):
        try:
            if n == 0 and fails:
                raise ValueError("bottom")
            return n and descend(n - 1, fails) + 1
        finally:
            print("leaving", n)

    return descend, integers((3, 0), (3, 1))


# Trees of objects


def case_binary_search_tree():
    class Node:
        def __init__(self, key):
            self.key, self.left, self.right = key, None, None

        def __iter__(self):
            yield from self.left or ()
            yield self.key
            yield from self.right or ()

    def insert(node, key):
        if node is None:
            return Node(key)
        if key < node.key:
            node.left = insert(node.left, key)
        else:
            node.right = insert(node.right, key)
        return node

    def f(keys):
        root = None
        for key in keys:
            root = insert(root, key)
        return list(root)

    return f, VECTORS


def case_a_constructor_that_makes_its_children():
    class Cell:
        def __init__(self, points):
            self.mass, self.children = points.sum(), []
            if np.ptp(points) > 0.3:
                for part in (points[points < points.mean()], points[points >= points.mean()]):
                    self.children.append(Cell(part))

        def weigh(self):
            return self.mass + 2 * sum(child.weigh() for child in self.children)

    return lambda x: Cell(x).weigh(), VECTORS
