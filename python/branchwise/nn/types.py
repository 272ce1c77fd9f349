"""The types in which layers, losses, optimizers and models are written."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Leaf = TypeVar("Leaf")

# An array as converted code sees it. While tracing it is a `Tensor`, which passes for an `ndarray` there.
Array: TypeAlias = NDArray[Any]
# A truth value that may be known only at run time.
Flag: TypeAlias = bool | np.bool_ | Array

Shape: TypeAlias = tuple[int, ...]
PartialShape: TypeAlias = Sequence[int | None]  # `None` is a size that may vary.

# One leaf, or tuples, lists and dicts of them.
Nest: TypeAlias = Leaf | Sequence["Nest[Leaf]"] | Mapping[str, "Nest[Leaf]"]

# Results by name: numbers, arrays, or whatever a step or a callback of the user's puts there.
Logs: TypeAlias = dict[str, Any]
