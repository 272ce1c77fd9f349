"""Searches that undo their steps."""

import numpy as np

from .inputs import integers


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
