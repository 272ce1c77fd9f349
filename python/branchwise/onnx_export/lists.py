"""Lists, as ONNX sequences."""

from __future__ import annotations

from collections.abc import Callable

from branchwise.base.index_items import take_bounds
from branchwise.onnx_export.basics import (
    any_of,
    clip,
    count_of,
    empty_list,
    shape_of,
    size_of,
    sliced,
    unsqueezed,
    where,
    zeros,
)
from branchwise.onnx_export.shapes import require_index, slice_positions
from branchwise.onnx_export.table import converts
from branchwise.onnx_export.writer import INT64, Term


@converts("list_length")
def length(items: Term) -> Term:
    return items.apply("SequenceLength", dtype=INT64)


@converts("list_append", "list_record")
def append(items: Term, item: Term) -> Term:
    return items.apply("SequenceInsert", item)


def item_at(items: Term, position: Term) -> Term:
    return items.apply("SequenceAt", position)


def _grown(items: Term, count: Term, make_item: Callable[[Term], Term]) -> Term:
    return items.writer.repeat(count, [items], lambda trip, grown: [append(grown, make_item(trip))])[0]


def _built(like: Term, count: Term, make_item: Callable[[Term], Term]) -> Term:
    return _grown(empty_list(like.writer, like.dtype), count, make_item)


def _resolved(items: Term, position: Term) -> Term:
    size = length(items)
    require_index(position, size)
    return where(position < 0, position + size, position)


@converts("list_get")
def get(items: Term, position: Term) -> Term:
    return item_at(items, _resolved(items, position))


@converts("list_delete")
def delete(items: Term, position: Term) -> Term:
    return items.apply("SequenceErase", _resolved(items, position))


@converts("list_set")
def replace(items: Term, position: Term, item: Term) -> Term:
    position = _resolved(items, position)
    return items.apply("SequenceInsert", item, position).apply("SequenceErase", position + 1)


@converts("list_put")
def put(items: Term, position: Term, item: Term) -> Term:
    size = length(items)
    require_index(where(position < 0, position - 1, position), size + 1)
    position = where(position < 0, position + size, position)
    longer = append(items, item).apply("SequenceInsert", item, position).apply("SequenceErase", position + 1)
    return items.writer.repeat(
        (position < size).cast(INT64), [longer], lambda _, kept: [kept.apply("SequenceErase")]
    )[0]


@converts("list_of")
def list_of(first: Term, *others: Term) -> Term:
    return first.apply("SequenceConstruct", *others)


@converts("list_insert")
def insert(items: Term, position: Term, item: Term) -> Term:
    size = length(items)
    return items.apply("SequenceInsert", item, clip(where(position < 0, position + size, position), 0, size))


@converts("list_extend")
def extend(items: Term, other: Term) -> Term:
    return _grown(items, length(other), lambda trip: item_at(other, trip))


@converts("list_slice")
def part(items: Term, *operands: Term, attrs: list[int]) -> Term:
    positions = slice_positions(length(items), *take_bounds(attrs[0], iter(operands)))
    return _built(items, count_of(positions), lambda trip: item_at(items, positions.apply("Gather", trip)))


@converts("list_concatenate")
def concatenate(items: Term, *, attrs: list[int]) -> Term:
    items.writer.require(length(items) > 0)
    return items.apply("ConcatFromSequence", axis=attrs[0])


@converts("list_stack")
def stack(items: Term, *, attrs: list[int]) -> Term:
    writer, has_items = items.writer, length(items) > 0
    if not attrs[0]:
        writer.require(has_items)
    no_items = zeros(writer.vector([0, *(max(size, 0) for size in items.shape)]), items.dtype)
    return writer.choose(
        has_items, lambda: items.apply("ConcatFromSequence", axis=0, new_axis=1), lambda: no_items
    )


def _blank(items: Term) -> Term:
    return zeros(items.writer.vector([0] * items.rank), items.dtype)


def _item_or_blank(items: Term, position: Term) -> Term:
    return items.writer.choose(
        position < length(items), lambda: item_at(items, position), lambda: _blank(items)
    )


@converts("list_resize")
def resize(items: Term, count: Term) -> Term:
    return _built(items, count, lambda trip: _item_or_blank(items, trip))


@converts("list_add")
def add(items: Term, other: Term) -> Term:
    writer = items.writer

    def total(trip: Term) -> Term:
        old, new = _item_or_blank(items, trip), _item_or_blank(other, trip)
        differs = any_of(~shape_of(old).equals(shape_of(new)))

        def not_blank() -> Term:
            return writer.choose(count_of(new) > 0, lambda: new, lambda: old)

        return writer.choose(differs, not_blank, lambda: old + new)

    return _built(items, where(length(items) > length(other), length(items), length(other)), total)


@converts("list_spread")
def spread(items: Term, count: Term, *operands: Term, attrs: list[int]) -> Term:
    positions = slice_positions(count, *take_bounds(attrs[0], iter(operands)))

    def place(trip: Term, result: Term) -> list[Term]:
        return [replace(result, positions.apply("Gather", trip), _item_or_blank(items, trip))]

    return items.writer.repeat(count_of(positions), [_built(items, count, lambda _: _blank(items))], place)[0]


@converts("list_split")
def split(x: Term, sizes: Term | None = None, *, attrs: tuple[int, ...] = (0,)) -> Term:
    if sizes is None:
        return _built(x, size_of(x, 0), lambda trip: x.apply("Gather", trip))
    ends = sizes.apply("CumSum", sizes.like(0))
    starts = ends - sizes
    return _built(
        x,
        count_of(sizes),
        lambda trip: sliced(x, attrs[0], starts.apply("Gather", trip), ends.apply("Gather", trip)),
    )


@converts("list_sizes")
def sizes_along(items: Term, *, attrs: list[int]) -> Term:
    def step(trip: Term, sizes: Term) -> list[Term]:
        return [sizes.apply("Concat", unsqueezed(size_of(item_at(items, trip), attrs[0]), [0]), axis=0)]

    return items.writer.repeat(length(items), [items.writer.vector([]).with_dims([-1])], step)[0]
