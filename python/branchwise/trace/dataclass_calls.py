"""The `dataclasses` module, and the `__init__` methods that it generates."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from branchwise import signatures
from branchwise.trace import attributes, branches, calls, iteration
from branchwise.trace.context import Trace, plainly, refuse
from branchwise.trace.forms import Mode
from branchwise.trace.overrides import override


@override(dataclasses.replace)
def _replace(trace: Trace, instance: Any, /, **changes: Any) -> Any:
    def run(option: Any) -> Any:
        fields = [field.name for field in plainly(dataclasses.fields, option) if field.init]
        kept = {name: attributes.get_attribute(trace, option, name) for name in fields if name not in changes}
        return calls.call(trace, type(option), (), kept | changes)

    return branches.split(trace, instance, run, Mode.LOOSE)


@override(dataclasses.dataclass)
def _dataclass(trace: Trace, kind: Any = None, /, **options: Any) -> Any:
    if kind is None:
        return iteration.own(trace, functools.partial(dataclasses.dataclass, **options))
    if trace.outside.is_outside(kind):
        raise refuse("this changes a class from outside the function.", "Decorate it where it is defined.")
    return plainly(dataclasses.dataclass, kind, **options)


def run_init(trace: Trace, instance: Any, initialize: Any, args: Any, kwargs: Any) -> None:
    """Do what the generated `__init__` does, which has no source to convert."""
    given = plainly(signatures.of(initialize).bind, instance, *args, **kwargs).arguments
    fields = dataclasses.fields(instance)
    is_frozen = instance.__dataclass_params__.frozen
    assign = attributes.generic_set_attribute if is_frozen else attributes.set_attribute
    for field in fields:
        if field.name in given:
            assign(trace, instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            assign(trace, instance, field.name, calls.call(trace, field.default_factory, (), {}))
        elif field.default is not dataclasses.MISSING:
            assign(trace, instance, field.name, field.default)
    if finish := attributes.special_method(trace, instance, "__post_init__"):
        parameters = list(signatures.of(initialize).parameters.values())[1:]
        stored = {field.name for field in fields}
        calls.call(
            trace, finish, tuple(given.get(p.name, p.default) for p in parameters if p.name not in stored), {}
        )
