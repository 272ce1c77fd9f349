"""What NumPy can do either works or is refused. It never reaches the user's `except` as another error."""

import contextlib
import inspect

import numpy as np
import pytest
from oracle import assert_same, check

import branchwise as bw
from branchwise import numpy_api
from branchwise.numpy_api.common import registry

X = np.array([1.0, -2.0, 3.0])
MATRIX = np.array([[2.0, 1.0], [1.0, 3.0]])
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("value", [X, MATRIX, np.float64(2), np.int8(2), np.True_], ids=repr)
def test_an_attribute_is_missing_only_if_numpys_is(value):
    def is_found(x, name):
        try:
            getattr(x, name)
        except AttributeError:
            return False
        except ValueError:
            return None
        return True

    for name in sorted({*dir(np.ndarray), *dir(np.float64), *dir(np.int8), *dir(bw.Tensor)}):
        with contextlib.suppress(bw.TraceError):
            assert bw.function(is_found)(value, name) == is_found(value, name), name
        if is_found(value, name) is not None:
            assert bw.function(lambda x, key: hasattr(x, key))(value, name) == hasattr(value, name), name


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.__array__() * x.__len__(),
        lambda x: x.__array__(np.float32).__mul__(x.__getitem__(0)),
        lambda x: x.__array_namespace__().sum(x),
        lambda x: np.indices(size for size in x.shape),
        lambda x: np.array(x, copy=np._CopyMode.IF_NEEDED) + np.array(x, copy=np._CopyMode.ALWAYS),
        lambda x: np.apply_along_axis(lambda row: row.max() - row.min(), 0, x),
        lambda x: np.apply_along_axis(np.sort, -1, x),
    ],
)
def test_rare_spellings_work(f):
    check(f, (X,))


def test_a_rule_that_fails_where_numpy_does_not_is_refused(monkeypatch):
    def broken(x):
        raise TypeError("a gap")

    def f(x):
        try:
            return np.vdot(x, x)
        except TypeError:
            return x * 0

    monkeypatch.setitem(registry.IMPLEMENTATIONS, np.vdot, broken)
    with pytest.raises(bw.TraceError, match=r"numpy\.vdot"):
        bw.function(f)(X)


def test_numpys_own_errors_are_still_caught():
    def f(x):
        try:
            return x.reshape(2, 2)
        except ValueError:
            return x * 0

    check(f, (X,))


def resolved(name):
    found = np
    for part in name.split(".")[1:]:
        found = getattr(found, part)
    return found


@pytest.mark.parametrize("name", [name for name in numpy_api.supported() if ".ndarray." not in name])
def test_every_keyword_takes_its_default(name):
    function = resolved(name)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        pytest.skip("this NumPy gives no signature")
    count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    defaults = {
        p.name: p.default for p in parameters if p.default is not p.empty and p.kind != p.POSITIONAL_ONLY
    }
    for rest in (MATRIX, 1):
        args = (MATRIX, *[rest] * (count - 1))[:count]
        for keywords in ({}, *({key: value} for key, value in defaults.items())):
            try:
                want = function(*map(np.copy, args[:1]), *args[1:], **keywords)
            except Exception:
                continue
            with contextlib.suppress(bw.TraceError):
                got = bw.function(lambda args, keywords: function(*args, **keywords))(
                    (*map(np.copy, args[:1]), *args[1:]), keywords
                )
                assert type(got) is type(want)


def test_a_scalar_has_no_method_that_only_arrays_have():
    assert_same(bw.function(lambda x: getattr(x[0], "dot", 5))(X), 5)


@pytest.mark.parametrize(
    "f", [lambda n: np.bincount(n[n > 0], n[n > 0] / 2, 3), lambda n: np.linalg.pinv(n[n > 0][None])]
)
def test_a_dtype_that_depends_on_being_empty_is_refused_only_then(f):
    decorated = check(f, (np.array([2, 0, 1]),))
    with pytest.raises(bw.TraceError, match="is empty"):
        decorated(np.zeros(3, int))
