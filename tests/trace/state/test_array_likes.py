"""Other libraries' arrays, and subclasses of `ndarray`, keep their own meaning or are refused."""

import copy
import types

import numpy as np
import pytest
from oracle import assert_same

import branchwise as bw
from branchwise.trace.objects.array_protocols import CONVERTING

pd = pytest.importorskip("pandas")

X = np.array([1.0, -2.0, 3.0])


class Signal(np.ndarray):
    def __array_finalize__(self, source):
        self.rate = getattr(source, "rate", None)


class Marked(np.ndarray):
    """Adds nothing."""


def labelled(values):
    array = values.view(Marked)
    array.label = "speed"
    return array


def library(module, build):
    return pytest.param(
        lambda values: build(pytest.importorskip(module), values), id=module, marks=pytest.mark.peer
    )


MAKERS = [
    pytest.param(lambda values: pd.Series(values, index=[2, 1, 0]), id="Series"),
    pytest.param(lambda values: values.view(Signal), id="Signal"),
    pytest.param(np.ma.array, id="masked"),
    labelled,
    library("torch", lambda torch, values: torch.tensor(values)),
    library("xarray", lambda xarray, values: xarray.DataArray(values, dims="time")),
]


def add_in_place(x, other):
    x = x.copy()
    x += other
    return x


USES = [
    lambda x, a: a + 1,
    lambda x, a: 1 - a,
    lambda x, a: x * a,
    lambda x, a: np.float64(2) * a,
    lambda x, a: x.sum() < a,
    lambda x, a: -a,
    lambda x, a: a[0],
    lambda x, a: a.std(),
    lambda x, a: np.std(a),
    lambda x, a: np.exp(a),
    lambda x, a: np.add.reduce(a),
    lambda x, a: x.clip(a),
    lambda x, a: list(a),
    lambda x, a: 1 in a,
    lambda x, a: copy.copy(a),
    lambda x, a: getattr(a, "rate", 1),
    lambda x, a: (a if x[0] > 0 else None) * 2,
    add_in_place,
]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("use", USES)
def test_a_use_with_a_meaning_of_its_own_is_refused_by_name(make, use):
    value = make(X.copy())
    holder = types.SimpleNamespace(items={"key": value})
    for f, args in [(use, (X, value)), (lambda x: use(x, holder.items["key"]), (X,))]:
        with pytest.raises(bw.TraceError, match=type(value).__name__):
            bw.function(f)(*args)


@pytest.mark.parametrize("make", MAKERS)
def test_a_trace_for_arrays_does_not_serve_other_types(make):
    f = bw.function(lambda x: x * 2)
    f(X)
    with pytest.raises(bw.TraceError):
        f(make(X.copy()))


def fill(a):
    result = np.zeros(len(a))
    result[:] = a
    return result


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.asarray(a).std(),
        lambda a: np.array(a, dtype=np.float32) * a.shape[0] * a.ndim,
        lambda a: np.array([a, a]).sum(axis=0),
        lambda a: (isinstance(a, np.ndarray), type(a).__name__, a is None, hasattr(a, "__array__")),
        fill,
    ],
)
@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_conversion_reads_fresh_data_with_one_trace(make, f):
    decorated = bw.function(f)
    for scale in range(1, 6):
        assert_same(decorated(make(X * scale)), f(make(X * scale)))
    assert decorated.trace_count == 1


@pytest.mark.parametrize("make", [pd.Series, lambda values: pd.DataFrame({"a": values, "b": [1, 2, 3]})])
@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.values,
        lambda a: a.to_numpy(),
        lambda a: a.to_numpy(np.float32, copy=True),
        lambda a: a.to_numpy(dtype=float) + a.values + np.asarray(a) + a.size,
    ],
)
def test_pandas_conversions(make, convert):
    captured = make(X.copy())

    def f(given):
        return convert(given) - convert(captured) * 2

    decorated = bw.function(f)
    for step in range(3):
        captured.iloc[0] = step
        assert_same(decorated(make(X + step)), f(make(X + step)))
    assert decorated.trace_count == 1


def test_values_that_are_no_array_are_refused():
    f = bw.function(lambda s: s.values.sum())
    assert f(pd.Series([1, 2])) == 3
    with pytest.raises(bw.TraceError, match="IntegerArray"):
        f(pd.Series([1, 2], dtype="Int64"))


def test_an_object_that_is_only_passed_on_comes_back_itself(capsys):
    f = bw.function(lambda x, names: (x * 2, print(names), names))
    for names in (pd.Series(["a"]), pd.Series(["b", "c"])):
        assert f(X, names)[2] is names
        assert capsys.readouterr().out == f"{names}\n"
    assert f.trace_count == 1


@pytest.mark.parametrize("make", [each for each in MAKERS if getattr(each, "id", "") != "masked"])
def test_a_declared_input_converts(make):
    declared = bw.function(lambda x: x.std(), signature=[bw.TensorSpec((None,), "float64")])
    assert declared(make(X.copy())) == pytest.approx(X.std())
    assert bw.function(lambda a: declared(a))(make(X.copy())) == pytest.approx(X.std())


ARGUMENTS = {
    "broadcast_to": lambda a: (a, (2, 3)),
    "copyto": lambda a: (np.zeros(3), a),
    "einsum": lambda a: ("i,i", a, a),
    "full": lambda a: (3, a),
    "tensordot": lambda a: (a, a, 1),
    "trace": lambda a: ([a, a],),
    "interp": lambda a: (a, a, a),
    "where": lambda a: (X > 0, a, a),
    **dict.fromkeys("column_stack concatenate hstack stack vstack".split(), lambda a: ([a, a],)),
    **dict.fromkeys("full_like pad percentile quantile roll tile".split(), lambda a: (a, 1)),
    **dict.fromkeys(
        "allclose append array_equal convolve correlate cross digitize dot inner isin outer vdot".split(),
        lambda a: (a, a),
    ),
}


@pytest.mark.parametrize("name", sorted(CONVERTING - {"empty_like"}))
def test_functions_that_convert_first_take_a_series(name):
    function, arguments = getattr(np, name, np.linalg.norm), ARGUMENTS.get(name, lambda a: (a,))
    series = pd.Series([1, 2, 4], index=[2, 1, 0])
    want = function(*arguments(series))
    assert not isinstance(want, pd.Series)
    assert_same(bw.function(lambda a: function(*arguments(a)))(series), want)


def test_subclasses_that_add_nothing_compute_as_arrays(tmp_path):
    mapped = np.memmap(tmp_path / "data", float, "w+", shape=3)
    for array in (mapped, X.copy().view(Marked)):
        f = bw.function(lambda x: np.add(x, 1, out=x).sum() + array[0])
        array[:] = X
        assert (f(array), array.tolist()) == (7, [2, -1, 4])
        with pytest.raises(bw.TraceError, match=type(array).__name__):
            bw.function(lambda x: isinstance(x[1:], (np.memmap, Marked)))(array)
    with pytest.raises(bw.TraceError, match="memmap"):
        bw.function(lambda x: getattr(x, "offset", None))(mapped)


class Box:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class Degrees(Box):
    def __array_ufunc__(self, ufunc, method, *inputs):
        return getattr(ufunc, method)(*(np.radians(x.values) if x is self else x for x in inputs))


class Halved(Box):
    def __array_function__(self, function, kinds, args, kwargs):
        return function(self.values / 2, *args[1:], **kwargs)


class Urgent(Box):
    __array_priority__ = 1

    def __rmul__(self, other):
        return other - self.values


class Aloof(Urgent):
    __array_ufunc__ = None


class Wrapping(Box):
    def __array_wrap__(self, array, context=None, return_scalar=False):
        return array * 10


class Summing(Box):
    def sum(self, **options):
        return self.values[0]


def multiply_in_place(x, other):
    x = x.copy()
    x *= other
    return x


@pytest.mark.parametrize(
    ("kind", "use"),
    [
        (Box, lambda x, a: np.sum(a) + np.exp(a) + x * a + a * x),
        (Degrees, lambda x, a: np.sin(a) + x * a + (a - x) + (a < x) + np.add.reduce(a)),
        (Degrees, lambda x, a: np.float64(2) * a),
        (Halved, lambda x, a: np.sum(a, axis=0) + np.exp(a)),
        (Urgent, lambda x, a: x * a + np.multiply(x, a)),
        (Urgent, multiply_in_place),
        (Aloof, lambda x, a: x * a),
    ],
)
def test_the_users_hooks_are_traced(kind, use):
    assert_same(bw.function(use)(X, kind(X * 30)), use(X, kind(X * 30)))
    assert_same(bw.function(lambda x: use(x, kind(x * 30)))(X), use(X, kind(X * 30)))


@pytest.mark.parametrize(
    ("kind", "use"),
    [
        (Degrees, lambda x, a: np.sum(a)),
        (Degrees, add_in_place),
        (Halved, lambda x, a: np.concatenate([x, a])),
        (Wrapping, lambda x, a: np.exp(a)),
        (Wrapping, lambda x, a: x + a),
        (Summing, lambda x, a: np.sum(a)),
    ],
)
def test_hooks_that_are_not_followed_are_refused(kind, use):
    for f in (lambda x: use(x, kind(x)), lambda x, a=kind(X): use(x, a)):  # noqa: B008
        with pytest.raises(bw.TraceError, match=kind.__name__):
            bw.function(f)(X)


@pytest.mark.peer
def test_torch_conversions():
    torch = pytest.importorskip("torch")
    f = bw.function(lambda t, scale: t.numpy().std() * float(scale) + scale.item() + np.from_dlpack(t)[0])
    for n in (1.0, 2.0):
        assert f(torch.tensor([n, n + 2]), torch.tensor(n)) == 3 * n
    assert f.trace_count == 1
    weights = torch.nn.Parameter(torch.ones(2))
    g = bw.function(lambda: weights.detach().cpu().numpy().sum())
    assert (g(), weights.data.add_(1) is None, g()) == (2, False, 4)
    with pytest.raises(bw.TraceError, match="requires grad"):
        f(torch.ones(2, requires_grad=True), torch.tensor(1.0))


@pytest.mark.peer
@pytest.mark.filterwarnings("error")
def test_the_magnitude_of_a_quantity():
    metre = pytest.importorskip("pint").UnitRegistry().metre
    assert_same(bw.function(lambda length: length.magnitude * 2)(X * metre), X * 2)


def test_fit_converts():
    def loss(x, y):
        layer = bw.layers.Dense(1, kernel_initializer="zeros")
        model = bw.Sequential([layer])
        model.compile("sgd", "mse")
        return model.fit(x, y, epochs=2, shuffle=False, verbose=0).history["loss"]

    frame = pd.DataFrame({"a": X, "b": [1, 2, 3]})
    assert loss(frame, frame[["a"]]) == loss(frame.to_numpy(), X[:, None])
