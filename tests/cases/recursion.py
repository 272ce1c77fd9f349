"""Recursion of run-time depth. tests/trace/flow/recursive_programs has many more."""

import numpy as np

VALUES = np.sin(np.arange(24.0) ** 2)
VECTORS = [(VALUES,), (np.arange(24.0),), (np.arange(24.0) % 3,)]


def case_quicksort_of_two_arrays():
    def sort(keys, tags, low, high):
        if low >= high:
            return 0
        edge = low
        for i in range(low, high + 1):
            if keys[i] <= keys[high]:
                keys[i], keys[edge] = keys[edge], keys[i]
                tags[i], tags[edge] = tags[edge], tags[i]
                edge += 1
        return 1 + max(sort(keys, tags, low, edge - 2), sort(keys, tags, edge, high))

    def f(keys):
        tags = np.arange(len(keys))
        return tags, sort(keys, tags, 0, len(keys) - 1)

    return f, VECTORS


def case_quicksort_by_masks():
    def sort(a):
        if a.size <= 1:
            return a
        pivot = a[a.size // 2]
        return np.concatenate([sort(a[a < pivot]), a[a == pivot], sort(a[a > pivot])])

    return sort, VECTORS


def case_game_tree_search():
    def f(children, payoff, root):
        visits = 0

        def search(node, alpha, beta):
            nonlocal visits
            visits += 1
            if children[node, 0] < 0:
                return payoff[node]
            for child in children[node]:
                alpha = max(alpha, -search(child, -beta, -alpha))
                if alpha >= beta:
                    break
            return alpha

        return search(root, -np.inf, np.inf), visits

    children = np.full((15, 2), -1)
    children[:7] = np.arange(1, 15).reshape(7, 2)
    return f, [(children, VALUES[:15] * sign, np.int64(root)) for sign, root in ((1, 0), (-1, 0), (1, 9))]


def case_an_exception_ends_the_search():
    class Found(Exception):  # noqa: N818
        pass

    def f(x, wanted):
        visits = 0

        def search(node):
            nonlocal visits
            if node < len(x):
                visits += 1
                if x[node] == wanted:
                    raise Found(node)
                search(2 * node + 1)
                search(2 * node + 2)

        try:
            search(np.int64(0) * wanted)
        except Found as found:
            return found.args[0], visits
        return -1, visits

    return f, [(np.arange(20), np.int64(wanted)) for wanted in (0, 9, 77)]
