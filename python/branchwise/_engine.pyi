"""The C engine. The ops, patterns, guards and templates are defined in `docs/internals`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

Pattern: TypeAlias = tuple[Any, ...]
Guard: TypeAlias = tuple[str, Any, Any, Pattern]
Template: TypeAlias = tuple[Any, ...]
Host: TypeAlias = tuple[Callable[..., Any], Template]
Shape: TypeAlias = tuple[int, ...]

DTYPE_TABLE: tuple[tuple[str, str, int, int, int, bytes, str, str | None, str], ...]
"""The fields of `dtypes.DTypeFacts` after each NumPy name. A dtype is given as its position here."""
MAX_RANK: int
NO_MATCH: object

class FeedError(ValueError): ...
class AvoidableError(Exception): ...

@final
class Value:
    """An SSA value. A builder hands out one object per value, so `is` compares them."""

    @property
    def id(self) -> int:
        """The number that it has in the program's listing, if it lasts."""
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> Shape:
        """Sizes. One below -1 is a symbol: equal symbols are equal at run time.

        A list has its items' shape, with -1 where they may differ.
        """
    @property
    def is_list(self) -> bool: ...
    @property
    def is_constant(self) -> bool: ...
    def constant(self) -> NDArray[Any]:
        """Return a copy of a constant's contents."""

@final
class Region:
    """The body of a loop, or one side of a `cond`."""

@final
class Builder:
    """Builds one graph. Misuse, such as a value used outside its region, is a `RuntimeError`."""

    site: int
    """Stamped on each new node, and reported with its run-time errors."""
    raised: int
    """A bit for each entry of `ERROR_TYPES` that a node emitted so far may raise. Writable."""
    @property
    def effect_count(self) -> int:
        """Likewise for stores and callbacks."""
    def parameter(self, dtype: np.dtype[Any], shape: Shape, name: str) -> Value:
        """Add the next graph input, at any time. It is visible everywhere. -1 makes a new symbol."""
    def constant(self, value: object, dtype: np.dtype[Any]) -> Value:
        """Copy a number or an array. It is visible everywhere, and equal scalars are one value."""
    def empty_list(self, dtype: np.dtype[Any], item_shape: Shape) -> Value: ...
    def emit(self, op: str, inputs: Sequence[Value], attrs: Sequence[float] = (), /) -> Any:
        """Add an op to the current region. Return its result, or a tuple if it has several.

        Small constant results are folded, and a pure op that repeats a visible one returns the
        earlier result. An op that must fail raises NumPy's exception here.
        """
    def is_visible(self, value: Value) -> bool: ...
    def new_region(self) -> Region:
        """Make a region inside the current one. It is dropped unless `cond` or `loop` takes it."""
    def enter(self, region: Region) -> None:
        """Emit into a child of the current region, which may have been entered before.

        It sees all that its parent holds now, since its op is placed when `cond` or `loop` is called.
        """
    def leave(self) -> None: ...
    def carried(self, dtype: np.dtype[Any], shape: Shape, is_list: bool) -> Value:
        """Add a parameter to the current region, a loop body. In a tensor, -1 makes a new symbol."""
    def cond(
        self,
        test: Value,
        if_true: Region,
        true_results: Sequence[Value | None],
        if_false: Region,
        false_results: Sequence[Value | None],
    ) -> tuple[Value, ...]:
        """Add a `cond`. `None` is a placeholder of the other side's type, which nothing may compute on.

        Sizes that differ, or whose symbol belongs to a side, get new symbols.
        """
    def loop(
        self,
        body: Region,
        first_test: Value,
        initial: Sequence[Value | None],
        next_test: Value,
        following: Sequence[Value | None],
    ) -> tuple[Value, ...]:
        """Add a `while`: run `body` as long as the latest test holds, and return the carried values.

        `initial` and `following` must fit the body's parameters. `None` is a placeholder.
        """
    def call(
        self,
        level: int,
        arguments: Sequence[Value | None],
        results: Sequence[tuple[np.dtype[Any], Shape, bool]],
        has_effects: bool = False,
        /,
    ) -> tuple[Value, ...]:
        """Add a `call` of a function whose body is being built: the innermost at level 0, and so on outwards.

        Each result is described as for `carried`. `function` checks the call, and sees to its effects:
        `has_effects` only makes `effect_count` count it.
        """
    def function(
        self,
        body: Region,
        arguments: Sequence[Value | None],
        results: Sequence[tuple[np.dtype[Any], Shape, bool]],
        returned: Sequence[Value | None],
        /,
    ) -> tuple[Value, ...]:
        """Add a `function`: run `body`, whose parameters come from `carried`, and give its `returned`.

        `None` is a placeholder.
        """
    def callback(
        self, host: int, inputs: Sequence[Value], results: Sequence[tuple[np.dtype[Any], Shape]]
    ) -> tuple[Value, ...]:
        """Add a call to `hosts[host]` of the entry. In a result's shape, -1 is any size."""
    def fail(self, host: int, inputs: Sequence[Value]) -> None:
        """Add a `raise`: the host returns the exception."""
    def check(self, ok: Value, host: int, inputs: Sequence[Value]) -> None:
        """Add a `check`: like `fail`, unless the bool scalar `ok` holds."""
    def gradients(
        self,
        sources: Sequence[Value],
        outputs: Sequence[Value],
        adjoints: Sequence[Value],
        any_memory_changes: bool,
        is_differentiated: bool = False,
        calls_python: bool = False,
        /,
    ) -> tuple[Value, ...]:
        """Emit the reverse sweep from `outputs` back to `sources`, and return an adjoint for each source.

        `sources` are results of `watch`, oldest first, in the outputs' region: this one or an ancestor.
        `any_memory_changes` says that more than the stores since then may have written shared memory.
        `is_differentiated` says that an outer sweep will pass over the code of this one.
        `calls_python` says that the callbacks since then may write to any array that they can reach.
        A refusal is a `NotImplementedError`, and leaves `site` at the node concerned.
        """
    def tangents(
        self,
        sources: Sequence[Value],
        tangents: Sequence[Value | None],
        outputs: Sequence[Value],
        timing: int = 0,
        calls_python: bool = False,
        is_differentiated: bool = False,
        is_optional: bool = False,
        /,
    ) -> tuple[Value, ...]:
        """Carry `tangents` from `sources`, which are as for `gradients`, and return one for each output.

        `None` is zero. With `timing` 0 the new ops go among the old, so the sources must be of this region
        and the tangents older than they, or constants. With 1 they go here, in a copy of the old ones, and 2
        says that shared memory may have changed since. `calls_python` says that a callback among the old
        ops may have changed it. `is_optional` refuses also what reverse mode does better. A refusal is as for
        `gradients`, and leaves the graph fit for use.
        """
    def custom_gradient(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        rule: Region,
        shares: Sequence[Value],
        is_forward: bool = False,
        freezes_memory: bool = False,
        /,
    ) -> tuple[Value, ...]:
        """Return `outputs` under new names, whose adjoints reach `inputs` (results of `watch`) by `rule`.

        The rule carries an adjoint for each output, and computes one of `shares` for each input. With
        `is_forward` it carries a tangent for each input, and `shares` are those of the outputs. With
        `freezes_memory` it sees shared arrays as they are now, and must not write to them.
        """
    def batch(
        self, counter: Value, count: Value, outputs: Sequence[Value], host: int, derivative_order: int, /
    ) -> tuple[Value, ...]:
        """Return what `outputs`, values of a loop's body, are in all its passes, and rewrite the loop.

        `counter` is the result of the value that the loop, of this region, counts from zero to `count`. A
        result is a list, or has a new first axis, or has none because it is the same in all passes.
        `hosts[host]` gives the exception for a bug of ours. `derivative_order` derivatives will follow.
        """
    def mark(self) -> int: ...
    def rewind(self, mark: int) -> None:
        """Drop what was emitted into the current region since `mark`. Parameters and constants stay."""
    def finish(self, outputs: Sequence[Value]) -> Program:
        """Verify, optimise and lower the graph. The builder is then spent."""

ERROR_TYPES: tuple[type[Exception], ...]
"""The last, `Exception`, stands for whatever the host of a `raise`, `check` or `callback` raises."""

@final
class Program:
    """An optimised graph and its VM code."""

    def op_counts(self) -> dict[str, int]:
        """Count ops by name, nested regions included, constants and parameters aside."""
    def listing(self) -> tuple[list[Any], list[Any], list[Any]]:
        """Return the graph as plain tuples with the fields of `listing.Region`, `Node` and `Value`."""
    def format(self, site_labels: Sequence[str]) -> str:
        """Print the IR, with each node's label as a comment."""
    def compile(self) -> bool:
        """Compile it, wait, and say whether native code runs now."""
    def endless_loops(self) -> list[tuple[int, bool]]:
        """Return the site of each loop that its own passes cannot end, and whether its test is a constant."""
    def tier(self) -> str:
        """Say which tier runs and why, as a phrase."""
    def native_state(self) -> Literal["cold", "pending", "ready", "unavailable"]:
        """Say how far its native code is."""
    def loop_findings(self) -> list[tuple[Any, ...]] | None:
        """Return the loop compiler's decisions as the fields of `Finding`, unless the stack is too small."""

@final
class Entry:
    """One trace: which calls it serves, its program, and how its results are built."""

    is_untried: bool
    """While it is set, a dispatcher leaves the entry's calls to `_miss`."""
    def __new__(
        cls,
        program: Program,
        arguments: Pattern,
        guards: Sequence[Guard],
        result: Template,
        hosts: Sequence[Host],
        on_error: Callable[[BaseException, int, list[Any] | None], BaseException],
        traced: object = None,
    ) -> Self: ...
    @property
    def traced(self) -> Any:
        """What the entry was made from. The engine only keeps it."""
    def call(self, slots: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Run, or return `NO_MATCH` if an argument or a guard does not fit."""
    def profile(self, slots: tuple[Any, ...], keywords: dict[str, Any], /) -> Any:
        """Like `call`, but return a list of `(site, op, runs, seconds)` in place of the result."""
    def accepts(self, slots: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """Whether the arguments fit, guards aside."""
    def failed_guards(self) -> list[int]: ...

MISSING: object

class Dispatcher:
    """The warm call. A subclass supplies `_miss` and `_call_unstaged`."""

    _entries: tuple[Entry, ...]
    """Searched in order. A hit on any thread moves to the front, so each read gives a snapshot."""
    _cached_for: tuple[object, ...] | None
    """The objects by which a cache finds this dispatcher. Once one is unused, `_leave_cache` is called."""
    def __init__(self, parameter_names: tuple[str | None, ...]) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any:
        """Return `self._method_type(self, instance)`, or `self` when read from the class."""
    def _normalize(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Move keywords that name a parameter into its slot. Gaps hold `MISSING`; none trails."""
    def _miss(self, slots: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Serve a call that no entry fits, or one made while NumPy raises on floating-point errors."""
    def _call_unstaged(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Serve a call while this thread bypasses the cache."""

class Bound:
    """A callable with its first argument fixed, as cheap to call as a method."""

    __func__: Any
    __self__: Any
    def __init__(self, function: Callable[..., Any], instance: object) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class VariableBase:
    """Owns one array as a lasting engine buffer, whose version rises with each write."""

    def __init__(self, array: NDArray[Any]) -> None:
        """Take a C-contiguous array that nobody else writes to.

        A large matrix that graphs use only as the right operand of products is packed in its place, provided
        that the array owns its memory and nothing else refers to it. Reading `_array` undoes that.
        """
    @property
    def _array(self) -> NDArray[Any]: ...
    def _changed(self) -> None:
        """Report a write made through `_array`."""
    def _release(self) -> None:
        """Give up the array, as before `__init__`. Patterns then no longer take this for a Variable."""

def count_codes(form: tuple[int, ...], /) -> int:
    """Return the bytes that a compact array takes. Its form is the attributes of the op `decode`."""

def encode(
    form: tuple[int, ...], codes: NDArray[np.uint8], values: NDArray[np.float32], row: int, column: int, /
) -> None:
    """Round values into the tiles of the array's matrix from this corner on."""

def decode(form: tuple[int, ...], codes: NDArray[np.uint8], /) -> NDArray[np.float32]:
    """Return the array that the codes stand for."""

def evict_after_trace(dispatchers: set[Any], /) -> None:
    """When due, call `_drop(entry, guard position or -1)` for each entry that cannot match again."""

def evict_at_collection(dispatchers: set[Any], phase: str, details: dict[str, int], /) -> None:
    """Likewise, from `gc.callbacks`. An eviction is always due around a full collection."""

def set_bypass(on: bool) -> bool:
    """Route this thread's calls to `_call_unstaged`, or stop doing so. Return the old setting."""

def cast_feed(value: object, name: str, dtype: np.dtype[Any], shape: Shape) -> NDArray[Any]:
    """Check and cast one declared input, as the `feed` pattern does."""

def is_plain_array(value: object, /) -> bool:
    """Whether this is an `ndarray`, or of a subclass that leaves arithmetic and indexing alone."""

def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def instruction_set() -> str: ...
def pack_numbers(item_type: type | tuple[type, ...], items: Sequence[Any], /) -> NDArray[np.int64] | None:
    """Return a row of int64 or of float64's bits for each field, unless an item is not of this type."""

def set_layout(items: set[Any] | frozenset[Any], /) -> bytes:
    """Return where a set has its items, as the int64 vector that the op `table_arrange` takes."""

def arranged_set(items: Sequence[object], layout: bytes, is_frozen: bool, /) -> set[Any] | frozenset[Any]:
    """Return a set whose items are in the cells of a layout, in turn. One that does not fit is ignored."""

def cpu_quota(root: bytes, /) -> int: ...
def set_spare_compiler(path: bytes, /) -> None: ...
def stack_room() -> int:
    """Return how many bytes of its C stack this thread has left."""

def has_attempt(name: str, /) -> bool:
    """Whether `emit` takes this name of an attempt, such as `"try_solve"`."""

def op_writes(name: str, /) -> str | None:
    """Return the effect of an op that `emit` takes: on `"elements"`, a `"generator"` or the `"host"`."""

def op_names() -> list[str]: ...
def distributions(family: int, path: str = ..., /) -> list[str]:
    """Name the rows of a table of distributions. NumPy's has none unless the library at `path` has all."""

def try_generator(parts: object, /) -> tuple[float, float]:
    """Borrow a generator as a run would, and return its spare normal or zero, and one uniform draw."""

def add_ufunc_loop(ufunc: np.ufunc, row: int, name: str, /) -> int:
    """Keep the loop of one row of `ufunc.types` for ever, and return the number by which ops name it."""

def live_allocations() -> int:
    """For tests: wait for compiles, empty the pool, and count the engine's blocks still in use."""

def fail_nth_allocation(nth: int, /) -> int:
    """For tests: wait for compiles, then fail the engine's `nth` allocation, or none if 0.

    Return what was left to count.
    """
