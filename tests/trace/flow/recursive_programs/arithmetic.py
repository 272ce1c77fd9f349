"""Recursion on numbers, with memos and with exceptions."""

import functools
import math

import numpy as np

from .inputs import VALUES, VECTORS, integers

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
