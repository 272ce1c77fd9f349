"""`get_config` and `from_config`, which a new class gets without writing either.

The config of one of our classes has, for each parameter of its constructor, the attribute of that name, or
failing that the argument that was given. So it follows later changes. A user's attribute may mean anything,
so there the config is the arguments alone.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from branchwise.base import nests, signatures
from branchwise.core import context
from branchwise.core.registry import trace_aware
from branchwise.jit.variable import Variable

Config: TypeAlias = dict[str, Any]

POSITIONAL = "*args"  # The key of all positional arguments, if some of them have no name.
_DATA = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    np.ndarray,
    np.generic,
    np.dtype,
    Variable,
)


def is_ours(thing: object) -> bool:
    """Whether a class or function is defined in branchwise."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "branchwise"


def _is_lasting(leaf: object) -> bool:
    if isinstance(leaf, (*_DATA, Configurable)):
        return True
    if isinstance(leaf, type) or inspect.isfunction(leaf):
        return "<" not in leaf.__qualname__
    return isinstance(leaf, np.ufunc) or dataclasses.is_dataclass(leaf) or hasattr(leaf, "get_config")


class Arguments:
    """What a constructor was given. As no tuple or dict, it hides the layers in it from their owner."""

    def __init__(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> None:
        # The constructor, or its caller, may go on to change a list or a dict.
        self.args = tuple(map(_shallow_copy, args))
        self.kwargs = {name: _shallow_copy(value) for name, value in kwargs.items()}

    def __getstate__(self) -> dict[str, object]:
        """An argument that the object did not keep must not stop it from being pickled."""

        def kept(value: object) -> object:
            return value if all(map(_is_lasting, nests.flatten(value))) else NotImplemented

        kwargs = {name: kept(value) for name, value in self.kwargs.items()}
        return {"args": tuple(map(kept, self.args)), "kwargs": kwargs}

    def by_name(self, constructor: Callable[..., None]) -> Config:
        """Return the arguments as keywords."""
        names = [each.name for each in _parameters(constructor) if each.kind == each.POSITIONAL_OR_KEYWORD]
        is_nameless = any(each.kind == each.POSITIONAL_ONLY for each in _parameters(constructor))
        if is_nameless or len(self.args) > len(names):
            return {POSITIONAL: self.args, **self.kwargs}
        return dict(zip(names, self.args, strict=False)) | self.kwargs


def _shallow_copy(value: Any) -> object:
    return value.copy() if type(value) in (list, dict) else value


@functools.lru_cache(maxsize=256)
def _parameters(constructor: Callable[..., None]) -> tuple[inspect.Parameter, ...]:
    return tuple(signatures.of(constructor).parameters.values())[1:]


def _takes_any_keyword(constructor: Callable[..., None]) -> bool:
    return any(each.kind == each.VAR_KEYWORD for each in _parameters(constructor))


def _keywords(kind: type) -> list[str]:
    """Return what the nearest constructor of ours takes, with the options that it hands to its bases."""
    constructors = [vars(base)["__init__"] for base in kind.__mro__ if is_ours(vars(base).get("__init__"))]
    names: list[str] = []
    for depth, constructor in enumerate(constructors):
        named = (
            each
            for each in _parameters(constructor)
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        )
        names += [each.name for each in named if not depth or each.default is not each.empty]
        if not _takes_any_keyword(constructor):
            break
    return names


class Configurable:
    """An object that can be made again from its config."""

    _arguments = Arguments((), {})

    @trace_aware
    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        """Note the arguments, unless the object is a trace's and so lives for one call."""
        made = super().__new__(cls)
        if context.running.trace is not None:
            return context.own(context.running.trace, made)
        if args or kwargs:
            vars(made)["_arguments"] = Arguments(args, kwargs)
        return made

    def _settings(self) -> Config:
        """Return the arguments for the nearest constructor of ours. A class may add to them."""
        constructor = type(self).__init__
        given = self._arguments.by_name(constructor) if is_ours(constructor) else {}
        found = given | vars(self)
        return {name: found[name] for name in _keywords(type(self)) if name in found}

    def get_config(self) -> Config:
        """Return the keywords from which `from_config` makes an object like this one.

        A subclass need not define it: by default these are the arguments that its constructor was given.
        """
        constructor = type(self).__init__
        if is_ours(constructor) or constructor is object.__init__:
            return self._settings()
        if not is_ours(type(self).get_config):  # The subclass adds its own to these.
            taken = [each.name for each in _parameters(constructor)]
            is_open = _takes_any_keyword(constructor)
            return {name: value for name, value in self._settings().items() if is_open or name in taken}
        config = self._arguments.by_name(constructor)
        if any(leaf is NotImplemented for leaf in nests.flatten(config)):
            raise NotImplementedError(
                f"{type(self).__name__} must define `get_config`: pickling dropped one of its arguments"
            )
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Return a new object, from what `get_config` returned."""
        made: Self = call_with(cls, config)
        return made


def call_with(kind: Callable[..., object], config: Mapping[str, object]) -> Any:
    """Call a constructor."""
    keywords: dict[str, Any] = dict(config)
    return kind(*keywords.pop(POSITIONAL, ()), **keywords)


def construct(kind: Callable[..., object], config: Config) -> Any:
    """Make an object, in its class's own way if it has one. Ours would copy the layers in the config."""
    maker = getattr(kind, "from_config", None)
    return call_with(kind, config) if maker is None or is_ours(maker) else maker(config)
