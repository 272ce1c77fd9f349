"""What the user drops is freed, with the traces that needed it, and with no others."""

import contextlib
import functools
import gc
import sysconfig
import weakref

import numpy as np
import pytest

import branchwise as bw

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
X = np.array([1.0, -2.0, 3.0])


class Model:
    def __init__(self, scale=1.0):
        self.weights = np.full(3, scale)
        self.parts = [{"owner": self}]
        self.calls = 0

    @bw.function
    def predict(self, x):
        return x @ self.parts[0]["owner"].weights

    @bw.function
    def count(self, x):
        self.calls += 1
        return self, x @ self.weights

    def loss(self, x):
        return x @ self.weights


class Slotted:
    __slots__ = ("weights",)

    def __init__(self, weights):
        self.weights = weights


@bw.function
def weigh(x, holder):
    return x @ holder.weights


@bw.function
def apply(x, function):
    return function(x)


@bw.function
def weigh_keys(table):
    return sum(x @ holder.weights for holder, x in table.items())


def closure(weights):
    return lambda x: x @ weights


def use_twice(model):
    model.predict(X)
    weigh(X, model)


USES = {
    "method": lambda model: model.predict(X),
    "method that writes and returns self": lambda model: model.count(X),
    "two functions": use_twice,
    "keyword": lambda model: weigh(X, holder=model),
    "slots": lambda model: weigh(X, Slotted(model.weights)),
    "class": lambda model: weigh(X, type("Config", (), {"weights": model.weights})),
    "key": lambda model: weigh_keys({model: X}),
    "bound method": lambda model: apply(X, model.loss),
    "decorated method": lambda model: apply(X, model.predict),
    "closure": lambda model: apply(X, closure(model.weights)),
    "partial": lambda model: apply(X, functools.partial(np.dot, model.weights)),
    "decorated closure": lambda model: bw.function(closure(model.weights))(X),
    "graph": lambda model: model.predict.trace(X)(X),
    "gradient of a method": lambda model: bw.grad(model.loss)(X),
    "gradient of a closure": lambda model: bw.grad(closure(model.weights))(X),
}


@contextlib.contextmanager
def collecting_at(*thresholds):
    before = gc.get_threshold()
    gc.set_threshold(*thresholds)
    try:
        yield
    finally:
        gc.set_threshold(*before)


# Collections during a trace age its objects, which refer to the model, and which then become garbage.
@pytest.mark.parametrize("threshold", [0, 20], ids=["young garbage", "old garbage"])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_an_object_is_freed(use, threshold):
    if IS_FREE_THREADED and use is USES["class"]:
        pytest.skip("a class's count of references is not kept")
    model = Model()
    with collecting_at(threshold, 1, 1 << 30):
        use(model)
        use(model)
    weights = weakref.ref(model.weights)
    del model
    gc.collect()
    assert weights() is None


def checked(x):
    if x[0] < 0:
        raise ValueError("negative")
    return x[1:]


def guarded(x):
    try:
        return checked(x)
    finally:
        x = None


def caught(x):
    try:
        return checked(x)
    except ValueError:
        return x[:2]


def chained(x):
    if x[0] < 0:
        try:
            {}["key"]
        except KeyError as error:
            raise ValueError("negative") from error
    return x


def out_of_range(x):
    return x[int(x[0]) * 9]


@pytest.mark.parametrize("first", [1.0, -1.0])
@pytest.mark.parametrize("plain", [np.cumsum, checked, guarded, caught, chained, out_of_range])
def test_array_arguments_and_the_callers_variables_are_freed(plain, first):
    function = bw.function(plain)

    def call():
        x, unrelated = np.full(3, first), Model()
        with contextlib.suppress(ValueError, IndexError):
            function(x)
        return [weakref.ref(x), weakref.ref(unrelated)]

    references = call() + call()
    gc.collect()
    assert all(reference() is None for reference in references)
    assert function.trace_count == 1


def test_a_captured_object_that_was_replaced_is_freed_and_explained():
    model = Model()
    function = bw.function(lambda x: model.loss(x))
    function(X)
    weights, model = weakref.ref(model.weights), Model(2.0)
    gc.collect()
    assert weights() is None
    assert function(X) == 4
    assert "`model` changed" in function.explain()


def test_traces_that_can_be_used_again_are_kept():
    models = [Model(1.0), Model(2.0)]
    function = bw.function(lambda x, loss, *fixed: loss(x))
    for _ in range(3):
        for model in models:
            fixed = (range(len(X)), str(X).encode(), np.dtype("S3"), float(X[0]))
            assert function(X, model.loss, *fixed) == model.loss(X)
            gc.collect()
    assert function.trace_count == 2
    derivative = weakref.ref(bw.grad(models[0].loss))
    gc.collect()
    assert bw.grad(models[0].loss) is derivative()


@pytest.mark.parametrize("transform", [bw.grad, bw.hessian, bw.vmap])
def test_a_collection_keeps_the_trace_that_calls_a_transformed_function(transform):
    transformed = transform(lambda x: (x**3).sum())
    functions = [bw.function(transformed), bw.function(lambda x: transformed(x))]
    for _ in range(3):
        for function in functions:
            function(X)
        gc.collect()
    assert [function.trace_count for function in functions] == [1, 1]


def test_a_graph_keeps_what_it_needs():
    graph = Model(2.0).predict.trace(X)
    derivative = bw.grad(Model(2.0).loss)
    derivative(X)
    gc.collect()
    assert graph(X) == 4
    assert derivative(X).tolist() == [2, 2, 2]
    assert derivative.trace_count == 1


@pytest.mark.filterwarnings("ignore:.*has been traced")
def test_an_object_at_a_reused_address_gets_its_own_trace():
    function = bw.function(lambda x, holder: x * holder.weights)
    for scale in range(12):
        assert function(X, Slotted(scale)).tolist() == (X * scale).tolist()
        gc.collect()


@pytest.mark.skipif(IS_FREE_THREADED, reason="every collection is a full one")
@pytest.mark.filterwarnings("ignore:.*has been traced")
def test_new_traces_free_old_objects_without_a_full_collection():
    function = bw.function(lambda x, holder: x @ holder.weights)
    references = []
    with collecting_at(100, 2, 1 << 30):
        for _ in range(100):
            holder = Slotted(np.ones(3))
            references.append(weakref.ref(holder.weights))
            function(X, holder)
    assert any(reference() is None for reference in references)


def test_a_trained_model_is_freed():
    model = bw.Sequential([bw.layers.Input((3,)), bw.layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(np.ones((4, 3)), np.ones((4, 1)), verbose=0)
    model.predict(np.ones((4, 3)), verbose=0)
    model(np.ones((4, 3)))
    references = [weakref.ref(model), weakref.ref(model.layers[-1])]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]
