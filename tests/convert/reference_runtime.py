"""The runtime of docs/internals/conversion.md with plain Python's meaning, checking what it is handed."""

import builtins
import collections.abc
import itertools
import operator
import sys
import types

from branchwise.convert import NoSource, Unsupported, convert

ABSENT, BREAK, CONTINUE = object(), object(), object()
globals, slice = builtins.globals, builtins.slice
get_attribute, set_attribute, delete_attribute = getattr, setattr, delattr
get_item, set_item, delete_item = operator.getitem, operator.setitem, operator.delitem
make_set, make_dict, truth = set, dict, bool

_SELF_MATCHING = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)
_CONVERSIONS = {None: lambda value: value, "r": repr, "s": str, "a": ascii}


def _unchanged(value):
    return value


made = exception = spread = splice = spread_mapping = iterate = wrap_manager = _unchanged
build_class = builtins.__build_class__


class Return:
    """Forgets the variables that are not kept, so that reading one later fails a test."""

    def __init__(self, value, frame):
        self.value = value
        for cell in frame:
            cell.cell_contents = ABSENT


def declare(variables, kept):
    variables()  # every variable is set
    cells = zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True)
    return [cell for name, cell in cells if name not in kept]


def stop_flag(test):
    return test()


def known(test):
    assert type(test) is bool
    return test


def result(outcome):
    return None if outcome is None else outcome.value


def proceed(outcome, rest):
    return rest() if outcome is None else outcome


def _run(block):
    return None if block is None else block()


def branch(test, then, orelse):
    return _run(then if known(test) else orelse)


def while_loop(test, body, orelse):
    while known(test()):
        outcome = body()
        if outcome is not None and outcome is not CONTINUE:
            return None if outcome is BREAK else outcome
    return _run(orelse)


def for_loop(iterable, body, orelse):
    for item in iterable:
        outcome = body(item)
        if outcome is not None and outcome is not CONTINUE:
            return None if outcome is BREAK else outcome
    return _run(orelse)


def try_except(body, handlers, orelse):
    try:
        outcome = body()
    except BaseException as error:
        for caught, handler in handlers:
            if caught is None or isinstance(error, caught()):
                return handler(error)
        raise
    return _run(orelse) if outcome is None else outcome


def try_finally(body, final):
    try:
        outcome = body()
    except BaseException:
        override = final()
        if override is None:
            raise
        return override
    return final() or outcome


def with_block(manager, body):
    with manager as value:
        return body(value)


def and_(left, right):
    return left and right()


def or_(left, right):
    return left or right()


def not_(test):
    return not known(test)


def choose(test, then, orelse):
    return then() if known(test) else orelse()


def local(value, name):
    if value is ABSENT:
        raise UnboundLocalError(
            f"cannot access local variable '{name}' where it is not associated with a value"
        )
    return value


def free(read):
    value = read()
    if value is ABSENT:
        raise NameError(
            f"cannot access free variable '{read.__code__.co_freevars[0]}' where it is not "
            "associated with a value in enclosing scope"
        )
    return value


def set_free(read, value):
    (cell,) = read.__closure__
    cell.cell_contents = value


def get_global(namespace, name):
    for each in (namespace, vars(builtins)):
        if name in each:
            return each[name]
    raise NameError(f"name '{name}' is not defined")


def set_global(namespace, name, value):
    if value is ABSENT:
        del namespace[name]
    else:
        namespace[name] = value


def binary(name, left, right):
    return getattr(operator, name)(left, right)


def in_place(name, left, right):
    return getattr(operator, "i" + name.rstrip("_"))(left, right)


def unary(name, operand):
    return getattr(operator, name)(operand)


def compare(name, left, right):
    if name in ("in", "not in"):
        return (left in right) == (name == "in")
    return binary(name, left, right)


def call(function, /, *args, **kwargs):
    if isinstance(function, types.MethodType):
        function, args = function.__func__, (function.__self__, *args)
    if isinstance(function, types.FunctionType):
        try:
            function = convert(function, sys.modules[__name__])
        except (NoSource, Unsupported):
            assert not function.__code__.co_filename.endswith("programs.py")
    return function(*args, **kwargs)


def spread_items(mapping):
    return {**mapping}.items()


def unpack(value, count, star):
    if not isinstance(value, collections.abc.Iterable) and not hasattr(value, "__getitem__"):
        raise TypeError(f"cannot unpack non-iterable {type(value).__name__} object")
    items = list(value if star is not None else itertools.islice(value, count + 1))
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - star - 1)
        return (*items[:star], items[star:end], *items[end:])
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        expected = count if star is None else f"at least {count - 1}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    return tuple(items)


def join_text(*parts):
    return "".join(parts)


def format_field(value, conversion, spec):
    return format(_CONVERSIONS[conversion](value), spec)


def comprehension(kind, first, scope):
    clauses, element = scope()

    def elements(index, iterable):
        _, bind, tests = clauses[index]
        for item in iterable:
            bind(item)
            if not all(known(test()) for test in tests):
                continue
            if index + 1 == len(clauses):
                yield element()
            else:
                yield from elements(index + 1, clauses[index + 1][0]())

    collect = {"list": list, "set": set, "dict": dict, "generator": _unchanged}[kind]
    return collect(elements(0, iter(first)))


def match_sequence(subject):
    is_text = isinstance(subject, str | bytes | bytearray)
    return isinstance(subject, collections.abc.Sequence) and not is_text


def match_mapping(subject):
    return isinstance(subject, collections.abc.Mapping)


def match_class(subject, cls, positional_count, keyword_names):
    if not isinstance(subject, cls):
        return None
    if positional_count and not hasattr(cls, "__match_args__") and issubclass(cls, _SELF_MATCHING):
        found, names = (subject,), keyword_names
    else:
        found, names = (), getattr(cls, "__match_args__", ())[:positional_count] + keyword_names
    try:
        return found + tuple(getattr(subject, name) for name in names)
    except AttributeError:
        return None
