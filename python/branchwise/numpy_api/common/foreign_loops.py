"""The inner loops of ufuncs that have no kernel of ours, which the `ufunc` op runs as they are."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from branchwise import _engine
from branchwise._engine import Value
from branchwise.base.dtypes import DType
from branchwise.core.context import current, refuse

OPS = ("ufunc", "impure_ufunc")
# A saved graph may name the ufuncs of these.
PUBLIC_HOMES = ("numpy", "numpy.fft._pocketfft_umath", "scipy.special")
# The loops of any other ufunc may draw, print or raise, so they run exactly where the program calls them.
_PURE_HOMES = (
    *PUBLIC_HOMES,
    "numpy._core._multiarray_umath",
    "scipy.special._gufuncs",
    "scipy.special._special_ufuncs",
    "scipy.special._ufuncs",
)


class Loop(NamedTuple):
    """One of a ufunc's loops."""

    ufunc: np.ufunc
    dtypes: tuple[DType, ...]  # The inputs', then the outputs'.


class Home(NamedTuple):
    """A module, and its name for a ufunc."""

    module: str
    name: str


_numbers: dict[Loop, int] = {}
_loops: dict[int, Loop] = {}
_homes: dict[np.ufunc, Home] = {}
_searched: set[str] = set()


def home_of(ufunc: np.ufunc) -> Home | None:
    """Return where a ufunc that is known to be pure comes from, and `None` for any other."""
    for module in _PURE_HOMES:
        if module in sys.modules and (module not in _searched or ufunc not in _homes):
            _searched.add(module)
            for name, member in sorted(vars(sys.modules[module]).items()):
                for found in _ufuncs_in(member):
                    _note_home(found, Home(module, name))
    return _homes.get(ufunc)


def _ufuncs_in(member: object) -> Iterator[np.ufunc]:
    """SciPy keeps the variants of one function in a tuple or a dict."""
    if isinstance(member, np.ufunc):
        yield member
    elif type(member) is tuple or type(member) is dict:
        items = member.values() if type(member) is dict else member
        yield from (item for item in items if isinstance(item, np.ufunc))


def _note_home(ufunc: np.ufunc, home: Home) -> None:
    def rank(candidate: Home) -> tuple[int, bool]:
        return _PURE_HOMES.index(candidate.module), candidate.name != ufunc.__name__

    _homes[ufunc] = min(_homes.get(ufunc, home), home, key=rank)


def name_of(ufunc: np.ufunc) -> str:
    """Return a ufunc's dotted name, for messages."""
    home = home_of(ufunc)
    return ufunc.__name__ if home is None else f"{home.module.partition('._')[0]}.{home.name}"


def number_of(loop: Loop) -> int:
    """Return the engine's number for a loop, or raise `NotImplementedError`."""
    if loop not in _numbers:
        rows = [tuple(map(np.dtype, types.replace("->", ""))) for types in loop.ufunc.types]
        row = rows.index(loop.dtypes) if loop.dtypes in rows else -1
        _numbers[loop] = number = _engine.add_ufunc_loop(loop.ufunc, row, name_of(loop.ufunc))
        _loops[number] = loop
    return _numbers[loop]


def loop_of(number: int) -> Loop:
    """Undo `number_of`."""
    return _loops[number]


def emit(ufunc: np.ufunc, values: Sequence[Value], dtypes: Sequence[DType]) -> tuple[Value, ...]:
    """Run the loop for these dtypes on its inputs, which may be followed by what all its outputs start as."""
    trace = current()
    try:
        number = number_of(Loop(ufunc, tuple(dtypes)))
    except NotImplementedError as error:
        raise refuse(f"{error}.", "Call it through `bw.callback`.") from None
    trace.foreign_loops += 1
    return trace.emit_several("ufunc" if home_of(ufunc) else "impure_ufunc", values, (number,))
