"""Evaluates a pure function while tracing, with the checks that make its result hold for every run."""

from __future__ import annotations

import collections
import contextlib
import functools
import sys
import threading
import types
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from branchwise import numpy_api
from branchwise.base.dtypes import DTYPE_CODES, RealArray
from branchwise.core import context, operands, places, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import CALLBACK_FIX, plainly, refuse
from branchwise.core.host_objects import HostObject
from branchwise.core.places import Items
from branchwise.core.schemas import is_ragged
from branchwise.core.structures import MUTABLE_CONTAINERS
from branchwise.core.symbolic import Mismatch, Symbolic
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import memory
from branchwise.polyfills import StandIn
from branchwise.trace.flow import sides
from branchwise.trace.objects import constness, iteration, iterators, polyfilled, special_methods
from branchwise.trace.state import float_modes, mutation, purity, reads
from branchwise.trace.state.adopting import adopt, is_supported_array
from branchwise.trace.state.tracer import Tracer, running
from branchwise.trace.stores import fixed

_STEPS = 40  # About as much work as the checks take.
_CHANGING = frozenset(
    "add append appendleft clear discard extend extendleft pop popleft remove reverse rotate update "
    "difference_update intersection_update symmetric_difference_update __setitem__ __iand__ __ior__ __isub__ "
    "__ixor__".split()
)


class Evaluation:
    """One call of opaque code, and the checks that make its result hold for every run."""

    def __init__(self, trace: Tracer, function: Any, name: str) -> None:
        self.trace = trace
        self.use = f"`{name}`"
        self.function = function
        self.arrays: list[tuple[Tensor, RealArray]] = []

    def run(self, args: Args, kwargs: Kwargs) -> object:
        trace, function = self.trace, self.function
        trace.folding.overhead += _STEPS
        owner = getattr(function, "__self__", None)
        if isinstance(owner, (set, collections.deque)) and self._is_beyond(owner, args):
            polyfilled.retry_for(trace, owner)
            is_outside = trace.outside.is_outside(owner) and isinstance(owner, set)
            if is_outside and not constness.is_fixed(trace, args):
                raise refuse(
                    "this item is known only at run time, and the function also reads this set, which "
                    "outlives the call.",
                    "Change a copy that the function makes, with `set(...)`, and return that.",
                )
        if isinstance(owner, MUTABLE_CONTAINERS):
            is_read = function.__name__ not in _CHANGING
            owner = fixed.contents_of(trace, owner) if is_read else trace.outside.contents(owner)
            function = getattr(owner, function.__name__)
        moves_items = (
            isinstance(owner, (collections.deque, types.GeneratorType))
            or purity.package_of(function) == "itertools"
        )
        args = tuple(self._prepare(arg, moves_items) for arg in args)
        kwargs = {name: self._prepare(arg, moves_items) for name, arg in kwargs.items()}

        watched = self._inspect((owner, args, tuple(kwargs.values())), owner, moves_items)
        try:
            errstate = float_modes.errstate(trace.float_modes.raising())
            with errstate, _warnings_collected(purity.package_of(function)) as issued:
                box = [plainly(function, *args, **kwargs)]
        finally:
            self._account_for_writes(watched)
        for warning in issued:
            trace.call(warnings.warn, (str(warning), type(warning)), {})
        return self._adopt(box)

    def _is_beyond(self, container: object, args: Args) -> bool:
        """Whether a real set or deque cannot follow this call of its method."""
        trace, life = self.trace, self.trace.life_of(container)
        if life and trace.predates_region(life.born) and self.function.__name__ in _CHANGING:
            return True
        return isinstance(container, set) and not constness.is_fixed(trace, args)

    def _prepare(self, value: object, moves_items: bool) -> object:
        trace = self.trace
        if type(value) is iterators.Stream and not moves_items:
            return self._prepare(tuple(iteration.fixed_items(trace, value, self.use)), False)
        if type(value) is set and constness.is_fixed(trace, value):
            return fixed.contents_of(trace, value)
        if _must_be_traced(value) and not self._only_inspects():
            return Converting(trace, value)
        value = constness.expose(trace, polyfilled.members_of(trace, value) if moves_items else value)
        return value if moves_items or constness.is_fixed(trace, value) else self._concrete(value)

    def _only_inspects(self) -> bool:
        return purity.package_of(self.function) in ("inspect", "typing", "abc")

    def _concrete(self, value: object) -> object:
        if isinstance(value, np.ndarray) and value.dtype not in DTYPE_CODES:
            operands.lift(value)
        value = operands.lift(value)
        if type(value) is Mismatch:
            raise value.error()
        if type(value) is Tensor and (known := value.known()) is not None:
            if value.is_array:
                known = memory.laid_out_as(value, known)
                self.arrays.append((value, known))
            return known
        if type(value) in (list, tuple):
            concrete = type(value)(map(self._concrete, value))
            return context.own(self.trace, concrete) if type(value) is list else concrete
        if constness.is_fixed(self.trace, value) or purity.has_state(value):
            return value
        if type(value) is HostObject:
            raise value.refusal(self.use)
        if isinstance(value, StandIn):
            raise polyfilled.unsupported(value, self.use)
        if name := special_methods.first_impure(self.trace, value, special_methods.VALUES):
            raise special_methods.refusal(name, self.use)
        raise self._needs_values()

    def _needs_values(self) -> Exception:
        return refuse(
            f"{self.use} is not supported on values that are known only at run time.",
            "Run it in Python on every call, with `bw.callback(fn, result_spec, *args)`.",
        )

    def _inspect(
        self, values: object, owner: object, moves_items: bool
    ) -> list[tuple[places.ContainerPlace, Items]]:
        """Refuse what the call must not touch, and return the containers that it might change."""
        trace, watched = self.trace, []
        for value in constness.walk(trace, values):
            life = trace.life_of(trace.outside.canonical(value))
            if isinstance(value, StandIn) or (isinstance(value, Symbolic) and not moves_items):
                raise self._needs_values()
            if purity.package_of(type(value)) == "decimal":
                trace.outside.guard_by_repeating(_decimal_settings, "the decimal context")
            if isinstance(value, (list, tuple, dict)) and is_ragged(constness.children(trace, value)):
                raise refuse(f"{self.use} needs to know how many items it is given.", CALLBACK_FIX)
            if isinstance(value, dict) and id(trace.outside.canonical(value)) in trace.key_ranks:
                raise constness.unknown_order()
            if isinstance(value, MUTABLE_CONTAINERS) and life is not None:
                place = places.ContainerPlace(trace, trace.outside.canonical(value), life.born)
                trace.journal.touch(place)
                watched.append((place, place.get()))
            elif hasattr(type(value), "__next__") and type(value) is not iterators.Stream:
                iterators.require_own_iterator(trace, value, life.born if life else None)
            elif _is_opaque_state(value, is_owner=value is owner):
                if life is None or trace.predates_region(life.born):
                    name = trace.outside.name_of(value)
                    raise refuse(f"{self.use} could read or change `{name}` unseen.", CALLBACK_FIX)
                trace.journal.mark_irreversible(life.born)
        return watched

    def _account_for_writes(self, watched: list[tuple[places.ContainerPlace, Items]]) -> None:
        trace = self.trace
        for tensor, known in self.arrays:
            if known.tobytes() != tensor.known().tobytes():
                tensor.write("update", (operands.constant(known).value,))
        for place, before in watched:
            if not sides.is_unchanged(before, place.get()):
                if trace.predates_region(place.born):
                    raise refuse(
                        f"{self.use} changes `{sides.name_of_place(trace, place)}` under a run-time test.",
                        "Use a list's `append`, `pop` and item assignment, or an array.",
                    )
                mutation.replay_contents(trace, mutation.writable(trace, place.container))

    def _adopt(self, box: list[object]) -> object:
        trace = self.trace
        given = {id(known): tensor for tensor, known in self.arrays}
        if id(box[0]) in given:
            return given[id(box[0])]
        if given and isinstance(box[0], (list, dict)):
            _put_back(box[0], given)
        results = box[0] if isinstance(box[0], (list, tuple)) else box
        viewed = [
            tensor
            for tensor, known in self.arrays
            if any(
                isinstance(result, np.ndarray) and np.may_share_memory(result, known) for result in results
            )
        ]
        del results
        adopted = adopt(trace, box)
        for result in adopted if isinstance(adopted, (list, tuple)) else [adopted]:
            for source in viewed if type(result) is Tensor and result.storage else ():
                trace.aliasing.link(result.storage.life, source.storage.life, trace.clock)  # type: ignore[union-attr]
        return adopted


def _must_be_traced(value: object) -> bool:
    """Whether pure code could have an effect by calling this argument."""
    if purity.is_converted(value):
        return True
    is_function = isinstance(value, (types.FunctionType, functools.partial, *structures.BOUND_METHODS))
    if not is_function or numpy_api.lookup(value):
        return False
    return type(value) is functools.partial or not purity.is_pure(value, (), {})


@contextlib.contextmanager
def _warnings_collected(package: str) -> Iterator[list[Warning]]:
    """Hold back what a numerical function warns of, so that each run can issue it."""
    collected: list[Warning] = []
    if package not in ("numpy", "scipy"):
        yield collected
        return
    thread, show = threading.get_ident(), warnings.showwarning

    def collect(message: Any, *details: Any, **more: Any) -> None:
        if threading.get_ident() == thread:
            collected.append(message)
        else:
            show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = collect
        yield collected


def _put_back(container: Any, tensors: dict[int, Tensor]) -> None:
    """Replace the real arrays that opaque code was given, and has put in its result, by their tensors."""
    for key in reads.keys_of(container):
        container[key] = tensors.get(id(container[key]), container[key])


def _decimal_settings() -> tuple[object, ...]:
    context = sys.modules["decimal"].getcontext()
    return context.prec, context.rounding, context.Emin, context.Emax, tuple(context.traps.values())


def _is_opaque_state(value: object, *, is_owner: bool) -> bool:
    """Whether an object may hold state that compiled code uses and guards cannot see."""
    kind = type(value)
    if isinstance(value, (bytearray, memoryview)) or purity.package_of(kind) == "array":
        return True
    if structures.is_generator(value) or (purity.has_state(value) and not callable(value)):
        return True
    is_plain = isinstance(value, (type, types.ModuleType, tuple, frozenset, str, int, float)) or value is None
    return is_owner and not is_plain and purity.package_of(kind) == "scipy" and not _is_distribution(value)


def _is_distribution(value: object) -> bool:
    """Whether this is one of SciPy's own, such as `norm`. Its only state is that of its draws."""
    name = type(value).__name__.removesuffix("_gen")
    return vars(sys.modules.get("scipy.stats", sys)).get(name) is value


class Converting:
    """A function that is handed to opaque code, and is still converted when that calls it."""

    def __init__(self, trace: Tracer, function: Any) -> None:
        self._trace = trace
        self._function = function

    def __call__(self, *args: object, **kwargs: object) -> object:
        if running.trace is not self._trace:
            return self._function(*args, **kwargs)
        given = tuple(operands.constant(arg) if is_supported_array(arg) else arg for arg in args)
        return self._trace.call(self._function, given, kwargs)

    def __eq__(self, other: object) -> bool:
        return bool(self._function == (other._function if type(other) is Converting else other))

    def __hash__(self) -> int:
        return hash(self._function)

    def __getattr__(self, name: str) -> object:
        return getattr(self._function, name)
