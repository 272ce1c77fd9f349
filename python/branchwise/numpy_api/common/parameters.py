"""The types of NumPy's parameters, where any number in them may be known only at run time."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Final, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing

from branchwise._engine import VariableBase
from branchwise.base.dtypes import RealArray
from branchwise.core.numbers import Integer, Number
from branchwise.core.tensor import Tensor

ArrayLike: TypeAlias = (
    "Tensor | Number | RealArray | VariableBase | np.generic | complex | Sequence[ArrayLike]"
)
DTypeLike: TypeAlias = "numpy.typing.DTypeLike | None"
IntLike: TypeAlias = SupportsIndex
ShapeLike: TypeAlias = IntLike | Sequence[IntLike]
Axis: TypeAlias = IntLike | None
Axes: TypeAlias = ShapeLike | None
Order: TypeAlias = str | None

# What `convert.py` makes of them.
Operand: TypeAlias = Tensor | Number | float  # A Python number stays one, so that it promotes weakly.
Size: TypeAlias = Integer


class Unset(enum.Enum):
    """The default of a parameter for which `None` has a meaning of its own."""

    UNSET = enum.auto()


UNSET: Final = Unset.UNSET
