"""Logging and warnings, which are host calls with rules of their own."""

from __future__ import annotations

import sys
import warnings
from types import NoneType
from typing import Any

from branchwise.core import structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import refuse
from branchwise.core.hints import Retry
from branchwise.core.registry import handler_for, handler_for_host_calls
from branchwise.trace.flow import landing
from branchwise.trace.handlers import warning_filters
from branchwise.trace.objects import host_calls
from branchwise.trace.state import host_traits
from branchwise.trace.state.tracer import Tracer

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "warn": 30, "error": 40, "exception": 40, "critical": 50}
_LEVELS["fatal"] = _LEVELS["critical"]
_MESSAGE = host_traits.REPORT._replace(result=NoneType)


@handler_for_host_calls("logging")
def call_logging(trace: Tracer, function: object, args: Args, kwargs: Kwargs) -> object:
    """Trace a function or a method of the `logging` package."""
    logging, name = sys.modules["logging"], getattr(function, "__name__", "")
    logger = getattr(function, "__self__", logging.root if function is vars(logging).get(name) else None)
    is_message = name in _LEVELS or name == "log"
    if not is_message and name not in ("isEnabledFor", "getEffectiveLevel"):
        if not trace.hints.configures_logging and not isinstance(function, type):
            trace.hints.configures_logging = True
            raise Retry
        return host_calls.call(trace, function, args, kwargs, host_traits.CONFIGURE)
    level = _LEVELS.get(name, args[0] if args else None)
    if type(level) is int and _is_plain(logger) and not trace.hints.configures_logging:
        is_enabled = _guard_level(trace, logger, level)
        if name == "isEnabledFor":
            return is_enabled
        if not is_enabled and (hasattr(function, "__self__") or _guard_handlers(trace, logger)):
            return None
    if is_message:
        return host_calls.call(trace, function, args, kwargs, _MESSAGE)
    result = bool if name == "isEnabledFor" else int
    return host_calls.call(trace, function, args, kwargs, host_traits.QUERY._replace(result=result))


def _is_plain(logger: object) -> bool:
    logging = sys.modules["logging"]
    return type(logger) in (logging.Logger, logging.RootLogger) and "isEnabledFor" not in vars(logger)


def _guard_level(trace: Tracer, logger: Any, level: int) -> bool:
    """Return whether a logger takes messages of this level, guarding all that decides it."""

    def read(holder: object, name: str) -> Any:
        value = structures.read("attribute", holder, name)
        if (id(holder), "level of", name) not in trace.outside.overlay:
            trace.outside.overlay[id(holder), "level of", name] = value
            trace.outside.guard("attribute", holder, name, ("static", value), f"the level of {logger.name}")
        return value

    if read(logger, "disabled") or read(logger.manager, "_disable") >= level:
        return False
    ancestor = logger
    while ancestor is not None:
        if threshold := read(ancestor, "level"):
            return bool(level >= threshold)
        ancestor = read(ancestor, "parent")
    return True


def _guard_handlers(trace: Tracer, root: Any) -> bool:
    """Return whether the root has a handler. If not, even `logging.debug` has an effect: it adds one."""
    pattern = ("sequence", list, [("any",)] * len(root.handlers))
    trace.outside.guard("attribute", root, "handlers", pattern, "the handlers of logging")
    return bool(root.handlers)


@handler_for(warnings.warn)
def warn(trace: Tracer, /, *args: Any, **kwargs: Any) -> None:
    """Trace `warnings.warn`."""
    named = dict(zip(("category", "stacklevel", "source"), args[1:], strict=False)) | kwargs
    if len(args) > 4 or len(named) < len(args[1:]) + len(kwargs):
        warnings.warn(*args, **kwargs)  # Raises.
    if named.get("skip_file_prefixes"):
        raise refuse("`skip_file_prefixes` is not supported.", "Use `stacklevel`.")
    # Only a filter makes it raise, so that a graph need not test for that unless something awaits it.
    category = args[0] if args and isinstance(args[0], Warning) else named.get("category") or UserWarning
    kind = category if isinstance(category, type) else type(category)
    action = warning_filters.action_for(trace, kind, args[0]) if args and issubclass(kind, Warning) else None
    if action == "ignore":
        return
    if action == "error":
        raise args[0] if isinstance(args[0], Warning) else trace.call(kind, args[:1], {})
    traits = _MESSAGE._replace(may_raise=landing.catches(trace, kind))
    host_calls.call(trace, warnings.warn, args[:1], named, traits)
