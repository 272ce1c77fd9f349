"""A *word* is a run-time string that is one of many known ones: a `Text` that holds its position among them.

So a loop over a long string, or over a long list of strings, can be rolled. Python applies an operation to
each of the strings while tracing, and the graph looks the answer up.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from branchwise.base.dtypes import INT64, RealArray
from branchwise.base.index_items import INTEGER
from branchwise.core import numbers, operands, samples
from branchwise.core.context import plainly
from branchwise.core.numbers import Integer, Number
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Record
from branchwise.core.structures import ATOMS, Blueprint
from branchwise.core.symbolic import ABSENT, Text, alternatives
from branchwise.trace.flow import branches
from branchwise.trace.state.tracer import Tracer

_COMPARISONS = tuple(getattr(operator, name) for name in numbers.COMPARISONS)
_READERS = (len, ord, int, float, operator.contains, operator.getitem)
_MOST_CHARACTERS = 10**7  # In all the windows of a string.
_COLLECTIONS = (tuple, list, set, frozenset)


class Vocabulary(tuple[str, ...]):
    """The strings that a word may be. Equal vocabularies are one to a join."""

    __call__ = tuple.__getitem__


def is_word(value: object) -> TypeGuard[Text]:
    return type(value) is Text and type(value.function) is Vocabulary


def strings_of(word: Text) -> Vocabulary:
    assert type(word.function) is Vocabulary
    return word.function


def are_wanted(trace: Tracer, count: int) -> bool:
    """Whether to read so many strings as words. If that leads to a refusal, the next attempt does not."""
    hints = trace.hints
    return not hints.unroll_up_to and (count > samples.LONG or bool(hints.long_loops))


def encoded(trace: Tracer, strings: Sequence[str]) -> tuple[Record, RealArray]:
    """Return the schema of a word that may be any of these, and the position of each in its vocabulary."""
    trace.rolled = True
    positions = {string: at for at, string in enumerate(dict.fromkeys(strings))}
    blueprint = Blueprint("text", Text, extra=(Vocabulary(positions), 1))
    return Record(blueprint, (Scalar(INT64, True),)), np.array(list(map(positions.get, strings)), INT64)


def gathered(trace: Tracer, value: object) -> object:
    """Return a choice of several known strings as a word, or a loop would trace each that it leads to."""
    strings = Vocabulary(each for each in alternatives(value) if type(each) is str)
    if len(strings) < 2:
        return value
    trace.rolled = True
    return branches.split(
        trace, value, lambda each: Text(strings, (strings.index(each),)) if type(each) is str else each
    )


def item_of(trace: Tracer, table: Sequence[Any] | RealArray, position: object) -> Any:
    """Return a number of a known table, at a position that is in range."""
    array = np.asarray(table)
    inputs = trace.constant(array, array.dtype), numbers.value_of(trace, position)
    return numbers.number(trace.emit("index", inputs, (INTEGER,)))


def number_of(trace: Tracer, string: str | Text) -> Integer:
    """Return an integer that equal strings share throughout the trace."""
    known = trace.string_numbers
    if isinstance(string, str):
        return known.setdefault(string, len(known))
    table = [known.setdefault(each, len(known)) for each in strings_of(string)]
    number: Integer = item_of(trace, table, string.parts[0])
    return number


def only_reads(function: object) -> bool:
    """Whether a compiled function is one that `apply` may call for each string."""
    return any(function is each for each in _READERS) or type(getattr(function, "__self__", None)) is str


def apply(trace: Tracer, function: Callable[..., object], *values: Any) -> Any:
    """Return `function(*values)`, or `ABSENT` unless a word is among them and a table can give that."""
    places = [at for at, value in enumerate(values) if is_word(value)]
    if len(places) == len(values) == 2 and function in _COMPARISONS:
        return _compared(trace, function, *values)
    if len(places) != 1:
        return ABSENT
    before, word, after = values[: places[0]], values[places[0]], values[places[0] + 1 :]
    before, after = (tuple(map(trace.outside.contents, others)) for others in (before, after))
    if not all(map(_is_plain, (*before, *after))):
        return ABSENT
    try:
        answers: tuple[Any, ...] = tuple(function(*before, string, *after) for string in strings_of(word))
    except (TypeError, ValueError, LookupError):  # A run may never come here with that string.
        return ABSENT
    kinds = set(map(type, answers))
    if kinds == {str}:
        return Text(Vocabulary(answers), word.parts)
    if len(kinds) > 1 or not kinds <= {bool, int, float} or not all(map(_fits, answers)):
        return ABSENT
    return item_of(trace, answers, word.parts[0])


def _is_plain(value: Any) -> bool:
    if type(value) is slice:
        value = value.start, value.stop, value.step
    return type(value) in ATOMS or (type(value) in _COLLECTIONS and ATOMS.issuperset(map(type, value)))


def _fits(number: object) -> bool:
    return type(number) is not int or number in numbers.INT64_RANGE


def _compared(trace: Tracer, function: Callable[..., object], left: Text, right: Text) -> object:
    ranks = {string: at for at, string in enumerate(sorted({*strings_of(left), *strings_of(right)}))}
    return function(*(apply(trace, ranks.__getitem__, word) for word in (left, right)))


def position_among(trace: Tracer, word: Text, keys: Sequence[object]) -> Integer:
    """Return which of a dict's keys a word is, or -1."""
    positions = dict(zip(keys, itertools.count()))
    position: Integer = apply(trace, lambda string: positions.get(string, -1), word)
    return position


def character(trace: Tracer, string: str | Text, index: Integer) -> Any:
    """Return `string[index]`, of a word or of a known string."""
    if type(string) is str and type(index) is not Number:
        return plainly(operator.getitem, string, index)
    strings = (string,) if isinstance(string, str) else strings_of(string)
    start: Integer = 0
    size = len(string) if isinstance(string, str) else apply(trace, len, string)
    operands.check((index < size) & (index >= -size), IndexError, "string index out of range")
    if type(string) is Text:
        start = item_of(trace, [0, *itertools.accumulate(map(len, strings))], string.parts[0])
    if strings not in trace.substrings:
        trace.substrings[strings] = encoded(trace, "".join(strings) or " ")
    schema, positions = trace.substrings[strings]
    is_whole = type(string) is str  # Then a negative index counts from the table's own end.
    position = item_of(trace, positions, index if is_whole else start + index + size * (index < 0))
    return Text(schema.blueprint.extra[0], (position,))


def window(trace: Tracer, string: str, key: slice) -> Any:
    """Return `string[start : start + width]` for a run-time start and a known width, or else `ABSENT`."""
    if type(key.start) is not Number or type(key.stop) is not Number or key.step is not None:
        return ABSENT
    width = _distance(trace, key.start, key.stop)
    if width is None or not 0 <= width * len(string) <= _MOST_CHARACTERS:
        return ABSENT
    reach = len(string) + width  # Further out, all windows are empty.
    if (string, width) not in trace.substrings:
        starts = (*range(reach + 1), *range(-reach, 0))
        trace.substrings[string, width] = encoded(trace, [string[at : at + width] for at in starts])
    schema, positions = trace.substrings[string, width]
    start = trace.emit("minimum", (key.start.value, trace.constant(reach)))
    start = trace.emit("maximum", (start, trace.constant(-reach)))
    return Text(schema.blueprint.extra[0], (item_of(trace, positions, numbers.integer(start)),))


def _distance(trace: Tracer, start: Number, stop: Number) -> int | None:
    """Return `stop - start`, if a loop has computed `stop` by adding that constant."""
    log = trace.loop_log
    if id(stop.value) not in log.positions:
        return None
    _, op, inputs, _ = log.operations[log.positions[id(stop.value)]]
    is_sum = op == "py_add" and inputs[0] is start.value and inputs[1].is_constant
    return int(inputs[1].constant()) if is_sum else None
