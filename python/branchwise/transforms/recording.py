"""Traces one call so that the engine can sweep back over it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise._engine import Value
from branchwise.core import operands, structures
from branchwise.core.context import leaked, refuse
from branchwise.core.host_objects import HostObject
from branchwise.core.numbers import Number
from branchwise.core.schemas import is_ragged
from branchwise.core.storage import Contents, Sharing, Storage
from branchwise.core.symbolic import Text
from branchwise.core.tensor import Tensor
from branchwise.jit.control import is_users_callback
from branchwise.trace.state.array_likes import Foreign, Strings
from branchwise.trace.state.tracer import Tracer, running
from branchwise.transforms import floats

_FIXES = {
    "derivative rule": "Wrap that step in `bw.custom_gradient`, or its result in `bw.stop_gradient`.",
    "have to repeat": "Use `bw.jvp`, which computes the derivative beside the function.",
    "is linear": "Make it so, or use the other mode.",
    "this write": "Write to a `.copy()` that the function makes, or use `x = x + y` for `x += y`.",
    "its arguments": "Pass that value as an argument, and give its derivative too.",
}

_DATA = (Tensor, Number, Text, Strings, np.ndarray, np.generic, _engine.VariableBase)


class _Source:
    """One leaf of a differentiated argument. `position` is among the watched values, if it is a float."""

    def __init__(self, leaf: Any, position: int | None = None) -> None:
        self.leaf = leaf
        self.position = position
        self.is_variable = isinstance(leaf, _engine.VariableBase)


class Recording:
    """A traced call of `function`, whose arguments at `positions` are differentiated."""

    def __init__(
        self,
        trace: Tracer,
        function: Callable[..., object],
        args: Sequence[object],
        kwargs: dict[str, object],
        positions: Sequence[int],
        *,
        allow_int: bool = False,
    ) -> None:
        self.trace = trace
        self.site = trace.site
        self.start = trace.builder.mark()
        self.watched: list[Value] = []
        self._variables: dict[Storage, int] = {}
        self._first_host = len(trace.hosts)
        self._effects = trace.builder.effect_count
        self._depth = len(trace.region_starts)
        self._nests = [self._watch_argument(args[position]) for position in positions]
        if not self.watched and not allow_int:
            _refuse_integers(floats.leaves_of(trace, tuple(self._nests)))

        given = list(args)
        for position, nest in zip(positions, self._nests, strict=True):
            sources = floats.leaves_of(trace, nest)
            if any(source.position is not None and not source.is_variable for source in sources):
                given[position] = floats.map_leaves(trace, self._stand_in, nest)
        with self._watching():
            self.result = trace.call(function, tuple(given), kwargs)
        trace.site = self.site

    def _watch_argument(self, argument: object) -> Any:
        nest = floats.map_leaves(self.trace, self._watch, argument)
        is_data = type(argument) in structures.ATOMS or isinstance(argument, _DATA)
        if type(nest) is _Source and not is_data:
            raise refuse(
                f"{structures.kind_of(argument)} cannot be differentiated.",
                "Pass arrays, floats or Variables, alone or in tuples, lists, dicts and dataclasses.",
            )
        return nest

    def _watch(self, leaf: object) -> _Source:
        trace = self.trace
        if type(leaf) in (HostObject, Foreign):  # It may well be an array of floats.
            raise leaf.refusal("a derivative by it")  # type: ignore[attr-defined]
        if not floats.is_float(leaf):
            return _Source(leaf)
        position = len(self.watched)
        if isinstance(leaf, _engine.VariableBase):
            leaf._require_trainable()  # type: ignore[attr-defined]
            trace.outside.require_all_identities()
            storage = operands.lift(leaf).storage
            if storage in self._variables:
                return _Source(leaf, self._variables[storage])
            self._variables[storage] = position
            value = storage.peek(trace)
        else:
            value = floats.value_of(trace, leaf)
        self.watched.append(trace.emit("watch", (value,)))
        return _Source(leaf, position)

    def _stand_in(self, source: _Source) -> Any:
        if source.position is None or source.is_variable:
            return source.leaf
        return floats.like(source.leaf, self.watched[source.position])

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        """Make every road to a differentiated Variable lead through its watched value."""
        before = {storage: storage.get() for storage in self._variables}
        for storage, position in self._variables.items():
            storage.set(Contents(self.watched[position], Sharing.ALWAYS))
        self.trace.derivative_order += 1
        try:
            with self.trace.exposure.watching(self.watched):
                yield
        finally:
            self.trace.derivative_order -= 1
            for storage, contents in before.items():
                storage.set(contents)

    def split_aux(self, has_aux: bool) -> tuple[Any, Any]:
        """Return the part of the result that is differentiated, and the rest."""
        output, aux = self._pair() if has_aux else (self.result, None)
        floats.refuse_hidden(self.trace, output, self.trace.builder.effect_count > self._effects)
        return output, aux

    def _pair(self) -> tuple[object, object]:
        result = self.trace.outside.contents(self.result)
        if not isinstance(result, (tuple, list)) or len(result) != 2 or is_ragged(result):
            raise refuse(
                "with `has_aux=True`, the function must always return a pair.", "Return `output, aux`."
            )
        return result[0], result[1]

    def require_visible(self) -> None:
        """Refuse to go on outside the branch, loop or trace of the call."""
        if self.trace is not running.trace or not all(map(self.trace.builder.is_visible, self.watched)):
            raise leaked(self.site)

    def calls_python(self) -> bool:
        """Whether a callback of the user's may have written shared memory since the call began."""
        return any(is_users_callback(host) for host, _ in self.trace.hosts[self._first_host :])

    @contextlib.contextmanager
    def explaining_refusals(self) -> Iterator[None]:
        """Give what the engine refuses the user's line and a way out."""
        trace, builder = self.trace, self.trace.stamp()
        site = builder.site
        try:
            yield
        except NotImplementedError as error:
            problem, why = str(error), trace.float_hosts.get(builder.site)
            if why is not None and "`callback`" in problem:  # The user has written none.
                problem = f"the derivative passes through a host call ({why}), and Python has no gradient"
            trace.site, builder.site = trace.sites[builder.site], site
            fix = next((fix for key, fix in _FIXES.items() if key in str(error)), "")
            raise refuse(f"{problem}.", fix) from None
        finally:
            trace.memory_epoch += 1

    def sweep(self, outputs: Sequence[Value], adjoints: Sequence[Value]) -> Sequence[Value]:
        """Emit the reverse code, and return the adjoint of each watched value."""
        trace = self.trace
        # The engine sees the stores of the call's own region, not what Python does or a loop will do.
        calls_python = self.calls_python()
        may_change = calls_python or len(trace.region_starts) > self._depth
        with self.explaining_refusals():
            return trace.builder.gradients(
                self.watched, outputs, adjoints, may_change, trace.derivative_order > 0, calls_python
            )

    def gradients(self, adjoints: Sequence[Value], leading_axes: int = 0) -> tuple[Any, ...]:
        """Return one nest for each argument, from a value for each watched one."""
        trace = self.trace

        def gradient(source: _Source) -> Any:
            if source.position is None:
                return None
            value = adjoints[source.position]
            if source.is_variable and not source.leaf.shape:  # Its memory has shape (1,).
                value = trace.emit("reshape", (value, *trace.sizes_of(value)[:-1]))
            value = trace.emit("copy", (value,))
            trace.layout = 0
            return Tensor.array(value) if leading_axes else floats.like(source.leaf, value)

        return tuple(floats.map_leaves(trace, gradient, nest) for nest in self._nests)


def _refuse_integers(sources: Sequence[_Source]) -> None:
    """Refuse arguments that have numbers but no floats, and so would get nothing but `None`."""
    for source in sources:
        if (name := floats.whole_type_name(source.leaf)) is not None:
            raise refuse(
                f"a gradient needs floats, but is asked for by {name} alone.",
                "Write `3.0` for `3`, or convert with `.astype(float)`.",
            )
