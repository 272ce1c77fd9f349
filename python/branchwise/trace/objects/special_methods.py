"""The user's special methods that compiled code calls, as `sorted` calls `__lt__`. They run unconverted.

Each is first traced on trial, which guards what it reads and shows whether running it once is enough.
"""

from __future__ import annotations

import functools
import types

from branchwise.base.errors import TraceError
from branchwise.core import sites, structures
from branchwise.core.context import refuse
from branchwise.core.symbolic import Symbolic, Thunk
from branchwise.trace.flow import landing, loops, raising
from branchwise.trace.state import purity
from branchwise.trace.state.tracer import Tracer

_COMPARING = ("__eq__", "__lt__", "__gt__")
VALUES = ("__hash__", *_COMPARING, "__index__", "__int__", "__float__", "__bool__", "__fspath__")
TEXTS = ("__repr__", "__str__", "__format__")


def is_users(method: object) -> bool:
    if type(method) is not types.FunctionType or not purity.is_converted(method):
        return False
    filename = method.__code__.co_filename
    is_generated = filename == "<string>"
    return not (is_generated or sites.is_ours(filename) or sites.is_standard_library(filename))


def first_impure(trace: Tracer, instance: object, names: tuple[str, ...]) -> str | None:
    """Return the first of these methods that has effects, or whose answer depends on the run."""
    kind = type(instance)
    if not structures.is_python_class(kind) or isinstance(instance, (Symbolic, type)):
        return None
    for name in names:
        method = structures.read("class", kind, name)
        if (kind, name) in trace.pure_methods or not is_users(method):
            continue
        trace.pure_methods.add((kind, name))  # Already, since the trial may come back here.
        trace.get_attribute(kind, name)  # For its guard.
        rest = (instance,) if name in _COMPARING else ("",) if name == "__format__" else ()
        if not is_pure(trace, functools.partial(trace.call, method, (instance, *rest), {})):
            trace.pure_methods.discard((kind, name))
            return f"{kind.__name__}.{name}"
    return None


def is_pure(trace: Tracer, action: Thunk) -> bool:
    """Trace an action and undo it. Return whether it has a fixed answer, and no effect but to cache that."""
    verdict, effects_before = True, trace.builder.effect_count

    def twice() -> None:
        nonlocal verdict
        action()
        effects = trace.builder.effect_count
        verdict = not isinstance(action(), Symbolic) and trace.builder.effect_count == effects

    allowed, trace.allows_host_calls = trace.allows_host_calls, True  # A refusal would hide the effect.
    with loops.Checkpoint(trace) as checkpoint:
        try:
            landing.closed(trace, twice)
        except Exception as error:  # The real call may get other arguments, or never be made.
            if not isinstance(error, TraceError) and not raising.belongs_to_program(trace, error):
                raise
            verdict = trace.builder.effect_count == effects_before
        finally:
            trace.allows_host_calls = allowed
        if not checkpoint.restore():
            raise refuse("a special method that this uses advances an iterator.", "Call it by its name.")
    return verdict


def require_pure_check(trace: Tracer, kinds: object, name: str, subject: object) -> None:
    """Try the hook by which a metaclass answers `isinstance` or `issubclass`."""
    if isinstance(kinds, (tuple, types.UnionType)):
        for kind in kinds if isinstance(kinds, tuple) else kinds.__args__:
            require_pure_check(trace, kind, name, subject)
        return
    hook = structures.read("class", type(kinds), name)
    if is_users(hook) and not is_pure(trace, lambda: trace.call(hook, (kinds, subject), {})):
        raise refuse(
            f"`{hook.__qualname__}` has effects or depends on the run, and would be called untraced.",
            "Make the test in a plain function.",
        )


def refusal(name: str, caller: str) -> TraceError:
    return refuse(
        f"`{name}` has effects or depends on the run, and {caller} would call it untraced.",
        "Convert the object first, with `str()`, `float()` or a method of its own.",
    )
