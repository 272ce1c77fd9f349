"""Recursion that divides arrays."""

import math

import numpy as np

from .inputs import VALUES, VECTORS, integers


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
