"""The state of the trace that is running on this thread."""

from __future__ import annotations

import abc
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, TypeVar

import numpy as np

from branchwise import _engine
from branchwise._engine import Guard, Host, Value
from branchwise.base.dtypes import DTYPE_CODES, DTYPE_NAMES, DTYPES, INT64, DType, RealArray
from branchwise.base.errors import LeakedTensorError, TraceError
from branchwise.core import sites
from branchwise.core.aliasing import Aliasing, Life
from branchwise.core.folding import Folding
from branchwise.core.hints import Hints
from branchwise.core.journal import Journal, Place
from branchwise.core.loop_log import LoopLog
from branchwise.core.sites import Site

MAX_OPS = 1_000_000  # Checked at each call and unrolled pass.
_SHALLOW = 8  # Nested calls or regions, which take about a kilobyte of stack each.
_STACK_RESERVE = 64 << 10  # Bytes.

# A test: decided already, or a bool scalar of the graph.
Flag: TypeAlias = bool | Value

# Integers, real or not, that rise in the order of a dict's keys.
Ranks: TypeAlias = dict[Hashable, SupportsIndex]

T = TypeVar("T")


class DictView(NamedTuple):
    view: object
    table: dict[Hashable, object]
    kind: str  # "keys", "values" or "items".


CALLBACK_FIX = (
    "Run it on every call with `bw.callback(fn, result_spec, *args)`, or call it outside the function."
)


class Unreachable(BaseException):
    """Every way to this point raises at run time, so there is nothing more to trace here."""


class Trace(abc.ABC):
    """One attempt at turning one call into a graph, as a rule that emits ops sees it."""

    def __init__(self, site: Site, hints: Hints) -> None:
        self.builder = _engine.Builder()
        self.hints = hints
        self.journal = Journal()
        self.aliasing = Aliasing(self.journal)
        self.guards: list[Guard] = []
        self.hosts: list[Host] = []
        self.parameter_count = 0
        self.matrix_inputs: list[Value] = []
        self.contiguous_of: dict[int, tuple[Any, Any, str]] = {}  # Arrays that are another, or its copy.
        self.reshapes: dict[Life, int] = {}  # Results that may be views, with the layout of their source.
        self.exposed: set[Life] = set()  # Arrays whose addresses or strides the graph looks at.

        self.site = site
        self.sites: list[Site] = [site]
        self._stamped = site

        self.clock = 1
        self.emitted = 0
        self.foreign_loops = 0  # How many ops run another library's loop, which may raise anything.
        self.memory_epoch = 0  # Rises whenever shared memory may have changed.
        self.layout = 0  # The least certain layout among the arrays that the current operation has read.
        self.region_starts: list[int] = []
        self.loop_starts: list[int] = []
        self.lives: dict[int, tuple[object, Life]] = {}  # The Python objects that this trace made.
        self.cells: dict[int, Place] = {}  # The local variables of converted code.
        self.dict_views: dict[int, DictView] = {}
        self.flag_definitions: dict[int, tuple[Value, Flag, Flag, Flag]] = {}
        self.reordered: set[Life] = set()  # Real sets whose order an undo has not restored.
        self.item_types: dict[int, tuple[object, set[type]]] = {}  # Of long sequences that never change.
        self.key_ranks: dict[int, Ranks] = {}  # Of dicts whose order depends on the run.

        self.derivative_order = 0  # How many differentiated calls enclose this point.
        self.folding = Folding(hints)
        self.unrolled_trips = 1
        self.speculating = 0
        self.speculated_trips = 1  # Of all the loops that are being rolled on speculation.
        self.loop_log = LoopLog()
        self.raised_types: list[type[BaseException]] = []
        self.error_sites: dict[int, tuple[BaseException, Site]] = {}
        self.refusal: TraceError | None = None
        self.awaiting = 0  # How many blocks around this point can catch the error of an op.
        self.observer: Callable[[str, Sequence[Value], object], None] | None = None  # Of each op and result.
        self.risks = 0
        self.rolled_a_risk = False

    @abc.abstractmethod
    def lift(self, array: RealArray | _engine.VariableBase) -> Any:
        """Return the tensor of an array that exists outside the trace."""

    @abc.abstractmethod
    def check_as_branch(
        self, ok: Flag, kind: type[Exception], message: Callable[..., str], values: tuple[object, ...]
    ) -> bool:
        """Trace a check as a branch that raises, if an `except` awaits its error. Return whether one does."""

    @abc.abstractmethod
    def attempt(self, op: str, inputs: Sequence[Value], attrs: Sequence[float]) -> Any:
        """Add an op whose error an `except` may await."""

    @abc.abstractmethod
    def warn(self, message: str, category: type[Warning]) -> None:
        """Issue a warning on every run that gets here."""

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def take_risk(self) -> None:
        """Note a step whose result may not fit int64. A trace that knows its operands is to be preferred."""
        self.risks += 1
        self.rolled_a_risk |= bool(self.speculating)

    def stamp(self) -> _engine.Builder:
        """Return the builder, set to give new nodes the current site."""
        if self.site is not self._stamped:
            self._stamped = self.site
            self.builder.site = len(self.sites)
            self.sites.append(self.site)
        self.emitted += 1
        return self.builder

    def emit(self, op: str, inputs: Sequence[Value], attrs: Sequence[float] = ()) -> Value:
        """Add an op of `docs/internals/ops.md`, and return its result."""
        result: Value = self._emit(op, inputs, attrs)
        return result

    def emit_several(
        self, op: str, inputs: Sequence[Value], attrs: Sequence[float] = ()
    ) -> tuple[Value, ...]:
        """Add an op that may have several results."""
        results = self._emit(op, inputs, attrs)
        return results if isinstance(results, tuple) else (results,)

    def _emit(self, op: str, inputs: Sequence[Value], attrs: Sequence[float]) -> Any:
        result = self.attempt(op, inputs, attrs) if self.awaiting else self.add_node(op, inputs, attrs)
        if self.observer is not None:
            self.observer(op, inputs, result)
        return result

    def add_node(self, op: str, inputs: Sequence[Value], attrs: Sequence[float] = ()) -> Any:
        """Add an op whose error nothing catches."""
        try:
            result = self.stamp().emit(op, inputs, attrs)
        except NotImplementedError as error:
            raise refuse(f"{error}.") from None
        if self.loop_log.passes or self.unrolled_trips > 1:
            self.loop_log.note_operation(result, op, inputs, attrs)
        return result

    def constant(self, value: object, dtype: DType = INT64) -> Value:
        return self.builder.constant(value, dtype)

    def cast(self, value: Value, dtype: DType) -> Value:
        if value.dtype == dtype:
            return value
        if value.dtype.kind == "c" and dtype.kind in "iuf":
            self.warn(
                "Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning
            )
        return self.emit("cast", (value,), (DTYPE_CODES[dtype],))

    def sizes_of(self, value: Value) -> list[Value]:
        """Return the shape, as integers of the graph."""
        return [self.emit("dim", (value,), (axis,)) for axis in range(len(value.shape))]

    def parameter(self, dtype: DType, shape: tuple[int, ...], name: str) -> tuple[int, Value]:
        value = self.builder.parameter(dtype, shape, name)
        if len(shape) > 1:
            self.matrix_inputs.append(value)
        self.parameter_count += 1
        return self.parameter_count - 1, value

    def register(self, made: object, born: int | None = None) -> Life:
        """Record an object as the trace's own. Any other object is outside state, and needs guards."""
        life = Life(self.tick() if born is None else born, self.site)
        self.lives[id(made)] = (made, life)
        return life

    def life_of(self, candidate: object) -> Life | None:
        entry = self.lives.get(id(candidate))
        return entry[1] if entry else None

    def note_read(self, life: Life) -> None:
        life.reads[self.journal.path] = self.clock

    def predates_region(self, born: int) -> bool:
        """Whether something of that age is older than the branch or loop body being traced."""
        return bool(self.region_starts) and born < self.region_starts[-1]


class _Running(threading.local):
    trace: Trace | None = None


running = _Running()


def current() -> Trace:
    trace = running.trace
    if trace is None:
        raise refuse("this works only while a function is being traced.", "Call it inside `@bw.function`.")
    return trace


def emit(op: str, inputs: Sequence[Value], attrs: Sequence[float] = ()) -> Value:
    """Add an op to the running trace."""
    return current().emit(op, inputs, attrs)


def remember(error: TraceError) -> TraceError:
    """Make a refusal fail the trace even if user code catches it."""
    trace = running.trace
    if trace is not None and trace.refusal is None:
        trace.refusal = error
    return error


def refuse(
    problem: str, fix: str = "", *, kind: type[TraceError] = TraceError, site: Site | None = None
) -> TraceError:
    """Return the refusal to raise: the user's line, what is wrong there, and a way out."""
    trace = running.trace
    site = site or (trace.site if trace else sites.of_caller())
    place = sites.quote(site) + sites.library_note(site)
    error = kind(f"{sites.label(site)}: {problem}{place}" + (f"\n{fix}" if fix else ""))
    return remember(error)


def require_stack(depth: int) -> None:
    """Refuse to nest deeper if the thread's C stack would overflow, which Python does not check."""
    if depth > _SHALLOW and _engine.stack_room() < _STACK_RESERVE:
        raise refuse(
            "the calls, branches and loops here nest too deeply for this thread's stack.",
            "Call `threading.stack_size(8 << 20)` before you start the thread.",
        )


def leaked(made: Site) -> TraceError:
    trace = running.trace
    used = trace.site if trace else sites.of_caller()
    return remember(
        LeakedTensorError(
            "a tensor was used outside the branch, loop or trace that made it.\n"
            f"  Made at {sites.label(made)}{sites.quote(made)}\n"
            f"  Used at {sites.label(used)}{sites.quote(used)}\n"
            "Return it, or keep it in a variable, list, dict or attribute. "
            "To hand its value to other code, use `print` or `bw.callback`."
        )
    )


def plainly(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Run a step of the user's program. What it raises is the program's exception, and no bug of ours."""
    # Some compiled callables, such as `string.templatelib.Template`, reject even an empty `**`.
    return function(*args, **kwargs) if kwargs else function(*args)


def checked_dtype(dtype: Any, name: str = "") -> DType:
    """Return the engine's dtype for anything that `np.dtype` takes, or refuse it by name."""
    found = np.dtype(dtype)
    code = DTYPE_CODES.get(found if found.isnative else found.newbyteorder())
    if code is None:
        owner = f" of `{name}`" if name else ""
        raise refuse(
            f"the dtype {found}{owner} is not supported.",
            f"Use {DTYPE_NAMES}: convert with `.astype()` before the call.",
        )
    return DTYPES[code]


def own(trace: Trace, made: T) -> T:
    trace.register(made)
    return made
