"""What a graph cannot do is refused at the user's line, with a way out."""

import inspect
import os
import re

import numpy as np
import pytest

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])
REFUSALS = []


def refused(pattern, kind=bw.TraceError):
    """Expect a refusal that matches `pattern` and names the line marked "here"."""
    return lambda function: REFUSALS.append(pytest.param(function, pattern, kind, id=function.__name__))


@refused(r"`y` is float64\[3\] if this test holds, and int64\[3\].*astype", bw.SignatureError)
def dtypes_differ(x):
    if x[0] > 0:  # here
        y = x
    else:
        y = x.astype(int)
    return y


@refused(r"`state\['h'\]` is float64\[3\] when a pass.*float64\[1, 3\]", bw.SignatureError)
def a_loop_changes_a_rank(x):
    state = {"h": x}
    while state["h"].sum() < 9:  # here
        state["h"] = state["h"][None] * 2
    return state


@refused(r"`return value\[1\]` is", bw.SignatureError)
def returns_differ(x):
    if x[0] > 0:  # here
        return x, x
    return x, x[0]


@refused(r"`items`.*differ", bw.SignatureError)
def a_list_mixes_ranks(x):
    items = [x]
    while x.sum() < 9:  # here
        x = x * 2
        items.append(x.sum())
    return items


@refused(r"`numpy.bmat`.*bw.callback")
def an_unsupported_function(x):
    return np.bmat([[x]])  # here


@refused("timedelta64")
def an_unsupported_dtype(x):
    return x.astype("m8[s]")  # here


@refused("run time")
def an_axis_that_depends_on_data(x):
    return x.sum(axis=int(x[0]))  # here


@refused("cannot run the block's cleanup")
def cleaning_up_after_an_engine_error(x):
    try:  # here
        return x[x > 9].min()
    finally:
        print("done")


@refused("call a function on floating-point errors")
def a_calling_errstate(x):
    with np.errstate(divide="call"):  # here
        return 1 / x


@refused("bmat")
def catching_the_refusal(x):
    try:
        return np.bmat([[x]])  # here
    except Exception:
        return x


@refused("changes `items` under a run-time test")
def compiled_code_changes_a_list(x):
    items = [1]
    if x[0] > 0:
        items.__imul__(2)  # here
    return items


@refused("order of a set.*sorted")
def the_order_of_a_set_made_of_keys(x):
    seen = dict.fromkeys(int(v) for v in x)
    return list(seen.keys() | {7, 8})  # here


@refused("iterator")
def an_iterator_advances_in_a_branch(x):
    items = iter({1: 0, 2: 0})
    if x[0] > 0:
        next(items)  # here
    return next(items)


@refused("generator that is advanced step by step")
def a_generator_branches_on_data_and_is_pulled(x):
    def positives():
        for v in x:
            if v > 0:  # here
                yield v

    items = positives()
    return next(items), next(items)


@refused("new structure at every level of this recursion")
def recursion_that_nests_its_result(x):
    def halve(v):
        return None if v < 0.1 else (v, halve(v / 2))

    return halve(x[0])  # here


@refused("too long to unroll")
def a_long_loop_that_cannot_be_rolled(x):
    names = {}
    for i in range(10**9):  # here
        names[f"step {i}"] = x = x + 1
    return x


@refused("urandom")
def a_source_of_entropy(x):
    return x * os.urandom(1)[0]  # here


@refused("function that one pass of this loop makes", bw.SignatureError)
def a_function_outlives_its_pass(x):
    scale = abs
    while x.sum() < 9:  # here
        x, scale = x * 2, lambda v: v / 2
    return scale(x)


@refused("callback uses a traced value")
def a_callback_closes_over_a_tensor(x):
    bw.callback(lambda: print(x), None)  # here


@refused("Variable")
def a_variable_made_inside(x):
    return bw.Variable(x)  # here


@refused("memory order")
def a_write_through_an_uncertain_reshape(x):
    y = np.outer(x, x).T + 1
    y.reshape(-1)[0] = 0  # here
    return y


@pytest.mark.parametrize(("function", "pattern", "kind"), REFUSALS)
def test_refusal(function, pattern, kind):
    source, first = inspect.getsourcelines(function)
    line = first + next(at for at, text in enumerate(source) if "# here" in text)
    f = bw.function(function)
    for _ in range(2):
        with pytest.raises(kind) as caught:
            f(X.copy())
        message = str(caught.value)
        assert message.startswith(f"{__file__}:{line}: ")
        assert re.search(pattern, message, re.DOTALL)
        assert 3 <= len(message.splitlines()) <= 10


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (np.ma.array(X), "MaskedArray"),
        (np.ones((2, 2)).view(np.matrix), "matrix"),
        (X.astype("m8[s]"), "timedelta64"),
    ],
)
def test_unsupported_arrays_are_refused_by_name_and_the_function_stays_usable(value, name):
    f = bw.function(lambda x: x * x)
    for function in (lambda: f(value), bw.function(lambda: value * value)):
        with pytest.raises(bw.TraceError, match=name):
            function()
    assert f(X).tolist() == [1, 4, 9]


def test_a_mismatch_that_nothing_reads_is_no_error():
    def f(x):
        if x[0] > 0:
            scratch = x.astype(int)
            y = scratch * 1.0
        else:
            scratch = {"x": x}
            y = scratch["x"]
        return y

    assert bw.function(f)(X).tolist() == X.tolist()
