"""A generator as the engine sees it: what a run borrows, and the ops that draw from it."""

from __future__ import annotations

import enum
import functools
import importlib
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise._engine import Value
from branchwise.base.errors import TraceError
from branchwise.core import operands, sites
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import convert
from branchwise.numpy_api.common.parameters import Size
from branchwise.trace.state.tracer import Tracer


class UnusualError(Exception):
    """This call is left to Python. A rule must say so before it draws."""


class Family(enum.IntEnum):
    """The engine's tables of distributions, and the class that each is for."""

    NUMPY = 0  # `np.random.Generator`
    LEGACY = 1  # `np.random.RandomState`, which has NumPy's for the rest
    PYTHON = 2  # `random.Random`


class Picking(enum.IntEnum):
    """The methods of the op `draw_positions`."""

    NUMPY_SHUFFLE = 0
    NUMPY_CHOICE = 1
    NUMPY_UNSHUFFLED_CHOICE = 2
    PYTHON_SHUFFLE = 3
    PYTHON_SAMPLE = 4


def _new_generator(family: Family) -> Any:
    if family is Family.PYTHON:
        return random.Random(0)
    return np.random.default_rng(0) if family is Family.NUMPY else np.random.RandomState(0)


def _numpy_parts(generator: np.random.Generator) -> tuple[object, ...]:
    bits = generator.bit_generator
    return bits, bits.capsule, bits.lock, None


def _legacy_parts(generator: np.random.RandomState) -> tuple[object, ...]:
    bits = generator._bit_generator
    return bits, bits.capsule, bits.lock, generator


def _is_patched(generator: random.Random) -> bool:
    attributes = vars(generator)
    return len(attributes) > 1 and any(hasattr(random.Random, name) for name in attributes)


def _python_parts(site: sites.Site, generator: random.Random) -> object:
    if _is_patched(generator):
        raise TraceError(
            f"{sites.label(site)}: a method of this `random.Random` has been replaced.{sites.quote(site)}\n"
            "Override it in a subclass instead."
        )
    return generator


@functools.cache
def _distributions(family: Family) -> dict[str, tuple[int, int]]:
    """Return the attributes for each distribution; or none, if the engine misreads this version's objects."""
    generator = _new_generator(family)
    if family is Family.PYTHON:
        names, parts = _engine.distributions(family), generator
        generator.gauss_next = 0.5
    elif family is Family.NUMPY:
        path = importlib.import_module("numpy.random._generator").__file__
        names, parts = _engine.distributions(family, path or ""), _numpy_parts(generator)
    elif _distributions(Family.NUMPY):
        names, parts = _engine.distributions(family), _legacy_parts(generator)
        generator.set_state({**generator.get_state(legacy=False), "has_gauss": 1, "gauss": 0.5})
    else:
        return {}
    try:
        seen = _engine.try_generator(parts)
    except TypeError:
        return {}
    if seen != (0.0 if family is Family.NUMPY else 0.5, _new_generator(family).random()):
        return {}
    shared = _distributions(Family.NUMPY) if family is Family.LEGACY else {}
    return {**shared, **{name: (family, row) for row, name in enumerate(names)}}


def _family_of(generator: object) -> Family | None:
    """A subclass has none, since any of its methods may call one that it overrides."""
    if isinstance(generator, random.Random):
        return Family.PYTHON if type(generator) is random.Random and not _is_patched(generator) else None
    if not type(generator).__module__.startswith("numpy.random"):
        return None
    return {np.random.Generator: Family.NUMPY, np.random.RandomState: Family.LEGACY}.get(type(generator))


def _complaint(family: Family, method: str, *args: object) -> str:
    """Get the text of an error from the running NumPy or Python, by making the failing call."""
    try:
        with np.errstate(all="ignore"):
            getattr(_new_generator(family), method)(*args)
    except (ValueError, IndexError, OverflowError) as error:
        return str(error)
    return f"invalid arguments to {method}"


class Source:
    """One traced call of a generator's method."""

    def __init__(self, trace: Tracer, generator: object, family: Family, method: str) -> None:
        self.trace = trace
        self.family = family
        self.method = method
        self._generator = generator

    @staticmethod
    def of(trace: Tracer, generator: object, method: str) -> Source | None:
        """Return `None` if only Python can draw from this generator."""
        family = _family_of(generator)
        is_reachable = id(generator) in trace.outside.origins or trace.life_of(generator) is None
        if family is None or not is_reachable or not _distributions(family):
            return None
        return Source(trace, generator, family, method)

    def require(self, ok: object, *args: object, kind: type[Exception] = ValueError) -> None:
        """Unless `ok`, raise what the method raises for these arguments."""
        operands.check(ok, kind, functools.partial(_complaint, self.family, self.method), *args)

    def draw(self, distribution: str, parameters: Sequence[Value] = (), shape: Sequence[Size] = ()) -> Value:
        attrs = (self._number(), *_distributions(self.family)[distribution])
        if not shape:
            return self.trace.emit("draw", parameters, attrs)
        return self.trace.emit("draw_array", (*parameters, *convert.size_values(shape)), attrs)

    def positions(self, method: Picking, total: Size, count: Size) -> Tensor:
        """Draw `count` different positions below `total`."""
        sizes = convert.size_values((total, count))
        return Tensor.array(self.trace.emit("draw_positions", sizes, (self._number(), method)))

    def _number(self) -> int:
        """Return the number of the host that gives a run this generator."""
        trace, generator = self.trace, self._generator
        if life := trace.life_of(generator):
            trace.note_read(life)
        if id(generator) not in trace.generator_hosts:
            lenders: dict[Family, Callable[..., object]] = {
                Family.NUMPY: _numpy_parts,
                Family.LEGACY: _legacy_parts,
                Family.PYTHON: functools.partial(_python_parts, trace.site),
            }
            origin = trace.outside.origins.get(id(generator)) or ("static", generator)
            trace.generator_hosts[id(generator)] = len(trace.hosts)
            trace.hosts.append((lenders[self.family], ("tuple", [origin])))
        trace.drawn_from.append(trace.generator_hosts[id(generator)])
        return trace.drawn_from[-1]
