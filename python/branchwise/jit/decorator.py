"""The decorator. A warm call stays in C; this module serves the calls that no cached trace fits."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, overload

from branchwise import _engine
from branchwise._engine import MISSING, NO_MATCH, Pattern
from branchwise.base import public, signatures
from branchwise.base.errors import IntegerLimitError, TraceError
from branchwise.core import sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import own, plainly
from branchwise.core.registry import handler_for
from branchwise.core.symbolic import needs_value
from branchwise.jit import explaining, feeds, lifetimes, pickling, retracing
from branchwise.jit.graph import Graph, slot_name
from branchwise.trace.boundary import attempts, padding
from branchwise.trace.boundary.attempts import SourceNeededError, Traced
from branchwise.trace.flow import branches, coverage, recursion
from branchwise.trace.objects import constness
from branchwise.trace.state import float_modes
from branchwise.trace.state.tracer import Tracer, running

Absent = Literal["pad", "omit", "error"]

CACHE_SIZE = 128
_WARN_AFTER = 24  # Traces.
_TRIES = 4  # Another thread may change what a trace read before its graph first runs.
_UNROLLED_AFTER_FAILURE = 1024  # Passes.


class Modes:
    """Switches for the whole process, which the pytest plugin sets."""

    always_eager = os.environ.get("BRANCHWISE_EAGER", "0") not in ("", "0")
    # Serves the calls that bypass the cache outside a trace and `eager()`.
    checker: Callable[[Function, Args, dict[str, Any]], Any] | None = None


class _Eager(threading.local):
    is_on = False


_eager = _Eager()


@contextlib.contextmanager
def eager() -> Iterator[None]:
    """Run decorated functions as plain Python on this thread, for debuggers.

    Declared inputs are still cast, and nothing is padded. `BRANCHWISE_EAGER=1` does so everywhere.
    """
    was_on, _eager.is_on = _eager.is_on, True
    bypassed = _engine.set_bypass(True)
    try:
        yield
    finally:
        _engine.set_bypass(bypassed)
        _eager.is_on = was_on


def _parameter_names(target: Callable[..., object]) -> tuple[tuple[str, ...], tuple[str | None, ...]]:
    """Return the names of the positional parameters, and those by which a keyword reaches them."""
    try:
        parameters = signatures.of(target, follow_wrapped=False).parameters.values()
    except ValueError:  # Some compiled callables have no signature.
        return (), ()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keywords = tuple(None if p.kind is p.POSITIONAL_ONLY else p.name for p in positional)
    return tuple(p.name for p in positional), keywords


def site_of(target: object) -> sites.Site:
    """Return where a callable is defined, or else where it is being decorated."""
    for candidate in (
        target,
        getattr(target, "__func__", None),
        getattr(target, "func", None),
        type(target).__call__,
    ):
        if isinstance(code := getattr(candidate, "__code__", None), types.CodeType):
            return sites.Site(code, -1)
    return sites.of_caller()


class Method(_engine.Bound):
    """A decorated method, bound to its instance."""

    def trace(self, /, *args: object, **kwargs: object) -> Graph:
        """Return the graph for these arguments, which then needs no `self`."""
        function = self.__func__
        graph: Graph = function.trace(
            self.__self__, *(args or (() if kwargs else function._signature)), **kwargs
        )
        return graph._bound_to(self.__self__)

    @property
    def __doc__(self) -> object:  # type: ignore[override]
        return self.__func__.__doc__

    @property
    def __signature__(self) -> inspect.Signature:
        method = types.MethodType(self.__func__, self.__self__)
        try:
            return inspect.signature(method)
        except NameError:  # In an annotation.
            return signatures.of(method)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.__func__, self.__self__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)


class Function(_engine.Dispatcher):
    """A function that runs as a graph, traced once for each kind of call. `bw.function` makes one."""

    __wrapped__: Callable[..., Any]
    _method_type = Method

    def __init__(
        self,
        target: Callable[..., object],
        signature: Sequence[object] | None,
        absent: Absent,
        host_calls: bool = True,
    ) -> None:
        self._names, keyword_names = _parameter_names(target)
        super().__init__(keyword_names)
        functools.update_wrapper(self, target, updated=())
        self._label = getattr(target, "__qualname__", None) or type(target).__name__
        self._site = site_of(target)
        self._absent = absent
        self._host_calls = host_calls
        self._signature = tuple(signature or ())
        self._first_declared = int(self._names[:1] in (("self",), ("cls",)))
        self._history = retracing.History()
        self._entries = ()
        self._log = explaining.TraceLog(self._names)
        self._runs_plain = False
        self._branches_powers = False
        lifetimes.watch(self)
        _follow_autoreload()

    @property
    def trace_count(self) -> int:
        """How many times the function has been traced."""
        return self._log.count

    def explain(self) -> str:
        """Say why each trace happened, how its hot loops and its graph run, and list its host calls."""
        return explaining.report(self._label, self._log, [entry.traced for entry in self._entries])

    def trace(self, /, *args: object, **kwargs: object) -> Graph:
        """Return the graph for these arguments without running it. A `TensorSpec` may stand for a tensor."""
        slots, keywords = self._normalize(args, kwargs)
        if not slots and not keywords:
            slots = self._signature
        with attempts.LOCK:
            fitting = None if feeds.holds_spec((slots, keywords)) else self._fitting(slots, keywords)
            if fitting and fitting.traced.is_for_calls:
                fitting = None
            try:
                traced = (fitting or self._trace(slots, keywords, is_for_graph=True)).traced
            except SourceNeededError as error:
                raise error.as_refusal() from None
        if traced.always_raises:
            raise traced.always_raises
        return Graph(self._label, traced, self._names, self._normalize)

    @functools.cached_property
    def _named_twin(self) -> types.FunctionType:
        """The plain function, under a name that leads to it. Pickles hold this attribute's name."""
        assert isinstance(self.__wrapped__, types.FunctionType)
        return pickling.renamed(self.__wrapped__, f"{self._label}._named_twin")

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduce_function(self)

    def __repr__(self) -> str:
        return f"<bw.function {self._label}>"

    def _miss(self, slots: Args, keywords: dict[str, object]) -> Any:
        if Modes.always_eager or self._runs_plain:
            return self._call_unstaged(*self._as_call(slots, keywords))
        try:
            return self._call_staged(slots, keywords)
        except SourceNeededError as error:
            self._runs_plain = True
            warnings.warn(
                f"{self._label} runs as plain NumPy: {error.cause}. Define it in a file or a notebook cell.\n"
                f"The trace stopped at {str(error.refusal).splitlines()[0]}",
                stacklevel=2,
            )
        return self._call_unstaged(*self._as_call(slots, keywords))

    def _call_staged(self, slots: Args, keywords: dict[str, object]) -> Any:
        for _ in range(_TRIES):
            entry = self._entry_for(slots, keywords)
            try:
                result = self._first_run(entry, slots, keywords)
            except _engine.AvoidableError as error:
                return self._after_refusal(entry, error, slots, keywords)
            if result is not NO_MATCH:
                return result
        changed = ", ".join(f"`{name}`" for name in explaining.stale_names(entry)) or "an argument"
        raise TraceError(
            f"{sites.label(self._site)}: {changed} changed while {self._label} was being traced.\n"
            "Pass it as an array argument, or change it only between calls."
        )

    def _entry_for(self, slots: Args, keywords: dict[str, object]) -> _engine.Entry:
        try:
            with attempts.LOCK:
                # Another thread may have traced this call while we waited.
                return self._fitting(slots, keywords) or self._trace(slots, keywords)
        except TraceError as error:
            raise error.with_traceback(
                error.__traceback__ if error.__cause__ else sites.users_frames(error)
            ) from error.__cause__

    def _fitting(self, slots: Args, keywords: dict[str, object]) -> _engine.Entry | None:
        raising = float_modes.raising_now()
        entries = (entry for entry in self._entries if entry.traced.raising == raising)
        return next((e for e in entries if e.accepts(slots, keywords) and not e.failed_guards()), None)

    def _first_run(self, entry: _engine.Entry, slots: Args, keywords: dict[str, object]) -> Any:
        """Run a new trace. If a rolled loop's integers fail, unroll it, so that Python computes them."""
        try:
            result = entry.call(slots, keywords)
        except (OverflowError, TraceError):
            if not entry.traced.can_unroll:
                raise
            with attempts.LOCK, contextlib.suppress(TraceError, OverflowError):
                return self._run_unrolled(slots, keywords)
            entry.is_untried = False
            raise
        if result is not NO_MATCH:
            entry.is_untried = False
        return result

    def _run_unrolled(self, slots: Args, keywords: dict[str, object]) -> Any:
        fitting = self._fitting(slots, keywords)
        if fitting and not fitting.is_untried:  # Another thread has settled it while we waited.
            return fitting.call(slots, keywords)
        unrolled = self._build(slots, keywords, _UNROLLED_AFTER_FAILURE).entry()
        result = unrolled.call(slots, keywords)
        self._keep(unrolled, instead_of=fitting)
        return result

    def _after_refusal(
        self, failed: _engine.Entry, error: Exception, slots: Args, keywords: dict[str, object]
    ) -> Any:
        """Repeat a call that had no effects, with a trace that avoids what this one refused."""
        if isinstance(error, IntegerLimitError):
            return self._after_overflow(failed, error, slots, keywords)
        if not failed.traced.can_branch_powers:
            raise error
        with attempts.LOCK:
            self._branches_powers = True
            self._entries = tuple(entry for entry in self._entries if not entry.traced.can_branch_powers)
        return self._call_staged(slots, keywords)

    def _after_overflow(
        self, failed: _engine.Entry, error: IntegerLimitError, slots: Args, keywords: dict[str, object]
    ) -> Any:
        """Repeat a call whose integers outgrew 64 bits, if earlier calls made them run-time values."""
        if not failed.traced.can_fix:
            raise error
        with attempts.LOCK:
            fixed = (
                e for e in self._entries if not e.traced.can_fix and e.traced.raising == failed.traced.raising
            )
            entry = next((e for e in fixed if e.accepts(slots, keywords) and not e.failed_guards()), None)
            if entry is None:
                with contextlib.suppress(TraceError):
                    traced = self._build(slots, keywords, _UNROLLED_AFTER_FAILURE, is_fixed=True)
                    self._record("an integer outgrew 64 bits")
                    self._keep(entry := traced.entry())
        result = NO_MATCH if entry is None else entry.call(slots, keywords)
        if result is NO_MATCH:
            raise error
        return result

    def _as_call(self, slots: Args, keywords: dict[str, object]) -> tuple[Args, dict[str, Any]]:
        """Undo `_normalize`."""
        gap = next((at for at, value in enumerate(slots) if value is MISSING), len(slots))
        named = {self._names[at]: slots[at] for at in range(gap, len(slots)) if slots[at] is not MISSING}
        return slots[:gap], named | keywords

    def _slot_name(self, position: int) -> str:
        return slot_name(self._names, position)

    def _with_declared(self, slots: Args, *, as_specs: bool) -> Args:
        """Return the arguments with the declared ones fed, or else checked and replaced by their specs."""
        action = feeds.checked_spec if as_specs else feeds.feed
        result = list(slots)
        for position, nest in enumerate(self._signature, self._first_declared):
            if position < len(slots) and slots[position] is not MISSING:
                result[position] = feeds.map_specs(action, nest, slots[position], self._slot_name(position))
        return tuple(result)

    def _call_unstaged(self, args: Args, kwargs: dict[str, object]) -> Any:
        if Modes.checker is not None and running.trace is None and not (_eager.is_on or self._runs_plain):
            return Modes.checker(self, args, kwargs)
        if self._signature:
            slots, keywords = self._normalize(args, kwargs)
            args, kwargs = self._as_call(self._with_declared(slots, as_specs=False), keywords)
        trace = running.trace
        if trace is None:
            return self.__wrapped__(*args, **kwargs)
        target = self.__wrapped__
        if trace.outside.is_outside(self):  # `%autoreload` may replace it.
            trace.outside.read("attribute", self, "__wrapped__", target, f"the function {self._label}")
        return self._traced_call(trace, args, kwargs)

    def _traced_call(self, trace: Tracer, args: Args, kwargs: dict[str, object]) -> Any:
        were_allowed = trace.allows_host_calls
        trace.allows_host_calls &= self._host_calls
        try:
            result = trace.call(self.__wrapped__, args, kwargs)
        finally:
            trace.allows_host_calls = were_allowed
        if recursion.is_active(trace, self.__wrapped__):  # Only the outermost call has outputs to pad.
            return result
        return padding.apply_policy(trace, self._absent, result)

    def _trace(
        self, slots: Args, keywords: dict[str, object], *, is_for_graph: bool = False
    ) -> _engine.Entry:
        traced = self._build(slots, keywords, is_for_graph=is_for_graph)
        entry = traced.entry()
        entry.is_untried = traced.can_unroll  # Until a run has decided that, its calls need `_first_run`.
        self._record(self._log.reason_for(traced, self._entries, slots, keywords))
        if coverage.recorder is not None:
            deferred = [] if traced.always_raises else traced.deferred_errors
            coverage.recorder.add(traced.program, traced.hosts, deferred)
        if not traced.always_raises:
            self._keep(entry)
        lifetimes.note_trace(is_first=self._log.count == 1)
        return entry

    def _keep(self, entry: _engine.Entry, instead_of: _engine.Entry | None = None) -> None:
        others = [kept for kept in self._entries if kept is not instead_of]
        self._entries = (entry, *others[: CACHE_SIZE - 1])

    def _drop(self, entry: _engine.Entry, guard: int) -> None:
        """Forget a trace that no call can fit. The collector calls this, so it must wait for no lock."""
        self._log.note_dropped(entry.traced, guard)
        self._entries = tuple(kept for kept in self._entries if kept is not entry)

    def _build(
        self,
        slots: Args,
        keywords: dict[str, object],
        unroll_up_to: int = 0,
        *,
        is_fixed: bool = False,
        is_for_graph: bool = False,
    ) -> Traced:
        declared = self._with_declared(slots, as_specs=True)

        def program(trace: Tracer) -> tuple[Pattern, Callable[[], Any]]:
            trace.hints.is_for_graph = is_for_graph
            named = [*((self._slot_name(at), value) for at, value in enumerate(declared)), *keywords.items()]
            described = [
                (("missing",), value)
                if value is MISSING
                else trace.outside.describe(value, name, name, is_argument=True)
                for name, value in named
            ]
            patterns, values = [pair[0] for pair in described], [pair[1] for pair in described]
            count = len(declared)
            args, kwargs = self._as_call(
                tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))
            )
            trace.allows_host_calls = self._host_calls
            trace.hints.branches_powers = self._branches_powers
            run = functools.partial(self._traced_call, trace, args, kwargs)
            return ("call", patterns[:count], tuple(keywords), patterns[count:]), run

        trace_with = retracing.trace_fixed if is_fixed else self._history.trace
        return trace_with(functools.partial(attempts.trace_program, program, self._site), unroll_up_to)

    def _record(self, reason: str) -> None:
        self._log.add(reason)
        if self._log.count == _WARN_AFTER:
            warnings.warn(
                f"{self._label} has been traced {_WARN_AFTER} times, most recently because {reason}. "
                "Pass what changes as a NumPy array or scalar; `.explain()` lists every cause.",
                stacklevel=6,
            )


def _are_decorated(old: object, new: object) -> bool:
    return isinstance(old, Function) and isinstance(new, Function)


def _become(old: Function, new: Function) -> None:
    with attempts.LOCK:
        Function.__init__(old, new.__wrapped__, new._signature, new._absent, new._host_calls)


def _follow_autoreload() -> None:
    """Let `%autoreload` update a decorated function that was imported by name, as it does plain ones."""
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and (_are_decorated, _become) not in rules:
        rules.append((_are_decorated, _become))


@overload
def function(
    f: Callable[..., object],
    *,
    signature: Sequence[object] | None = None,
    absent: Absent = "pad",
    host_calls: bool = True,
) -> Function: ...
@overload
def function(
    f: None = None,
    *,
    signature: Sequence[object] | None = None,
    absent: Absent = "pad",
    host_calls: bool = True,
) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    f: Callable[..., object] | None = None,
    *,
    signature: Sequence[object] | None = None,
    absent: Absent = "pad",
    host_calls: bool = True,
) -> object:
    """Run a NumPy function as a graph, with the same results. Use it bare, or with options.

    `signature` declares the leading parameters, with one `TensorSpec` or nest of them each: they are
    checked and cast before any op runs, and all sizes that they allow share one trace.

    `absent` says what the caller gets for a result that only some branches produce: an empty tensor
    (`"pad"`), exactly Python's structure (`"omit"`), or a `SignatureError` while tracing (`"error"`).

    With `host_calls=False`, a line that would run in Python on every call is refused, unless it asks for
    that with `bw.callback`.
    """
    if absent not in padding.POLICIES:
        raise ValueError(f"absent must be 'pad', 'omit' or 'error', not {absent!r}")
    if signature is not None:
        if not isinstance(signature, (list, tuple)):
            raise TypeError("signature must be a list with one TensorSpec, or nest of them, per parameter")
        feeds.validate(signature)
    if f is None:
        return functools.partial(function, signature=signature, absent=absent, host_calls=host_calls)
    if isinstance(f, (staticmethod, classmethod)):
        return type(f)(function(f.__func__, signature=signature, absent=absent, host_calls=host_calls))
    if not callable(f):
        raise TypeError(f"bw.function needs a callable, not {type(f).__name__}")
    return Function(f, signature, absent, host_calls)


@handler_for(function)
def _trace_function(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    """Decorate a function inside another. Its calls are traced like those of any decorated function."""

    def decorate(args: tuple[Any, ...], kwargs: Kwargs) -> object:
        options: dict[str, Any] = dict(kwargs)
        for name in options.keys() - {"f"}:
            if not constness.is_fixed(trace, options[name]):
                raise needs_value(f"`{name}`", "`bw.function`")
            options[name] = constness.expose(trace, options[name])
        return own(trace, plainly(function, *args, **options))

    return branches.split_arguments(trace, args, kwargs, decorate)


public.name_helpers(Method=Method)
