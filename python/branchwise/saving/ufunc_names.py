"""The loops of foreign ufuncs in a file: by the ufunc's name in one of a few modules, and its dtypes."""

from __future__ import annotations

import sys

import numpy as np
import numpy.fft  # A file may name its loops, and NumPy does not import it.

from branchwise.numpy_api.common import foreign_loops
from branchwise.saving.constants import DTYPES_BY_NAME, UnsavableError


def _find(module: str, name: str) -> np.ufunc | None:
    if module not in foreign_loops.PUBLIC_HOMES or name.startswith("_"):
        return None
    found = vars(sys.modules[module]).get(name)
    # Most gufuncs trust their caller with the core sizes, and a file is not to be trusted.
    is_safe = isinstance(found, np.ufunc) and (found.signature is None or module.startswith("numpy.fft"))
    return found if is_safe else None


def encode(number: int) -> list[str]:
    """Return the attributes of a saved `ufunc` op."""
    ufunc, dtypes = foreign_loops.loop_of(number)
    home = foreign_loops.home_of(ufunc)
    if home is None or _find(*home) is not ufunc:
        name = foreign_loops.name_of(ufunc)
        raise UnsavableError(f"the ufunc `{name}`, which is no public one of NumPy or `scipy.special`")
    return [*home, *(dtype.name for dtype in dtypes)]


def decode(module: str, name: str, *dtypes: str) -> int:
    """Undo `encode`. Nothing is imported."""
    if module in foreign_loops.PUBLIC_HOMES and module not in sys.modules:
        raise ImportError(f"this graph calls `{module}.{name}`: run `import {module}` before you load it")
    ufunc = _find(module, name)
    if ufunc is None:
        raise LookupError(f"there is no ufunc {module}.{name}")
    return foreign_loops.number_of(foreign_loops.Loop(ufunc, tuple(DTYPES_BY_NAME[each] for each in dtypes)))
