"""What one attempt at a trace teaches the next."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from branchwise.base.errors import TraceError
from branchwise.core.journal import Fact
from branchwise.core.sites import Site


class Retry(BaseException):
    """The hints have changed: trace again from the start."""


def retry_with(hint: set[Hashable], *keys: Hashable) -> None:
    """Add to a hint and start the trace again, unless it has these keys already."""
    if not hint.issuperset(keys):
        hint.update(keys)
        raise Retry


class Read(NamedTuple):
    """One read of outside state, by the kinds of `structures.read`."""

    kind: str
    holder: Any
    key: Any
    name: str
    since: int  # When the function itself last wrote there, or 0.
    time: int
    path: Fact | None
    site: Site


class Kind(NamedTuple):
    """One thing that a volatile variable may hold: a `constant`, or a `number`, `scalar` or `array`."""

    family: str
    detail: Any  # The constant, or the dtype.
    dims: tuple[int, ...] = ()


class Volatile(NamedTuple):
    """An outside variable that is read again during a call, and what it may then hold."""

    read: Read
    kinds: list[Kind]


class Cause(enum.Enum):
    """Why a recursion is not unrolled."""

    REPEATS = enum.auto()  # Run-time tests decide it, and it shows no sign of a known end.
    RUNS_AWAY = enum.auto()  # Run-time tests decide many levels of it.
    COSTS = enum.auto()  # It may well have a known end, but that is too far.


@dataclass
class Recursion:
    """How to make a `function` op of a recursion."""

    cause: Cause
    peeled: int  # How many levels are unrolled first.
    passes_errors: bool = False  # Whether a level returns its exception, since the one above may catch it.
    failure: TraceError | None = None  # If the op was refused, so that it must be unrolled after all.


class Group:
    """Containers that share a store. That is made anew in each pass of the loop at `depth`, if not zero."""

    def __init__(self, depth: int | None) -> None:
        self.depth = depth


class Hints:
    """Decisions that an attempt cannot take back once it has passed the place concerned."""

    def __init__(self, may_vary: Callable[[Hashable, Hashable], bool]) -> None:
        self._may_vary = may_vary
        self.frozen: set[Hashable] = set()  # Numbers and sizes whose value the trace needs.
        self.rewritten: set[Hashable] = set()  # Captured numbers that the function itself changes.
        self.varying: dict[Hashable, None] = {}  # What this attempt made a run-time input, in order.
        self.pinned: set[Hashable] = set()  # Sites whose arrays live in shared memory.
        self.separate: set[Hashable] = set()  # Sites whose arrays must not be merged with equal ones.
        self.distinct: set[Hashable] = set()  # Joins that must not merge two containers into a copy.
        self.unmerged: set[Hashable] = set()  # Joins after which an older array must still be itself.
        self.numbered: set[Hashable] = set()  # Sites whose containers may occur twice in the result.
        self.class_variables: set[Hashable] = set()  # Names that the function assigns in a class.
        self.tracked: set[Hashable] = set()  # Outside state that is read after a write.
        self.identified: set[Hashable] = set()  # Variables and array wrappers whose identity matters.
        self.conversions: dict[type, frozenset[str]] = {}  # How array-likes of each type are converted.
        self.polyfilled: set[Hashable] = set()  # Sites whose set, deque or dict is a polyfill.
        self.shared: dict[Hashable, Group] = {}  # Origins whose containers are in a shared store.
        self.stored_on_speculation = False  # Whether unrolling might have done without some of either.
        self.lays_out_nests = True  # Whether containers inside a container from outside may be fixed.
        self.unwinding: set[Hashable] = set()  # `finally` blocks whose effects must follow an error too.
        self.endless: set[Hashable] = set()  # Loops that must call their iterator at run time.
        self.lasting: set[Hashable] = set()  # Changes of settings that the call does not undo.
        self.exposed_reads: set[Hashable] = set()  # Host calls that may read an earlier pass's floats.
        self.recursions: dict[int, dict[Hashable, Recursion]] = {}  # By the code's id and the calls' key.
        self.trials: dict[Hashable, Any] = {}  # What compiled functions did on made-up arguments.
        self.tabled: dict[Hashable, Any] = {}  # Caches with run-time keys: outside ones, or by their site.
        # Outside dicts left in Python: their types, or `None` if that failed.
        self.hosted: dict[int, Any] = {}
        self.rosters: dict[type, Any] = {}  # For the classes among whose outside objects a run picks.
        self.assigned_columns: dict[tuple[type, str], None] = {}  # Their attributes that change, in order.
        self.may_enlist = True
        self.enlistings = 0  # How many attempts have added to the rosters.
        self.flags_originals = False  # Whether joins record a retyped scalar's true type.
        self.flags_locks = False  # Whether joins and reshapes record if an array is read-only.
        self.branches_powers = False  # Whether a power of Python numbers tests which type it has.
        self.calls_back = False  # Whether a callback may change what is read.
        self.checks_pullbacks = False  # Whether the call's own effects may make one from outside stale.
        self.waits = False  # Whether other threads may.
        self.volatile: dict[Hashable, Volatile] = {}  # What is then read again, by its location.
        self.polled: dict[Hashable, bool] = {}  # For each endless loop, whether it looks for their changes.
        self.stop_flags: set[Hashable] = set()  # Tests in a loop before which it is read again.
        self.configures_logging = False  # Whether a logger's level may change during the call.
        self.lands = False  # Whether `except` clauses catch by means of landings.
        self.may_land = True
        self.sketches_loops = True  # Whether nested loops may settle together.
        self.library_steps: dict[Hashable, int] = {}  # What each of the user's calls of a library has cost.
        self.is_exhausted = False  # Whether one, or folding, has cost too much.
        # The loops and recursions that have folded past the budget, and how many steps the rest would take.
        self.long_loops: dict[Hashable, float] = {}
        self.folded_loops: set[Hashable] = set()  # Those of them that could not be rolled, even with stores.
        self.listed: set[Hashable] = set()  # Origins of long lists that are runs from the start.
        self.numbers_strings = False  # Whether sets know strings by number, and so lose their order.
        self.surveys: dict[int, Any] = {}  # Of the large containers from outside.
        self.packed: dict[int, str] = {}  # The names of the captured lists that are fed as data.
        self.is_for_graph = False  # Whether the trace may be saved or exported, which needs plain inputs.
        self.has_a_graph = False  # Whether an earlier attempt stands, which this one only tries to improve.
        self.unroll_up_to = 0.0  # Loops of at most this many trips are not rolled on speculation.

    def forget_what_unrolling_may_spare(self) -> None:
        """Take back the decisions that a trace with more loops unrolled may not need."""
        self.may_land = True
        self.recursions.clear()
        self.tabled.clear()
        self.hosted.clear()
        self.forget_stores()
        self.forget_rosters(may_enlist=True)
        self.long_loops.clear()
        self.listed.clear()
        self.numbers_strings = False

    def forget_stores(self) -> None:
        self.polyfilled.clear()
        self.shared.clear()
        self.stored_on_speculation = False

    def forget_rosters(self, *, may_enlist: bool) -> None:
        self.rosters.clear()
        self.assigned_columns.clear()
        self.may_enlist, self.enlistings = may_enlist, 0

    def varies(self, location: Hashable, value: Hashable) -> bool:
        """Say whether the number or size at `location` should be a run-time input."""
        changing = self._may_vary(location, value) or location in self.rewritten
        if changing and location not in self.frozen:
            self.varying[location] = None
            return True
        return False
