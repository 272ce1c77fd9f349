"""Recursion over trees and graphs, held in arrays or made of objects."""

import math

import numpy as np

from .inputs import VALUES, VECTORS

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
