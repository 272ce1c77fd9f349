"""Turns a graph's patterns into named inputs, and its result's template into named outputs."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from branchwise._engine import Pattern, Template
from branchwise.base.dtypes import DType
from branchwise.core.structures import Blueprint
from branchwise.onnx_export import lists
from branchwise.onnx_export.basics import empty_list, reshaped, zeros
from branchwise.onnx_export.writer import Term, Writer
from branchwise.trace.boundary.templates import locked

Leaves: TypeAlias = dict[tuple[object, ...], Term]
"""The tensors of a nest, in order, each by its path of keys."""


class UnexportableResultError(Exception):
    """Its message says what the result holds."""


def _field_names(kind: type, length: int) -> Sequence[object]:
    return getattr(kind, "_fields", range(length))


def inputs_of(pattern: Pattern, name: str) -> Iterator[tuple[int, str, bool]]:
    """Yield the position and name of each parameter that a pattern feeds, and whether it is a 0-d array."""
    kind = pattern[0]
    if kind in ("array", "variable", "foreign"):
        yield pattern[1], name, not pattern[4 if kind == "foreign" else 3]
    elif kind in ("feed", "scalar", "number"):
        yield pattern[1], name, False
    elif kind == "keep":
        yield from inputs_of(pattern[2], name)
    elif kind in ("sequence", "dict", "fields"):
        keys = _field_names(pattern[1], len(pattern[2])) if kind == "sequence" else pattern[2]
        for key, item in zip(keys, pattern[-1], strict=True):
            yield from inputs_of(item, f"{name}.{key}")


class ResultReader:
    """Flattens a template over the terms of the graph's outputs."""

    def __init__(self, writer: Writer, terms: Sequence[Term]) -> None:
        self._writer = writer
        self._terms = terms

    def leaves(self, template: Template) -> Leaves:
        kind = template[0]
        if kind in ("array", "scalar", "number"):
            return {(): self._terms[template[1]]}
        if kind == "array0":
            return {(): reshaped(self._terms[template[1]], []).with_dims(())}
        if kind == "absent":
            return {}
        if kind == "static":
            return self._static(template[1])
        if kind in ("once", "handled"):
            return self.leaves(template[2])
        if kind == "choice":
            return self._choice(template[1])
        if kind in ("tuple", "list") and any(item[0] == "items" for item in template[1]):
            return self._sequences(template[1])
        if kind in ("tuple", "list"):
            return self._nest(range(len(template[1])), template[1])
        if kind == "dict":
            return self._nest(template[1], template[2])
        if kind == "call" and template[1] is locked:
            return self.leaves(template[2][0])
        if kind == "call":
            return self._record(*template[1:])
        raise UnexportableResultError("an object that it was given")

    def _nest(self, keys: Sequence[object], items: Sequence[Template]) -> Leaves:
        pairs = zip(keys, items, strict=True)
        return {(key, *path): term for key, item in pairs for path, term in self.leaves(item).items()}

    def _static(self, value: object) -> Leaves:
        if value is None:
            return {}
        if isinstance(value, (int, float, np.generic, np.ndarray)) and np.asarray(value).dtype.kind in "biuf":
            return {(): self._writer.constant(value)}
        raise UnexportableResultError(f"a value of type `{type(value).__name__}`")

    def _record(self, build: object, items: Sequence[Template]) -> Leaves:
        blueprint = build.args[0] if isinstance(build, functools.partial) else None
        if isinstance(blueprint, Blueprint) and blueprint.is_keyed:
            return self.leaves(items[0])
        if isinstance(blueprint, Blueprint) and issubclass(blueprint.type, tuple):
            return self._nest(_field_names(blueprint.type, len(items)), items)
        raise UnexportableResultError("a string or another object that Python builds")

    def _choice(self, options: Sequence[tuple[int | None, Template]]) -> Leaves:
        (flag, template), *others = options
        first = self.leaves(template)
        if flag is None:
            return first
        second = self._choice(others)
        if list(first) == list(second) == [()]:
            first, second = _in_one_dtype(first[()], second[()], template, others[-1][1])
        return {path: self._either(flag, first.get(path), second.get(path)) for path in first | second}

    def _either(self, flag: int, first: Term | None, second: Term | None) -> Term:
        present = first or second
        assert present is not None
        a, b = first or self._absent(present), second or self._absent(present)
        if {a.rank, b.rank} == {0, 1} and not (a.is_list or b.is_list):
            # An output has one rank, so a scalar that may be absent becomes a vector.
            a, b = (term if term.rank else reshaped(term, [1]).with_dims([1]) for term in (a, b))
        if (a.dtype, a.rank, a.is_list) != (b.dtype, b.rank, b.is_list):
            raise UnexportableResultError("a value whose dtype or rank depends on a run-time test")
        dims = [size if size == other else -1 for size, other in zip(a.shape, b.shape, strict=True)]
        return self._writer.choose(self._terms[flag], lambda: a, lambda: b).with_dims(dims)

    def _absent(self, like: Term) -> Term:
        if like.is_list:
            return empty_list(self._writer, like.dtype).with_dims(like.shape)
        dims = [0, *(max(size, 0) for size in like.shape[1:])]
        return zeros(self._writer.vector(dims), like.dtype).with_dims(dims)

    def _sequences(self, items: Sequence[Template]) -> Leaves:
        """Turn a list of run-time length into one sequence for each leaf of its items."""
        joined: Leaves = {}
        for item in items:
            if _may_be_absent(item):
                raise UnexportableResultError("a list of run-time length with items that may be absent")
            parts = self._run(*item[1:]) if item[0] == "items" else self._single(item)
            if not parts or (joined and _types(parts) != _types(joined)):
                raise UnexportableResultError("a list of run-time length whose items are not all alike")
            if joined:
                parts = {path: lists.extend(joined[path], part) for path, part in parts.items()}
            joined = parts
        return {path: term.with_dims(()) for path, term in joined.items()}

    def _single(self, template: Template) -> Leaves:
        return {
            path: lists.append(self._list_for(term), term) for path, term in self.leaves(template).items()
        }

    def _list_for(self, item: Term) -> Term:
        if item.is_list:
            raise UnexportableResultError("a list of run-time length inside another")
        return empty_list(self._writer, item.dtype)

    def _run(self, positions: Sequence[int], template: Template) -> Leaves:
        columns = [self._terms[position] for position in positions]
        if template[0] in ("array", "scalar", "number"):
            return {(): columns[template[1]]}

        def leaves_at(writer: Writer, rows: Sequence[Term]) -> Leaves:
            typed = [row.with_dims(column.shape) for row, column in zip(rows, columns, strict=True)]
            return ResultReader(writer, typed).leaves(template)

        def step(trip: Term, *grown: Term) -> list[Term]:
            leaves = leaves_at(self._writer, [lists.item_at(column, trip) for column in columns])
            return list(map(lists.append, grown, leaves.values()))

        scratch = Writer()
        sample = leaves_at(scratch, [scratch.fresh(column.dtype) for column in columns])
        results = self._writer.repeat(
            lists.length(columns[0]), list(map(self._list_for, sample.values())), step
        )
        return dict(zip(sample, results, strict=True))


def _in_one_dtype(first: Term, second: Term, *templates: Template) -> tuple[Leaves, Leaves]:
    """Give a Python number the float dtype of the other side, since an output has one dtype."""
    is_number = [
        template[0] == "number" or (template[0] == "static" and type(template[1]) in (int, float))
        for template in templates
    ]
    if is_number[0] and second.dtype.kind == "f":
        first = first.cast(second.dtype).with_dims(())
    elif is_number[1] and first.dtype.kind == "f":
        second = second.cast(first.dtype).with_dims(())
    return {(): first}, {(): second}


def _types(leaves: Leaves) -> dict[tuple[object, ...], DType]:
    return {path: term.dtype for path, term in leaves.items()}


def _may_be_absent(template: Template) -> bool:
    if template[0] == "choice":
        return any(_may_be_absent(option) for _, option in template[1])
    return _may_be_absent(template[2]) if template[0] in ("once", "items") else template[0] == "absent"
