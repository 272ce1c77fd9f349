"""The `dataclasses` module, and the comparisons that it generates."""

from __future__ import annotations

import dataclasses
import functools
from types import FunctionType

from branchwise.core import context
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly, refuse
from branchwise.core.registry import handler_for, handler_for_family
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import class_of
from branchwise.trace.flow import branches
from branchwise.trace.state import purity
from branchwise.trace.state.tracer import Tracer

_COMPARISONS = frozenset({"__eq__", "__lt__", "__le__", "__gt__", "__ge__"})


@handler_for(dataclasses.replace)
def _replace(trace: Tracer, instance: object, /, **changes: object) -> object:
    def run(option: object) -> object:
        fields = [field.name for field in plainly(dataclasses.fields, option) if field.init]
        kept = {name: trace.get_attribute(option, name) for name in fields if name not in changes}
        return trace.call(type(option), (), kept | changes)

    return branches.split(trace, instance, run, Mode.LOOSE)


def _is_generated_comparison(function: object) -> bool:
    if (
        type(function) is not FunctionType
        or function.__name__ not in _COMPARISONS
        or purity.has_source(function)
    ):
        return False
    return function.__code__.co_qualname.startswith("__create_fn__.")


@handler_for_family(_is_generated_comparison)
def _compare(trace: Tracer, function: FunctionType, args: Args, kwargs: Kwargs) -> object:
    """Compare the fields as tuples, as the generated methods do, which have no source to convert."""
    instance, other = args

    def with_option(option: object) -> object:
        if class_of(option) is not class_of(instance):
            return NotImplemented
        owner = next(
            base for base in class_of(instance).__mro__ if vars(base).get(function.__name__) is function
        )
        names = [field.name for field in dataclasses.fields(owner) if field.compare]
        sides = (tuple(trace.get_attribute(side, name) for name in names) for side in (instance, option))
        return trace.compare(function.__name__.strip("_"), *sides)

    return branches.split_choice(trace, other, with_option, Mode.LOOSE)


@handler_for(dataclasses.dataclass)
def _dataclass(trace: Tracer, kind: object = None, /, **options: object) -> object:
    if kind is None:
        return context.own(trace, functools.partial(dataclasses.dataclass, **options))
    if trace.outside.is_outside(kind):
        raise refuse("this changes a class from outside the function.", "Decorate it where it is defined.")
    return plainly(dataclasses.dataclass, kind, **options)
