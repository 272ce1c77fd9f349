"""Python's built-in functions on traced values, iterators aside."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import COMPLEX128, FLOAT64
from branchwise.core import context, numbers, operands
from branchwise.core.arguments import call_flat
from branchwise.core.context import plainly
from branchwise.core.numbers import Boolean, Number
from branchwise.core.registry import Handler, handler_for
from branchwise.core.symbolic import ABSENT, Member, Symbolic, any_instance, needs_value
from branchwise.core.tensor import Numeric, Tensor
from branchwise.polyfills import arithmetic
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter import assignment, attributes, instances, opaque, operators, subscripts
from branchwise.trace.objects import (
    constness,
    iterators,
    lookups,
    sequences,
    special_methods,
    text,
)
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer

handler_for(len)(operators.length)
handler_for(operator.truth)(lambda trace, value, /: numbers.boolean(trace.truth(value)))
handler_for(operator.call)(lambda trace, function, /, *args, **kwargs: trace.call(function, args, kwargs))
handler_for(operator.not_)(operators.not_)
handler_for(operator.getitem)(subscripts.get_item)
handler_for(operator.setitem)(subscripts.set_item)
handler_for(operator.contains)(operators.contains)
handler_for(operator.index)(lambda trace, value, /: sequences.as_index(value))
handler_for(hasattr)(attributes.has_attribute)
handler_for(setattr)(assignment.set_attribute)
handler_for(delattr)(lambda trace, instance, name, /: trace.set_attribute(instance, name, ABSENT))
handler_for(abs)(lambda trace, value, /: operators.unary(trace, "abs", value))
handler_for(object.__new__)(lambda trace, kind, /: context.own(trace, plainly(object.__new__, kind)))


def _register_operators() -> None:
    def named(handler: Callable[..., object], name: str) -> Handler:
        return lambda trace, /, *args: handler(trace, name, *args)

    for name in "add sub mul truediv floordiv mod pow matmul lshift rshift and_ or_ xor".split():
        handler_for(getattr(operator, name))(named(operators.binary, name))
        handler_for(getattr(operator, f"i{name.rstrip('_')}"))(named(operators.in_place, name))
    for name in "eq ne lt le gt ge is_ is_not".split():
        handler_for(getattr(operator, name))(named(operators.compare, name))
    for name in ("neg", "pos", "invert", "abs"):
        handler_for(getattr(operator, name))(named(operators.unary, name))


_register_operators()


def is_traced_scalar(value: object) -> TypeGuard[Numeric]:
    return type(value) in (Number, Tensor)


def scalar_value(trace: Tracer, value: Numeric, convert: Callable[[Any], object] = math.fabs) -> Value:
    """Return the graph's scalar for what `int()` or `float()` is given."""
    if value.dtype.kind == "c":
        if type(value) is Number or value.is_array:
            plainly(convert, iterators.example_of(value))  # Raises.
        return trace.cast(value.value, FLOAT64)
    if type(value) is Number or not value.ndim:
        return value.value
    small_shape = [min(size, 2) if size >= 0 else 1 for size in value.dims]
    plainly(float, np.zeros(small_shape))
    operands.check(value.size == 1, TypeError, "only length-1 arrays can be converted to Python scalars")
    return trace.emit("reshape", (value.value,))


def _conversion(builtin: type, method: str, convert: Callable[[Tracer, Value], Value]) -> None:
    @handler_for(builtin)
    def handler(trace: Tracer, /, *args: object, **kwargs: object) -> object:
        def run(value: object) -> object:
            value = value.as_number(method) if type(value) is Foreign else operands.lift(value)
            if is_traced_scalar(value):
                return numbers.number(convert(trace, scalar_value(trace, value, builtin)))
            if found := lookups.python_method(trace, value, method):
                return trace.call(found, (), {})
            return opaque.call(trace, builtin, (value,), {})

        if len(args) != 1 or kwargs:
            return opaque.call(trace, builtin, args, kwargs)
        # A complex number of Python's raises, where one of NumPy's warns.
        is_complex = retyped.is_retyped(args[0]) and args[0].dtype.kind == "c"
        return branches.split(trace, retyped.revealed(trace, args[0]) if is_complex else args[0], run)


_conversion(int, "__int__", lambda trace, value: trace.emit("py_int", (value,)))
_conversion(float, "__float__", lambda trace, value: trace.cast(value, FLOAT64))


def _as_part(trace: Tracer, value: object) -> object:
    """Return an argument of `complex` as a Python number, if it is a scalar of NumPy's or converts itself."""
    value = value.as_number("__complex__") if type(value) is Foreign else operands.lift(value)
    if isinstance(value, (np.number, np.bool_)):
        return value.item()
    if type(value) is not Tensor:
        methods = (lookups.python_method(trace, value, name) for name in ("__complex__", "__float__"))
        method = next(filter(None, methods), None)
        return _as_part(trace, trace.call(method, (), {})) if method else value
    if value.dtype.kind != "c":
        return numbers.number(trace.cast(scalar_value(trace, value), FLOAT64))
    if value.ndim:
        plainly(complex, iterators.example_of(value))
        operands.check(value.size == 1, TypeError, "only length-1 arrays can be converted to Python scalars")
    return numbers.number(trace.cast(value.reshape(()).value, COMPLEX128))


@handler_for(complex)
def _complex(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    def run(*options: object) -> object:
        given = [_as_part(trace, option) for option in options]
        positional, named = given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))
        if Number not in map(type, given) or not all(map(numbers.is_number, given)):
            return opaque.call(trace, complex, tuple(positional), named)
        plainly(complex, *[0] * len(args), **dict.fromkeys(kwargs, 0))  # Checks the call.
        named |= zip(("real", "imag"), positional, strict=False)
        return _combined(named.get("real", 0.0), named.get("imag"))

    return branches.split_all(trace, (*args, *kwargs.values()), run)


def _combined(first: object, second: object) -> object:
    """Return `first + second * 1j`, with no term for a part that is missing: zeros keep their signs."""
    real, imag = numbers.parts(first)
    if second is not None:
        other_real, other_imag = numbers.parts(second)
        real = real - other_imag if numbers.type_of(second) is complex else real
        imag = imag + other_real if numbers.type_of(first) is complex else other_real
    return numbers.from_parts(real, imag)


@handler_for(bool)
def _bool(trace: Tracer, value: object = False, /) -> Boolean:
    return numbers.boolean(trace.truth(value))


@handler_for(round)
def _round(trace: Tracer, number: object, ndigits: object = None) -> object:
    def run(value: object) -> object:
        if not is_traced_scalar(value):
            return opaque.call(trace, round, (value, ndigits), {})
        plainly(round, iterators.example_of(value))
        if ndigits is None:
            rounded = trace.emit("rint", (value.value,)) if value.dtype.kind == "f" else value.value
            return numbers.number(trace.emit("py_int", (rounded,)))
        if type(value) is Tensor:
            return trace.call(np.round, (value, ndigits), {})
        if value.type is not float and type(ndigits) is int and ndigits >= 0:
            return value if value.type is int else value + 0
        if type(ndigits) is int and 0 <= ndigits <= arithmetic.MAX_DIGITS:
            return trace.call(arithmetic.round_to, (value, ndigits), {})
        raise needs_value("this number", "`round` with these digits (use `float(np.round(x, digits))`)")

    return branches.split(trace, number if ndigits is None else retyped.revealed(trace, number), run)


@handler_for(divmod)
def _divmod(trace: Tracer, left: object, right: object, /) -> object:
    if constness.is_fixed(trace, (left, right)):
        return opaque.call(trace, divmod, (left, right), {})
    return trace.binary("floordiv", left, right), trace.binary("mod", left, right)


@handler_for(pow)
def _pow(trace: Tracer, base: object, exp: Any, mod: object = None) -> object:
    values = (base, exp, mod)
    if mod is None:
        return trace.binary("pow", base, exp)
    if constness.is_fixed(trace, values) or any(numbers.type_of(value) is not int for value in values):
        return opaque.call(trace, pow, values, {})
    message = "`pow` with a modulus does not support a negative exponent. Use a positive one."
    operands.require(exp >= 0, message)
    return trace.call(arithmetic.modular_power, values, {})


@handler_for(isinstance)
def _isinstance(trace: Tracer, value: object, kinds: Any, /) -> object:
    def test(option: object) -> object:
        def tells_apart(array: object) -> object:
            return plainly(isinstance, array, kinds) and not isinstance(np.asarray(array), kinds)

        trace.outside.refuse_for_subclass(option, tells_apart, "`isinstance`")
        special_methods.require_pure_check(trace, kinds, "__instancecheck__", iterators.example_of(option))
        return (type(option) is Tensor and _names_tensor(kinds)) or plainly(
            isinstance, iterators.example_of(option), kinds
        )

    return branches.split_choice(trace, retyped.revealed(trace, value), lambda each: test(any_instance(each)))


@handler_for(issubclass)
def _issubclass(trace: Tracer, kind: object, kinds: object, /) -> object:
    if isinstance(kind, type):
        special_methods.require_pure_check(trace, kinds, "__subclasscheck__", kind)
    return opaque.call(trace, issubclass, (kind, kinds), {})


def _names_tensor(kinds: object) -> bool:
    members = kinds if isinstance(kinds, tuple) else getattr(kinds, "__args__", None)
    return any(map(_names_tensor, members)) if members is not None else kinds is Tensor


@handler_for(type)
def _type(trace: Tracer, *args: object, **kwargs: object) -> object:
    if len(args) != 1:
        return opaque.call(trace, type, args, kwargs)

    def type_of(value: object) -> type:
        trace.outside.refuse_for_subclass(value, lambda _: True, "`type`")
        return type(iterators.example_of(any_instance(value)))

    return branches.split_choice(trace, retyped.revealed(trace, args[0]), type_of)


@handler_for(super)
def _super(trace: Tracer, /, *args: Any) -> object:
    if len(args) != 2 or type(args[1]) is not Member:
        return instances.instantiate(trace, super, args, {})
    proxy = context.own(trace, plainly(super, args[0], any_instance(args[1])))
    trace.members_behind[id(proxy)] = args[1]
    return proxy


@handler_for(callable)
def _callable(trace: Tracer, value: object, /) -> object:
    return branches.split(trace, value, lambda option: callable(iterators.example_of(option)))


@handler_for(getattr)
def _getattr(trace: Tracer, instance: object, name: object, default: object = ABSENT, /) -> object:
    def get(fixed: Any) -> object:
        if isinstance(fixed, Symbolic):
            raise needs_value("this name", "`getattr`")
        if default is ABSENT:
            return trace.get_attribute(instance, fixed)
        return attributes.attribute_or(trace, instance, fixed, lambda value: value, lambda: default)

    return branches.split(trace, name, get)


@handler_for(vars)
def _vars(trace: Tracer, *args: object) -> object:
    if len(args) != 1:
        return opaque.call(trace, locals, (), {})
    if type(args[0]) in (Tensor, Number):
        return plainly(vars, iterators.example_of(args[0]))
    return trace.get_attribute(args[0], "__dict__")


@handler_for(id)
def _id(trace: Tracer, value: object, /) -> int:
    if isinstance(value, Symbolic) or (trace.life_of(value) and id(value) in trace.outside.origins):
        raise needs_value("this object's address", "`id`")
    return id(value)


@handler_for(print)
def _print(trace: Tracer, /, *args: object, **kwargs: object) -> None:
    trace.call_later(functools.partial(print_now, tuple(kwargs)), (*args, *kwargs.values()), why="`print`")


def print_now(keywords: tuple[str, ...], *values: object) -> None:
    call_flat(print, keywords, values)


@handler_for(sys.exit)
def _exit(trace: Tracer, *args: object) -> None:
    raise SystemExit(*args)


@handler_for(functools.update_wrapper)
def _update_wrapper(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    return plainly(functools.update_wrapper, *args, **kwargs)


@handler_for(str)
def _str(trace: Tracer, *args: object, **kwargs: object) -> object:
    if len(args) != 1 or kwargs:
        return opaque.call(trace, str, args, kwargs)
    return text.convert(trace, str, args[0])


@handler_for(repr)
def _repr(trace: Tracer, value: object, /) -> object:
    return text.convert(trace, repr, value)
