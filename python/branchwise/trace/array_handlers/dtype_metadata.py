"""The `metadata` of a dtype, in which a library may keep what it has computed of an array.

NumPy leaves open which results inherit it. Here only an array that is given the dtype has it.
"""

from __future__ import annotations

import numpy as np

from branchwise.core.context import plainly
from branchwise.core.registry import handler_for
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import constness, dict_methods, iteration
from branchwise.trace.state.tracer import Tracer


@handler_for(np.dtype)
def _dtype(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    metadata = kwargs.get("metadata")
    others = (*args, *(value for name, value in kwargs.items() if name != "metadata"))
    if type(metadata) is not dict or not constness.is_fixed(trace, others):
        return opaque.call(trace, np.dtype, args, kwargs)
    items = dict(iteration.fixed_items(trace, tuple(dict_methods.pairs_of(trace, metadata)), "`np.dtype`"))
    return plainly(np.dtype, *constness.expose(trace, args), **(kwargs | {"metadata": items}))
