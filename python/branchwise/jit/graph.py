"""One trace of a function, to inspect or to run."""

from __future__ import annotations

import collections
import copy
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from branchwise._engine import MISSING, NO_MATCH, Pattern
from branchwise.base import locations, public, records
from branchwise.base.errors import FeedError, TraceError
from branchwise.core import sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import refuse
from branchwise.display.boxes import graph_html
from branchwise.display.dot import graph_dot
from branchwise.jit import profiling
from branchwise.jit.retracing import describe
from branchwise.trace.boundary.attempts import Traced
from branchwise.trace.state.tracer import running


class DeferredError(NamedTuple):
    """An exception that a graph raises if a run reaches it."""

    filename: str
    line: int
    error: BaseException

    def __str__(self) -> str:
        return f"{locations.label(self.filename, self.line)}: {type(self.error).__name__}: {self.error}"


def slot_name(names: tuple[str, ...], position: int) -> str:
    """Name a positional argument, given the names of the parameters before `*args`."""
    return names[position] if position < len(names) else f"args[{position - len(names)}]"


def _with_feeds(pattern: Pattern, name: str) -> Pattern:
    """Return an argument's pattern with each tensor declared, so that it is cast on feed."""
    kind = pattern[0]
    if kind == "array" and pattern[3]:
        return ("feed", pattern[1], name, pattern[2], pattern[3])
    if kind == "scalar":
        return ("feed", pattern[1], name, pattern[2], ())
    if kind == "foreign" and pattern[4] and not records.is_feed(pattern[5]):
        return ("feed", pattern[1], name, pattern[3], pattern[4])
    if kind == "keep":
        return (*pattern[:2], _with_feeds(pattern[2], name))
    if kind == "sequence":
        return (*pattern[:2], [_with_feeds(item, f"{name}[{at}]") for at, item in enumerate(pattern[2])])
    if kind in ("dict", "fields"):
        names = [f"{name}[{key!r}]" if kind == "dict" else f"{name}.{key}" for key in pattern[2]]
        return (*pattern[:3], list(map(_with_feeds, pattern[3], names)))
    return pattern


def _refuse_while_tracing() -> None:
    if running.trace is not None:
        raise refuse("a `Graph` cannot be called while tracing.", "Call the decorated function instead.")


class Graph:
    """A traced function. `Function.trace` makes one.

    Call it as you would the function: tensors are checked and cast on feed, and Python arguments must be
    the traced ones or be left out. `str(graph)` is the readable IR.
    """

    def __init__(
        self,
        name: str,
        traced: Traced,
        names: tuple[str, ...],
        normalize: Callable[[Args, Kwargs], tuple[Args, Kwargs]],
    ) -> None:
        _, positional, keywords, named = traced.arguments
        self._name = name
        self._traced = traced
        self._normalize = normalize
        self._bound: tuple[Any, ...] = ()
        self._slot_names = [slot_name(names, position) for position in range(len(positional))]
        every_name = [*self._slot_names, *keywords]
        self._patterns = dict(
            zip(every_name, map(_with_feeds, [*positional, *named], every_name), strict=True)
        )
        patterns = list(self._patterns.values())
        self._entry = traced.entry(
            ("call", patterns[: len(positional)], keywords, patterns[len(positional) :])
        )

    def _bound_to(self, instance: object) -> Graph:
        bound = copy.copy(self)
        bound._bound = (instance,)
        return bound

    def ops(self) -> collections.Counter[str]:
        """Count the ops by name, those in branches and loops included."""
        return collections.Counter(self._traced.program.op_counts())

    @property
    def deferred_errors(self) -> list[DeferredError]:
        """The exceptions that wait in branches and loops, each with its `filename`, `line` and `error`."""
        located = ((sites.users_site(site), error) for site, error in self._traced.deferred_errors)
        return [DeferredError(site[0].co_filename, sites.line_of(site), error) for site, error in located]

    def compile(self) -> bool:
        """Compile the graph now, instead of once it is hot, and wait. Return whether native code runs.

        If not, the graph runs on the VM with the same results, and `Function.explain` says why.
        """
        return self._traced.program.compile()

    def profile(self, /, *args: object, **kwargs: object) -> profiling.Profile:
        """Run the graph once, effects included, and return its time by source line. Print it for a table."""
        records = self._run(self._by_name(args, kwargs), self._entry.profile)
        has_native_loops = self._traced.program.native_state() == "ready" and "while" in self.ops()
        return profiling.by_line(records, self._traced.sites, has_native_loops=has_native_loops)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Run the graph."""
        return self._run(self._by_name(args, kwargs), self._entry.call)

    def _by_name(self, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, Any]:
        _refuse_while_tracing()
        slots, keywords = self._normalize((*self._bound, *args), kwargs)
        if len(slots) > len(self._slot_names):
            raise FeedError(
                f"{self._name} was traced with {len(self._slot_names)} positional inputs, not {len(slots)}"
            )
        named = zip(self._slot_names, slots, strict=False)
        return {**{name: value for name, value in named if value is not MISSING}, **keywords}

    def run(self, feeds: Mapping[str, object]) -> Any:
        """Run the graph on inputs given by parameter name, or by the name of their `TensorSpec`."""
        aliases = {pattern[2]: name for name, pattern in self._patterns.items() if pattern[0] == "feed"}
        given = dict(zip(self._slot_names, self._bound, strict=False))
        for key, value in feeds.items():
            name = key if key in self._patterns else aliases.get(key, key)
            if name in given:
                raise FeedError(f"input '{name}' is fed twice")
            given[name] = value
        return self._run(given, self._entry.call)

    def _run(self, given: dict[str, object], call: Callable[[Args, Kwargs], object]) -> Any:
        _refuse_while_tracing()
        patterns = self._patterns
        if unknown := [name for name in given if name not in patterns]:
            inputs = list(patterns)[len(self._bound) :]
            raise FeedError(f"{self._name} has no input '{unknown[0]}'; its inputs are {inputs}")
        values = []
        for name, pattern in patterns.items():
            if name in given:
                values.append(given[name])
            elif pattern[0] in ("static", "missing"):
                values.append(pattern[1] if pattern[0] == "static" else MISSING)
            else:
                raise FeedError(f"input '{name}' is missing")
        count = len(self._slot_names)
        keywords = dict(zip(list(patterns)[count:], values[count:], strict=True))
        result = call(tuple(values[:count]), keywords)
        if result is not NO_MATCH:
            return result
        if stale := self._entry.failed_guards():
            raise TraceError(
                f"`{self._traced.guard_names[stale[0]]}` has changed since {self._name} was traced.\n"
                "Trace it again, or call the decorated function, which does so by itself."
            )
        wanted = (
            f"'{leaf}' is {text}"
            for name, pattern in patterns.items()
            for leaf, text in describe(pattern, name)
        )
        raise FeedError(f"the inputs do not fit this graph of {self._name}, in which " + ", ".join(wanted))

    def __str__(self) -> str:
        labels = (sites.label(site).rpartition(os.sep)[2] for site in self._traced.sites)
        # A file's name need not be valid UTF-8.
        return self._traced.program.format([text.encode(errors="replace").decode() for text in labels])

    def to_dot(self) -> str:
        """Return the graph in Graphviz's DOT language."""
        return graph_dot(self._name, self._traced)

    def _repr_html_(self) -> str:
        return graph_html(self._name, self._traced)

    def __copy__(self) -> Graph:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __repr__(self) -> str:
        return f"<bw.Graph of {self._name}, {self.ops().total()} ops>"


public.name_helpers(DeferredError=DeferredError)
