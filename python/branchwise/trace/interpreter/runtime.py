"""What converted code calls. Each entry notes the user's line, then delegates."""

from __future__ import annotations

import builtins
import collections.abc
import operator
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from branchwise.core import context, numbers, symbolic
from branchwise.core.context import plainly
from branchwise.core.host_objects import as_raisable
from branchwise.core.numbers import Boolean, Number
from branchwise.core.schemas import Mode, Run
from branchwise.core.sites import Site
from branchwise.core.symbolic import ABSENT, BREAK, CONTINUE, Block, Choice, Exit, Mismatch, Return, Thunk
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches, coverage, loops, raising, volatile
from branchwise.trace.interpreter import (
    assignment,
    attributes,
    calls,
    class_bodies,
    comprehensions,
    names,
    operators,
    spreading,
    statements,
    subscripts,
)
from branchwise.trace.objects import (
    constructors,
    dict_methods,
    host_calls,
    iteration,
    iterators,
    list_methods,
    polyfilled,
    pulling,
    text,
)
from branchwise.trace.state.tracer import Tracer, current, running

__all__ = ["ABSENT", "BREAK", "CONTINUE", "Return"]

globals = builtins.globals
slice = builtins.slice

_PLAIN_NUMBERS = frozenset({int, float, bool})
_STRINGS = frozenset({str})
_SPECIAL = frozenset({Choice, Mismatch, symbolic.Marker})
_OPERATORS = vars(operator)
_new_tuple = tuple.__new__  # Twice as fast as a named tuple's own constructor.

_MATCH_SELF = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def here() -> Tracer:
    """Return the trace, moved to the instruction of converted code that called our caller."""
    trace = running.trace or current()
    frame = sys._getframe(2)
    trace.site = _new_tuple(Site, (frame.f_code, frame.f_lasti, trace.caller, trace.cleanup))
    trace.layout = 0
    trace.spend(1)
    return trace


def _located(function: Callable[..., object]) -> Callable[..., object]:
    def entry(*args: object) -> object:
        return function(here(), *args)

    return entry


def _making(function: Callable[..., object]) -> Callable[..., object]:
    """Like `_located`, for an expression that may make a container."""

    def entry(*args: object) -> object:
        return _made_by(function, here(), *args)

    return entry


def _made_by(function: Callable[..., object], trace: Tracer, *args: object) -> object:
    site, since = trace.site, trace.clock
    result = function(trace, *args)
    return (
        polyfilled.as_wanted(trace, result, site, since) if type(result) in polyfilled.CONTAINERS else result
    )


get_global = _located(names.get_global)
set_global = _located(names.set_global)
get_attribute = _located(attributes.get_attribute)
set_attribute = _located(assignment.set_attribute)
set_item = _located(subscripts.set_item)
in_place = _located(operators.in_place)
unary = _located(operators.unary)
not_ = _located(operators.not_)
unpack = _located(list_methods.unpack)
join_text = _located(text.join_text)
format_field = _located(text.format_field)
made = _making(context.own)
make_set = _making(lambda trace, items: constructors.make_set(trace, tuple(items)))
make_dict = _making(constructors.make_dict)
splice = _located(iteration.collect)
comprehension = _making(comprehensions.comprehension)
spread = _located(spreading.positional)
spread_mapping = _located(spreading.keywords)
spread_items = _located(dict_methods.pairs_of)
for_loop = _located(iteration.for_loop)
try_except = _located(statements.try_except)
try_finally = _located(statements.try_finally)
with_block = _located(statements.with_block)
proceed = _located(branches.proceed)
declare = _located(names.declare)


def local(value: object, name: str) -> object:
    if (type(value) is Tensor or type(value) is Number) and value.trace is running.trace is not None:
        # Assignments do not call the tracer, so a graph's picture learns its names from reads.
        key = value.latest.id, sys._getframe(1).f_code.co_filename
        running.trace.value_names.setdefault(key, name)
    elif type(value) is list and value and type(value[0]) is Run and current().life_of(value):
        for held in value[0].lists:
            current().value_names.setdefault((held.id, sys._getframe(1).f_code.co_filename), name)
    return names.local(here(), value, name) if type(value) in _SPECIAL else value


def free(thunk: Any) -> object:
    return names.free(here(), thunk.__closure__[0], thunk.__code__.co_freevars[0])


def set_free(thunk: Any, value: object) -> None:
    names.set_free(here(), thunk.__closure__[0], thunk.__code__.co_freevars[0], value)


def get_item(container: object, key: object) -> object:
    if type(key) is slice:
        return _made_by(subscripts.get_item, here(), container, key)
    return subscripts.get_item(here(), container, key)


def delete_attribute(instance: object, name: str) -> None:
    assignment.set_attribute(here(), instance, name, ABSENT)


def delete_item(container: object, key: object) -> None:
    subscripts.set_item(here(), container, key, ABSENT)


def binary(name: str, left: object, right: object) -> object:
    trace = here()
    if type(left) in _PLAIN_NUMBERS and type(right) in _PLAIN_NUMBERS:
        return trace.folding.noted(plainly(_OPERATORS[name], left, right))
    return _made_by(operators.binary, trace, name, left, right)


def compare(name: str, left: object, right: object) -> object:
    trace = here()
    kinds = _PLAIN_NUMBERS if type(left) is not str else _STRINGS
    if type(left) in kinds and type(right) in kinds and name in numbers.COMPARISONS:
        return _OPERATORS[name](left, right)
    return operators.compare(trace, name, left, right)


def call(function: object, /, *args: object, **kwargs: object) -> object:
    trace = here()
    site, since = trace.site, trace.clock
    result = (spreading.call if trace.spreads_unknown else calls.call)(trace, function, args, kwargs)
    return (
        polyfilled.as_wanted(trace, result, site, since) if type(result) in polyfilled.CONTAINERS else result
    )


def build_class(body: FunctionType, name: str, /, *bases: object, **keywords: object) -> type:
    return class_bodies.build(here(), body, name, *bases, **keywords)


def truth(value: object) -> Boolean:
    return value if type(value) is bool else numbers.boolean(operators.truth(here(), value))


def stop_flag(test: Thunk) -> object:
    return volatile.stop_flag(here(), test)


def branch(test: object, then: Block | None, orelse: Block | None) -> object:
    return _users_cond(here(), test, then or (lambda: None), orelse or (lambda: None), "the result")


def choose(test: object, then: Thunk, orelse: Thunk) -> object:
    return _users_cond(here(), test, then, orelse, "this conditional expression")


def _users_cond(trace: Tracer, test: object, then: Thunk, orelse: Thunk, name: str) -> object:
    flag = operators.truth(trace, test)
    if coverage.recorder is not None and not isinstance(flag, bool):
        then, orelse = coverage.recorder.marked(trace, then, orelse)
    return branches.cond(trace, flag, then, orelse, name=name)


def and_(left: object, right: Thunk) -> object:
    trace = here()
    return branches.cond(trace, operators.truth(trace, left), right, lambda: _known(left, False), Mode.LOOSE)


def or_(left: object, right: Thunk) -> object:
    trace = here()
    return branches.cond(trace, operators.truth(trace, left), lambda: _known(left, True), right, Mode.LOOSE)


def _known(value: object, outcome: bool) -> object:
    """Return what a value must be, given its truth."""
    if type(value) is numbers.Number and value.type is bool:
        return outcome
    if type(value) is Choice and outcome:
        options = [(flag, option) for flag, option in value.options if option is not None]
        return Choice(options) if len(options) > 1 else options[0][1]
    return value


def while_loop(test: Thunk, body: Block, orelse: Block | None) -> Exit:
    trace = here()
    site = trace.site
    outcome = loops.while_loop(trace, test, body)
    trace.site = site
    return loops.finish(trace, outcome, orelse)


def result(outcome: Exit) -> object:
    """Return a function's value, given how its body ended."""
    if type(outcome) is Return:
        return outcome.value
    if outcome is None:
        return None
    if type(outcome) is not Choice:
        return names.local(here(), outcome, "return value")
    return branches.split(here(), outcome, lambda taken: None if taken is None else taken.value, Mode.STRICT)


def exception(value: object) -> object:
    trace = here()
    if type(value) in _SPECIAL:
        branches.split(trace, value, raising.reraise)
    return calls.call(trace, value, (), {}) if isinstance(value, type) else as_raisable(value)


def known(test: object) -> bool:
    return iterators.known(operators.truth(here(), test), "a generator that is advanced step by step")


def iterate(iterable: object) -> Iterator[object]:
    return pulling.pull(here(), iterable)


def wrap_manager(manager: object) -> _ConvertedManager:
    here()
    return _ConvertedManager(manager)


class _ConvertedManager:
    """Lets a generator's own `with` statement call converted `__enter__` and `__exit__` methods."""

    def __init__(self, manager: object) -> None:
        self.manager = manager

    def _call(self, name: str, *args: object) -> object:
        trace = current()
        return calls.call(trace, attributes.get_attribute(trace, self.manager, name), args, {})

    def __enter__(self) -> object:
        if isinstance(self.manager, np.errstate):
            self.outer_modes = current().float_modes.enter(self.manager)
            return None
        if host_calls.is_host(self.manager):
            return host_calls.enter(current(), self.manager)
        return self._call("__enter__")

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> Any:
        if kind is GeneratorExit:
            return False
        trace = current()
        if isinstance(self.manager, np.errstate):
            trace.float_modes.place = self.outer_modes
            return False
        if error is not None and not raising.belongs_to_program(trace, error):
            return False
        if host_calls.is_host(self.manager):
            return host_calls.leave(trace, self.manager, error)
        return self._call("__exit__", *statements.exit_arguments(trace, error))


def match_sequence(subject: object) -> object:
    def test(option: object) -> bool:
        example = iterators.example_of(option)
        return isinstance(example, collections.abc.Sequence) and not isinstance(
            example, (str, bytes, bytearray)
        )

    return branches.split(here(), subject, test)


def match_mapping(subject: object) -> object:
    return branches.split(
        here(), subject, lambda option: isinstance(iterators.example_of(option), collections.abc.Mapping)
    )


def match_class(subject: object, kind: type, positional: int, keywords: tuple[str, ...]) -> object:
    trace = here()

    def attempt(option: object) -> tuple[object, ...] | None:
        if not plainly(isinstance, iterators.example_of(option), kind):
            return None
        fields = getattr(kind, "__match_args__", ())
        itself = (option,) if positional and not fields and issubclass(kind, _MATCH_SELF) else ()
        if positional > len(fields) + len(itself):
            raise TypeError(
                f"{kind.__name__}() accepts {len(fields) + len(itself)} positional sub-patterns "
                f"({positional} given)"
            )
        try:
            return itself + tuple(
                attributes.get_attribute(trace, option, name) for name in (*fields[:positional], *keywords)
            )
        except AttributeError:
            return None

    return branches.split(trace, subject, attempt)
