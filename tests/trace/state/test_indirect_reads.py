"""State that only compiled code reads, on the function's behalf, does not go stale."""

import dataclasses
import functools
import math
import threading
import types

import numpy as np
import pytest
from oracle import assert_matches

CALL = (np.array([1.0, -2.0, 3.0]),)
CASES = []
case = CASES.append


@case
def a_cleared_cache():
    k = [2]

    @functools.lru_cache
    def g(n):
        return np.arange(n) * k[0]

    def f(x):
        return x + g(3)

    def ch():
        k[0] = 5
        g.cache_clear()

    return (f, [CALL, CALL, ch, CALL])


@case
def a_new_class():

    class C:
        def m(self, x):
            return x

    class D:
        def m(self, x):
            return -x

    c = C()

    def f(x):
        return c.m(x)

    return (f, [CALL, lambda: setattr(c, "__class__", D), CALL, lambda: setattr(c, "m", abs), CALL])


@case
def a_partials_keywords():
    p = functools.partial(lambda x, k: x * k, k=2)

    def f(x):
        return p(x)

    return (f, [CALL, lambda: p.keywords.update(k=3), CALL])


@case
def a_keyword_default():

    def g(x, *, k=2):
        return x * k

    return (lambda x: g(x), [CALL, lambda: g.__kwdefaults__.update(k=3), CALL])


@case
def a_shown_namespace():
    a = types.SimpleNamespace(lr=1.0)
    return (lambda x: (x, str(a), f"{a}"), [CALL, lambda: setattr(a, "lr", 3.0), CALL])


@case
def a_shown_dataclass():

    @dataclasses.dataclass
    class C:
        lr: float = 1.0

    a = C()
    return (lambda x: (x, repr(a)[-8:]), [CALL, lambda: setattr(a, "lr", 3.0), CALL])


@case
def equality_in_a_list():

    @dataclasses.dataclass
    class C:
        lr: float = 1.0

    a, b = (C(), [C()])
    return (lambda x: x * (a in b) * b.count(a), [CALL, lambda: setattr(a, "lr", 3.0), CALL])


@case
def objects_that_add():

    class C:
        def __init__(self, v):
            self.v = v

        def __radd__(self, o):
            return self.v + o

        def __float__(self):
            return float(self.v)

        def __index__(self):
            return self.v

    cs = [C(1), C(2)]
    return (lambda x: x * sum(cs), [CALL, lambda: setattr(cs[0], "v", 3), CALL])


@case
def an_object_as_a_float():

    class C:
        v = 1

        def __float__(self):
            return float(self.v)

    c = C()
    return (lambda x: x * math.exp(c), [CALL, lambda: setattr(c, "v", 3), CALL])


@case
def an_object_as_an_index():

    class C:
        v = 1

        def __index__(self):
            return self.v

    c = C()
    return (lambda x: (x[c], [1, 2, 3][c]), [CALL, lambda: setattr(c, "v", 2), CALL])


@case
def a_format_field():
    c = types.SimpleNamespace(v=1)
    return (lambda x: f"{c.v}", [CALL, lambda: setattr(c, "v", 2), CALL])


@case
def a_mapping_proxy():
    d = {"a": 1}
    p = types.MappingProxyType(d)
    return (lambda x: x * p["a"], [CALL, lambda: d.update(a=2), CALL])


@case
def a_dict_view():
    d = {"a": 1}
    p = d.values()
    return (lambda x: x * sum(p), [CALL, lambda: d.update(a=2), CALL])


@case
def a_dict_with_attributes():

    class D(dict):
        __getattr__ = dict.__getitem__

    p = D(a=1)
    return (lambda x: x * p.a, [CALL, lambda: p.update(a=2), CALL])


@case
def a_dict_that_is_its_own_namespace():

    class D(dict):
        def __init__(self, **k):
            super().__init__(**k)
            self.__dict__ = self

    p = D(a=1)
    return (lambda x: x * p.a * p["a"], [CALL, lambda: p.update(a=2), CALL])


@case
def a_bytearray():
    b = bytearray(b"ab")
    return (lambda x: x * sum(b), [CALL, lambda: b.append(1), CALL])


@case
def an_event():
    e = threading.Event()

    def f(x):
        return x * e.is_set()

    return (f, [CALL, e.set, CALL])


@case
def one_list_passed_twice():

    def f(a, b):
        return a is b

    items = []
    return (f, [([], []), (items, items)])


@case
def a_frozen_record_as_a_key():
    @dataclasses.dataclass(frozen=True)
    class Config:
        shape: tuple

    holder = types.SimpleNamespace(config=Config((2, 3)))

    def f(x):
        return x * (hash(holder.config) % 7)

    return f, [CALL, lambda: setattr(holder, "config", Config((4,))), CALL]


@pytest.mark.parametrize("build", CASES)
def test_the_next_call_sees_the_change(build):
    assert_matches(build)
