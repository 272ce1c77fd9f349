"""The state that exists outside the trace: arguments, globals, closures and the objects they lead to.

Tracing never changes it. Each read adds a guard, and a write goes to an overlay or to a *shadow*, the
trace's copy of a container.
"""

from __future__ import annotations

import collections
import copy
import functools
import operator
import types
from array import ArrayType
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise._engine import Pattern, Template, Value
from branchwise.base import records
from branchwise.base.compact import Compact
from branchwise.base.dtypes import DTYPE_CODES, DType, RealArray
from branchwise.base.specs import TensorSpec, dims_of
from branchwise.core import samples, sites, structures
from branchwise.core.aliasing import Life
from branchwise.core.context import Trace, checked_dtype, leaked, refuse
from branchwise.core.hints import Retry
from branchwise.core.numbers import INT64_RANGE, NUMBER_DTYPES, Number
from branchwise.core.operands import input_array
from branchwise.core.schemas import Run
from branchwise.core.storage import Contents, Layout, Packing, Sharing, Storage
from branchwise.core.structures import ATOMS, DICTS, MUTABLE_CONTAINERS
from branchwise.core.symbolic import ABSENT, Symbolic
from branchwise.core.tensor import Numeric, Tensor
from branchwise.trace.state import array_likes, bulk, random_state
from branchwise.trace.state.reads import ReadLog

MAX_NESTING = 64
WHOLE, NOTHING = object(), object()  # How much of a container is read, if not the item of one key.
# Compiled containers that can change, and have no shadows.
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_WINDOWS = frozenset({bytearray, memoryview, ArrayType, types.MappingProxyType, *_DICT_VIEWS})


def same_keys(table: Collection[Hashable]) -> Pattern:
    """Return the pattern of a dict with these keys, whatever it holds."""
    return ("dict", type(table), tuple(table), [("any",)] * len(table))


def item_location(container: object, key: object) -> Hashable:
    """Identify a container's item, apart from an attribute of the same name."""
    return ("item", id(container), key) if type(container).__dictoffset__ else (id(container), key)


def location_of(kind: str, holder: object, key: Hashable) -> Hashable:
    return item_location(holder, key) if kind == "item" else (id(holder), key)


def _is_supported(dtype: DType) -> bool:
    return dtype in DTYPE_CODES or (not dtype.isnative and dtype.newbyteorder() in DTYPE_CODES)


class Outside:
    """What one trace has seen of outside state."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.overlay: dict[Hashable, Any] = {}
        self.names: dict[int, str] = {}  # Of the objects that reads have led to.
        self.instances: list[object] = []  # Those of them whose classes are written in Python.
        self.guard_names: list[str] = []
        self.constants: set[Hashable] = set()  # Locations whose number or container is fixed by a guard.
        self.blind: set[Hashable] = set()  # Written, though the trace does not know the result.
        self.set_unseen: set[Hashable] = set()  # Attributes that untraced code has been asked to set.
        self.keyed: set[int] = set()  # Dicts of which single items were read.
        self.shadows: dict[int, object] = {}
        self.origins: dict[int, Template] = {}  # How a run finds the real object behind one of the trace's.
        self.frozen: set[int] = set()  # Copies that cannot pass a write on.
        self.subclassed: list[RealArray | np.generic] = []  # Inputs whose subclass computes as `ndarray`.
        self.made: dict[int, tuple[object, Tensor]] = {}  # Real arrays inside what opaque code has made.
        self.stored: list[Life] = []  # The containers and runs that the call has put in outside objects.
        self.inputs: dict[int, tuple[Tensor, Value]] = {}  # Arrays from outside, and their parameters.
        self.array_arguments: dict[int, tuple[int, int]] = {}  # Each one's parameter, and its real id.
        self.pairs: set[tuple[int, int, bool]] = set()  # Those that `is` has compared, with its answer.
        self.argument_locations: dict[int, Hashable] = {}  # Of the lists, dicts and records passed.
        self.original_sets: dict[int, set[object]] = {}  # By their copies, whose order may differ.
        self.in_bulk: set[int] = set()  # Captured containers that are read without a shadow.
        self.kept = 0
        self.python_inputs = 0  # How many parameters hold Python's numbers.
        self.packs = False  # Whether one of those is a packed list.
        self.reads = ReadLog(trace, self.origins)
        self._arrays: dict[int, tuple[object, Tensor]] = {}
        self._stand_in_locations: dict[int, Hashable] = {}

    def guard(self, kind: str, holder: object, key: object, pattern: Pattern, name: str) -> None:
        self.trace.guards.append((kind, holder, key, pattern))
        self.guard_names.append(name)

    def guard_by_repeating(self, read: Callable[[], object], name: str) -> None:
        """Guard state that only Python code can read, at the price of running that on every call."""
        self.guard("value", read, None, ("test", _SameAnswer(read)), name)
        self.reads.note_read("call", functools.partial(_ask, read), None, name)

    def guard_items(self, value: object) -> None:
        """Guard what a library's object holds, if it is from outside and of a kind that can change."""
        filename = self.trace.site.code.co_filename
        if type(value).__module__ == "weakref" and sites.is_standard_library(filename):
            return  # A cache, such as that of `singledispatch`.
        if _has_hidden_items(value) and self.is_outside(value) and id(value) not in self.trace.dict_views:
            self.guard_by_repeating(functools.partial(_items_of, value), self.name_of(value))

    def name_of(self, value: object) -> str:
        return self.names.get(id(value)) or type(value).__name__

    def read(self, kind: str, holder: object, key: object, found: object, name: str) -> Any:
        """Return what traced code sees of `found`, which is what a guard of that kind reads now."""
        location = location_of(kind, holder, key)
        self.require_known(location)
        self.reads.note_read(kind, holder, key, name)
        if location not in self.overlay:
            if isinstance(found, Symbolic):
                return found
            pattern, self.overlay[location] = self.describe(found, location, name, is_argument=False)
            self.guard(kind, holder, key, pattern, name)
        return self.overlay[location]

    def read_field(self, holder: object, key: str, found: object, name: str) -> object:
        """Like `read`, for an attribute that takes `getattr` to read."""
        location = ("field", id(holder), key)
        self.reads.note_read("call", functools.partial(getattr, holder, key, ABSENT), None, name)
        if location not in self.overlay:
            pattern, self.overlay[location] = self.describe(found, location, name, is_argument=False)
            self.guard("value", holder, None, ("fields", type(holder), (key,), [pattern]), name)
        return self.overlay[location]

    def require_known(self, location: Hashable) -> None:
        if location in self.blind:
            self.trace.hints.tracked.add(location)
            raise Retry

    def describe(
        self, value: object, location: Hashable, name: str, *, is_argument: bool, depth: int = 0
    ) -> tuple[Pattern, Any]:
        """Return the pattern that later values must match, and what the traced code gets."""
        kind = type(value)
        if value is ABSENT:
            return ("missing",), value
        if id(value) in self.made:
            return ("static", value), self.as_made(value)
        if kind in NUMBER_DTYPES or (isinstance(value, np.generic) and value.dtype in DTYPE_CODES):
            return self._describe_scalar(value, location, name, is_argument)
        if kind in ATOMS or isinstance(value, (str, bytes)):
            return ("static", value), value
        if isinstance(value, Symbolic):
            raise leaked(getattr(value, "site", self.trace.site))
        if type(value) is TensorSpec:
            if is_argument:
                return self._describe_feed(value, value.name or name)
        elif isinstance(value, np.ndarray) and not array_likes.is_plain(value):
            return self._describe_foreign(value, location, name)
        elif type(value) is np.ndarray and value.dtype.kind == "U":
            strings = array_likes.Strings(value.copy())
            strings.array.flags.writeable = False  # As its views then are, which marks them.
            return self.keep(("test", array_likes.SameStrings(value)), strings), strings
        elif isinstance(value, (np.ndarray, np.generic)):
            if is_argument or _is_supported(value.dtype) or records.is_structured(value.dtype):
                pattern, tensor = self._describe_array(value, self._dims(value.shape, location), name)
                if is_argument and pattern[0] == "array":
                    self.array_arguments[id(tensor)] = (pattern[1], id(value))
                return pattern, tensor
        elif isinstance(value, _engine.VariableBase):
            if is_argument and location not in self.trace.hints.identified:
                return self._describe_variable(value, location, name)
        elif structures.is_generator(value):
            if is_argument:
                stand_in = random_state.scratch_copy(value)
                return self.keep(("instance", kind), stand_in), stand_in
        elif kind is set and is_argument and (depth or self.trace.hints.varies(location, id(value))):
            return self._describe_set(value)
        elif self._is_walked(value, location, is_argument):
            return self._describe_structure(value, location, name, is_argument, depth)
        elif array_likes.is_array_like(value) and location not in self.trace.hints.identified:
            return self._describe_foreign(value, location, name)
        if id(value) not in self.names and structures.is_python_class(kind) and not isinstance(value, type):
            self.guard("value", value, None, ("instance", kind), f"the class of {name}")  # A reload sets it.
            self.instances.append(value)
        self.names.setdefault(id(value), name)
        return ("static", value), value

    def _describe_array(
        self, array: RealArray | np.generic, dims: tuple[int, ...], name: str
    ) -> tuple[Pattern, Tensor]:
        if records.is_structured(array.dtype):
            return self._describe_structured(array, dims, name)
        dtype = checked_dtype(array.dtype, name)
        index, tensor = input_array(self.trace, dtype, dims, name)
        assert tensor.storage is not None
        self.inputs[id(tensor)] = (tensor, tensor.storage.contents.value)
        if type(array) is np.ndarray:
            return ("array", index, dtype, dims), tensor
        self.subclassed.append(array)
        return ("foreign", index, type(array), dtype, dims, array_likes.if_plain), tensor

    def _describe_structured(
        self, array: RealArray | np.generic, dims: tuple[int, ...], name: str
    ) -> tuple[Pattern, Tensor]:
        dtype, dims = array.dtype, (*dims, array.dtype.itemsize)
        index, data = input_array(self.trace, records.BYTE, dims, name)
        assert data.storage is not None
        tensor = data.packed(Packing(dtype, isinstance(array, np.void)))
        tensor.born = 0
        self.inputs[id(tensor)] = (tensor, data.storage.contents.value)
        if type(array) not in (np.ndarray, np.void):
            self.subclassed.append(array)
        return (
            "foreign",
            index,
            type(array),
            records.BYTE,
            dims,
            functools.partial(records.feed, dtype),
        ), tensor

    def _describe_foreign(
        self, value: object, location: Hashable, name: str
    ) -> tuple[Pattern, array_likes.Foreign]:
        kind, stand_in = type(value), array_likes.Foreign(value, location, name)
        pattern: Pattern = ("instance", kind)
        if ways := self.trace.hints.conversions.get(kind):
            converter = array_likes.Converter(ways)
            try:
                array = converter.convert(value)
                if not _is_supported(array.dtype):
                    raise TypeError(f"the dtype {array.dtype} is not supported")
            except Exception as error:
                stand_in.problem = str(error).rstrip(".")
            else:
                dtype, dims = checked_dtype(array.dtype), self._dims(array.shape, location)
                index, stand_in.tensor = input_array(self.trace, dtype, dims, name)
                stand_in.is_copied = not np.may_share_memory(array, converter.convert(value))
                pattern = ("foreign", index, kind, dtype, dims, converter)
        return self.keep(pattern, stand_in), stand_in

    def _describe_scalar(
        self, value: object, location: Hashable, name: str, is_argument: bool
    ) -> tuple[Pattern, object]:
        kind, hints = type(value), self.trace.hints
        if isinstance(value, np.generic):
            if is_argument or hints.varies(location, value.tobytes()):
                index, tensor = self._scalar_input(Tensor, value.dtype, name)
                return ("scalar", index, value.dtype), tensor
        else:
            can_vary = kind in (float, complex) or (
                value in INT64_RANGE and (kind is int or location in hints.rewritten)
            )
            if can_vary and hints.varies(location, repr(value)):
                index, result = self._scalar_input(Number, NUMBER_DTYPES[kind], name)
                self.python_inputs += 1
                return ("number", index, kind), result
        self.constants.add(location)
        return ("static", value), value

    def _scalar_input(self, kind: type[Numeric], dtype: DType, name: str) -> tuple[int, Any]:
        index, parameter = self.trace.parameter(dtype, (), name)
        scalar = kind(parameter)
        scalar.born = 0
        return index, scalar

    def _describe_feed(self, spec: TensorSpec, name: str) -> tuple[Pattern, Tensor]:
        dims = dims_of(spec)
        if dims:
            index, tensor = input_array(self.trace, spec.dtype, dims, name)
        else:
            index, tensor = self._scalar_input(Tensor, spec.dtype, name)
        return ("feed", index, name, spec.dtype, dims), tensor

    def _dims(self, shape: tuple[int, ...], location: Hashable) -> tuple[int, ...]:
        varies = self.trace.hints.varies
        return tuple(
            -1 if varies((location, "axis", axis), size) else size for axis, size in enumerate(shape)
        )

    def _describe_variable(self, variable: Any, location: Hashable, name: str) -> tuple[Pattern, object]:
        # The stand-in keeps the argument apart from the same Variable reached through a closure.
        stand_in = variable._stand_in()
        pattern, tensor = self._variable_input(variable, name)
        self._arrays[id(stand_in)] = (stand_in, tensor)
        self._stand_in_locations[id(stand_in)] = location
        return self.keep(pattern, stand_in), stand_in

    def _variable_input(self, variable: Any, name: str) -> tuple[Pattern, Tensor]:
        """Return the pattern of a Variable, and the tensor of its elements, or of its codes if it has any."""
        compact = variable._compact
        if compact is None:
            index, tensor = input_array(self.trace, variable.dtype, variable.shape, name, read_only=True)
            return ("variable", index, variable.dtype, variable.shape), tensor
        codes, tensor = self._describe_array(compact.codes, compact.codes.shape, name)
        parts = ("sequence", Compact, [("constants", tuple, compact.form), codes])
        return ("fields", type(variable), ("_compact",), [parts]), tensor

    def _decoded(self, compact: Compact, codes: Tensor) -> Tensor:
        """Return a compact Variable's values as they are now. As in plain code, that is a read-only copy."""
        value = self.trace.emit("decode", (codes.value,), compact.form)
        boxed = value if value.shape else self.trace.emit("full", (value, self.trace.constant(1)))
        storage = Storage(self.trace, Contents(boxed, Sharing.NEVER), Layout.C)
        return Tensor.over(self.trace, storage, zero_rank=not value.shape, read_only=True)

    def require_identity(self, variable: object) -> None:
        """If this stands for any Variable argument, start again with a trace for that very one."""
        if id(variable) in self._stand_in_locations:
            self.require_all_identities()

    def require_all_identities(self) -> None:
        """Start again if any Variable argument has a stand-in, which hides that a closure reaches it too."""
        if self._stand_in_locations:
            self.trace.hints.identified.update(self._stand_in_locations.values())
            raise Retry

    def refuse_for_subclass(self, value: object, matters: Callable[[object], object], use: str) -> None:
        """Refuse if an array may be of an input's subclass, which a tensor forgets, and that `matters`."""
        if type(value) is Tensor and value.is_array:
            for array in filter(matters, self.subclassed):
                raise refuse(
                    f"{use} depends on whether this array is {structures.kind_of(array)}, as an input is.",
                    "Ask before the call, or pass `np.asarray` of that input.",
                )

    def values_read(self) -> list[Any]:
        """Return what traced code sees of all that was read so far, arguments aside."""
        return [*self.overlay.values(), *(tensor for _, tensor in self._arrays.values())]

    def _is_walked(self, value: Any, location: Hashable, is_argument: bool) -> bool:
        if structures.has_items_and_attributes(value):
            return False
        if type(value) is tuple or structures.is_namedtuple(value):
            return is_argument or len(value) <= samples.LONG
        if type(value) is slice:
            return True
        is_record = structures.is_dataclass_instance(value) and structures.is_record_type(type(value))
        if is_record and (type(value) in self.trace.hints.rosters or not structures.reads_plainly(value)):
            return False
        if type(value) is not list and type(value) not in DICTS and not is_record:
            return False
        # A captured container goes by identity, unless it keeps being replaced.
        self.constants.add(location)
        hints = self.trace.hints
        return location not in hints.identified and (is_argument or hints.varies(location, id(value)))

    def _describe_structure(
        self, value: object, location: Hashable, name: str, is_argument: bool, depth: int
    ) -> tuple[Pattern, object]:
        if depth > MAX_NESTING:
            raise refuse(
                f"`{name[:40]}...` is nested more than {MAX_NESTING} deep, or contains itself.",
                "Pass a flatter structure, or wrap it in an ordinary object.",
            )
        parts = structures.take_apart(value)
        assert parts is not None
        blueprint, items = parts
        known: Sequence[Pattern | None] = (None,) * len(items)
        if blueprint.kind != "object" and bulk.is_large(items):
            survey = bulk.Survey.of(self.trace, value, items)
            if is_argument and survey.wants_packing(self.trace, location, is_argument=True):
                pattern, run = self._pack(survey, name)
                return self._own(pattern, blueprint.type([run]), location, is_argument)
            if not survey.wants_inputs(self.trace, location):
                if survey.whole is not None:
                    return self._own(survey.whole, copy.copy(value), location, is_argument)
                known = survey.patterns
        patterns, traced = [], []
        for position, (item, fixed) in enumerate(zip(items, known, strict=True)):
            inner = location, blueprint.keys[position] if blueprint.is_keyed else position
            if fixed is not None and type(item) not in (list, dict):
                pattern, seen = fixed, item
            elif fixed is not None and is_argument and inner not in self.trace.hints.identified:
                pattern, seen = self._own(fixed, item.copy(), inner, is_argument)
            else:
                child = structures.child_name(name, blueprint, position)
                pattern, seen = self.describe(item, inner, child, is_argument=is_argument, depth=depth + 1)
            patterns.append(pattern)
            traced.append(seen)
        if blueprint.kind == "slice":
            pattern = ("fields", slice, ("start", "stop", "step"), patterns)
        elif blueprint.kind == "dict":
            pattern = ("dict", blueprint.type, blueprint.keys, patterns)
        elif blueprint.kind == "object":
            table = structures.instance_dict(value)
            extra = {} if table is None else {"__dict__": same_keys(table)}  # No attribute more.
            pattern = ("fields", blueprint.type, (*blueprint.keys, *extra), [*patterns, *extra.values()])
        else:
            pattern = ("sequence", blueprint.type, patterns)
        return self._own(pattern, structures.put_together(blueprint, traced), location, is_argument)

    def _own(
        self, pattern: Pattern, stand_in: object, location: Hashable, is_argument: bool
    ) -> tuple[Pattern, object]:
        """Finish describing a structure. If it can change, a run must find the real one."""
        if isinstance(stand_in, (tuple, slice)):
            return pattern, stand_in
        if is_argument:
            self.argument_locations[id(stand_in)] = location
        return self.keep(pattern, stand_in), stand_in

    def _pack(self, survey: bulk.Survey, name: str) -> tuple[Pattern, Run]:
        self.packs = True
        self.python_inputs += survey.are_pythons
        return survey.packed(self.trace, name)

    def _describe_set(self, members: Any) -> tuple[Pattern, object]:
        stand_in = members.copy()
        self.original_sets[id(stand_in)] = members
        is_alike = functools.partial(_has_items, set, tuple(members), _layout_of(members))
        return self.keep(("test", is_alike), stand_in), stand_in

    def keep(self, pattern: Pattern, stand_in: object) -> Pattern:
        """Make `stand_in` the trace's own, standing for whichever object matches `pattern` in a call."""
        self.trace.register(stand_in, born=0)
        self.origins[id(stand_in)] = ("object", self.kept)
        self.kept += 1
        return ("keep", self.kept - 1, pattern)

    def by_reference(self, array: Any) -> Tensor:
        """Return an array or a Variable that is always this object, whatever it holds."""
        if id(array) in self.made:
            return self.made[id(array)][1]
        if id(array) not in self._arrays:
            if not isinstance(array, np.ndarray):
                name = getattr(array, "name", None) or self.name_of(array)
                pattern, tensor = self._variable_input(array, name)
            else:
                name = self.name_of(array)
                if not array_likes.is_plain(array):
                    raise array_likes.own_meaning(array, name, "this use")
                pattern, tensor = self._describe_array(array, array.shape, name)
            self.guard("value", array, None, pattern, name)
            self._arrays[id(array)] = (array, tensor)
        tensor = self._arrays[id(array)][1]
        compact = None if isinstance(array, np.ndarray) else array._compact
        return tensor if compact is None else self._decoded(compact, tensor)

    def as_made(self, value: object) -> Any:
        """Return the tensor of a real array that belongs to the call, and all else unchanged."""
        return self.made[id(value)][1] if id(value) in self.made else value

    def is_outside(self, value: object) -> bool:
        return id(value) not in self.trace.lives

    def canonical(self, value: object) -> object:
        """Return the one object that stands for this identity."""
        shadow = self.shadows.get(id(value), value)
        return shadow if type(shadow) is type(value) else value

    def contents(self, container: object, key: object = WHOLE) -> Any:
        """Return a container to read from: itself if it is the trace's own, else its shadow."""
        kind = type(container)
        if not isinstance(container, MUTABLE_CONTAINERS):
            is_hidden = kind is not tuple and isinstance(container, tuple) and structures.hides_items(kind)
            return structures.stored_items(container) if is_hidden else container
        if (
            kind is not list
            and isinstance(container, (set, collections.deque))
            and structures.hides_items(kind)
        ):
            raise refuse(
                f"{structures.kind_of(container)} has its own way to its items, which a graph cannot follow.",
                "Pass a list of them.",
            )
        entry = self.trace.lives.get(id(container))
        if entry is not None and type(container) is not list and structures.hides_items(kind):
            if id(container) not in self.shadows:
                shadow = self.shadows[id(container)] = structures.stored_items(container)
                self.trace.lives[id(shadow)] = (shadow, entry[1])
            entry = None
        if entry is None:
            if id(container) not in self.shadows:
                with self.reads.paused():
                    self._make_shadow(container)
            entry = self.trace.lives[id(self.shadows[id(container)])]
        self.trace.note_read(entry[1])
        if key is WHOLE:
            self.reads.note_read("contents", entry[0])
        elif key is not NOTHING:
            self.reads.note_read("item", entry[0], key)
        return entry[0]

    def _make_shadow(self, container: Any) -> None:
        self.require_known(id(container))
        name = self.name_of(container)
        is_hidden = structures.hides_items(type(container))
        shadow = structures.stored_items(container) if is_hidden else copy.copy(container)
        if isinstance(container, (list, dict)):
            self.guard("value", container, None, self._read_items(container, shadow, name), name)
        else:
            is_unchanged = functools.partial(
                _has_items, type(container), tuple(container), _layout_of(container)
            )
            self.guard("value", container, None, ("test", is_unchanged), name)
        if type(container) is set:
            self.original_sets[id(shadow)] = container
        self._add_shadow(container, shadow, name)

    def _read_items(self, container: Any, shadow: Any, name: str) -> Pattern:
        """Fill the shadow of a captured list or dict, and return the pattern of its own guard."""
        keys = tuple(shadow) if isinstance(container, dict) else range(len(shadow))
        items = tuple(shadow.values() if isinstance(container, dict) else shadow)
        known: Sequence[Pattern | None] = (None,) * len(items)
        if len(items) > samples.LONG:
            survey = bulk.Survey.of(self.trace, container, items)
            if survey.wants_packing(self.trace, id(container), is_argument=False):
                self.trace.hints.packed[id(container)] = name
                raise Retry
            if survey.whole is not None:
                return survey.whole
            known = survey.patterns
        patterns: list[Pattern] = []
        for key, item, fixed in zip(keys, items, known, strict=True):
            if fixed is None:
                shadow[key] = self.read("item", container, key, item, f"{name}[{key!r}]")
            patterns.append(
                ("any",) if fixed is None else ("static", item) if type(item) in (list, dict) else fixed
            )
        shape = (
            ("dict", type(container), keys) if isinstance(container, dict) else ("sequence", type(container))
        )
        return (*shape, patterns)

    def guard_in_bulk(self, containers: tuple[Any, ...]) -> set[int]:
        """Guard many captured containers at once. Return the ids of those that need no shadow to be read."""
        if self.trace.hints.calls_back or not bulk.is_large(containers):
            return set()
        unseen = set(map(id, containers)).difference(self.trace.lives, self.shadows, self.blind)
        pairs = [
            (each, pattern)
            for each in containers
            if id(each) in unseen and (pattern := bulk.pattern_of(each))
        ]
        if not pairs:
            return set()
        rows, patterns = zip(*pairs, strict=True)
        self.guard(
            "value", rows, None, ("sequence", tuple, patterns), "an item of a large captured container"
        )
        self.in_bulk.update(map(id, rows))
        return set(map(id, rows))

    def pack_captured(self) -> None:
        """Feed the captured lists that keep changing. Their items must be older than any branch."""
        hints = self.trace.hints
        for key, name in hints.packed.items():
            survey = hints.surveys[key]
            hints.varying[key, "items"] = None
            pattern, run = self._pack(survey, name)
            self.guard("value", survey.container, None, pattern, name)
            self._add_shadow(survey.container, [run], name)

    def _add_shadow(self, container: object, shadow: object, name: str) -> None:
        self.shadows[id(container)] = shadow
        self.origins[id(shadow)] = ("static", container)
        self.names[id(shadow)] = name
        self.trace.register(shadow, born=0)


def _has_hidden_items(value: object) -> bool:
    kind = type(value)
    if kind in _WINDOWS or (hasattr(kind, "_length_") and structures.is_c_data(value)):
        return True
    package = kind.__module__.partition(".")[0]
    if package in ("configparser", "weakref"):
        return isinstance(value, Mapping)
    return package in ("numpy", "scipy") and callable(value) and structures.is_python_class(kind)


def _items_of(container: Any) -> tuple[object, ...]:
    if type(container).__module__ == "configparser":
        parser = getattr(container, "parser", container)
        return tuple((section, *parser.items(section, raw=True)) for section in parser)
    if callable(container):  # A polynomial or an interpolant.
        held = structures.attributes_of(container).values()
        return tuple(array.tobytes() for array in held if isinstance(array, np.ndarray))
    return tuple(container.items() if isinstance(container, Mapping) else container)


def _ask(read: Callable[[], object]) -> object:
    try:
        return read()
    except LookupError:
        return ABSENT


class _SameAnswer:
    def __init__(self, read: Callable[[], object]) -> None:
        self.answer = _ask(read)

    def __call__(self, read: Callable[[], object]) -> bool:
        return structures.same_constant(_ask(read), self.answer)


def _layout_of(container: Collection[object]) -> object:
    return _engine.set_layout(container) if isinstance(container, set) else len(container)


def _has_items(kind: type, items: tuple[object, ...], layout: object, container: Collection[object]) -> bool:
    """The guard of a set or a deque."""
    if type(container) is not kind or _layout_of(container) != layout:
        return False
    return all(map(operator.is_, container, items)) or all(map(structures.same_constant, container, items))
