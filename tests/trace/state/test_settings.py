"""Settings that a call changes and restores, and the filters of `warnings`."""

import contextvars
import importlib.util
import threading
import warnings

import numpy as np
import pytest
from oracle import check

import branchwise as bw

X = np.array([1.0, 2.0])

LIBRARY = """
import contextlib
import threading

SCALE = 1
_local = threading.local()


def config():
    if not hasattr(_local, "config"):
        _local.config = {"strict": False, "power": 1}
    return _local.config


@contextlib.contextmanager
def configured(**changes):
    old = config().copy()
    config().update(changes)
    try:
        yield
    finally:
        config().update(old)


@contextlib.contextmanager
def careless(scale):
    old = SCALE
    set_scale(scale)
    yield
    set_scale(old)


def set_scale(scale):
    global SCALE
    SCALE = scale


class scaled:
    def __init__(self, scale):
        self.scale, self.old = scale, SCALE

    def __enter__(self):
        set_scale(self.scale)

    def __exit__(self, *_):
        set_scale(self.old)


def apply(x):
    if config()["strict"] and x.min() < 0:
        raise ValueError("negative")
    return SCALE * x ** config()["power"]
"""


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "site-packages" / "configurable.py"
    path.parent.mkdir()
    path.write_text(LIBRARY)
    spec = importlib.util.spec_from_file_location("configurable", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_restored_settings_need_no_host_call(library):
    def f(x, at):
        with library.configured(strict=True, power=2):
            while x.sum() < 100:
                with library.scaled(3):
                    x = library.apply(x)
            x = x[at]
        return library.apply(x)

    library.config()
    decorated = check(f, (X, np.array([0])), (-X, np.array([0])), (X, np.array([5])))
    assert "callback" not in decorated.trace(X, np.array([0])).ops()
    assert (library.SCALE, library.config()) == (1, {"strict": False, "power": 1})
    with library.configured(power=3):
        np.testing.assert_array_equal(decorated(X, np.array([0])), f(X, np.array([0])))


def test_python_sees_the_settings_in_force(library):
    seen = []

    def look():
        seen.append((library.SCALE, library.config()["power"]))

    @bw.function
    def f(x):
        with library.configured(power=2), library.scaled(3):
            bw.callback(look, None)
        bw.callback(look, None)
        return x

    for _ in range(3):
        f(X)
    assert seen == [(3, 2), (1, 1)] * 3


def test_a_setting_that_is_not_restored_stays(library):
    @bw.function
    def for_good(x):
        if x[0] > library.SCALE:
            library.set_scale(5)
        return x

    for_good(X)
    assert library.SCALE == 1
    for_good(X + 1)
    assert library.SCALE == 5

    @bw.function
    def unless_it_fails(x, at):
        with library.careless(7):
            return x[at]

    with pytest.raises(IndexError):
        unless_it_fails(X, np.array([5]))
    assert library.SCALE == 7


def test_each_thread_has_its_own_settings(library):
    @bw.function
    def f(x):
        with library.configured(strict=True):
            return library.apply(x)

    found = {}

    def work(power):
        first = f(X)[1]
        library.config()["power"] = power
        found[power] = first, f(X)[1], library.config()["strict"]

    for power in (2, 3, 4):
        thread = threading.Thread(target=work, args=(power,))
        thread.start()
        thread.join()
    assert found == {power: (2, 2**power, False) for power in (2, 3, 4)}


def test_thread_local_writes_are_made():
    local = threading.local()

    @bw.function
    def f(x):
        if x[0] > 0:
            local.count = getattr(local, "count", 0) + 1
        return hasattr(local, "count")

    assert [f(x) for x in (-X, X, X, -X, X)] == [False, True, True, True, True]
    assert local.count == 3


MODE = contextvars.ContextVar("mode", default=1)


def test_a_context_variable_may_be_set_and_reset():
    seen = []

    @bw.function
    def f(x):
        token = MODE.set(3)
        try:
            x = x * MODE.get()
            bw.callback(lambda: seen.append(MODE.get()), None)
        finally:
            MODE.reset(token)
        return x + MODE.get()

    assert (list(f(X)), seen, MODE.get()) == ([4, 7], [3], 1)
    with pytest.raises(bw.TraceError, match="leave the context variable `mode` changed"):
        bw.function(lambda x: MODE.set(2) and x)(X)


def complain(x):
    if x[0] < 0:
        warnings.warn("negative input", UserWarning, stacklevel=2)
    if x[1] < 0:
        warnings.warn(f"{x[1]} is late", FutureWarning, stacklevel=1)
    return x * 2


def silenced(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return complain(x)


def caught(x):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        warnings.filterwarnings("error", "NEGATIVE", UserWarning)
        try:
            return complain(x)
        except UserWarning as warning:
            return x + len(str(warning))


def partly(x):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "-2")
        x = complain(x)
    return complain(x)


def once_in_a_loop(x):
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        while abs(x[0]) < 10:
            x = complain(x)
    return x


def recorded_inside(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        with warnings.catch_warnings(record=True) as issued:
            complain(x)
    return x + len(issued)


def chosen(x):
    with warnings.catch_warnings():
        if x[0] < -1:
            warnings.simplefilter("ignore")
        return complain(x)


@pytest.mark.parametrize("function", [silenced, caught, partly, once_in_a_loop, recorded_inside, chosen])
def test_filters_act_as_in_python(function):
    seen = []
    for each in (function, bw.function(function)):
        with warnings.catch_warnings(record=True) as issued:
            warnings.simplefilter("always")
            before = list(warnings.filters)
            results = [list(each(x)) for x in (X, -X, X * [-3, 1], X * [1, -3])]
            assert warnings.filters == before
        seen.append((results, [(str(each.message), each.lineno) for each in issued]))
    assert seen[1] == seen[0]


@pytest.mark.parametrize("function", [silenced, caught])
def test_filters_that_decide_need_no_host_call(function):
    np.testing.assert_array_equal(bw.function(function, host_calls=False)(-X), function(-X))


def test_numpys_warnings_can_be_made_errors():
    def f(x):
        with warnings.catch_warnings(action="error"):
            try:
                with np.errstate(divide="ignore"):
                    x = x + (1 / x[0] > 0)
                return np.log(x)
            except RuntimeWarning as warning:
                return x * ("invalid" in str(warning))

    decorated = bw.function(f)
    for x in (X, -X, X - 1, X * [1, -0.5]):
        np.testing.assert_allclose(decorated(x), f(x))


def test_settings_hold_around_a_caught_error(library):
    def f(x, at):
        for _ in range(at[0]):
            try:
                with library.configured(strict=True, power=2), library.scaled(2):
                    if x[0] < 100:
                        x = library.apply(x - 2) + x[at].sum()
                    x = library.apply(x)
            except (ValueError, IndexError):
                x = library.apply(abs(x) + 1)
        return library.apply(x)

    library.config()
    decorated = check(
        f, *((x, np.array([1, at])) for x in (X, X + 2, X + 200) for at in (0, 5)), (X, np.array([3, 0]))
    )
    assert "callback" not in decorated.trace(X, np.array([1, 0])).ops()
