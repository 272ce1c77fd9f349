"""What of a random generator changes as it draws, and so cannot be read from a stand-in."""

from __future__ import annotations

import copy
import random
from typing import Any

import numpy as np

from branchwise.core import structures
from branchwise.core.context import CALLBACK_FIX, refuse


def own_attributes(generator: object) -> dict[str, object]:
    """Return those that an instance has, other than replacements of its methods."""
    kind = type(generator)
    held = getattr(generator, "__dict__", {})
    return {name: value for name, value in held.items() if not callable(getattr(kind, name, None))}


def is_state(instance: object, name: str) -> bool:
    if not structures.is_generator(instance):
        return False
    if name in ("bit_generator", "_bit_generator"):
        return hasattr(instance, name)
    return name in own_attributes(instance)


def scratch_copy(generator: Any) -> Any:
    """Return a generator of the same class that shares nothing with this one.

    `copy.deepcopy` would lose a subclass of NumPy's, and call the `__init__` of one of Python's.
    """
    kind = type(generator)
    if isinstance(generator, random.Random):
        scratch: Any = random.Random.__new__(kind)
        random.Random.seed(scratch, 0)
    else:
        base: Any = (
            np.random.Generator if isinstance(generator, np.random.Generator) else np.random.RandomState
        )
        scratch = base.__new__(kind)
        base.__init__(scratch, copy.deepcopy(generator._bit_generator))
    try:
        attributes = copy.deepcopy(own_attributes(generator))
    except TypeError as error:
        raise refuse(f"this `{kind.__name__}` cannot be copied ({error}).", CALLBACK_FIX) from None
    if attributes:
        vars(scratch).update(attributes)
    return scratch
