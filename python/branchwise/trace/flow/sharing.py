"""Decides which containers live in shared stores, where a run-time integer names each of them.

A join copies a container, which cannot serve one that has several names at run time, such as an item of a
list of run-time length. The trace then starts again, and the lines that make such containers put them in a
store. Containers that may meet in one place form a *group*, which has one store.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

from branchwise.core import schemas, sites
from branchwise.core.aliasing import Life, Origin
from branchwise.core.context import refuse
from branchwise.core.hints import Group, Retry
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Array, Many, Record, Same, Schema
from branchwise.polyfills import StandIn
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.state.tracer import Tracer

WORTH_UNROLLING = 256  # Passes.
MOST_TOLD_APART = 32  # Objects from outside, by a flag for each. More get a roster if they can.
MOST_OPTIONS = 1000  # Objects that one value may be without a roster. Each costs a branch in every use.
_MOST_REPEATS = 3


class SharedStore(Store):
    """The store of a group, which lasts for a pass of the loop at `depth`, or for the call if that is 0."""

    def __init__(self, group: Group, depth: int) -> None:
        self.group = group
        self.depth = depth


def origin_of(site: sites.Site) -> Origin:
    """Identify what makes a container. Only the first levels of a recursion add to that."""
    counts: collections.Counter[tuple[int, int]] = collections.Counter()
    path = []
    for key in sites.path_of(site):
        counts[key] += 1
        if counts[key] <= _MOST_REPEATS:
            path.append(key)
    return tuple(path)


def prefers_unrolling(trace: Tracer) -> bool:
    """Whether the loops that are rolled on speculation are short. Unrolled, they may need no table."""
    is_short = trace.speculated_trips * trace.unrolled_trips <= WORTH_UNROLLING
    return bool(trace.speculating) and is_short and not trace.picks


def require_few_objects(count: int) -> None:
    if count > MOST_OPTIONS:
        raise refuse(
            f"a value here is one of more than {MOST_OPTIONS:,} objects, and each would need a branch.",
            "Keep their data in arrays, or in the attributes of a class that has no special methods.",
        )


def _retry(trace: Tracer) -> None:
    trace.hints.stored_on_speculation |= bool(trace.speculating)
    raise Retry


def polyfill(trace: Tracer, lives: Iterable[Life]) -> None:
    """Start again if a polyfill is still untried for one of these sets, deques or dicts."""
    keys: set[object] = set()
    for life in lives:
        keys.update([origin[0] for origin in life.origins] or [sites.key_of(life.site)])
    if not keys <= trace.hints.polyfilled:
        trace.hints.polyfilled.update(keys)
        _retry(trace)


def polyfill_items(trace: Tracer, item: Schema | None) -> None:
    """Likewise for the real sets and deques that a run would have to tell apart by a flag for each."""
    held = (value for value in schemas.constants_in(item) if type(value) in (set, collections.deque))
    polyfill(trace, [life for value in held if (life := trace.life_of(value)) and life.born])


def share(trace: Tracer, origins: Iterable[Origin], stores: Iterable[SharedStore] = ()) -> None:
    """Start again with all these in one group, unless they are."""
    if _unite(trace, origins, stores):
        _retry(trace)


def share_each(trace: Tracer, groups: Iterable[Iterable[Origin]]) -> None:
    """Likewise for several groups at once."""
    if sum(_unite(trace, origins, ()) for origins in groups):
        _retry(trace)


def _unite(trace: Tracer, origins: Iterable[Origin], stores: Iterable[SharedStore]) -> bool:
    shared = trace.hints.shared
    origins, stores = list(origins), list(stores)
    groups = {*(store.group for store in stores), *(shared[each] for each in origins if each in shared)}
    depths = {group.depth for group in groups if group.depth is not None} | {store.depth for store in stores}
    if len(groups) <= 1 and len(depths) <= 1 and all(origin in shared for origin in origins):
        return False
    united = Group(min(depths, default=None))
    members = [origin for origin, group in shared.items() if group in groups]
    shared.update(dict.fromkeys((*members, *origins), united))
    return True


def outlive_pass(trace: Tracer, store: SharedStore) -> None:
    """Start again with a store that lasts longer."""
    if store.group.depth is not None and store.group.depth >= store.depth > 0:
        store.group.depth = store.depth - 1
        _retry(trace)


def is_nested(schema: Schema | None) -> bool:
    """Whether a value holds a run or a pool, so that a run cannot hold it."""
    if is_tuple_of_numbers(schema):
        return False
    if type(schema) is Many or (type(schema) is Array and schema.is_storage):
        return True
    return any(map(is_nested, schemas.children(schema)))


def is_tuple_of_numbers(schema: Schema | None) -> bool:
    """Whether this is a tuple of any number of scalars, or of flat tuples of them. A run can hold those."""
    if type(schema) is not Record or schema.blueprint.type is not tuple or len(schema.items) != 1:
        return False
    if type(many := schema.items[0]) is not Many:
        return False
    item = many.item
    is_flat_tuple = type(item) is Record and item.blueprint.type is tuple and bool(item.items)
    return all(type(each) is Scalar for each in (schemas.children(item) if is_flat_tuple else (item,)))


def share_items(trace: Tracer, schema: Schema | None, *, if_nested: bool) -> None:
    """Start again if some containers at one place in a run's items are shared, and others should be too.

    With `if_nested`, so should those that a run cannot hold.
    """
    has_changed = False
    for records in _places(schema):
        origins = [origin for record in records for origin in _origins(record)]
        stores = [store for record in records for store in _shared_stores(record)]
        if stores or (if_nested and any(map(_holds_its_items, records))):
            has_changed |= _unite(trace, origins, stores)
    if has_changed:
        _retry(trace)


def _places(schema: Schema | None) -> Iterator[list[Record]]:
    """Yield the options of one real type, wherever a container may be."""
    by_type = collections.defaultdict(list)
    for option in schemas.options_of(schema):
        if type(option) is Record:
            kind = option.blueprint.type
            by_type[kind.real_type if issubclass(kind, Stored) else kind].append(option)
            if issubclass(kind, Stored):
                continue
        for child in schemas.children(option):
            yield from _places(child)
    for kind, records in by_type.items():
        if kind is list or any(issubclass(record.blueprint.type, Stored) for record in records):
            yield records


def _field(record: Record, name: str) -> tuple[Schema, ...]:
    return schemas.options_of(record.items[record.blueprint.keys.index(name)])


def _origins(record: Record) -> Iterator[Origin]:
    if not issubclass(record.blueprint.type, Stored):
        yield from record.origins
        return
    for store in _field(record, "store"):
        for pool in _field(store, "pool") if type(store) is Record else ():
            yield from pool.origins if type(pool) is Record else ()


def _shared_stores(record: Record) -> list[SharedStore]:
    options = _field(record, "store") if issubclass(record.blueprint.type, Stored) else ()
    return [each.value for each in options if type(each) is Same and type(each.value) is SharedStore]


def _holds_its_items(record: Record) -> bool:
    if issubclass(record.blueprint.type, Stored):
        return is_nested(record)
    return any(type(item) is Many for item in record.items)


def stores_in(schema: Schema | None) -> list[Store]:
    return [value for value in schemas.constants_in(schema) if isinstance(value, Store)]


def attribute_origin(kind: type, name: str) -> Origin:
    """Identify the boxes of one attribute (`trace/stores/boxes.py`)."""
    return ((id(kind), hash(name)),)


def box_links(trace: Tracer, before: Schema | None, after: Schema | None) -> None:
    """Start again with boxes, if a pass has lengthened a chain of objects, as of a tree's nodes."""
    links: set[Origin] = set()
    if _chain_length(after, (), links) > _chain_length(before, (), set()) > 1:
        share_each(trace, [[link] for link in links])


def _chain_length(schema: Schema | None, path: tuple[tuple[type, str], ...], links: set[Origin]) -> int:
    """Return how deep objects of one class nest, and collect the attributes by which they do."""
    if (
        type(schema) is not Record
        or schema.blueprint.kind != "object"
        or issubclass(schema.blueprint.type, StandIn)
    ):
        return max((_chain_length(child, path, links) for child in schemas.children(schema)), default=0)
    kind = schema.blueprint.type
    steps = [step for step in path if step[0] is kind]
    links.update(attribute_origin(*step) for step in steps)
    fields = zip(schema.blueprint.keys, schema.items, strict=True)
    return max(
        [len(steps) + 1, *(_chain_length(item, (*path, (kind, name)), links) for name, item in fields)]
    )
