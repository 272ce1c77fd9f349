"""The decorator's own interface: arguments, caching, graphs, and the ways around tracing."""

import collections
import copy
import functools
import inspect
import os
import pickle
import subprocess
import sys
import traceback
import warnings

import numpy as np
import pytest
from oracle import assert_same, check

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])


def clip(x, limit=2.0, *, scale=1):
    if x.max() > limit:
        return x * scale / x.max()
    return x


def test_every_way_of_passing_an_argument_shares_one_trace():
    f = bw.function(clip)
    for result in (f(X, 1.0), f(X, limit=1.0), f(limit=1.0, x=X)):
        assert_same(result, clip(X, 1.0))
    assert f.trace_count == 1
    assert_same(f(X, scale=3), clip(X, scale=3))
    assert (f.__name__, f.__wrapped__) == ("clip", clip)
    with pytest.raises(TypeError, match="missing 1 required"):
        f()


def test_a_bound_method_keeps_its_docstring_and_signature():
    class Scaler:
        @bw.function
        def apply(self, x, by=2):
            """Scale."""
            return x * by

    method = Scaler().apply
    assert (method.__doc__, str(inspect.signature(method))) == ("Scale.", "(x, by=2)")
    assert bw.function(method).trace(np.ones(1)).run({"x": [3]}).tolist() == [6]


def test_methods_callable_objects_and_partials():
    class Scaler:
        def __init__(self, by):
            self.by = by

        @bw.function(signature=[bw.TensorSpec((None,), "float32")])
        def apply(self, x):
            return x * self.by if x[0] > 0 else x

        @bw.function
        @staticmethod
        def negate(x):
            return -x

        @bw.function
        @classmethod
        def named(cls, x):
            return cls.__name__, x + 1

        def __call__(self, *xs, **more):
            return self.apply(sum(xs) + more["y"])

    two, three = Scaler(2), Scaler(3)
    assert (two.apply([1, 2]).tolist(), three.apply([1, 2, 3]).tolist()) == ([2, 4], [3, 6, 9])
    assert two.apply.trace_count == 2
    assert two.apply.trace()([4]).tolist() == [8]
    assert (two.negate(X)[0], Scaler.named(X)[0]) == (-1, "Scaler")
    assert_same(bw.function(two)(X, X, y=X), np.float32(X * 6))
    assert_same(bw.function(functools.partial(clip, scale=2))(X), clip(X, scale=2))
    assert_same(bw.function(np.tanh)(X), np.tanh(X))


def test_a_warm_call_runs_no_python():
    class Model:
        @bw.function
        def apply(self, x):
            return clip(x), {"sum": x.sum()}

    model, entered = Model(), []
    model.apply(X)
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
    try:
        model.apply(X)
    finally:
        sys.setprofile(None)
    assert entered == []


def test_other_libraries_tensors_are_inputs():
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return X

    class Exported:
        def __dlpack__(self, **options):
            return X.__dlpack__(**options)

        def __dlpack_device__(self):
            return X.__dlpack_device__()

    f = bw.function(clip)
    assert_same(bw.function(lambda x: clip(np.asarray(x)))(Wrapped()), clip(X))
    assert_same(bw.function(lambda x: clip(np.from_dlpack(x)))(Exported()), clip(X))
    for value in (X.astype(">f8"), bw.Variable(X)):
        assert_same(f(value), clip(X))


def test_zero_dimensional_arrays_are_not_scalars():
    def f(x, y):
        alias = x
        if y > 0:
            x += 1
        return alias, x[()], np.asarray(y), x + 1

    check(f, (np.array(1.0), np.int8(1)), (np.array(1.0), np.int8(0)))


def test_a_decorated_callee_is_inlined_with_its_own_policy():
    def maybe(x, flag):
        return x if flag else None

    padded, omitted = bw.function(maybe), bw.function(maybe, absent="omit")
    f = bw.function(lambda x, flag: (padded(x, flag).size, omitted(x, flag) is None))
    assert (f(X, np.True_), f(X, np.False_)) == ((3, False), (0, True))
    assert (f.trace_count, padded.trace_count) == (1, 0)


def test_a_number_that_the_trace_needs_stays_static_beside_one_that_it_does_not():
    f = bw.function(lambda x, axis, rate: x.sum(axis=axis) * rate)
    x = np.ones((2, 2, 2, 2, 2))
    for step in range(60):
        assert_same(f(x, step % 5, step / 7), x.sum(axis=step % 5) * (step / 7))
    assert f.trace_count <= 10


def test_a_changing_number_never_changes_the_structure_of_the_result():
    f = bw.function(lambda x, n: (x, x * n) if n % 2 else (x,))
    assert [len(f(X, n)) for n in range(12)] == [1, 2] * 6


def test_explain_gives_each_cause_and_frequent_tracing_warns_once():
    f = bw.function(lambda x, name: x + len(name))
    f(X, "a"), f(np.float32(X), "a"), f(X, "b")
    lines = f.explain().splitlines()
    assert "first call" in lines[1]
    assert "`x` is float32[3], and was float64[3]" in lines[2]
    assert "`name` is 'b', and was 'a'" in lines[3]
    with pytest.warns(UserWarning, match="`name` is") as caught:
        for n in range(300):
            f(X, str(n))
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert len(f._entries) == 128


def test_a_graph_is_fed_by_position_or_by_name():
    graph = bw.function(clip).trace(bw.TensorSpec((None,), "float32", "values"), np.float32(0), scale=2)
    assert graph([1, 4], 2).tolist() == graph.run({"x": [1, 4], "limit": 2}).tolist() == [0.5, 2]
    assert graph.run({"values": [1], "limit": 2}).dtype == np.float32
    assert graph.ops()["cond"] == 1
    assert f"test_decorator.py:{clip.__code__.co_firstlineno + 2}" in str(graph)
    wrong = {
        "'limit' is missing": {"x": [1]},
        "no input 'y'": {"x": [1], "limit": 1, "y": 1},
        "fed twice": {"x": [1], "values": [1], "limit": 1},
        "'scale' is 2": {"x": [1], "limit": 1, "scale": 3},
    }
    for message, feeds in wrong.items():
        with pytest.raises(bw.FeedError, match=message):
            graph.run(feeds)


def test_a_signature_may_be_nested():
    spec = bw.TensorSpec((None,), "int32")
    f = bw.function(lambda batch, k: batch["ids"][0] + batch["ids"][1] * k, signature=[{"ids": (spec, spec)}])
    assert_same(f({"ids": ([1], [2.0])}, 2), np.int32([5]))
    with pytest.raises(bw.FeedError, match=r"batch\['ids'\]\[1\].*1\.5"):
        f({"ids": ([1], [1.5])}, 2)
    with pytest.raises(bw.FeedError, match="keys"):
        f({"id": ([1], [1])}, 2)
    outer = bw.function(lambda x: f({"ids": (x, x)}, 1))
    assert_same(outer(np.array([2.0])), np.int32([4]))
    with pytest.raises(bw.FeedError, match=r"cannot be cast to int32.*2\.5"):
        outer(np.array([2.5]))


@pytest.mark.parametrize(
    "fails", [lambda x: x[int(x[2])], lambda x: x.reshape(7), lambda x: x[0] > 0 and 1 / 0]
)
def test_a_traceback_shows_the_users_lines(fails):
    def outer(x):
        return fails(x)

    with pytest.raises((IndexError, ValueError, ZeroDivisionError)) as caught:
        bw.function(outer)(X)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [(frame.filename, frame.name) for frame in frames[-2:]] == [
        (__file__, "outer"),
        (__file__, "<lambda>"),
    ]
    assert frames[-2].line == "return fails(x)"


def test_deferred_errors_find_a_typo_in_a_rare_branch():
    @bw.function
    def f(x):
        return x.summ() if x[0] > 100 else x.sum()

    (found,) = f.trace(X).deferred_errors
    assert (found.filename, type(found.error)) == (__file__, AttributeError)
    assert found.line == f.__wrapped__.__code__.co_firstlineno + 2


def test_eager_runs_plain_python_and_still_casts():
    seen = []

    @bw.function(signature=[bw.TensorSpec((None,), "float32")])
    def f(x):
        seen.append(type(x))
        return x if x[0] > 0 else None

    with bw.eager():
        assert (f([1]).dtype, f([-1])) == (np.float32, None)
    assert (seen, f.trace_count) == ([np.ndarray] * 2, 0)
    assert f([-1]).shape == (0,)


def test_the_environment_can_turn_tracing_off():
    code = "import branchwise as bw; f = bw.function(lambda x: x + 1); print(f(1), f.trace_count)"
    environment = os.environ | {"BRANCHWISE_EAGER": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == [
        "2",
        "0",
    ]


def test_without_source_straight_code_traces_and_a_branch_runs_plain():
    namespace = {"np": np, "w": np.ones(3), "box": collections.UserDict(k=2)}
    exec("def straight(x): return np.tanh(x @ (w / w.sum())) + np.zeros(2, np.float32) * box['k']", namespace)
    exec("def branching(x): return x if x[0] > 0 else -x", namespace)
    straight, branching = bw.function(namespace["straight"]), bw.function(namespace["branching"])
    for _ in range(2):
        namespace["w"][0] += 1
        assert_same(straight(X), namespace["straight"](X))
    assert straight.trace_count == 1
    with pytest.raises(bw.TraceError, match="no source"):
        branching.trace(X)
    with pytest.warns(UserWarning, match="no source"):
        assert_same(branching(-X), X)
    with warnings.catch_warnings(action="error"):
        assert_same(branching(X), X)


def test_notebook_cells_can_be_run_again():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell()
    cells = [
        "import numpy as np, branchwise as bw\nrate = 2\ndef helper(x):\n    return x * rate if x > 0 else x",
        "@bw.function\ndef f(x):\n    return helper(x) + 1",
        "results = [f(np.float64(1))]",
        "rate = 3\nresults.append(f(np.float64(1)))",
        "def helper(x):\n    return -x if x > 0 else x\nresults.append(f(np.float64(1)))",
    ]
    main = sys.modules["__main__"]
    try:
        for cell in cells:
            shell.run_cell(cell).raise_error()
    finally:
        sys.modules["__main__"] = main
    assert shell.user_ns["results"] == [3, 4, 0]


def test_bad_options_are_explained():
    with pytest.raises(ValueError, match="'pad', 'omit' or 'error'"):
        bw.function(clip, absent="skip")
    with pytest.raises(TypeError, match="TensorSpec"):
        bw.function(clip, signature=[(3,)])
    with pytest.raises(TypeError, match="object is not supported"):
        bw.TensorSpec((3,), object)


@bw.function
def doubled(x):
    return x * 2


class Scaler:
    def __init__(self):
        self.factor = 1
        self.compiled = bw.function(self.apply)

    def apply(self, x):
        return x * self.factor

    @bw.function
    def negate(self, x):
        return -x * self.factor


def test_pickling_and_copying():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    for copied in (copy.deepcopy(Scaler()), pickle.loads(pickle.dumps(Scaler()))):
        copied.factor = 3
        assert copied.compiled(np.int64(2)) == 6
        assert pickle.loads(pickle.dumps(copied.negate))(np.int64(2)) == -6


def test_adding_to_a_captured_deque_needs_no_new_trace():
    recent = collections.deque(maxlen=2)

    @bw.function
    def record(x):
        if x > 0:
            recent.append(x)

    for value in (1, 2, -3, 4):
        record(np.int64(value))
    assert (list(recent), record.trace_count) == ([2, 4], 1)
