"""The tracer's own state, and the operations by which its lower layers reach the interpreter."""

from __future__ import annotations

import abc
import collections
import contextlib
import enum
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from branchwise import _engine
from branchwise._engine import Template, Value
from branchwise.base.dtypes import DType, RealArray
from branchwise.base.errors import TraceError
from branchwise.core import context, places
from branchwise.core.aliasing import Life
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import Flag, Trace
from branchwise.core.hints import Hints, Read
from branchwise.core.host_objects import Exposure, HostObject
from branchwise.core.journal import Place
from branchwise.core.schemas import Record, Schema
from branchwise.core.sites import Site
from branchwise.core.symbolic import Exit
from branchwise.core.tensor import Tensor
from branchwise.polyfills.stores import Store
from branchwise.trace.state.activations import Activations
from branchwise.trace.state.float_modes import FloatModes
from branchwise.trace.state.outside import Outside
from branchwise.trace.state.watches import Watch

# Takes an item. Its exit is never `CONTINUE`.
Body: TypeAlias = Callable[[Any], Exit]

# Gives something true for the types of exception that a statement catches.
Catches: TypeAlias = Callable[[type[BaseException]], object]

# The schemas that a loop carried when it was last traced.
# For each place: its name, its schema, and the call in which it had that.
Seed: TypeAlias = Sequence[tuple[object, Schema | None, Hashable]]


class LoopOptions(NamedTuple):
    variables: list[Place]  # Those that the body mentions.
    can_roll: bool
    unrolls_short: bool


class OpenRule(NamedTuple):
    """A call of a `custom_jvp` function, whose rule is being traced."""

    function: object
    args: Args
    result: object
    spent_orders: int  # How many of the enclosing derivatives will not pass through the rule's own code.


class Probe:
    """A loop's pass that is traced only to see whether it emits anything."""

    def __init__(self, note: Hashable, surroundings: Hashable) -> None:
        self.note = note
        self.surroundings = surroundings


class Nest:
    """A `while` op in the making, and those within it."""

    def __init__(self, outermost: object, start: int) -> None:
        self.outermost = outermost
        self.start = start  # A place that is older is the same one in every attempt.
        self.loop_count = 0
        self.rounds = 0  # The attempts at the outermost loop that have been thrown away.
        self.has_sketches = False  # In the present one.


class Landing:
    """Where the exceptions that one `try` or `with` statement handles wait for the end of its block."""

    def __init__(self, trace: Tracer) -> None:
        self.place = places.scratch(trace, "the exception", None)
        self.site = trace.site  # Of the last `raise`.
        self.settings = dict(trace.settings)


class Catcher:
    """One trace of a `try` statement, with the outcomes that it takes for granted."""

    def __init__(self, trace: Tracer, catches: Catches, decisions: dict[Hashable, bool]) -> None:
        self.catches = catches
        self.decisions = decisions
        self.depth = len(trace.region_starts)
        self.effects = trace.builder.effect_count
        self.tests_seen: collections.Counter[Hashable] = collections.Counter()
        self.refusal: TraceError | None = None  # Raised where a clause must run, to get back to the `try`.
        self.open_test: tuple[Hashable, Value] | None = None  # The outermost one, if it can be moved.

    @contextlib.contextmanager
    def active(self, trace: Tracer) -> Iterator[None]:
        trace.catchers.append(self)
        try:
            yield
        finally:
            trace.catchers.pop()


def catches_nothing(kind: type[BaseException]) -> bool:
    return False


class Cleanup:
    """An enclosing `try` or `with`, as seen by an error that is raised at run time."""

    def __init__(self, trace: Tracer, unwind: Callable[[BaseException], None] | None) -> None:
        self.parent: Cleanup | None = trace.cleanup
        self.site = trace.site
        self.caller = trace.caller
        self.float_modes = trace.float_modes.place
        self.unwind = unwind  # Traces what the statement does with an exception, if that can be done twice.
        self.matters = False  # Whether skipping it could be noticed.
        self.is_sure = False  # Whether a failed run does all that the statement would, with no help.
        # What its clauses would catch of the host calls that are not tested.
        self.caught: list[type[BaseException] | tuple[type[BaseException], ...]] = []
        self.misses_ops = False  # Whether that goes for the errors of some ops too.
        self.ignores_hosts: Callable[[], bool] = bool  # Whether it is sure to let their exceptions pass.
        self.catches: Catches = catches_nothing
        self.emitted = trace.emitted
        trace.all_cleanups.append(self)

    def would_see(self, error: BaseException) -> bool:
        """Whether the statement would have done something about an error that ended the run."""
        return self.matters or any(isinstance(error, kinds) for kinds in self.caught)

    @contextlib.contextmanager
    def active(self, trace: Tracer) -> Iterator[None]:
        trace.cleanup = self
        try:
            yield
        finally:
            trace.cleanup = self.parent

    @contextlib.contextmanager
    def finishing(self, trace: Tracer) -> Iterator[None]:
        """Around the `finally` block, or the call of `__exit__`."""
        outer, trace.finishing = trace.finishing, self
        try:
            yield
        finally:
            trace.finishing = outer


class Purpose(enum.Enum):
    SHOW = enum.auto()  # Python only looks at the objects.
    STORE = enum.auto()  # Python keeps them, and must see later writes.
    RESULT = enum.auto()


class OpenSide(Protocol):
    """A side of a `cond` that is being traced although the call that began it has returned."""

    def close(self, ending: object, skipped: object) -> object:
        """End it with this result, and return the join of that with the other side's."""

    def abandon(self) -> None: ...


class Tracer(Trace):
    """A trace of Python code.

    The interpreter's operations call one another without end: a loop calls `__next__`, which reads an
    attribute, which runs a property that holds a loop. So that imports still go one way, the lower layers
    reach the upper ones through the abstract methods here, which `boundary/assembly.py` fills in.
    """

    runtime: ModuleType  # What converted code calls.

    def __init__(self, site: Site, hints: Hints) -> None:
        super().__init__(site, hints)
        self.outside = Outside(self)
        self.reads = self.outside.reads
        self.watches: list[Watch] = []
        self.host_notes: dict[int, str] = {}
        self.value_names: dict[tuple[int, str], str] = {}  # By a value's id, and the file that read it so.
        self.generator_hosts: dict[int, int] = {}  # The host that lends each random generator to a run.
        self.drawn_from: list[int] = []  # That host, for each draw so far.
        self.made_generators: dict[int, int] = {}  # When the function made each of its own.
        self.allows_host_calls = True
        self.settings: dict[Hashable, object] = {}  # The changes in force: see `settings.py`.
        self.withheld: dict[Hashable, tuple[Any, object]] = {}  # Each one's variable, and its own value.
        self.host_scopes: dict[int, list[Any]] = {}  # What makes those changes, for each host in their scope.

        self.caller: Site | None = None
        self.cleanup: Cleanup | None = None
        self.finishing: Cleanup | None = None  # The statement whose cleanup is being traced.
        self.all_cleanups: list[Cleanup] = []
        self.catchers: list[Catcher] = []  # The `try` blocks around the current line.
        self.landings: list[Landing] = []  # Likewise, of those that catch by that means.
        self.open_sides: list[OpenSide] = []
        self.scope_level = -1  # The journal's depth, open sides aside, where the innermost scope began.
        self.impossible_errors = 0  # The bits of `Builder.raised` that a test has ruled out.
        self.float_modes = FloatModes(self)
        self.handling: list[BaseException] = []  # What the `except` clauses around the current line caught.
        self.handling_depths: dict[int, int] = {}  # By the id of each: how many regions enclose its clause.
        self.sure_effects = 0  # Exits of `with` statements, which happen however the run ends.
        self.spreads_unknown = False  # Whether some call's number of arguments has depended on the run.

        self.locked_arrays: dict[int, Tensor] = {}  # Those whose `writeable` flag the function has set.
        self.handles: dict[int, tuple[Value, frozenset[int]]] = {}  # Of joined containers.
        self.overrun: dict[int, object] = {}  # Iterators that tracing took further than a run may.
        self.memories: dict[int, dict[Hashable, object]] = {}  # Of the cached functions that this trace made.
        self.cache_tables: dict[int, object] = {}  # Of those, and of outside ones, with run-time keys.

        self.shared_stores: dict[Hashable, Store] = {}
        self.key_signatures: dict[Hashable, int] = {}  # A number for each shape of key.
        self.string_numbers: dict[str, int] = {}  # See `stores/words.py`.
        self.substrings: dict[Hashable, tuple[Record, RealArray]] = {}  # Characters and windows, as words.
        self.hands_out_words = False
        self.layouts: dict[Hashable, tuple[object, tuple[object, ...], Any]] = {}  # Of fixed containers.
        self.columns: dict[tuple[type, str], Sequence[object]] = {}  # Of rosters, by class and attribute.
        self.members_behind: dict[int, object] = {}  # What each `super()` of a member is bound to.
        self.branched_members = 1  # The product of the rosters' sizes, for the branches on a member.
        self.picks = False  # Whether the innermost loop that is rolled on speculation may pick among objects.
        self.refused_pick: tuple[TraceError, int] | None = None  # The last that it did not, among so many.
        self.postpones = False  # Whether refusals wait for a run that reaches them, as in a library.
        self.attribute_writes: dict[Life, set[tuple[type, str]]] = {}  # The classes and names, by object.
        self.kept_stores: list[tuple[Life, int, Site]] = []  # Parts that must not change after that time.
        self.laid_out: list[Life] = []  # The containers in fixed stores, which must not change.

        self.namespaces: dict[str, dict[str, object]] = {}  # The globals of each file that was traced.
        self.bars: dict[int, tuple[object, object]] = {}  # The progress bars it made, with their iterables.
        self.annotated: dict[int, tuple[Tensor, DType]] = {}  # Arrays whose dtype has metadata.
        self.ordinary_functions: set[object] = set()  # Those that were found to have no handler.
        self.proxies: dict[int, object] = {}  # What unconverted code sees of each object.
        self.formats_unconverted = False  # Whether the class body that is running has an f-string.
        self.pure_methods: set[tuple[type, str]] = set()  # Those that `special_methods` has tried.
        self.has_host_objects_in_loop = False
        self.exposure = Exposure(self)
        self.float_hosts: dict[int, str] = {}  # Why a host call makes floats, by its place in `sites`.
        self.has_pullback_from_outside = False
        self.open_rule: OpenRule | None = None
        self.replayed: set[int] = set()  # The outside objects that the function writes to.
        self.assigned: dict[Hashable, list[object]] = {}  # What it puts in each outside variable.
        self.copied_arrays: dict[Life, Hashable] = {}  # Volatile ones, with their locations.
        self.copy_memos: dict[int, Any] = {}  # What each deep copy has met, by the id of its `memo`.
        self.while_loops: set[Hashable] = set()  # The sites of the `while` statements that became ops.
        self.stop_flags: dict[Hashable, list[Read]] = {}  # What each read, if its outcome was known.

        self.passes: dict[Hashable, object] = {}  # The number of the current pass, by depth of loops.
        self.call_stack: list[tuple[int, int]] = []
        self.activations = Activations()
        self.scopes: list[Any] = [None]  # The current callee, then the thunks that it has declared.
        self.steps = 0  # Operations of converted code, and their like in joins.
        self.step_limit: int | None = None  # Inside a library.
        self.library_steps = 0
        self.rolled = False
        self.speculations = 0  # How many loops have been rolled that could have been unrolled.
        self.unrolled_loops: dict[Hashable, Site] = {}  # The user's, if they have emitted ops.
        self.item_loops: list[Site] = []  # Those of `vmap`.
        self.conversions: set[int] = set()  # The sites, by number, of loops that widen the items of a run.
        self.loop_notes: set[Hashable] = set()
        self.loop_nest: Nest | None = None
        self.probes: list[Probe] = []  # Those around the current line.
        self.loop_seeds: dict[Hashable, Any] | None = None  # A `Seed`, or a function's signature.
        self.deferred_errors: list[tuple[Site, BaseException]] = []
        self.postponed: list[tuple[TraceError, Site]] = []  # Refusals that only some runs reach.
        self.padded: list[str] = []
        self.missing_source = ""

    def lift(self, array: RealArray | _engine.VariableBase) -> Tensor:
        return self.outside.by_reference(array)

    def stands_for_folding(self) -> bool:
        """Whether the graph has run-time tests only because its Python values were too many to fold."""
        if self.outside.python_inputs < self.parameter_count:
            return False
        return (
            bool(self.hints.long_loops)
            or self.outside.packs
            or (self.rolled and not self.builder.effect_count)
        )

    def is_unwritten(self, container: object) -> bool:
        """Whether a container still holds what it held at first."""
        life = self.life_of(container)
        return type(container) is tuple or (life is not None and life.last_write < 0)

    def spend(self, steps: int) -> None:
        """Count the work of tracing, and refuse a call of a library that takes too much."""
        self.steps += steps
        if self.steps > self.folding.deadline:
            raise context.refuse(
                "the values that this loop carries are too large to follow.",
                "Keep nested data in arrays, or in the attributes of objects.",
            )
        if self.step_limit is not None and self.steps > self.step_limit:
            self.hints.is_exhausted = True
            raise context.refuse("this call of a library takes too long to trace.", context.CALLBACK_FIX)

    def warn(self, message: str, category: type[Warning]) -> None:
        self.call(warnings.warn, (message, category), {})

    def is_for_a_try(self, error: BaseException) -> bool:
        """Whether a refusal only asks for an enclosing `try` to be traced again, and so must reach it."""
        return any(error is catcher.refusal for catcher in self.catchers)

    def note_step_over(self, container: object) -> None:
        """Record that iteration looks at a container again, if it is one of the trace's own."""
        if life := self.life_of(container):
            self.note_read(life)
            self.reads.note_read("contents", container)

    @abc.abstractmethod
    def call(self, function: object, args: Args, kwargs: Kwargs) -> Any: ...

    @abc.abstractmethod
    def get_attribute(self, instance: object, name: str) -> Any: ...

    @abc.abstractmethod
    def set_attribute(self, instance: object, name: str, value: object) -> None: ...

    @abc.abstractmethod
    def get_item(self, container: object, key: object) -> Any: ...

    @abc.abstractmethod
    def set_item(self, container: object, key: object, value: object) -> None: ...

    @abc.abstractmethod
    def enlist(self, objects: Iterable[object]) -> None: ...

    @abc.abstractmethod
    def truth(self, value: object) -> Flag: ...

    @abc.abstractmethod
    def binary(self, name: str, left: object, right: object) -> Any: ...

    @abc.abstractmethod
    def compare(self, name: str, left: object, right: object) -> Any: ...

    @abc.abstractmethod
    def iterate(self, iterable: object, body: Body, options: LoopOptions) -> Exit: ...

    @abc.abstractmethod
    def call_later(
        self,
        function: Callable[..., object],
        args: Sequence[object],
        results: Sequence[tuple[DType, tuple[int, ...]]] = (),
        *,
        purpose: Purpose = Purpose.SHOW,
        before: Sequence[Template] = (),
        why: str | None = ...,
    ) -> tuple[Value, ...]: ...

    @abc.abstractmethod
    def raise_later(self, error: BaseException | HostObject) -> None: ...


class _Running(Protocol):
    trace: Tracer | None


# Every trace is a tracer, though the rules need not know it.
running = cast(_Running, context.running)
current = cast(Callable[[], Tracer], context.current)
