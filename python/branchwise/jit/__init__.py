"""The decorator, its graphs, and the values that cross into them."""

import sys
from types import ModuleType
from typing import NoReturn


class _Package(ModuleType):
    """This folder is `bw.jit`, which those who know JAX or Numba will try to call."""

    def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("`bw.jit` is no decorator: use `bw.function`, to which Python arguments are static")


sys.modules[__name__].__class__ = _Package
