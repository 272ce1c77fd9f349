"""Describes traced values as templates, from which a run builds the real objects."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise._engine import Template, Value
from branchwise.base import records
from branchwise.base.dtypes import DType, RealArray
from branchwise.core import flags, scalar_schemas, schemas, sites, structures
from branchwise.core.aliasing import Life, Root
from branchwise.core.context import refuse
from branchwise.core.hints import Retry, retry_with
from branchwise.core.host_objects import HostObject
from branchwise.core.numbers import Number
from branchwise.core.schemas import Run
from branchwise.core.storage import Packing, Sharing, Storage
from branchwise.core.structures import ATOMS, Blueprint
from branchwise.core.symbolic import ABSENT, Choice, Member, Mismatch, Symbolic, Text, needs_value
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn
from branchwise.polyfills.registry import Collection
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.boundary import exports
from branchwise.trace.flow import retyped, sharing
from branchwise.trace.objects import constness, host_calls, polyfilled
from branchwise.trace.state import call_state, handles, settings
from branchwise.trace.state.array_likes import Strings
from branchwise.trace.state.call_state import Objects, host_object, state_of
from branchwise.trace.state.tracer import Purpose, Tracer
from branchwise.trace.stores import access, fixed, words

_MAX_DEPTH = 200


def _remember(objects: Objects, key: int, built: object) -> object:
    state_of(objects).made[key] = built
    return built


def _recall_or_remember(objects: Objects, key: int, built: object) -> object:
    return state_of(objects).made.setdefault(key, built)


def locked(array: RealArray, is_locked: bool = True) -> RealArray:
    if not is_locked:
        return array
    view = array.view()
    view.flags.writeable = False
    return view


def in_order(blueprint: Blueprint, items: dict[Hashable, object], *ranks: int) -> Any:
    rank_of = dict(zip(blueprint.keys, ranks, strict=True))
    return structures.from_items(
        blueprint, {key: items[key] for key in sorted(items, key=rank_of.__getitem__)}
    )


def construct(blueprint: Blueprint, *items: object) -> Any:
    return structures.put_together(blueprint, items)


class TemplateWriter:
    """Collects the graph's values for one template."""

    def __init__(self, trace: Tracer, purpose: Purpose) -> None:
        self.trace = trace
        self.purpose = purpose
        self.values: list[Value] = []
        self.host_births: list[int] = []  # Of its host objects, and of the lists that may hold some.
        self._uses: collections.Counter[int] = collections.Counter()
        self._written: dict[int, Template] = {}
        self._storages: dict[Storage, Value | None] = {}
        self._runs: list[Run] = []
        self._containers: list[Life] = []
        self._related: set[Life] = set()
        self._keeps_types = purpose is not Purpose.RESULT  # Whether a retyped scalar shows its true type.

    def write(self, value: object) -> Template:
        self._survey(value, 0)
        if self.purpose is Purpose.RESULT:
            self._keeps_types = self.trace.stands_for_folding()
            self._find_related()
            leaving = [*self._containers, *(run.life for run in self._runs)]
            handles.number_the_shared(self.trace, [*leaving, *self.trace.outside.stored])
        elif self.purpose is Purpose.STORE:
            self.trace.outside.stored += [*self._containers, *(run.life for run in self._runs)]
            arrays = {root for run in self._runs for root in self._arrays_behind(run.life)}
            _allocate_again(arrays, self.trace.hints.pinned)
            for run in self._runs:
                self.trace.aliasing.read_for_ever(run.life)
            for life in self._containers:
                if life in self.trace.aliasing.sources:  # A joined copy would miss a write to its source.
                    self.trace.aliasing.read_for_ever(life)
        return self._write(value)

    def _parts(self, value: object) -> tuple[Blueprint, tuple[object, ...]] | None:
        """Take apart what a run must build anew."""
        life = self.trace.life_of(value)
        if life is not None:
            self.trace.note_read(life)
            if id(value) in self.trace.outside.origins and not life.is_published:
                return None
        elif not isinstance(value, (tuple, slice, Text, Member, HostObject, BaseException)):
            return None
        return structures.take_apart(value)

    def _survey(self, value: object, depth: int) -> None:
        value = self.trace.outside.as_made(value)
        if type(value) in ATOMS:
            return
        if depth > _MAX_DEPTH:
            raise refuse(f"a value is nested more than {_MAX_DEPTH} deep.", "Use a flatter structure.")
        self._uses[id(value)] += 1
        if self._uses[id(value)] > 1:
            return
        if type(value) is HostObject:
            self.host_births.append(getattr(value.handle, "born", 0))
        if type(value) is Tensor and value.storage is not None:
            self._storages[value.storage] = None
        elif type(value) is Run:
            if type(value.schema) not in (scalar_schemas.Scalar, schemas.Array):
                self.host_births.append(value.life.born)
            self._runs.append(value)
            for store in sharing.stores_in(value.schema):
                self._survey(store, depth + 1)
        elif isinstance(value, Store):
            if type(value) is fixed.FixedStore:
                fixed.give_up(self.trace)
            for items in (value.keys, value.values):
                for slot in self.trace.outside.contents(items):
                    self._survey(slot, depth + 1)
        elif type(value) is Choice:
            for _, option in value.options:
                self._survey(option, depth + 1)
        elif parts := self._parts(value):
            if (life := self.trace.life_of(value)) and not life.is_published:
                self._containers.append(life)
            for item in parts[1]:
                self._survey(item, depth + 1)

    def _find_related(self) -> None:
        """Note the results that may be one array. They share a buffer exactly when they are."""
        runs = [run.life for run in self._runs]
        roots = {life: self._arrays_behind(life) for life in (*(each.life for each in self._storages), *runs)}
        owners: dict[Root, Life] = {}
        for life, originals in roots.items():
            for root in originals:
                owner = owners.setdefault(root, life)
                if owner is not life:
                    self._related.update((owner, life))
        # These are not detached, so equal arrays among them must never be merged into one.
        exposed = {root for life in (*self._related, *runs) for root in roots[life]}
        if runs or len(exposed) > 1:
            _allocate_again(exposed, self.trace.hints.separate)

    def _arrays_behind(self, life: Life) -> set[Root]:
        return {root for root in self.trace.aliasing.roots(life) if root[0].is_array}

    def _add(self, value: Value) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _write(self, value: object) -> Template:
        value = self.trace.outside.as_made(value)
        if type(value) in ATOMS:
            return ("absent",) if value is ABSENT else ("static", value)
        if self._uses[id(value)] < 2 or type(value) in (Choice, Run) or retyped.is_retyped(value):
            return self._write_new(value)
        if id(value) not in self._written:
            self._written[id(value)] = ("call", _refuse_cycle, [])
            number = len(self._written)
            self._written[id(value)] = ("once", number, self._write_new(value))
        elif self._written[id(value)][0] != "once":
            _refuse_cycle()
        return self._written[id(value)]

    def _write_new(self, value: object) -> Template:
        if self._keeps_types and retyped.is_retyped(value):
            return self._write(retyped.revealed(self.trace, value))
        if type(value) is Tensor:
            return self._tensor(value)
        if type(value) is Number:
            return ("number", self._add(value.value))
        if type(value) is Choice:
            return self._choice(value)
        if type(value) is Run:
            self.trace.note_read(value.life)
            lists = [self._add(items) for items in value.lists]
            positions, is_shown = iter(range(len(lists))), self.purpose is Purpose.SHOW
            item = _item_template(self.trace, value, value.schema, positions, self._keeps_types, is_shown)
            return ("items", lists, item)
        if type(value) is Mismatch:
            raise value.error()
        if isinstance(value, Store):
            return self._store(value)
        if parts := self._parts(value):
            return self._structure(value, *parts)
        return self.trace.outside.origins.get(id(value)) or self._opaque(value)

    def _tensor(self, tensor: Tensor) -> Template:
        storage = tensor.storage
        if storage is None:
            return ("scalar", self._add(tensor.value))
        tensor._require_trace()
        tensor.may_have_alias |= self.purpose is Purpose.STORE
        base = self._storages.get(storage)
        if base is None:
            if self.purpose is Purpose.STORE:
                storage.share(self.trace)
            base = storage.read(self.trace)
            is_own = self.purpose is Purpose.RESULT and storage.life not in self._related
            if is_own and storage.contents.sharing is not Sharing.ALWAYS:
                # Merged ops may have given this buffer to an unrelated result too.
                base = self.trace.emit("detach", (base,))
            self._storages[storage] = base
        position = self._add(tensor.through_views(base, boxed=True))
        template = _array_template(position, tensor.ndim, tensor.packing)
        if self.purpose is Purpose.SHOW:
            is_locked = tensor.lock is not False and id(tensor) in self.trace.locked_arrays
            return _locked_template(self.trace, template, is_locked)
        template = self._with_metadata(tensor, template)
        if isinstance(lock := tensor.lock, Value):
            return ("call", locked, [template, ("number", self._add(lock))])
        return _locked_template(self.trace, template, lock)

    def _with_metadata(self, tensor: Tensor, template: Template) -> Template:
        if id(tensor) not in self.trace.annotated:
            return template
        _, dtype = self.trace.annotated[id(tensor)]
        if not constness.holds_own_state(self.trace, dtype):
            return ("call", np.ndarray.view, [template, ("static", dtype)])
        if sites.in_library(tensor.site):  # That is its own cache.
            return template
        raise refuse(
            "an array cannot leave the graph if its dtype's `metadata` holds what the function has made.",
            "Return that beside the array.",
            site=tensor.site,
        )

    def _store(self, store: Store) -> Template:
        """Return a template that makes a store's containers available, and gives the key to them."""
        trace = self.trace
        is_kept = self.purpose is Purpose.STORE
        if is_kept:
            access.keep(trace, store)
        pool = access.pool_of(trace, store)
        if store.is_table:
            listings = [trace.emit("table_contents", (pool, trace.constant(layouts))) for layouts in (0, 1)]
        else:
            listings = [trace.emit("row_contents", (pool,))]
        parts = [
            self._after_stores(items, ("list", list(map(self._write, items))))
            for items in (store.keys, store.values)
        ]
        parts += [("array", self._add(listing)) for listing in listings]
        return ("call", exports.register, [("objects",), ("static", id(store)), ("static", is_kept), *parts])

    def _after_stores(self, slots: Sequence[object], template: Template) -> Template:
        """Make available first the stores that the items of runs are in. Their template cannot."""
        stores = [store for slot in slots if type(slot) is Run for store in sharing.stores_in(slot.schema)]
        return ("call", exports.last, [*map(self._write, stores), template]) if stores else template

    def _choice(self, choice: Choice) -> Template:
        narrowed = flags.narrow(self.trace, choice)
        if type(narrowed) is not Choice:
            return self._write(narrowed)
        *first, (_, last) = narrowed.options
        options = [(self._add(flag), self._write(option)) for flag, option in first]
        return ("choice", [*options, (None, self._write(last))])

    def _structure(self, value: object, blueprint: Blueprint, items: tuple[object, ...]) -> Template:
        trace = self.trace
        may_leave = Stored if self.purpose is Purpose.STORE else (Stored, Collection)
        if isinstance(value, StandIn) and not isinstance(value, may_leave):
            raise polyfilled.unsupported(value, "keeping it after the call")
        _note_word(trace, blueprint)
        kept_types, self._keeps_types = self._keeps_types, self._keeps_types or type(value) is Text
        written = [self._write(item) for item in items]
        self._keeps_types = kept_types
        ranks = trace.key_ranks.get(id(value))
        template = structure_template(
            blueprint, written, ranks and [self._write(ranks[key]) for key in blueprint.keys]
        )
        template = self._after_stores(items, template)
        real = handles.real_objects(trace, value)
        if real and schemas.PUBLISHED not in real:
            template = _handled(trace, self._add(handles.handle_of(trace, value)), template)
        life = trace.life_of(value)
        if (
            life is None
            or isinstance(value, Stored)
            or not (life.is_published or self.purpose is Purpose.STORE)
        ):
            return template
        is_first = not life.is_published and not (trace.loop_starts and life.born < trace.loop_starts[-1])
        if not life.is_published and not is_first and life.last_write > trace.loop_starts[-1]:
            raise refuse(
                f"a {type(value).__name__} is changed in this loop and then stored in an outside object.",
                "Store it before the loop or after it, or store a copy.",
            )
        life.is_published = True
        trace.outside.origins[id(value)] = call_state.made_origin(id(value))
        keep = _remember if is_first else _recall_or_remember
        return ("call", keep, [("objects",), ("static", id(value)), template])

    def _known_set(self, members: set[object]) -> Template:
        items, layout = ("list", list(map(self._write, members))), _engine.set_layout(members)
        return ("call", _engine.arranged_set, [items, ("static", layout), ("static", False)])

    def _opaque(self, value: Any) -> Template:
        is_own = self.trace.life_of(value) is not None
        if is_own and type(value) is set:
            return self._known_set(fixed.contents_of(self.trace, value))
        if is_own and type(value) is collections.deque:
            return ("call", type(value), [("list", list(map(self._write, value))), ("static", value.maxlen)])
        if type(value) is Strings and (value.array.flags.writeable or self.purpose is Purpose.SHOW):
            return ("call", np.copy, [("static", value.array)])
        if type(value) is Strings:
            raise refuse("a view of an array of strings cannot leave the graph.", "Return a `.copy()` of it.")
        if isinstance(value, Symbolic) or constness.holds_own_state(self.trace, value):
            raise refuse(
                f"{structures.kind_of(value)} that was made inside the function cannot leave the graph.",
                "Hand over arrays, numbers, strings, or containers and records of them: `list(...)` may do.",
            )
        return ("static", value)


def _note_word(trace: Tracer, blueprint: Blueprint) -> None:
    if blueprint.kind == "text" and type(blueprint.extra[0]) is words.Vocabulary:
        if trace.hints.is_for_graph:
            raise needs_value("which string this is", "a `Graph`")
        trace.hands_out_words = True


def _array_template(position: int, rank: int, packing: Packing | None) -> Template:
    if packing:
        return (
            "call",
            records.unpack,
            [("array", position), ("static", packing.dtype), ("static", packing.is_record)],
        )
    return ("array" if rank else "array0", position)


def _locked_template(trace: Tracer, array: Template, lock: bool | None) -> Template:
    if lock is None:
        assert not trace.hints.flags_locks
        trace.hints.flags_locks = True
        raise Retry
    return ("call", locked, [array]) if lock else array


def _allocate_again(arrays: set[Root], hint: set[Hashable]) -> None:
    """Start the trace again, unless the sites that make these arrays have the hint already."""
    retry_with(hint, *(sites.key_of(life.site) for life, _ in arrays))


def _refuse_cycle() -> None:
    raise refuse("a structure that contains itself cannot leave the graph.", "Break the cycle.")


def structure_template(blueprint: Blueprint, items: list[Template], ranks: Any = None) -> Template:
    if blueprint.is_sequence:
        return (blueprint.kind, items)
    if blueprint.kind == "host":
        return ("call", host_object, [("objects",), *items])
    if blueprint.kind == "member":
        return ("call", blueprint.extra.members.__getitem__, items)
    if blueprint.kind == "text":
        function = blueprint.extra[0]
        return ("call", list(function).__getitem__ if type(function) is words.Vocabulary else function, items)
    if not blueprint.is_keyed:
        return ("call", functools.partial(construct, blueprint), items)
    if issubclass(blueprint.type, Stored):
        attributes = dict(zip(blueprint.keys, items, strict=True))
        place = [("objects",), attributes.pop("store"), attributes.pop("handle")]
        return ("call", exports.build, [("static", blueprint.type), *place, *attributes.values()])
    template = ("dict", blueprint.keys, items)
    if ranks:
        return ("call", functools.partial(in_order, blueprint), [template, *ranks])
    if blueprint.type is dict:
        return template
    built = ("call", functools.partial(structures.from_items, blueprint), [template])
    return ("call", blueprint.type.to_real, [built]) if issubclass(blueprint.type, Collection) else built


def _handled(trace: Tracer, position: int, template: Template) -> Template:
    """Return the template of a container with a handle. One that was stored outside is not built again."""
    if trace.outside.stored:
        template = ("call", handles.by_handle, [("objects",), ("number", position), template])
    return ("handled", position, template)


def _item_template(
    trace: Tracer,
    run: Run,
    schema: schemas.Schema | None,
    positions: Iterator[int],
    keeps_types: bool,
    is_shown: bool,
) -> Template:
    """Return the template of one item of a `Run`, whose leaves come in the order of `leaves.flatten`."""
    if isinstance(schema, scalar_schemas.Scalar):
        joined = ("number" if schema.is_weak else "scalar", next(positions))
        originals = [(next(positions), ("call", each.type, [joined])) for each in schema.flagged]
        if not keeps_types or not schema.originals:
            return joined
        retyped.require_flags(trace)
        return ("choice", [*originals, (None, joined)])
    if isinstance(schema, schemas.Array):
        array = _array_template(next(positions), len(schema.dims), schema.packing)
        lock = [("number", next(positions))] if schema.has_lock_leaf else []
        if is_shown:
            return array
        return ("call", locked, [array, *lock]) if lock else _locked_template(trace, array, schema.lock)
    if isinstance(schema, schemas.Record) and sharing.is_tuple_of_numbers(schema):
        (item,) = schemas.children(schema.items[0])
        columns = []
        for field in schemas.children(item) or (item,):
            assert isinstance(field, scalar_schemas.Scalar)
            if keeps_types and field.originals:
                raise refuse(
                    "the numbers in this tuple differ in type.", "Convert them to one.", site=run.life.site
                )
            columns.append(
                ("call", np.ndarray.tolist if field.is_weak else list, [("array", next(positions))])
            )
            for _ in field.flagged:
                next(positions)
        return ("call", tuple, [("call", zip, columns)] if type(item) is schemas.Record else columns)
    if isinstance(schema, schemas.Record):
        _note_word(trace, schema.blueprint)
        keeps_types = keeps_types or schema.blueprint.type is Text
        items = [_item_template(trace, run, item, positions, keeps_types, is_shown) for item in schema.items]
        ranks = [] if schema.is_ordered else [("number", next(positions)) for _ in items]
        template = structure_template(schema.blueprint, items, ranks)
        return _handled(trace, next(positions), template) if schema.real else template
    if isinstance(schema, schemas.Options):
        tests = [*(next(positions) for _ in schema.schemas[1:]), None]
        options = [
            _item_template(trace, run, option, positions, keeps_types, is_shown) for option in schema.schemas
        ]
        return ("choice", list(zip(tests, options, strict=True)))
    if isinstance(schema, schemas.Broken):
        raise schema.mismatch.error()
    value = schema.value if isinstance(schema, schemas.Same) else None
    if isinstance(value, Store):
        return ("static", id(value))
    if isinstance(value, (list, dict)) or constness.holds_own_state(trace, value):
        if (life := trace.life_of(value)) is not None:
            sharing.share(trace, life.origins)
        raise refuse(
            "the list of run-time length that is made here holds an object that has another name too.",
            "Add a copy of it to the list.",
            site=run.life.site,
        )
    return ("absent",) if value is ABSENT else ("static", value)


def call_later(
    trace: Tracer,
    function: Callable[..., object],
    args: Sequence[object],
    results: Sequence[tuple[DType, tuple[int, ...]]] = (),
    *,
    purpose: Purpose = Purpose.SHOW,
    before: Sequence[Template] = (),
    why: str | None = "it needs Python's own objects",
) -> tuple[Value, ...]:
    """Emit a call of `function(*before, *args)` on real objects, which happens on every run.

    `why` describes a host call to the user. It is `None` for a callback that they asked for.
    """
    if why is not None and not trace.allows_host_calls:
        raise refuse(
            f"this needs a host call ({why}), and `host_calls=False` forbids that.",
            "Do it outside the function, or ask for it with `bw.callback`.",
        )
    writer = TemplateWriter(trace, purpose)
    given = writer.write(tuple(args))
    if isinstance(function, host_calls.HostCall) and function.may_pass_on:
        trace.exposure.give(writer.values)
    makes_floats = trace.derivative_order > 0 and any(dtype.kind in "fc" for dtype, _ in results)
    hidden = trace.exposure.behind(min(writer.host_births)) if makes_floats and writer.host_births else []
    if why is None:
        function = trace.float_modes.applied_to(function)
    if given[0] == "tuple":
        trace.hosts.append((function, ("tuple", [*before, *given[1]])))
    else:
        trace.hosts.append((function, ("call", operator.add, [("tuple", list(before)), given])))
    settings.note_host(trace)
    if why is not None:
        trace.host_notes[len(trace.hosts) - 1] = why
    trace.memory_epoch += 1
    builder = trace.stamp()
    if makes_floats and why is not None:
        trace.float_hosts[builder.site] = why
    return builder.callback(len(trace.hosts) - 1, [*writer.values, *hidden], results)


def raise_later(trace: Tracer, error: BaseException | HostObject) -> None:
    """Emit the `raise` of an exception, which each run builds anew."""
    settings.require_restored(trace)
    writer = TemplateWriter(trace, Purpose.SHOW)
    trace.hosts.append((itself, writer.write((error,))))
    trace.stamp().fail(len(trace.hosts) - 1, writer.values)


def itself(error: BaseException) -> BaseException:
    return error
