"""Work for ThreadSanitizer: each way in which threads meet in the engine. The results are checked too."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exercises import BUILDERS, IS_THOROUGH, decorated, expected_from, sample
from oracle import assert_same

import branchwise as bw
from branchwise import _engine

CALLERS = 4


@pytest.fixture(autouse=True)
def three_pool_threads():
    before = _engine.get_num_threads()
    _engine.set_num_threads(3)
    yield
    _engine.set_num_threads(before)


def together(action):
    """Call `action(number)` on several threads at once."""
    barrier = threading.Barrier(CALLERS)

    def start(number):
        barrier.wait()
        action(number)

    with ThreadPoolExecutor(CALLERS) as callers:
        list(callers.map(start, range(CALLERS)))


def powers(matrix):
    row = matrix[0]
    for _ in matrix[:7]:
        row = np.tanh(row @ matrix / 50)
    return row


def filtered(x):
    images, kernel = x.reshape(2, 64, 64, 32), x[:18].reshape(3, 3, 32, 32) / 99
    in_float32 = bw.nn.conv(images.astype(np.float32), kernel.astype(np.float32), padding=1)
    return in_float32, bw.nn.conv(images, kernel, 2, "same"), bw.nn.max_pool(images, 3, 2)


THREADED = {
    "invariant products": lambda x: (powers(x), powers(x + x.T)),
    "map": lambda x: np.exp(x),
    "copy": lambda x: x.T.copy(),
    "fused": lambda x: np.tanh(x * 2 + 1) - x.mean(axis=-1, keepdims=True),
    "reductions": lambda x: (x.sum(), x.max(axis=0), (x * x).sum(axis=1), x.argmax(axis=1)),
    "rows": lambda x: (bw.nn.softmax(x), bw.nn.layer_norm(x, x[0], x[1])),
    "products": lambda x: (x[:100] @ x[:, :100], x @ x[0], x[0] @ x),
    "attention": lambda x: bw.nn.attention(*x[:384, :128].reshape(3, 4, 64, 64)),
    "gathers": lambda x: x[np.argsort(x[0])],
    "sorts": lambda x: np.sort(x[:128]),
    "factors": lambda x: np.linalg.slogdet(x[:64].reshape(32, 32, 32))[1],
}
if IS_THOROUGH:
    THREADED |= {
        "blocked factors": lambda x: np.linalg.solve(x @ x.T + np.eye(len(x)), x),
        "fourier transforms": lambda x: (np.fft.rfft2(x), np.fft.ifft(x[:, :263])),
        "filters": lambda x: (np.convolve(x[:99].ravel(), x[0]), np.histogram(x, 9)[0]),
        "masks": lambda x: (x[x > 0], x[x > 1].sum()),
        "shared sort": lambda x: np.sort(x, axis=None),
        "complex products": lambda x: (x[:200] + 1j) @ (x[:, :200] - 1j),
        "images": filtered,
        "image gradients": lambda x: bw.grad(lambda x: sum(y.sum() for y in filtered(x)))(x),
    }


@pytest.mark.parametrize("name", THREADED)
def test_threaded_kernels_with_rival_callers(name):
    function, x = bw.function(THREADED[name]), sample(512, 512)
    expected = THREADED[name](x)
    for _ in range(2):
        assert_same(function(x), expected)
    together(lambda _: assert_same(function(x), expected))


@pytest.mark.parametrize("builder", BUILDERS)
def test_threads_trace_and_run_one_function(builder):
    (function, args), expected = decorated(builder), expected_from(builder)

    def call(_):
        for result in [function(*args) for _ in range(20)][::5]:
            assert_same(result, expected)

    together(call)
    assert function.trace_count == 1


def test_weights_are_packed_and_restored_under_running_products():
    x, values = sample(8, 384), sample(384, 384)
    product, expected = bw.function(lambda x, weights: x @ weights), x @ values
    for _ in range(5):
        weights = bw.Variable(values)
        for _ in range(3):
            product(x, weights)

        def multiply_or_read(number):
            for _ in range(3):
                assert_same(product(x, weights), expected)
                if number == 0:
                    np.testing.assert_array_equal(np.array(weights), values)

        together(multiply_or_read)


@pytest.mark.parametrize("storage", ["int8", "bfloat16"])
def test_compact_products_with_rival_callers(storage):
    weights, x = bw.Variable(sample(384, 384) / 20, storage=storage), sample(5, 384, dtype=np.float32)
    products = bw.function(lambda x: (x @ weights, x[0] @ weights, weights @ x[0]))
    expected = products(x)
    together(lambda _: assert_same(products(x), expected))


def spin(x, n):
    for _ in range(n):
        x = np.tanh(x) * 0.5 + 1
    return x


def test_native_code_is_swapped_in_under_running_calls():
    function, args, is_compiled = bw.function(spin), (sample(64), np.int64(200)), threading.Event()
    graph, expected = function.trace(*args), spin(*args)

    def compile_or_call(number):
        if number == 0:
            graph.compile()
            is_compiled.set()
        while not is_compiled.wait(0.002):
            assert_same(function(*args), expected)
            function.explain()
        assert_same(function(*args), expected)

    together(compile_or_call)


def test_graphs_are_dropped_while_they_wait_for_the_compiler(monkeypatch):
    monkeypatch.delenv("BRANCHWISE_NATIVE", raising=False)
    x = sample(64)

    def heat_and_drop(_):
        function = bw.function(spin)
        while "not yet run long enough" in function.explain() or not function.trace_count:
            assert_same(function(x, np.int64(2000)), spin(x, 100))

    together(heat_and_drop)


def test_results_are_freed_by_other_threads():
    function, x, results = bw.function(lambda x: (x * 2, x[:9] + 1)), sample(20_000), []

    def trade(_):
        for _ in range(50):
            results.append(function(x))
            assert results.pop(0)[0][-1] == x[-1] * 2

    results.append(function(x))
    together(trade)
