"""The built-in functions that make or consume iterators."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from branchwise.core import flags, numbers, operands, places, sites
from branchwise.core.context import Flag, plainly
from branchwise.core.numbers import Integer, Number
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import ABSENT, UNDECIDED, Choice, Exit, Symbolic, Thunk
from branchwise.core.tensor import Tensor
from branchwise.polyfills import iterables
from branchwise.polyfills.sets import FrozenSet
from branchwise.polyfills.stores import Stored, View
from branchwise.trace.flow import branches, loops
from branchwise.trace.handlers import progress_bars
from branchwise.trace.interpreter import opaque, operators
from branchwise.trace.objects import (
    constness,
    constructors,
    cursors,
    host_calls,
    iterators,
    lookups,
    mappings,
    polyfilled,
    pulling,
    sequences,
)
from branchwise.trace.objects.host_calls import END
from branchwise.trace.objects.iterators import Indexed, Range, Stream
from branchwise.trace.state import purity
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Body, LoopOptions, Tracer


@handler_for(range)
def _range(trace: Tracer, *bounds: object) -> range | Range:
    values = [_one_index(trace, bound) for bound in bounds]
    if Number not in map(type, values) or not 1 <= len(values) <= 3:
        return plainly(range, *(1 if type(value) is Number else value for value in values))
    return Range(*([0, *values, 1] if len(values) == 1 else [*values, 1][:3]))


def _one_index(trace: Tracer, value: object) -> Any:
    return sequences.as_index(operators.as_integer(trace, value))


@handler_for(itertools.count)
def _count(trace: Tracer, start: object = 0, step: Any = 1) -> object:
    if not all(numbers.is_number(bound) and numbers.type_of(bound) is int for bound in (start, step)):
        return opaque.call(trace, itertools.count, (start, step), {})
    return _over(trace, Indexed(lambda: loops.ENDLESS, lambda position: start + step * position))


def _over(trace: Tracer, indexed: Indexed) -> Stream:
    if iterators.must_pull(trace, trace.site):  # It is used more than once.
        return cursors.over(trace, indexed)
    return Stream(trace, indexed.pull, indexed=indexed)


def _all_indexed(trace: Tracer, iterables: Sequence[object]) -> list[Indexed] | None:
    sources = [pulling.source_of(trace, iterable) for iterable in iterables]
    found = [indexed for source in sources if (indexed := pulling.as_indexed(trace, source))]
    if len(found) < len(sources) or not found:
        return None
    for source in sources:
        if type(source) is Stream:
            source.take(trace)
    checks = [polyfilled.resize_check(trace, iterable) for iterable in iterables]
    return list(map(_checked, found, checks))


def _checked(indexed: Indexed, check: Thunk | None) -> Indexed:
    if check is None:
        return indexed

    def length() -> Integer:
        check()
        return indexed.length()

    return dataclasses.replace(indexed, length=length)


def _by_position(trace: Tracer, iterable: object) -> object:
    """Return a dict, its view or a choice as something that can be indexed, and so can go with a tensor."""
    if type(iterable) is Choice:
        return constructors.make_tuple(trace, iterable)
    cursor = mappings.cursor_over(trace, iterable)
    if cursor is None:
        return iterable
    pairs = tuple(cursor.pairs)

    def length() -> Integer:
        cursor.check()
        return sequences.length(trace, pairs)

    return _over(trace, Indexed(length, lambda at: cursor.item(sequences.get_item(trace, pairs, at))))


def _is_choice_of_iterators(value: object) -> bool:
    return type(value) is Choice and any(hasattr(type(option), "__next__") for _, option in value.options)


@handler_for(zip)
def _zip(trace: Tracer, *iterables: object, strict: bool = False) -> object:
    if any(map(_is_choice_of_iterators, iterables)):
        return branches.split_all(trace, iterables, functools.partial(_zip, trace, strict=strict))
    iterables = tuple(_by_position(trace, iterable) for iterable in iterables)
    parts = _all_indexed(trace, iterables)
    if parts is None:
        return Stream(
            trace, lambda: plainly(zip, *(pulling.pull(trace, it) for it in iterables), strict=strict)
        )

    def length() -> Integer:
        sizes = [part.length() for part in parts]
        shortest = sizes[0]
        for position, size in enumerate(sizes[1:], start=2):
            if strict:
                earlier = "argument 1" if position == 2 else f"arguments 1-{position - 1}"
                operands.check(
                    size >= shortest, ValueError, f"zip() argument {position} is shorter than {earlier}"
                )
                operands.check(
                    size <= shortest, ValueError, f"zip() argument {position} is longer than {earlier}"
                )
            elif Number in (type(size), type(shortest)):
                shortest = numbers.integer(
                    trace.emit("minimum", [numbers.value_of(trace, n) for n in (size, shortest)])
                )
            else:
                shortest = min(size, shortest)
        return shortest

    prefers_rolling = all(part.prefers_rolling for part in parts)
    return _over(trace, Indexed(length, lambda at: tuple(part.item(at) for part in parts), prefers_rolling))


@handler_for(enumerate)
def _enumerate(trace: Tracer, iterable: object, start: object = 0) -> Stream:
    start = _one_index(trace, start)
    if type(iterable) not in (list, tuple) and (parts := _all_indexed(trace, [iterable])):
        (part,) = parts
        item = functools.partial(iterators.range_item, trace, slice(start, None, 1))
        return _over(trace, dataclasses.replace(part, item=lambda at: (item(at), part.item(at))))

    def push(body: Body, options: LoopOptions) -> Exit:
        counter = places.scratch(trace, "the count of `enumerate`", start)

        def visit(item: object) -> Exit:
            count = counter.get()
            trace.journal.write(counter, count + 1)
            return body((count, item))

        return trace.iterate(iterable, visit, options._replace(variables=[*options.variables, counter]))

    def pull() -> Iterator[object]:
        return ((start + count, item) for count, item in enumerate(pulling.pull(trace, iterable)))

    return Stream(trace, pull, push)


@handler_for(reversed)
def _reversed(trace: Tracer, sequence: object, /) -> object:
    if method := lookups.python_method(trace, sequence, "__reversed__"):
        return trace.call(method, (), {})
    indexed = None
    if type(sequence) not in (Stream, Foreign):
        if isinstance(sequence, FrozenSet):
            plainly(reversed, sequence.example())
        indexed = pulling.as_indexed(trace, pulling.source_of(trace, _by_position(trace, sequence)))
    if indexed is None:
        return opaque.call(trace, reversed, (sequence,), {})
    size = indexed.length()
    life, start = trace.life_of(trace.outside.canonical(sequence)), trace.tick()
    is_stored, check = isinstance(sequence, (Stored, View)), polyfilled.resize_check(trace, sequence)

    def item(position: Integer) -> object:
        if check is not None:
            check()
        index = size - 1 - position
        if is_stored or (life is not None and life.last_write > start):
            message = "a list got too short during a loop over its `reversed`. Loop over a copy."
            operands.require(index < indexed.length(), message)
        return indexed.item(index)

    return _over(trace, Indexed(lambda: size, item, prefers_rolling=indexed.prefers_rolling))


@handler_for(map)
def mapped(trace: Tracer, function: object, first: object, /, *others: object) -> Stream:
    source = _zip(trace, first, *others) if others else first

    site = trace.site

    def apply(item: Any) -> object:
        if isinstance(function, type):  # It may make a container.
            trace.site = site
            return polyfilled.call_factory(trace, function, *(item if others else (item,)))
        return trace.call(function, item if others else (item,), {})

    def push(body: Body, options: LoopOptions) -> Exit:
        return trace.iterate(source, lambda item: body(apply(item)), options._replace(unrolls_short=True))

    return Stream(trace, lambda: map(apply, pulling.pull(trace, source)), push)


@handler_for(filter)
def _filter(trace: Tracer, function: object, iterable: object, /) -> Stream:
    def passes(item: object) -> Flag:
        return trace.truth(item if function is None else trace.call(function, (item,), {}))

    def push(body: Body, options: LoopOptions) -> Exit:
        def visit(item: object) -> Exit:
            return branches.cond_exit(trace, passes(item), lambda: body(item), lambda: None)

        return trace.iterate(iterable, functools.partial(trace.loop_log.run_pass, visit), options)

    def pull() -> Iterator[object]:
        return (
            item
            for item in pulling.pull(trace, iterable)
            if iterators.known(passes(item), "iterating step by step")
        )

    return Stream(trace, pull, push)


@handler_for(iter)
def _iter(trace: Tracer, iterable: object, /, *sentinel: object) -> object:
    if sentinel:
        if len(sentinel) > 1 or not (isinstance(iterable, Symbolic) or callable(iterable)):
            return plainly(iter, iterable, *sentinel)  # Raises.
        return trace.call(iterables.calls_until, (iterable, *sentinel), {})
    if host_calls.is_host(iterable):
        return _over_host(trace, iterable)
    if type(iterable) is Choice:
        return branches.split(trace, iterable, functools.partial(_iter, trace))
    if isinstance(iterable, (Stored, View)):
        return cursors.over(trace, polyfilled.as_indexed(trace, iterable))
    is_indexed = type(iterable) in (Tensor, np.ndarray, list, tuple, range, Range)
    if is_indexed and not iterators.must_pull(trace, trace.site):
        indexed = pulling.as_indexed(trace, pulling.source_of(trace, iterable))
        assert indexed is not None
        return cursors.over(trace, indexed)
    return pulling.iterator_of(trace, iterable)


@handler_for(next)
def _next(trace: Tracer, iterator: object, default: object = ABSENT, /) -> object:
    if type(iterator) in UNDECIDED:
        return branches.split(trace, iterator, lambda option: _next(trace, option, default), Mode.LOOSE)
    if sites.key_of(trace.site) in trace.hints.endless and lookups.python_method(trace, iterator, "__next__"):
        iterator = trace.call(iterables.items_of, (iterator,), {})
    if type(iterator) is Stream and iterator.step is not None:
        item = iterator.step()
        if default is not ABSENT:
            item = branches.split(
                trace, item, lambda found: default if found is ABSENT else found, Mode.LOOSE
            )
    elif type(iterator) is Stream and iterator.can_push(trace):
        item = iterators.fold(trace, iterator, "the item of `next`", default, lambda _, item: (item, True))
    else:
        item = pulling.advance(trace, iterator)
        item = default if item is ABSENT else item
    return branches.require_present(trace, item, StopIteration)


def _is_long_vector(x: Tensor) -> bool:
    return x.ndim == 1 and x.dims[0] > 256 and x.dtype.kind == "f"


@handler_for(sum)
def _sum(trace: Tracer, iterable: object, /, start: object = 0) -> object:
    if type(iterable) in (list, tuple, range) and constness.is_fixed(trace, (iterable, start)):
        return opaque.call(trace, sum, (iterable, start), {})
    if type(iterable) is Tensor and _is_long_vector(iterable) and type(start) is int and start == 0:
        return start + iterable.cumsum()[-1]  # The same additions in the same order, with no loop to unroll.
    return iterators.total(trace, iterable, "the sum", "add", start)


@handler_for(functools.reduce)
def _reduce(trace: Tracer, function: object, iterable: object, initial: object = ABSENT, /) -> object:
    def step(total: object, item: object) -> tuple[object, Flag]:
        def combine(so_far: object) -> object:
            return item if so_far is ABSENT else trace.call(function, (so_far, item), {})

        return branches.split(trace, total, combine, Mode.STRICT), False

    result = iterators.fold(trace, iterable, "the value of `reduce`", initial, step)
    return branches.require_present(
        trace, result, lambda: TypeError("reduce() of empty iterable with no initial value")
    )


@handler_for(any)
def _any(trace: Tracer, iterable: object, /) -> object:
    if type(iterable) is Tensor and iterable.ndim == 1:
        return numbers.number(iterable.any().value)
    return iterators.search(trace, iterable, trace.truth)


@handler_for(all)
def _all(trace: Tracer, iterable: object, /) -> object:
    if type(iterable) is Tensor and iterable.ndim == 1:
        return numbers.number(iterable.all().value)
    has_false = iterators.search(trace, iterable, lambda item: flags.negate(trace, trace.truth(item)))
    return operators.not_(trace, has_false)


def _over_host(trace: Tracer, iterable: object) -> object:
    """Return what a loop over a host object visits."""
    if id(iterable) in trace.bars or (
        purity.is_host_resource(iterable) and hasattr(iterable, "format_meter")
    ):
        return progress_bars.stream_over(trace, iterable)
    return trace.call(iterables.host_items, (host_calls.query(trace, iter, iterable), END), {})
