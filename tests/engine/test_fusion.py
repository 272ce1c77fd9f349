"""Fused groups give what their members give one by one, and what NumPy gives."""

import os
import traceback

import numpy as np
import pytest

import branchwise as bw
from branchwise import _engine

SEEDS = int(os.environ.get("BRANCHWISE_FUSION_SEEDS", "300"))
SHAPES = [
    (5,),
    (1500,),
    (9001,),
    (3, 4),
    (6, 6),
    (1, 40),
    (40, 1),
    (70, 33),
    (3, 1100),
    (2, 3, 5),
    (4, 1, 40),
]
SHAPES += [(3, 50, 3), (150, 130), (2, 3, 2, 35)]
DTYPES = [np.float32, np.float32, np.float64, np.int32, np.int64, np.int8, np.float16]


def assign(target, key, value):
    result = target.copy()
    result[key] = value
    return result


def shift(x, y):
    result = x.copy()
    result[..., 1:] = result[..., :-1] + y[..., 1:]
    return result


def add_to_slice(x, y):
    result = x.copy()
    result[::-2] += y[::-2] * 2
    return result


def write_through(x, y):
    x[..., 1:] = np.maximum(x[..., 1:], y[..., :-1])
    return x - 1


# On small whole numbers all of these are exact, so no order of summation shows.
STEPS = [
    lambda x, y: x + y,
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * y,
    lambda x, y: x * x - 3,
    lambda x, y: np.maximum(x, y),
    lambda x, y: -x,
    lambda x, y: x % 7,
    lambda x, y: np.where(x > y, x, 2),
    lambda x, y: (x < 1) * y,
    lambda x, y: x.astype(np.float32),
    lambda x, y: x.astype(np.int16),
    lambda x, y: x.max(axis=-1, keepdims=True),
    lambda x, y: x - x.min(axis=-1, keepdims=True),
    lambda x, y: y + x.sum(axis=-1, keepdims=True) % 5,
    lambda x, y: x - (x.sum(axis=-1) % 3)[..., None],
    lambda x, y: y * x.max(axis=-1).reshape(*x.shape[:-1], 1),
    lambda x, y: np.broadcast_to(x.max(axis=-1, keepdims=True), x.shape) - y,
    lambda x, y: (
        np.where(np.broadcast_to(y > 0, x.shape), np.full(x.shape, 3, x.dtype), np.zeros_like(x)) + x
    ),
    lambda x, y: x.min(axis=-1),
    lambda x, y: x.sum() % 9,
    lambda x, y: x.max(keepdims=True),
    lambda x, y: x.sum(axis=0) % 4,
    lambda x, y: (x - y).max(axis=-2, keepdims=True),
    lambda x, y: (x > y).any(axis=-1).astype(np.int8),
    lambda x, y: x.T.copy().T + y,
    lambda x, y: x[::-1] + 1,
    lambda x, y: x[..., :1] * 2,
    lambda x, y: assign(x, np.s_[1:], y[1:] * 2),
    lambda x, y: assign(x, 0, x[-1] - y[0]),
    lambda x, y: assign(x, np.s_[...], y + 1),
    lambda x, y: (x[..., :2] @ np.ones((2, x.shape[-1]), x.dtype) + y) % 5,
    shift,
    add_to_slice,
    write_through,
]


def draw_input(rng, shape):
    """An array that broadcasts to `shape`, as a function that makes it afresh in one of several layouts."""
    if rng.random() < 0.4:
        shape = tuple(1 if rng.random() < 0.3 else size for size in shape[rng.integers(len(shape)) :])
    values = rng.integers(-4, 5, shape).astype(rng.choice(DTYPES))
    layouts = [np.copy, np.copy, np.asfortranarray, lambda a: np.repeat(a, 2, -1)[..., ::2]]
    layout = layouts[rng.integers(len(layouts))]
    return lambda: layout(values.copy())


def draw_program(rng, inputs):
    values, steps = [make() for make in inputs], []
    for _ in range(rng.choice([4, 12, 30, 90])):
        step = STEPS[rng.integers(len(STEPS) if rng.random() < 0.6 else 10)]
        first, second = (max(len(values) - int(rng.geometric(p)), 0) for p in (0.6, 0.3))
        try:
            trial = step(values[first].copy(), values[second].copy())
        except (ValueError, IndexError, TypeError):
            continue
        if trial.size and trial.size < 25_000 and np.abs(trial.astype(float)).max() < 60:
            values.append(step(values[first], values[second]))
            steps.append((step, first, second))
    kept = sorted({len(values) - 1, *rng.integers(len(values), size=rng.integers(4)).tolist()})

    def program(a, b, c):
        values = [a, b, c]
        for step, first, second in steps:
            values.append(step(values[first], values[second]))
        return [values[i] for i in kept]

    return program


def any_sizes(arguments):
    return [bw.TensorSpec([None if n > 1 else 1 for n in a.shape], a.dtype) for a in arguments]


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_programs(seed):
    rng = np.random.default_rng(seed)
    shape = SHAPES[rng.integers(len(SHAPES))]
    inputs = [draw_input(rng, shape) for _ in range(3)]
    program = draw_program(rng, inputs)
    plain, traced = ([make() for make in inputs] for _ in range(2))
    function = bw.function(program, signature=any_sizes(plain) if seed % 3 == 0 else None)
    for actual, expected in zip(function(*traced) + traced, program(*plain) + plain, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def gelu(x, y):
    z = x * y + 0.5
    return 0.5 * z * (1 + np.tanh(0.7978846 * (z + 0.044715 * z * z * z)))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x, scale):
    centred = x - x.mean(axis=-1)[..., None]
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * scale


def loss(x, y):
    return np.square(x - y).sum(), np.abs(x - y).max()


def weighted_sum(x, weights):
    return (x * weights[..., None]).sum(axis=-2)


def least_sums(a, b):
    return (a[..., None] + b).min(axis=1)


def relax(start):
    u = start.copy()
    new = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    change = np.abs(new - u[1:-1, 1:-1]).max()
    u[1:-1, 1:-1] = new
    return u, change


def dense(x, w, bias):
    return x + np.tanh(x @ w * 0.1 + bias)


def attend(q, k, v, mask):
    return softmax(q @ k.mT * 0.25 + mask) @ v


def attend_by_layer(q, k, v, mask):
    return bw.nn.attention(q, k, v, mask > -1)


def attention_inputs(batch, queries, keys):
    return normal(*batch, queries, 8), normal(*batch[-1:], keys, 8), normal(keys, 5), normal(queries, keys)


# A function, its arguments, and the kind of the one node that it becomes.
ONE_NODE = {
    "gelu": (gelu, (normal(100_003), normal(1, 100_003)), "fused"),
    "gelu of columns": (gelu, (normal(300, 7).T, normal(300)), "fused"),
    "softmax": (softmax, (normal(301, 517),), "fused"),
    "softmax of short rows": (softmax, (normal(9, 333, 3, dtype=np.float64),), "fused"),
    "softmax of long rows": (softmax, (normal(3, 20_000),), "fused"),
    "softmax of huge rows": (softmax, (normal(2, 70_000),), "fused"),
    "layer norm": (layer_norm, (normal(4, 50, 96), normal(96)), "fused"),
    "loss": (loss, (normal(70, 5000), normal(5000)), "fused"),
    "weighted sum": (weighted_sum, (normal(700, 600) / 30, normal(700)), "fused"),
    "weighted sums of short rows": (weighted_sum, (normal(4, 30_000, 3) / 200, normal(30_000)), "fused"),
    "weighted sums of few terms": (weighted_sum, (normal(5000, 3, 4), normal(5000, 3)), "fused"),
    "least sums": (least_sums, (normal(30, 50), normal(50, 70)), "fused"),
    "stencil": (relax, (normal(260, 190, dtype=np.float64),), "fused"),
    "dense": (dense, (normal(300, 200), normal(200, 200), normal(200)), "fused"),
    "dense batches": (dense, (normal(3, 90, 80), normal(3, 80, 80), normal(90, 1)), "fused"),
    "attention": (attend, attention_inputs((2, 3), 50, 60), "attention"),
    "attention of one query": (attend, attention_inputs((5, 7), 1, 300), "attention"),
    "attention of many queries": (attend, attention_inputs((), 601, 700), "attention"),
    "attention in tall tiles": (attend, attention_inputs((3, 7), 301, 700), "attention"),
    "attention layer": (attend_by_layer, attention_inputs((4,), 70, 90), "attention"),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.fixture
def restore_threads():
    count = _engine.get_num_threads()
    yield
    _engine.set_num_threads(count)


@pytest.mark.parametrize("name", ONE_NODE)
def test_common_patterns_become_one_node(name, monkeypatch):
    function, arguments, kind = ONE_NODE[name]
    graph = bw.function(function).trace(*arguments)
    monkeypatch.setenv("BRANCHWISE_FUSE", "0")
    unfused = bw.function(function).trace(*arguments)

    top_level = [line for line in str(graph).splitlines() if line.startswith("  ") and line[2] != " "]
    assert [line for line in top_level if line.endswith("{")] == [f"  {kind} {{"]
    assert not any(op in line for line in top_level for op in ("add(", "multiply(", "reduce_", "update("))
    assert "{\n" not in str(unfused).partition("\n")[2]
    assert graph.ops() == unfused.ops()
    results = (as_tuple(run(*arguments)) for run in (graph, unfused, function))
    for fused, one_by_one, expected in zip(*results, strict=True):
        np.testing.assert_allclose(fused, expected, rtol=1e-4, atol=1e-5, strict=True)
        if kind == "fused" and function not in (loss, weighted_sum):
            np.testing.assert_array_equal(fused, one_by_one)


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("name", ONE_NODE)
def test_no_bit_depends_on_threads_or_on_static_sizes(name):
    function, arguments, _ = ONE_NODE[name]
    _engine.set_num_threads(1)
    expected = as_tuple(bw.function(function)(*arguments))
    for threads, signature in [(2, None), (5, None), (3, any_sizes(arguments))]:
        _engine.set_num_threads(threads)
        results = as_tuple(bw.function(function, signature=signature)(*arguments))
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("name", ONE_NODE)
def test_each_allocation_may_fail(name):
    function, arguments, _ = ONE_NODE[name]
    graph = bw.function(function).trace(*arguments)
    expected = as_tuple(graph(*arguments))[0]
    for nth in range(1, 12):
        _engine.fail_nth_allocation(nth)
        try:
            np.testing.assert_array_equal(as_tuple(graph(*arguments))[0], expected)
        except MemoryError:
            pass
        finally:
            _engine.fail_nth_allocation(0)


def chain(x, y, z):
    doubled = x * 2 + y
    first = x[3]
    shifted = doubled - z
    return shifted / shifted.max(axis=-1, keepdims=True) + first


def into_slice(x, y, z):
    result = x.copy()
    result[1:] = y * 2 + z
    return result


def product(x, y, z):
    return np.tanh(x @ y) + z


def small_attention(x, y, z):
    return softmax(x @ y) @ z


SIZES = [
    (chain, (4, 3), (4, 3), (4, 3)),
    (chain, (4, 3), (1, 3), (4, 1)),
    (chain, (4, 3), (4, 2), (4, 3)),
    (chain, (4, 3), (4, 3), (5, 3)),
    (chain, (2, 3), (4, 3), (2, 3)),
    (chain, (2, 3), (2, 3), (4, 3)),
    (chain, (4, 0), (4, 0), (4, 0)),
    (into_slice, (4, 3), (3, 3), (3, 3)),
    (into_slice, (4, 3), (1, 3), (1, 3)),
    (into_slice, (4, 3), (4, 3), (4, 3)),
    (into_slice, (4, 3), (3, 3), (2, 3)),
    (into_slice, (1, 3), (0, 3), (0, 3)),
    (product, (4, 3), (3, 5), (4, 5)),
    (product, (4, 3), (3, 1), (4, 5)),
    (product, (4, 0), (0, 5), (4, 5)),
    (product, (4, 3), (2, 5), (4, 5)),
    (product, (4, 3), (3, 5), (4, 4)),
    (small_attention, (900, 3), (3, 90), (90, 2)),
    (small_attention, (900, 3), (4, 90), (90, 2)),
    (small_attention, (900, 3), (3, 91), (90, 2)),
    (small_attention, (900, 3), (3, 0), (0, 2)),
    (small_attention, (0, 3), (3, 90), (90, 2)),
]


def outcome(function, arguments):
    try:
        return function(*arguments)
    except (ValueError, IndexError) as error:
        return error


def last_line_here(error):
    return [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == __file__
    ][-1]


@pytest.mark.parametrize("case", SIZES, ids=lambda case: f"{case[0].__name__}{case[1:]}")
def test_sizes_that_only_a_run_can_tell(case):
    function, *shapes = case
    arguments = [normal(*shape) for shape in shapes]
    signature = [bw.TensorSpec((None, None), np.float32)] * 3
    expected = outcome(function, arguments)
    actual = outcome(bw.function(function, signature=signature), arguments)
    if not isinstance(expected, Exception):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
        return
    assert (type(actual), str(actual)) == (type(expected), str(expected))
    assert last_line_here(actual) == last_line_here(expected)


def test_wide_layers_are_not_taken_for_attention():
    graph = bw.function(small_attention).trace(normal(200, 16), normal(16, 64), normal(64, 1000))
    assert "attention {" not in str(graph)


def test_reads_do_not_move_past_a_store():
    def f(x, alias):
        before = x * 2
        alias[1:] = alias[:-1] + 1
        return before + x

    plain, traced = normal(3000), normal(3000)
    np.testing.assert_array_equal(bw.function(f)(traced, traced[::-1]), f(plain, plain[::-1]))
    np.testing.assert_array_equal(traced, plain)


@pytest.mark.parametrize("window", [8, 32, 100, 700])
@pytest.mark.parametrize("hop", [1, 64, 128])
@pytest.mark.parametrize("transposed", [False, True])
def test_inputs_whose_rows_overlap(window, hop, transposed):
    x = np.lib.stride_tricks.sliding_window_view(normal(3000), window)[::hop]
    x, y = x.T if transposed else x, normal(*(x.shape if transposed else x.shape[::-1])).T
    np.testing.assert_array_equal(bw.function(lambda x, y: x * 2 + y)(x, y), x * 2 + y)


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("shape", [(5, 4), (200, 190)])
def test_each_turn_of_a_loop_sees_the_slices_written_before(shape, copies):
    def f(x, n):
        a = x.copy() if copies else x
        for i in range(1, n):
            a[i] = a[i - 1] * 0.5 + 1
            a[:, i] = a[:, i - 1] * 0.5 - a[:, i]
            old = a[1:] * 1
            a[1:] += a[1:] * 0.25
            a[:-1] = old - a[1:] * 0.5
        return a

    plain, traced = normal(*shape), normal(*shape)
    np.testing.assert_array_equal(bw.function(f)(traced, np.int64(4)), f(plain, np.int64(4)))
    np.testing.assert_array_equal(traced, plain)


def test_a_fused_store_respects_read_only_memory():
    @bw.function
    def f(x, y):
        x[1:] = y * 2

    x = np.ones(4)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        f(x, np.ones(3))
    assert x.tolist() == [1, 1, 1, 1]


def test_a_product_reads_packed_weights_that_a_fused_store_changes():
    w = normal(600, 600)
    weights, x, bias = bw.Variable(w), normal(40, 600), normal(600)
    apply = bw.function(lambda x: dense(x, weights, bias))
    scale = bw.function(lambda: weights.assign(weights * 0.5 + 0.01))
    for _ in range(2):
        for _ in range(5):
            np.testing.assert_allclose(apply(x), dense(x, w, bias), atol=1e-4)
        scale()
        w = w * 0.5 + 0.01


def body_of_loop(graph):
    return str(graph).partition("while(")[2]


def test_invariants_leave_every_loop_that_they_can():
    def f(x, w, n):
        for _ in range(n):
            for _ in range(n):
                x = x @ np.exp(w).T
        return x

    arguments = normal(3), normal(3, 3), np.int64(2)
    graph = bw.function(f).trace(*arguments)
    assert "exp(" not in body_of_loop(graph)
    np.testing.assert_allclose(graph(*arguments), f(*arguments), rtol=1e-5)


def test_what_may_raise_or_change_stays_in_its_loop():
    def f(x, i, n):
        total = np.float32(0)
        for _ in range(n):
            total += x[i] + np.exp(x).sum()
            x[0] += 1
        return total

    function = bw.function(f)
    assert function(normal(3), np.int64(9), np.int64(0)) == 0
    arguments = np.int64(0), np.int64(3)
    np.testing.assert_allclose(function(normal(3), *arguments), f(normal(3), *arguments), rtol=1e-5)


def uses_absent(x, is_present, n):
    z = x * 2 if is_present else None
    total = 0.0
    for _ in range(n):
        total += (z + x).sum() + np.exp(x).sum()
    return total


def stops_at_absent(x, is_present, n):
    z = x * 2 if is_present else None
    total = 0.0
    while z is not None and total < n:
        total += (z * x).sum() + np.exp(x).sum()
    return total


def carries_absent(x, is_present, n):
    z = x * 2 if is_present else None
    total = 0.0
    for _ in range(n):
        for _ in range(n):
            if z is None:
                raise TypeError("there is no z")
            total += (z + x).sum() + np.exp(x).sum()
        z = None if total > 1000 else z + 1
    return total


@pytest.mark.parametrize("f", [uses_absent, stops_at_absent, carries_absent])
def test_no_op_leaves_a_loop_to_read_an_absent_value(f):
    graph = bw.function(f).trace(bw.TensorSpec((None,), np.float64), np.True_, np.int64(0))
    assert "exp(" not in body_of_loop(graph)
    x = np.ones(5)
    assert graph(x, np.True_, np.int64(2)) == pytest.approx(f(x, True, 2))
    assert graph(x, np.False_, np.int64(0)) == 0
    if f is stops_at_absent:
        assert graph(x, np.False_, np.int64(2)) == 0
    else:
        with pytest.raises(TypeError):
            graph(x, np.False_, np.int64(2))


def test_a_huge_result_waits_for_the_test_before_it():
    def f(x, limit):
        total = 0.0
        for i in range(1000):
            assert len(x) < limit, "too long"
            total += (x[:, None] * x)[i, i]
        return total

    with pytest.raises(AssertionError, match="too long"):
        bw.function(f)(np.broadcast_to(1.0, 2**26), np.int64(1000))
