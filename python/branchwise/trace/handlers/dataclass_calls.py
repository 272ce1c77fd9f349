"""The `dataclasses` module, and the `__init__` methods that it generates."""

from __future__ import annotations

import dataclasses
import functools

from branchwise.core import context
from branchwise.core.context import plainly, refuse
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Mode
from branchwise.trace.flow import branches
from branchwise.trace.state.tracer import Tracer


@handler_for(dataclasses.replace)
def _replace(trace: Tracer, instance: object, /, **changes: object) -> object:
    def run(option: object) -> object:
        fields = [field.name for field in plainly(dataclasses.fields, option) if field.init]
        kept = {name: trace.get_attribute(option, name) for name in fields if name not in changes}
        return trace.call(type(option), (), kept | changes)

    return branches.split(trace, instance, run, Mode.LOOSE)


@handler_for(dataclasses.dataclass)
def _dataclass(trace: Tracer, kind: object = None, /, **options: object) -> object:
    if kind is None:
        return context.own(trace, functools.partial(dataclasses.dataclass, **options))
    if trace.outside.is_outside(kind):
        raise refuse("this changes a class from outside the function.", "Decorate it where it is defined.")
    return plainly(dataclasses.dataclass, kind, **options)
