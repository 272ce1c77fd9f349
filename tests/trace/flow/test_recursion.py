"""Recursion as `function` and `call` ops."""

import functools
import io
import pickle
import sys

import numpy as np
import pytest
import recursive_programs
from oracle import assert_matches, check

import branchwise as bw

X = np.sin(np.arange(12.0) ** 2)
DEPTHS = [(np.int64(n),) for n in (0, 1, 4)]
WITH_X = [(X, *depth) for depth in DEPTHS]


def count_down(n):
    return 0 if n == 0 else 1 + count_down(n - 1)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def power(x, n):
    return np.ones_like(x) if n == 0 else x * power(x, n - 1)


def ops_of(function, *args):
    return bw.function(function).trace(*args).ops()


@pytest.fixture
def limit():
    before = sys.getrecursionlimit()
    yield sys.setrecursionlimit
    sys.setrecursionlimit(before)


@pytest.mark.parametrize("name", recursive_programs.CASES)
def test_whole_programs(name):
    assert_matches(recursive_programs.CASES[name])


# When it is unrolled


def test_a_short_recursion_of_known_depth_is_unrolled():
    assert "call" not in ops_of(power, X, 200)
    assert ops_of(lambda x: x * fibonacci(10), X).keys() <= {"multiply", "detach"}


def test_a_long_one_is_not():
    f = bw.function(lambda x: x * fibonacci(30))
    assert f(np.int64(1)) == 832040
    assert f.trace(np.int64(1)).ops()["call"] == 2


def test_it_is_unrolled_after_all_if_its_result_must_be_known():
    check(lambda x: x.reshape(3, 4).sum(axis=fibonacci(16) % 2), (X,))


def test_it_is_unrolled_after_all_if_it_builds_a_tree():
    def build(low, high):
        return low if high - low == 1 else (build(low, (low + high) // 2), build((low + high) // 2, high))

    check(lambda x: x + build(0, 1024)[1][0][1][0][1][0][1][0][1][0], (X,))


def test_it_is_unrolled_after_all_if_a_later_line_needs_that():
    def shrink(x, depth):
        return np.zeros(2) if depth == 0 or x[depth % 12] > 0.99 else shrink(x, depth - 1)[::-1] + x[:2]

    def f(x):
        return x.reshape(3, 4).sum(axis=len(shrink(x, 15)) - 1)

    check(f, (X,))


def test_unrolled_appends_are_not_padded():
    def sums(weights):
        found = []

        def extend(i, total):
            if total > 1:
                return
            if i == len(weights):
                found.append(total)
                return
            extend(i + 1, total)
            extend(i + 1, total + weights[i])

        extend(0, 0.0)
        return found

    assert_matches(lambda: (sums, [(np.abs(X[1:4]),)]), absent="pad")


def test_many_functions_that_all_call_each_other():
    def step(own, n):
        return own if n <= 0 else a(n - 1) + b(n - 2) + c(n - 2) + d(n - 3)

    a, b, c, d = (lambda n, own=own: step(own, n) for own in range(4))
    check(a, (np.int64(6),))


# Its end


@pytest.mark.parametrize("is_native", [False, True])
def test_the_current_limit_ends_it(limit, is_native):
    f = bw.function(count_down)
    assert f(np.int64(500)) == 500
    if is_native:
        f._entries[0].traced.program.compile()
    with pytest.raises(RecursionError, match="maximum recursion depth exceeded"):
        f(np.int64(sys.getrecursionlimit()))
    limit(1_000_100)
    assert f(np.int64(1_000_000)) == 1_000_000
    with pytest.raises(RecursionError):
        f(np.int64(-1))
    assert f.trace_count == 1


def test_it_goes_as_deep_as_python_does():
    def deepest(function):
        for depth in range(sys.getrecursionlimit(), 0, -1):
            try:
                return function(np.int64(depth))
            except RecursionError:
                continue

    f = bw.function(lambda n: count_down(n))
    f(np.int64(1))
    assert 0 <= deepest(f) - deepest(f.__wrapped__) <= 12


def test_the_error_can_be_caught():
    def f(n):
        try:
            return count_down(n)
        except RecursionError:
            return -1

    check(f, (np.int64(5),), (np.int64(-1),))


# Arrays and objects under several names


def returns_one_of_its_arguments(x, n):
    def pick(a, b, n):
        return a if n == 0 else pick(b, a, n - 1)

    a, b = x + 1, x + 2
    pick(a, b, n)[0] = 99
    return a, b


def writes_to_its_callers_array(x, n):
    def change(a, n):
        a[0] += n
        if n:
            doubled = a * 2
            change(doubled, n - 1)
            a[1] = doubled[0] + doubled[1]

    change(y := x + 0, n)
    return y


def writes_behind_a_view(x, n):
    y = x + 0

    def total(view, n):
        if n == 0:
            y[:] += 1
            return 0.0
        return total(view[1:], n - 1) + view[0]

    return total(y, n)


def writes_to_one_of_two_results(x, n):
    if n == 0:
        return np.zeros(3)
    a, b = writes_to_one_of_two_results(x, n - 1), writes_to_one_of_two_results(x, n - 1)
    a += x[n]
    return a + b


def may_return_its_list(x, n):
    def pass_on(items, n):
        return items if n == 0 else pass_on(items if n % 2 else [*items, x[1]], n - 1)

    items = [x[0]]
    result = pass_on(items, n)
    result.append(x[5])
    return items, result


class Tally:
    def __init__(self):
        self.total = 0


def changes_its_callers_object(x, n):
    def add(tally, n):
        tally.total += n
        if n:
            add(inner := Tally(), n - 1)
            tally.total += 2 * inner.total

    add(outer := Tally(), n)
    return outer.total


def returns_a_list_that_was_changed_under_another_name(x, n):
    if n == 0:
        return [x[0]]
    mine, other = [x[n]], returns_a_list_that_was_changed_under_another_name(x, n - 1)
    (mine if x[n] > 0 else other).append(x[1])
    return mine


def holds_a_file(x, n):
    with io.StringIO() as file:
        file.write(f"{n}")
        if n:
            holds_a_file(x, n - 1)
        print(file.getvalue())


def changes_the_error_modes(x, n):
    share = x[1] / n
    if n == 0:
        return share
    with np.errstate(divide="raise"):
        return changes_the_error_modes(x, n - 1)


@pytest.mark.parametrize(
    "function",
    [
        returns_one_of_its_arguments,
        writes_to_its_callers_array,
        writes_behind_a_view,
        writes_to_one_of_two_results,
        may_return_its_list,
        changes_its_callers_object,
        returns_a_list_that_was_changed_under_another_name,
        holds_a_file,
        changes_the_error_modes,
    ],
)
def test_levels_keep_their_own(function):
    check(function, *WITH_X)


def test_outside_state_changes_in_order():
    def build():
        tally = Tally()
        tally.log = []

        def visit(n):
            tally.total += 1
            tally.log.append(n)
            if n > 0:
                visit(n - 1)
                visit(n - 2)

        return lambda n: (visit(n), tally.total, list(tally.log)), DEPTHS

    assert_matches(build)


def test_only_the_outermost_call_of_a_decorated_function_pads():
    @bw.function
    def first_large(x, i):
        if i == len(x):
            return None
        rest = x[i:] if x[i] > 0.9 else first_large(x, i + 1)
        return None if rest is None else rest * 2

    np.testing.assert_array_equal(first_large(np.array([0.0, 1.0]), np.int64(0)), [4.0])
    assert first_large(np.zeros(2), np.int64(0)).size == 0


# Generators and caches


def test_a_generator_passes_on_its_own_items():
    def walk(n):
        if n > 0:
            yield from walk(n - 1)
            yield n
            for item in walk(n - 2):  # noqa: UP028
                yield item

    check(lambda n: (list(walk(n)), next((item for item in walk(n) if item > 2), None)), *DEPTHS)


def test_a_generator_that_changes_its_own_items_is_refused():
    def walk(n):
        yield n
        for _ in range(n):
            for item in walk(n - 1):
                yield 2 * item

    with pytest.raises(bw.TraceError, match=r"test_recursion\.py:\d+: the depth of this recursion"):
        bw.function(lambda n: sum(walk(n)))(np.int64(2))


def test_an_outside_cache_keeps_a_recursion_short():
    @functools.cache
    def cached(n):
        return n if n < 2 else cached(n - 1) + cached(n - 2)

    check(lambda n: cached(int(n)), (np.int64(3),), (np.int64(80),))


def test_an_outside_memo_is_kept_from_call_to_call():
    def build():
        memo = {(0, 0): 1}

        def paths(i, j):
            if (i, j) not in memo:
                print("computing", i, j)
                memo[i, j] = (paths(i - 1, j) if i else 0) + (paths(i, j - 1) / 2 if j else 0)
            return memo[i, j]

        sizes = [(np.int64(i), np.int64(j)) for i, j in ((0, 0), (2, 1), (2, 1), (9, 9))]
        return paths, [*sizes, lambda: memo.pop((9, 9)), sizes[-1]]

    assert assert_matches(build).trace_count == 1


def test_an_outside_memo_of_other_things_is_refused():
    def rows(n, memo={}):  # noqa: B006
        if n not in memo:
            memo[n] = np.ones(1) if n == 0 else np.convolve(rows(n - 1), [1, 1])
        return memo[n]

    with pytest.raises(bw.TraceError, match=r"test_recursion\.py:\d+: this key is known only at run time"):
        bw.function(lambda n: rows(n))(np.int64(2))


def test_an_outside_cache_with_effects_is_refused():
    @functools.cache
    def noisy(n):
        print(n)
        return n and noisy(n - 1)

    with pytest.raises(bw.TraceError, match="`noisy` has effects"):
        bw.function(lambda n: noisy(n))(np.int64(2))


def test_an_own_cache_evicts_as_pythons_does():
    def f(n):
        misses = 0

        @functools.lru_cache(maxsize=3)
        def cached(k):
            nonlocal misses
            misses += 1
            return k if k < 3 else cached(k - 1) + cached(k - 3) + cached(k // 2)

        return cached(n), misses

    check(f, (np.int64(1),), (np.int64(14),))


# Around the graph


def test_a_gradient_at_a_known_or_a_run_time_depth():
    def bezier(points, t):
        return points[0] if len(points) == 1 else (1 - t) * bezier(points[:-1], t) + t * bezier(points[1:], t)

    assert bw.grad(lambda t: bezier(np.arange(10.0), t))(0.3) == pytest.approx(9)
    np.testing.assert_allclose(bw.grad(lambda x, n: power(x, n).sum())(X, np.int64(3)), 3 * X**2)


def test_a_gradient_inside_a_recursion():
    def descend(x):
        slope = bw.grad(lambda y: (y**2).sum())(x)
        return x if abs(slope).max() < 0.1 else descend(x - 0.25 * slope)

    np.testing.assert_allclose(bw.function(descend)(np.array([1.0, 0.5])), [1 / 32, 1 / 64])


def collect(x, i, found):
    if i < len(x):
        found.append(x[i])
        collect(x, 2 * i + 1, found)
        collect(x, 2 * i + 2, found)
    return found


def test_it_is_saved_and_pickled(tmp_path):
    def f(x, n):
        return power(x[x > 0], n), collect(x, n, [])

    graph = bw.function(f).trace(X, np.int64(0))
    bw.save(graph, tmp_path / "graph.bw")
    for copy in bw.load(tmp_path / "graph.bw"), pickle.loads(pickle.dumps(graph)):
        for got, want in zip(copy(X, 2), f(X, 2), strict=True):
            np.testing.assert_array_equal(got, want)
        with pytest.raises(RecursionError):
            copy(X, -1)


def test_onnx_refuses_it(tmp_path):
    pytest.importorskip("onnx")
    with pytest.raises(bw.TraceError, match=r"test_recursion\.py:\d+: .*ONNX has no recursion"):
        bw.export_onnx(bw.function(lambda n: count_down(n)).trace(np.int64(1)), tmp_path / "graph.onnx")


def test_it_is_shown_and_profiled():
    graph = bw.function(fibonacci).trace(np.int64(1))
    assert all("each call" in text for text in (graph.to_dot(), graph._repr_html_()))
    assert "= call(" in str(graph)
    assert "fibonacci(n - 1)" in str(graph.profile(10))
