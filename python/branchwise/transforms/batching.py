"""`vmap`: its axes, arguments and results. `items.py` has the loop."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from branchwise._engine import Value
from branchwise.base import public
from branchwise.base.index_items import INTEGER
from branchwise.core import flags, numbers, operands, structures
from branchwise.core.aliasing import Life
from branchwise.core.context import Flag, refuse
from branchwise.core.registry import trace_aware
from branchwise.core.schemas import Mode, Run
from branchwise.core.storage import Index, Transpose
from branchwise.core.structures import Blueprint
from branchwise.core.symbolic import ABSENT, Choice, Mismatch
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches
from branchwise.trace.state.tracer import Tracer, current, running
from branchwise.transforms import floats, items
from branchwise.transforms.staging import derive

# An axis, `None`, or the type, the keys and the items of a nest of those. Unlike a list or a dict, it hashes.
Axes: TypeAlias = "int | tuple[type, tuple[Hashable, ...], tuple[Axes, ...]] | None"


@trace_aware
def vmap(
    fun: Callable[..., object],
    in_axes: object = 0,
    out_axes: object = 0,
    axis_name: None = None,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """Return a function that calls `fun` on each item of its arguments, and stacks the results.

    `vmap(f)(xs)` means `np.stack([f(x) for x in xs])`, branches, loops, errors and effects included.
    `in_axes` and `out_axes` are the axes that the items lie along: one for all, or a nest with one for each
    part of the arguments or the result. `None` is for what all items share. Keyword arguments are mapped
    along their first axis. `axis_size` is the number of items, for when no argument is mapped.
    """
    if not callable(fun):
        raise TypeError(f"only a callable can be mapped, not {type(fun).__name__}")
    if axis_name is not None:
        raise NotImplementedError("`axis_name` is for sums across items, and branchwise has none")
    frozen = _freeze(in_axes, "in_axes")
    if isinstance(frozen, tuple):
        if frozen[0] not in (tuple, list):
            raise TypeError("`in_axes` must be an int, None, or a tuple with an entry for each argument")
        frozen = (tuple, *frozen[1:])
    size: object = axis_size
    if axis_size is not None and type(size) is not numbers.Number:
        size = operator.index(axis_size)
    return derive(_vmap, fun, frozen, _freeze(out_axes, "out_axes"), size)


def _freeze(axes: Any, name: str) -> Axes:
    if axes is None:
        return None
    if running.trace is not None:
        parts = floats.take_apart(running.trace, axes)
    else:
        parts = structures.take_apart(axes)
    if parts is not None:
        return parts[0].type, parts[0].keys, tuple(_freeze(item, name) for item in parts[1])
    if isinstance(axes, bool) or not hasattr(type(axes), "__index__"):
        raise TypeError(f"`{name}` may hold only ints and None, not {structures.kind_of(axes)}")
    return operator.index(axes)


def _axes_of_items(axes: Axes, blueprint: Blueprint, count: int, name: str) -> Sequence[Axes]:
    """Return the axes for each item of a nest."""
    if not isinstance(axes, tuple):
        return [axes] * count
    kind, keys, parts = axes
    if kind is not blueprint.type or len(parts) != count or set(keys) != set(blueprint.keys):
        given, found = list(keys) or len(parts), list(blueprint.keys) or count
        raise ValueError(
            f"vmap: the axes for `{name}` are a {kind.__name__} of {given}, "
            f"but it is a {blueprint.type.__name__} of {found}"
        )
    return [parts[keys.index(key)] for key in blueprint.keys] if keys else parts


def _axis_of_leaf(axes: Axes, rank: int, name: str) -> int | None:
    if isinstance(axes, tuple):
        raise ValueError(f"vmap: the axes for `{name}` are a {axes[0].__name__}, but it is no nest")
    if axes is not None and not -rank <= axes < rank:
        raise ValueError(f"vmap: `{name}` has {rank} axes, so it cannot be mapped along axis {axes}")
    return None if axes is None else axes % rank


class _Nest(NamedTuple):
    blueprint: Blueprint
    parts: list[Any]

    def build(self, trace: Tracer, function: Callable[[Any], object]) -> object:
        made = structures.put_together(self.blueprint, [function(part) for part in self.parts])
        if self.blueprint.is_mutable:
            trace.register(made)
        return made


def _split(
    trace: Tracer, value: object, axes: Axes, name: str, function: Callable[[Any, Axes, str], object]
) -> _Nest | None:
    """Apply `function` to each item of a nest, with its axes and its name. Return `None` for a leaf."""
    if type(value) is Mismatch:
        raise value.error()
    if type(value) is Run:
        raise refuse(f"`vmap` cannot map `{name}`, in a list of run-time length.", "Use `np.stack` of it.")
    taken = floats.take_apart(trace, value)
    if taken is None:
        return None
    blueprint, parts = taken
    each = enumerate(zip(parts, _axes_of_items(axes, blueprint, len(parts), name), strict=True))
    return _Nest(
        blueprint, [function(*pair, structures.child_name(name, blueprint, at)) for at, pair in each]
    )


# ---- Arguments ----


class _Rows(NamedTuple):
    array: Tensor  # A view with the items along its first axis.
    name: str


class _Arguments:
    """The arguments of one call, with `_Rows` in the place of each mapped array."""

    def __init__(self, trace: Tracer, args: object, kwargs: dict[str, object], in_axes: Axes) -> None:
        self.trace = trace
        self.mapped: list[_Rows] = []
        self.args = self._describe(args, in_axes, "args")
        self.kwargs = {name: self._describe(value, 0, name) for name, value in kwargs.items()}

    def _describe(self, value: object, axes: Axes, name: str) -> object:
        value = flags.narrow(self.trace, value)
        if axes is None or value is None or value is ABSENT:
            return value
        if nest := _split(self.trace, value, axes, name, self._describe):
            return nest
        if type(value) is Choice:
            raise refuse(f"what `vmap` gets as `{name}` depends on a run-time test.", "Call it on each side.")
        array = operands.lift(value)
        if type(array) is not Tensor and not operands.is_numeric(array):
            raise TypeError(f"vmap: `{name}` is no plain array. Pass `np.asarray` of it, or the axis None.")
        axis = _axis_of_leaf(axes, array.ndim if type(array) is Tensor else 0, name)
        if axis:
            array = array.view(Transpose((axis, *(other for other in range(array.ndim) if other != axis))))
        self.mapped.append(_Rows(array, name))
        return self.mapped[-1]

    def count(self, axis_size: Any) -> Value:
        """Return the number of items, on which all mapped arrays must agree."""
        sizes = [(rows.array.shape[0], rows.name) for rows in self.mapped]
        if axis_size is not None:
            operands.check(axis_size >= 0, ValueError, "vmap: `axis_size` is negative")
            sizes.append((axis_size, "axis_size"))
        if not sizes:
            raise ValueError("vmap needs an array to map, or `axis_size`")
        message = "vmap got inconsistent sizes: {} for `{}`, and {} for `{}`"
        for size, name in sizes[1:]:
            if type(size) is int or type(sizes[0][0]) is int or size.value is not sizes[0][0].value:
                operands.check(size == sizes[0][0], ValueError, message, *sizes[0], size, name)
        fixed = [size for size, _ in sizes if type(size) is int]
        return numbers.value_of(self.trace, fixed[0] if fixed else sizes[0][0])

    def at(self, position: Value) -> tuple[Any, dict[str, object]]:
        """Return the arguments for one item. Its arrays are views, as those of a `for` statement are."""

        def item(part: object) -> object:
            if type(part) is _Nest:
                return part.build(self.trace, item)
            if type(part) is not _Rows:
                return part
            if part.array.ndim > 1:
                return part.array.view(Index((INTEGER,), (position,)))
            return part.array[numbers.integer(position)]

        return item(self.args), {name: item(part) for name, part in self.kwargs.items()}


# ---- Results ----


class _Leaf(NamedTuple):
    column: int
    axis: int | None
    name: str
    is_array: bool


class _Options(NamedTuple):
    """A part of the result that is one of several kinds of thing. All items must agree on one."""

    options: list[tuple[int, object]]  # Each with the column of its flag.
    name: str


class _Results:
    """What one item returns, as a flat list of values and the way back from it."""

    def __init__(self, trace: Tracer, result: object, out_axes: Axes, start: int, count: Value) -> None:
        self.trace = trace
        self.start = start
        self.count = count
        self.values: list[Value] = []
        self.columns: Sequence[items.Column] = ()
        self.lives: list[Life] = []
        self.outline = self._describe(result, out_axes, "result")

    def _add(self, value: Value) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _describe(self, value: Any, axes: Axes, name: str) -> object:
        trace = self.trace
        value = flags.narrow(trace, value)
        if type(value) is Choice:
            value = branches.split(trace, value, lambda option: option, Mode.LOOSE)
        if type(value) is Choice:
            return self._describe_options(value, axes, name)
        if value is None or value is ABSENT:
            return value
        if nest := _split(trace, value, axes, name, self._describe):
            return nest
        if not _is_stackable(value):
            raise refuse(
                f"`vmap` cannot stack `{name}`, which is {structures.kind_of(value)}.",
                "Return arrays and numbers, alone or in tuples, lists, dicts and dataclasses.",
            )
        tensor = _as_tensor(trace, value)
        self._watch_memory(tensor)
        return _Leaf(
            self._add(tensor.value), _axis_of_leaf(axes, tensor.ndim + 1, name), name, tensor.is_array
        )

    def _describe_options(self, choice: Choice, axes: Axes, name: str) -> _Options:
        trace = self.trace
        options: list[tuple[Flag, object]] = [*choice.options]
        tensors = [(flag, _as_tensor(trace, option)) for flag, option in options if _is_stackable(option)]
        if len(tensors) > 1 and len({tensor.ndim for _, tensor in tensors}) == 1:
            # Where the items differ in dtype, `np.stack` promotes them.
            dtype = np.result_type(*(tensor.dtype for _, tensor in tensors))
            promoted = branches.select(
                trace, tensors, lambda x: Tensor.of(trace.cast(x.value, dtype)), Mode.LOOSE
            )
            options.append((flags.any_of(trace, (flag for flag, _ in tensors)), promoted))
        described = [
            (self._add(flags.as_value(trace, flag)), self._describe(option, axes, name))
            for flag, option in options
        ]
        return _Options(described, name)

    def _watch_memory(self, array: Tensor) -> None:
        """Note that an array from before the loop is read after it, when later items may have written it."""
        if array.storage is None:
            return
        aliasing = self.trace.aliasing
        for source, _ in aliasing.ancestry(array.storage.life):
            if source.born < self.start:
                self.lives.append(Life(self.start, self.trace.site, is_array=True))
                aliasing.link(self.lives[-1], source, self.start)

    def build(self, columns: Sequence[items.Column]) -> object:
        self.columns = columns
        for life in self.lives:
            self.trace.note_read(life)
        return self._build(self.outline)

    def _build(self, part: object) -> object:
        if type(part) is _Nest:
            return part.build(self.trace, self._build)
        if type(part) is _Options:
            return self._choose(part)
        if type(part) is not _Leaf:
            return part
        return self._shared(part) if part.axis is None else self._stacked(part, part.axis)

    def _rows(self, column: int) -> Tensor:
        return Tensor.array(self.columns[column].stacked(self.trace, self.count))

    def _choose(self, part: _Options) -> object:
        trace = self.trace
        options = [(self._rows(column).all().value, option) for column, option in part.options]
        agree = numbers.boolean(flags.any_of(trace, (flag for flag, _ in options)))
        message = "vmap: `{}` is absent, or of another kind, in only some of the items"
        operands.check(agree, ValueError, message, part.name)

        def first_of(rest: Sequence[tuple[Value, object]]) -> object:
            flag, option = rest[0]
            if len(rest) == 1:
                return self._build(option)
            return branches.cond(
                trace, flag, lambda: self._build(option), lambda: first_of(rest[1:]), Mode.LOOSE
            )

        return first_of(options)

    def _stacked(self, leaf: _Leaf, axis: int) -> Tensor:
        trace = self.trace
        rows = self.columns[leaf.column].stacked(trace, self.count)
        rows = trace.emit("transpose", (rows,), [*range(1, axis + 1), 0, *range(axis + 1, len(rows.shape))])
        return Tensor.array(trace.emit("copy", (rows,)), c_ordered=True)

    def _shared(self, leaf: _Leaf) -> Tensor:
        value, is_uniform = self.columns[leaf.column]
        if not is_uniform:
            rows = self._rows(leaf.column)
            first = rows[0]
            agree = ((rows == first) | ((rows != rows) & (first != first))).all()
            message = "vmap: `{}` has the axis None, but differs between the items"
            operands.check(agree, ValueError, message, leaf.name)
            value = first.value
        if not leaf.is_array:
            return Tensor(value)
        return Tensor.array(self.trace.emit("copy", (value,)), c_ordered=True)


def _is_stackable(value: object) -> bool:
    return isinstance(value, operands.ARRAYS) or operands.is_numeric(value)


def _as_tensor(trace: Tracer, value: object) -> Tensor:
    if numbers.is_number(value):
        return Tensor(numbers.value_of(trace, value))
    return operands.constant(value) if isinstance(value, np.generic) else operands.lift(value)


@trace_aware
def _vmap(
    fun: Callable[..., object],
    in_axes: Axes,
    out_axes: Axes,
    axis_size: int | None,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    trace = current()

    def run(*settled: object) -> object:
        return _map(trace, fun, _Arguments(trace, settled, kwargs, in_axes), out_axes, axis_size)

    return branches.split_all(trace, args, run, Mode.LOOSE)


def _map(
    trace: Tracer, fun: Callable[..., object], arguments: _Arguments, out_axes: Axes, axis_size: int | None
) -> object:
    site = trace.site
    count = arguments.count(axis_size)
    start = trace.tick()
    found: list[_Results] = []

    def body(position: Value) -> Sequence[Value]:
        result = trace.call(fun, *arguments.at(position))
        trace.site = site
        found.append(_Results(trace, result, out_axes, start, count))
        return found[-1].values

    columns = items.over_items(trace, count, body)
    return found[-1].build(columns)


public.name_helpers(vmap=_vmap)
