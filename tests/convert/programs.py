# ruff: noqa
# fmt: off
"""Programs for the converter. Each takes `see`, which logs and returns a value, and an integer."""

import collections
import contextlib
import dataclasses
import functools
import types

COUNTER = 0
shadowed = "global"


@dataclasses.dataclass
class Point:
    x: int
    y: int


class Loud:
    """Logs each use of its truth, attributes and items."""

    def __init__(self, see, value):
        vars(self).update(see=see, value=value)

    def __repr__(self):
        return f"Loud({self.value})"

    def __bool__(self):
        return self.see(bool(self.value))

    def __lt__(self, other):
        return Loud(self.see, self.value < other.value)

    def __getitem__(self, key):
        return self.see(("get", key))

    def __setitem__(self, key, value):
        self.see(("set", key, value))

    def __delitem__(self, key):
        self.see(("del", key))

    def __setattr__(self, name, value):
        self.see(("setattr", name, value))


@contextlib.contextmanager
def managed(see, name, swallow=(), fail=False):
    see(("enter", name))
    try:
        yield name, name
    except swallow:
        see("swallowed")
    finally:
        see(("exit", name))
    if fail:
        raise KeyError(name)


class Base:
    def describe(self, n):
        return "base", n


class _Private(Base):
    __limit = 2

    def describe(self, n, __extra=1, *, __more=2):
        self.__seen = __local = n + __extra + __more
        self.__seen += 1

        def __inner(__x=3, *, __y=4):
            return self.__seen, __local, __x, __y

        if n > self.__limit:
            return super().describe(n), [self.__limit for _ in "a"], __class__.__name__
        return __inner(), __inner.__name__, __inner.__kwdefaults__, vars(self), dict(__key=1)


def program_operators(see, n):
    a, b = n + 7, n
    see((a + b, a - b, a * b, a**b, a << b, a >> b, a & b, a | b, a ^ b, -a, +a, ~a, -1, -0.0))
    see((a == b, a != b, a < b, a <= b, a > b, a >= b, a is None, a is not None, not a, -2**2))
    see((n in (1, 2), n not in {1, 2}, -True, -2j, __debug__))
    return a / b, a // b, a % b


def program_augmented(see, n):
    items = alias = [n]
    items += [1]
    n -= 1; n *= 3; n **= 2; n //= 2; n %= 50; n <<= 2; n >>= 1; n |= 8; n &= 29; n ^= 3; n /= 2
    loud = Loud(see, 1)
    see(loud)[see(1) : see(2), ...] += see((3,))
    see(loud).value += see(n)
    return alias, n


def program_assignment_order(see, n):
    loud = Loud(see, n)
    see(loud)[see("key")] = see(loud).name = first = see("value")
    i, loud[i], (j, *loud.rest), [] = see(1), see(2), range(n), ()
    i, j = j, i
    k: int = 3
    see(loud)[see(4)]: int
    del see(loud)[see(1)], (loud[::2], k)
    return first, i, j


def program_unpacking(see, n):
    *a, b = range(n)
    see((a, b))
    c, d = (see(i) for i in range(n))
    return c, d


def program_displays(see, n):
    rest = {"b": 1}
    return [see(1), *range(n), see(2)], (*"ab", n), {n, *[1]}, {see("a"): see(n), **rest, "b": 2}


def program_calls(see, n):
    def collect(*args, **kwargs):
        return args, kwargs

    return see(collect).__name__ if n > 9 else collect(
        see(1), function=see(2), *see([3]), **see({"f": n}), self=see(5)
    )


def program_text(see, n):
    return f"{see(n):>{see(4)}} {'é'!a} {n=} {n!s:3}{{}}" "tail", f"", f"{n:}"


def program_truth_is_taken_once(see, n):
    a, b, c = (Loud(see, n & bit) for bit in (1, 2, 4))
    if a and b or not c:
        see("then")
    if (a if b else c) or a < b < c:
        see("second")
    return a and b and c, a or b or c, not a, a < b < c


def program_chained_comparison(see, n):
    return see(0) < see(n) <= see(3) != see(n) < (m := see(4)), 0 < (1 < n < 4) < 2


def program_walrus(see, n):
    global COUNTER
    if n and (half := n // 2) > 1:
        see(half)
    see([last := i for i in range(n) if (COUNTER := i) != 1])
    while (n := n - 1) > 0:
        see(n)
    return last, COUNTER, half


def program_early_returns(see, n):
    if n == 0:
        return
    see("a")
    if n > 1:
        if n == 2:
            return "two"
        see("b")
    else:
        see("c")
    if n != 3:
        see("d")
    else:
        raise ValueError(n)
    if n == 4:
        return 4
    elif n == 5:
        return 5
    see("end")


def program_loops(see, n):
    for i in range(n):
        j = 0
        while j < i:
            j += 1
            if j == 2:
                continue
            if j == 3:
                break
            see((i, j))
        else:
            if i == 1:
                continue
            see("no break")
        if i == 4:
            return "four"
        if i == 3 and n == 4:
            break
    else:
        see("finished")
    return i


def program_break_in_else(see, n):
    while True:
        for (a, b), *c in [("ab", 1)] * n:
            if n > 3:
                break
        else:
            break
        n -= 1
    return n, a, b, c


def program_unbound(see, n):
    if n:
        x = 1
    if n == 1:
        del x
    if n == 2:
        return missing
    if n == 3:
        return shadowed
    shadowed: int
    return x


def program_globals(see, n):
    global temporary, json, helper
    temporary = n
    import json.decoder

    def helper():
        return temporary

    see((helper(), helper.__qualname__, json.__name__))
    del temporary, json, helper
    return temporary


def program_closures(see, n):
    total = 0

    def add(k):
        nonlocal total
        if k:
            total += k
        return (total := total + 1)

    def forget():
        nonlocal total
        del total
        return total

    for i in range(n):
        see(add(i))
    if n == 3:
        forget()
    if n > 1:
        return types.SimpleNamespace(read=lambda: total).read()
    return [f() for f in [lambda: i for i in range(3)] + [lambda i=i: i for i in range(3)]]


def program_read_after_return(see, n):
    def make(a, b, c, d):
        try:
            if n:
                return lambda: a, (b + i for i in range(2))
        finally:
            see(c)

    read, items = make(1, 2, 3, 4)
    return read(), list(items)


def program_cancelled_return(see, n):
    def by_break(kept):
        while True:
            try:
                return 1
            finally:
                break
        return kept

    def by_error(kept):
        try:
            with managed(see, "m", fail=True):
                return 1
        except KeyError:
            return kept

    return by_break(n), by_error(n)


def program_exceptions(see, n):
    try:
        try:
            if n == 0:
                raise KeyError
            if n == 1:
                raise ValueError("one") from OSError
            if n == 2:
                return 1 // 0
            if n == 3:
                return "three"
        except see(KeyError):
            see("key")
        except (see(ValueError), TypeError) as error:
            see((error.args, error.__cause__))
            if n:
                raise
        except:
            raise IndexError from None
        else:
            see("else")
        finally:
            see("finally")
    except ValueError as error:
        see(error.args)
    return error


def program_finally_overrides(see, n):
    for i in range(3):
        try:
            if n == i:
                raise ValueError
            if n == 4:
                return "body"
        finally:
            if n == 0:
                continue
            if n in (1, 4):
                return "finally"
    return "end"


def program_with(see, n):
    for i in range(2):
        with managed(see, "a", KeyError) as (x, y), managed(see, x + "b"):
            if n == 0:
                raise KeyError
            if n == 1:
                break
            if n == 2:
                return y
            if n == 3:
                raise ValueError
        see("after")


def program_assert(see, n):
    AssertionError = None
    assert n
    assert n > 1 and n != 3, see(f"bad {n}")
    return n


def program_comprehensions(see, n):
    x = [1, 2, 3]
    see([x for x in x if x != n if see(x)])
    see({see(k): see(v) for k, v in zip("ab", x)})
    see({(i, j) for i in range(n) for j in range(i) if j % 2})
    see([[i * j for j in range(i)] for i in range(n)])
    see(([shadowed for shadowed in "a"], shadowed))
    lazy = (see(i + n) for i in see(x))
    n = 10
    return next(lazy), x


def program_definitions(see, n):
    def tag(label):
        see(label)
        return lambda f: see((label, f.__name__)) and f

    if n:

        @tag("outer")
        @tag("inner")
        def f(a: see("a") = see(1), /, *b: int, c=see(2), **d) -> see("r"):
            "Documented."
            return a, c, n

        @tag("class")
        class C(*[Base], metaclass=see(type)):
            size = n

            def describe(self, k):
                return super().describe(k + n), C.size

    async def never():
        pass

    see((f.__qualname__, f.__doc__, f.__annotations__, C.__qualname__, never.__name__))
    return f(), C().describe(1), C.describe.__qualname__


def program_lambdas(see, n):
    a, b, c = lambda: n + 1, lambda: n - 1, lambda k: lambda: (k, n)
    if 0:
        dead = lambda: n
    return a(), b(), c(2)(), a.__qualname__, (lambda: (yield n))().send(None)


def program_wrappers(see, n):
    def twice(f):
        @functools.wraps(f)
        def wrapper(*args, **kwargs):
            return 2 * f(*args, **kwargs)

        return wrapper

    @twice
    def factorial(k):
        return k * factorial(k - 1) if k else 1

    return factorial(k=n)


def program_private_names(see, n):
    return _Private().describe(n)


def program_imports(see, n):
    if n:
        import os.path, collections.abc as abc
        from math import floor, pi as half_turn
    if n == 2:
        from math import nothing
    return os.__name__, abc.__name__, floor(half_turn)


def program_match(see, n):
    len = None
    subjects = [n, None, "ab", [], [n], (1, n, 3, 4), collections.deque([0, n, 2]), [[n], 5], 2.5]
    subjects += [{"k": n, "z": 1}, {}, Point(n, 0), Point(1, n), True]
    for subject in subjects:
        a = b = "unset"
        match see(subject):
            case True | None:
                continue
            case 0 | -1 | 2 as a:
                see("small")
            case int(a) if a > 3:
                see("large")
            case []:
                see("empty")
            case [([a] | {"k": a}), 6] | [a, 7]:
                see("never")
            case [[a] | (a, _), b]:
                see("nested")
            case [0, *a, 2] if n:
                see("star")
            case [1, *_, a, 4] | [a]:
                see("ends")
            case {"k": 1 | 2, **a}:
                see("mapping")
            case Point(a, y=0) | Point(x=1, y=a):
                if a == 5:
                    return a
            case str() | float():
                see("text")
            case b:
                see("other")
        see((a, b))
    match n:
        case _:
            return "last"


def program_generators(see, n):
    def inner():
        if n == 5:
            return "early"
        see((yield 1) or (yield 2))
        see((yield 3) if n > 2 else 0 < (yield 4) < 2)
        return "done"

    def outer():
        total = 0
        for i, j in zip(range(n), "abcdef"):
            for k in range(i):
                if k == 2:
                    break
                total += k
            if i == 1:
                continue
            if i > 8:
                raise ValueError
            total += yield j
        else:
            yield (yield from inner())
        while total > 0 and n:
            total -= 2
            with managed(see, "g", KeyError) as (name, _), managed(see, "h"):
                try:
                    yield name
                    raise (KeyError if total else ValueError)(total)
                except (ValueError if n else OSError) as error:
                    yield error.args
                finally:
                    see("finally")
        match n:
            case 1 | 2 if (yield "guard"):
                yield "small"
            case other:
                assert other != 3, (yield "message")

    def empty():
        return
        yield

    generator = outer()
    see((list(empty()), next(generator)))
    with contextlib.suppress(StopIteration):
        while True:
            see(generator.send(n % 2))


def program_odd_layout(see, n):
    text = """
not indented
"""
# a comment in the margin
    return (text
        .strip()
        .missing
        .upper()) if n else (
0)
