"""Python's operators and truth tests, on any mix of real and traced values."""

from __future__ import annotations

import collections
import operator
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from branchwise import numpy_api
from branchwise.base.dtypes import DTYPE_CODES, FLOAT64
from branchwise.core import context, flags, numbers, operands, structures, tensor
from branchwise.core.context import Flag, plainly
from branchwise.core.host_objects import HostObject
from branchwise.core.numbers import Boolean, Number
from branchwise.core.operands import ARRAYS
from branchwise.core.schemas import Mode, is_ragged
from branchwise.core.structures import ATOMS, is_python_class
from branchwise.core.symbolic import (
    ABSENT,
    UNDECIDED,
    Choice,
    Member,
    Mismatch,
    Symbolic,
    Text,
    alternatives,
    class_of,
    flag_of,
    needs_value,
)
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn, deques, lists
from branchwise.polyfills.matrices import Matrix
from branchwise.polyfills.stores import Stored, View
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter import gaps, identity, opaque, prechecks
from branchwise.trace.objects import (
    array_protocols,
    constness,
    dict_methods,
    float_errors,
    host_calls,
    iteration,
    iterators,
    list_methods,
    lookups,
    mappings,
    mixed_lists,
    polyfilled,
    sequences,
    text,
)
from branchwise.trace.state import purity
from branchwise.trace.state.array_likes import Foreign, Strings, own_meaning
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import fixed, words

_NUMPYS = (*ARRAYS, np.generic)
_REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_NUMBERS = frozenset({Number, int, float, bool, complex})
_OF_COMPLEX = frozenset({"add", "sub", "mul", "truediv", "pow", "eq", "ne"})
_READY_FOR_NUMPY = frozenset({Tensor, *_NUMBERS, slice, type(None)})
_OPERANDS = frozenset({Tensor, *_NUMBERS, *(dtype.type for dtype in DTYPE_CODES)})

_SEARCHABLE = (list, tuple, set, frozenset, range, collections.deque)


def truth(trace: Tracer, value: object) -> Flag:
    kind = type(value)
    if type(value) is bool:
        return value
    if type(value) is Number:
        return numbers.truth(trace, value.value)
    if isinstance(value, ARRAYS):
        return _tensor_truth(trace, operands.lift(value))
    if kind in ATOMS:
        return bool(value)
    if type(value) is HostObject or (purity.has_state(value) and _has_own_truth(kind)):
        return truth(trace, host_calls.query(trace, bool, value))
    if words.is_word(value):
        return truth(trace, words.apply(trace, bool, value))
    if type(value) is Foreign:
        return _tensor_truth(trace, value.as_number("__bool__"))
    if type(value) is Member:
        methods = [
            lookups.class_attribute(trace, value.roster.kind, name) for name in ("__bool__", "__len__")
        ]
        if all(method is ABSENT for method in methods):
            return True
        return truth(trace, branches.split(trace, value, lambda one: numbers.boolean(truth(trace, one))))
    if kind in UNDECIDED:
        return truth(
            trace, branches.split_choice(trace, value, lambda option: numbers.boolean(truth(trace, option)))
        )
    if method := lookups.python_method(trace, value, "__bool__"):
        return truth(trace, trace.call(method, (), {}))
    if isinstance(value, (list, tuple, dict, iterators.Range)) or lookups.python_method(
        trace, value, "__len__"
    ):
        return truth(trace, length(trace, value))
    trace.outside.guard_items(value)
    return type(value) is iterators.Stream or bool(plainly(bool, trace.outside.contents(value)))


def _has_own_truth(kind: type) -> bool:
    return hasattr(kind, "__bool__") or hasattr(kind, "__len__")


def _tensor_truth(trace: Tracer, tensor: Tensor) -> Flag:
    if not tensor.ndim:
        return numbers.truth(trace, tensor.value)
    size = tensor.size
    message = "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()"
    operands.check(size <= 1, ValueError, message)
    if np.lib.NumpyVersion(np.__version__) < "2.2.0":
        return numbers.truth(trace, tensor.any().value)
    message = (
        "The truth value of an empty array is ambiguous. "
        "Use `array.size > 0` to check that an array is not empty."
    )
    operands.check(size > 0, ValueError, message)
    return numbers.truth(trace, trace.emit("reshape", (tensor.value,)))


def not_(trace: Tracer, value: object) -> Boolean:
    return numbers.boolean(flags.negate(trace, truth(trace, value)))


def length(trace: Tracer, value: object) -> Any:
    if type(value) is Foreign:
        return value.length()
    value = operands.lift(value)
    if type(value) in UNDECIDED:
        return branches.split(trace, value, lambda option: length(trace, option))
    if type(value) is Tensor and value.is_record:
        return len(value)
    if type(value) is Tensor and value.ndim:
        return value.shape[0]
    if type(value) is Tensor or type(value) is Number or type(value) is iterators.Stream:
        return plainly(len, iterators.example_of(value))
    if type(value) is iterators.Range:
        return value.length
    if method := lookups.python_method(trace, value, "__len__"):
        return trace.call(method, (), {})
    if isinstance(value, (list, tuple)):
        return sequences.length(trace, value)
    if isinstance(value, dict) or id(value) in trace.dict_views:
        return mappings.length(trace, trace.dict_views.get(id(value), (None, value))[1])
    if isinstance(value, (set, collections.deque)):
        return len(trace.outside.contents(value))
    return opaque.call(trace, len, (value,), {})


def _overloaded(trace: Tracer, attempts: list[tuple[object, str, object]]) -> object:
    """Try the operator methods that are written in Python."""
    for instance, name, other in attempts:
        if method := lookups.python_method(trace, instance, name):
            result = trace.call(method, (other,), {})
            if result is not NotImplemented:
                return _surely_implemented(trace, result, name)
        elif name == "__ne__" and _is_custom(instance) and _negates_equality(type(instance)):
            result = _overloaded(trace, [(instance, "__eq__", other)])
            if result is not NotImplemented:
                return not_(trace, result)
    return NotImplemented


def _negates_equality(kind: type) -> bool:
    return structures.read("class", kind, "__ne__") is object.__ne__


def _surely_implemented(trace: Tracer, result: object, name: str) -> object:
    """Refuse the runs in which an operator's method declines, if others get an answer from it."""
    declines = flag_of(result, NotImplemented)
    if isinstance(declines, bool):
        return result
    problem = f"whether `{name}` returns `NotImplemented` cannot depend on the run. Raise an error instead."
    operands.require(flags.negate(trace, declines), problem)
    flags.assume(trace, declines, False)
    return flags.narrow(trace, result)


def _is_custom(value: object) -> bool:
    return is_python_class(type(value)) and not isinstance(value, (Symbolic, *ARRAYS))


def _reflected(name: str) -> str:
    return f"__{_REFLECTED[name]}__" if name in _REFLECTED else f"__r{name.rstrip('_')}__"


def binary(trace: Tracer, name: str, left: Any, right: Any) -> object:
    kinds = type(left), type(right)
    if kinds[0] in numbers.NUMBER_DTYPES and kinds[1] in numbers.NUMBER_DTYPES:
        return trace.folding.noted(plainly(getattr(operator, name), left, right))
    if name != "matmul" and retyped.needs_care((left, right)):
        return retyped.apply(trace, getattr(operator, name), (left, right), partial(binary, trace, name))
    if numbers.type_of(left) is complex and name in _OF_COMPLEX and _is_float64(right):
        return binary(trace, name, left, numbers.number(numpy_api.as_tensor(right).value))
    if Tensor in kinds and kinds[0] in _OPERANDS and kinds[1] in _OPERANDS:
        return _by_numpy(trace, name, left, right)
    if kinds[0] in _NUMBERS and kinds[1] in _NUMBERS:
        return prechecks.arithmetic(trace, name, left, right)
    if name == "add" and text.is_growing(left) and text.is_string(right):
        return text.extended(trace, left, right)
    has_member = trace.hints.rosters and Member in map(type, (*alternatives(left), *alternatives(right)))
    if (
        has_member
        and name in _REFLECTED
        and (answer := _compare_members(trace, name, left, right)) is not ABSENT
    ):
        return answer
    if kinds[0] in UNDECIDED or kinds[1] in UNDECIDED:
        return branches.split_all(trace, (left, right), lambda a, b: binary(trace, name, a, b), Mode.LOOSE)
    if Strings in kinds and not (name == "mod" and isinstance(left, (str, Text))):
        return trace.call(Strings.apply, (getattr(operator, name), left, right), {})
    if name == "mod" and isinstance(left, (str, Text)) and kinds[1] is Foreign:
        return text.apply(trace, operator.mod, left, right)
    if kinds[0] is Foreign:
        raise left.refusal("this operator")
    if _is_arrays_turn(trace, left, right):
        if (answer := _ask_operand(trace, name, left, right)) is not NotImplemented:
            return answer
    elif kinds[1] is Foreign:
        raise right.refusal("this operator")
    elif _is_custom(left) or _is_custom(right):
        attempts = [(left, f"__{name.rstrip('_')}__", right), (right, _reflected(name), left)]
        if kinds[0] is not kinds[1] and issubclass(kinds[1], kinds[0]):
            attempts.reverse()
        result = _overloaded(trace, attempts)
        if result is not NotImplemented:
            return result
        if isinstance(left, _NUMPYS) and array_protocols.takes_part(right):
            raise own_meaning(right, trace.outside.name_of(right), "this operator")
        is_reflected = isinstance(right, _NUMPYS) and array_protocols.takes_part(left)
        if is_reflected and (answer := _ask_operand(trace, name, left, right)) is not NotImplemented:
            return answer
    left, right = _as_builtin_number(left), _as_builtin_number(right)
    if name == "mod" and isinstance(left, (str, Text)):
        return text.apply(trace, operator.mod, left, right)
    if name == "mul" and (repeated := _repetition(trace, left, right)) is not None:
        return repeated
    if isinstance(left, ARRAYS) or isinstance(right, ARRAYS):
        return mixed_lists.split_all(trace, (left, right), partial(_on_arrays, trace, name))
    if Number in kinds:
        if numbers.is_number(left) and numbers.is_number(right):
            return prechecks.arithmetic(trace, name, left, right)
        if isinstance(left, np.generic) or isinstance(right, np.generic):
            return _by_numpy(trace, name, left, right)
        return _unrelated(name, left, right)
    return _on_objects(trace, name, left, right)


def _compare_members(trace: Tracer, name: str, left: object, right: object) -> object:
    """Compare without a branch for each object, if both are of one class or one is `None`. Else `ABSENT`."""
    if type(left) is Choice:
        return branches.split_choice(
            trace, left, lambda option: binary(trace, name, option, right), Mode.LOOSE
        )
    if type(right) is Choice:
        return branches.split_choice(
            trace, right, lambda option: binary(trace, name, left, option), Mode.LOOSE
        )
    kinds = class_of(left), class_of(right)
    if kinds[0] is not kinds[1] and left is not None and right is not None:
        return ABSENT
    kind = kinds[left is None]
    for first, method_name, second in ((left, f"__{name}__", right), (right, _reflected(name), left)):
        method = lookups.class_attribute(trace, kind, method_name)
        if first is None or method is getattr(object, method_name):
            continue
        if type(method) is not FunctionType:
            return ABSENT
        if (result := trace.call(method, (first, second), {})) is not NotImplemented:
            return _surely_implemented(trace, result, method_name)
    if name == "ne" and _negates_equality(kind):
        return not_(trace, binary(trace, "eq", left, right))
    return identity.is_same(trace, left, right) if name == "eq" else ABSENT


def _by_numpy(trace: Tracer, name: str, *values: Any) -> object:
    rule = partial(numpy_api.apply_operator if len(values) == 2 else numpy_api.apply_unary, name, *values)
    return tensor.settled(float_errors.watched(trace, getattr(operator, name), values, {}, rule))


def _is_float64(value: object) -> bool:
    """Whether this is an `np.float64`, which a Python complex takes for the `float` that it also is."""
    return type(value) is np.float64 or (
        type(value) is Tensor and not value.is_array and value.dtype == FLOAT64
    )


def _on_arrays(trace: Tracer, name: str, left: object, right: object) -> object:
    ready = for_numpy(trace, left), for_numpy(trace, right)
    try:
        return _by_numpy(trace, name, *ready)
    except gaps.DOUBTED as error:
        gaps.verify(trace, error, "an operator", getattr(operator, name), ready)
        raise


def _is_arrays_turn(trace: Tracer, left: object, right: object) -> bool:
    """Whether NumPy's operator runs, although the right operand's class may have one too."""
    if not isinstance(left, ARRAYS) and not (
        isinstance(left, np.generic) and array_protocols.takes_part(right)
    ):
        return False
    return (type(right) is Foreign or _is_custom(right)) and not array_protocols.defers_to(trace, right)


def _ask_operand(trace: Tracer, name: str, left: object, right: object) -> object:
    """Give an operand's `__array_ufunc__` the ufunc behind an array's operator."""
    if name in _REFLECTED and array_protocols.takes_part(left):
        name, left, right = _REFLECTED[name], right, left
    return array_protocols.dispatch(trace, numpy_api.ufunc_of_operator(name), (left, right), {})


def _as_builtin_number(value: object) -> object:
    """Return an `IntEnum` member, or the like, as the number that it is."""
    for kind in (int, float):
        if isinstance(value, kind) and _is_custom(value):
            return kind.__add__(value, 0)  # type: ignore[operator]
    return value


def _unrelated(name: str, left: object, right: object) -> object:
    """Answer for a traced number and something that is no number, if its value does not matter."""
    result = plainly(getattr(operator, name), iterators.example_of(left), iterators.example_of(right))
    other = right if type(left) is Number else left
    if name in ("eq", "ne") and not hasattr(other, "__float__") and not hasattr(other, "__complex__"):
        return result
    raise needs_value("this number", f"`{numbers.SYMBOLS.get(name, '==')}` with a {type(other).__name__}")


def _repetition(trace: Tracer, left: object, right: object) -> object:
    for sequence, count in ((left, right), (right, left)):
        is_count = operands.is_numeric(count) and not getattr(count, "is_array", False)
        if isinstance(sequence, (list, tuple)) and is_count:
            return list_methods.repeated(trace, sequence, count)
        if isinstance(sequence, (str, Text)) and is_count:
            return text.apply(trace, operator.mul, sequence, count)
    return None


def _equals_only_itself(value: object) -> bool:
    kind = type(value.example()) if isinstance(value, StandIn) else type(value)
    return _is_custom(value) and structures.read("class", kind, "__eq__") is object.__eq__


def _on_objects(trace: Tracer, name: str, left: object, right: object) -> object:
    if name == "add":
        if isinstance(left, (str, Text)) and isinstance(right, (str, Text)):
            return text.apply(trace, operator.add, left, right)
        if isinstance(left, tuple) and isinstance(right, tuple):
            return (*trace.outside.contents(left), *trace.outside.contents(right))
        if isinstance(left, list) and isinstance(right, list):
            return context.own(trace, [*trace.outside.contents(left), *trace.outside.contents(right)])
    if name == "or_" and type(left) is dict and isinstance(right, dict):
        merged = dict_methods.copied(trace, left)
        dict_methods.update(trace, merged, right)
        return merged
    are_alike = any(isinstance(left, kind) and isinstance(right, kind) for kind in (list, tuple))
    if name in _REFLECTED:
        left, right = (
            trace.outside.contents(side) if structures.hides_items(type(side)) else side
            for side in (left, right)
        )
    if name in _REFLECTED and are_alike and not constness.is_fixed(trace, (left, right)):
        return _compare_sequences(trace, name, left, right)
    if HostObject in (type(left), type(right)):
        return opaque.call(trace, getattr(operator, name), (left, right), {})
    if name in ("eq", "ne") and (left is None or right is None):
        return (left is right) == (name == "eq")
    if name in ("eq", "ne") and _equals_only_itself(left) and _equals_only_itself(right):
        return compare(trace, "is" if name == "eq" else "is_not", left, right)
    if name in _REFLECTED and Text in (type(left), type(right)):
        return text.test(trace, "a comparison", getattr(operator, name), left, right)
    if any(isinstance(side, np.generic) for side in (left, right)) and not constness.is_fixed(
        trace, (left, right)
    ):
        return _on_arrays(trace, name, left, right)
    return opaque.call(trace, getattr(operator, name), (left, right), {})


def _compare_sequences(trace: Tracer, name: str, left: object, right: object) -> object:
    def from_position(mine: list[object], theirs: list[object], at: int) -> object:
        if at == min(len(mine), len(theirs)):
            return getattr(operator, name)(len(mine), len(theirs))

        def differ() -> object:
            return name == "ne" if name in ("eq", "ne") else compare(trace, name, mine[at], theirs[at])

        is_tied = _matches(trace, mine[at], theirs[at])
        # What follows a priority is often never compared, since a count before it breaks the ties.
        is_payload = name not in ("eq", "ne") and not all(map(operands.is_numeric, mine[at + 1 :]))
        outer, trace.postpones = trace.postpones, trace.postpones or is_payload
        try:
            return branches.cond(
                trace, is_tied, lambda: from_position(mine, theirs, at + 1), differ, Mode.LOOSE
            )
        finally:
            trace.postpones = outer

    def both_known(mine: list[object], theirs: list[object]) -> object:
        if name in ("eq", "ne") and len(mine) != len(theirs) and isinstance(left, list):
            return name == "ne"
        return from_position(mine, theirs, 0)

    if name in ("eq", "ne") and not (
        len(trace.outside.contents(left)) and len(trace.outside.contents(right))
    ):
        return binary(trace, name, length(trace, left), length(trace, right))
    if not all(sequences.has_few_shapes(trace, side) for side in (left, right)):
        return _compare_in_a_loop(trace, name, left, right)
    with_items = sequences.with_definite_items
    return with_items(
        trace,
        left,
        lambda mine: with_items(trace, right, lambda theirs: both_known(mine, theirs), "a comparison"),
        "a comparison",
    )


def _compare_in_a_loop(trace: Tracer, name: str, left: object, right: object) -> object:
    def step(_: object, pair: tuple[object, object]) -> tuple[object, Flag]:
        def differ() -> object:
            return name == "ne" if name in ("eq", "ne") else compare(trace, name, *pair)

        same = _matches(trace, *pair)
        return branches.cond(trace, same, lambda: None, differ), flags.negate(trace, same)

    def finish(answer: object) -> object:
        return binary(trace, name, length(trace, left), length(trace, right)) if answer is None else answer

    pairs = trace.call(zip, (left, right), {})
    return branches.split(trace, iterators.fold(trace, pairs, "the answer", None, step), finish)


def _matches(trace: Tracer, first: object, second: object) -> Flag:
    """Compare as containers do: an object equals itself."""
    if first is second:
        return True
    if isinstance(first, (Tensor, np.ndarray)) and isinstance(second, (Tensor, np.ndarray)):
        identity.require_comparable(trace, first, second)
    is_laid_out = bool(trace.hints.long_loops) or trace.outside.packs
    if is_laid_out and numbers.type_of(first) is float and numbers.type_of(second) is float:
        identity.require_not_both_nan(first, second)
    return truth(trace, compare(trace, "eq", first, second))


def in_place(trace: Tracer, name: str, left: object, right: object) -> object:
    if (type(left) in _NUMBERS and type(right) in _NUMBERS) or text.is_string(left):
        return binary(trace, name, left, right)
    if type(left) in UNDECIDED or type(right) in UNDECIDED:
        return branches.split_all(trace, (left, right), lambda a, b: in_place(trace, name, a, b), Mode.LOOSE)
    stem = name.rstrip("_")
    if type(left) is Foreign:
        raise left.refusal("this operator")
    if method := lookups.python_method(trace, left, f"__i{stem}__") if type(left) is not Tensor else None:
        result = trace.call(method, (right,), {})
        if result is not NotImplemented:
            return result
    if isinstance(left, np.ndarray) or (type(left) is Tensor and left.is_array):
        if type(right) is Matrix:  # The array's own operator works on the elements.
            return in_place(trace, name, left, trace.call(np.asarray, (right,), {}))
        if type(right) is Foreign or _is_custom(right):
            if array_protocols.defers_to(trace, right, in_place=True):
                return binary(trace, name, left, right)
            array_protocols.dispatch(
                trace, numpy_api.ufunc_of_operator(name), (left, right), {"out": (left,)}
            )

        def write(_: object, operand: object) -> None:
            values = operands.lift(left), for_numpy(trace, operand)
            rule = partial(numpy_api.apply_in_place, name, *values)
            float_errors.watched(trace, getattr(operator, f"i{stem}"), values, {}, rule)

        if retyped.needs_care((left, right)):
            retyped.apply(trace, getattr(operator, name), (left, right), write)
        else:
            mixed_lists.split_all(trace, (left, right), write)
        return left
    if isinstance(left, list) and name in ("add", "mul"):
        if name == "add":
            list_methods.extend(trace, left, right)
        else:
            list_methods.set_item(trace, left, slice(None), list_methods.repeated(trace, left, right))
        return left
    if isinstance(left, dict) and name == "or_":
        dict_methods.update(trace, left, right)
        return left
    if type(left) is HostObject:
        return host_calls.call(trace, getattr(operator, f"i{stem}"), (left, right), {})
    if type(left) is set and isinstance(right, StandIn):
        polyfilled.retry_for(trace, left)
    if hasattr(type(left), f"__i{stem}__") and not isinstance(left, Symbolic):
        result = opaque.call(trace, getattr(left, f"__i{stem}__"), (right,), {})
        if result is not NotImplemented:
            return left
    return binary(trace, name, left, right)


def unary(trace: Tracer, name: str, operand: object) -> object:
    if retyped.is_retyped(operand):
        return retyped.apply(trace, getattr(operator, name), (operand,), partial(unary, trace, name))
    if type(operand) is Foreign:
        raise operand.refusal("this operator")
    if type(operand) in UNDECIDED:
        return branches.split(trace, operand, lambda option: unary(trace, name, option), Mode.LOOSE)
    if isinstance(operand, ARRAYS):
        return _by_numpy(trace, name, operand)
    if type(operand) is Number:
        return numbers.unary(name, operand)
    if method := lookups.python_method(trace, operand, f"__{name}__"):
        return trace.call(method, (), {})
    return opaque.call(trace, getattr(operator, name), (operand,), {})


def compare(trace: Tracer, name: str, left: object, right: object) -> object:
    if name in _REFLECTED:
        return binary(trace, name, left, right)
    answer = identity.is_same(trace, left, right) if name.startswith("is") else contains(trace, right, left)
    return not_(trace, answer) if "not" in name else answer


def contains(trace: Tracer, container: object, item: object) -> object:
    if type(container) in UNDECIDED:
        return branches.split(trace, container, lambda option: contains(trace, option, item))
    if isinstance(container, ARRAYS):
        return numbers.boolean(truth(trace, numpy_api.as_tensor(binary(trace, "eq", container, item)).any()))
    if type(container) is Text:
        return text.test(trace, "`in`", operator.contains, container, item)
    if method := lookups.python_method(trace, container, "__contains__"):
        return numbers.boolean(truth(trace, trace.call(method, (item,), {})))
    if isinstance(container, (list, tuple)) and structures.hides_items(type(container)):
        container = trace.outside.contents(container)
    view = trace.dict_views.get(id(container))
    if isinstance(container, dict) or (view and view.kind == "keys"):
        return mappings.contains(trace, view.table if view else container, item)
    if (
        host_calls.is_host(container)
        or isinstance(container, (str, bytes))
        or (type(container) in _SEARCHABLE and constness.is_fixed(trace, (container, item)))
    ):
        return opaque.call(trace, operator.contains, (container, item), {})
    may_tabulate = type(container) in _SEARCHABLE and words.is_word(item)
    if may_tabulate and (answer := words.apply(trace, operator.contains, container, item)) is not ABSENT:
        return answer
    is_large_set = type(container) in (set, frozenset) and length(trace, container) > fixed.FEW
    if is_large_set and (table := fixed.table_of(trace, container)) is not None:
        return contains(trace, table, item)
    return iterators.search(trace, container, partial(_matches, trace, item))


def for_numpy(trace: Tracer, value: object) -> Any:
    """Return an argument with every nested list readable, and those of run-time length as arrays."""
    if type(value) in _READY_FOR_NUMPY:
        return value
    if type(value) is iterators.Range:
        return numpy_api.lookup(np.arange)(value.start, value.stop, value.step)  # type: ignore[misc]
    if type(value) is Mismatch:
        raise value.error()
    if type(value) is HostObject:
        raise value.refusal("computing with it")
    if type(value) is Foreign:
        return value.converted()
    if isinstance(value, collections.deque):
        value = tuple(trace.outside.contents(value))
    elif type(value) in (deques.Deque, lists.List):
        value = tuple(iteration.collect(trace, value))
    elif isinstance(value, (Stored, View)):
        raise polyfilled.unsupported(value, "NumPy")
    if _is_custom(value) and (method := lookups.python_method(trace, value, "__array__")):
        return for_numpy(trace, operands.lift(trace.call(method, (), {})))
    if not isinstance(value, (list, tuple)):
        return as_integer(trace, value)
    if lookups.python_method(trace, value, "__iter__"):
        value = context.own(trace, iteration.collect(trace, value))
    slots = sequences.slots_of(trace, value)
    if set(map(type, slots)) <= ATOMS:
        return slots if isinstance(value, list) else tuple(slots)
    if is_ragged(slots):
        return sequences.stacked(trace, tuple(slots))
    items = [branches.split(trace, slot, lambda item: for_numpy(trace, item), Mode.STRICT) for slot in slots]
    return items if isinstance(value, list) else tuple(items)


def as_integer(trace: Tracer, value: object) -> object:
    """Return what an object's `__index__` gives if that is written in Python, and else the object."""
    if type(value) is Foreign:
        return value.as_number("__index__")
    method = lookups.python_method(trace, value, "__index__") if _is_custom(value) else None
    return trace.call(method, (), {}) if method else value
